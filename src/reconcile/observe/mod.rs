//! The observe step: take the snapshot, ask the database, then answer the decide step's questions.

mod ask;
mod dial;
mod inquiry;
mod peers;
mod pods;
mod snapshot;
mod ways;

pub use ask::Asker;
pub use dial::dial;
pub use inquiry::Inquiry;
pub use snapshot::snapshot;
pub use ways::Ways;
