//! An index that finds the copies which a pod uses, without scanning every subscriber for each pod.

use std::collections::HashMap;

use super::{
    pods::{Pod, Use},
    snapshot::{Snapshot, Target},
};
use crate::api::Delivery;

/// A hall's copies, by the namespace and name of their objects.
pub struct CopiesByName<'a>(HashMap<(&'a str, &'a str), Vec<&'a Target>>);

impl<'a> CopiesByName<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut copies = HashMap::<_, Vec<&Target>>::new();
        for target in &snapshot.targets {
            copies.entry((&*target.place.namespace, &*target.place.name)).or_default().push(target);
        }
        Self(copies)
    }

    /// Each copy that the pod mounts or reads into its environment, and how it is delivered.
    pub fn used_by(&self, pod: &'a Pod) -> impl Iterator<Item = (Delivery, &'a Target)> {
        pod.uses.iter().flat_map(|used| self.taken_in(pod, used).map(|copy| (used.delivery, copy)))
    }

    /// The copies that one volume or environment variable of the pod refers to.
    pub fn taken_in(&self, pod: &'a Pod, used: &'a Use) -> impl Iterator<Item = &'a Target> {
        let named = self.0.get(&(&*pod.namespace, &*used.name)).into_iter().flatten();
        named.copied().filter(|copy| used.is_of(&copy.place))
    }
}
