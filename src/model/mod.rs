//! Plain data, in the order that a reconcile meets it, and the traits through which it does I/O.

mod answers;
mod claim;
mod context;
mod message;
mod objects;
mod outcome;
mod plan;
mod pods;
mod snapshot;
mod write;

pub use answers::*;
pub use claim::Claim;
pub use context::*;
pub use message::Message;
pub use objects::*;
pub use outcome::*;
pub use plan::*;
pub use pods::*;
pub use snapshot::*;
pub use write::Write;
