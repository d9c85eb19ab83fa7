//! Plain data.

mod context;
mod message;
mod objects;

pub use context::*;
pub use message::Message;
pub use objects::*;
