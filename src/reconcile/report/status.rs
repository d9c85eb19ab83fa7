//! The status that the facts amount to.

use std::time::Duration;

use chrono::TimeDelta;

use super::{
    coordinators,
    facts::Facts,
    history,
    mounts::Judge,
    pods, subscribers,
    verdict::{Verdict, verdict},
};
use crate::{
    api::{
        Condition, ConnectionSyncStatus, HallStatus, HistoryEntry, Pause, Reason, TargetState,
        TargetStatus, Truth, name_of, namespace_of, pause_of, verdict_of, verify_of,
    },
    model::{Finding, Hold, Lead, Origin, Peer, Progress, Reached, Survey},
    reconcile::memory::Memory,
    support::{
        clock::{Now, Tick, Timestamp},
        text::printable,
    },
    value::Answer,
};

const SHORTEST_VALIDITY: Duration = Duration::from_mins(3);
const STRANDED_WARNING_LIFETIME: TimeDelta = TimeDelta::hours(24);
const MAX_LISTED: usize = 16;

pub struct Built {
    pub status: ConnectionSyncStatus,
    pub outdated_at: Option<Tick>,
    pub progress: Progress,
}

pub fn build(facts: &Facts<'_>, survey: Option<Survey>, memory: &mut Memory, now: Now) -> Built {
    let Facts { snapshot, answers, plan, outcome } = *facts;
    let nothing = ConnectionSyncStatus::default();
    let before = snapshot.status().unwrap_or(&nothing);
    let answer = facts.published();
    let pods = pods::tally(facts, memory, now);
    // After a restart the last survey stands until the first new one, which needs an answer.
    let carried =
        || Survey { stale_clients: before.stale_clients.clone(), members: before.members.clone() };
    let survey = survey.or_else(|| answers.database.is_ok().then(carried)).unwrap_or_default();
    let seed = snapshot.found_cluster().and_then(|cluster| cluster.seed.as_deref());
    let validity = (snapshot.sync.spec.interval() * 3).max(SHORTEST_VALIDITY);
    let failed_ways = answers.database.as_ref().err().map(|none| none.failed.clone());
    let paused = pause_of(&snapshot.sync).map(|reason| Pause {
        since: before.paused.as_ref().map_or(now.stamp(), |pause| pause.since),
        reason: printable(reason, 300),
    });
    let mut status = ConnectionSyncStatus {
        connection_string: before.connection_string.clone(),
        generation_id: before.generation_id.clone(),
        identity: before.identity.clone(),
        verified_at: memory.verified_at.or(before.verified_at),
        valid_until: Some(answers.at.stamp() + validity),
        reached_via: before.reached_via.clone(),
        reached_with: before.reached_with.clone(),
        failed_ways: failed_ways.unwrap_or_default(),
        descriptions: plan.footprint.descriptions.clone(),
        former_endpoints: plan.footprint.former_endpoints.clone(),
        observed_generation: snapshot.sync.metadata.generation,
        // Until the pods are listed, their counts are those of an earlier answer.
        observed_verify: if snapshot.pods.loading {
            before.observed_verify.clone()
        } else {
            verify_of(&snapshot.sync).map(Into::into)
        },
        mode: Some(if paused.is_some() {
            "Paused".into()
        } else {
            format!("{:?}", snapshot.sync.spec.mode)
        }),
        paused,
        other_identity: facts.stranger().map(|stranger| stranger.identity.clone()),
        conditions: Vec::new(),
        subscribers: subscribers::status(facts, |it| row(it, facts, before, memory, now)),
        interventions: before.interventions.clone(),
        targets: outcome.findings.iter().map(|it| row(it, facts, before, memory, now)).collect(),
        pods: pods.status,
        pods_uncounted: if snapshot.pods.loading {
            before.pods_uncounted
        } else {
            !snapshot.pods.errors.is_empty()
        },
        coordinators: coordinators::record(facts, before),
        halls: snapshot.halls.iter().map(|hall| hall_row(hall, now.wall)).collect(),
        history: before.history.clone(),
        stale_clients: survey.stale_clients,
        members: survey.members,
        seed_connection_string: seed.map(|seed| printable(seed, 2000)),
        warnings: Vec::new(),
    };
    // A first answer that the hall's own copies contradict pins nothing.
    let is_contradicted = matches!(facts.hold(), Some(Hold::SecondDatabase(_)))
        && snapshot.expected_identity().is_none();
    let mut progress = Progress::default();
    if let Some(reached) = answers.database.as_ref().ok().filter(|_| !is_contradicted) {
        record_answer(&mut status, reached, answer, memory);
        progress = history::record(&mut status, facts, memory, now);
    }
    history::record_interventions(&mut status, before, now);
    status.warnings = warnings(facts, &status, now);
    status.conditions = conditions(facts, &status, before, now);

    let expiries = snapshot.halls.iter().filter_map(|hall| hall.sync.status.as_ref()?.valid_until);
    let expiries =
        expiries.filter_map(|at| (at - now.wall).to_std().ok().filter(|wait| !wait.is_zero()));
    let outdated_at = expiries.map(|wait| now.tick + wait).chain(pods.grace_ends_at).min();
    Built { status, outdated_at, progress }
}

