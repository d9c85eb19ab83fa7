//! Building `status.pods` from the reports of the selected pods.

use std::collections::BTreeMap;

use super::{
    facts::Facts,
    mounts::{PodJudge, PodState},
};
use crate::{
    api::{Delivery, PodStatus, PodsStatus},
    model::{Pod, PodReport},
    reconcile::memory::Memory,
    support::{
        clock::{Now, Tick},
        text::printable,
    },
    value::{Evidence, Format},
};

const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct PodTally {
    pub status: Option<PodsStatus>,
    /// When the next lagging pod's grace runs out.
    pub grace_ends_at: Option<Tick>,
}

pub fn tally(facts: &Facts<'_>, memory: &mut Memory, now: Now) -> PodTally {
    let (snapshot, answer) = (facts.snapshot, facts.published());
    let before = snapshot.status().and_then(|status| status.pods.as_ref());
    if snapshot.pods.loading {
        return PodTally { status: before.cloned(), grace_ends_at: None };
    }
    if snapshot.cluster.is_none() && snapshot.sync.spec.pods.is_empty() {
        return PodTally::default();
    }
    let grace = snapshot.sync.spec.pod_grace_period();
    let mut status = PodsStatus::default();
    let mut grace_ends_at = None;
    let mut lagging = BTreeMap::new();
    let mut judge = PodJudge::new(facts);

    for (index, pod) in snapshot.pods.selected().enumerate() {
        status.total += 1;
        // The pod's use of a copy that is least likely to be refreshed, and that copy's label.
        let delivery = judge.copies().used_by(pod).map(|(how, copy)| (how, &*copy.label)).max();
        if status.never_refresh.len() < MAX_NAMED
            && delivery.is_some_and(|(how, _)| how > Delivery::Volume)
        {
            status.never_refresh.push(PodStatus {
                name: name(pod),
                message: cause(delivery),
                ..PodStatus::default()
            });
        }
        if answer.is_none() {
            status.not_monitored += i32::from(pod.reports.is_empty());
            continue;
        }
        // A client that takes one of our copies may have a file from it that no monitor watches.
        // In any other selected pod, one of the reported files has to be this database's.
        let must_report_ours = index < snapshot.pods.of_database.len() || delivery.is_none();
        let report = match (judge.state_of(pod), pod.reports.first()) {
            (PodState::Current(_), _) => {
                status.in_sync += 1;
                continue;
            }
            (PodState::Behind(report), _) => report,
            (PodState::Unknown, Some(other)) if must_report_ours => &other.content,
            (PodState::Unknown, _) => {
                status.not_monitored += 1;
                continue;
            }
        };

        let key = (pod.namespace.clone(), pod.name.clone());
        let since = memory.lagging_pods.get(&key).copied().unwrap_or(now);
        lagging.insert(key, since);
        // A pod that status already lists as stale gets no new grace period when the controller
        // restarts.
        let listed =
            before.into_iter().flat_map(|pods| &pods.stale_pods).find(|row| is_named(row, pod));
        if listed.is_none() && now.tick < since.tick + grace {
            status.lagging += 1;
            grace_ends_at = grace_ends_at.into_iter().chain([since.tick + grace]).min();
            continue;
        }
        status.stale += 1;
        if status.stale_pods.len() < MAX_NAMED {
            let since = listed.and_then(|row| row.since).or(Some(since.stamp()));
            let row = stale_row(pod, report, delivery, &facts.plan.evidence, memory);
            status.stale_pods.push(PodStatus { since, ..row });
        }
    }
    if answer.is_some() {
        memory.lagging_pods = lagging;
    }
    PodTally { status: Some(status), grace_ends_at }
}

fn name(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

fn is_named(row: &PodStatus, pod: &Pod) -> bool {
    row.name.split_once('/') == Some((&pod.namespace, &pod.name))
}

fn stale_row(
    pod: &Pod,
    report: &PodReport,
    delivery: Option<(Delivery, &str)>,
    evidence: &Evidence,
    memory: &Memory,
) -> PodStatus {
    let (generation_id, message) = match report {
        PodReport::Problem(problem) => {
            (None, format!("its monitor reports: {}", printable(problem, 200)))
        }
        PodReport::Holds(text) => {
            let format = Format::detect(text);
            match format.parse(text) {
                // The file may be unrelated, and what parses as a generation ID may be a password,
                // so quote none of it.
                Ok(parsed)
                    if format == Format::ClusterFile
                        && !evidence.has_description_of(&parsed.value) =>
                {
                    (None, "its file names another database".to_owned())
                }
                Ok(parsed) => (memory.generation_of(format, &parsed.value), cause(delivery)),
                Err(_) => (None, "its report does not parse".to_owned()),
            }
        }
    };
    PodStatus { name: name(pod), generation_id, since: None, message }
}

fn cause(delivery: Option<(Delivery, &str)>) -> String {
    match delivery {
        Some((Delivery::SubPath, copy)) => format!(
            "it mounts {copy} by subPath, which never refreshes; restart it, and mount the whole volume"
        ),
        Some((Delivery::Environment, copy)) => format!(
            "it takes {copy} as an environment variable, which never refreshes; restart it, and mount a volume"
        ),
        Some((Delivery::Volume, copy)) => format!(
            "it mounts {copy}, which is read-only and follows only when the kubelet refreshes it; \
             keep a writable file with `hallsync monitor --seed`"
        ),
        Some((Delivery::InitContainer, _)) | None => {
            "its file has not followed the database; check that it and its directory are writable"
                .to_owned()
        }
    }
}
