//! The result of applying a plan, and the status and events that report it.

use std::{rc::Rc, time::Duration};

use super::{
    answers::Answers,
    objects::ApiError,
    plan::{Chain, Finding, Plan, Refresh},
    pods::Pod,
    restarts::{Eviction, WorkloadLease},
    snapshot::{Snapshot, Target},
    write::Write,
};
use crate::{api::ConnectionSyncStatus, support::clock::Tick, value::Answer};

/// Everything that one reconcile read, decided, did and reported.
pub struct Reconciled {
    pub snapshot: Snapshot,
    pub answers: Answers,
    pub plan: Plan,
    pub outcome: Outcome,
    pub report: Report,
}

pub struct Outcome {
    /// The plan's findings for the hall's own copies, updated with the results of the writes.
    pub findings: Vec<Finding>,
    /// The same, for the subscribers.
    pub subscribers: Vec<Finding>,
    pub writes: Vec<(Write, Result<(), ApiError>)>,
    pub repaired: Vec<Rc<Target>>,
    /// The plan's pod refreshes, limited to the copies that now hold the right value.
    pub refreshes: Vec<Refresh>,
    pub evictions: Vec<EvictionOutcome>,
}

pub struct EvictionOutcome {
    pub eviction: Eviction,
    /// The workload's Lease, if the record was written. If not, no eviction was asked for.
    pub lease: Option<Rc<WorkloadLease>>,
    pub result: Result<(), ApiError>,
}

impl Outcome {
    /// The errors from repairing the hall's own copies. Subscribers and releases are left out.
    pub fn errors(&self) -> impl Iterator<Item = &ApiError> {
        let own = self.writes.iter().filter(|(write, _)| !write.may_wait());
        own.filter_map(|(_, result)| result.as_ref().err())
    }

    /// Whether another reconcile must follow at once, because a `planned` subscriber write or
    /// release has not succeeded yet, or because the fields that were just repaired must be
    /// released.
    pub fn leaves_work(&self, planned: &[Chain]) -> bool {
        let done = self.writes.iter().filter(|(write, result)| write.may_wait() && result.is_ok());
        planned.iter().filter(|chain| chain[0].may_wait()).count() > done.count()
            || self.repaired.iter().any(|target| !target.is_operators())
    }
}

#[derive(Default)]
pub struct Report {
    /// The status as computed, which may be newer than the stored one. `None` if the reconcile must
    /// start again, as after a write conflict.
    pub status: Option<ConnectionSyncStatus>,
    /// Why the status could not be stored.
    pub error: Option<ApiError>,
    pub events: Vec<Event>,
    pub progress: Progress,
    /// When to reconcile again even if nothing changes, such as when a pod's grace period ends.
    pub outdated_at: Option<Tick>,
    /// The pods that mount a copy which has just become right.
    pub refreshable: Vec<Rc<Pod>>,
    /// The way in that worked last, and the answer that came through it.
    pub following: Option<(Rc<str>, Rc<Answer>)>,
}

/// How long the current generation took to reach all copies, and all pods. Each is set only in the
/// reconcile that finds it complete.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub in_copies: Option<Duration>,
    pub in_pods: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
    /// If set, the event is posted on this object and not on the ConnectionSync.
    pub about: Option<EventSubject>,
}

/// A ConfigMap, a Secret or a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSubject {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
}

impl Event {
    pub fn new(is_warning: bool, reason: &str, note: String) -> Self {
        Self { is_warning, reason: reason.to_owned(), note, about: None }
    }
}
