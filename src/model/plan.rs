//! What a reconcile has decided.

use std::rc::Rc;

use super::{
    answers::{Probe, Question, UnexpectedDatabase},
    claim::Claim,
    clients::Client,
    objects::{ApiError, ClusterHold},
    pods::Pod,
    restarts::WorkloadRestart,
    snapshot::Target,
    write::Write,
};
use crate::{
    api::{HistoryEntry, TargetState},
    support::clock::{Now, Tick, Timestamp},
    value::{Answer, Evidence, Repair, Value},
};

pub struct Plan {
    pub action: Action,
    /// One for each of the snapshot's targets.
    pub findings: Vec<Finding>,
    pub refreshes: Vec<Refresh>,
    /// The pods that took a copy once, as they started.
    pub clients: Vec<Client>,
    pub restarts: Vec<WorkloadRestart>,
    /// The entry that the history in status lacks, if the answer is new.
    pub new_generation: Option<HistoryEntry>,
    /// The identity that status must record. With `None`, it records nothing of this answer.
    pub pin: Option<String>,
    pub evidence: Evidence,
    /// The next `status.observedAcceptance`, if a copy leads to a second database.
    pub acceptance: String,
}

/// The pods to patch once a copy is right, so that their kubelets refresh its mount.
#[derive(Clone)]
pub struct Refresh {
    pub target: Rc<Target>,
    pub pods: Vec<Rc<Pod>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Find this out, and decide again.
    Ask(Question),
    /// The snapshot is out of date: begin again with a new one.
    Restart(Restart),
    /// Write no copy.
    Hold(Hold),
    /// The writes that would be made, if the hall were not in Observe mode or paused.
    Suggest(Vec<Chain>),
    Write(Vec<Chain>),
}

/// Writes that must be made in order. Chains do not depend on each other.
pub type Chain = Vec<Write>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restart {
    DatabaseChanged,
    SyncChanged,
    ClusterChanged,
    Unconfirmed(ApiError),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// This version of hallsync cannot read the ConnectionSync's spec, for the given reason.
    Unreadable(String),
    Cluster(ClusterHold),
    NoCluster,
    ClusterUnreadable(ApiError),
    NoAnswer,
    /// The etcd cluster is still starting for the first time. The text says what it is waiting for.
    Awaiting(String),
    /// The copy with this label looks edited by hand, and some coordinator is unreachable.
    HandEdit(String),
    SecondDatabase(UnexpectedDatabase),
    /// The status must record the database's identity first.
    Unpinned,
}

/// The result of comparing one copy with the database's answer.
#[derive(Clone)]
pub struct Finding {
    pub target: Rc<Target>,
    pub state: TargetState,
    pub message: Option<String>,
    /// What the copy holds in place of the answer. A value that may be someone else's is never here.
    pub stale_value: Option<Value>,
    /// The coordinators or members that the copy lacks, and those that it should not have.
    pub missing: Vec<String>,
    pub extra: Vec<String>,
    /// The change that would make the copy right.
    pub repair: Option<Rc<Repair>>,
    /// Whether hallsync keeps this key for this database, and whether it will after that repair.
    pub is_kept: bool,
    pub may_stay_kept: bool,
    /// The copy is Foreign, and setting `adopt` on its target would let hallsync write it.
    pub may_be_adopted: bool,
    /// Where the copy's string leads, if it was dialled. Only the operator's copies are.
    pub probe: Option<Probe>,
    /// A younger ConnectionSync of another database that lists the copy too.
    pub rival: Option<Claim>,
    /// The copy must not be written before this time.
    pub retry_at: Option<Tick>,
    pub back_off: Option<BackOff>,
}

/// A pause in the repairs of a copy that something keeps reverting.
#[derive(Clone)]
pub struct BackOff {
    /// A description of the other writer, for messages.
    pub rival: String,
    /// When the other writer first reverted the copy.
    pub since: Timestamp,
    pub until: Now,
}

impl Finding {
    pub fn new(target: &Rc<Target>, state: TargetState, message: Option<String>) -> Self {
        Self {
            target: target.clone(),
            state,
            message,
            stale_value: None,
            missing: Vec::new(),
            extra: Vec::new(),
            repair: None,
            is_kept: false,
            may_stay_kept: false,
            may_be_adopted: false,
            probe: None,
            rival: None,
            retry_at: None,
            back_off: None,
        }
    }

    /// A missing operator's ConfigMap needs no repair, because only the operator may create it.
    pub fn needs_repair(&self) -> bool {
        let is_missing = self.state == TargetState::Missing && !self.target.is_operators();
        (self.state == TargetState::Stale || is_missing) && self.retry_at.is_none()
    }

    /// Whether the copy needs repair and has the answer's generation ID with other addresses, as
    /// after an edit by hand.
    pub fn is_hand_edit_of(&self, answer: &Answer) -> bool {
        let is_edited = |held: &Value| held.is_hand_edit_of(&answer.string.value);
        self.needs_repair() && self.stale_value.as_ref().is_some_and(is_edited)
    }

    pub fn mark(&mut self, state: TargetState, message: String) {
        (self.state, self.message) = (state, Some(message));
    }

    /// The finding as it will be once the repair has been written.
    pub fn repaired(&self) -> Self {
        let in_sync = Self::new(&self.target, TargetState::InSync, None);
        Self { is_kept: self.may_stay_kept, rival: self.rival.clone(), ..in_sync }
    }
}
