//! The FoundationDBClusters, ConfigMaps or Secrets in use in one namespace. Others are not stored.

use std::rc::Rc;

use futures::Stream;
use kube::{
    Resource,
    runtime::watcher::{Config, Event},
};

use super::{
    object::{Cacheable, CachedObject, Update},
    reflector::{Cause, ObjectKey, Reflector},
};
use crate::{
    kubernetes::{
        client::{ApiServer, Collection},
        watch::watch,
        wire::{ClusterObject, MetadataOnly},
    },
    model::{ApiError, Cluster, Entry, Freshness, Place, Read},
    reconcile::schedule::Triggers,
    support::task::{Shared, Task},
};

pub struct ObjectCache<T: Clone + 'static> {
    /// By object name. A `Shared` map holds its values weakly, so an entry lasts while it is used.
    in_use: Rc<Shared<String, ByDataKey<T>>>,
    reflector: Rc<Reflector<Update<T>>>,
    watch: Option<Task>,
}

/// One ConfigMap may hold several copies, each under its own key.
type ByDataKey<T> = Shared<Option<String>, CachedObject<T>>;

/// A cached object. The watch that keeps it current runs for as long as this is held.
pub struct Watched<T: Clone + 'static> {
    pub object: Rc<CachedObject<T>>,
    /// Keeps the object's entry in `in_use` alive.
    _siblings: Rc<ByDataKey<T>>,
    cache: Rc<ObjectCache<T>>,
}

impl<T: Cacheable + Clone> Watched<T> {
    /// From now on, a change to the object posts to `triggers`.
    pub async fn read(
        &self,
        triggers: &Rc<Triggers>,
        freshness: Freshness,
        fetch: impl Future<Output = Read<T>>,
    ) -> Read<T> {
        self.object.listeners.add(triggers);
        self.object.read(freshness, self.cache.reflector.is_current(), fetch).await
    }
}

impl ObjectCache<Cluster> {
    pub fn of_clusters(api: &ApiServer, namespace: &str) -> Self {
        let events = watch(api, Collection::CLUSTERS, Some(namespace), Config::default());
        Self::watching(namespace, events, |object: ClusterObject| {
            object.into_cluster(None).map_or(Update::Gone, |cluster| Update::Is(Rc::new(cluster)))
        })
    }
}

impl ObjectCache<Entry> {
    /// Only metadata is watched, so the data of unrelated ConfigMaps never even arrives.
    pub fn of_config_maps(api: &ApiServer, namespace: &str) -> Self {
        let events = watch(api, Collection::CONFIG_MAPS, Some(namespace), Config::default());
        Self::watching(namespace, events, |object: MetadataOnly| {
            Update::HasVersion(object.metadata.resource_version.unwrap_or_default())
        })
    }
}

impl<T: Cacheable + Clone> ObjectCache<T> {
    pub fn unwatched() -> Self {
        Self { in_use: Rc::default(), reflector: Rc::default(), watch: None }
    }

    fn watching<K: Resource + 'static>(
        namespace: &str,
        events: impl Stream<Item = Result<Event<K>, ApiError>> + Unpin + 'static,
        slim: fn(K) -> Update<T>,
    ) -> Self {
        let (cache, namespace) = (Self::unwatched(), namespace.to_owned());
        let (in_use, reflector) = (cache.in_use.clone(), cache.reflector.clone());
        let watch = Task::spawn(async move {
            let pass_on = |name: &str| {
                for object in in_use.get(name).iter().flat_map(|keys| keys.values()) {
                    let stored = reflector.get(&ObjectKey::new(&namespace, name));
                    object.update(stored.unwrap_or(Update::Gone));
                }
            };
            let slim = |key: &ObjectKey, object, _| in_use.get(&*key.name).map(|_| slim(object));
            // An object that came into use during a list may be missing from the store. Calling it
            // gone only makes the next reconcile read it again.
            let following = reflector.follow(events, slim, |cause, changes| match cause {
                Cause::FirstList | Cause::Relist => {
                    in_use.keys().iter().for_each(|name| pass_on(name));
                }
                _ => changes.iter().for_each(|change| pass_on(&change.key.name)),
            });
            following.await;
        });
        Self { watch: Some(watch), ..cache }
    }

    pub fn at(self: Rc<Self>, place: &Place) -> Watched<T> {
        let siblings = self.in_use.get_or_make(&place.name, Shared::default);
        let object = siblings.get_or_make(&place.key, CachedObject::default);
        Watched { object, _siblings: siblings, cache: self }
    }

    /// Whether the first list has ended or failed, so that waiting longer would bring nothing.
    pub fn is_settled(&self) -> bool {
        self.watch.is_none() || self.reflector.is_settled()
    }
}
