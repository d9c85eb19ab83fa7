//! What the world notes down for the oracle.

use std::rc::Rc;

use crate::support::clock::{Tick, Timestamp};

/// What one controller process has been told.
#[derive(Clone, Default)]
pub struct Witness {
    pub reconcile_began: Tick,
    pub is_in_a_reconcile: bool,
    pub has_asked: bool,
    /// The generations that answered in its last reconcile that asked.
    pub heard: Vec<usize>,
    /// The generations, by order, whose strings it has ever dialled in vain.
    pub dialled_in_vain: Vec<usize>,
    /// The pause that its last status acknowledged, by number.
    pub acknowledged: Option<u32>,
    /// The latest time that its clock showed during that reconcile.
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

/// What has been true of a hall.
#[derive(Default)]
pub struct Ledger {
    pub held_since: Option<Tick>,
    pub observed_since: Option<Tick>,
    /// Each identity that the hall has expected, and when it ceased to.
    pub identities: Vec<(String, Option<Tick>)>,
    /// Each string that the operator's status has held.
    pub statuses: Vec<Rc<str>>,
    /// Before anything was pinned.
    pub was_pointed_astray: bool,
    pub pauses: u32,
    pub writes: u64,
    pub reports: u64,
}
