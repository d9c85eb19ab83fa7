//! Making a plan's conditional writes. One that fails is never repeated with the same answer.

use std::rc::Rc;

use futures::future::join_all;

use crate::{
    api::TargetState,
    model::{Action, ApiError, Entry, Finding, Kind, Kubernetes, Outcome, Plan, Write},
};

pub async fn apply(kubernetes: &impl Kubernetes, plan: &Plan) -> Outcome {
    let chains = if let Action::Write(chains) = &plan.action { &chains[..] } else { &[] };
    let writes = join_all(chains.iter().map(|chain| in_order(kubernetes, chain))).await.concat();

    let (mut findings, mut repaired) = (plan.findings.clone(), Vec::new());
    for (write, result) in &writes {
        let mut of_place = findings.iter_mut().filter(|it| it.target.place == write.place);
        let Some(finding) = of_place.next() else { continue };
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
    Outcome { findings, writes, repaired }
}

async fn in_order(
    kubernetes: &impl Kubernetes,
    chain: &[Write],
) -> Vec<(Write, Result<(), ApiError>)> {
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
