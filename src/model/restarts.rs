//! Evictions, and the record through which all halls take turns at one workload.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{
    objects::Version,
    pods::{Pod, Workload},
};
use crate::support::clock::{Tick, Timestamp};

/// The most that Kubernetes allows in an object's name.
const MAX_NAME_BYTES: usize = 253;

/// The Lease that holds a workload's [`EvictionRecord`]. It is in the workload's namespace, where
/// every hall that serves the workload finds it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaseName {
    pub namespace: Rc<str>,
    pub name: Rc<str>,
}

impl From<Workload<'_>> for LeaseName {
    fn from(Workload { namespace, kind, name }: Workload<'_>) -> Self {
        let name = format!("hallsync-restart-{kind}-{name}").to_lowercase();
        let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].trim_end_matches(['-', '.']);
        Self { namespace: namespace.into(), name: name.into() }
    }
}

/// A workload's last eviction. It is written before the eviction is asked for, on condition that
/// no other hall has written it meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EvictionRecord {
    pub pod: String,
    pub uid: String,
    pub at: Timestamp,
    /// How many pods the workload had, and when its newest was created.
    pub pods: usize,
    pub newest_pod: Timestamp,
    /// A round restarts, one by one, the pods that existed when it began. This counts the rounds
    /// that have followed each other closely.
    pub round: u32,
    /// When the newest of those pods was created.
    pub newest_in_round: Timestamp,
}

pub struct WorkloadLease {
    pub version: Version,
    /// `None` if someone has removed or spoilt it.
    pub record: Option<EvictionRecord>,
}

#[derive(Clone)]
pub struct Eviction {
    pub pod: Rc<Pod>,
    pub record: EvictionRecord,
    /// The version of the Lease that the record replaces. With `None`, the Lease is created.
    pub over: Option<Version>,
    /// The label of the copy whose old value the pod holds.
    pub copy: Rc<str>,
}

/// What is done about one workload that has a pod at risk with the restart label.
#[derive(Clone)]
pub struct WorkloadRestart {
    /// The workload, as namespace/Kind/name.
    pub workload: String,
    pub lease: LeaseName,
    pub step: RestartStep,
    /// When to decide again, even if nothing changes.
    pub review_at: Option<Tick>,
}

#[derive(Clone)]
pub enum RestartStep {
    Evict(Box<Eviction>),
    /// Nothing for now, for this reason.
    Wait(String),
    /// Nothing until a person acts, for this reason.
    Stop(String),
}
