//! Objects as the API server sends them, with only the fields that hallsync reads, and their
//! conversion to the model's types.

use std::{borrow::Cow, collections::BTreeMap, fmt, rc::Rc};

use k8s_openapi::{
    ByteString,
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::{
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::Value as Json;

use super::managed_fields::{our_managed_fields_index, writer_of, written_at};
use crate::{
    api::{ConnectionSync, Selector, annotation, annotation_of, read_stored},
    model::{ApiError, Cluster, ClusterHold, Entry, Kind, Version},
    value::MAX_BYTES,
};

/// An object with a spec and a status, without its `managedFields`, which are most of its size.
#[derive(Clone, Debug, Deserialize)]
pub struct Trimmed<Spec, Status> {
    #[serde(default, deserialize_with = "trimmed_metadata")]
    pub metadata: ObjectMeta,
    pub spec: Option<Spec>,
    pub status: Option<Status>,
}

pub type MetadataOnly = Trimmed<IgnoredAny, IgnoredAny>;
/// A ConnectionSync with its spec and status still as JSON. Each is decoded separately, so that one
/// unreadable object does not fail a whole list.
pub type SyncObject = Trimmed<Json, Json>;
pub type ClusterObject = Trimmed<ClusterSpec, ClusterStatus>;

fn trimmed_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wanted {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let wanted = Wanted::deserialize(deserializer)?;
    let mut annotations = wanted.annotations;
    if let Some(annotations) = &mut annotations {
        annotations.retain(|key, _| annotation::is_read(key));
    }
    Ok(ObjectMeta {
        name: wanted.name,
        namespace: wanted.namespace,
        uid: wanted.uid,
        resource_version: wanted.resource_version,
        generation: wanted.generation,
        creation_timestamp: wanted.creation_timestamp,
        deletion_timestamp: wanted.deletion_timestamp,
        labels: wanted.labels,
        annotations: annotations.filter(|annotations| !annotations.is_empty()),
        owner_references: wanted.owner_references,
        ..ObjectMeta::default()
    })
}

/// The members of `kube::Resource`, for any object with `metadata`.
macro_rules! of_any_kind {
    () => {
        type DynamicType = ApiResource;
        type Scope = DynamicResourceScope;

        fn kind(resource: &ApiResource) -> Cow<'_, str> {
            resource.kind.as_str().into()
        }
        fn group(resource: &ApiResource) -> Cow<'_, str> {
            resource.group.as_str().into()
        }
        fn version(resource: &ApiResource) -> Cow<'_, str> {
            resource.version.as_str().into()
        }
        fn plural(resource: &ApiResource) -> Cow<'_, str> {
            resource.plural.as_str().into()
        }
        fn meta(&self) -> &ObjectMeta {
            &self.metadata
        }
        fn meta_mut(&mut self) -> &mut ObjectMeta {
            &mut self.metadata
        }
    };
}

impl<Spec, Status> kube::Resource for Trimmed<Spec, Status> {
    of_any_kind!();

    /// If neither spec nor status is read, ask the server for metadata only.
    fn metadata_api() -> bool {
        size_of::<Spec>() == 0 && size_of::<Status>() == 0
    }
}

pub fn version_of(metadata: &ObjectMeta) -> Result<Version, ApiError> {
    let version = metadata.resource_version.as_deref().and_then(Version::new);
    version.ok_or_else(|| ApiError::Failed("the object has no resourceVersion".to_owned()))
}

/// Cuts `text` to just over the parsers' limit, so that they still refuse an oversized value.
pub fn bounded(text: &str) -> Rc<str> {
    text[..text.ceil_char_boundary(MAX_BYTES + 1)].into()
}

