//! Putting each FoundationDBCluster of a dump together with its ConfigMaps and pods.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use anyhow::ensure;

use super::object::{Kind, Object};
use crate::{
    cli::check::{
        inventory::{Inventory, holds_a_string},
        subject::Subject,
    },
    kubernetes::{
        PodObject,
        wire::{Bundle, ClusterObject},
    },
    model::ApiError,
};

/// Judging one takes some kilobytes, however little of it is in the file.
const MAX_CLUSTERS: usize = 50_000;

/// Whatever else holds a string goes into `inventory`.
pub fn subjects(
    objects: &[Object],
    file: Option<&str>,
    inventory: &mut Inventory,
) -> anyhow::Result<Vec<Subject>> {
    let all = |kind| objects.iter().filter(move |object| object.kind == Some(kind));
    let mut clusters = BTreeMap::new();
    for cluster in all(Kind::FoundationDBCluster) {
        ensure!(
            clusters.insert((&*cluster.namespace, &*cluster.name), cluster).is_none(),
            "{cluster} is in it twice; give each Kubernetes cluster its own --from-file"
        );
        ensure!(
            clusters.len() <= MAX_CLUSTERS,
            "it is over the limit of {MAX_CLUSTERS} FoundationDBClusters"
        );
    }
    let config_maps: HashMap<_, _> =
        all(Kind::ConfigMap).map(|object| ((&*object.namespace, &*object.name), object)).collect();

    let mut subjects = Vec::new();
    for ((namespace, name), object) in clusters {
        let cluster = object.parse::<ClusterObject>()?.into_cluster(None)?;
        let mut subject = Subject::of_cluster(file, namespace, name, cluster);
        for (place, entry) in subject.config_maps() {
            if let Some(found) = config_maps.get(&(namespace, &*place.name)) {
                let found = found.parse::<Bundle>()?.entry(place.kind, place.key.as_deref());
                *entry = found.map(Rc::new).map(Some);
            }
        }
        if subject.config_maps().all(|(_, entry)| *entry == Ok(None))
            && let Some((_, entry)) = subject.config_maps().next()
        {
            *entry = Err(ApiError::Failed("it is not in the file".to_owned()));
        }
        subjects.push(subject);
    }
    for object in all(Kind::ConfigMap).filter(|object| object.may_hold_a_string()) {
        inventory.add_config_map(file, &object.parse()?, &holds_a_string);
    }
    let by_label = by_rarest_label(&subjects);
    for object in all(Kind::Pod) {
        let pod = object.parse()?;
        inventory.add_pod(file, &pod, &holds_a_string);
        add_pod(&mut subjects, &by_label, &object.namespace, &pod);
    }
    Ok(subjects)
}

/// A namespace, and a label's key and value.
type Label = (String, String, String);

fn add_pod(
    subjects: &mut [Subject],
    by_label: &HashMap<Label, Vec<usize>>,
    namespace: &str,
    pod: &PodObject,
) {
    let Some(labels) = &pod.metadata.labels else { return };
    let Some(slim) = pod.slim(&namespace.into()).map(Rc::new) else { return };
    for (key, value) in labels {
        let label = (namespace.to_owned(), key.clone(), value.clone());
        for &index in by_label.get(&label).into_iter().flatten() {
            if let Subject { cluster: Some(cluster), pods: Ok(pods), .. } = &mut subjects[index]
                && cluster.pods.matches(labels)
            {
                pods.push(slim.clone());
            }
        }
    }
}

/// Files each subject under one label that its pods must have, so that no pod is tried against all.
fn by_rarest_label(subjects: &[Subject]) -> HashMap<Label, Vec<usize>> {
    let labels = |subject: &Subject| -> Vec<Label> {
        let wanted = subject.cluster.iter().flat_map(|cluster| cluster.pods.match_labels.clone());
        wanted.map(|(key, value)| (subject.namespace().to_owned(), key, value)).collect()
    };
    let mut counts = HashMap::<Label, usize>::new();
    subjects.iter().flat_map(labels).for_each(|label| *counts.entry(label).or_default() += 1);
    let mut by_label = HashMap::<Label, Vec<usize>>::new();
    for (index, subject) in subjects.iter().enumerate() {
        if let Some(rarest) = labels(subject).into_iter().min_by_key(|label| counts.get(label)) {
            by_label.entry(rarest).or_default().push(index);
        }
    }
    by_label
}
