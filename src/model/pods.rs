//! Pods: what their monitors report, and which copies they mount or read into their environment.

use std::{fmt, net::IpAddr, rc::Rc};

use serde::{Deserialize, Serialize};

use super::objects::{Kind, Place};
use crate::{
    api::{Delivery, Selector},
    support::clock::{Tick, Timestamp},
};

/// Which of a namespace's pods are wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodFilter {
    Labelled(Selector),
    Using(Place),
}

/// A pod that has not finished and is not being deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub namespace: Rc<str>,
    pub name: Rc<str>,
    /// The addresses at which a database server in this pod is reached.
    pub addresses: Box<[IpAddr]>,
    /// It shares those addresses with the other pods of its node.
    pub is_on_host_network: bool,
    /// One for each file that a monitor watches.
    pub reports: Box<[FileReport]>,
    /// fdb-kubernetes-monitor's annotation, which says that the file changed but not to what.
    pub file_changed: Option<Box<str>>,
    /// The operator's hash of the ConfigMap that it last saw arrive in this pod.
    pub applied: Option<Box<str>>,
    pub allow_from: Option<Box<str>>,
    pub uses: Box<[Use]>,
    /// Its workload, as kind/name.
    pub owner: Option<Box<str>>,
    /// Set if it has the label `hallsync.dev/restart`.
    pub restart: Option<Box<RestartRequest>>,
}

/// What must be known of a pod that asks to be restarted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RestartRequest {
    pub uid: Box<str>,
    pub created_at: Timestamp,
    pub is_ready: bool,
    /// The object that would replace the pod, or else why the pod must never be evicted.
    pub controller: Result<PodController, &'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodController {
    pub api_version: Box<str>,
    pub kind: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
}

/// The pods that one Deployment, StatefulSet or the like runs, or one pod that has no owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload<'a> {
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileReport {
    pub content: PodReport,
    /// The ConfigMap or Secret that the file comes from, where the pod's spec shows it.
    pub source: Option<Use>,
    /// When this controller first saw this content reported.
    pub first_seen: Tick,
}

/// What a monitor found in its file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodReport {
    #[serde(rename = "connectionString")]
    Holds(Rc<str>),
    #[serde(rename = "problem")]
    Problem(Rc<str>),
}

/// A pod's reference to a ConfigMap or a Secret, in a volume or an environment variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub kind: Kind,
    pub name: Box<str>,
    /// `None` for every key.
    pub key: Option<Box<str>>,
    pub delivery: Delivery,
    /// When the container took the value, for any delivery but a volume. `None` if it is not running.
    pub taken_at: Option<Timestamp>,
}

impl Pod {
    /// Whether the pod mounts the copy at `place` as a volume, which the kubelet keeps up to date.
    pub fn mounts(&self, place: &Place) -> bool {
        self.deliveries_of(place).any(|how| how == Delivery::Volume)
    }

    pub fn deliveries_of(&self, place: &Place) -> impl Iterator<Item = Delivery> {
        self.uses_of(place).map(|used| used.delivery)
    }

    /// The uses of the copy at `place` that never see a change of it. An init container's counts
    /// only if no other container uses the copy, since otherwise it merely prepares for that one.
    pub fn takes_once(&self, place: &Place) -> impl Iterator<Item = &Use> {
        let by_init_alone = self.deliveries_of(place).all(|how| how == Delivery::InitContainer);
        self.uses_of(place).filter(move |used| by_init_alone || used.delivery > Delivery::Volume)
    }

    fn uses_of(&self, place: &Place) -> impl Iterator<Item = &Use> {
        let here = self.uses.iter().filter(|_| *self.namespace == *place.namespace);
        here.filter(|used| used.is_of(place))
    }

    pub fn workload(&self) -> Workload<'_> {
        let owner = self.owner.as_deref().and_then(|owner| owner.split_once('/'));
        let (kind, name) = owner.unwrap_or(("Pod", &self.name));
        Workload { namespace: &self.namespace, kind, name }
    }
}

impl Use {
    /// Whether this refers to the copy at `place`. The caller must compare the namespaces.
    pub fn is_of(&self, place: &Place) -> bool {
        let keys = self.key.as_deref().zip(place.key.as_deref());
        (self.kind, &*self.name) == (place.kind, &place.name)
            && keys.is_none_or(|(used, key)| used == key)
    }
}
