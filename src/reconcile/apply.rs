//! Making a plan's conditional writes. One that fails is never repeated with the same answer.

use std::{collections::HashMap, rc::Rc, time::Duration};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};

use super::schedule::Triggers;
use crate::{
    api::TargetState,
    model::{
        Action, ApiError, Context, Entry, Eviction, EvictionOutcome, Kind, Kubernetes, Outcome,
        Plan, RestartStep, Write,
    },
};

const AT_ONCE: usize = 8;
/// A team's admission webhook may hang. After each `STALL` with no reply, more writes start beside
/// those that are stuck, up to this many in all.
const AT_MOST: usize = 64;
const STALL: Duration = Duration::from_millis(50);
/// How long a write is waited for while there is other work, and how long otherwise.
const SHORT_DEADLINE: Duration = Duration::from_millis(400);
const DEADLINE: Duration = Duration::from_secs(2);
/// Writes that have not started by then are left to the next reconcile, so that a new change never
/// waits for a thousand subscribers.
const SHORT_TURN: Duration = Duration::from_millis(500);
const TURN: Duration = Duration::from_secs(5);

type Written = (Write, Result<(), ApiError>);

pub async fn apply(context: &impl Context, plan: &Plan, triggers: &Triggers) -> Outcome {
    let chains = if let Action::Write(chains) = &plan.action { &chains[..] } else { &[] };
    let (urgent, others) = chains.split_at(chains.partition_point(|it| !it[0].may_wait()));
    let mut writes = join_all(urgent.iter().map(|chain| in_order(context, chain))).await.concat();
    let evictions = plan.restarts.iter().filter_map(|restart| match &restart.step {
        RestartStep::Evict(eviction) => Some(evict(context, eviction)),
        RestartStep::Wait(_) | RestartStep::Stop(_) => None,
    });
    let (evictions, later) = futures::join!(
        join_all(evictions),
        as_time_allows(context, others.iter().flatten().collect(), triggers)
    );
    writes.extend(later);

    let (mut findings, mut repaired) = (plan.findings.clone(), Vec::new());
    let repairs = writes.iter().filter(|(write, _)| !write.is_release);
    let mut results: HashMap<_, _> = repairs.map(|(it, result)| (&it.place, result)).collect();
    for finding in &mut findings {
        match results.remove(&finding.target.place) {
            Some(Ok(())) if finding.needs_repair() => {
                *finding = finding.repaired();
                repaired.push(finding.target.clone());
            }
            None | Some(Ok(()) | Err(ApiError::Conflict)) => {}
            Some(Err(error)) => {
                let state = match error {
                    ApiError::Forbidden { .. } => TargetState::Forbidden,
                    ApiError::Refused(_) => TargetState::Refused,
                    _ => finding.state,
                };
                finding.mark(state, format!("the write failed: {error}"));
            }
        }
    }

    // A copy's pods are refreshed only if it is right now. Both lists are in the snapshot's order.
    let mut planned = plan.refreshes.iter().peekable();
    let refreshes = findings.iter().filter_map(|finding| {
        let refresh = planned.next_if(|it| Rc::ptr_eq(&it.target, &finding.target))?;
        (finding.state == TargetState::InSync).then(|| refresh.clone())
    });
    let refreshes = refreshes.collect();
    let (subscribers, findings) = findings.into_iter().partition(|it| it.target.is_subscriber());
    Outcome { findings, subscribers, writes, repaired, refreshes, evictions }
}

/// The record comes first: only the hall that wins that write may take the pod.
async fn evict(context: &impl Context, eviction: &Eviction) -> EvictionOutcome {
    let recorded = context.within(DEADLINE, context.record_eviction(eviction)).await;
    let recorded = recorded.unwrap_or_else(too_late);
    let result = match &recorded {
        Ok(_) => context.within(DEADLINE, context.evict(eviction)).await.unwrap_or_else(too_late),
        Err(error) => Err(error.clone()),
    };
    EvictionOutcome { eviction: eviction.clone(), lease: recorded.ok(), result }
}

fn too_late<T>() -> Result<T, ApiError> {
    Err(ApiError::Failed("no reply came in time; an admission webhook may hang".into()))
}

/// Makes independent writes side by side, so that one team's trouble delays no other team.
async fn as_time_allows(
    context: &impl Context,
    writes: Vec<&Write>,
    triggers: &Triggers,
) -> Vec<Written> {
    let began = context.now().tick;
    let (mut in_flight, mut limit, mut last_start) = (FuturesUnordered::new(), AT_ONCE, began);
    // One for each write that has started.
    let mut results = Vec::new();
    loop {
        let now = context.now().tick;
        let is_our_turn = now < began + if triggers.concern_the_hall() { SHORT_TURN } else { TURN };
        let may_start =
            |write: &&&Write| is_our_turn && !(write.is_retry && triggers.concern_a_copy());
        while in_flight.len() < limit
            && let Some(&write) = writes.get(results.len()).filter(may_start)
        {
            let index = results.len();
            in_flight
                .push(async move { (index, context.within(DEADLINE, context.write(write)).await) });
            results.push(None);
            last_start = now;
        }
        match context.within(STALL, in_flight.next()).await {
            Some(Some((index, result))) => results[index] = result,
            Some(None) => break,
            None => {
                limit = (limit + AT_ONCE).min(AT_MOST);
                let has_other_work = triggers.concern_a_copy()
                    || writes.get(results.len()).is_some_and(|it| !it.is_retry);
                if has_other_work && context.now().tick >= last_start + SHORT_DEADLINE {
                    break;
                }
            }
        }
    }
    let results = results.into_iter().map(|result| result.unwrap_or_else(too_late).map(drop));
    writes.into_iter().cloned().zip(results).collect()
}

async fn in_order(kubernetes: &impl Kubernetes, chain: &[Write]) -> Vec<Written> {
    let mut results = Vec::new();
    let mut last: Option<(&Write, Rc<Entry>)> = None;
    for write in chain {
        let result = match last.take() {
            Some((earlier, written)) => kubernetes.write(&write.after(earlier, &written)).await,
            None => kubernetes.write(write).await,
        };
        results.push((write.clone(), result.clone().map(drop)));
        last = result.ok().map(|written| (write, written));
        // The operator would rebuild the ConfigMaps that follow from its stale status.
        if last.is_none() && write.place.kind == Kind::Cluster {
            break;
        }
    }
    results
}
