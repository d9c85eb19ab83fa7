//! Finding the pods that a hall's status covers.

use std::{collections::BTreeSet, rc::Rc};

use crate::{
    api::annotation,
    model::{
        ALL_NAMESPACES, ApiError, CopiesByName, Kind, Kubernetes, Pod, PodFilter, Pods, Snapshot,
        Target,
    },
};

pub fn of_database(kubernetes: &impl Kubernetes, snapshot: &Snapshot) -> Pods {
    let mut pods = Pods::default();
    if let Some(cluster) = snapshot.found_cluster() {
        let filter = PodFilter::Labelled(cluster.pods.clone());
        pods.of_database = accept(&mut pods, kubernetes.pods(snapshot.namespace(), &filter));
    }
    pods
}

/// The database's pods, the pods that use a copy, and the clients that the spec selects.
pub fn all(kubernetes: &impl Kubernetes, snapshot: &Snapshot) -> Pods {
    let mut pods = of_database(kubernetes, snapshot);
    let key = |pod: &Rc<Pod>| (pod.namespace.clone(), pod.name.clone());
    let mut seen: BTreeSet<_> = pods.of_database.iter().map(key).collect();
    // A copy's consent also lets the hall see the pods that use it.
    let is_usable = |target: &&Rc<Target>| {
        target.place.kind != Kind::Cluster && target.consents_to(snapshot.namespace())
    };
    for target in snapshot.targets.iter().filter(is_usable) {
        // One watch serves all subscribers, which may be in a thousand namespaces.
        let place = &target.place;
        let scope = if target.is_subscriber() { ALL_NAMESPACES } else { &place.namespace };
        let using = accept(&mut pods, kubernetes.pods(scope, &PodFilter::Using(place.clone())));
        let mounting = using.iter().filter(|pod| pod.mounts(place));
        let taking_once = using
            .iter()
            .filter(|pod| pod.takes_once(place).next().is_some() && !seen.contains(&key(pod)));
        for (by_copy, found) in [
            (&mut pods.mounting, mounting.cloned().collect::<Vec<_>>()),
            (&mut pods.taking_once, taking_once.cloned().collect()),
        ] {
            by_copy.extend((!found.is_empty()).then(|| (place.clone(), found)));
        }
    }
    if snapshot.sync.spec.pods.is_empty() {
        return pods;
    }
    let copies = CopiesByName::of(snapshot);
    for spec in &snapshot.sync.spec.pods {
        let namespace = spec.namespace.as_deref().unwrap_or(snapshot.namespace());
        let filter = PodFilter::Labelled(spec.selector.clone());
        let selected = accept(&mut pods, kubernetes.pods(namespace, &filter));
        let counts =
            |pod: &Rc<Pod>| may_see(snapshot.namespace(), &copies, pod) && seen.insert(key(pod));
        pods.of_clients.extend(selected.into_iter().filter(counts));
    }
    pods
}

/// A pod in another namespace counts only if it consents, or uses a copy that does.
fn may_see(home: &str, copies: &CopiesByName<'_>, pod: &Pod) -> bool {
    *pod.namespace == *home
        || annotation::allows(pod.allow_from.as_deref(), home)
        || copies.used_by(pod).any(|(_, copy)| copy.consents_to(home))
}

/// Returns the listed pods, or else notes in `pods` why there are none.
fn accept(pods: &mut Pods, listed: Result<Option<Vec<Rc<Pod>>>, ApiError>) -> Vec<Rc<Pod>> {
    match listed {
        Ok(Some(listed)) => return listed,
        Ok(None) => pods.loading = true,
        Err(error) if pods.errors.contains(&error) => {}
        Err(error) => pods.errors.push(error),
    }
    Vec::new()
}
