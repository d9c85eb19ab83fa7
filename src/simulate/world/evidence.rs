//! The records that the simulated world keeps for the oracle to check.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    model::Place,
    support::clock::{Tick, Timestamp},
};

/// What one controller process has seen and done, so that the oracle can judge its writes.
#[derive(Clone, Default)]
pub struct Witness {
    pub reconcile_began: Tick,
    pub is_in_a_reconcile: bool,
    pub has_asked: bool,
    /// The generations that answered in its last reconcile that asked.
    pub heard: Vec<usize>,
    /// The `order` of each generation whose string this process has ever dialled with no answer.
    pub dialled_in_vain: Vec<usize>,
    /// The pause that its last status acknowledged, by number.
    pub acknowledged: Option<u32>,
    /// The latest time that its clock showed, after asking, in its last reconcile that asked.
    pub asked_until: Option<Timestamp>,
}

impl Witness {
    pub fn begins_a_reconcile(&mut self, now: Tick) {
        if !std::mem::replace(&mut self.is_in_a_reconcile, true) {
            self.reconcile_began = now;
        }
    }

    pub fn ends_the_reconcile(&mut self) {
        (self.is_in_a_reconcile, self.has_asked) = (false, false);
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

/// The history of one hall, as the oracle needs it.
#[derive(Default)]
pub struct Ledger {
    pub held_since: Option<Tick>,
    pub observed_since: Option<Tick>,
    /// Each identity that the hall has expected, and when it ceased to.
    pub identities: Vec<(String, Option<Tick>)>,
    /// Each string that the operator's status has held.
    pub statuses: Vec<Rc<str>>,
    /// An operator's copy named the unrelated database before the hall expected any identity.
    pub was_pointed_astray: bool,
    /// The generations that its status has shown, by index.
    pub recorded: Vec<usize>,
    /// The copies that its status has shown in sync with a generation.
    pub kept: BTreeSet<Place>,
    pub has_held_a_generation: BTreeSet<Place>,
    pub has_held_a_front_door: BTreeSet<Place>,
    /// When a kept copy was first deleted.
    pub deleted_at: BTreeMap<Place, Tick>,
    /// The identity of the second database that its status shows, and since when.
    pub second_database: Option<(String, Tick)>,
    pub accepted_at: Option<Tick>,
    /// What the copy that the workload takes holds, and when it has changed.
    pub workloads_copy: Option<Rc<str>>,
    pub workloads_copy_changed_at: Vec<Tick>,
    pub pauses: u32,
    pub releases: u64,
    pub writes: u64,
    pub reports: u64,
}
