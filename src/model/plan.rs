//! What a reconcile has decided.

use std::rc::Rc;

use super::{
    answers::{Lead, Question, Stranger},
    claim::Claim,
    objects::{ApiError, ClusterHold},
    snapshot::Target,
    write::Write,
};
use crate::{
    api::TargetState,
    support::clock::Tick,
    value::{Footprint, Value},
};

pub struct Plan {
    pub action: Action,
    /// One for each of the snapshot's targets.
    pub findings: Vec<Finding>,
    pub footprint: Footprint,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Find this out, and decide again.
    Ask(Question),
    /// The snapshot is out of date: begin again with a new one.
    Restart(Restart),
    /// Write no copy.
    Hold(Hold),
    /// The mode is Observe, or these would be written.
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
    /// Why this version cannot read the ConnectionSync.
    Unreadable(String),
    Cluster(ClusterHold),
    NoCluster,
    ClusterUnreadable(ApiError),
    NoAnswer,
    /// What an etcd cluster that is still being founded waits for.
    Awaiting(String),
    /// The label of the copy that has been edited.
    HandEdit(String),
    SecondDatabase(Stranger),
    /// The status must record the database's identity first.
    Unpinned,
}

/// How one copy stands against the database's answer.
#[derive(Clone)]
pub struct Finding {
    pub target: Rc<Target>,
    pub state: TargetState,
    pub message: Option<String>,
    /// What the copy holds in place of the answer. A value that may be a stranger's is never here.
    pub other_value: Option<Value>,
    /// What would mend it.
    pub repair: Option<Repair>,
    /// Where that value leads, for an operator's copy.
    pub lead: Option<Lead>,
    /// A younger ConnectionSync of another database that lists the copy too.
    pub rival: Option<Claim>,
    /// When a contested copy may be tried again.
    pub retry_at: Option<Tick>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// The copy's whole new value.
    pub text: Rc<str>,
    /// The part of its old value that this does away with.
    pub replaces: Option<Rc<str>>,
}

impl Finding {
    pub fn new(target: &Rc<Target>, state: TargetState, message: Option<String>) -> Self {
        let (target, (other_value, repair, lead, rival, retry_at)) =
            (target.clone(), Default::default());
        Self { target, state, message, other_value, repair, lead, rival, retry_at }
    }

    /// Only the operator creates its own ConfigMap.
    pub fn needs_repair(&self) -> bool {
        self.state == TargetState::Stale
            || (self.state == TargetState::Missing && !self.target.is_operators())
    }

    pub fn mark(&mut self, state: TargetState, message: String) {
        (self.state, self.message) = (state, Some(message));
    }
}
