//! Every ConnectionSync that this controller can read, and which of them concern each other.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use crate::{
    api::{ConnectionSync, verdict_of},
    kubernetes::cache::{Change, Index, ObjectKey},
    model::{Claim, Peer, Place},
    reconcile::schedule::{Trigger, Triggers},
    support::{clock::Timestamp, task::Shared},
};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SyncKey {
    /// The other Kubernetes cluster that it is in, if any.
    pub remote: Option<Rc<str>>,
    pub object: ObjectKey,
}

/// What two ConnectionSyncs can have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Database(String),
    Object(Place),
}

fn topics(sync: &ConnectionSync) -> Vec<Topic> {
    let objects = Place::listed_by(sync).map(|place| Topic::Object(Place { key: None, ..place }));
    objects.chain([Topic::Database(sync.spec.database.clone())]).collect()
}

#[derive(Default)]
pub struct Directory {
    by_topic: Index<Topic, Peer, SyncKey>,
    /// The local namespaces that have been listed. `None` is all of them.
    listed: RefCell<HashSet<Option<String>>>,
    /// The trigger queue of each ConnectionSync that this process reconciles.
    triggers: Shared<SyncKey, Triggers>,
}

impl Directory {
    pub fn peers(&self, sync: &ConnectionSync) -> Vec<Peer> {
        self.concerned_with(topics(sync)).into_values().collect()
    }

    pub fn sees(&self, namespace: &str) -> bool {
        self.listed.borrow().iter().any(|listed| listed.as_deref().is_none_or(|it| it == namespace))
    }

    pub fn note_listed(&self, namespace: Option<&str>) {
        self.listed.borrow_mut().insert(namespace.map(Into::into));
    }

    pub fn triggers(&self, key: &SyncKey) -> Rc<Triggers> {
        self.triggers.get_or_make(key, Triggers::default)
    }

    pub fn trigger_all(&self) {
        self.triggers.values().iter().for_each(|triggers| triggers.post(Trigger::Changed));
    }

    /// Stores or removes a ConnectionSync, and wakes those that share its database or a target.
    pub fn record(&self, change: &Change<Peer, SyncKey>) {
        let topics = self.by_topic.update(change, |peer| topics(&peer.sync));
        let [before, after] = [&change.before, &change.after].map(|it| Some(&*it.as_ref()?.sync));
        for (key, other) in self.concerned_with(topics) {
            if key != change.key
                && let Some(triggers) = self.triggers.get(&key)
                && let Some(trigger) = peer_news(&other.sync, before, after, chrono::Utc::now())
            {
                triggers.post(trigger);
            }
        }
    }

    fn concerned_with(&self, topics: impl IntoIterator<Item = Topic>) -> BTreeMap<SyncKey, Peer> {
        topics.into_iter().flat_map(|topic| self.by_topic.get(&topic)).collect()
    }
}

/// The trigger that another ConnectionSync's change raises in `own`. A peer's periodic status write
/// raises none, unless its verdict had expired.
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
