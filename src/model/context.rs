//! The traits through which a reconcile does all its I/O. The controller and the simulator each
//! implement them.

use std::rc::Rc;

use super::{
    objects::{ApiError, Cluster, Entry, LabelledConfigMap, Peer, Place, Read},
    pods::{Pod, PodFilter},
    restarts::{Eviction, LeaseName, WorkloadLease},
    write::Write,
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, MemberStatus, PeerStatus, StaleClients},
    support::clock::{Clock, Timestamp},
    value::Answer,
};

/// The clock, API server and database client for one ConnectionSync. Every call has a deadline.
pub trait Context: Clock + Kubernetes {
    type Database: Database;

    async fn database(
        &self,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        freshness: Freshness,
    ) -> Result<Self::Database, String>;

    /// The latest background observations, or `None` until the first has been made.
    fn observations(&self) -> Option<Observations>;

    fn may_restart_pods(&self) -> bool;

    fn notices(&self) -> Notices {
        Notices::default()
    }
}

pub trait Kubernetes {
    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync>;

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster>;

    /// A live read that starts no watch, for a FoundationDBCluster that is not the hall's.
    async fn cluster_exists(&self, place: &Place) -> Result<bool, ApiError>;

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry>;

    /// `None` while the pods are still being listed. A repair never waits for them.
    fn pods(&self, namespace: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError>;

    /// The ConfigMaps labelled as subscribers of this database. `None` while they are being listed.
    fn labelled_config_maps(
        &self,
        sync: &ConnectionSync,
    ) -> Result<Option<Vec<LabelledConfigMap>>, ApiError>;

    /// The ConnectionSyncs that name the database of `sync`, or the object of one of its targets.
    fn peers(&self, sync: &ConnectionSync) -> Vec<Peer>;

    /// Whether `peers` knows the ConnectionSyncs of this namespace.
    fn sees(&self, namespace: &str) -> bool;

    /// Returns the copy as the write left it.
    async fn write(&self, write: &Write) -> Result<Rc<Entry>, ApiError>;

    /// A live read.
    async fn lease(&self, name: &LeaseName) -> Read<WorkloadLease>;

    /// Writes the eviction's record, if the workload's Lease is still at the version of `over`.
    async fn record_eviction(&self, eviction: &Eviction) -> Result<Rc<WorkloadLease>, ApiError>;

    /// Asks the Eviction API, on condition that the pod still has the record's UID.
    async fn evict(&self, eviction: &Eviction) -> Result<(), ApiError>;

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

    /// A fuller explanation of why `way` gave no answer than the error from `ask`, if there is one.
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
    /// The name of the database client that read the answer.
    pub client: Rc<str>,
}

/// Slow observations, made between reconciles so that they never delay a repair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observations {
    pub stale_clients: Option<StaleClients>,
    pub members: Vec<MemberStatus>,
}

/// What the controller knows of its own means. Status shows it, and no decision rests on it.
#[derive(Default)]
pub struct Notices {
    pub peers: Vec<PeerStatus>,
    pub certificate_expires_at: Option<Timestamp>,
    pub warnings: Vec<String>,
}
