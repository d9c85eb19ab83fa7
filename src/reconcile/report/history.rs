//! The last generations, and how long each took to arrive.

use std::time::Duration;

use super::{facts::Facts, mounts};
use crate::{
    api::{ConnectionSyncStatus, HistoryEntry, TargetState},
    model::Progress,
    reconcile::memory::Memory,
    support::clock::Now,
};

const MAX_HISTORY: usize = 10;

pub fn record(
    status: &mut ConnectionSyncStatus,
    facts: &Facts<'_>,
    memory: &Memory,
    now: Now,
) -> Progress {
    let mut progress = Progress::default();
    let (Some(answer), Some(sighting)) = (facts.published(), &memory.sighting) else {
        return progress;
    };
    if status.history.first().is_none_or(|entry| entry.generation_id != answer.generation) {
        let entry = HistoryEntry {
            generation_id: answer.generation.clone(),
            observed_at: sighting.at.stamp(),
            converged_in: None,
            reached_pods_in: None,
            stranded: false,
        };
        status.history.insert(0, entry);
        status.history.truncate(MAX_HISTORY);
    }
    let entry = &mut status.history[0];
    entry.stranded |= sighting.stranded;
    if status.targets.iter().any(|row| row.state != TargetState::InSync) {
        return progress;
    }
    let was_sighted_here = entry.observed_at == sighting.at.stamp();
    if entry.converged_in.is_none() {
        progress.in_copies = Some(if was_sighted_here {
            now.tick.saturating_sub(sighting.at.tick)
        } else {
            (now.wall - entry.observed_at).to_std().unwrap_or_default()
        });
        entry.converged_in = progress.in_copies.map(in_seconds);
    }
    // A report carries no time, so only a process that saw the change can tell how long it took.
    if entry.reached_pods_in.is_none() && was_sighted_here && sighting.is_awaited_by_pods {
        progress.in_pods =
            mounts::last_arrival(facts).map(|at| at.saturating_sub(sighting.at.tick));
        entry.reached_pods_in = progress.in_pods.map(in_seconds);
    }
    progress
}

fn in_seconds(took: Duration) -> String {
    format!("{:.3}s", took.as_secs_f64())
}