impl From<SyncObject> for ConnectionSync {
    fn from(object: SyncObject) -> Self {
        let metadata = ObjectMeta { labels: None, owner_references: None, ..object.metadata };
        read_stored(metadata, &object.spec.unwrap_or_default(), object.status.as_ref())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterSpec {
    skip: bool,
    version: Option<String>,
    seed_connection_string: Option<String>,
    data_hall: Option<String>,
    data_center: Option<String>,
    #[serde(rename = "processGroupIDPrefix")]
    process_group_id_prefix: Option<String>,
    config_map: Option<ConfigMapTemplate>,
    labels: Option<LabelConfig>,
}

#[derive(Clone, Debug, Deserialize)]
struct ConfigMapTemplate {
    metadata: Option<Named>,
    data: Option<Pinned>,
}

#[derive(Clone, Debug, Deserialize)]
struct Pinned {
    #[serde(rename = "cluster-file")]
    cluster_file: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
struct Named {
    name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LabelConfig {
    match_labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    connection_string: String,
    configured: bool,
    running_version: Option<String>,
}

impl ClusterObject {
    pub fn into_cluster(self, writer: Option<String>) -> Result<Cluster, ApiError> {
        let (spec, status) = (self.spec.unwrap_or_default(), self.status.unwrap_or_default());
        let name = self.metadata.name.clone().unwrap_or_default();
        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        let template = spec.config_map.as_ref();
        let pins_key =
            template.and_then(|t| t.data.as_ref()).is_some_and(|data| data.cluster_file.is_some());
        let holds = [
            (self.metadata.deletion_timestamp.is_some(), ClusterHold::BeingDeleted),
            (spec.skip, ClusterHold::Skipped),
            (
                !status.configured || status.connection_string.trim().is_empty(),
                ClusterHold::BeingCreated,
            ),
            (pins_key, ClusterHold::KeyPinned),
        ];
        let suffix = filled(template.and_then(|t| t.metadata.as_ref()?.name.clone()))
            .filter(|s| s != "config");
        let suffixes = std::iter::once("config").chain(suffix.as_deref());
        let match_labels =
            spec.labels.and_then(|labels| labels.match_labels).filter(|labels| !labels.is_empty());
        let default_labels =
            || [("foundationdb.org/fdb-cluster-name".to_owned(), name.clone())].into();
        let entry =
            Entry::new(version_of(&self.metadata)?, Some(bounded(&status.connection_string)));
        Ok(Cluster {
            status: Rc::new(Entry { writer, ..entry }),
            hold: holds.into_iter().find_map(|(applies, hold)| applies.then_some(hold)),
            running_version: filled(status.running_version).or(filled(spec.version)),
            seed: filled(spec.seed_connection_string),
            config_maps: suffixes.map(|suffix| format!("{name}-{suffix}")).collect(),
            pods: Selector {
                match_labels: match_labels.unwrap_or_else(default_labels),
                ..Selector::default()
            },
            hall: [spec.data_hall, spec.data_center, spec.process_group_id_prefix]
                .into_iter()
                .find_map(filled),
            labels: self.metadata.labels.unwrap_or_default(),
        })
    }
}

/// A FoundationDBCluster with its `managedFields`, which show who wrote its connection string.
#[derive(Deserialize)]
pub struct FullCluster {
    metadata: ObjectMeta,
    spec: Option<ClusterSpec>,
    status: Option<ClusterStatus>,
}

impl FullCluster {
    pub fn into_cluster(self) -> Result<Cluster, ApiError> {
        let writer = writer_of(&self.metadata, "status", Some("connectionString"));
        Trimmed { metadata: self.metadata, spec: self.spec, status: self.status }
            .into_cluster(writer)
    }
}

/// A ConfigMap or a Secret.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataObject {
    pub metadata: ObjectMeta,
    data: Option<BTreeMap<String, String>>,
    binary_data: Option<BTreeMap<String, String>>,
    immutable: Option<bool>,
}

/// Shows none of its data, so that it cannot be logged.
impl fmt::Debug for DataObject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("DataObject").finish_non_exhaustive()
    }
}

impl kube::Resource for DataObject {
    of_any_kind!();
}

impl DataObject {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.data.iter().flat_map(BTreeMap::keys).map(String::as_str)
    }

    /// A ConfigMap's value, however long it is.
    pub fn whole_value(&self, key: &str) -> Option<&str> {
        self.data.as_ref()?.get(key).map(String::as_str)
    }

    pub fn entry(&self, kind: Kind, key: Option<&str>) -> Result<Entry, ApiError> {
        let data = || self.data.iter().flatten();
        let text = match key {
            None => Some(
                data()
                    .map(|(key, value)| format!("{key}={value:.100}"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            Some(key) if self.binary_data.as_ref().is_some_and(|data| data.contains_key(key)) => {
                Some("(binary data)".to_owned())
            }
            Some(key) => {
                self.data.as_ref().and_then(|data| data.get(key)).map(|value| match kind {
                    Kind::Secret => String::from_utf8_lossy(&decode(value)).into_owned(),
                    _ => value.clone(),
                })
            }
        };
        let mut owners = self.metadata.owner_references.iter().flatten();
        Ok(Entry {
            version: version_of(&self.metadata)?,
            uid: self.metadata.uid.as_deref().map(Into::into),
            text: text.as_deref().map(bounded),
            keys: data().filter(|_| key.is_none()).map(|(key, _)| key.clone()).collect(),
            writer: writer_of(&self.metadata, "data", key),
            written_at: written_at(&self.metadata, key),
            our_managed_fields_index: our_managed_fields_index(&self.metadata),
            is_untracked: self.metadata.managed_fields.as_ref().is_none_or(Vec::is_empty),
            adopted: annotation_of(&self.metadata, annotation::ADOPTED).map(Into::into),
            allow_from: annotation_of(&self.metadata, annotation::ALLOW_FROM).map(Into::into),
            replaced: annotation_of(&self.metadata, annotation::REPLACED).map(Into::into),
            repairs: annotation_of(&self.metadata, annotation::REPAIRS).map(Into::into),
            claims: annotation_of(&self.metadata, annotation::KEPT_FOR).map(Into::into),
            immutable: self.immutable == Some(true),
            owned_by_operator: kind == Kind::ConfigMap
                && owners.any(|owner| owner.kind == "FoundationDBCluster"),
        })
    }

    pub fn into_secret_data(self) -> BTreeMap<String, Vec<u8>> {
        self.data.into_iter().flatten().map(|(key, value)| (key, decode(&value))).collect()
    }
}

fn decode(base64: &str) -> Vec<u8> {
    serde_json::from_value::<ByteString>(base64.into())
        .map_or_else(|_| base64.into(), |bytes| bytes.0)
}
