//! Everything that a pass can do to the outside. Production, `check` and the simulator each supply it.

use std::rc::Rc;

use super::objects::{Cluster, Entry, Peer, Place, Pod, Version};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, MemberStatus, Selector, StaleClients},
    support::clock::Clock,
    value::Answer,
};

/// How old a read may be. Any age is safe, since writes are conditional; age only delays a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    Any,
    /// Of bounded age, even if a watch has gone silent.
    Recent,
    Live,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The object changed, appeared or vanished since it was read.
    #[error("it changed since it was read")]
    Conflict,
    #[error("hallsync lacks the right to {verb} {resource} in namespace {namespace}")]
    Forbidden { verb: &'static str, resource: String, namespace: String },
    /// hallsync itself will not make this write.
    #[error("{0}")]
    Refused(String),
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Failed(String),
}

/// `None` is an object that does not exist.
pub type Read<T> = Result<Option<Rc<T>>, ApiError>;

/// One conditional write of one copy.
pub struct Write<'a> {
    pub place: &'a Place,
    /// What the snapshot saw, on whose version the write depends. `None` creates the object.
    pub over: Option<&'a Entry>,
    pub text: &'a Rc<str>,
    /// Also change an annotation, since nothing else wakes the operator.
    pub wake_operator: bool,
}

/// Slow observations, made beside the passes so that they never delay a repair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    pub stale_clients: Option<StaleClients>,
    pub members: Vec<MemberStatus>,
}

/// The surroundings of one ConnectionSync. Every call ends within a deadline.
pub trait World: Clock {
    type Database: Database;

    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync>;

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster>;

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry>;

    /// `None` while the pods are still being listed. A repair never waits for them.
    fn pods(&self, namespace: &str, selector: &Selector) -> Result<Option<Vec<Rc<Pod>>>, ApiError>;

    fn peers(&self, database: &str) -> Vec<Peer>;

    /// `None` until the first survey has ended.
    fn survey(&self) -> Option<Survey>;

    async fn database(
        &self,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        freshness: Freshness,
    ) -> Result<Self::Database, String>;

    async fn write(&self, write: Write<'_>) -> Result<Version, ApiError>;

    /// Replaces the status, if the object is still at the version of `over`.
    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<Rc<ConnectionSync>, ApiError>;
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub answer: Rc<Answer>,
    /// The client that read it.
    pub client: Rc<str>,
}

pub trait Database {
    /// A linearizable read through `way`, which begins no earlier than this call.
    async fn ask(&self, way: &str) -> Result<Reply, String>;

    /// Why `way` gave no answer, if more can be told than `ask` said.
    async fn diagnose(&self, way: &str) -> Option<String>;

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool;
}
