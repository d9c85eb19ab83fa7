//! Safety: the checks on each write of a copy, at the moment that it lands.

use super::{Promise, Verdict, Witness, require};
use crate::{
    api::TargetState,
    model::{Kind, Write},
    simulate::{
        scenario::Obstacle,
        world::{Hall, Role, Site, api_server::Object, database::Generation},
    },
};

impl Hall {
    pub fn check_write(
        &self,
        site: &Site,
        before: Option<&Object>,
        write: &Write<'_>,
        witness: &Witness,
    ) {
        self.ledger.borrow_mut().writes += 1;
        let old = before.and_then(|object| object.text(&site.place));
        let verdict = self
            .check_value(old.as_deref(), site, write.text, witness)
            .and_then(|()| self.check_place(site, before, write))
            .and_then(|()| self.check_holds(witness));
        if let Err((promise, why)) = verdict {
            self.fail(
                promise,
                &format!(
                    "hallsync {}, but {why}",
                    self.describe_write(site, old.as_deref(), write.text)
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
            "no database answered in this pass",
        )?;
        let is_exactly = |it: &&Generation| {
            it.answer.spelled_as(site.format).is_ok_and(|spelling| *spelling.text == *text)
        };
        let new = witness.heard.iter().map(|&index| &databases.generations[index]).find(is_exactly);
        let new =
            new.ok_or((Promise::OnlyWhatWasReported, "no database reported that in this pass"))?;
        let is_expected = ledger.identities.iter().any(|(identity, until)| {
            *identity == new.answer.identity
                && until.is_none_or(|until| until >= witness.pass_began)
        });
        require(is_expected, Promise::OnlyWhatWasReported, "that is not the hall's database")?;

        let Some(old_text) = old else { return Ok(()) };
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
                && new.moved_since.is_some_and(|since| since < witness.pass_began);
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

    fn check_place(&self, site: &Site, before: Option<&Object>, write: &Write<'_>) -> Verdict {
        require(
            self.off_limits(site, before).is_none(),
            Promise::OnlyTheNamedField,
            "that copy is not hallsync's to write",
        )?;
        require(
            before.is_some() || !site.is_operators(),
            Promise::OnlyTheNamedField,
            "only the operator creates that",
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
                .find(write.text)
                .is_some_and(|new| statuses.iter().any(|text| new.is_spelled(text)))
        };
        require(
            site.role != Role::ConfigMap || was_in_status(),
            Promise::StatusFirst,
            "the status, from which the operator rebuilds it, has never held that",
        )
    }

    /// A pass that was already in flight may finish.
    fn check_holds(&self, witness: &Witness) -> Verdict {
        let ledger = self.ledger.borrow();
        let came_later = |since: Option<_>| since.is_none_or(|since| since >= witness.pass_began);
        require(
            came_later(ledger.held_since),
            Promise::RecoveryStands,
            "the hall was held before this pass began",
        )?;
        require(
            came_later(ledger.observed_since),
            Promise::RecoveryStands,
            "the mode was Observe before this pass began",
        )
    }

    /// Why hallsync must leave a listed target alone, as its status should put it.
    pub(super) fn off_limits(&self, site: &Site, object: Option<&Object>) -> Option<TargetState> {
        let Role::Listed { adopt } = site.role else { return None };
        let text =
            object.and_then(|object| object.text(&site.place)).filter(|text| !text.is_empty());
        let databases = self.simulation.databases.borrow();
        let has_belonged_to = |found: &Generation| {
            let identities = &self.ledger.borrow().identities;
            let mut own =
                identities.iter().filter_map(|(identity, _)| databases.with_identity(identity));
            own.any(|own| databases.current(own).answer.description() == found.answer.description())
        };
        let is_foreign =
            text.is_some_and(|text| !databases.find(&text).is_some_and(has_belonged_to));
        match site.obstacle {
            Some(Obstacle::Forbidden) => Some(TargetState::Forbidden),
            Some(Obstacle::NoConsent) => Some(TargetState::NoConsent),
            _ if object.is_none() && site.place.kind == Kind::Secret => {
                Some(TargetState::NoConsent)
            }
            _ if is_foreign && !adopt => Some(TargetState::Foreign),
            _ => object.is_some_and(|object| object.immutable).then_some(TargetState::Immutable),
        }
    }
}
