//! Access to Kubernetes: requests with deadlines, trimmed object types, watches and caches.

pub mod cache;
mod client;
mod copies;
mod evictions;
mod kubeconfig;
mod managed_fields;
mod peer_access;
mod pod_spec;
mod pods;
mod proxy;
pub mod reports;
mod watch;
pub mod wire;

pub use client::{ApiServer, Collection};
pub use copies::mending_patch;
pub use peer_access::PeerAccess;
pub use pod_spec::Setting;
pub use pods::PodObject;
pub use watch::watch;
