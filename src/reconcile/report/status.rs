//! Building a ConnectionSync's status from the facts of one reconcile.

use std::time::Duration;

use chrono::TimeDelta;

use super::{
    clients, coordinators,
    facts::Facts,
    halls, history, incidents, pods,
    row::row,
    subscribers,
    verdict::{Readiness, verdict},
};
use crate::{
    api::{
        Condition, ConnectionSyncStatus, EvidenceStatus, HistoryEntry, Pause, Reason, TargetState,
        Truth, pause_of, verify_of,
    },
    model::{Notices, Observations, Origin, Progress, Reached},
    reconcile::memory::Memory,
    support::{
        clock::{Now, Tick},
        text::printable,
    },
    value::{Answer, Evidence},
};

const SHORTEST_VALIDITY: Duration = Duration::from_mins(3);
const STRANDED_WARNING_LIFETIME: TimeDelta = TimeDelta::hours(24);
const CERTIFICATE_WARNING: TimeDelta = TimeDelta::days(7);
const MAX_LISTED: usize = 16;

pub struct Built {
    pub status: ConnectionSyncStatus,
    pub outdated_at: Option<Tick>,
    pub progress: Progress,
}

pub fn build(
    facts: &Facts<'_>,
    observations: Option<Observations>,
    notices: Notices,
    memory: &mut Memory,
    now: Now,
) -> Built {
    let Facts { snapshot, answers, plan, outcome } = *facts;
    let nothing = ConnectionSyncStatus::default();
    let before = snapshot.status().unwrap_or(&nothing);
    let answer = facts.published();
    let pods = pods::tally(facts, memory, now);
    // After a restart, keep the stored observations until there are new ones. Drop them if the
    // database does not answer, since no new ones can be made then.
    let carried = || Observations {
        stale_clients: before.stale_clients.clone(),
        members: before.members.clone(),
    };
    let observations =
        observations.or_else(|| answers.database.is_ok().then(carried)).unwrap_or_default();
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
        diagnosis: answers.database.as_ref().err().map(|none| none.cause(&observations.members)),
        failed_ways: failed_ways.unwrap_or_default(),
        descriptions: before.descriptions.clone(),
        former_endpoints: before.former_endpoints.clone(),
        evidence: before.evidence.clone(),
        observed_acceptance: None,
        observed_generation: snapshot.sync.metadata.generation,
        // While pods are being listed their counts are old, so do not acknowledge a verify request
        // yet.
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
        other_identity: facts.unexpected().map(|unexpected| unexpected.identity.clone()),
        conditions: Vec::new(),
        next_step: None,
        subscribers: subscribers::status(facts, |it| row(it, facts, memory, now)),
        interventions: before.interventions.clone(),
        targets: outcome.findings.iter().map(|it| row(it, facts, memory, now)).collect(),
        pods: pods.status,
        clients: clients::status(facts, memory),
        pods_uncounted: if snapshot.pods.loading {
            before.pods_uncounted
        } else {
            !snapshot.pods.errors.is_empty()
        },
        coordinators: coordinators::record(facts, before),
        halls: halls::rows(snapshot, &notices.peers, now.wall),
        peers: notices.peers,
        certificate_expires_at: notices.certificate_expires_at,
        history: before.history.clone(),
        incidents: Vec::new(),
        stale_clients: observations.stale_clients,
        members: observations.members,
        seed_connection_string: seed.map(|seed| printable(seed, 2000)),
        warnings: Vec::new(),
    };
    let leads_elsewhere = status.targets.iter().any(|row| row.leads_to.is_some());
    status.observed_acceptance = leads_elsewhere.then(|| plan.acceptance.clone());
    let mut progress = Progress::default();
    if let (Some(identity), Ok(reached)) = (&plan.pin, &answers.database) {
        status.identity = Some(identity.clone());
        record_answer(&mut status, reached, answer, memory);
        record_evidence(&mut status, &plan.evidence, &reached.reply.answer);
        progress = history::record(&mut status, facts, memory, now);
    }
    history::record_interventions(&mut status, before, now);
    status.warnings = warnings(facts, &status, notices.warnings, now);
    let mut verdict = verdict(facts, &status);
    status.next_step = verdict.next_step.take();
    let cause = status.diagnosis.as_ref().filter(|_| verdict.reason == Reason::Unverified);
    let problem =
        cause.or(status.next_step.as_ref().map(|it| &it.problem)).map_or("", String::as_str);
    status.incidents = incidents::record(before, verdict.reason, problem, now.stamp());
    status.conditions = conditions(facts, verdict, &status, before, now);

    let expiries = snapshot.halls.iter().filter_map(|hall| hall.sync.status.as_ref()?.valid_until);
    let expiries =
        expiries.filter_map(|at| (at - now.wall).to_std().ok().filter(|wait| !wait.is_zero()));
    let outdated_at = expiries.map(|wait| now.tick + wait).chain(pods.grace_ends_at).min();
    Built { status, outdated_at, progress }
}

