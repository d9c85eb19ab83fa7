//! When to reconcile: at once if a copy may be stale, after a pause if only status would change,
//! and on a timer in any case.
//!
//! kube-runtime's scheduler runs on tokio's clock, which the simulator cannot drive, and its debounce
//! puts off for ever an object that keeps changing.

#[cfg(test)]
mod tests;

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Duration};

use tokio::sync::Notify;

use crate::{
    model::{Action, ApiError, Freshness, Hold, Reconciled, Restart},
    support::clock::{Tick, doubled},
};

/// Events closer together than this are one burst.
const QUIET: Duration = Duration::from_millis(500);
const FIRST_BURST_SPACING: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// After a write conflict, retry at once and leave status alone, up to this many times in a row.
const QUIET_RETRIES: u32 = 3;
/// How often to ask the database again after a report that it has not confirmed. A pod's file can
/// change before the database answers with the new string.
const FOLLOW_UPS: u32 = 4;
/// A rate limit. Each reconcile spends `COST`, and once `CREDIT` is used up there is at most one
/// reconcile per `COST`, however fast triggers come.
const COST: Duration = Duration::from_millis(100);
const CREDIT: Duration = Duration::from_secs(3);
const MAX_REPORTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The ConnectionSync, a copy or the database's answer changed.
    Changed,
    /// A subscriber came, went or changed.
    Subscriber,
    /// A pod or another hall has come to hold this string.
    Reported(Rc<str>),
    /// A pod's cluster file changed, but its new content is not known.
    FileChanged,
    /// Something changed that only status shows.
    Cosmetic,
}

/// The queue of one ConnectionSync's triggers. Duplicates are dropped.
#[derive(Default)]
pub struct Triggers {
    waiting: RefCell<Vec<Trigger>>,
    posted: Notify,
}

impl Triggers {
    pub fn post(&self, trigger: Trigger) {
        let mut waiting = self.waiting.borrow_mut();
        let trigger = match trigger {
            Trigger::Reported(_) if waiting.len() >= MAX_REPORTS => Trigger::FileChanged,
            trigger => trigger,
        };
        if !waiting.contains(&trigger) {
            waiting.push(trigger);
        }
        self.posted.notify_one();
    }

    pub fn take(&self) -> Vec<Trigger> {
        self.waiting.take()
    }

    /// Whether a waiting trigger may mean that a copy is stale.
    pub fn concern_a_copy(&self) -> bool {
        self.waiting.borrow().iter().any(|it| *it != Trigger::Cosmetic)
    }

    /// Whether a waiting trigger may mean a new answer, or a change to the hall's own objects.
    pub fn concern_the_hall(&self) -> bool {
        self.waiting
            .borrow()
            .iter()
            .any(|it| !matches!(it, Trigger::Cosmetic | Trigger::Subscriber))
    }

    /// Waits until there may be new triggers. Cancelling the wait loses no trigger.
    pub async fn posted(&self) {
        self.posted.notified().await;
    }
}

/// What the scheduler tells a reconcile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempt {
    pub freshness: Freshness,
    /// How many reconciles in a row before this one ended in a conflict, and how many in a failure.
    pub conflicts: u32,
    pub failures: u32,
}

impl Attempt {
    pub fn retries_quietly(self) -> bool {
        self.conflicts < QUIET_RETRIES
    }
}

/// What a reconcile tells the scheduler.
#[derive(Clone, Copy, Debug)]
pub struct Requeue {
    interval: Duration,
    at: Option<Tick>,
    lost_a_race: bool,
    failed: bool,
}

impl Requeue {
    pub fn after(result: &Result<Option<Reconciled>, ApiError>) -> Self {
        let Ok(Some(Reconciled { snapshot, answers, plan, outcome, report })) = result else {
            let failed = result.is_err();
            return Self { interval: SLOWEST_RETRY, at: None, lost_a_race: false, failed };
        };
        let (mut lost_a_race, mut failed) = match &plan.action {
            Action::Restart(Restart::Unconfirmed(_))
            | Action::Hold(Hold::ClusterUnreadable(_) | Hold::HandEdit(_)) => (false, true),
            Action::Restart(_) => (true, false),
            _ => (false, answers.database.is_err()),
        };
        let unread = snapshot.targets.iter().filter_map(|target| target.found.as_ref().err());
        for error in unread.chain(outcome.errors()).chain(&report.error) {
            *if *error == ApiError::Conflict { &mut lost_a_race } else { &mut failed } = true;
        }
        let has_pinned = plan.action == Action::Hold(Hold::Unpinned) && report.error.is_none();
        let contests = plan.findings.iter().filter_map(|finding| finding.retry_at);
        // Some writes may have been put off, and a repair must be followed by a release.
        let has_more = matches!(&plan.action, Action::Write(chains) if outcome.leaves_work(chains));
        // A pod that waited for its copy may be restarted as soon as that is repaired.
        let may_restart = !plan.restarts.is_empty() && !outcome.repaired.is_empty();
        let at_once = (has_pinned || has_more || may_restart).then_some(Tick::ZERO);
        let restarts = plan.restarts.iter().filter_map(|restart| restart.review_at);
        let at = contests.chain(restarts).chain(report.outdated_at).chain(at_once).min();
        Self { interval: snapshot.sync.spec.interval(), at, lost_a_race, failed }
    }
}

