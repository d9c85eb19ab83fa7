//! FoundationDB: through its client library where that is installed, and else through `fdbcli`.

mod client;
mod fdbcli;
mod ffi;
mod flags;
mod in_pod;
mod installed;
mod keys;
mod library;
pub mod library_host;
mod limit;
mod output;
mod own_certificate;
mod pool;
mod protocol;
mod release;
mod sandbox;

pub use client::{Client, LIBRARY, Session};
pub use flags::ClientFlags;
pub use in_pod::InPod;
pub use limit::Priority;
pub use own_certificate::OwnCertificate;
pub use release::Release;
pub use sandbox::sweep_abandoned;
