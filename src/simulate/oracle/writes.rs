//! Safety: the checks on each write of a copy, at the moment that it lands.

use serde_json::Value as Json;

use crate::{
    api::TargetState,
    model::{Kind, Write},
    simulate::{
        promise::{Promise, Verdict, require},
        scenario::Obstacle,
        world::{
            api_server::Object,
            database::{Generation, unwrapped},
            evidence::Witness,
            site::{Role, Site},
            state::Hall,
        },
    },
    value::Format,
};

impl Hall {
    pub fn check_write(
        &self,
        site: &Site,
        before: Option<&Object>,
        write: &Write,
        witness: &Witness,
    ) {
        self.ledger.borrow_mut().writes += 1;
        let old = before.and_then(|object| object.text(&site.place));
        let verdict = self
            .check_value(old.as_deref(), site, &write.text, witness)
            .and_then(|()| self.check_loss(site, before, old.as_deref(), write))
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
        site: &Site,
        text: &str,
        witness: &Witness,
    ) -> Verdict {
        let (databases, ledger) = (self.simulation.databases.borrow(), self.ledger.borrow());
        require(
            witness.has_asked && !witness.heard.is_empty(),
            Promise::NoAnswerNoVerdict,
            "no database answered in this reconcile",
        )?;
        let [before, string, after] = unwrapped(text);
        let is_exactly = |it: &&Generation| {
            it.answer.spelled_as(site.format).is_ok_and(|spelling| *spelling.text == *string)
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
                site.role == Role::ConfigMap,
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
        require(
            !site.is_operators() || was_left || witness.dialled_in_vain.contains(&old.order),
            Promise::RecoveryStands,
            "someone pointed the hall at a second database, which has never failed to answer",
        )
    }

    fn check_loss(
        &self,
        site: &Site,
        before: Option<&Object>,
        old: Option<&str>,
        write: &Write,
    ) -> Verdict {
        let promise = Promise::NothingLostOrLeaked;
        let is_foreign = self.off_limits(site, before) == Some(TargetState::Foreign);
        require(!is_foreign, promise, "that was no copy of this database's string")?;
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

    fn check_place(&self, site: &Site, before: Option<&Object>, write: &Write) -> Verdict {
        require(
            self.off_limits(site, before).is_none(),
            Promise::OnlyTheNamedField,
            "that copy is not hallsync's to write",
        )?;
        require(
            before.is_some() || matches!(site.role, Role::Listed { .. }),
            Promise::OnlyTheNamedField,
            "only its owner creates that",
        )?;
        require(
            write.wake_operator == (site.role == Role::ConfigMap),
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
            site.role != Role::ConfigMap || was_in_status(),
            Promise::StatusFirst,
            "the status, from which the operator rebuilds it, has never held that",
        )
    }

    /// A reconcile that was already in flight may finish.
    fn check_holds(&self, witness: &Witness) -> Verdict {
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

    /// Why hallsync must leave a listed target alone, as its status should put it.
    pub(super) fn off_limits(&self, site: &Site, object: Option<&Object>) -> Option<TargetState> {
        if site.is_operators() {
            return None;
        }
        let adopt = site.role == Role::Listed { adopt: true };
        let text =
            object.and_then(|object| object.text(&site.place)).filter(|text| !text.is_empty());
        let databases = self.simulation.databases.borrow();
        let has_belonged_to = |found: &Generation| {
            let identities = &self.ledger.borrow().identities;
            let mut own =
                identities.iter().filter_map(|(identity, _)| databases.with_identity(identity));
            own.any(|own| databases.current(own).answer.description() == found.answer.description())
        };
        let is_one_line = text.as_ref().is_some_and(|text| !text.contains('\n'));
        let is_adopted = adopt && is_one_line && site.format != Format::MemberMap;
        let is_foreign =
            text.is_some_and(|text| !databases.find(&text).is_some_and(has_belonged_to));
        match site.obstacle {
            Some(Obstacle::Forbidden) => Some(TargetState::Forbidden),
            Some(Obstacle::NoConsent) => Some(TargetState::NoConsent),
            _ if object.is_none() && site.place.kind == Kind::Secret => {
                Some(TargetState::NoConsent)
            }
            _ if is_foreign && !is_adopted => Some(TargetState::Foreign),
            _ => object.is_some_and(|object| object.immutable).then_some(TargetState::Immutable),
        }
    }
}