#[derive(Default)]
pub struct Scheduler {
    timer_at: Tick,
    due_at: Option<Tick>,
    burst: Option<Burst>,
    last_file_event: Option<Tick>,
    /// The strings that have been reported lately, newest first.
    reported: VecDeque<Rc<str>>,
    /// Set while a reported string is unconfirmed: the database's answer when the report came, and
    /// how many follow-ups have been scheduled since.
    doubt: Option<(Option<Rc<str>>, u32)>,
    conflicts: u32,
    failures: u32,
    spent_until: Tick,
}

/// A run of debounced events. Their reconcile waits until they stop, or until `spacing` has passed
/// since the last reconcile. `spacing` grows while the burst lasts.
struct Burst {
    is_owed: bool,
    last_event: Tick,
    last_reconcile: Tick,
    spacing: Duration,
}

impl Scheduler {
    /// Schedules a reconcile for `trigger`. `verified` is the database's last answer: a report that
    /// only repeats it is not urgent.
    pub fn note(&mut self, trigger: Trigger, verified: Option<&Rc<str>>, now: Tick) {
        match trigger {
            Trigger::Changed | Trigger::Subscriber => self.schedule(now),
            Trigger::Cosmetic => self.debounce(now),
            Trigger::Reported(text) if Some(&text) == verified => self.debounce(now),
            Trigger::Reported(text) if !self.reported.contains(&text) => {
                self.reported.push_front(text);
                self.reported.truncate(MAX_REPORTS);
                self.doubt = Some((verified.cloned(), 0));
                self.last_file_event = Some(now);
                self.schedule(now);
            }
            Trigger::Reported(_) | Trigger::FileChanged => {
                if self.last_file_event.replace(now).is_none_or(|last| now >= last + QUIET) {
                    self.schedule(now);
                }
                self.debounce(now);
            }
        }
    }

    pub fn next_at(&self) -> Tick {
        let burst = self.burst.as_ref().filter(|burst| burst.is_owed);
        let burst = burst.map(|it| (it.last_event + QUIET).min(it.last_reconcile + it.spacing));
        let wanted = self.due_at.into_iter().chain(burst).fold(self.timer_at, Tick::min);
        wanted.max(self.spent_until.saturating_sub(CREDIT))
    }

    /// Starts the reconcile that is due, which covers every trigger noted so far.
    pub fn begin(&mut self, now: Tick) -> Attempt {
        self.due_at = None;
        self.spent_until = self.spent_until.max(now) + COST;
        if let Some(burst) = self.burst.as_mut().filter(|burst| burst.is_owed) {
            if now > burst.last_reconcile {
                burst.spacing = (burst.spacing * 4).min(SLOWEST_RETRY);
            }
            (burst.is_owed, burst.last_reconcile) = (false, now);
        }
        // A watch can stay open and deliver nothing, so a timed reconcile rereads old cache
        // entries.
        let is_timed = self.timer_at <= now;
        if is_timed {
            self.timer_at = Tick::MAX;
        }
        let freshness =
            if is_timed || self.failures > 0 { Freshness::Recent } else { Freshness::Any };
        Attempt { freshness, conflicts: self.conflicts, failures: self.failures }
    }

    pub fn finish(&mut self, requeue: Requeue, verified: Option<&Rc<str>>, now: Tick) {
        let retry = |count| now + doubled(FIRST_RETRY, count, SLOWEST_RETRY);
        let Requeue { interval, at, lost_a_race, failed } = requeue;
        // The spec's interval may have been shortened, so bring the timer forward if need be.
        self.timer_at = self.timer_at.min(now + interval);

        let after_conflict = self.conflicts.checked_sub(QUIET_RETRIES).map_or(now, retry);
        let retries =
            [at, lost_a_race.then_some(after_conflict), failed.then(|| retry(self.failures))];
        retries.into_iter().flatten().for_each(|at| self.schedule(at));
        self.conflicts = if lost_a_race { self.conflicts.saturating_add(1) } else { 0 };
        self.failures = if failed { self.failures.saturating_add(1) } else { 0 };

        if let Some((doubted, asked)) = self.doubt.take()
            && doubted.as_ref() == verified
            && asked < FOLLOW_UPS
        {
            self.schedule(retry(asked));
            self.doubt = Some((doubted, asked + 1));
        }
    }

    fn schedule(&mut self, at: Tick) {
        self.due_at = Some(self.due_at.map_or(at, |due| due.min(at)));
    }

    fn debounce(&mut self, now: Tick) {
        let ongoing = self.burst.take().filter(|it| it.is_owed || now < it.last_event + QUIET);
        let (last_reconcile, spacing) =
            ongoing.map_or((now, FIRST_BURST_SPACING), |it| (it.last_reconcile, it.spacing));
        self.burst = Some(Burst { is_owed: true, last_event: now, last_reconcile, spacing });
    }
}
