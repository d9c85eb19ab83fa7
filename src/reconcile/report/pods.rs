//! What the selected pods' reports add up to.

use std::collections::BTreeMap;

use super::{facts::Facts, mounts::Judge};
use crate::{
    api::{PodStatus, PodsStatus},
    model::{Delivery, Pod, PodReport, Snapshot},
    reconcile::memory::Memory,
    support::{
        clock::{Now, Tick},
        text::printable,
    },
    value::{Footprint, Format},
};

const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct Tally {
    pub status: Option<PodsStatus>,
    /// When the next lagging pod's grace runs out.
    pub grace_ends_at: Option<Tick>,
}

pub fn tally(facts: &Facts<'_>, memory: &mut Memory, now: Now) -> Tally {
    let (snapshot, answer) = (facts.snapshot, facts.published());
    let before = snapshot.status().and_then(|status| status.pods.as_ref());
    if snapshot.pods.loading {
        return Tally { status: before.cloned(), grace_ends_at: None };
    }
    if snapshot.cluster.is_none() && snapshot.sync.spec.pods.is_empty() {
        return Tally::default();
    }
    let grace = snapshot.sync.spec.pod_grace_period();
    let mut status = PodsStatus::default();
    let mut grace_ends_at = None;
    let mut lagging = BTreeMap::new();
    let mut judge = Judge::new(answer);

    for pod in snapshot.pods.selected() {
        status.total += 1;
        let delivery = delivery(snapshot, pod);
        if status.never_refresh.len() < MAX_NAMED
            && delivery.is_some_and(|(how, _)| how != Delivery::Volume)
        {
            status.never_refresh.push(PodStatus {
                name: name(pod),
                message: cause(delivery),
                ..PodStatus::default()
            });
        }
        let (Some(report), Some(_)) = (&pod.report, answer) else {
            status.not_monitored += i32::from(pod.report.is_none());
            continue;
        };
        if judge.is_current(pod) == Some(true) {
            status.in_sync += 1;
            continue;
        }

        let key = (pod.namespace.clone(), pod.name.clone());
        let since = memory.lagging_pods.get(&key).copied().unwrap_or(now);
        lagging.insert(key, since);
        // Status carries a stale pod over a restart, which must not start its grace again.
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
            let row = stale_row(pod, report, delivery, &facts.plan.footprint, memory);
            status.stale_pods.push(PodStatus { since, ..row });
        }
    }
    if answer.is_some() {
        memory.lagging_pods = lagging;
    }
    Tally { status: Some(status), grace_ends_at }
}

fn name(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

fn is_named(row: &PodStatus, pod: &Pod) -> bool {
    row.name.split_once('/') == Some((&pod.namespace, &pod.name))
}

/// The worst way in which the pod takes one of the hall's copies, and that copy's label.
fn delivery<'a>(snapshot: &'a Snapshot, pod: &Pod) -> Option<(Delivery, &'a str)> {
    let ways = snapshot.targets.iter().flat_map(|target| {
        pod.deliveries_of(&target.place).map(|delivery| (delivery, target.label.as_str()))
    });
    ways.max()
}

fn stale_row(
    pod: &Pod,
    report: &PodReport,
    delivery: Option<(Delivery, &str)>,
    footprint: &Footprint,
    memory: &Memory,
) -> PodStatus {
    let (generation_id, message) = match report {
        PodReport::Problem(problem) => {
            (None, format!("its monitor reports: {}", printable(&unquoted(problem), 200)))
        }
        PodReport::Holds(text) => {
            let format = Format::detect(text);
            match format.parse(text) {
                // Its file may be any file, and what looks like a generation ID a password.
                Ok(parsed)
                    if format == Format::ClusterFile
                        && !footprint.owns(format, &parsed.value, None) =>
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

/// The monitors of 0.1.0 quote a file that does not parse, and pods are not rolled with the controller.
fn unquoted(problem: &str) -> String {
    match problem.find('`').zip(problem.rfind('`')) {
        Some((from, to)) if problem[from..to].contains(char::is_alphanumeric) => {
            format!("{}…{}", &problem[..from], &problem[to + 1..])
        }
        _ => problem.to_owned(),
    }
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
        None => {
            "its file has not followed the database; check that it and its directory are writable"
                .to_owned()
        }
    }
}
