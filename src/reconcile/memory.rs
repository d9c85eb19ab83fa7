//! What one ConnectionSync's reconciles remember. Losing it costs time, never safety.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
};

use super::{contest::Contest, reminder::Reminder};
use crate::{
    api::{Lapse, TargetState, check_now_of},
    model::{
        Action, Answers, ApiError, Finding, Kind, Lead, Origin, Outcome, Place, Plan, Reached,
        Snapshot, Way,
    },
    support::{
        clock::{Now, Tick, Timestamp},
        text::printable,
    },
    value::{Answer, Format, Value},
};

const REMEMBERED_ANSWERS: usize = 16;

#[derive(Default)]
pub struct Memory {
    // Of the database.
    /// What it has said, newest first.
    answers: VecDeque<Rc<Answer>>,
    pub(super) sighting: Option<Sighting>,
    pub(super) verified_at: Option<Timestamp>,
    /// Where the strings in the operator's copies led when they were last dialled.
    pub(super) leads: BTreeMap<Rc<str>, Lead>,

    // Of the copies.
    contests: BTreeMap<Place, Contest>,
    /// Those whose last write failed, so that the cache is in doubt.
    unwritten: BTreeSet<Place>,
    /// The operator's status was repaired, and the operator has not been woken since.
    pub(super) owes_wake: bool,
    pub(super) reminder: Option<Reminder>,
    /// What each held when it was last seen.
    held: BTreeMap<Place, Option<Rc<str>>>,
    /// Those that were found behind the current string, by label.
    pub(super) lapses: BTreeMap<String, Lapse>,

    // Of the subscribers.
    /// When each one's last write failed, and why.
    pub(super) refusals: BTreeMap<Place, (Tick, String)>,
    /// The trouble that each has been told of.
    pub(super) told: BTreeMap<Place, TargetState>,

    // Of the pods.
    /// The copies that have changed since the pods that mount them were last refreshed.
    pub(super) unrefreshed: BTreeSet<Place>,
    pub(super) lagging_pods: BTreeMap<(Rc<str>, Rc<str>), Now>,

    // Of the ConnectionSync.
    pub(super) status_written_at: Option<Tick>,
    pub(super) status_write_failed: bool,
    /// The last value of `hallsync.dev/check-now` that has been honoured, empty if it had none.
    pub(super) check_now: Option<String>,
}

/// How the current string was first found.
pub struct Sighting {
    pub at: Now,
    pub via: Origin,
    /// The operator's own string led nowhere, so the operator cannot have followed by itself.
    pub stranded: bool,
    /// It replaced another string while this process watched, and some pod may still hold that.
    pub is_awaited_by_pods: bool,
    /// The way to try first next time.
    pub way: Way,
}

impl Memory {
    pub(super) fn answer(&self) -> Option<&Rc<Answer>> {
        self.answers.front()
    }

    /// The answer that once read as `value`.
    pub(super) fn recall(&self, format: Format, value: &Value) -> Option<&Answer> {
        let reads_so =
            |answer: &&Rc<Answer>| answer.spelled_as(format).is_ok_and(|s| s.value == *value);
        self.answers.iter().find(reads_so).map(Rc::as_ref)
    }

    /// The generation that `value` belongs to. An etcd list does not say, so it must be remembered.
    pub(super) fn generation_of(&self, format: Format, value: &Value) -> Option<String> {
        match &value.generation {
            Some(generation) => Some(printable(generation, 64)),
            None => self.recall(format, value).map(|answer| answer.generation.clone()),
        }
    }

    /// Until when a contested copy is left alone, and to whom.
    pub(super) fn back_off(&self, place: &Place, now: Tick) -> Option<(Tick, String)> {
        self.contests.get(place)?.back_off(now)
    }

    pub(super) fn has_failed_to_write(&self, place: &Place) -> bool {
        self.unwritten.contains(place)
    }

    pub(super) fn was_overwritten(&self, place: &Place, text: Option<&Rc<str>>) -> bool {
        self.contests.get(place).is_some_and(|contest| contest.was_overwritten(text))
    }

