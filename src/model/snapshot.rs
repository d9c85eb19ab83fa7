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
        ConnectionSync, ConnectionSyncStatus, StaleClient, TargetSpec, TargetStatus, annotation,
        namespace_of,
    },
    value::Format,
};

pub struct Snapshot {
    pub sync: Rc<ConnectionSync>,
    /// How old the snapshot's reads may be. The same limit applies to the hall's credentials.
    pub freshness: Freshness,
    /// A person has asked for this reconcile, with `hallsync.dev/check-now`.
    pub is_requested: bool,
    /// `None` when the spec names no FoundationDBCluster.
    pub cluster: Option<Read<Cluster>>,
    /// The operator's status first, then its ConfigMap, then the listed targets, then the subscribers.
    pub targets: Vec<Rc<Target>>,
    /// Whether `targets` includes the subscribers. `Ok(false)` while they are still being listed.
    pub has_subscribers: Result<bool, ApiError>,
    pub pods: Pods,
    /// The other halls of this database that this one may see.
    pub halls: Vec<Peer>,
    /// The clients whose cluster file the database last called wrong.
    pub stale_clients: Vec<StaleClient>,
    /// The controller runs with `--restart-pods`.
    pub may_restart_pods: bool,
}

/// One copy.
pub struct Target {
    pub place: Place,
    pub label: String,
    pub role: Role,
    pub format: Format,
    pub found: Read<Entry>,
    /// The claims of the other ConnectionSyncs that list or keep this copy, and have its consent.
    pub claims: Vec<Claim>,
    /// The copy may also be kept by a ConnectionSync that this controller cannot find from the
    /// specs: it is a subscriber, or is shared with a namespace that is not watched.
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
    /// The pods that mount each copy, whether or not a selector picks them.
    pub mounting: BTreeMap<Place, Vec<Rc<Pod>>>,
    /// The pods that take each copy once, as they start. The database's own are left out.
    pub taking_once: BTreeMap<Place, Vec<Rc<Pod>>>,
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

    /// What the last status said of a copy. It has no row for a subscriber that was in sync.
    pub fn row_of(&self, target: &Target) -> Option<&TargetStatus> {
        let status = self.status()?;
        let rows = if target.is_subscriber() {
            &status.subscribers.as_ref()?.behind
        } else {
            &status.targets
        };
        rows.iter().find(|row| row.name == target.label)
    }

    pub fn found_cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()?.as_ref().ok()?.as_deref()
    }

    pub fn operators_copies(&self) -> impl Iterator<Item = &Rc<Target>> {
        self.targets.iter().take_while(|target| target.is_operators())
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

    /// The identity that an answer must have: `spec.identity` if that is set, and otherwise the
    /// pin.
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

    /// Whether a ConnectionSync in the namespace `home` may write this copy. A copy in another
    /// namespace, and any Secret, must list `home` in its `allow-from` annotation.
    pub fn consents_to(&self, home: &str) -> bool {
        (self.place.kind != Kind::Secret && self.place.namespace == home)
            || annotation::allows(self.entry().and_then(|entry| entry.allow_from.as_deref()), home)
    }

    pub fn last_replaced(&self) -> Option<String> {
        by_key(self.entry()?.replaced.as_deref()).remove(self.place.key.as_deref()?)
    }

    /// The claim that its last writer left in `hallsync.dev/kept-for`.
    pub fn recorded_claim(&self) -> Option<Claim> {
        by_key(self.entry()?.claims.as_deref())
            .remove(self.place.key.as_deref().unwrap_or_default())
    }
}

impl Pods {
    /// The database's pods and those that `spec.pods` selects. Only these affect Ready.
    pub fn selected(&self) -> impl Iterator<Item = &Rc<Pod>> {
        self.of_database.iter().chain(&self.of_clients)
    }

    pub fn mounting(&self, place: &Place) -> &[Rc<Pod>] {
        self.mounting.get(place).map_or(&[], Vec::as_slice)
    }
}
