//! What is kept of a run: counts always, and a timeline when someone will read it.

use std::{
    collections::VecDeque,
    fmt::{self, Display},
    ops::AddAssign,
    time::Duration,
};

use crate::support::{
    clock::Tick,
    text::{counted, printable},
};

const MAX_LINES: usize = 20_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub simulated: Duration,
    pub generations: usize,
    pub reconciles: usize,
    pub writes: usize,
    pub evictions: usize,
    pub crashes: usize,
    pub pauses: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.simulated += other.simulated;
        self.generations += other.generations;
        self.reconciles += other.reconciles;
        self.writes += other.writes;
        self.evictions += other.evictions;
        self.crashes += other.crashes;
        self.pauses += other.pauses;
    }
}

impl Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            counted(self.generations, "generation change", "generation changes"),
            counted(self.reconciles, "reconcile", "reconciles"),
            counted(self.writes, "write of a copy", "writes of a copy"),
            counted(self.evictions, "eviction", "evictions"),
            counted(self.crashes, "crash", "crashes"),
            counted(self.pauses, "pause", "pauses"),
        ];
        let simulated = match self.simulated.as_secs() {
            seconds @ ..7200 => format!("{seconds} seconds"),
            seconds => format!("{} hours", seconds / 3600),
        };
        write!(formatter, "{} in {simulated} of simulated time", counts.join(", "))
    }
}

/// The log of a run. If it grows too long, only the end is kept, where a violation would be.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    lines: VecDeque<String>,
    dropped: usize,
}

impl Timeline {
    pub fn add(&mut self, at: Tick, actor: impl Display, what: &str) {
        let (actor, what) = (actor.to_string(), printable(what.trim(), 1000));
        self.lines.push_back(format!("{:>12}  {actor:<8}  {what}", clock_face(at)));
        if self.lines.len() > MAX_LINES {
            self.lines.pop_front();
            self.dropped += 1;
        }
    }
}

impl Display for Timeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dropped > 0 {
            writeln!(formatter, "({} earlier lines are left out)", self.dropped)?;
        }
        self.lines.iter().try_for_each(|line| writeln!(formatter, "{line}"))
    }
}

pub fn clock_face(at: Tick) -> String {
    let (seconds, millis) = (at.as_secs(), at.subsec_millis());
    format!("{}:{:02}:{:02}.{millis:03}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
