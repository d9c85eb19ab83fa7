//! The FoundationDBClusters, ConfigMaps or Secrets in use in one namespace.

use std::{cell::Cell, collections::HashSet, rc::Rc};

use futures::{Stream, StreamExt};
use kube::runtime::watcher::Config;

use super::object::{Cacheable, CachedObject, Update};
use crate::{
    kubernetes::{
        client::{ApiServer, Collection},
        watch::{Change, watch},
        wire::{ClusterObject, Lean, MetadataOnly},
    },
    model::{Cluster, Entry, Freshness, Place, Read},
    reconcile::schedule::Triggers,
    support::task::{Shared, Task},
};

pub struct ObjectCache<T> {
    index: Rc<Index<T>>,
    _watch: Option<Task>,
}

struct Index<T> {
    /// By object name, then by key.
    objects: Shared<String, Keys<T>>,
    health: Cell<Health>,
}

type Keys<T> = Shared<Option<String>, CachedObject<T>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Starting,
    Watching,
    NotWatching,
}

/// A cached object, and what keeps it current.
pub struct Watched<T> {
    pub object: Rc<CachedObject<T>>,
    _keys: Rc<Keys<T>>,
    cache: Rc<ObjectCache<T>>,
}

impl<T: Cacheable> Watched<T> {
    /// From now on, a change posts to `triggers`.
    pub async fn read(
        &self,
        triggers: &Rc<Triggers>,
        freshness: Freshness,
        fetch: impl Future<Output = Read<T>>,
    ) -> Read<T> {
        self.object.listeners.add(triggers);
        self.object.read(freshness, self.cache.index.health.get() == Health::Watching, fetch).await
    }
}

impl ObjectCache<Cluster> {
    pub fn of_clusters(api: &ApiServer, namespace: &str) -> Self {
        Self::fed_by(
            watch(api, Collection::CLUSTERS, Some(namespace), Config::default()),
            |object: ClusterObject| {
                object
                    .into_cluster(None)
                    .map_or(Update::Gone, |cluster| Update::Is(Rc::new(cluster)))
            },
        )
    }
}

impl ObjectCache<Entry> {
    /// Only metadata is watched, so the data of unrelated ConfigMaps never even arrives.
    pub fn of_config_maps(api: &ApiServer, namespace: &str) -> Self {
        Self::fed_by(
            watch(api, Collection::CONFIG_MAPS, Some(namespace), Config::default()),
            |object: MetadataOnly| {
                Update::IsAt(object.metadata.resource_version.unwrap_or_default())
            },
        )
    }
}

impl<T: Cacheable + 'static> ObjectCache<T> {
    pub fn unwatched() -> Self {
        Self {
            index: Rc::new(Index {
                objects: Shared::default(),
                health: Cell::new(Health::NotWatching),
            }),
            _watch: None,
        }
    }

    fn fed_by<Spec: Clone + 'static, Status: Clone + 'static>(
        changes: impl Stream<Item = Change<Lean<Spec, Status>>> + Unpin + 'static,
        interpret: fn(Lean<Spec, Status>) -> Update<T>,
    ) -> Self {
        let index =
            Rc::new(Index { objects: Shared::default(), health: Cell::new(Health::Starting) });
        Self { _watch: Some(Task::spawn(index.clone().follow(changes, interpret))), index }
    }

    pub fn at(self: Rc<Self>, place: &Place) -> Watched<T> {
        let keys = self.index.objects.get_or_make(&place.name, Shared::default);
        Watched {
            object: keys.get_or_make(&place.key, CachedObject::default),
            _keys: keys,
            cache: self,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.index.health.get() != Health::Starting
    }
}

impl<T: Cacheable> Index<T> {
    async fn follow<Spec: Clone, Status: Clone>(
        self: Rc<Self>,
        mut changes: impl Stream<Item = Change<Lean<Spec, Status>>> + Unpin,
        interpret: fn(Lean<Spec, Status>) -> Update<T>,
    ) {
        // What was in use when a list began, and has not been in it so far.
        let mut unlisted = HashSet::new();
        while let Some(change) = changes.next().await {
            match change {
                Change::ListBegan => unlisted = self.objects.keys().into_iter().collect(),
                Change::Listed(object) | Change::Applied(object) => {
                    let name = object.metadata.name.clone().unwrap_or_default();
                    unlisted.remove(&name);
                    self.update(&name, || interpret(object.clone()));
                }
                Change::ListEnded => {
                    unlisted.drain().for_each(|name| self.update(&name, || Update::Gone));
                    self.health.set(Health::Watching);
                }
                Change::Deleted(object) => {
                    self.update(&object.metadata.name.unwrap_or_default(), || Update::Gone);
                }
                Change::Failed(_) => self.health.set(Health::NotWatching),
            }
        }
    }

    fn update(&self, name: &String, update: impl Fn() -> Update<T>) {
        for object in self.objects.get(name).into_iter().flat_map(|keys| keys.values()) {
            object.update(update());
        }
    }
}
