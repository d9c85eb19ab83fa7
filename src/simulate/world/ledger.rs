//! Keeping a hall's ledger.

use super::{
    database::{FRONT_DOOR, UNRELATED},
    site::CopySite,
    state::Hall,
};
use crate::{
    api::{ConnectionSync, Mode, annotation},
    simulate::promise::Promise,
};

/// `spec.identity` if that is set, and otherwise the pin.
pub fn expected_identity(sync: &ConnectionSync) -> Option<&str> {
    let chosen = Some(sync.spec.identity.as_str()).filter(|identity| !identity.is_empty());
    chosen.or_else(|| sync.status.as_ref()?.identity.as_deref())
}

pub fn is_paused(sync: &ConnectionSync) -> bool {
    sync.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(annotation::PAUSED))
}

pub fn only_observes(sync: &ConnectionSync) -> bool {
    sync.spec.mode == Mode::Observe || is_paused(sync)
}

impl Hall {
    pub fn fail(&self, promise: Promise, detail: &str) {
        self.simulation.fail(promise, format!("in hall {}, {detail}", self.setup.name));
    }

    pub fn is_held(&self) -> bool {
        let api = self.simulation.api.borrow();
        self.operators_sites().and_then(|[status, _]| api.object(&status.place)?.hold()).is_some()
    }

    /// Whether one of the operator's copies names the unrelated database.
    pub fn is_astray(&self) -> bool {
        let unrelated = &self.simulation.databases.borrow().generations[UNRELATED];
        let mut texts =
            self.operators_sites().into_iter().flatten().filter_map(|site| self.text(site));
        texts.any(|text| unrelated.is_spelled(&text))
    }

    /// Updates the ledger. Call it after each change of a copy, whoever made it.
    pub fn note_contents(&self, site: &CopySite) {
        let (databases, mut ledger) =
            (self.simulation.databases.borrow(), self.ledger.borrow_mut());
        let place = site.place.clone();
        let mut workloads = self.simulation.workload.iter().filter(|it| it.site.place == place);
        if workloads.next().is_some() && ledger.workloads_copy != self.text(site) {
            ledger.workloads_copy = self.text(site);
            ledger.workloads_copy_changed_at.push(self.simulation.now());
        }
        match self.text(site) {
            None if ledger.kept.contains(&place) => {
                ledger.deleted_at.entry(place).or_insert(self.simulation.now());
            }
            Some(text) if &*text == FRONT_DOOR => {
                ledger.kept.remove(&place);
                ledger.has_held_a_front_door.insert(place);
            }
            Some(text)
                if databases.find(&text).is_some()
                    || databases.lists_only_members(&text, site.format) =>
            {
                ledger.has_held_a_generation.insert(place);
            }
            _ => {}
        }
    }

    /// Updates the ledger. Call it after each change of the operator's objects or the
    /// ConnectionSync.
    pub fn take_stock(&self) {
        let (now, sync, mut ledger) =
            (self.simulation.now(), self.sync(), self.ledger.borrow_mut());
        ledger.held_since = ledger.held_since.or(Some(now)).filter(|_| self.is_held());
        ledger.observed_since =
            ledger.observed_since.or(Some(now)).filter(|_| only_observes(&sync));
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
