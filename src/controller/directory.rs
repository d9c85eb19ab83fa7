//! Every ConnectionSync in sight: this hall's, which get a worker each, and the other halls'.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use futures::StreamExt;
use kube::runtime::watcher::Config;

use super::{Controller, hall::Worker};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, name_of, namespace_of},
    kubernetes::{ApiServer, Change, Collection, watch},
    model::Peer,
    pass::Trigger,
    support::clock::Timestamp,
};

/// One watch of ConnectionSyncs.
pub struct Feed {
    pub api: ApiServer,
    pub namespace: Option<String>,
    /// The other Kubernetes cluster that it is in, if any.
    pub remote: Option<Rc<str>>,
    /// Whether this controller serves the objects of its hall there, or only reads.
    pub is_served: bool,
    pub has_listed: Cell<bool>,
}

/// The remote cluster, the namespace and the name.
type Key = (Option<Rc<str>>, String, String);

#[derive(Default)]
pub struct Directory {
    syncs: RefCell<HashMap<Key, Rc<ConnectionSync>>>,
    by_database: RefCell<HashMap<String, BTreeMap<Key, Rc<ConnectionSync>>>>,
    pub workers: RefCell<HashMap<Key, Worker>>,
}

impl Directory {
    pub fn peers(&self, database: &str) -> Vec<Peer> {
        let by_database = self.by_database.borrow();
        let halls = by_database.get(database).into_iter().flatten();
        halls
            .map(|((remote, ..), sync)| Peer { sync: sync.clone(), remote: remote.clone() })
            .collect()
    }

    pub fn local(&self) -> Vec<Rc<ConnectionSync>> {
        self.syncs
            .borrow()
            .iter()
            .filter(|((remote, ..), _)| remote.is_none())
            .map(|(_, sync)| sync.clone())
            .collect()
    }

    pub async fn follow(&self, controller: &Rc<Controller>, feed: &Feed) {
        let mut changes =
            watch(&feed.api, Collection::SYNCS, feed.namespace.as_deref(), Config::default());
        let key = |sync: &ConnectionSync| {
            (feed.remote.clone(), namespace_of(sync).to_owned(), name_of(sync).to_owned())
        };
        let mut listed = HashSet::new();
        while let Some(change) = changes.next().await {
            match change {
                Change::ListBegan => listed.clear(),
                Change::Listed(object) => {
                    let sync = Rc::new(object.into());
                    listed.insert(key(&sync));
                    self.record(&key(&sync), Some(&sync));
                }
                // Workers start only now, so that each sees all its neighbours in its first pass.
                Change::ListEnded => {
                    let keys: Vec<Key> = self
                        .syncs
                        .borrow()
                        .keys()
                        .filter(|key| feed.covers(key))
                        .cloned()
                        .collect();
                    for key in keys {
                        if !listed.contains(&key) {
                            self.record(&key, None);
                        }
                        self.staff(controller, feed, &key);
                    }
                    feed.has_listed.set(true);
                }
                Change::Applied(object) => {
                    let sync = Rc::new(object.into());
                    self.record(&key(&sync), Some(&sync));
                    self.staff(controller, feed, &key(&sync));
                }
                Change::Deleted(object) => {
                    let key = key(&object.into());
                    self.record(&key, None);
                    self.staff(controller, feed, &key);
                }
                Change::Failed(_) => {}
            }
        }
    }

    fn record(&self, key: &Key, after: Option<&Rc<ConnectionSync>>) {
        let before = match after {
            Some(sync) => self.syncs.borrow_mut().insert(key.clone(), sync.clone()),
            None => self.syncs.borrow_mut().remove(key),
        };
        let mut by_database = self.by_database.borrow_mut();
        if let Some(before) = &before
            && let Some(halls) = by_database.get_mut(&before.spec.database)
        {
            halls.remove(key);
            if halls.is_empty() {
                by_database.remove(&before.spec.database);
            }
        }
        if let Some(sync) = after {
            by_database
                .entry(sync.spec.database.clone())
                .or_default()
                .insert(key.clone(), sync.clone());
        }

        let workers = self.workers.borrow();
        let databases = before.iter().chain(after).map(|sync| &sync.spec.database);
        let others =
            databases.filter_map(|database| by_database.get(database)).flat_map(BTreeMap::keys);
        for worker in others.filter(|other| *other != key).filter_map(|other| workers.get(other)) {
            hall_news(before.as_deref(), after.map(Rc::as_ref), chrono::Utc::now())
                .into_iter()
                .for_each(|trigger| worker.post(trigger));
        }
    }

    /// Starts, updates or stops the worker for `key`.
    fn staff(&self, controller: &Rc<Controller>, feed: &Feed, key: &Key) {
        if !feed.is_served {
            return;
        }
        let sync =
            self.syncs.borrow().get(key).filter(|sync| controller.serves(&sync.spec.hall)).cloned();
        let current = self.workers.borrow_mut().remove(key);
        let Some(sync) = sync else { return };
        let worker = current
            .filter(|worker| worker.is_for(&sync))
            .unwrap_or_else(|| Worker::start(controller, &sync));
        worker.update(sync);
        self.workers.borrow_mut().insert(key.clone(), worker);
    }
}

impl Feed {
    fn covers(&self, (remote, namespace, _): &Key) -> bool {
        *remote == self.remote && self.namespace.as_ref().is_none_or(|own| own == namespace)
    }
}

/// What another hall's change means to this one. Its heartbeats mean nothing, unless one revives it.
pub fn hall_news(
    before: Option<&ConnectionSync>,
    after: Option<&ConnectionSync>,
    now: Timestamp,
) -> Option<Trigger> {
    let Some((before, after)) = before.zip(after) else {
        let string = after.and_then(|sync| sync.status.as_ref()?.connection_string.as_deref());
        return Some(string.map_or(Trigger::Cosmetic, |string| Trigger::Hall(string.into())));
    };
    let nothing = ConnectionSyncStatus::default();
    let [old, new] = [before, after].map(|sync| sync.status.as_ref().unwrap_or(&nothing));
    match &new.connection_string {
        Some(string) if old.connection_string != new.connection_string => {
            Some(Trigger::Hall(string.as_str().into()))
        }
        _ if old.verdict_at(now) != new.verdict_at(now) => Some(Trigger::Cosmetic),
        _ => (before.metadata.generation != after.metadata.generation).then_some(Trigger::Cosmetic),
    }
}
