//! Finding out: first the snapshot, then the database's answer, then what the decision still needs.

mod ask;
mod dial;
mod inquiry;
mod peers;
mod pods;
mod snapshot;
mod ways;

pub use inquiry::Inquiry;
pub use snapshot::snapshot;
