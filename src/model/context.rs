//! All that a reconcile can do to the outside. The controller, `check` and the simulator supply it.

use std::rc::Rc;

use super::{
    objects::{ApiError, Cluster, Entry, Peer, Place, Read, Subscriber},
    pods::{Pod, PodFilter},
    write::Write,
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, MemberStatus, Selector, StaleClients},
    support::clock::Clock,
    value::Answer,
};

/// The surroundings of one ConnectionSync. Every call ends within a deadline.
pub trait Context: Clock + Kubernetes {
    type Database: Database;

    async fn database(
        &self,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        freshness: Freshness,
    ) -> Result<Self::Database, String>;

    /// `None` until the first survey has ended.
    fn survey(&self) -> Option<Survey>;
}

pub trait Kubernetes {
    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync>;

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster>;

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry>;

    /// `None` while the pods are still being listed. A repair never waits for them.
    fn pods(&self, namespace: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError>;

    /// Those in the namespaces that `admitted` picks. `None` while they are still being listed.
    fn subscribers(
        &self,
        sync: &ConnectionSync,
        admitted: &Selector,
    ) -> Result<Option<Vec<Subscriber>>, ApiError>;

    /// The ConnectionSyncs that name the database of `sync`, or the object of one of its targets.
    fn peers(&self, sync: &ConnectionSync) -> Vec<Peer>;

    /// Whether `peers` knows the ConnectionSyncs of this namespace.
    fn sees(&self, namespace: &str) -> bool;

    /// Returns the copy as the write left it.
    async fn write(&self, write: &Write) -> Result<Rc<Entry>, ApiError>;

    /// Replaces the status, if the object is still at the version of `over`.
    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<(), ApiError>;
}

pub trait Database {
    /// A linearizable read through `way`, which begins no earlier than this call.
    async fn ask(&self, way: &str) -> Result<Reply, String>;

    /// Why `way` gave no answer, if more can be told than `ask` said.
    async fn diagnose(&self, way: &str) -> Option<String>;

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool;
}

/// How old a read may be. Any age is safe, since writes are conditional; age only delays a repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    #[default]
    Any,
    /// Of bounded age, even if a watch has gone silent.
    Recent,
    Live,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub answer: Rc<Answer>,
    /// The client that read it.
    pub client: Rc<str>,
}

/// Slow observations, made between reconciles so that they never delay a repair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    pub stale_clients: Option<StaleClients>,
    pub members: Vec<MemberStatus>,
}
