//! Kubernetes objects, cut down to what a reconcile decides on.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    api::{ConnectionSync, Selector, TargetSpec, namespace_of},
    support::clock::Timestamp,
};

/// Pass this in place of a namespace's name to mean every namespace.
pub const ALL_NAMESPACES: &str = "";
/// The key of the cluster file in the operator's ConfigMap.
pub const OPERATOR_KEY: &str = "cluster-file";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The object changed, appeared or vanished since it was read.
    #[error("it changed since it was read")]
    Conflict,
    #[error("hallsync lacks the right to {verb} {resource} in namespace {namespace}")]
    Forbidden { verb: &'static str, resource: String, namespace: String },
    /// hallsync itself will not make this write.
    #[error("{0}")]
    Refused(String),
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Failed(String),
}

/// The result of reading an object. `Ok(None)` means that it does not exist.
pub type Read<T> = Result<Option<Rc<T>>, ApiError>;

/// A resourceVersion that makes a patch conditional. `""` and `"0"` do not, so they cannot be one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(Rc<str>);

impl Version {
    pub fn new(text: &str) -> Option<Self> {
        (!matches!(text, "" | "0")).then(|| Self(text.into()))
    }

    pub fn of(sync: &ConnectionSync) -> Option<Self> {
        Self::new(sync.metadata.resource_version.as_deref()?)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cluster,
    ConfigMap,
    Secret,
}

impl Kind {
    pub fn kubectl_name(self) -> &'static str {
        match self {
            Self::Cluster => "fdb",
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
        }
    }
}

/// Where a copy lives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// `None` for a FoundationDBCluster's status, and for a ConfigMap that is one copy as a whole.
    pub key: Option<String>,
}

impl Place {
    pub fn new(kind: Kind, namespace: &str, name: &str, key: Option<&str>) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into(), key: key.map(Into::into) }
    }

    pub fn of_target(spec: &TargetSpec, home: &str) -> Option<Self> {
        let (kind, named) = match (&spec.config_map, &spec.secret) {
            (Some(named), _) => (Kind::ConfigMap, named),
            (None, secret) => (Kind::Secret, secret.as_ref()?),
        };
        let namespace = named.namespace.as_deref().unwrap_or(home);
        Some(Self::new(kind, namespace, &named.name, named.key.as_deref()))
    }

    pub fn listed_by(sync: &ConnectionSync) -> impl Iterator<Item = Self> {
        sync.spec.targets.iter().filter_map(|spec| Self::of_target(spec, namespace_of(sync)))
    }

    /// Whether writing one changes the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let keys = self.key.as_ref().zip(other.key.as_ref());
        self.is_in_object_of(other) && keys.is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub fn is_in_object_of(&self, other: &Self) -> bool {
        (self.kind, &self.namespace, &self.name) == (other.kind, &other.namespace, &other.name)
    }

    /// `kind/namespace/name:key`.
    pub fn full_label(&self) -> String {
        self.label("")
    }

    /// `kind/name:key`, with the namespace unless that is `home`.
    pub fn label(&self, home: &str) -> String {
        let (namespace, slash) =
            if self.namespace == home { ("", "") } else { (&*self.namespace, "/") };
        let (colon, key) = self.key.as_deref().map_or(("", ""), |key| (":", key));
        [self.kind.kubectl_name(), "/", namespace, slash, &self.name, colon, key].concat()
    }
}

/// A copy's value as it was read, with the metadata that decides whether and how to write it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub version: Version,
    pub uid: Option<Rc<str>>,
    /// `None` when the object lacks the key. A whole ConfigMap reads as `key=value` lines.
    pub text: Option<Rc<str>>,
    /// The keys of a ConfigMap that is one copy as a whole.
    pub keys: Vec<String>,
    /// The field manager that wrote the copy last.
    pub writer: Option<String>,
    /// The copy has not changed after this time, by the API server's clock.
    pub written_at: Option<Timestamp>,
    /// The index of hallsync's entry in the object's `managedFields`, if that entry owns any key.
    pub our_managed_fields_index: Option<usize>,
    /// The object has no `managedFields` at all, as when it was created empty.
    pub is_untracked: bool,
    pub allow_from: Option<String>,
    /// The object's annotations `hallsync.dev/replaced`, `adopted`, `repairs` and `kept-for`.
    pub replaced: Option<Rc<str>>,
    pub adopted: Option<Rc<str>>,
    pub repairs: Option<Rc<str>>,
    pub claims: Option<Rc<str>>,
    pub immutable: bool,
    pub owned_by_operator: bool,
}

impl Entry {
    pub fn new(version: Version, text: Option<Rc<str>>) -> Self {
        Self {
            version,
            uid: None,
            text,
            keys: Vec::new(),
            writer: None,
            written_at: None,
            allow_from: None,
            our_managed_fields_index: None,
            is_untracked: false,
            replaced: None,
            adopted: None,
            repairs: None,
            claims: None,
            immutable: false,
            owned_by_operator: false,
        }
    }
}

/// A ConfigMap that asks to subscribe. Whether it may is still to be decided.
pub struct LabelledConfigMap {
    pub place: Place,
    pub entry: Rc<Entry>,
    pub namespace_labels: Rc<BTreeMap<String, String>>,
}

/// Why a FoundationDBCluster's hall must be left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterHold {
    Skipped,
    BeingDeleted,
    BeingCreated,
    KeyPinned,
}

/// A FoundationDBCluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// `status.connectionString`.
    pub status: Rc<Entry>,
    pub hold: Option<ClusterHold>,
    pub running_version: Option<String>,
    pub seed: Option<String>,
    /// The names that its ConfigMap may have: operator v1 honours a custom suffix, and v2 does not.
    pub config_maps: Vec<String>,
    pub pods: Selector,
    pub hall: Option<String>,
    pub labels: BTreeMap<String, String>,
}

/// Another ConnectionSync.
#[derive(Clone, Debug)]
pub struct Peer {
    pub sync: Rc<ConnectionSync>,
    /// The other Kubernetes cluster that it is in, if any.
    pub remote: Option<Rc<str>>,
    /// The controller's flags name this peer's namespace as another hall's.
    pub is_named: bool,
    /// For one in another cluster: the namespace here that its namespace corresponds to.
    pub linked_to: Option<Rc<str>>,
}

impl Peer {
    /// Linking two clusters is consent for the halls of corresponding namespaces to lead each other.
    pub fn is_linked_to(&self, sync: &ConnectionSync) -> bool {
        self.linked_to.as_deref() == Some(namespace_of(sync))
    }

    pub fn is_neighbour_of(&self, sync: &ConnectionSync) -> bool {
        self.remote.is_none() && namespace_of(&self.sync) == namespace_of(sync)
    }
}
