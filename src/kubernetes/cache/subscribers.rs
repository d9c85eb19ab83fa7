//! The labelled ConfigMaps of the whole cluster, and its namespaces' labels: two watches in all.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use futures::{Stream, StreamExt};
use kube::{Resource, runtime::watcher::Config};

use super::object::is_at_least;
use crate::{
    api::{ConnectionSync, SUBSCRIBE_LABEL, Selector, annotation, annotation_of},
    kubernetes::{
        client::{ApiServer, Collection},
        watch::{Change, watch},
        wire::{Bundle, MetadataOnly},
    },
    model::{ApiError, Entry, Kind, OPERATOR_KEY, Place, Subscriber},
    reconcile::schedule::{Trigger, Triggers},
    support::task::{Listeners, Shared, Task},
};

const MAX_SUBSCRIBERS: usize = 10_000;
const ETCD_KEY: &str = "endpoints";

type Labels = BTreeMap<String, String>;
/// A namespace and a name.
type Key = (String, String);
/// `None` until the first list has ended.
type Store<T> = RefCell<Result<Option<BTreeMap<Key, T>>, ApiError>>;

pub struct SubscriberCache {
    index: Rc<Index>,
    _watches: Task,
}

struct Index {
    namespaces: Store<Labels>,
    config_maps: Store<Subscription>,
    /// By database.
    listeners: Shared<String, Listeners<Triggers>>,
}

#[derive(PartialEq)]
struct Subscription {
    database: String,
    /// The key that it names; or else, since its label does not tell the kind, each usual one.
    copies: Vec<(String, Rc<Entry>)>,
}

/// What a [`Store`] holds of an object.
trait Slim: PartialEq {
    fn is_older_than(&self, _held: &Self) -> bool {
        false
    }

    /// `None` concerns every database.
    fn database(&self) -> Option<&String> {
        None
    }
}

impl Slim for Labels {}

impl Slim for Subscription {
    fn is_older_than(&self, held: &Self) -> bool {
        let [ours, theirs] =
            [self, held].map(|it| it.copies.iter().map(|it| it.1.version.as_str()).next());
        ours != theirs && is_at_least(theirs, ours)
    }

    fn database(&self) -> Option<&String> {
        Some(&self.database)
    }
}

impl Subscription {
    fn of(object: &Bundle) -> Option<Self> {
        let database = object.metadata.labels.as_ref()?.get(SUBSCRIBE_LABEL)?.clone();
        let named = annotation_of(&object.metadata, annotation::KEY)
            .map(str::trim)
            .filter(|key| !key.is_empty());
        let copy = |key: &str| {
            Some((key.to_owned(), object.entry(Kind::ConfigMap, Some(key)).ok()?.into()))
        };
        let keys = named.map_or(vec![OPERATOR_KEY, ETCD_KEY], |key| vec![key]);
        Some(Self { database, copies: keys.into_iter().map(copy).collect::<Option<_>>()? })
    }
}

impl SubscriberCache {
    pub fn start(api: &ApiServer) -> Self {
        let index = Rc::new(Index {
            namespaces: Ok(None).into(),
            config_maps: Ok(None).into(),
            listeners: Shared::default(),
        });
        let namespaces = watch(api, Collection::NAMESPACES, None, Config::default());
        let config_maps =
            watch(api, Collection::CONFIG_MAPS, None, Config::default().labels(SUBSCRIBE_LABEL));
        let labels =
            |object: &MetadataOnly| Some(object.metadata.labels.clone().unwrap_or_default());
        let shared = index.clone();
        let watches = Task::spawn(async move {
            futures::join!(
                shared.follow(&shared.namespaces, namespaces, labels),
                shared.follow(&shared.config_maps, config_maps, Subscription::of),
            );
        });
        Self { index, _watches: watches }
    }

    /// They hear of changes for as long as someone holds this.
    pub fn listeners(&self, database: &String) -> Rc<Listeners<Triggers>> {
        self.index.listeners.get_or_make(database, Listeners::default)
    }

