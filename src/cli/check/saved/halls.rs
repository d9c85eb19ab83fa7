//! Putting each FoundationDBCluster of a dump together with its ConfigMaps and pods.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use anyhow::ensure;

use super::object::{DumpedKind, DumpedObject};
use crate::{
    cli::check::{attribution::may_hold_a_string, found_hall::FoundHall, inventory::Inventory},
    kubernetes::{
        PodObject,
        wire::{ClusterObject, DataObject},
    },
    model::ApiError,
};

/// Bounds memory: auditing a FoundationDBCluster takes some kilobytes, however small it is in the
/// file.
const MAX_CLUSTERS: usize = 50_000;

/// The halls in one dump. Every ConfigMap and pod is also offered to `inventory`, which keeps those
/// that may be an application's copy.
pub fn found_halls(
    objects: &[DumpedObject],
    file: Option<&str>,
    inventory: &mut Inventory,
) -> anyhow::Result<Vec<FoundHall>> {
    let all = |kind| objects.iter().filter(move |object| object.kind == Some(kind));
    let mut clusters = BTreeMap::new();
    for cluster in all(DumpedKind::FoundationDBCluster) {
        ensure!(
            clusters.insert((&*cluster.namespace, &*cluster.name), cluster).is_none(),
            "{cluster} is in it twice; give each Kubernetes cluster its own --from-file"
        );
        ensure!(
            clusters.len() <= MAX_CLUSTERS,
            "it is over the limit of {MAX_CLUSTERS} FoundationDBClusters"
        );
    }
    let mut config_maps = HashMap::<_, Vec<_>>::new();
    for object in all(DumpedKind::ConfigMap) {
        config_maps.entry((&*object.namespace, &*object.name)).or_default().push(object);
    }

    let mut found_halls = Vec::new();
    for ((namespace, name), object) in clusters {
        // `check` does not report who wrote the status last.
        let last_writer = None;
        let cluster = object.parse::<ClusterObject>()?.into_cluster(last_writer)?;
        let mut found_hall = FoundHall::of_cluster(file, namespace, name, cluster);
        for (place, entry) in found_hall.config_maps() {
            for object in config_maps.get(&(namespace, &*place.name)).into_iter().flatten() {
                let found = object.parse::<DataObject>()?.entry(place.kind, place.key.as_deref());
                if let (Ok(Some(earlier)), Ok(found)) = (&*entry, &found) {
                    ensure!(earlier.text == found.text, "{object} is in it twice, with two values");
                }
                *entry = found.map(Rc::new).map(Some);
            }
        }
        // The operator's ConfigMap has two possible names. If the dump has neither, it may have been
        // saved without ConfigMaps, so the copy is unknown and not Missing.
        if found_hall.config_maps().all(|(_, entry)| *entry == Ok(None))
            && let Some((_, entry)) = found_hall.config_maps().next()
        {
            *entry = Err(ApiError::Failed("it is not in the file".to_owned()));
        }
        found_halls.push(found_hall);
    }
    for object in all(DumpedKind::ConfigMap) {
        inventory.add_config_map(file, &object.parse()?, &may_hold_a_string);
    }
    let by_label = by_rarest_label(&found_halls);
    for object in all(DumpedKind::Pod) {
        let pod = object.parse()?;
        inventory.add_pod(file, &pod, &may_hold_a_string);
        add_pod(&mut found_halls, &by_label, &object.namespace, &pod);
    }
    Ok(found_halls)
}

/// A namespace, and a label's key and value.
type Label = (String, String, String);

fn add_pod(
    found_halls: &mut [FoundHall],
    by_label: &HashMap<Label, Vec<usize>>,
    namespace: &str,
    pod: &PodObject,
) {
    let Some(labels) = &pod.metadata.labels else { return };
    let Some(slim) = pod.slim(&namespace.into()).map(Rc::new) else { return };
    for (key, value) in labels {
        let label = (namespace.to_owned(), key.clone(), value.clone());
        for &index in by_label.get(&label).into_iter().flatten() {
            if let FoundHall { cluster: Some(cluster), pods: Ok(pods), .. } =
                &mut found_halls[index]
                && cluster.pods.matches(labels)
            {
                pods.push(slim.clone());
            }
        }
    }
}

/// Indexes each hall by the rarest label that its pods must have, so that a pod need not be matched
/// against every hall.
fn by_rarest_label(found_halls: &[FoundHall]) -> HashMap<Label, Vec<usize>> {
    let labels = |found_hall: &FoundHall| -> Vec<Label> {
        let wanted =
            found_hall.cluster.iter().flat_map(|cluster| cluster.pods.match_labels.clone());
        wanted.map(|(key, value)| (found_hall.namespace().to_owned(), key, value)).collect()
    };
    let mut counts = HashMap::<Label, usize>::new();
    found_halls.iter().flat_map(labels).for_each(|label| *counts.entry(label).or_default() += 1);
    let mut by_label = HashMap::<Label, Vec<usize>>::new();
    for (index, found_hall) in found_halls.iter().enumerate() {
        if let Some(rarest) = labels(found_hall).into_iter().min_by_key(|label| counts.get(label)) {
            by_label.entry(rarest).or_default().push(index);
        }
    }
    by_label
}
