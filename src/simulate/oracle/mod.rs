//! The promises, checked from outside the pass: against what the databases really said and what the
//! API server really holds. It calls none of the pass's deciding code, and parses no string.

mod convergence;
mod expectation;
mod status;
mod writes;

use std::{fmt, rc::Rc};

pub use convergence::converge;
pub use expectation::expect;

use super::world::{Hall, database::UNRELATED};
use crate::{
    api::{ConnectionSync, Mode},
    support::clock::{Tick, Timestamp},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    OnlyWhatWasReported,
    NeverBack,
    NoAnswerNoVerdict,
    Converges,
    OnlyTheNamedField,
    RecoveryStands,
    StatusFirst,
    WellFormedStatus,
    Expectation,
    /// A panic, or a world that could not be built.
    Runs,
}

impl fmt::Display for Promise {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::OnlyWhatWasReported => "promise 1, only what the right database reported",
            Self::NeverBack => "promise 2, never a step back",
            Self::NoAnswerNoVerdict => "promise 3, no answer means no write and no verdict",
            Self::Converges => "promise 4, convergence and then silence",
            Self::OnlyTheNamedField => "promise 5, only the named field",
            Self::RecoveryStands => "the rule that a person's recovery stands",
            Self::StatusFirst => "the rule that the operator's status comes first",
            Self::WellFormedStatus => "the kstatus conventions",
            Self::Expectation => "the scenario's expectation",
            Self::Runs => "the run itself",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub at: Tick,
    pub detail: String,
}

/// What one controller process has been told.
#[derive(Clone, Default)]
pub struct Witness {
    pass_began: Tick,
    is_in_a_pass: bool,
    has_asked: bool,
    /// The generations that answered in its last pass that asked.
    heard: Vec<usize>,
    /// The generations, by order, whose strings it has ever dialled in vain.
    dialled_in_vain: Vec<usize>,
    /// The latest time that its clock showed during that pass.
    asked_until: Option<Timestamp>,
}

impl Witness {
    pub fn begins_a_pass(&mut self, now: Tick) {
        if !std::mem::replace(&mut self.is_in_a_pass, true) {
            self.pass_began = now;
        }
    }

    pub fn ends_the_pass(&mut self) {
        (self.is_in_a_pass, self.has_asked) = (false, false);
    }

    pub fn asks(&mut self) {
        if !std::mem::replace(&mut self.has_asked, true) {
            self.heard.clear();
            self.asked_until = None;
        }
    }

    pub fn hears(&mut self, generation: usize) {
        self.heard.push(generation);
    }

    pub fn hears_nothing(&mut self, order: Option<usize>) {
        self.dialled_in_vain.extend(order.filter(|order| !self.dialled_in_vain.contains(order)));
    }

    pub fn reads_the_clock(&mut self, wall: Timestamp) {
        if self.has_asked {
            self.asked_until = self.asked_until.max(Some(wall));
        }
    }
}

/// What has been true of a hall.
#[derive(Default)]
pub struct Ledger {
    held_since: Option<Tick>,
    observed_since: Option<Tick>,
    /// Each identity that the hall has expected, and when it ceased to.
    identities: Vec<(String, Option<Tick>)>,
    /// Each string that the operator's status has held.
    statuses: Vec<Rc<str>>,
    /// Before anything was pinned.
    was_pointed_astray: bool,
    writes: u64,
    reports: u64,
}

/// A person's choice, or else the pin.
fn expected_identity(sync: &ConnectionSync) -> Option<&str> {
    let chosen = Some(sync.spec.identity.as_str()).filter(|identity| !identity.is_empty());
    chosen.or_else(|| sync.status.as_ref()?.identity.as_deref())
}

impl Hall {
    pub fn fail(&self, promise: Promise, detail: &str) {
        self.simulation.fail(promise, format!("in hall {}, {detail}", self.setup.name));
    }

    fn is_held(&self) -> bool {
        let api = self.simulation.api.borrow();
        self.operators_sites().and_then(|[status, _]| api.object(&status.place)?.hold()).is_some()
    }

    /// Whether one of the operator's copies names the unrelated database.
    fn is_astray(&self) -> bool {
        let unrelated = &self.simulation.databases.borrow().generations[UNRELATED];
        let mut texts =
            self.operators_sites().into_iter().flatten().filter_map(|site| self.text(site));
        texts.any(|text| unrelated.is_spelled(&text))
    }

    /// After each change of the operator's objects or the ConnectionSync.
    pub fn take_stock(&self) {
        let (now, sync, mut ledger) =
            (self.simulation.now(), self.sync(), self.ledger.borrow_mut());
        ledger.held_since = ledger.held_since.or(Some(now)).filter(|_| self.is_held());
        ledger.observed_since =
            ledger.observed_since.or(Some(now)).filter(|_| sync.spec.mode == Mode::Observe);
        if let Some(identity) = expected_identity(&sync)
            && ledger.identities.last().is_none_or(|(last, _)| last != identity)
        {
            ledger.identities.last_mut().into_iter().for_each(|(_, until)| *until = Some(now));
            ledger.identities.push((identity.to_owned(), None));
        }
        ledger.was_pointed_astray |= ledger.identities.is_empty() && self.is_astray();
        let status = self.operators_sites().and_then(|[status, _]| self.text(status));
        if let Some(text) = status.filter(|text| !ledger.statuses.contains(text)) {
            ledger.statuses.push(text);
        }
    }
}

/// The promise that is broken, and why.
type Verdict = Result<(), (Promise, &'static str)>;

fn require(holds: bool, promise: Promise, why: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err((promise, why)) }
}
