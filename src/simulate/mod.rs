//! `hallsync simulate`: the production worker and monitor in a simulated world, from one seed.
//!
//! A [`scenario`] says what happens, the [`world`] makes it happen in the [`executor`]'s virtual
//! time, and the [`oracle`] checks the promises.

mod campaign;
mod context;
mod executor;
mod oracle;
mod promise;
mod record;
mod run;
mod scenario;
#[cfg(test)]
mod tests;
mod world;

use std::{
    fmt::Write,
    num::NonZero,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Context;

use crate::support::{
    console::{Exit, complain, print},
    text::{counted, printable, shell_word},
};
use campaign::Campaign;
use promise::Violation;
use record::{Timeline, clock_face};
use scenario::Scenario;

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// A built-in scenario, such as `incident`, or a scenario file [default: a random schedule]
    scenario: Option<PathBuf>,

    /// The seed, which decides everything that is left to chance
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Run this many seeds from N, and print a summary in place of a timeline
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,

    /// How many threads run them [default: one for each core]
    #[arg(long, value_name = "COUNT", requires = "seeds", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,

    /// List the built-in scenarios
    #[arg(long, exclusive = true)]
    list: bool,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    if options.list {
        return list().map(|()| Exit::Fine);
    }
    let scenario = options.scenario.as_deref().map(scenario::load).transpose()?;
    let (text, has_failed) = match options.seeds {
        Some(count) => options.many(scenario.as_ref(), count)?,
        None => options.one(scenario.as_ref()),
    };
    print(&text)?;
    Ok(if has_failed { Exit::Wrong } else { Exit::Fine })
}

fn list() -> anyhow::Result<()> {
    let width = scenario::BUILT_IN.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    for (name, _) in scenario::BUILT_IN {
        print(&format!("{name:<width$}  {}\n", scenario::load(name.as_ref())?.about.trim()))?;
    }
    Ok(())
}

impl Options {
    fn one(&self, scenario: Option<&Scenario>) -> (String, bool) {
        let run = run::run(scenario, self.seed, Some(Timeline::default()));
        let about = scenario.map_or("A random schedule.", |scenario| scenario.about.trim());
        let ending = match &run.violation {
            Some(violation) => self.failure(self.seed, violation),
            None => format!("Seed {} kept every promise: {}.\n", self.seed, run.tally),
        };
        let text =
            format!("{}\n\n{}\n{ending}", printable(about, 1000), run.timeline.unwrap_or_default());
        (text.trim_start_matches('\n').to_owned(), run.violation.is_some())
    }

    fn many(&self, scenario: Option<&Scenario>, count: u64) -> anyhow::Result<(String, bool)> {
        let last = self
            .seed
            .checked_add(count - 1)
            .context("--seed plus --seeds is past the last seed")?;
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut shown_at = Instant::now();
        let progress = |so_far: &Campaign| {
            if shown_at.elapsed() >= PROGRESS_EVERY {
                shown_at = Instant::now();
                complain(&format!(
                    "{} of {count} seeds run, {} failed",
                    so_far.seeds, so_far.failures
                ));
            }
        };
        let campaign = Campaign::run(
            scenario,
            self.seed..=last,
            self.jobs.map_or_else(cores, Into::into),
            progress,
        );
        let mut text: String = campaign
            .first_failures
            .iter()
            .map(|(seed, violation)| self.failure(*seed, violation) + "\n")
            .collect();
        let seeds = format!("{} from {}", counted(campaign.seeds, "seed", "seeds"), self.seed);
        match campaign.failures {
            0 => writeln!(text, "{seeds} kept every promise: {}.", campaign.tally)?,
            failures => writeln!(text, "{failures} of {seeds} failed: {}.", campaign.tally)?,
        }
        Ok((text, campaign.failures > 0))
    }

    fn failure(&self, seed: u64, violation: &Violation) -> String {
        let Violation { promise, at, detail } = violation;
        let name = self.scenario.as_ref().map(|name| {
            let name = name.to_string_lossy();
            let here = if name.starts_with('-') { "./" } else { "" };
            format!(" {}", shell_word(&printable(&[here, &name].concat(), 4096)))
        });
        format!(
            "Seed {seed} broke {promise}, at {}:\n  {}.\nTo replay it: hallsync simulate{} --seed {seed}\n",
            clock_face(*at),
            printable(detail, 2000),
            name.unwrap_or_default()
        )
    }
}
