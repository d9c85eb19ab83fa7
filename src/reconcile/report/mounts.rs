//! Whether a pod's files hold the database's answer, and the counts of the pods that mount a copy.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::facts::Facts;
use crate::{
    api::MountingPods,
    model::{CopiesByName, FileReport, Pod, PodReport},
    support::clock::Tick,
    value::{Answer, CopyText, DatabaseKind, DoubtKind, Evidence, Format, Verdict, judge},
};

pub enum PodState<'a> {
    /// The pod's files have held the answer since this time.
    Current(Tick),
    /// One of the pod's files does not hold the answer. This is that file's report.
    Behind(&'a PodReport),
    /// There is no answer, or no report that concerns this database.
    Unknown,
}

/// The verdict on a file from its content alone, without knowing where the file comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FileContent {
    Current,
    Outdated,
    /// Unreadable, or a string with our description and nothing else of ours.
    PerhapsOurs,
    AnotherDatabase,
}

/// Judges pods by those of their reports that concern this hall's database or copies.
pub struct PodJudge<'a> {
    facts: Facts<'a>,
    copies: OnceCell<CopiesByName<'a>>,
    /// A thousand pods hold two or three strings between them, so each is judged once.
    contents: BTreeMap<Rc<str>, FileContent>,
}

impl<'a> PodJudge<'a> {
    pub fn new(facts: &Facts<'a>) -> Self {
        Self { facts: *facts, copies: OnceCell::new(), contents: BTreeMap::new() }
    }

    pub fn copies(&self) -> &CopiesByName<'a> {
        self.copies.get_or_init(|| CopiesByName::of(self.facts.snapshot))
    }

    pub fn state_of(&mut self, pod: &'a Pod) -> PodState<'a> {
        let Some(answer) = self.facts.published() else { return PodState::Unknown };
        let (mut current_since, mut doubtful) = (None, None);
        for report in &pod.reports {
            match (self.content_of(report, answer), &report.source) {
                (FileContent::Current, _) => {
                    current_since = current_since.max(Some(report.first_seen));
                }
                (FileContent::Outdated, _) => return PodState::Behind(&report.content),
                // Whatever is in a file that comes from one of our copies, it should be the answer.
                (_, Some(source)) if self.copies().taken_in(pod, source).next().is_some() => {
                    return PodState::Behind(&report.content);
                }
                (FileContent::PerhapsOurs, None) => doubtful = Some(&report.content),
                _ => {}
            }
        }
        // If the pod has a current file, assume that a doubtful file beside it is another
        // database's.
        let state = current_since.map(PodState::Current).or(doubtful.map(PodState::Behind));
        state.unwrap_or(PodState::Unknown)
    }

    fn content_of(&mut self, report: &FileReport, answer: &Answer) -> FileContent {
        let PodReport::Holds(text) = &report.content else { return FileContent::PerhapsOurs };
        let evidence = &self.facts.plan.evidence;
        *self.contents.entry(text.clone()).or_insert_with(|| classify(text, answer, evidence))
    }

    pub fn count(&mut self, pods: impl IntoIterator<Item = &'a Rc<Pod>>) -> MountingPods {
        let mut counts = MountingPods::default();
        for pod in pods {
            counts.mounting += 1;
            *match self.state_of(pod) {
                PodState::Current(_) => &mut counts.current,
                PodState::Behind(_) => &mut counts.behind,
                PodState::Unknown => &mut counts.unknown,
            } += 1;
        }
        counts
    }
}

fn classify(text: &str, answer: &Answer, evidence: &Evidence) -> FileContent {
    let format = match (answer.kind, Format::detect(text)) {
        (DatabaseKind::Etcd, Format::ClusterFile) => Format::Endpoints,
        (DatabaseKind::Etcd, format) | (_, format @ Format::ClusterFile) => format,
        (DatabaseKind::FoundationDb, _) => return FileContent::AnotherDatabase,
    };
    let mut evidence = evidence.clone();
    evidence.add_answer(answer);
    match judge(&CopyText::new(format, text), &evidence, Some(answer)).verdict {
        Verdict::InSync => FileContent::Current,
        Verdict::Foreign(doubt) => match (doubt.kind, answer.kind) {
            // Most etcd clusters use the same port, so a matching port does not suggest that it is
            // ours.
            (DoubtKind::Unrelated, _) | (DoubtKind::NoEvidence, DatabaseKind::Etcd) => {
                FileContent::AnotherDatabase
            }
            _ => FileContent::PerhapsOurs,
        },
        _ => FileContent::Outdated,
    }
}

/// The pods that mount a copy and that no selector picks, each once. `status.pods` counts the others.
pub fn unselected(facts: &Facts<'_>) -> MountingPods {
    let pods = &facts.snapshot.pods;
    let mut seen: BTreeSet<_> = pods.selected().map(|pod| (&pod.namespace, &pod.name)).collect();
    let all = pods.mounting.values().flatten();
    PodJudge::new(facts).count(all.filter(|pod| seen.insert((&pod.namespace, &pod.name))))
}

/// When the last pod came to hold the answer. `None` while one is behind, or if none reports.
pub fn last_arrival(facts: &Facts<'_>) -> Option<Tick> {
    let (pods, mut judge) = (&facts.snapshot.pods, PodJudge::new(facts));
    let all = pods.selected().chain(pods.mounting.values().flatten());
    all.filter(|_| !pods.loading).try_fold(None, |last, pod| match judge.state_of(pod) {
        PodState::Current(since) => Some(last.max(Some(since))),
        PodState::Behind(_) => None,
        PodState::Unknown => Some(last),
    })?
}