    pub fn of(
        &self,
        sync: &ConnectionSync,
        admitted: &Selector,
    ) -> Result<Option<Vec<Subscriber>>, ApiError> {
        let (namespaces, config_maps) =
            (self.index.namespaces.borrow(), self.index.config_maps.borrow());
        let (Some(namespaces), Some(config_maps)) = (
            namespaces.as_ref().map_err(Clone::clone)?,
            config_maps.as_ref().map_err(Clone::clone)?,
        ) else {
            return Ok(None);
        };
        let subscriber = |((namespace, name), it): (&Key, &Subscription)| {
            (it.database == sync.spec.database).then_some(())?;
            namespaces
                .get(&(String::new(), namespace.clone()))
                .filter(|it| admitted.matches(it))?;
            let (key, entry) =
                if sync.spec.source.etcd.is_some() { it.copies.last() } else { it.copies.first() }?;
            Some((Place::new(Kind::ConfigMap, namespace, name, Some(key)), entry.clone()))
        };
        let found: Vec<_> =
            config_maps.iter().filter_map(subscriber).take(MAX_SUBSCRIBERS + 1).collect();
        if found.len() > MAX_SUBSCRIBERS {
            return Err(ApiError::Refused(format!("there are over {MAX_SUBSCRIBERS}")));
        }
        Ok(Some(found))
    }

    /// Takes in a reply that may be ahead of the watch. `None` is an object that is gone.
    pub fn note(&self, place: &Place, object: Option<&Bundle>) {
        let key = (place.namespace.clone(), place.name.clone());
        // One that the watch has since removed must not come back.
        if matches!(&*self.index.config_maps.borrow(), Ok(Some(held)) if !held.contains_key(&key)) {
            return;
        }
        self.index.put(&self.index.config_maps, key, object.and_then(Subscription::of));
    }
}

impl Index {
    async fn follow<K: Resource, T: Slim>(
        &self,
        store: &Store<T>,
        mut changes: impl Stream<Item = Change<K>> + Unpin,
        slim: fn(&K) -> Option<T>,
    ) {
        let key = |object: &K| {
            let [namespace, name] = [&object.meta().namespace, &object.meta().name]
                .map(|it| it.clone().unwrap_or_default());
            (namespace, name)
        };
        let mut listing = BTreeMap::new();
        while let Some(change) = changes.next().await {
            match change {
                Change::ListBegan => listing.clear(),
                Change::Listed(object) => {
                    listing.extend(slim(&object).map(|it| (key(&object), it)));
                }
                Change::ListEnded => {
                    drop(store.replace(Ok(Some(std::mem::take(&mut listing)))));
                    self.tell(None);
                }
                Change::Applied(object) => self.put(store, key(&object), slim(&object)),
                Change::Deleted(object) => self.put(store, key(&object), None),
                // A namespace may cease to be admitted meanwhile, so nothing old is acted on.
                Change::Failed(error) => {
                    if store.replace(Err(error.clone())).err() != Some(error) {
                        self.tell(None);
                    }
                }
            }
        }
    }

    fn put<T: Slim>(&self, store: &Store<T>, key: Key, new: Option<T>) {
        let Ok(Some(held)) = &mut *store.borrow_mut() else { return };
        let old = held.get(&key);
        if old == new.as_ref()
            || old.zip(new.as_ref()).is_some_and(|(old, new)| new.is_older_than(old))
        {
            return;
        }
        old.into_iter().chain(&new).for_each(|it| self.tell(it.database()));
        match new {
            Some(new) => held.insert(key, new),
            None => held.remove(&key),
        };
    }

    fn tell(&self, database: Option<&String>) {
        let concerned = database
            .map_or_else(|| self.listeners.values(), |it| Vec::from_iter(self.listeners.get(it)));
        for triggers in concerned.iter().flat_map(|listeners| listeners.all()) {
            triggers.post(Trigger::Changed);
        }
    }
}
