//! The last generations, who was behind each and for how long, and what people did.

use std::time::Duration;

use super::{facts::Facts, mounts};
use crate::{
    api::{ConnectionSyncStatus, HistoryEntry, Intervention, Lapse, TargetState},
    model::{Progress, Role},
    reconcile::memory::Memory,
    support::{clock::Now, text::printable},
};

const MAX_HISTORY: usize = 10;
const MAX_LAPSES: usize = 8;
const MAX_INTERVENTIONS: usize = 16;

/// Kept in memory first, since a reconcile that repairs may not get to write the status.
pub fn note_lapses(facts: &Facts<'_>, memory: &mut Memory, now: Now) {
    let live = facts.answers.live.as_ref().and_then(|live| live.as_ref().ok()?.cluster.as_ref());
    for (found, left) in facts.plan.findings.iter().zip(&facts.outcome.findings) {
        let (target, label) = (&found.target, &found.target.label);
        let open = memory.lapses.get(label).filter(|lapse| lapse.mended_at.is_none());
        if found.repair.is_some() {
            // A watch does not say who wrote a FoundationDBCluster's status, and a live read does.
            let entry = live.filter(|_| target.role == Role::OperatorStatus).map(|it| &it.status);
            let writer = entry.or(target.entry()).and_then(|entry| entry.writer.as_deref());
            let lapse = Lapse {
                name: label.clone(),
                held: found
                    .other_value
                    .as_ref()
                    .and_then(|it| memory.generation_of(target.format, it)),
                written_by: writer
                    .map(|it| printable(it, 128))
                    .or_else(|| open?.written_by.clone()),
                mended_at: None,
            };
            memory.lapses.insert(label.clone(), lapse);
        }
        if let Some(lapse) =
            memory.lapses.get_mut(label).filter(|_| left.state == TargetState::InSync)
        {
            lapse.mended_at.get_or_insert(now.stamp());
        }
    }
    memory
        .lapses
        .retain(|label, _| facts.outcome.findings.iter().any(|it| it.target.label == *label));
}

pub fn record_interventions(
    status: &mut ConnectionSyncStatus,
    before: &ConnectionSyncStatus,
    now: Now,
) {
    let pause = match (&before.paused, &status.paused) {
        (old, Some(new)) if old.as_ref().is_none_or(|old| old.reason != new.reason) => {
            Some(("Paused", new.reason.clone()))
        }
        (Some(_), None) => Some(("Resumed", String::new())),
        _ => None,
    };
    // A pinned description gives way to the cluster's ID by itself.
    let is_replaced =
        |old: &str| ![status.identity.as_deref(), status.description()].contains(&Some(old));
    let accepted =
        before.identity.as_ref().filter(|old| is_replaced(old)).and(status.identity.clone());
    for (kind, detail) in pause.into_iter().chain(accepted.map(|identity| ("Accepted", identity))) {
        status
            .interventions
            .insert(0, Intervention { at: now.stamp(), kind: kind.to_owned(), detail });
    }
    status.interventions.truncate(MAX_INTERVENTIONS);
}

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
            stale_copies: Vec::new(),
        };
        status.history.insert(0, entry);
        status.history.truncate(MAX_HISTORY);
    }
    let entry = &mut status.history[0];
    entry.stranded |= sighting.stranded;
    for lapse in memory.lapses.values() {
        // A copy that falls behind again has a second lapse.
        let is_same = |known: &&mut Lapse| {
            known.name == lapse.name && (known.mended_at.is_none() || *known == lapse)
        };
        match entry.stale_copies.iter_mut().find(is_same) {
            Some(known) => known.clone_from(lapse),
            None => entry.stale_copies.push(lapse.clone()),
        }
    }
    entry.stale_copies.truncate(MAX_LAPSES);
    // It may have been mended while no controller ran.
    for lapse in entry.stale_copies.iter_mut().filter(|lapse| lapse.mended_at.is_none()) {
        let row = status.targets.iter().find(|row| row.name == lapse.name);
        lapse.mended_at =
            row.filter(|row| row.state == TargetState::InSync).and_then(|row| row.since);
    }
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
