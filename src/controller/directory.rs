//! Every ConnectionSync in sight, and which of them concern each other.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
};

use crate::{
    api::{ConnectionSync, name_of, namespace_of, verdict_of},
    model::{Claim, Peer, Place},
    reconcile::schedule::{Trigger, Triggers},
    support::{clock::Timestamp, task::Shared},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub remote: Option<Rc<str>>,
    pub namespace: String,
    name: String,
}

impl Key {
    pub fn of(Peer { sync, remote, .. }: &Peer) -> Self {
        Self {
            remote: remote.clone(),
            namespace: namespace_of(sync).into(),
            name: name_of(sync).into(),
        }
    }
}

/// What two ConnectionSyncs can have in common.
#[derive(PartialEq, Eq, Hash)]
enum Topic {
    Database(String),
    Object(Place),
}

fn topics(sync: &ConnectionSync) -> impl Iterator<Item = Topic> {
    let objects = Place::listed_by(sync).map(|place| Topic::Object(Place { key: None, ..place }));
    objects.chain([Topic::Database(sync.spec.database.clone())])
}

#[derive(Default)]
pub struct Directory {
    syncs: RefCell<HashMap<Key, Peer>>,
    index: RefCell<HashMap<Topic, BTreeSet<Key>>>,
    /// The local namespaces that have been listed. `None` is all of them.
    listed: RefCell<HashSet<Option<String>>>,
    /// Of those that have a worker.
    triggers: Shared<Key, Triggers>,
}

impl Directory {
    pub fn get(&self, key: &Key) -> Option<Rc<ConnectionSync>> {
        self.syncs.borrow().get(key).map(|peer| peer.sync.clone())
    }

    pub fn keys(&self) -> Vec<Key> {
        self.syncs.borrow().keys().cloned().collect()
    }

    pub fn peers(&self, sync: &ConnectionSync) -> Vec<Peer> {
        let syncs = self.syncs.borrow();
        self.concerned_with([sync]).iter().filter_map(|key| syncs.get(key).cloned()).collect()
    }

    pub fn sees(&self, namespace: &str) -> bool {
        self.listed.borrow().iter().any(|listed| listed.as_deref().is_none_or(|it| it == namespace))
    }

    pub fn note_listed(&self, namespace: Option<&str>) {
        self.listed.borrow_mut().insert(namespace.map(Into::into));
    }

    pub fn triggers(&self, key: &Key) -> Rc<Triggers> {
        self.triggers.get_or_make(key, Triggers::default)
    }

    pub fn trigger_all(&self) {
        self.triggers.values().iter().for_each(|triggers| triggers.post(Trigger::Changed));
    }

    /// Stores or removes one, and tells those whom that concerns.
    pub fn record(&self, key: &Key, peer: Option<Peer>) {
        let after = peer.as_ref().map(|peer| peer.sync.clone());
        let before = match peer {
            Some(peer) => self.syncs.borrow_mut().insert(key.clone(), peer),
            None => self.syncs.borrow_mut().remove(key),
        };
        let (before, after) = (before.as_ref().map(|peer| &*peer.sync), after.as_deref());
        self.reindex(key, before, after);
        for other in self.concerned_with(before.into_iter().chain(after)) {
            if other != *key
                && let Some((triggers, own)) = self.triggers.get(&other).zip(self.get(&other))
                && let Some(trigger) = peer_news(&own, before, after, chrono::Utc::now())
            {
                triggers.post(trigger);
            }
        }
    }

    fn reindex(&self, key: &Key, before: Option<&ConnectionSync>, after: Option<&ConnectionSync>) {
        let mut index = self.index.borrow_mut();
        for topic in before.into_iter().flat_map(topics) {
            if index.get_mut(&topic).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                index.remove(&topic);
            }
        }
        for topic in after.into_iter().flat_map(topics) {
            index.entry(topic).or_default().insert(key.clone());
        }
    }

    fn concerned_with<'a>(
        &self,
        syncs: impl IntoIterator<Item = &'a ConnectionSync>,
    ) -> BTreeSet<Key> {
        let index = self.index.borrow();
        syncs
            .into_iter()
            .flat_map(topics)
            .filter_map(|topic| index.get(&topic))
            .flatten()
            .cloned()
            .collect()
    }
}

/// What another ConnectionSync's change means to `own`. Heartbeats mean nothing, unless one revives it.
pub fn peer_news(
    own: &ConnectionSync,
    before: Option<&ConnectionSync>,
    after: Option<&ConnectionSync>,
    now: Timestamp,
) -> Option<Trigger> {
    let claims = |sync: &ConnectionSync| -> Vec<Claim> {
        let is_shared = |place: &Place| Place::listed_by(own).any(|ours| ours.overlaps(place));
        Place::listed_by(sync).filter(is_shared).map(|place| Claim::of(sync, &place)).collect()
    };
    if before.map(claims).unwrap_or_default() != after.map(claims).unwrap_or_default() {
        return Some(Trigger::Changed);
    }
    let halls =
        [before, after].map(|sync| sync.filter(|sync| sync.spec.database == own.spec.database));
    let [old, new] = halls.map(|sync| sync?.status.as_ref()?.connection_string.as_deref());
    if let Some(string) = new.filter(|_| old != new) {
        return Some(Trigger::Reported(string.into()));
    }
    let [old, new] =
        halls.map(|sync| sync.map(|sync| (verdict_of(sync, now), sync.metadata.generation)));
    (old != new).then_some(Trigger::Cosmetic)
}
