//! The last mile: the pods that mount a copy.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::facts::Facts;
use crate::{
    api::{MountingPods, TargetState},
    model::{Action, Pod, PodReport},
    reconcile::memory::Memory,
    support::clock::Tick,
    value::{Answer, Format},
};

/// Compares pods' reports with the answer. A thousand pods hold two or three strings between them.
pub struct Judge<'a> {
    answer: Option<&'a Answer>,
    verdicts: BTreeMap<Rc<str>, bool>,
}

impl<'a> Judge<'a> {
    pub fn new(answer: Option<&'a Answer>) -> Self {
        Self { answer, verdicts: BTreeMap::new() }
    }

    /// `None` without a monitor, or without an answer.
    pub fn is_current(&mut self, pod: &Pod) -> Option<bool> {
        let answer = self.answer?;
        let PodReport::Holds(text) = pod.report.as_ref()? else { return Some(false) };
        Some(*self.verdicts.entry(text.clone()).or_insert_with(|| {
            let format = match Format::detect(text) {
                Format::ClusterFile if answer.description().is_none() => Format::Endpoints,
                format => format,
            };
            answer.is_held_in(format, text)
        }))
    }

    pub fn count<'p>(&mut self, pods: impl IntoIterator<Item = &'p Rc<Pod>>) -> MountingPods {
        let mut counts = MountingPods::default();
        for pod in pods {
            counts.mounting += 1;
            *match self.is_current(pod) {
                Some(true) => &mut counts.current,
                Some(false) => &mut counts.behind,
                None => &mut counts.unknown,
            } += 1;
        }
        counts
    }
}

/// Those that no selector picks, each once. `status.pods` counts the others.
pub fn unselected(facts: &Facts<'_>) -> MountingPods {
    let pods = &facts.snapshot.pods;
    let mut seen: BTreeSet<_> = pods.selected().map(|pod| (&pod.namespace, &pod.name)).collect();
    let all = pods.mounting.values().flatten();
    Judge::new(facts.published()).count(all.filter(|pod| seen.insert((&pod.namespace, &pod.name))))
}

/// When the last pod that reports came to hold the answer, once they all do.
pub fn last_arrival(facts: &Facts<'_>) -> Option<Tick> {
    let (pods, mut judge) = (&facts.snapshot.pods, Judge::new(facts.published()));
    let all = pods.selected().chain(pods.mounting.values().flatten());
    let mut reporting = all.filter(|pod| pod.report.is_some() && !pods.loading);
    reporting.try_fold(None, |last, pod| {
        judge.is_current(pod)?.then_some(last.max(Some(pod.reported_at)))
    })?
}

/// The pods that mount a copy which has changed and is now right, whoever wrote it. Where no copy
/// may be written, no pod is touched.
pub fn take_refreshable(facts: &Facts<'_>, memory: &mut Memory) -> Vec<Rc<Pod>> {
    let pods = &facts.snapshot.pods;
    if pods.loading || !matches!(facts.plan.action, Action::Write(_)) {
        return Vec::new();
    }
    let all = facts.outcome.findings.iter().chain(&facts.outcome.subscribers);
    let right = all.filter(|it| it.state == TargetState::InSync);
    let due = right.map(|it| &it.target.place).filter(|place| memory.unrefreshed.remove(place));
    due.flat_map(|place| pods.mounting(place)).cloned().collect()
}
