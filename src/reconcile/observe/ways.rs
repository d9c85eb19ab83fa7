//! Ways in: the strings that may still lead to the database, in the order that they are tried.

use std::{collections::BTreeMap, rc::Rc};

use super::peers;
use crate::{
    api::name_of,
    model::{Origin, Pod, PodReport, Snapshot, Way},
    reconcile::memory::Memory,
    value::DatabaseKind,
};

const MAX_WAYS: usize = 32;
const MAX_FROM_PODS: usize = 4;

/// The way that worked last, unless another database is expected by now.
pub fn remembered(snapshot: &Snapshot, memory: &Memory) -> Option<Way> {
    let still_expected = memory.answer()?.has_identity(snapshot.expected_identity()?);
    memory.first_seen.as_ref().filter(|_| still_expected).map(|first_seen| first_seen.way.clone())
}

/// Every way in, in order. A dial presents the hall's credentials, so a way must have been named by
/// the hall's owner or reported by its database. Client pods and listed targets are not used,
/// because anyone might have written them.
pub fn all(
    snapshot: &Snapshot,
    database_pods: &[Rc<Pod>],
    memory: &Memory,
    failures: u32,
) -> Vec<Way> {
    let mut ways = Ways::new(snapshot.sync.spec.source.kind());
    if let Some(way) = remembered(snapshot, memory) {
        ways.list.push(way);
    }
    let verified = snapshot.status().and_then(|status| status.connection_string.as_deref());
    if let Some(text) = verified.filter(|_| snapshot.pinned_identity().is_some()) {
        ways.add(&Origin::LastVerified, text);
    }
    for copy in snapshot.operators_copies() {
        ways.add(&Origin::Copy(copy.label.clone()), copy.text().map_or("", |text| text));
    }
    ways.add_pod_reports(database_pods, failures);
    let clusters_seed = snapshot.found_cluster().and_then(|cluster| cluster.seed.as_ref());
    let seeds = snapshot.sync.spec.source.seeds().iter().chain(clusters_seed);
    let own: Vec<_> = ways.list.iter().map(|way| way.text.clone()).collect();
    for peer in &snapshot.halls {
        let (sync, expected) = (&snapshot.sync, snapshot.expected_identity());
        let may_lead = |text: &&str| {
            let own = own.iter().map(|it| &**it).chain(seeds.clone().map(String::as_str));
            peers::may_lead(sync, expected, peer, text)
                || (expected.is_none() && peers::may_introduce(sync, own, peer, &snapshot.halls))
        };
        let text = peer.sync.status.as_ref().and_then(|status| status.connection_string.as_deref());
        if let Some(text) = text.filter(may_lead) {
            let (hall, object) = (peer.sync.spec.hall.clone(), name_of(&peer.sync).to_owned());
            let is_neighbour = peer.is_neighbour_of(&snapshot.sync);
            ways.add(&Origin::Hall { hall, object, is_neighbour }, text);
        }
    }
    ways.ending_with_seeds(seeds)
}

/// A few distinct reported strings, commonest first, each with a pod that reports it. Each failed
/// reconcile moves on to the next few, so that all are tried in the end.
fn pod_reports(pods: &[Rc<Pod>], failures: u32) -> Vec<(&Rc<str>, &Rc<str>)> {
    let mut reporters = BTreeMap::<&Rc<str>, (usize, &Rc<str>)>::new();
    for pod in pods {
        for report in &pod.reports {
            if let PodReport::Holds(text) = &report.content {
                reporters.entry(text).or_insert((0, &pod.name)).0 += 1;
            }
        }
    }
    let mut reports: Vec<_> = reporters.into_iter().collect();
    reports.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    if reports.len() > MAX_FROM_PODS {
        let start = (failures as usize).wrapping_mul(MAX_FROM_PODS) % reports.len();
        reports.rotate_left(start);
    }
    reports.into_iter().take(MAX_FROM_PODS).map(|(text, (_, pod))| (text, pod)).collect()
}

/// Distinct ways in, in the order in which they were added.
pub struct Ways {
    kind: DatabaseKind,
    list: Vec<Way>,
}

impl Ways {
    pub fn new(kind: DatabaseKind) -> Self {
        Self { kind, list: Vec::new() }
    }

    pub fn add_pod_reports(&mut self, database_pods: &[Rc<Pod>], failures: u32) {
        for (text, pod) in pod_reports(database_pods, failures) {
            self.add(&Origin::Pod(pod.clone()), text);
        }
    }

    pub fn ending_with_seeds<'a>(mut self, seeds: impl Iterator<Item = &'a String>) -> Vec<Way> {
        let seeds: Vec<_> = seeds.collect();
        // Make room for the seeds, so that the limit never drops one that a person has just added.
        self.list.truncate(MAX_WAYS.saturating_sub(seeds.len()));
        for (index, seed) in seeds.into_iter().enumerate() {
            self.add(&Origin::Seed(index), seed);
        }
        self.list
    }

    pub fn add(&mut self, origin: &Origin, text: &str) {
        if self.has(text) {
            return;
        }
        let texts = match self.kind.format().parse(text) {
            Ok(parsed) => self.kind.ways_in(parsed),
            // Keep a seed that does not parse, so that status can tell its author why it failed.
            Err(_) if matches!(origin, Origin::Seed(_)) => vec![text.to_owned()],
            Err(_) => Vec::new(),
        };
        for text in texts {
            if !self.has(&text) {
                self.list.push(Way { origin: origin.clone(), text: text.into() });
            }
        }
    }

    fn has(&self, text: &str) -> bool {
        self.list.iter().any(|way| *way.text == *text)
    }
}
