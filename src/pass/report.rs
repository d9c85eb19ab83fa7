//! The status that a conclusion amounts to, and the events that a change of status deserves.

use std::{collections::BTreeSet, time::Duration};

use chrono::TimeDelta;

use super::{
    Conclusion,
    ask::Reached,
    halls,
    judge::{Finding, generation_of},
    memory::Memory,
    pods,
    recovery::LEADS_TO,
    snapshot::{Snapshot, Target},
    verdict::{Verdict, verdict},
    ways::Origin,
    world::Survey,
};
use crate::{
    api::{
        Condition, ConnectionSyncStatus, HistoryEntry, Reason, TargetState, TargetStatus, Truth,
    },
    support::{
        clock::{Now, Tick},
        text::{printable, some_of},
    },
    value::Answer,
};

const SHORTEST_VALIDITY: Duration = Duration::from_mins(3);
const STRANDED_WARNING_LIFETIME: TimeDelta = TimeDelta::hours(24);
const MAX_HISTORY: usize = 10;
const MAX_LISTED: usize = 16;

pub struct Report {
    pub status: ConnectionSyncStatus,
    /// When the report would read differently through time alone.
    pub outdated_at: Option<Tick>,
    /// How long the current generation took to converge, if it has just done so.
    pub converged_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
}

pub fn build(
    snapshot: &Snapshot,
    conclusion: &Conclusion,
    survey: Option<Survey>,
    memory: &mut Memory,
    now: Now,
) -> Report {
    let nothing = ConnectionSyncStatus::default();
    let before = snapshot.status().unwrap_or(&nothing);
    let answer = conclusion.published();
    let pods = pods::tally(snapshot, answer, memory, now);
    // After a restart the last survey stands until the first new one, which needs an answer.
    let carried =
        || Survey { stale_clients: before.stale_clients.clone(), members: before.members.clone() };
    let survey = survey.or_else(|| conclusion.asked.is_ok().then(carried)).unwrap_or_default();
    let seed = snapshot.found_cluster().and_then(|cluster| cluster.seed.as_deref());
    let mut status = ConnectionSyncStatus {
        connection_string: before.connection_string.clone(),
        generation_id: before.generation_id.clone(),
        identity: before.identity.clone(),
        verified_at: memory.verified_at.or(before.verified_at),
        valid_until: before.valid_until,
        reached_via: before.reached_via.clone(),
        reached_with: before.reached_with.clone(),
        failed_ways: conclusion
            .asked
            .as_ref()
            .err()
            .map(|none| none.failed.clone())
            .unwrap_or_default(),
        descriptions: conclusion.descriptions.clone(),
        observed_generation: snapshot.sync.metadata.generation,
        conditions: Vec::new(),
        targets: conclusion
            .findings
            .iter()
            .map(|finding| row(finding, answer, before, memory, now))
            .collect(),
        pods: pods.status,
        halls: snapshot.peers.iter().map(|peer| halls::row(peer, now.wall)).collect(),
        history: before.history.clone(),
        stale_clients: survey.stale_clients,
        members: survey.members,
        seed_connection_string: seed.map(|seed| printable(seed, 2000)),
        warnings: Vec::new(),
    };
    let mut converged_in = None;
    if let Ok(reached) = &conclusion.asked {
        // A first answer that the hall's own copies contradict pins nothing.
        if conclusion.second_database.is_none() || snapshot.expected_identity().is_some() {
            record_answer(&mut status, reached, answer, memory);
            converged_in =
                answer.and_then(|answer| record_history(&mut status, answer, memory, now));
        }
    }
    status.warnings = warnings(snapshot, conclusion, &status, now);

    let verdict = verdict(snapshot, conclusion, &status);
    if verdict.ready != Truth::Unknown {
        status.valid_until = Some(
            conclusion.at.stamp() + (snapshot.sync.spec.interval() * 3).max(SHORTEST_VALIDITY),
        );
    }
    status.conditions = conditions(verdict, before, status.observed_generation, now);

    let expiry =
        halls::next_expiry(&snapshot.peers, now.wall).and_then(|at| (at - now.wall).to_std().ok());
    let outdated_at =
        pods.grace_ends_at.into_iter().chain(expiry.map(|wait| now.tick + wait)).min();
    Report { status, outdated_at, converged_in }
}

