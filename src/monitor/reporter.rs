//! What the monitor decides: what to say about a file, and when to say it. No I/O.

use std::{io, time::Duration};

use crate::{
    model::PodReport,
    support::clock::{Tick, doubled},
    value::only_string_in,
};

/// A rewrite in place passes through an empty file, and a replacement through a missing one.
const SETTLING: Duration = Duration::from_millis(200);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
/// Writes of one report this close together are a fight with another writer.
const FIGHT_WINDOW: Duration = Duration::from_secs(10);

/// What there is to say about a file's contents. Comments and spacing are not a change.
pub fn describe(contents: io::Result<String>) -> PodReport {
    let problem = match contents {
        Ok(text) => match only_string_in(&text) {
            Ok(string) => return PodReport::Holds(string.into()),
            Err(error) => format!("malformed: {error}"),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            "missing: the file does not exist".to_owned()
        }
        Err(error) => format!("unreadable: {error}"),
    };
    PodReport::Problem(problem.into())
}

#[derive(Debug, PartialEq, Eq)]
pub enum ReportStep {
    Idle,
    WaitUntil(Tick),
    Write(PodReport),
}

#[derive(Default)]
pub struct Reporter {
    wanted: Option<PodReport>,
    on_pod: Option<PodReport>,
    not_before: Tick,
    attempts: u32,
    last_attempt: Tick,
}

impl Reporter {
    pub fn file_says(&mut self, report: PodReport, now: Tick) {
        if self.wanted.as_ref() != Some(&report) {
            self.not_before =
                if matches!(report, PodReport::Problem(_)) { now + SETTLING } else { now };
            self.attempts = 0;
            self.wanted = Some(report);
        }
    }

    pub fn pod_says(&mut self, report: Option<PodReport>) {
        self.on_pod = report;
    }

    pub fn step(&self, now: Tick) -> ReportStep {
        match &self.wanted {
            Some(wanted) if self.on_pod != self.wanted && now >= self.not_before => {
                ReportStep::Write(wanted.clone())
            }
            Some(_) if self.on_pod != self.wanted => ReportStep::WaitUntil(self.not_before),
            _ => ReportStep::Idle,
        }
    }

    /// A write that failed may have landed all the same, so nothing is known of the pod after it.
    pub fn wrote(&mut self, report: PodReport, succeeded: bool, now: Tick) {
        if now > self.last_attempt + FIGHT_WINDOW && succeeded {
            self.attempts = 0;
        }
        self.on_pod = succeeded.then_some(report);
        self.not_before = now + doubled(FIRST_RETRY, self.attempts, SLOWEST_RETRY);
        self.attempts = self.attempts.saturating_add(1);
        self.last_attempt = now;
    }
}