fn hall_row(hall: &Peer, now: Timestamp) -> HallStatus {
    let (ready, reason) = verdict_of(&hall.sync, now);
    let generation = hall.sync.status.as_ref().and_then(|status| status.generation_id.as_deref());
    let (remote, colon) = hall.remote.as_deref().map_or(("", ""), |remote| (remote, ":"));
    HallStatus {
        hall: hall.sync.spec.hall.clone(),
        object: [remote, colon, namespace_of(&hall.sync), "/", name_of(&hall.sync)].concat(),
        generation_id: generation.map(|id| printable(id, 64)),
        ready,
        reason: printable(reason, 64),
    }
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

fn row(
    finding: &Finding,
    facts: &Facts<'_>,
    before: &ConnectionSyncStatus,
    memory: &Memory,
    now: Now,
) -> TargetStatus {
    let (target, answer, pods) = (&finding.target, facts.published(), &facts.snapshot.pods);
    let subscribers = before.subscribers.iter().flat_map(|subscribers| &subscribers.behind);
    let earlier = before.targets.iter().chain(subscribers).find(|row| row.name == target.label);
    let mut row = TargetStatus {
        name: target.label.clone(),
        state: finding.state,
        message: finding.message.clone(),
        ..TargetStatus::default()
    };
    if let Some(value) = &finding.other_value {
        row.generation_id = memory.generation_of(target.format, value);
        if let Some(wanted) = answer.and_then(|answer| answer.spelled_as(target.format).ok()) {
            let listed = |member: &String| printable(member, 300);
            row.missing = value.lacking(&wanted.value).take(MAX_LISTED).map(listed).collect();
            row.extra = wanted.value.lacking(value).take(MAX_LISTED).map(listed).collect();
        }
    } else if finding.state == TargetState::InSync {
        row.generation_id = answer.map(|answer| answer.generation.clone());
    }
    row.pods = if pods.loading {
        earlier.and_then(|earlier| earlier.pods)
    } else {
        Some(Judge::new(answer).count(pods.mounting(&target.place))).filter(|it| it.mounting > 0)
    };
    row.leads_to = match &finding.lead {
        Some(Lead::Elsewhere(second)) => Some(second.clone()),
        // What is known of a second database outlives a reconcile that did not dial it.
        None if row.state != TargetState::InSync => earlier
            .filter(|it| it.generation_id == row.generation_id)
            .and_then(|it| it.leads_to.clone()),
        _ => None,
    };
    row.message = row.message.or_else(|| row.leads_to.as_ref().map(ToString::to_string));
    let is_unchanged = |earlier: &&TargetStatus| {
        earlier.state == row.state
            && (row.state != TargetState::InSync || earlier.generation_id == row.generation_id)
    };
    row.since =
        earlier.filter(is_unchanged).and_then(|earlier| earlier.since).or(Some(now.stamp()));
    row
}

fn warnings(facts: &Facts<'_>, status: &ConnectionSyncStatus, now: Now) -> Vec<String> {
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
    let unseen =
        facts.snapshot.pods.errors.iter().map(|error| format!("Pods are not counted: {error}."));
    let from_database =
        facts.answers.database.iter().flat_map(|it| it.reply.answer.warnings.iter().cloned());
    let all = stranded.into_iter().chain(facts.conflicts()).chain(unseen).chain(from_database);
    all.take(MAX_LISTED).collect()
}

/// kstatus: Ready always, and at most one of Reconciling and Stalled, only while it is true.
fn conditions(
    facts: &Facts<'_>,
    status: &ConnectionSyncStatus,
    before: &ConnectionSyncStatus,
    now: Now,
) -> Vec<Condition> {
    let condition = |kind: &str, truth: Truth, reason: &str, message: String| {
        let earlier = before.conditions.iter().find(|old| old.kind == kind && old.status == truth);
        Condition {
            kind: kind.to_owned(),
            status: truth,
            reason: reason.to_owned(),
            message,
            last_transition_time: earlier
                .and_then(|old| old.last_transition_time)
                .or(Some(now.stamp())),
            observed_generation: status.observed_generation,
        }
    };
    let Verdict { ready, reason, message, stalled } = verdict(facts, status);
    let companion = (reason != Reason::InSync).then(|| {
        let kind = if stalled { "Stalled" } else { "Reconciling" };
        condition(kind, Truth::True, &reason.to_string(), "See the Ready condition.".to_owned())
    });
    let subscribers = subscribers::verdict(facts, status.subscribers.as_ref())
        .map(|(truth, reason, message)| condition("SubscribersReady", truth, reason, message));
    let ready = condition("Ready", ready, &reason.to_string(), message);
    [ready].into_iter().chain(companion).chain(subscribers).collect()
}