fn record_answer(
    status: &mut ConnectionSyncStatus,
    reached: &Reached,
    published: Option<&Answer>,
    memory: &Memory,
) {
    let string = published.map(|answer| answer.string.text.to_string());
    // "The last verified string" says nothing, so the way that first found this one stays on show.
    let via = memory.sighting.as_ref().map(|sighting| &sighting.via);
    if let Some(via) =
        via.filter(|via| **via != Origin::LastVerified || status.connection_string != string)
    {
        status.reached_via = Some(via.to_string());
    }
    status.connection_string = string;
    status.generation_id = published.map(|answer| answer.generation.clone());
    status.identity = Some(reached.reply.answer.identity.clone());
    status.reached_with = Some(reached.reply.client.to_string());
}

fn record_history(
    status: &mut ConnectionSyncStatus,
    answer: &Answer,
    memory: &Memory,
    now: Now,
) -> Option<Duration> {
    let sighting = memory.sighting.as_ref()?;
    if status.history.first().is_none_or(|entry| entry.generation_id != answer.generation) {
        let entry = HistoryEntry {
            generation_id: answer.generation.clone(),
            observed_at: sighting.at.stamp(),
            converged_in: None,
            stranded: false,
        };
        status.history.insert(0, entry);
        status.history.truncate(MAX_HISTORY);
    }
    let entry = status.history.first_mut()?;
    entry.stranded |= sighting.stranded;
    if entry.converged_in.is_some()
        || status.targets.iter().any(|row| row.state != TargetState::InSync)
    {
        return None;
    }
    let took = if entry.observed_at == sighting.at.stamp() {
        now.tick.saturating_sub(sighting.at.tick)
    } else {
        (now.wall - entry.observed_at).to_std().unwrap_or_default()
    };
    entry.converged_in = Some(format!("{:.3}s", took.as_secs_f64()));
    Some(took)
}

fn row(
    finding: &Finding,
    answer: Option<&Answer>,
    before: &ConnectionSyncStatus,
    memory: &Memory,
    now: Now,
) -> TargetStatus {
    let target = &finding.target;
    let earlier = before.targets.iter().find(|row| row.name == target.label);
    let mut row = TargetStatus {
        name: target.label.clone(),
        state: finding.state,
        message: finding.message.clone(),
        ..TargetStatus::default()
    };
    if let Some(value) = &finding.other_value {
        row.generation_id = generation_of(memory, target.format, value);
        if let Some(wanted) = answer.and_then(|answer| answer.spelled_as(target.format).ok()) {
            let listed = |member: &String| printable(member, 300);
            row.missing = value.lacking(&wanted.value).take(MAX_LISTED).map(listed).collect();
            row.extra = wanted.value.lacking(value).take(MAX_LISTED).map(listed).collect();
        }
    } else if finding.state == TargetState::InSync {
        row.generation_id = answer.map(|answer| answer.generation.clone());
    }
    // What is known of a second database outlives a pass that did not dial it.
    if let Some(earlier) = earlier
        .filter(|earlier| row.message.is_none() && earlier.generation_id == row.generation_id)
    {
        let is_unsettled =
            row.state == TargetState::Unknown || !memory.dialled.contains_key(&target.place);
        let note = earlier.message.as_ref().filter(|message| message.starts_with(LEADS_TO));
        row.message = note.filter(|_| is_unsettled && row.state != TargetState::InSync).cloned();
    }
    let is_unchanged = |earlier: &&TargetStatus| {
        earlier.state == row.state
            && (row.state != TargetState::InSync || earlier.generation_id == row.generation_id)
    };
    row.since =
        earlier.filter(is_unchanged).and_then(|earlier| earlier.since).or(Some(now.stamp()));
    row
}

