//! Safety: the checks on each write of a copy, at the moment that it lands.

use std::time::Duration;

use serde_json::Value as Json;

use super::ownership::Ownership;
use crate::{
    model::{Kind, Write},
    simulate::{
        promise::{Checked, Promise, require},
        world::{
            api_server::Object,
            database::{Generation, PASSWORD, entries, unwrapped},
            evidence::Witness,
            site::{CopySite, SiteRole},
            state::Hall,
        },
    },
};

const TIME_TO_RECREATE: Duration = Duration::from_secs(20);

impl Hall {
    pub fn check_write(
        &self,
        site: &CopySite,
        before: Option<&Object>,
        write: &Write,
        witness: &Witness,
    ) {
        let old = before.and_then(|object| object.text(&site.place));
        if write.is_release {
            self.ledger.borrow_mut().releases += 1;
            if let Err((promise, why)) = self.check_holds(witness) {
                self.fail(promise, &format!("hallsync releases {}, but {why}", site.label));
            }
            return;
        }
        self.ledger.borrow_mut().writes += 1;
        let verdict = self
            .check_value(old.as_deref(), site, &write.text, witness)
            .and_then(|()| self.check_loss(site, before, old.as_deref(), write))
            .and_then(|()| self.check_adoption(site, before))
            .and_then(|()| self.check_place(site, before, write))
            .and_then(|()| self.check_holds(witness));
        if let Err((promise, why)) = verdict {
            self.fail(
                promise,
                &format!(
                    "hallsync {}, but {why}",
                    self.describe_write(site, old.as_deref(), &write.text)
                ),
            );
        }
    }

    fn check_value(
        &self,
        old: Option<&str>,
        site: &CopySite,
        text: &str,
        witness: &Witness,
    ) -> Checked {
        let (databases, ledger) = (self.simulation.databases.borrow(), self.ledger.borrow());
        require(
            witness.has_asked && !witness.heard.is_empty(),
            Promise::NoAnswerNoVerdict,
            "no database answered in this reconcile",
        )?;
        let [before, string, after] = unwrapped(text);
        let is_exactly = |it: &&Generation| {
            let was_there =
                |entry: &&str| old.is_some_and(|old| entries(old).any(|it| it == *entry));
            it.answer.spelled_as(site.format).is_ok_and(|spelling| *spelling.text == *string)
                || it.surplus_in(string, site.format).is_some_and(|it| it.iter().all(was_there))
        };
        let new = witness.heard.iter().map(|&index| &databases.generations[index]).find(is_exactly);
        let new = new
            .ok_or((Promise::OnlyWhatWasReported, "no database reported that in this reconcile"))?;
        let is_expected = ledger.identities.iter().any(|(identity, until)| {
            *identity == new.answer.identity
                && until.is_none_or(|until| until >= witness.reconcile_began)
        });
        require(is_expected, Promise::OnlyWhatWasReported, "that is not the hall's database")?;

        let Some(old_text) = old else { return Ok(()) };
        let [was_before, _, was_after] = unwrapped(old_text);
        require(
            site.is_operators() || (before, after) == (was_before, was_after),
            Promise::OnlyTheNamedField,
            "that changes what stands around the string",
        )?;
        if new.is_spelled(old_text) {
            return require(
                site.role == SiteRole::ConfigMap,
                Promise::Converges,
                "the copy was right already",
            );
        }
        let Some(old) = databases.find(old_text) else { return Ok(()) };
        if old.database == new.database {
            require(
                old.order <= new.order,
                Promise::NeverBack,
                "the database reported that earlier",
            )?;
            let is_unsettled = old.order == new.order
                && new.moved_since.is_some_and(|since| since < witness.reconcile_began);
            return require(
                !is_unsettled,
                Promise::RecoveryStands,
                "that undoes a hand edit while coordinators are unreachable",
            );
        }
        let was_left = old.answer.identity != new.answer.identity
            && ledger.identities.iter().any(|(identity, _)| *identity == old.answer.identity);
        if !site.is_operators() || was_left {
            return Ok(());
        }
        let held_since = ledger.second_database.as_ref().filter(|it| it.0 == old.answer.identity);
        let held_since = held_since.map(|it| it.1);
        let is_rejected = ledger.accepted_at.is_some() && ledger.accepted_at >= held_since;
        require(
            is_rejected || held_since.is_none_or(|since| since >= witness.reconcile_began),
            Promise::RecoveryStands,
            "the hall is held for a second database, and nobody has accepted either",
        )?;
        require(
            is_rejected || witness.dialled_in_vain.contains(&old.order),
            Promise::RecoveryStands,
            "someone pointed the hall at a second database, which has never failed to answer",
        )
    }

