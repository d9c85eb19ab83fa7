//! Clients for FoundationDB and etcd. The rest of hallsync asks either through a `Connection`.

mod certificates;
mod connection;
mod credentials;
mod deadline;
pub mod etcd;
pub mod foundationdb;
mod observation;
mod poller;

pub use connection::{Access, Connection, Sources};
pub use credentials::Credentials;
pub use observation::Observation;
pub use poller::{Listener, Periods, Poller};
