//! Running many seeds on several threads. The result does not depend on the number of threads.

use std::{ops::RangeInclusive, sync::mpsc, thread};

use super::{promise::Violation, record::Tally, run::run, scenario::Scenario};

const MAX_KEPT: usize = 10;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Campaign {
    pub seeds: usize,
    pub failures: usize,
    pub tally: Tally,
    /// The lowest seeds that failed.
    pub first_failures: Vec<(u64, Violation)>,
}

impl Campaign {
    pub fn run(
        scenario: Option<&Scenario>,
        seeds: RangeInclusive<u64>,
        jobs: usize,
        mut progress: impl FnMut(&Self),
    ) -> Self {
        const BATCH: usize = 64;
        let mut campaign = Self::default();
        let (sender, batches) = mpsc::sync_channel(jobs);
        thread::scope(|scope| {
            for job in 0..jobs {
                let (sender, mut own) =
                    (sender.clone(), seeds.clone().skip(job).step_by(jobs).peekable());
                scope.spawn(move || {
                    while own.peek().is_some()
                        && sender.send(Self::of(scenario, own.by_ref().take(BATCH))).is_ok()
                    {
                    }
                });
            }
            drop(sender);
            for batch in batches {
                campaign.add(batch);
                progress(&campaign);
            }
        });
        campaign
    }

    /// Runs `seeds` on the current thread.
    pub fn of(scenario: Option<&Scenario>, seeds: impl Iterator<Item = u64>) -> Self {
        let mut campaign = Self::default();
        for seed in seeds {
            let run = run(scenario, seed, None);
            let first_failures: Vec<_> = run.violation.into_iter().map(|it| (seed, it)).collect();
            campaign.add(Self {
                seeds: 1,
                failures: first_failures.len(),
                tally: run.tally,
                first_failures,
            });
        }
        campaign
    }

    fn add(&mut self, other: Self) {
        self.seeds += other.seeds;
        self.failures += other.failures;
        self.tally += other.tally;
        self.first_failures.extend(other.first_failures);
        self.first_failures.sort_by_key(|(seed, _)| *seed);
        self.first_failures.truncate(MAX_KEPT);
    }
}
