//! The history in status: recent generations, which copies were stale in each and for how long, and
//! each pause, resume and accept.

use std::time::Duration;

use super::{facts::Facts, mounts};
use crate::{
    api::{ConnectionSyncStatus, Intervention, StaleCopy, TargetState},
    model::{Progress, Role, addresses_of},
    reconcile::memory::Memory,
    support::{clock::Now, text::printable},
};

const MAX_HISTORY: usize = 10;
const MAX_STALE_COPIES: usize = 8;
const MAX_INTERVENTIONS: usize = 16;

/// Notes stale copies in memory, since a reconcile that repairs one may not get to write the
/// status.
pub fn note_stale_copies(facts: &Facts<'_>, memory: &mut Memory, now: Now) {
    let live = facts.answers.live.as_ref().and_then(|live| live.as_ref().ok()?.cluster.as_ref());
    for (found, left) in facts.plan.findings.iter().zip(&facts.outcome.findings) {
        let (target, label) = (&found.target, &found.target.label);
        let open =
            memory.stale_copies.get(label).filter(|stale_copy| stale_copy.mended_at.is_none());
        if found.repair.is_some() {
            // A watch does not say who wrote a FoundationDBCluster's status, and a live read does.
            let entry = live.filter(|_| target.role == Role::OperatorStatus).map(|it| &it.status);
            let writer = entry.or(target.entry()).and_then(|entry| entry.writer.as_deref());
            let stale_copy = StaleCopy {
                name: label.clone(),
                held: found
                    .stale_value
                    .as_ref()
                    .and_then(|it| memory.generation_of(target.format, it)),
                written_by: writer
                    .map(|it| printable(it, 128))
                    .or_else(|| open?.written_by.clone()),
                since: open.and_then(|it| it.since).or(Some(now.stamp())),
                mended_at: None,
            };
            memory.stale_copies.insert(label.clone(), stale_copy);
        }
        if let Some(stale_copy) =
            memory.stale_copies.get_mut(label).filter(|_| left.state == TargetState::InSync)
        {
            stale_copy.mended_at.get_or_insert(now.stamp());
        }
    }
    memory
        .stale_copies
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
    // A pinned description is replaced by the cluster ID automatically, which is not an accept.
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
    let (Some(answer), Some(first_seen)) = (facts.published(), &memory.first_seen) else {
        return progress;
    };
    status.history.splice(0..0, facts.plan.new_generation.clone());
    status.history.truncate(MAX_HISTORY);
    let Some(entry) = status.history.first_mut() else { return progress };
    if entry.addresses.is_empty() {
        entry.addresses = addresses_of(answer).cloned().collect();
    }
    entry.stranded |= first_seen.stranded;
    for stale_copy in memory.stale_copies.values() {
        // A copy that falls behind again gets a second entry.
        let is_same = |known: &&mut StaleCopy| {
            known.name == stale_copy.name
                && known.mended_at.is_none_or(|at| Some(at) == stale_copy.mended_at)
        };
        match entry.stale_copies.iter_mut().find(is_same) {
            // After a restart, only status knows since when it has been stale.
            Some(known) => {
                *known = StaleCopy { since: known.since.or(stale_copy.since), ..stale_copy.clone() }
            }
            None => entry.stale_copies.push(stale_copy.clone()),
        }
    }
    entry.stale_copies.truncate(MAX_STALE_COPIES);
    // A copy that the history still shows as stale may have been mended while no controller ran.
    for stale_copy in
        entry.stale_copies.iter_mut().filter(|stale_copy| stale_copy.mended_at.is_none())
    {
        let row = status.targets.iter().find(|row| row.name == stale_copy.name);
        stale_copy.mended_at =
            row.filter(|row| row.state == TargetState::InSync).and_then(|row| row.since);
    }
    if status.targets.iter().any(|row| row.state != TargetState::InSync) {
        return progress;
    }
    let was_seen_by_this_process = entry.observed_at == first_seen.at.stamp();
    if entry.converged_in.is_none() {
        progress.in_copies = Some(if was_seen_by_this_process {
            now.tick.saturating_sub(first_seen.at.tick)
        } else {
            (now.wall - entry.observed_at).to_std().unwrap_or_default()
        });
        entry.converged_in = progress.in_copies.map(in_seconds);
    }
    // A report carries no time, so only a process that saw the change can tell how long it took.
    if entry.reached_pods_in.is_none() && was_seen_by_this_process && first_seen.is_awaited_by_pods
    {
        progress.in_pods =
            mounts::last_arrival(facts).map(|at| at.saturating_sub(first_seen.at.tick));
        entry.reached_pods_in = progress.in_pods.map(in_seconds);
    }
    progress
}

fn in_seconds(took: Duration) -> String {
    format!("{:.3}s", took.as_secs_f64())
}
