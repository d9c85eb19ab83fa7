//! Connection strings and member lists as values: parsing, comparing, finding and splicing them.

mod answer;
mod cluster_file;
mod coordinator;
mod endpoint;
mod error;
mod format;
mod login;
mod member_list;
mod ownership;
mod parsed;
mod roster;
mod scan;
mod span;
#[cfg(test)]
mod tests;

pub use answer::{Answer, Spelling};
pub use coordinator::socket_of;
pub use endpoint::Endpoint;
pub use error::{ParseError, Remark};
pub use format::{Format, MAX_BYTES};
pub use ownership::Footprint;
pub use parsed::{Parsed, Value};
pub use roster::{Member, Publishing, Roster};
pub use scan::mentions;
pub use span::{Miss, Span};
