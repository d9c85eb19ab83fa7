//! Which pod is evicted: one that has asked, is at risk, and whose workload has no pod missing.
//!
//! All halls that serve a workload share its Lease. Each eviction is recorded there first, by a
//! conditional write, so only one hall gets to take the next pod. The others then read which pod
//! is to be replaced, and wait for that like the first.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use super::inputs::Inputs;
use crate::{
    model::{
        Action, ApiError, Client, ClientState, Eviction, EvictionRecord, LeaseName, Question, Read,
        RestartRequest, RestartStep, WorkloadLease, WorkloadRestart,
    },
    support::clock::{Timestamp, doubled},
};

/// The most Leases that one reconcile reads, and the most workloads that it takes a pod of.
const AT_ONCE: usize = 8;
/// How long a Lease that was read is believed. A write over an outdated one merely fails.
const LEASE_LIFETIME: Duration = Duration::from_secs(30);
/// How soon an eviction that was refused, as by a disruption budget, is asked for again.
pub const RETRY: Duration = Duration::from_secs(5);
/// How long a replacement has to become ready.
const PATIENCE: Duration = Duration::from_mins(5);
/// Before a workload is restarted again, its copy must stay unchanged for this long. The time doubles
/// with each round, so a database that keeps changing soon causes no more restarts.
const FIRST_CALM: Duration = Duration::from_mins(5);
const LONGEST_CALM: Duration = Duration::from_hours(1);
/// After this long with no eviction, the count of rounds starts afresh.
const ROUNDS_ARE_FORGOTTEN: Duration = Duration::from_hours(6);

/// A pod with the restart label.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    client: &'a Client,
    request: &'a RestartRequest,
}

/// A step for each workload that has a labelled pod at risk.
pub fn steps(inputs: Inputs<'_>, clients: &[Client]) -> Result<Vec<WorkloadRestart>, Action> {
    let Inputs { snapshot, answers, memory, now } = inputs;
    let (mut restarts, mut unread, mut evictions) = (Vec::new(), Vec::new(), 0);
    for pods in workloads_at_risk(clients).filter(|_| !snapshot.pods.loading) {
        let workload = pods[0].client.pod.workload();
        let lease = LeaseName::from(workload);
        let remembered = memory.leases.get(&lease).filter(|it| now < it.read_at + LEASE_LIFETIME);
        let read = answers.leases.get(&lease).or(remembered.map(|it| &it.lease));
        let (step, wait) = match (refusal(inputs, &pods), read) {
            (Some(why), _) => (RestartStep::Wait(why), None),
            (None, None) if answers.leases.is_empty() => {
                unread.extend((unread.len() < AT_ONCE).then_some(lease));
                continue;
            }
            (None, None) => (RestartStep::Wait(QUEUED.into()), Some(Duration::ZERO)),
            (None, Some(read)) => match step(&pods, read, &lease, answers.at.stamp()) {
                (RestartStep::Evict(_), _) if evictions == AT_ONCE => {
                    (RestartStep::Wait(QUEUED.into()), Some(Duration::ZERO))
                }
                (step, wait) => (step, Some(wait)),
            },
        };
        evictions += usize::from(matches!(step, RestartStep::Evict(_)));
        let (workload, review_at) = (workload.to_string(), wait.map(|wait| now + wait));
        restarts.push(WorkloadRestart { workload, lease, step, review_at });
    }
    if unread.is_empty() { Ok(restarts) } else { Err(Action::Ask(Question::Leases(unread))) }
}

const QUEUED: &str = "waiting for its turn among the workloads";

/// The labelled pods of each workload that has one at risk. A pod appears once, by its worst use.
fn workloads_at_risk(clients: &[Client]) -> impl Iterator<Item = Vec<Candidate<'_>>> {
    let mut workloads = BTreeMap::<_, BTreeMap<_, Candidate<'_>>>::new();
    for client in clients {
        let Some(request) = client.pod.restart.as_deref() else { continue };
        let (pods, new) =
            (workloads.entry(client.pod.workload()).or_default(), Candidate { client, request });
        let worst = pods.entry(&client.pod.name).or_insert(new);
        // Of two uses that are as bad, a copy that is still wrong counts: a new pod would take that.
        let rank = |it: &Client| (it.state, it.copy_is_right_since.is_none());
        if rank(client) > rank(worst.client) {
            *worst = new;
        }
    }
    let all = workloads.into_values().map(|pods| pods.into_values().collect::<Vec<_>>());
    all.filter(|pods| pods.iter().any(Candidate::is_at_risk))
}

impl Candidate<'_> {
    fn is_at_risk(&self) -> bool {
        self.client.state == ClientState::AtRisk
    }
}

/// Why no pod of this workload may be evicted, whatever its Lease says.
fn refusal(inputs: Inputs<'_>, pods: &[Candidate<'_>]) -> Option<String> {
    pods.iter().filter(|pod| pod.is_at_risk()).find_map(|Candidate { client, request }| {
        let name = &client.pod.name;
        Some(match &request.controller {
            Err(why) => format!("pod {name} is never evicted: {why}"),
            Ok(_) if !inputs.snapshot.may_restart_pods => {
                "restarts are off; the chart's restarts.enabled turns them on".to_owned()
            }
            Ok(_) if client.copy_is_right_since.is_none() => {
                format!("waiting until {} is right, and stays so", client.copy)
            }
            Ok(_) => return None,
        })
    })
}

