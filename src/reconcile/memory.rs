//! What one ConnectionSync's reconciles remember. Losing it costs time, never safety.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    rc::Rc,
};

use super::{contest::Contest, reminder::Reminder};
use crate::{
    api::{StaleCopy, TargetState, check_now_of},
    model::{
        Action, Answers, ApiError, Finding, Kind, LeaseName, Origin, Outcome, Place, Plan, Probe,
        Reached, Read, Snapshot, Way, WorkloadLease,
    },
    support::{
        clock::{Now, Tick, Timestamp},
        text::printable,
    },
    value::{Answer, Evidence, Format, Value},
};

const REMEMBERED_ANSWERS: usize = 16;

#[derive(Default)]
pub struct Memory {
    // Of the database.
    /// What it has said, newest first.
    answers: VecDeque<Rc<Answer>>,
    pub(super) first_seen: Option<FirstSeen>,
    pub(super) verified_at: Option<Timestamp>,
    /// Where the strings in the operator's copies led when they were last dialled.
    pub(super) probes: BTreeMap<Rc<str>, Probe>,
    /// What has been learnt about it that status does not hold yet.
    pub(super) unsaved_evidence: Option<Evidence>,

    // Of the copies.
    /// Each reconcile looks up each of up to 10,000 copies several times. Nothing may depend on this
    /// map's order, or a simulation could not be replayed.
    pub(super) copies: HashMap<Place, CopyMemory>,
    /// The operator's status was repaired, and the operator has not been woken since.
    pub(super) owes_wake: bool,
    pub(super) reminder: Option<Reminder>,
    /// Those that were found behind the current string, by label.
    pub(super) stale_copies: BTreeMap<String, StaleCopy>,

    // Of the pods.
    pub(super) lagging_pods: BTreeMap<(Rc<str>, Rc<str>), Now>,
    /// For each workload that is being restarted.
    pub(super) leases: BTreeMap<LeaseName, KnownLease>,
    /// Those whose restart has stopped, and has had an event for that.
    pub(super) stopped_restarts: BTreeSet<LeaseName>,

    // Of the ConnectionSync.
    pub(super) status_written_at: Option<Tick>,
    pub(super) status_write_failed: bool,
    /// The last value of `hallsync.dev/check-now` that has been honoured, empty if it had none.
    pub(super) check_now: Option<String>,
}

#[derive(Default)]
pub struct CopyMemory {
    /// What it held when it was last seen.
    text: Option<Rc<str>>,
    /// Whether its object existed then.
    existed: bool,
    /// When its object was found to be gone, having existed before.
    pub deleted_at: Option<Tick>,
    /// Whether hallsync keeps it for this database. `None` leaves that to status.
    pub is_kept: Option<bool>,
    pub contest: Option<Box<Contest>>,
    /// Its last write failed, so the cache may not show what it holds.
    pub must_be_read_live: bool,
    /// When a write that may wait last failed, and why.
    pub failure: Option<(Tick, ApiError)>,
    /// The trouble of which its object has had an event.
    pub reported_trouble: Option<TargetState>,
    /// It has changed since the pods that mount it were last refreshed.
    pub owes_refresh: bool,
}

pub struct KnownLease {
    pub lease: Read<WorkloadLease>,
    pub read_at: Tick,
    /// Why this hall's last eviction was refused.
    pub refusal: Option<ApiError>,
}

/// How the current string was first found.
pub struct FirstSeen {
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

    pub(super) fn copy(&self, place: &Place) -> Option<&CopyMemory> {
        self.copies.get(place)
    }

