//! What discovery decides: which ConnectionSyncs to create, update and delete. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{
    api::{
        ConnectionSync, ConnectionSyncSpec, DATABASE_LABEL, Mode, SourceSpec, annotation_of,
        default_database_name, name_of, namespace_of,
    },
    kubernetes::cache::ObjectKey,
    model::Cluster,
    value::Format,
};

/// Marks a discovered object, and records what discovery last put in it. A field that
/// differs from the record was edited by a person, and is left alone.
const DISCOVERED: &str = "hallsync.dev/discovered";
/// An object whose record has another version is left alone, as a hand-written one is.
const RECORD_VERSION: u32 = 1;
const DEFAULT_HALL: &str = "default";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discovered {
    version: u32,
    database: String,
    hall: String,
    mode: Mode,
}

impl Discovered {
    /// `None` while a new cluster has no string to take its database's name from.
    pub fn from_cluster(namespace: &str, cluster: &Cluster, mode: Mode) -> Option<Self> {
        let description =
            || Format::ClusterFile.parse(cluster.status.text.as_deref()?).ok()?.value.description;
        let labelled = cluster.labels.get(DATABASE_LABEL).filter(|name| !name.is_empty()).cloned();
        Some(Self {
            version: RECORD_VERSION,
            database: labelled
                .or_else(|| Some(default_database_name(namespace, &description()?)))?,
            hall: cluster.hall.clone().unwrap_or_else(|| DEFAULT_HALL.to_owned()),
            mode,
        })
    }

    /// A person's copy of a discovered object has another name than its cluster, and is their own.
    fn recorded_in(sync: &ConnectionSync) -> Option<Self> {
        let record: Self = serde_json::from_str(annotation_of(&sync.metadata, DISCOVERED)?).ok()?;
        (record.version == RECORD_VERSION
            && sync.spec.unreadable.is_none()
            && sync.spec.source.cluster() == Some(name_of(sync)))
        .then_some(record)
    }

    fn spec(&self, cluster: &str) -> ConnectionSyncSpec {
        let source = SourceSpec::for_cluster(cluster);
        ConnectionSyncSpec::new(&self.database, &self.hall, self.mode, source)
    }

    fn metadata(&self, name: &str) -> Json {
        json!({"name": name, "annotations": {DISCOVERED: json!(self).to_string()}})
    }

    /// The patch that moves the unedited fields to `wanted`, if any would change. An edited field
    /// keeps its old record, so it stays a person's even if discovery comes to agree with them.
    fn patch_towards(&self, wanted: &Self, sync: &ConnectionSync) -> Option<Json> {
        let (mut record, mut spec) = (self.clone(), json!({}));
        if sync.spec.database == self.database {
            record.database.clone_from(&wanted.database);
            spec["database"] = json!(wanted.database);
        }
        if sync.spec.hall == self.hall {
            record.hall.clone_from(&wanted.hall);
            spec["hall"] = json!(wanted.hall);
        }
        if sync.spec.mode == self.mode {
            record.mode = wanted.mode;
            spec["mode"] = json!(wanted.mode);
        }
        (record != *self).then(|| json!({"metadata": record.metadata(name_of(sync)), "spec": spec}))
    }
}

/// The ConnectionSync that each FoundationDBCluster should have, if that can be told yet.
pub type WantedSyncs = BTreeMap<ObjectKey, Option<Discovered>>;

/// What to do, by namespace and name.
pub type Steps<'a> = BTreeMap<(&'a str, &'a str), DiscoveryStep<'a>>;

pub enum DiscoveryStep<'a> {
    Create(Json),
    Update(&'a ConnectionSync, Json),
    Delete(&'a ConnectionSync),
    /// Nothing covers the cluster, and this controller cannot change that.
    Uncovered(String),
}

pub fn plan<'a>(
    found: &'a WantedSyncs,
    syncs: &'a [Rc<ConnectionSync>],
    serves: impl Fn(&str) -> bool,
) -> Steps<'a> {
    let wanted: BTreeMap<(&str, &str), _> = (found.iter())
        .map(|(key, wanted)| ((&*key.namespace, &*key.name), wanted.as_ref()))
        .collect();
    let (mut discovered, mut by_hand) = (BTreeMap::new(), BTreeSet::new());
    for sync in syncs {
        let namespace = namespace_of(sync);
        match Discovered::recorded_in(sync) {
            Some(record) => discovered.extend([((namespace, name_of(sync)), (&**sync, record))]),
            None => by_hand.extend(sync.spec.source.cluster().map(|name| (namespace, name))),
        }
    }

    let mut steps = Steps::new();
    for (&key, &(sync, ref record)) in &discovered {
        // A hand-written object replaces the discovered one, which might otherwise go on repairing
        // a hall that its owner has set to Observe.
        let step = match wanted.get(&key).filter(|_| !by_hand.contains(&key)) {
            None if serves(&record.hall) && sync.spec == record.spec(key.1) => {
                Some(DiscoveryStep::Delete(sync))
            }
            Some(Some(wanted)) if serves(&wanted.hall) => {
                record.patch_towards(wanted, sync).map(|patch| DiscoveryStep::Update(sync, patch))
            }
            _ => None,
        };
        steps.extend(step.map(|step| (key, step)));
    }
    for (key, wanted) in wanted {
        let is_covered = discovered.contains_key(&key) || by_hand.contains(&key);
        if let Some(wanted) = wanted.filter(|_| !is_covered) {
            let is_taken = syncs.iter().any(|sync| (namespace_of(sync), name_of(sync)) == key);
            steps.insert(key, cover(key.1, wanted, is_taken, serves(&wanted.hall)));
        }
    }
    steps
}

fn cover(
    name: &str,
    wanted: &Discovered,
    is_taken: bool,
    is_served: bool,
) -> DiscoveryStep<'static> {
    if is_taken {
        DiscoveryStep::Uncovered("a ConnectionSync for something else has its name".to_owned())
    } else if is_served {
        DiscoveryStep::Create(json!({
            "apiVersion": "hallsync.dev/v1alpha1",
            "kind": "ConnectionSync",
            "metadata": wanted.metadata(name),
            "spec": wanted.spec(name),
        }))
    } else {
        DiscoveryStep::Uncovered(format!(
            "no controller has discovered it for its hall, {:?}",
            wanted.hall
        ))
    }
}
