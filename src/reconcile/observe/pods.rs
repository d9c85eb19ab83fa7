//! The pods that count for a hall.

use std::{collections::BTreeSet, rc::Rc};

use crate::{
    api::annotation,
    model::{ALL_NAMESPACES, ApiError, Kind, Kubernetes, Pod, PodFilter, Pods, Snapshot, Target},
};

pub fn of_database(kubernetes: &impl Kubernetes, snapshot: &Snapshot) -> Pods {
    let mut pods = Pods::default();
    if let Some(cluster) = snapshot.found_cluster() {
        let filter = PodFilter::Labelled(cluster.pods.clone());
        pods.of_database = accept(&mut pods, kubernetes.pods(snapshot.namespace(), &filter));
    }
    pods
}

/// Those of the database, those that mount a copy, and the clients that the spec selects.
pub fn all(kubernetes: &impl Kubernetes, snapshot: &Snapshot) -> Pods {
    let mut pods = of_database(kubernetes, snapshot);
    // Whoever consented for a copy has consented for the pods that mount it.
    let is_mountable = |target: &&Rc<Target>| {
        target.place.kind != Kind::Cluster && target.consents_to(snapshot.namespace())
    };
    for target in snapshot.targets.iter().filter(is_mountable) {
        // One watch serves all subscribers, which may be in a thousand namespaces.
        let place = &target.place;
        let scope = if target.is_subscriber() { ALL_NAMESPACES } else { &place.namespace };
        let listed = kubernetes.pods(scope, &PodFilter::Mounting(place.clone()));
        let mounting = accept(&mut pods, listed);
        pods.mounting.insert(place.clone(), mounting);
    }
    if snapshot.sync.spec.pods.is_empty() {
        return pods;
    }
    let key = |pod: &Rc<Pod>| (pod.namespace.clone(), pod.name.clone());
    let mut seen: BTreeSet<_> = pods.of_database.iter().map(key).collect();
    for spec in &snapshot.sync.spec.pods {
        let namespace = spec.namespace.as_deref().unwrap_or(snapshot.namespace());
        let filter = PodFilter::Labelled(spec.selector.clone());
        let selected = accept(&mut pods, kubernetes.pods(namespace, &filter));
        let counts = |pod: &Rc<Pod>| may_see(snapshot, pod) && seen.insert(key(pod));
        pods.of_clients.extend(selected.into_iter().filter(counts));
    }
    pods
}

fn may_see(snapshot: &Snapshot, pod: &Pod) -> bool {
    let home = snapshot.namespace();
    let is_shared_with_pod = |target: &Rc<Target>| {
        target.consents_to(home) && pod.deliveries_of(&target.place).next().is_some()
    };
    *pod.namespace == *home
        || annotation::allows(pod.allow_from.as_deref(), home)
        || snapshot.targets.iter().any(is_shared_with_pod)
}

fn accept(pods: &mut Pods, listed: Result<Option<Vec<Rc<Pod>>>, ApiError>) -> Vec<Rc<Pod>> {
    match listed {
        Ok(Some(listed)) => return listed,
        Ok(None) => pods.loading = true,
        Err(error) if pods.errors.contains(&error) => {}
        Err(error) => pods.errors.push(error),
    }
    Vec::new()
}
