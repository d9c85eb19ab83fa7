//! The Kubernetes wiring: requests with deadlines, objects in slim forms, watches and caches.

pub mod cache;
mod client;
mod copies;
mod kubeconfig;
mod pods;
mod proxy;
mod watch;
pub mod wire;

pub use client::{ApiServer, Collection};
pub use copies::mending_patch;
pub use pods::{PodObject, Variable};
pub use watch::{Change, watch};
