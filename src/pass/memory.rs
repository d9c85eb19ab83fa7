//! What one ConnectionSync's passes remember. Losing it costs time, never safety.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    time::Duration,
};

use super::{
    Conclusion,
    ask::Reached,
    contest::Contest,
    objects::{Place, Version},
    snapshot::Target,
    ways::{Origin, Way},
};
use crate::{
    support::clock::{Now, Tick, Timestamp},
    value::{Answer, Format, Value},
};

const REMEMBERED_ANSWERS: usize = 16;

/// How long a string that gave no answer is spared another dial.
const DEAD_END_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Memory {
    /// What the database has said, newest first.
    answers: VecDeque<Rc<Answer>>,
    pub sighting: Option<Sighting>,
    pub verified_at: Option<Timestamp>,
    pub status_written_at: Option<Tick>,
    /// For each of the operator's copies: the unverified string last found in it, and where that led.
    pub dialled: BTreeMap<Place, (Rc<str>, Lead)>,
    /// Copies whose cached version has proved stale.
    pub reread: BTreeSet<Place>,
    pub reread_sync: bool,
    /// The status was repaired, and the operator has not been woken since.
    pub owes_wake: bool,
    /// Repaired copies whose pods are not known yet. A repair does not wait for their list.
    pub unrefreshed: Vec<Rc<Target>>,
    /// The last pass's value of `hallsync.dev/check-now`, which is empty if it had none.
    pub check_now: Option<String>,
    pub contests: BTreeMap<Place, Contest>,
    pub lagging_pods: BTreeMap<(Rc<str>, Rc<str>), Now>,
    /// Passes in a row that lost a race, and that failed for another reason.
    pub conflicts: u32,
    pub failures: u32,
    /// The last conclusion, and the version of the ConnectionSync that holds its report.
    pub reported: Option<(Conclusion, Version)>,
}

/// How the current string was first found.
pub struct Sighting {
    pub at: Now,
    pub via: Origin,
    pub stranded: bool,
    /// The way to try first next time.
    pub way: Way,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lead {
    /// To this database.
    Here,
    Nowhere {
        at: Tick,
    },
    /// To a second database.
    Elsewhere {
        identity: String,
        /// It has the ID of the database that the hall then belonged to.
        is_clone: bool,
    },
}

impl Lead {
    pub fn is_harmless(&self, now: Tick) -> bool {
        match self {
            Self::Here => true,
            Self::Nowhere { at } => now < *at + DEAD_END_LIFETIME,
            Self::Elsewhere { .. } => false,
        }
    }
}

impl Memory {
    pub fn answer(&self) -> Option<&Rc<Answer>> {
        self.answers.front()
    }

    pub fn learn(&mut self, reached: &Reached, pinned: Option<&str>, now: Now) {
        let answer = &reached.reply.answer;
        // A database that answered, and whose pin never landed, was never this hall's.
        if self
            .answer()
            .is_some_and(|last| last.identity != answer.identity && Some(&*last.identity) != pinned)
        {
            self.forget_other_databases(&answer.identity);
            self.dialled.clear();
        }
        self.verified_at = Some(now.stamp());
        let is_known = self.answer().is_some_and(|last| last.string.text == answer.string.text);
        if self.answer() != Some(answer) {
            self.answers.push_front(answer.clone());
            self.answers.truncate(REMEMBERED_ANSWERS);
        }
        let way = reached.way.after(answer);
        match &mut self.sighting {
            Some(sighting) if is_known => {
                sighting.way = way;
                if reached.way.origin != Origin::LastVerified {
                    sighting.via = reached.way.origin.clone();
                }
            }
            sighting => {
                *sighting = Some(Sighting {
                    at: now,
                    via: reached.way.origin.clone(),
                    stranded: false,
                    way,
                });
            }
        }
    }

    /// The answer that once read as `value`.
    pub fn recall(&self, format: Format, value: &Value) -> Option<&Answer> {
        let reads_so =
            |answer: &&Rc<Answer>| answer.spelled_as(format).is_ok_and(|s| s.value == *value);
        self.answers.iter().find(reads_so).map(Rc::as_ref)
    }

    /// Once a hall has moved to a newly accepted database, the old one's strings are strangers too.
    pub fn forget_other_databases(&mut self, identity: &str) {
        self.answers.retain(|answer| answer.identity == identity);
    }
}
