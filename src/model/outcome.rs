//! What came of a plan, and what is to be made known of it.

use std::{rc::Rc, time::Duration};

use super::{
    answers::Answers,
    objects::{ApiError, Subscriber},
    plan::{Finding, Plan},
    pods::Pod,
    snapshot::{Snapshot, Target},
    write::Write,
};
use crate::{api::ConnectionSyncStatus, support::clock::Tick, value::Answer};

/// One whole reconcile.
pub struct Reconciled {
    pub snapshot: Snapshot,
    pub answers: Answers,
    pub plan: Plan,
    pub outcome: Outcome,
    pub report: Report,
}

pub struct Outcome {
    /// The plan's findings on the hall's own copies, as the writes have left them.
    pub findings: Vec<Finding>,
    /// Likewise on the subscribers.
    pub subscribers: Vec<Finding>,
    pub writes: Vec<(Write, Result<(), ApiError>)>,
    pub repaired: Vec<Rc<Target>>,
}

impl Outcome {
    pub fn errors(&self) -> impl Iterator<Item = &ApiError> {
        let own = self.writes.iter().filter(|(write, _)| !write.is_for_subscriber);
        own.filter_map(|(_, result)| result.as_ref().err())
    }
}

#[derive(Default)]
pub struct Report {
    /// The hall's state, which may be fresher than the stored status. `None` after a lost race.
    pub status: Option<ConnectionSyncStatus>,
    /// Why the status could not be stored.
    pub error: Option<ApiError>,
    pub events: Vec<Event>,
    pub progress: Progress,
    /// When the status would read differently through time alone.
    pub outdated_at: Option<Tick>,
    /// The pods that mount a copy which has just become right.
    pub refreshable: Vec<Rc<Pod>>,
    /// The way in that worked last, and what it said.
    pub following: Option<(Rc<str>, Rc<Answer>)>,
}

/// How long the current generation took to arrive, where it has just done so.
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
    /// The subscriber that it is for, in place of the ConnectionSync.
    pub about: Option<Subscriber>,
}

impl Event {
    pub fn new(is_warning: bool, reason: &str, note: String) -> Self {
        Self { is_warning, reason: reason.to_owned(), note, about: None }
    }
}
