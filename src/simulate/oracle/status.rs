//! Safety: the checks on each write of hallsync's own status.

use std::time::Duration;

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, TargetState, Truth},
    model::Event,
    simulate::{
        promise::{Checked, Promise, require},
        world::{
            database::{PASSWORD, UNRELATED},
            evidence::Witness,
            ledger::expected_identity,
            site::CopySite,
            state::Hall,
            stranger::NAMESAKE,
        },
    },
};

impl Hall {
    pub fn check_status(&self, before: &ConnectionSync, after: &ConnectionSync, witness: &Witness) {
        self.ledger.borrow_mut().reports += 1;
        let nothing = ConnectionSyncStatus::default();
        let [old, new] = [before, after].map(|sync| sync.status.as_ref().unwrap_or(&nothing));
        let verdict = lint(old, new, after.metadata.generation)
            .and_then(|()| check_discretion(new))
            .and_then(|()| check_halls(old, new))
            .and_then(|()| self.check_admission(new))
            .and_then(|()| self.check_answer(old, new, expected_identity(before), witness))
            .and_then(|()| self.check_verdict(old, new, witness));
        self.note_status(new);
        if let Err((promise, why)) = verdict {
            let reason = new.ready().map_or("nothing", |ready| &ready.reason);
            let string = self.simulation.name(new.connection_string.as_deref());
            self.fail(promise, &format!("hallsync reports {reason} and {string}, but {why}"));
        }
    }

    pub fn check_events(&self, events: &[Event]) {
        if events.iter().any(|event| event.note.contains(PASSWORD)) {
            self.fail(
                Promise::NothingLostOrLeaked,
                "an event quotes a value that is not hallsync's",
            );
        }
        let mut subjects = events.iter().filter_map(|event| event.about.as_ref());
        if subjects.any(|it| self.unadmitted().any(|site| site.place.name == it.name)) {
            self.fail(
                Promise::NothingLostOrLeaked,
                "an event goes to another database's subscriber",
            );
        }
    }

    fn check_admission(&self, status: &ConnectionSyncStatus) -> Checked {
        let mut named = status.subscribers.iter().flat_map(|it| &it.behind);
        require(
            !named.any(|row| self.unadmitted().any(|site| site.label == row.name)),
            Promise::NothingLostOrLeaked,
            "it names a subscriber that is not this hall's to know of",
        )
    }

    fn unadmitted(&self) -> impl Iterator<Item = &CopySite> {
        self.subscribers().map(|(_, site)| site).filter(|site| !site.is_admitted())
    }

    fn check_answer(
        &self,
        old: &ConnectionSyncStatus,
        new: &ConnectionSyncStatus,
        expected: Option<&str>,
        witness: &Witness,
    ) -> Checked {
        let databases = self.simulation.databases.borrow();
        if new.identity != old.identity {
            let is_right = match (expected, &new.identity) {
                (Some(expected), Some(pinned)) => expected == pinned,
                // A hall whose own copies name the unrelated database has been told that it is its own.
                // One that has no such copies may follow its neighbours.
                (None, Some(pinned)) => {
                    let leads =
                        |hall: &Hall| hall.index == self.index || self.operators_sites().is_none();
                    let mut guides = self.simulation.halls().filter(leads);
                    databases.with_identity(pinned) != Some(UNRELATED)
                        || guides.any(|hall| hall.ledger.borrow().was_pointed_astray)
                }
                (_, None) => false,
            };
            require(
                is_right,
                Promise::OnlyWhatWasReported,
                "it pins a database that is not the hall's",
            )?;
        }
        let Some(text) = new
            .connection_string
            .as_deref()
            .filter(|_| new.connection_string != old.connection_string)
        else {
            return Ok(());
        };
        let reported =
            witness.heard.iter().map(|&index| &databases.generations[index]).find(|it| {
                *it.answer.string.text == *text
                    && new.identity.as_ref() == Some(&it.answer.identity)
            });
        let reported = reported
            .ok_or((Promise::OnlyWhatWasReported, "the hall's database did not report that"))?;
        let earlier = old.connection_string.as_deref().and_then(|text| databases.find(text));
        let is_back =
            earlier.is_some_and(|it| it.database == reported.database && it.order > reported.order);
        require(!is_back, Promise::NeverBack, "the database reported that earlier")
    }

