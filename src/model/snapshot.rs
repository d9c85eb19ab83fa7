//! A hall's copies with their resourceVersions, as they stood before the database was asked.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    claim::Claim,
    context::Freshness,
    objects::{ApiError, Cluster, Entry, Kind, Peer, Place, Read},
    pods::Pod,
    write::by_key,
};
use crate::{
    api::{
        ConnectionSync, ConnectionSyncStatus, FIELD_MANAGER, TargetSpec, annotation, namespace_of,
    },
    value::Format,
};

pub struct Snapshot {
    pub sync: Rc<ConnectionSync>,
    /// `Live` when a person has asked for this reconcile.
    pub freshness: Freshness,
    /// `None` when the spec names no FoundationDBCluster.
    pub cluster: Option<Read<Cluster>>,
    /// The operator's status first, then its ConfigMap, then the listed targets, then the subscribers.
    pub targets: Vec<Rc<Target>>,
    /// Whether the subscribers are among them yet.
    pub has_subscribers: Result<bool, ApiError>,
    pub pods: Pods,
    /// The other halls of this database that this one may see.
    pub halls: Vec<Peer>,
}

/// One copy.
pub struct Target {
    pub place: Place,
    pub label: String,
    pub role: Role,
    pub format: Format,
    pub found: Read<Entry>,
    /// The other ConnectionSyncs that list it, and that it lets in.
    pub claims: Vec<Claim>,
    /// Other ConnectionSyncs may keep it that this controller cannot tell from their specs.
    pub is_shared_out_of_sight: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    OperatorStatus,
    OperatorConfigMap,
    Listed { index: usize, adopt: bool },
    Subscriber,
}

#[derive(Default)]
pub struct Pods {
    pub of_database: Vec<Rc<Pod>>,
    pub of_clients: Vec<Rc<Pod>>,
    /// Those that mount each copy, whether or not they are selected.
    pub mounting: BTreeMap<Place, Vec<Rc<Pod>>>,
    pub loading: bool,
    pub errors: Vec<ApiError>,
}

impl Snapshot {
    pub fn namespace(&self) -> &str {
        namespace_of(&self.sync)
    }

    pub fn status(&self) -> Option<&ConnectionSyncStatus> {
        self.sync.status.as_ref()
    }

    pub fn is_requested(&self) -> bool {
        self.freshness == Freshness::Live
    }

    pub fn found_cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()?.as_ref().ok()?.as_deref()
    }

    pub fn operators_copies(&self) -> impl Iterator<Item = &Rc<Target>> {
        self.targets.iter().filter(|target| target.is_operators())
    }

    pub fn spec_of(&self, target: &Target) -> Option<&TargetSpec> {
        let Role::Listed { index, .. } = target.role else { return None };
        self.sync.spec.targets.get(index)
    }

    /// The description in the operator's status, or else in the ConfigMap that is built from it.
    pub fn own_description(&self) -> Option<String> {
        self.operators_copies()
            .find_map(|copy| Format::ClusterFile.parse(copy.text()?).ok()?.value.description)
    }

    pub fn pinned_identity(&self) -> Option<&str> {
        self.status()?.identity.as_deref().filter(|identity| !identity.is_empty())
    }

    /// A person's choice overrides the pin.
    pub fn expected_identity(&self) -> Option<&str> {
        let chosen = Some(self.sync.spec.identity.as_str()).filter(|identity| !identity.is_empty());
        chosen.or_else(|| self.pinned_identity())
    }
}

impl Target {
    pub fn new(place: Place, home: &str, role: Role, format: Format, found: Read<Entry>) -> Self {
        let (label, claims) = (place.label(home), Vec::new());
        Self { place, label, role, format, found, claims, is_shared_out_of_sight: false }
    }

    pub fn entry(&self) -> Option<&Rc<Entry>> {
        self.found.as_ref().ok()?.as_ref()
    }

    pub fn text(&self) -> Option<&Rc<str>> {
        self.entry()?.text.as_ref()
    }

    pub fn is_operators(&self) -> bool {
        matches!(self.role, Role::OperatorStatus | Role::OperatorConfigMap)
    }

    pub fn is_subscriber(&self) -> bool {
        self.role == Role::Subscriber
    }

    /// The namespace is the trust boundary, and a Secret is guarded even within it.
    pub fn consents_to(&self, home: &str) -> bool {
        (self.place.kind != Kind::Secret && self.place.namespace == home)
            || annotation::allows(self.entry().and_then(|entry| entry.allow_from.as_deref()), home)
    }

    /// What its last repair replaced, unless someone else has written it since.
    pub fn last_replaced(&self) -> Option<String> {
        let entry = self.entry().filter(|entry| entry.writer.as_deref() == Some(FIELD_MANAGER))?;
        by_key(entry.replaced.as_deref()).remove(self.place.key.as_deref()?)
    }

    /// The claim that its last writer left in `hallsync.dev/kept-for`.
    pub fn recorded_claim(&self) -> Option<Claim> {
        by_key(self.entry()?.claims.as_deref())
            .remove(self.place.key.as_deref().unwrap_or_default())
    }
}

impl Pods {
    /// Those that Ready depends on.
    pub fn selected(&self) -> impl Iterator<Item = &Rc<Pod>> {
        self.of_database.iter().chain(&self.of_clients)
    }

    pub fn mounting(&self, place: &Place) -> &[Rc<Pod>] {
        self.mounting.get(place).map_or(&[], Vec::as_slice)
    }
}