fn warnings(
    snapshot: &Snapshot,
    conclusion: &Conclusion,
    status: &ConnectionSyncStatus,
    now: Now,
) -> Vec<String> {
    let is_recent = |entry: &&HistoryEntry| {
        entry.stranded && now.wall - entry.observed_at < STRANDED_WARNING_LIFETIME
    };
    let stranded = status.history.iter().find(is_recent).map(|entry| {
        format!(
            "At {} the operator's own string no longer led to the database. A v2 operator keeps a \
             private copy of it, so if this hall runs one, recreate the operator's pod.",
            entry.observed_at.format("%FT%TZ")
        )
    });
    let unseen = snapshot.pods.errors.iter().map(|error| format!("Pods are not counted: {error}."));
    let from_database =
        conclusion.asked.iter().flat_map(|reached| reached.reply.answer.warnings.iter().cloned());
    stranded.into_iter().chain(unseen).chain(from_database).take(MAX_LISTED).collect()
}

/// kstatus: Ready always, and at most one of Reconciling and Stalled, only while it is true.
fn conditions(
    verdict: Verdict,
    before: &ConnectionSyncStatus,
    generation: Option<i64>,
    now: Now,
) -> Vec<Condition> {
    let condition = |kind: &str, status: Truth, message: String| {
        let earlier = before.conditions.iter().find(|old| old.kind == kind && old.status == status);
        Condition {
            kind: kind.to_owned(),
            status,
            reason: verdict.reason.to_string(),
            message,
            last_transition_time: earlier
                .and_then(|old| old.last_transition_time)
                .or(Some(now.stamp())),
            observed_generation: generation,
        }
    };
    let companion = (verdict.reason != Reason::InSync).then(|| {
        let kind = if verdict.stalled { "Stalled" } else { "Reconciling" };
        condition(kind, Truth::True, "See the Ready condition.".to_owned())
    });
    [condition("Ready", verdict.ready, verdict.message)].into_iter().chain(companion).collect()
}

/// Each event is a new object, so none ever repeats an earlier note with its older string.
pub fn transitions(
    before: Option<&ConnectionSyncStatus>,
    after: &ConnectionSyncStatus,
) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(string) = &after.connection_string
        && before.is_none_or(|before| before.connection_string != after.connection_string)
    {
        let via = after.reached_via.as_deref().unwrap_or_default();
        let note = format!("Asked through {via}, the database reports {string}");
        events.push(Event { is_warning: false, reason: "NewGeneration".to_owned(), note });
    }
    if let Some(ready) = after.ready()
        && before.and_then(ConnectionSyncStatus::ready).is_none_or(|old| old.reason != ready.reason)
    {
        let is_warning = ready.status != Truth::True;
        events.push(Event {
            is_warning,
            reason: ready.reason.clone(),
            note: ready.message.clone(),
        });
    }
    if let Some(stale) = &after.stale_clients
        && before.is_none_or(|before| before.stale_clients.is_none())
    {
        // A client that has changed coordinators is reported by each, with another port.
        let clients: BTreeSet<_> = stale
            .clients
            .iter()
            .map(|client| client.pod.as_ref().unwrap_or(&client.address))
            .collect();
        let note =
            format!("The database has clients with an old cluster file: {}", some_of(clients, 3));
        events.push(Event { is_warning: true, reason: "StaleClients".to_owned(), note });
    }
    events
}

pub fn repair_event(repaired: &Target, answer: &Answer) -> Event {
    let note = format!("{} now holds generation {}", repaired.label, answer.generation);
    Event { is_warning: false, reason: "Repaired".to_owned(), note }
}
