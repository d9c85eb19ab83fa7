//! One pass over one hall: **snapshot, ask, compare-and-swap**.
//!
//! Generation IDs are random, so two strings cannot be ordered. The rule needs no order: whatever
//! stood in a copy at the snapshot is no newer than an answer asked for after it, and anything
//! written since makes the conditional write fail.
//!
//! Nothing here does I/O except through [`World`], so the simulator runs this very code.

mod ask;
mod conclude;
mod contest;
mod halls;
mod heartbeat;
mod judge;
mod memory;
#[cfg(test)]
mod mistakes;
mod orders;
mod pacing;
mod pods;
mod recovery;
mod repair;
mod report;
mod snapshot;
mod verdict;
mod ways;
mod worker;

use std::{rc::Rc, time::Duration};

use crate::model::{self as objects, self as world, *};
pub use memory::Memory;
pub use pacing::{Effort, Trigger, Triggers};
pub use report::Event;
pub use worker::{Host, work};

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Mode, TargetState},
    planted::{Bug, Mark, mark, planted},
    support::clock::{Now, Tick, doubled},
    value::Answer,
};
use ask::{NoAnswer, Reached, Stranger};
use judge::{Finding, Hold};
use pacing::Wake;
use repair::Repairs;
use snapshot::Snapshot;

/// A lost race is retried at once and without a word, this many times in a row.
const QUIET_RETRIES: u32 = 3;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// An answer that took this long waited for a recovery, whose end every hall hears at one moment.
const SLOW_ANSWER: Duration = Duration::from_millis(250);
/// Status then waits this long: writing it costs an API server more than another hall's whole repair.
const RIGHT_OF_WAY: Duration = Duration::from_millis(100);

/// What a pass found out.
pub struct Conclusion {
    at: Now,
    asked: Result<Reached, NoAnswer>,
    descriptions: Vec<String>,
    findings: Vec<Finding>,
    hold: Option<Hold>,
    second_database: Option<Stranger>,
}

impl Conclusion {
    /// The answer, unless it is half a cluster.
    fn published(&self) -> Option<&Answer> {
        let reached = self.asked.as_ref().ok()?;
        (!matches!(self.hold, Some(Hold::Awaiting(_)))).then_some(&reached.reply.answer)
    }
}

/// What a pass leaves for its host to make known.
pub struct Outcome {
    pub sync: Option<Rc<ConnectionSync>>,
    /// The hall's state, which may be fresher than the stored status.
    pub status: Option<ConnectionSyncStatus>,
    pub events: Vec<Event>,
    /// The labels of the copies that were written.
    pub repaired: Vec<String>,
    pub converged_in: Option<Duration>,
    /// The pods that mount a repaired copy.
    pub refreshable: Vec<Rc<Pod>>,
    /// The way in that works, and what it last said.
    pub following: Option<(Rc<str>, Rc<Answer>)>,
    pub error: Option<ApiError>,
    wake: Wake,
}

/// Why a pass ended early.
enum Stop {
    LostRace,
    Failed(ApiError),
}

pub async fn run(world: &impl World, memory: &mut Memory, effort: Effort) -> Outcome {
    let outcome = Outcome {
        sync: None,
        status: None,
        events: Vec::new(),
        repaired: Vec::new(),
        converged_in: None,
        refreshable: Vec::new(),
        following: None,
        error: None,
        wake: Wake { interval: SLOWEST_RETRY, retry_at: None, recount_at: None },
    };
    let mut pass = Pass {
        world,
        memory,
        effort,
        outcome,
        gives_way: false,
        lost_a_race: false,
        failed: false,
    };
    match pass.steps().await {
        Ok(()) => {}
        Err(Stop::LostRace) => pass.lost_a_race = true,
        Err(Stop::Failed(error)) => (pass.failed, pass.outcome.error) = (true, Some(error)),
    }
    pass.finish()
}

struct Pass<'a, W> {
    world: &'a W,
    memory: &'a mut Memory,
    effort: Effort,
    outcome: Outcome,
    /// Other halls are probably being repaired through the same API server just now.
    gives_way: bool,
    lost_a_race: bool,
    failed: bool,
}

