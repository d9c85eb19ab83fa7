//! Plain data, in the order that a reconcile meets it, and the traits through which it does I/O.

mod answers;
mod claim;
mod clients;
mod context;
mod copies_by_name;
mod halls;
mod objects;
mod outcome;
mod past;
mod plan;
mod pods;
mod restarts;
mod snapshot;
mod write;

pub use answers::*;
pub use claim::Claim;
pub use clients::*;
pub use context::*;
pub use copies_by_name::CopiesByName;
pub use halls::*;
pub use objects::*;
pub use outcome::*;
pub use past::*;
pub use plan::*;
pub use pods::*;
pub use restarts::*;
pub use snapshot::*;
pub use write::Write;