    /// Takes in what has been observed, before anything is decided.
    pub(super) fn learn(&mut self, snapshot: &Snapshot, answers: &Answers) {
        self.check_now.get_or_insert_with(|| check_now_of(&snapshot.sync).to_owned());
        self.status_write_failed = false;
        let reached = answers.database.as_ref().ok();
        if let Some(reached) = reached {
            self.learn_answer(reached, snapshot.pinned_identity(), answers.at);
            self.probes
                .retain(|text, _| snapshot.operators_copies().any(|it| it.text() == Some(text)));
        }

        let mut before =
            std::mem::replace(&mut self.copies, HashMap::with_capacity(snapshot.targets.len()));
        let evidence = std::cell::LazyCell::new(|| snapshot.sync.evidence());
        for target in &snapshot.targets {
            // A spec may list one copy twice.
            if self.copies.contains_key(&target.place) {
                continue;
            }
            let (place, mut copy) = before.remove_entry(&target.place).unwrap_or_else(|| {
                let text = target.text().cloned();
                (target.place.clone(), CopyMemory { text, ..CopyMemory::default() })
            });
            copy.must_be_read_live = false;
            copy.owes_refresh |= copy.text.as_ref() != target.text();
            copy.text = target.text().cloned();
            if let Ok(found) = &target.found {
                // Another process may have seen it, after a restart or beside this one.
                let existed = copy.existed || snapshot.row_of(target).is_some_and(|row| row.kept);
                let gone_since = copy.deleted_at.or(existed.then_some(answers.at.tick));
                (copy.deleted_at, copy.existed) =
                    (gone_since.filter(|_| found.is_none()), found.is_some());
            }
            if let Some((contest, reached)) = copy.contest.as_mut().zip(reached) {
                contest.observe(target, &reached.reply.answer, &evidence, answers.at);
                if snapshot.is_requested {
                    contest.end_back_off();
                }
            }
            self.copies.insert(place, copy);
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
            self.probes.clear();
            self.unsaved_evidence = None;
            self.copies.values_mut().for_each(|copy| copy.is_kept = None);
        }
        self.verified_at = Some(now.stamp());
        let is_known = self.answer().is_some_and(|last| last.string.text == answer.string.text);
        if self.answer() != Some(answer) {
            self.answers.push_front(answer.clone());
            self.answers.truncate(REMEMBERED_ANSWERS);
        }
        let (way, via) = (reached.way.after(answer), reached.way.origin.clone());
        match &mut self.first_seen {
            Some(first_seen) if is_known => {
                first_seen.way = way;
                if via != Origin::LastVerified {
                    first_seen.via = via;
                }
            }
            first_seen => {
                self.stale_copies.clear();
                let is_awaited_by_pods = first_seen.is_some();
                *first_seen =
                    Some(FirstSeen { at: now, via, stranded: false, is_awaited_by_pods, way });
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
        for Finding { target, probe, .. } in &plan.findings {
            let dialled = target.text().filter(|&text| answers.probes.contains_key(text));
            self.probes.extend(dialled.cloned().zip(probe.clone()));
        }
        if let (Some(first_seen), Some(status)) = (&mut self.first_seen, plan.findings.first()) {
            let was_bypassed =
                status.probe.is_some() && status.target.text() == reached.bypassed.as_ref();
            let is_dead = was_bypassed || matches!(status.probe, Some(Probe::Unreachable { .. }));
            first_seen.stranded |= is_dead && status.needs_repair();
        }

        if plan.pin.is_some() {
            self.unsaved_evidence =
                Some(&plan.evidence).filter(|it| **it != snapshot.sync.evidence()).cloned();
            for finding in outcome.findings.iter().chain(&outcome.subscribers) {
                if let Some(copy) = self.copies.get_mut(&finding.target.place) {
                    // Otherwise it is left open: another hall may come to keep a subscriber, and
                    // then records that on it.
                    if finding.is_kept || finding.state == TargetState::InSync {
                        copy.is_kept = Some(finding.is_kept);
                    }
                }
            }
        }
        self.remember_writes(snapshot, outcome, &reached.reply.answer, now);
        self.remember_leases(answers, plan, outcome);

        // Once a hall has moved to a newly accepted database, a string of the old one must be
        // dialled like any other before it is overwritten.
        let is_in_sync = |finding: &Finding| finding.state == TargetState::InSync;
        if matches!(plan.action, Action::Write(_)) && outcome.findings.iter().all(is_in_sync) {
            self.forget_other_databases(&reached.reply.answer.identity);
        }
    }

    fn remember_writes(
        &mut self,
        snapshot: &Snapshot,
        outcome: &Outcome,
        answer: &Rc<Answer>,
        now: Tick,
    ) {
        let repaired: HashSet<_> = outcome.repaired.iter().map(|target| &target.place).collect();
        for (write, result) in &outcome.writes {
            let Some(copy) = self.copies.get_mut(&write.place) else { continue };
            match result {
                // A write that failed may have landed all the same.
                Ok(()) | Err(ApiError::Failed(_)) if write.place.kind == Kind::Cluster => {
                    self.owes_wake = true;
                    self.reminder = Reminder::after_a_repair(&snapshot.pods.of_database, now);
                }
                Ok(()) if write.wake_operator => self.owes_wake = false,
                Ok(()) => copy.failure = None,
                Err(error) if write.may_wait() && *error != ApiError::Conflict => {
                    copy.failure = Some((now, error.clone()));
                }
                Err(_) => {}
            }
            copy.must_be_read_live = result.is_err();
            if repaired.contains(&write.place) {
                copy.contest.get_or_insert_default().record_repair(write, answer);
                (copy.text, copy.owes_refresh) = (Some(write.text.clone()), true);
                (copy.existed, copy.deleted_at) = (true, None);
            }
        }
        for refresh in &outcome.refreshes {
            if let Some(copy) = self.copies.get_mut(&refresh.target.place) {
                copy.owes_refresh = false;
            }
        }
    }

    fn remember_leases(&mut self, answers: &Answers, plan: &Plan, outcome: &Outcome) {
        let known = |lease, refusal| KnownLease { lease, read_at: answers.at.tick, refusal };
        let wanted: BTreeSet<_> = plan.restarts.iter().map(|restart| &restart.lease).collect();
        self.leases.retain(|name, _| wanted.contains(name));
        for (name, lease) in &answers.leases {
            let refusal = self.leases.remove(name).and_then(|earlier| earlier.refusal);
            self.leases.insert(name.clone(), known(lease.clone(), refusal));
        }
        for done in &outcome.evictions {
            let name = LeaseName::from(done.eviction.pod.workload());
            // A conflict means that another hall, or the pod's own end, came first.
            let refusal = done.result.clone().err().filter(|it| *it != ApiError::Conflict);
            match (done.lease.clone(), refusal) {
                (Some(lease), refusal) => self.leases.insert(name, known(Ok(Some(lease)), refusal)),
                (None, Some(error)) => self.leases.insert(name, known(Err(error), None)),
                (None, None) => self.leases.remove(&name),
            };
        }
    }

    fn forget_other_databases(&mut self, identity: &str) {
        self.answers.retain(|answer| answer.identity == identity);
    }
}