    fn check_verdict(
        &self,
        old: &ConnectionSyncStatus,
        new: &ConnectionSyncStatus,
        witness: &Witness,
    ) -> Checked {
        let promise = Promise::NoAnswerNoVerdict;
        let Some(ready) = new.ready().filter(|ready| ready.status != Truth::Unknown) else {
            return Ok(());
        };
        let databases = self.simulation.databases.borrow();
        let mut heard =
            witness.heard.iter().map(|&index| &databases.generations[index].answer.identity);
        let is_founded = heard.any(|identity| {
            ready.reason == "IdentityMismatch" || new.identity.as_ref() == Some(identity)
        });
        require(is_founded, promise, "its database did not answer")?;
        let validity = (self.setup.interval.0 * 3).max(Duration::from_mins(3));
        let is_earned = new
            .valid_until
            .zip(witness.asked_until)
            .is_some_and(|(until, asked)| until <= asked + validity);
        require(
            is_earned || new.valid_until == old.valid_until,
            promise,
            "the verdict would outlive the answer that it rests on",
        )
    }
}

/// Before it has pinned a database, a hall cannot tell a namesake from one of its own halls.
fn check_halls(old: &ConnectionSyncStatus, new: &ConnectionSyncStatus) -> Checked {
    require(
        old.identity.is_none() || new.halls.iter().all(|row| row.hall != NAMESAKE),
        Promise::OnlyWhatWasReported,
        "it takes a hall of another database for one of its own",
    )
}

fn check_discretion(status: &ConnectionSyncStatus) -> Checked {
    let promise = Promise::NothingLostOrLeaked;
    let rows = status.targets.iter().chain(status.subscribers.iter().flat_map(|it| &it.behind));
    let rows = rows.flat_map(|row| row.message.iter().chain(&row.extra));
    let messages = status.conditions.iter().map(|condition| &condition.message);
    let mut texts = rows.chain(messages).chain(&status.warnings);
    require(
        !texts.any(|text| text.contains(PASSWORD)),
        promise,
        "it quotes a value that is not its own",
    )?;
    let is_hearsay = status.ready().is_some_and(|ready| {
        ready.reason == "IdentityMismatch" && ready.message.contains("hall stranger")
    });
    require(!is_hearsay, promise, "that is a stranger's word")
}

/// The kstatus conventions, on which `kubectl wait`, Flux and Argo CD rely.
fn lint(
    old: &ConnectionSyncStatus,
    new: &ConnectionSyncStatus,
    generation: Option<i64>,
) -> Checked {
    let check = |holds, why| require(holds, Promise::WellFormedStatus, why);
    let count = |kind: &str| new.conditions.iter().filter(|it| it.kind == kind).count();
    check(count("Ready") == 1, "there must be one Ready condition")?;
    check(new.valid_until.is_some(), "the verdict never expires")?;
    let is_ready = new.ready().is_some_and(|ready| ready.status == Truth::True);
    check(
        count("Stalled") + count("Reconciling") == usize::from(!is_ready),
        "one of Stalled and Reconciling must be set exactly when it is not Ready",
    )?;
    check(new.observed_generation == generation, "it describes another generation of the spec")?;
    check(
        !is_ready || new.targets.iter().all(|row| row.state == TargetState::InSync),
        "it is Ready with a copy that is not in sync",
    )?;
    for condition in &new.conditions {
        check(
            condition.observed_generation == generation,
            "a condition describes another generation of the spec",
        )?;
        check(
            !condition.reason.is_empty() && !condition.message.is_empty(),
            "a condition lacks a reason or a message",
        )?;
        let unchanged = old
            .conditions
            .iter()
            .find(|it| it.kind == condition.kind && it.status == condition.status);
        let is_kept =
            unchanged.is_none_or(|it| it.last_transition_time == condition.last_transition_time);
        check(
            is_kept && condition.last_transition_time.is_some(),
            "a transition time is missing, or moved without a transition",
        )?;
    }
    Ok(())
}
