//! Connection strings and member lists as values: parsing, comparing, finding and splicing them.

mod answer;
mod cluster_file;
mod coordinator;
mod endpoint;
mod error;
mod evidence;
mod format;
mod judge;
mod kind;
mod list;
mod login;
mod member_list;
mod parsed;
mod respell;
mod roster;
mod scan;
#[cfg(test)]
mod tests;
mod unattributed;

pub use answer::Answer;
pub use coordinator::socket_of;
pub use endpoint::Endpoint;
pub use error::{ParseError, Remark};
pub use evidence::Evidence;
pub use format::{Format, MAX_BYTES};
pub use judge::{
    Basis, CopyText, Doubt, DoubtKind, Judgement, MAX_ADOPTED_BYTES, Repair, Verdict, judge,
};
pub use kind::DatabaseKind;
pub use parsed::{Parsed, Value};
pub use roster::{Member, Publishing, Roster};
pub use scan::mentions;
pub use unattributed::only_string_in;
