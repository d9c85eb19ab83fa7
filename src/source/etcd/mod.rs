//! etcd, through its gRPC API: the JSON gateway refuses client certificates once authentication is on.

mod client;
mod flags;
mod grpc;
mod health;
mod messages;
mod pool;
mod transport;

pub use client::EtcdClient;
pub use flags::CredentialFlags;
pub use transport::resolve;
pub use transport::tls_fault;