fn record_answer(
    status: &mut ConnectionSyncStatus,
    reached: &Reached,
    published: Option<&Answer>,
    memory: &Memory,
) {
    let string = published.map(|answer| answer.string.text.to_string());
    // "The last verified string" tells a reader nothing, so keep showing the way in that first
    // found the current string.
    let via = memory.first_seen.as_ref().map(|first_seen| &first_seen.via);
    if let Some(via) =
        via.filter(|via| **via != Origin::LastVerified || status.connection_string != string)
    {
        status.reached_via = Some(via.to_string());
    }
    status.connection_string = string;
    status.generation_id = published.map(|answer| answer.generation.clone());
    status.reached_with = Some(reached.reply.client.to_string());
}

fn record_evidence(status: &mut ConnectionSyncStatus, evidence: &Evidence, answer: &Answer) {
    status.former_endpoints = evidence.former_endpoints(answer).cloned().collect();
    let Evidence { descriptions, ids, addresses, peer_urls, .. } = evidence.clone();
    status.descriptions = descriptions;
    status.evidence = Some(EvidenceStatus { ids, addresses, peer_urls });
}

fn warnings(
    facts: &Facts<'_>,
    status: &ConnectionSyncStatus,
    of_controller: Vec<String>,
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
    let unseen =
        facts.snapshot.pods.errors.iter().map(|error| format!("Pods are not counted: {error}."));
    let from_database =
        facts.answers.database.iter().flat_map(|it| it.reply.answer.warnings.iter().cloned());
    let copies = facts.outcome.findings.iter().chain(&facts.outcome.subscribers);
    let left_alone = copies.filter(|it| it.state == TargetState::InSync).filter_map(|it| {
        Some(format!("{} is in sync, but {}.", it.target.label, it.message.as_ref()?))
    });
    let expiry = status.certificate_expires_at.filter(|at| *at - now.wall < CERTIFICATE_WARNING);
    let expiry = expiry.map(|at| {
        let verb = if at < now.wall { "expired" } else { "expires" };
        format!("The certificate that this hall presents {verb} at {}.", at.format("%FT%TZ"))
    });
    let all = of_controller
        .into_iter()
        .chain(status.peers.iter().filter_map(|peer| halls::warning(peer, now.wall)))
        .chain(expiry)
        .chain(stranded)
        .chain(facts.conflicts())
        .chain(unseen)
        .chain(from_database)
        .chain(left_alone);
    all.take(MAX_LISTED).collect()
}

/// Follows the kstatus convention: Ready is always present, and at most one of Reconciling and
/// Stalled, only while it is true.
fn conditions(
    facts: &Facts<'_>,
    Readiness { ready, reason, message, stalled, .. }: Readiness,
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
    let companion = (reason != Reason::InSync).then(|| {
        let kind = if stalled { "Stalled" } else { "Reconciling" };
        condition(kind, Truth::True, &reason.to_string(), "See the Ready condition.".to_owned())
    });
    let subscribers = subscribers::verdict(facts, status.subscribers.as_ref())
        .map(|(truth, reason, message)| condition("SubscribersReady", truth, reason, message));
    let ready = condition("Ready", ready, &reason.to_string(), message);
    [ready].into_iter().chain(companion).chain(subscribers).collect()
}
