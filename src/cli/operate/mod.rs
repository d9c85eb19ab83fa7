//! The commands that act on every hall of one database, through their ConnectionSyncs.

mod halls;
pub mod history;
pub mod intervene;
pub mod recover;
mod request;
pub mod wait;

pub use halls::DatabaseArguments;
pub use request::duration;