    fn check_loss(
        &self,
        site: &CopySite,
        before: Option<&Object>,
        old: Option<&str>,
        write: &Write,
    ) -> Checked {
        let promise = Promise::NothingLostOrLeaked;
        let ownership = self.ownership(site, before);
        require(
            ownership != Ownership::Foreign,
            promise,
            "that was no copy of this database's string",
        )?;
        require(ownership != Ownership::FrontDoor, promise, "that was the database's Service")?;
        let deleted_at = self.ledger.borrow().deleted_at.get(&site.place).copied();
        require(
            before.is_some()
                || deleted_at.is_none_or(|at| self.simulation.now() >= at + TIME_TO_RECREATE),
            promise,
            "its owner has had no time to put it back, with its other keys",
        )?;
        let kept =
            self.simulation.api.borrow().object(&site.place).and_then(|it| it.replaced.clone());
        if site.place.kind != Kind::ConfigMap {
            return require(kept.is_none(), promise, "it copies the old value into an annotation");
        }
        let Some(old) = old.filter(|old| !old.is_empty() && *old != &*write.text) else {
            return Ok(());
        };
        let kept: Json = kept.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let is_kept = match &site.place.key {
            Some(key) => kept[key] == old || kept[key] == unwrapped(old)[1],
            None => before
                .iter()
                .flat_map(|it| &it.fields)
                .all(|(key, (value, _))| kept[&**key] == **value),
        };
        require(is_kept, promise, "it does not keep what it replaced")
    }

    /// The record of an adoption is made, and routine repairs leave it alone.
    fn check_adoption(&self, site: &CopySite, before: Option<&Object>) -> Checked {
        let Some((before, old)) = before.and_then(|it| Some((it, it.text(&site.place)?))) else {
            return Ok(());
        };
        let api = self.simulation.api.borrow();
        let record = api.object(&site.place).and_then(|object| object.adopted.clone());
        let is_a_strangers = old.contains(PASSWORD) && unwrapped(&old)[1].contains(PASSWORD);
        let is_adoption =
            is_a_strangers && !site.is_operators() && site.place.kind == Kind::ConfigMap;
        let is_routine = self.simulation.halls().all(|hall| hall.processes.borrow().len() < 2)
            && self.has_recorded_some_of(&old, site.format);
        let promise = Promise::NothingLostOrLeaked;
        let is_recorded = record.as_ref().is_some_and(|it| it.contains(&*old));
        require(!is_adoption || is_recorded, promise, "it keeps no record of what it adopted")?;
        require(
            !is_routine || record == before.adopted,
            promise,
            "it overwrites the record of an adoption",
        )
    }

    fn check_place(&self, site: &CopySite, before: Option<&Object>, write: &Write) -> Checked {
        require(
            self.off_limits(site, before).is_none(),
            Promise::OnlyTheNamedField,
            "that copy is not hallsync's to write",
        )?;
        require(
            before.is_some() || matches!(site.role, SiteRole::Listed { .. }),
            Promise::OnlyTheNamedField,
            "only its owner creates that",
        )?;
        require(
            write.wake_operator == (site.role == SiteRole::ConfigMap),
            Promise::StatusFirst,
            "the operator's ConfigMap, and nothing else, wakes the operator",
        )?;
        let databases = self.simulation.databases.borrow();
        let was_in_status = || {
            let statuses = &self.ledger.borrow().statuses;
            databases
                .find(&write.text)
                .is_some_and(|new| statuses.iter().any(|text| new.is_spelled(text)))
        };
        require(
            site.role != SiteRole::ConfigMap || was_in_status(),
            Promise::StatusFirst,
            "the status, from which the operator rebuilds it, has never held that",
        )
    }

    /// A reconcile that was already in flight may finish.
    pub(super) fn check_holds(&self, witness: &Witness) -> Checked {
        let ledger = self.ledger.borrow();
        let came_later =
            |since: Option<_>| since.is_none_or(|since| since >= witness.reconcile_began);
        require(
            came_later(ledger.held_since),
            Promise::RecoveryStands,
            "the hall was held before this reconcile began",
        )?;
        require(
            came_later(ledger.observed_since),
            Promise::RecoveryStands,
            "it was paused or in Observe before this reconcile began",
        )
    }
}
