//! Waking the operator again after a repair of its status.
//!
//! If the operator's cached FoundationDBCluster is out of date when it is woken, its own write
//! conflicts, and it then sleeps for a minute. It annotates each pod with a hash of the ConfigMap
//! that it has applied, so a hash that has not changed shows that it needs waking again.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use crate::{
    model::Pod,
    support::clock::{Tick, doubled},
};

const FIRST_WAIT: Duration = Duration::from_secs(2);
const MAX_REMINDERS: u32 = 3;

pub struct Reminder {
    pub at: Tick,
    sent: u32,
    /// The ConfigMap hashes that the pods had before the repair.
    outdated: BTreeSet<Box<str>>,
}

impl Reminder {
    /// `None` if no pod has the operator's hash, since its progress cannot be seen then.
    pub fn after_a_repair(pods: &[Rc<Pod>], now: Tick) -> Option<Self> {
        let outdated: BTreeSet<_> = pods.iter().filter_map(|pod| pod.applied.clone()).collect();
        (!outdated.is_empty()).then_some(Self { at: now + FIRST_WAIT, sent: 0, outdated })
    }

    pub fn is_due(&self, pods: &[Rc<Pod>], now: Tick) -> bool {
        let mut applied = pods.iter().filter_map(|pod| pod.applied.as_ref());
        now >= self.at && applied.any(|hash| self.outdated.contains(hash))
    }

    /// The reminder to keep after a reconcile at `now`. `None` once the operator has caught up, or
    /// the last reminder has been sent.
    pub fn next(self, pods: &[Rc<Pod>], now: Tick) -> Option<Self> {
        if now < self.at {
            return Some(self);
        }
        let sent = self.sent + 1;
        let at = now + doubled(FIRST_WAIT, sent, Duration::MAX);
        (sent < MAX_REMINDERS && self.is_due(pods, now)).then_some(Self { at, sent, ..self })
    }
}