impl<W: World> Pass<'_, W> {
    async fn steps(&mut self) -> Result<(), Stop> {
        let Some(mut snapshot) = self.snapshot().await? else { return Ok(()) };
        // With nothing cached to compare it to, a live read raises no trigger for what it finds.
        let checked = self.memory.check_now.replace(snapshot.check_now().to_owned());
        if checked.is_some_and(|checked| checked != snapshot.check_now())
            && self.effort < Effort::Requested
        {
            self.effort = Effort::Requested;
            snapshot = self.snapshot().await?.ok_or(Stop::LostRace)?;
        }
        let reported = self.memory.reported.take().filter(|_| self.effort == Effort::Recount);
        // The old answer may be repeated only over the very status that it was written to.
        if let Some((conclusion, version)) = reported
            && Version::of(&snapshot.sync) == Some(version)
        {
            return self.report_and_remember(&mut snapshot, conclusion).await;
        }
        self.effort = self.effort.max(Effort::Triggered);

        let asked_at = self.world.now().tick;
        let (mut conclusion, confirmed_at) =
            self.confirming_orders(&snapshot, async |pass| pass.conclude(&snapshot).await).await?;
        if planted(Bug::AskingBeforeTheSnapshot) {
            snapshot = self.snapshot().await?.ok_or(Stop::LostRace)?;
            conclusion.findings =
                judge::findings(&snapshot, conclusion.published(), &conclusion.descriptions);
        }
        if let (Ok(reached), None, None, Mode::Repair) = (
            &conclusion.asked,
            &conclusion.hold,
            &conclusion.second_database,
            snapshot.sync.spec.mode,
        ) {
            let answer = reached.reply.answer.clone();
            let is_pinned = snapshot.expected_identity() == Some(&answer.identity);
            if !is_pinned && conclusion.findings.iter().any(Finding::needs_repair) {
                self.report(&mut snapshot, &conclusion).await?;
            }
            self.repair(&snapshot, &answer, &mut conclusion.findings, confirmed_at).await?;
            self.gives_way = !self.outcome.repaired.is_empty()
                && conclusion.at.tick >= asked_at + SLOW_ANSWER
                && snapshot.peers.iter().any(|peer| peer.remote.is_none());
        }
        if self.lost_a_race && self.memory.conflicts < QUIET_RETRIES {
            return Ok(());
        }
        self.report_and_remember(&mut snapshot, conclusion).await
    }

    async fn snapshot(&mut self) -> Result<Option<Snapshot>, Stop> {
        let snapshot = Snapshot::take(self.world, self.memory, self.freshness())
            .await
            .map_err(Stop::Failed)?;
        if let Some(snapshot) = &snapshot {
            self.outcome.sync = Some(snapshot.sync.clone());
            self.outcome.wake.interval = snapshot.sync.spec.interval();
        }
        self.memory.reread_sync = false;
        Ok(snapshot)
    }

    fn freshness(&self) -> Freshness {
        match self.effort {
            Effort::Requested => Freshness::Live,
            Effort::Timed => Freshness::Recent,
            Effort::Recount | Effort::Triggered if self.memory.failures > 0 => Freshness::Recent,
            Effort::Recount | Effort::Triggered => Freshness::Any,
        }
    }

    async fn repair(
        &mut self,
        snapshot: &Snapshot,
        answer: &Answer,
        findings: &mut [Finding],
        confirmed_at: Option<Tick>,
    ) -> Result<(), Stop> {
        self.outcome.wake.retry_at =
            contest::review(findings, answer, self.memory, self.world.now().tick);
        let mut repairs = Repairs::default();
        if self.memory.owes_wake || findings.iter().any(Finding::needs_repair) {
            self.confirm_orders(snapshot, confirmed_at).await?;
            repairs = repair::repair(self.world, snapshot, answer, findings, self.memory).await;
        }
        self.lost_a_race |= repairs.lost_a_race;
        self.failed |= repairs.failed;
        let unrefreshed = &mut self.memory.unrefreshed;
        unrefreshed.retain(|old| repairs.done.iter().all(|new| new.place != old.place));
        unrefreshed.extend(repairs.done.iter().cloned());
        for repaired in repairs.done {
            self.outcome.events.push(report::repair_event(&repaired, answer));
            self.outcome.repaired.push(repaired.label.clone());
        }
        if findings.iter().all(|finding| finding.state == TargetState::InSync) {
            self.memory.forget_other_databases(&answer.identity);
        }
        Ok(())
    }

    /// Writes the status, by the same rule as a copy: conditional on the snapshot's version.
    async fn report(
        &mut self,
        snapshot: &mut Snapshot,
        conclusion: &Conclusion,
    ) -> Result<(), Stop> {
        let mut report =
            report::build(snapshot, conclusion, self.world.survey(), self.memory, self.world.now());
        let rest = self.memory.status_written_at.map(|at| self.world.now().tick.saturating_sub(at));
        let must_write = heartbeat::is_worth_writing(snapshot.status(), &mut report.status, rest);
        self.outcome.wake.recount_at = report.outdated_at;
        let status = self.outcome.status.insert(report.status);
        if !must_write && self.effort != Effort::Requested {
            return Ok(());
        }
        if self.gives_way {
            self.world.sleep(RIGHT_OF_WAY).await;
        }
        let written = self.world.write_status(&snapshot.sync, status).await.map_err(|error| {
            self.memory.reread_sync = true;
            if error != ApiError::Conflict {
                return Stop::Failed(error);
            }
            mark(Mark::StatusConflicted);
            Stop::LostRace
        })?;
        self.memory.status_written_at = Some(self.world.now().tick);
        self.outcome.events.extend(report::transitions(snapshot.status(), status));
        self.outcome.converged_in = report.converged_in;
        snapshot.sync = written;
        Ok(())
    }

    async fn report_and_remember(
        &mut self,
        snapshot: &mut Snapshot,
        conclusion: Conclusion,
    ) -> Result<(), Stop> {
        if !snapshot.pods.loading && !self.memory.unrefreshed.is_empty() {
            let repaired = std::mem::take(&mut self.memory.unrefreshed);
            self.outcome.refreshable = pods::mounting(snapshot, &repaired);
        }
        self.report(snapshot, &conclusion).await?;
        self.memory.reported = Version::of(&snapshot.sync).map(|version| (conclusion, version));
        Ok(())
    }

    fn finish(mut self) -> Outcome {
        let (memory, now) = (self.memory, self.world.now().tick);
        let retry = |count: u32| -> Tick { now + doubled(FIRST_RETRY, count, SLOWEST_RETRY) };
        let after_conflict = self
            .lost_a_race
            .then(|| memory.conflicts.checked_sub(QUIET_RETRIES).map_or(now, retry));
        let after_failure = self.failed.then(|| retry(memory.failures));
        if self.effort > Effort::Recount {
            memory.conflicts =
                if self.lost_a_race { memory.conflicts.saturating_add(1) } else { 0 };
            memory.failures = if self.failed { memory.failures.saturating_add(1) } else { 0 };
        }
        let wake = &mut self.outcome.wake;
        wake.retry_at = [wake.retry_at, after_conflict, after_failure].into_iter().flatten().min();
        let way = memory.sighting.as_ref().map(|sighting| sighting.way.text.clone());
        self.outcome.following = way.zip(memory.answer().cloned());
        self.outcome
    }
}
