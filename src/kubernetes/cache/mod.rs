//! Caches of what the ConnectionSyncs use, each fed by one watch per kind and namespace.
//!
//! A worker holds a [`Handle`] on everything that its last reconcile read. An entry lasts as long as a
//! handle on it, and a watch as long as an entry that it feeds.

mod namespace;
mod object;
mod pods;
mod reflector;
mod subscribers;

use std::{any::Any, rc::Rc};

pub use namespace::ObjectCache;
pub use object::{CachedObject, Update};
pub use pods::{PodCache, pod_news};
pub use reflector::{Change, Index, ObjectKey, Reflector};
pub use subscribers::SubscriberCache;

use crate::{
    kubernetes::client::ApiServer,
    model::{ALL_NAMESPACES, Cluster, Entry, Kind},
    support::task::Shared,
};

pub type Handle = Rc<dyn Any>;

pub struct Caches {
    api: ApiServer,
    clusters: Shared<String, ObjectCache<Cluster>>,
    config_maps: Shared<String, ObjectCache<Entry>>,
    secrets: Shared<String, ObjectCache<Entry>>,
    pods: Shared<String, PodCache>,
    subscribers: Shared<(), SubscriberCache>,
}

impl Caches {
    pub fn new(api: ApiServer) -> Self {
        Self {
            api,
            clusters: Shared::default(),
            config_maps: Shared::default(),
            secrets: Shared::default(),
            pods: Shared::default(),
            subscribers: Shared::default(),
        }
    }

    pub fn clusters(&self, namespace: &String) -> Rc<ObjectCache<Cluster>> {
        self.clusters.get_or_make(namespace, || ObjectCache::of_clusters(&self.api, namespace))
    }

    /// Secrets are never listed or watched: hallsync has rights to them by name only.
    pub fn entries(&self, kind: Kind, namespace: &String) -> Rc<ObjectCache<Entry>> {
        match kind {
            Kind::Secret => self.secrets.get_or_make(namespace, ObjectCache::unwatched),
            _ => self
                .config_maps
                .get_or_make(namespace, || ObjectCache::of_config_maps(&self.api, namespace)),
        }
    }

    /// Subscribers need a watch of all pods, which then serves every namespace. Without it, each
    /// namespace has its own watch, for which a Role is enough.
    pub fn pods(&self, namespace: &str) -> Rc<PodCache> {
        let everywhere = self.subscribers.get(&()).map(|subscribers| subscribers.pods.clone());
        let everywhere = everywhere.filter(|pods| pods.is_usable() == Ok(true));
        everywhere.unwrap_or_else(|| self.watch_pods(namespace))
    }

    fn watch_pods(&self, namespace: &str) -> Rc<PodCache> {
        self.pods.get_or_make(&namespace.to_owned(), || PodCache::start(&self.api, namespace))
    }

    pub fn subscribers(&self) -> Rc<SubscriberCache> {
        let start = || SubscriberCache::start(&self.api, self.watch_pods(ALL_NAMESPACES));
        self.subscribers.get_or_make(&(), start)
    }

    /// Whether every watch has ended its first list, or failed and left its work to live reads.
    pub fn are_settled(&self) -> bool {
        self.clusters.values().iter().all(|cache| cache.is_settled())
            && self.config_maps.values().iter().all(|cache| cache.is_settled())
            && self.pods.values().iter().all(|cache| cache.is_usable() != Ok(false))
    }
}
