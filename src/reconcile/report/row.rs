//! One copy's row in the status.

use super::{facts::Facts, mounts::PodJudge};
use crate::{
    api::{TargetState, TargetStatus},
    model::{Finding, Probe, Role},
    reconcile::memory::Memory,
    support::{clock::Now, text::printable},
    value::Format,
};

const MAX_LISTED: usize = 16;

pub fn row(finding: &Finding, facts: &Facts<'_>, memory: &Memory, now: Now) -> TargetStatus {
    let (target, pods) = (&finding.target, &facts.snapshot.pods);
    let (earlier, is_in_sync) =
        (facts.snapshot.row_of(target), finding.state == TargetState::InSync);
    let listed =
        |all: &[String]| all.iter().take(MAX_LISTED).map(|it| printable(it, 300)).collect();
    let generation_id = match &finding.stale_value {
        Some(held) => memory.generation_of(target.format, held),
        None => facts.published().filter(|_| is_in_sync).map(|answer| answer.generation.clone()),
    };
    let is_pointed_back = |earlier: &TargetStatus| {
        generation_id.as_ref().is_some_and(|id| {
            earlier.generation_id.as_ref() != Some(id) && facts.plan.evidence.ids.contains(id)
        })
    };
    let leads_to = match &finding.probe {
        Some(Probe::OtherDatabase(second)) => Some(second.clone()),
        // If this reconcile did not dial the copy's string, keep what an earlier dial found.
        None if !is_in_sync => {
            earlier.filter(|it| !is_pointed_back(it)).and_then(|it| it.leads_to.clone())
        }
        _ => None,
    };
    let is_unchanged = |earlier: &&TargetStatus| {
        earlier.state == finding.state && (!is_in_sync || earlier.generation_id == generation_id)
    };
    let since = finding.back_off.as_ref().map(|back_off| back_off.since);
    let since = since.or_else(|| earlier.filter(is_unchanged)?.since).unwrap_or(now.stamp());
    TargetStatus {
        name: target.label.clone(),
        state: finding.state,
        since: Some(since),
        retry_at: finding.back_off.as_ref().map(|back_off| back_off.until.stamp()),
        kept: finding.is_kept,
        own: matches!(target.role, Role::OperatorStatus | Role::OperatorConfigMap)
            || matches!(target.format, Format::InitialCluster | Format::MemberMap),
        missing: listed(&finding.missing),
        extra: listed(&finding.extra),
        pods: if pods.loading {
            earlier.and_then(|earlier| earlier.pods)
        } else {
            Some(PodJudge::new(facts).count(pods.mounting(&target.place)))
                .filter(|it| it.mounting > 0)
        },
        message: finding.message.clone().or_else(|| leads_to.as_ref().map(ToString::to_string)),
        generation_id,
        leads_to,
    }
}