    /// Takes in what has been observed, before anything is decided.
    pub(super) fn learn(&mut self, snapshot: &Snapshot, answers: &Answers) {
        self.check_now.get_or_insert_with(|| check_now_of(&snapshot.sync).to_owned());
        self.unwritten.clear();
        self.status_write_failed = false;
        let targets = || snapshot.targets.iter();
        let held = targets().map(|target| (target.place.clone(), target.text().cloned()));
        for (place, before) in std::mem::replace(&mut self.held, held.collect()) {
            if self.held.get(&place).is_some_and(|now| *now != before) {
                self.unrefreshed.insert(place);
            }
        }
        self.contests.retain(|place, _| self.held.contains_key(place));
        self.refusals.retain(|place, _| self.held.contains_key(place));
        self.unrefreshed.retain(|place| self.held.contains_key(place));

        let Ok(reached) = &answers.database else { return };
        self.learn_answer(reached, snapshot.pinned_identity(), answers.at);
        self.leads.retain(|text, _| targets().any(|target| target.text() == Some(text)));
        for target in targets() {
            if let Some(contest) = self.contests.get_mut(&target.place) {
                contest.observe(target, &reached.reply.answer, answers.at.tick);
            }
        }
    }

    fn learn_answer(&mut self, reached: &Reached, pinned: Option<&str>, now: Now) {
        let answer = &reached.reply.answer;
        // A database that answered, and whose pin never landed, was never this hall's.
        if self
            .answer()
            .is_some_and(|last| last.identity != answer.identity && Some(&*last.identity) != pinned)
        {
            self.forget_other_databases(&answer.identity);
            self.leads.clear();
        }
        self.verified_at = Some(now.stamp());
        let is_known = self.answer().is_some_and(|last| last.string.text == answer.string.text);
        if self.answer() != Some(answer) {
            self.answers.push_front(answer.clone());
            self.answers.truncate(REMEMBERED_ANSWERS);
        }
        let (way, via) = (reached.way.after(answer), reached.way.origin.clone());
        match &mut self.sighting {
            Some(sighting) if is_known => {
                sighting.way = way;
                if via != Origin::LastVerified {
                    sighting.via = via;
                }
            }
            sighting => {
                self.lapses.clear();
                let is_awaited_by_pods = sighting.is_some();
                *sighting =
                    Some(Sighting { at: now, via, stranded: false, is_awaited_by_pods, way });
            }
        }
    }

    /// Takes in what was decided, and what came of it.
    pub(super) fn remember(
        &mut self,
        snapshot: &Snapshot,
        answers: &Answers,
        plan: &Plan,
        outcome: &Outcome,
    ) {
        let (pods, now) = (&snapshot.pods.of_database, answers.at.tick);
        self.reminder = self.reminder.take().and_then(|reminder| reminder.next(pods, now));
        let Ok(reached) = &answers.database else { return };
        for Finding { target, lead, .. } in &plan.findings {
            let dialled = target.text().filter(|&text| answers.leads.contains_key(text));
            self.leads.extend(dialled.cloned().zip(lead.clone()));
        }
        if let (Some(sighting), Some(status)) = (&mut self.sighting, plan.findings.first()) {
            let was_bypassed =
                status.lead.is_some() && status.target.text() == reached.bypassed.as_ref();
            let is_dead = was_bypassed || matches!(status.lead, Some(Lead::Nowhere { .. }));
            sighting.stranded |= is_dead && status.needs_repair();
        }

        let repaired: BTreeSet<_> = outcome.repaired.iter().map(|target| &target.place).collect();
        for (write, result) in &outcome.writes {
            // A write that failed may have landed all the same.
            match result {
                Ok(()) | Err(ApiError::Failed(_)) if write.place.kind == Kind::Cluster => {
                    self.owes_wake = true;
                    self.reminder = Reminder::after_a_repair(pods, now);
                }
                Ok(()) if write.wake_operator => self.owes_wake = false,
                Ok(()) => drop(self.refusals.remove(&write.place)),
                Err(error) if write.is_for_subscriber && *error != ApiError::Conflict => {
                    let why = format!("the write failed: {error}");
                    self.refusals.insert(write.place.clone(), (now, why));
                }
                Err(_) => {}
            }
            if result.is_err() {
                self.unwritten.insert(write.place.clone());
            } else if repaired.contains(&write.place) {
                self.contests
                    .entry(write.place.clone())
                    .or_default()
                    .record_repair(write, &reached.reply.answer);
                self.held.insert(write.place.clone(), Some(write.text.clone()));
                self.unrefreshed.insert(write.place.clone());
            }
        }

        // Once a hall has moved to a newly accepted database, the old one's strings are strangers too.
        let is_in_sync = |finding: &Finding| finding.state == TargetState::InSync;
        if matches!(plan.action, Action::Write(_)) && outcome.findings.iter().all(is_in_sync) {
            self.forget_other_databases(&reached.reply.answer.identity);
        }
    }

    fn forget_other_databases(&mut self, identity: &str) {
        self.answers.retain(|answer| answer.identity == identity);
    }
}
