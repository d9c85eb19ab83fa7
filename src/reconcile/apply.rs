//! Making a plan's conditional writes. One that fails is never repeated with the same answer.

use std::{collections::BTreeMap, future::ready, rc::Rc, time::Duration};

use futures::{StreamExt, future::join_all, stream};

use crate::{
    api::TargetState,
    model::{
        Action, ApiError, Chain, Context, Entry, Finding, Kind, Kubernetes, Outcome, Plan, Write,
    },
};

const SUBSCRIBERS_AT_ONCE: usize = 8;
/// Subscribers that have not had their turn by then wait for the next reconcile, so that a new
/// change never waits for a thousand of them.
const SUBSCRIBERS_SHARE: Duration = Duration::from_millis(500);
/// A team's admission webhook may hang.
const SUBSCRIBER_DEADLINE: Duration = Duration::from_secs(2);

type Written = (Write, Result<(), ApiError>);

pub async fn apply(context: &impl Context, plan: &Plan) -> Outcome {
    let chains = if let Action::Write(chains) = &plan.action { &chains[..] } else { &[] };
    let (own, subscribers) = chains.split_at(chains.partition_point(|it| !it[0].is_for_subscriber));
    let mut writes = join_all(own.iter().map(|chain| in_order(context, chain))).await.concat();
    writes.extend(some_of(context, subscribers).await);

    let (mut findings, mut repaired) = (plan.findings.clone(), Vec::new());
    let mut results: BTreeMap<_, _> =
        writes.iter().map(|(it, result)| (&it.place, result)).collect();
    for finding in &mut findings {
        let Some(result) = results.remove(&finding.target.place) else { continue };
        match result {
            Ok(()) if finding.needs_repair() => {
                let in_sync = Finding::new(&finding.target, TargetState::InSync, None);
                *finding = Finding { rival: finding.rival.take(), ..in_sync };
                repaired.push(finding.target.clone());
            }
            Ok(()) | Err(ApiError::Conflict) => {}
            Err(error) => {
                let state = match error {
                    ApiError::Forbidden { .. } => TargetState::Forbidden,
                    ApiError::Refused(_) => TargetState::Refused,
                    _ => finding.state,
                };
                finding.mark(state, format!("the write failed: {error}"));
            }
        }
    }
    let (subscribers, findings) = findings.into_iter().partition(|it| it.target.is_subscriber());
    Outcome { findings, subscribers, writes, repaired }
}

async fn some_of(context: &impl Context, subscribers: &[Chain]) -> Vec<Written> {
    let until = context.now().tick + SUBSCRIBERS_SHARE;
    let in_time = stream::iter(subscribers.iter().flatten())
        .take_while(|_| ready(context.now().tick < until));
    let writes = in_time.map(async |write| {
        let late = || Err(ApiError::Failed(format!("no reply within {SUBSCRIBER_DEADLINE:?}")));
        let result = context.within(SUBSCRIBER_DEADLINE, context.write(write)).await;
        (write.clone(), result.unwrap_or_else(late).map(drop))
    });
    writes.buffer_unordered(SUBSCRIBERS_AT_ONCE).collect().await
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
