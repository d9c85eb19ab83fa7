//! Pods: what each reports, and which copies it takes in.

use std::{net::IpAddr, rc::Rc};

use super::objects::{Kind, Place};
use crate::{api::Selector, support::clock::Tick};

/// Which of a namespace's pods are wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodFilter {
    Labelled(Selector),
    Mounting(Place),
}

/// A pod that has not finished and is not being deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub namespace: Rc<str>,
    pub name: Rc<str>,
    /// Where a database server in it is reached.
    pub addresses: Box<[IpAddr]>,
    /// `None` when the pod has no monitor.
    pub report: Option<PodReport>,
    /// When that report was first seen.
    pub reported_at: Tick,
    /// Upstream's annotation, which says that the file changed but not to what.
    pub file_changed: Option<Box<str>>,
    /// The operator's hash of the ConfigMap that it last saw arrive in this pod.
    pub applied: Option<Box<str>>,
    pub allow_from: Option<Box<str>>,
    pub uses: Box<[Use]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodReport {
    Holds(Rc<str>),
    Problem(Rc<str>),
}

/// One way in which a pod takes in a ConfigMap or a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub kind: Kind,
    pub name: Box<str>,
    /// `None` for every key.
    pub key: Option<Box<str>>,
    pub delivery: Delivery,
}

/// In order of how likely each is to explain a stale pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delivery {
    Volume,
    Environment,
    SubPath,
}

impl Pod {
    /// Whether its kubelet keeps a file equal to that copy.
    pub fn mounts(&self, place: &Place) -> bool {
        self.deliveries_of(place).any(|how| how == Delivery::Volume)
    }

    pub fn deliveries_of(&self, place: &Place) -> impl Iterator<Item = Delivery> {
        let is_of_place = move |used: &&Use| {
            (used.kind, &*used.name, &*self.namespace)
                == (place.kind, &place.name, &place.namespace)
                && used
                    .key
                    .as_deref()
                    .zip(place.key.as_deref())
                    .is_none_or(|(used, key)| used == key)
        };
        self.uses.iter().filter(is_of_place).map(|used| used.delivery)
    }
}
