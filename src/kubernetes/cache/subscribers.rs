//! The labelled ConfigMaps of the whole cluster, and its namespaces' labels: two watches in all.

use std::{collections::BTreeMap, rc::Rc};

use kube::runtime::watcher::Config;

use super::{
    object::is_at_least,
    pods::PodCache,
    reflector::{Cause, Change, Index, ObjectKey, Reflector},
};
use crate::{
    api::{ConnectionSync, SUBSCRIBE_LABEL, annotation, annotation_of},
    kubernetes::{
        client::{ApiServer, Collection},
        watch::watch,
        wire::{DataObject, MetadataOnly},
    },
    model::{ApiError, Entry, Kind, LabelledConfigMap, Place},
    reconcile::schedule::{Trigger, Triggers},
    support::task::{Listeners, Shared, Task},
    value::DatabaseKind,
};

pub struct SubscriberCache {
    index: Rc<SubscriberIndex>,
    /// The pods of all namespaces. They are held from the start, so that no subscriber causes a list.
    pub(super) pods: Rc<PodCache>,
    _watches: Task,
}

#[derive(Default)]
struct SubscriberIndex {
    namespace_labels: Reflector<Rc<BTreeMap<String, String>>>,
    config_maps: Reflector<Rc<Subscription>>,
    by_database: Index<Rc<str>, Rc<Subscription>>,
    /// The halls to wake, by database.
    listeners: Shared<Rc<str>, Listeners<Triggers>>,
}

#[derive(PartialEq)]
struct Subscription {
    database: Rc<str>,
    /// The key that the ConfigMap names. If it names none, the default key of each kind of
    /// database, since the label does not tell the kind.
    copies: Vec<(String, Rc<Entry>)>,
}

impl Subscription {
    /// Keeps `stored` if that is as new: the reply to a write can arrive before older watch events.
    fn of(object: &DataObject, stored: Option<Rc<Self>>) -> Option<Rc<Self>> {
        let database = object.metadata.labels.as_ref()?.get(SUBSCRIBE_LABEL)?.as_str().into();
        let version = stored.as_ref().and_then(|it| Some(it.copies.first()?.1.version.as_str()));
        if version.is_some() && is_at_least(version, object.metadata.resource_version.as_deref()) {
            return stored;
        }
        let named = annotation_of(&object.metadata, annotation::KEY)
            .map(str::trim)
            .filter(|key| !key.is_empty());
        let copy = |key: &str| {
            Some((key.to_owned(), object.entry(Kind::ConfigMap, Some(key)).ok()?.into()))
        };
        let keys =
            named.map_or(DatabaseKind::ALL.map(DatabaseKind::default_key).into(), |key| vec![key]);
        Some(Rc::new(Self { database, copies: keys.into_iter().map(copy).collect::<Option<_>>()? }))
    }
}

impl SubscriberCache {
    pub fn start(api: &ApiServer, pods: Rc<PodCache>) -> Self {
        let namespaces = watch(api, Collection::NAMESPACES, None, Config::default());
        let config_maps =
            watch(api, Collection::CONFIG_MAPS, None, Config::default().labels(SUBSCRIBE_LABEL));
        let index = Rc::<SubscriberIndex>::default();
        let shared = index.clone();
        let watches = Task::spawn(async move {
            let namespaces = shared.namespace_labels.follow(
                namespaces,
                |_, it: MetadataOnly, _| Some(Rc::new(it.metadata.labels.unwrap_or_default())),
                |cause, changes| {
                    if cause != Cause::Event || changes.iter().any(|it| it.before != it.after) {
                        wake(&shared.listeners.values());
                    }
                },
            );
            // A list is believed whatever its versions, which go down when etcd is restored.
            let slim = |_: &_, object: DataObject, stored: Option<_>| {
                Subscription::of(&object, stored.filter(|_| shared.config_maps.is_current()))
            };
            let config_maps = shared.config_maps.follow(config_maps, slim, |cause, changes| {
                changes.iter().for_each(|change| shared.apply(change));
                if cause != Cause::Event {
                    wake(&shared.listeners.values());
                }
            });
            futures::join!(namespaces, config_maps);
        });
        Self { index, pods, _watches: watches }
    }

    /// Who is woken when a subscriber of `database` changes. The caller must hold on to the result.
    pub fn listeners(&self, database: &str) -> Rc<Listeners<Triggers>> {
        self.index.listeners.get_or_make(&database.into(), Listeners::default)
    }

    /// Fails while a watch is down, since a namespace may have ceased to be admitted meanwhile.
    pub fn labelled_for(
        &self,
        sync: &ConnectionSync,
    ) -> Result<Option<Vec<LabelledConfigMap>>, ApiError> {
        let SubscriberIndex { namespace_labels, config_maps, by_database, .. } = &*self.index;
        if let Some(error) = namespace_labels.failure().or_else(|| config_maps.failure()) {
            return Err(error);
        }
        if !(namespace_labels.has_listed() && config_maps.has_listed()) {
            return Ok(None);
        }
        let default_key = sync.spec.source.kind().default_key();
        let labelled = |(object, it): (ObjectKey, Rc<Subscription>)| {
            let (key, entry) =
                it.copies.iter().find(|it| it.0 == default_key).or(it.copies.first())?;
            Some(LabelledConfigMap {
                place: Place::new(Kind::ConfigMap, &object.namespace, &object.name, Some(key)),
                entry: entry.clone(),
                namespace_labels: namespace_labels.get(&ObjectKey::new("", &object.namespace))?,
            })
        };
        let all = by_database.get(&sync.spec.database.as_str().into()).into_iter();
        Ok(Some(all.filter_map(labelled).collect()))
    }

    /// Stores the API server's reply to a request, which may be ahead of the watch. `None` is an
    /// object that is gone.
    pub fn note(&self, place: &Place, object: Option<&DataObject>) {
        let key = ObjectKey::new(&place.namespace, &place.name);
        // One that the watch has since removed must not come back.
        if let Some(stored) = self.index.config_maps.get(&key) {
            let after = object.and_then(|object| Subscription::of(object, Some(stored)));
            self.index.apply(&self.index.config_maps.put(key, after));
        }
    }
}

impl SubscriberIndex {
    fn apply(&self, change: &Change<Rc<Subscription>>) {
        let databases = self.by_database.update(change, |it| vec![it.database.clone()]);
        if change.before != change.after {
            wake(&databases.iter().filter_map(|it| self.listeners.get(it)).collect::<Vec<_>>());
        }
    }
}

fn wake(halls: &[Rc<Listeners<Triggers>>]) {
    halls.iter().flat_map(|it| it.all()).for_each(|triggers| triggers.post(Trigger::Subscriber));
}
