//! Ways in: the strings that may still lead to the database, in the order that they are tried.

use std::{collections::BTreeMap, rc::Rc};

use super::peers;
use crate::{
    api::name_of,
    model::{Origin, Pod, PodReport, Snapshot, Way},
    reconcile::memory::Memory,
    value::Format,
};

const MAX_WAYS: usize = 32;
const MAX_FROM_PODS: usize = 4;

/// The way that worked last, unless another database is expected by now.
pub fn remembered(snapshot: &Snapshot, memory: &Memory) -> Option<Way> {
    let still_expected = memory.answer()?.has_identity(snapshot.expected_identity()?);
    memory.sighting.as_ref().filter(|_| still_expected).map(|sighting| sighting.way.clone())
}

/// A dial presents the hall's credentials, so each way was named by the hall's owner or reported by
/// its database. Client pods and listed targets are neither: anyone might have written them.
pub fn all(
    snapshot: &Snapshot,
    database_pods: &[Rc<Pod>],
    memory: &Memory,
    failures: u32,
) -> Vec<Way> {
    let mut ways = Ways { format: snapshot.sync.spec.source.format(), list: Vec::new() };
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
    for (text, pod) in pod_reports(database_pods, failures) {
        ways.add(&Origin::Pod(pod.clone()), text);
    }
    for peer in &snapshot.halls {
        let may_lead =
            |text: &&str| peers::may_lead(&snapshot.sync, snapshot.expected_identity(), peer, text);
        let text = peer.sync.status.as_ref().and_then(|status| status.connection_string.as_deref());
        if let Some(text) = text.filter(may_lead) {
            let (hall, object) = (peer.sync.spec.hall.clone(), name_of(&peer.sync).to_owned());
            let is_neighbour = peer.is_neighbour_of(&snapshot.sync);
            ways.add(&Origin::Hall { hall, object, is_neighbour }, text);
        }
    }
    let seeds = snapshot.sync.spec.source.seeds();
    let clusters_seed = snapshot.found_cluster().and_then(|cluster| cluster.seed.as_ref());
    // The bound must never cut off what a person has just added.
    ways.list.truncate(MAX_WAYS.saturating_sub(seeds.len() + 1));
    for (index, seed) in seeds.iter().chain(clusters_seed).enumerate() {
        ways.add(&Origin::Seed(index), seed);
    }
    ways.list
}

/// A few distinct reports, commonest first. Each failure moves on, so all get tried.
fn pod_reports(pods: &[Rc<Pod>], failures: u32) -> Vec<(&Rc<str>, &Rc<str>)> {
    let mut reporters = BTreeMap::<&Rc<str>, (usize, &Rc<str>)>::new();
    for pod in pods {
        if let Some(PodReport::Holds(text)) = &pod.report {
            reporters.entry(text).or_insert((0, &pod.name)).0 += 1;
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

struct Ways {
    format: Format,
    list: Vec<Way>,
}

impl Ways {
    fn add(&mut self, origin: &Origin, text: &str) {
        if self.has(text) {
            return;
        }
        let texts = match self.format.parse(text) {
            Ok(parsed) if self.format == Format::ClusterFile => vec![parsed.canonical],
            // Each member is asked apart, so that one of another cluster cannot hide the rest.
            Ok(parsed) => parsed.value.members.into_iter().collect(),
            // A person typed it, and deserves to read why it failed.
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