/// The next step for one workload, and how soon to decide again if nothing changes.
fn step(
    pods: &[Candidate<'_>],
    read: &Read<WorkloadLease>,
    lease: &LeaseName,
    now: Timestamp,
) -> (RestartStep, Duration) {
    let found = match read {
        Ok(found) => found.as_deref(),
        Err(error) => return (RestartStep::Wait(failure(error)), LEASE_LIFETIME),
    };
    match choose(pods, found.and_then(|it| it.record.as_ref()), lease, now) {
        Ok((Candidate { client, .. }, record)) => {
            let (pod, copy) = (client.pod.clone(), Rc::clone(&client.copy));
            let over = found.map(|it| it.version.clone());
            (RestartStep::Evict(Box::new(Eviction { pod, record, over, copy })), RETRY)
        }
        Err(instead) => instead,
    }
}

pub fn failure(error: &ApiError) -> String {
    match error {
        ApiError::Forbidden { .. } => format!("{error}; add it to the chart's restarts.namespaces"),
        _ => format!("the last attempt failed: {error}"),
    }
}

fn choose<'a>(
    pods: &[Candidate<'a>],
    last: Option<&EvictionRecord>,
    lease: &LeaseName,
    now: Timestamp,
) -> Result<(Candidate<'a>, EvictionRecord), (RestartStep, Duration)> {
    let age = |time: Timestamp| (now - time).to_std().unwrap_or_default();
    let wait = |why: String, how_long| Err((RestartStep::Wait(why), how_long));
    let newest_pod = pods.iter().map(|it| it.request.created_at).max().unwrap_or_default();
    let at_risk = || pods.iter().copied().filter(Candidate::is_at_risk);

    // Go on with the last round while it has pods left. A new one may have to wait for calm.
    let is_left =
        |it: &Candidate<'_>| last.is_some_and(|last| it.request.created_at <= last.newest_in_round);
    let mut due: Vec<_> = at_risk().filter(is_left).collect();
    let ongoing = last.filter(|_| !due.is_empty());
    let recent = last.filter(|last| age(last.at) < ROUNDS_ARE_FORGOTTEN);
    let (round, newest_in_round) = match (ongoing, recent) {
        (Some(last), _) => (last.round, last.newest_in_round),
        (None, None) => (0, newest_pod),
        (None, Some(last)) => {
            let calm = doubled(FIRST_CALM, last.round, LONGEST_CALM);
            let changed_at = at_risk().filter_map(|it| it.client.copy_is_right_since).max();
            if age(changed_at.unwrap_or(now)) < calm {
                let calm = humantime::format_duration(calm);
                let why = format!(
                    "it was restarted lately, so its copy must first stay unchanged for {calm}"
                );
                return wait(why, LEASE_LIFETIME);
            }
            (last.round.saturating_add(1), newest_pod)
        }
    };
    if due.is_empty() {
        due = at_risk().collect();
    }

    // Times are in whole seconds, and the replacement must be seen to start after the repair.
    if due.iter().any(|it| it.client.copy_is_right_since == Some(now)) {
        return wait("about to begin".to_owned(), Duration::from_millis(200));
    }

    // The last eviction comes first: it may not have been granted yet, or its pod not been replaced.
    let stop = |what: String| {
        let (minutes, LeaseName { namespace, name }) = (PATIENCE.as_secs() / 60, lease);
        let why = format!(
            "stopped: {what} after {minutes} minutes. It goes on once that is mended. If the \
             workload was scaled down, run: kubectl -n {namespace} delete lease {name}"
        );
        Err((RestartStep::Stop(why), LEASE_LIFETIME))
    };
    let is_overdue = ongoing.is_some_and(|last| age(last.at) >= PATIENCE);
    if let Some(last) = ongoing.or(recent) {
        let is_it = |it: &Candidate<'_>| *it.request.uid == last.uid;
        let is_replaced = newest_pod > last.newest_pod
            || (newest_pod == last.newest_pod && pods.len() >= last.pods);
        // A cache that lacks the newest pod on record is too old to say that this one is still there.
        match pods.iter().any(is_it) && newest_pod >= last.newest_pod {
            // While that pod is due, no other is taken: a stale cache may hide that it has gone.
            true if due.iter().any(is_it) || age(last.at) < PATIENCE => {
                due.retain(is_it);
                if due.is_empty() {
                    return wait(format!("evicting pod {}", last.pod), RETRY);
                }
            }
            false if !is_replaced && age(last.at) >= PATIENCE => {
                return stop(format!("pod {} has no replacement", last.pod));
            }
            false if !is_replaced => {
                return wait(
                    format!("waiting for the replacement of pod {}", last.pod),
                    LEASE_LIFETIME,
                );
            }
            _ => {}
        }
    }

    // A pod that has lost its database is often not ready, and then costs nothing to take. So those
    // go first, and no pod goes while any other is not ready.
    let is_in_this_round =
        |pod: &Candidate<'_>| pod.is_at_risk() && pod.request.created_at <= newest_in_round;
    let is_awaited = |pod: &&Candidate<'_>| !pod.request.is_ready && !is_in_this_round(pod);
    if let Some(unready) = pods.iter().find(is_awaited) {
        let name = &unready.client.pod.name;
        return if is_overdue {
            stop(format!("pod {name} is not ready"))
        } else {
            wait(format!("waiting for pod {name} to be ready"), LEASE_LIFETIME)
        };
    }
    let Some(next) = due.into_iter().min_by_key(|it| it.request.is_ready) else {
        return wait(QUEUED.into(), LEASE_LIFETIME);
    };
    let (pod, uid) = (next.client.pod.name.to_string(), next.request.uid.to_string());
    // Last, so that the message stays the same while another hall keeps asking for this eviction.
    if last.is_some_and(|last| last.uid == uid && age(last.at) < RETRY) {
        return wait(format!("evicting pod {pod}"), RETRY);
    }
    let record =
        EvictionRecord { pod, uid, at: now, pods: pods.len(), newest_pod, round, newest_in_round };
    Ok((next, record))
}
