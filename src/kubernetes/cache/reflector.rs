//! kube's reflector store, filled with slim objects, and reporting each change that it makes.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures::{Stream, StreamExt};
use kube::{
    Resource,
    runtime::{
        reflector::{Lookup, ObjectRef, Store, store::Writer},
        watcher::Event,
    },
};

use crate::model::ApiError;

/// The namespace is empty for a kind that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: Rc<str>,
    pub name: Rc<str>,
}

impl ObjectKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

/// One object's value in the store, before and after an event. `None` is "not in the store".
pub struct Change<T, Id = ObjectKey> {
    pub key: Id,
    pub before: Option<T>,
    pub after: Option<T>,
}

/// Why a batch of changes is being reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// One object was created, changed or deleted.
    Event,
    /// The first list ended. The batch has every object.
    FirstList,
    /// A later list ended. The batch has every object, changed or not, and those that have gone.
    Relist,
    /// The watch failed in a new way, and will start again with a list. The batch is empty.
    Failure,
}

/// A copy in memory of the objects of one watch. `T` is the part of each that is worth keeping.
pub struct Reflector<T: Clone + 'static> {
    writer: RefCell<Writer<Stored<T>>>,
    store: Store<Stored<T>>,
    has_listed: Cell<bool>,
    failure: RefCell<Option<ApiError>>,
    is_list_failing: Cell<bool>,
}

impl<T: Clone> Default for Reflector<T> {
    fn default() -> Self {
        let writer = Writer::default();
        let (store, has_listed, failure) = (writer.as_reader(), false.into(), None.into());
        Self { writer: writer.into(), store, has_listed, failure, is_list_failing: false.into() }
    }
}

impl<T: Clone> Reflector<T> {
    /// Runs until it is dropped. `slim` gets each object with its stored value, and returns the
    /// value to store, or `None` to store nothing.
    pub async fn follow<K: Resource>(
        &self,
        mut events: impl Stream<Item = Result<Event<K>, ApiError>> + Unpin,
        slim: impl Fn(&ObjectKey, K, Option<T>) -> Option<T>,
        mut report: impl FnMut(Cause, Vec<Change<T>>),
    ) {
        let key_of = |object: &K| {
            let [namespace, name] = [&object.meta().namespace, &object.meta().name]
                .map(|text| text.as_deref().unwrap_or_default());
            ObjectKey::new(namespace, name)
        };
        let slim = |object: K| {
            let key = key_of(&object);
            (slim(&key, object, self.get(&key)), key)
        };
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => self.write(&Event::Init),
                Ok(Event::InitApply(object)) => {
                    if let (Some(value), key) = slim(object) {
                        self.write(&Event::InitApply(Stored { key, value }));
                    }
                }
                Ok(Event::InitDone) if self.has_listed() => report(Cause::Relist, self.end_list()),
                Ok(Event::InitDone) => report(Cause::FirstList, self.end_list()),
                Ok(Event::Apply(object)) => {
                    let (value, key) = slim(object);
                    report(Cause::Event, vec![self.put(key, value)]);
                }
                Ok(Event::Delete(it)) => report(Cause::Event, vec![self.put(key_of(&it), None)]),
                Err(error) => {
                    let previous = self.failure.replace(Some(error.clone()));
                    self.is_list_failing.set(previous.is_some());
                    if previous != Some(error) {
                        report(Cause::Failure, Vec::new());
                    }
                }
            }
        }
    }

    /// Stores or removes one value.
    pub fn put(&self, key: ObjectKey, after: Option<T>) -> Change<T> {
        let before = self.get(&key);
        match (after.clone(), before.clone()) {
            (Some(value), _) => self.write(&Event::Apply(Stored { key: key.clone(), value })),
            (None, Some(value)) => self.write(&Event::Delete(Stored { key: key.clone(), value })),
            (None, None) => {}
        }
        Change { key, before, after }
    }

    pub fn get(&self, key: &ObjectKey) -> Option<T> {
        let stored = self.store.get(&ObjectRef::new(&key.name).within(&key.namespace))?;
        Some(stored.value.clone())
    }

    pub fn all(&self) -> BTreeMap<ObjectKey, T> {
        self.store.state().iter().map(|it| (it.key.clone(), it.value.clone())).collect()
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed.get()
    }

    /// Why the store may be out of date. The next complete list clears it.
    pub fn failure(&self) -> Option<ApiError> {
        self.failure.borrow().clone()
    }

    /// Whether the watch is working now, so that the store misses no change.
    pub fn is_current(&self) -> bool {
        self.has_listed() && self.failure.borrow().is_none()
    }

    /// Whether the last list succeeded. A watch that fails once, as each does in time, leaves this true.
    pub fn can_list(&self) -> bool {
        self.has_listed() && !self.is_list_failing.get()
    }

    /// Whether the first list has ended or failed.
    pub fn is_settled(&self) -> bool {
        self.has_listed() || self.failure.borrow().is_some()
    }

    fn end_list(&self) -> Vec<Change<T>> {
        let mut old = self.all();
        self.write(&Event::InitDone);
        self.has_listed.set(true);
        self.failure.take();
        self.is_list_failing.set(false);
        let listed = |(key, value)| Change { before: old.remove(&key), after: Some(value), key };
        let mut changes: Vec<_> = self.all().into_iter().map(listed).collect();
        changes.extend(old.into_iter().map(|(key, it)| Change {
            key,
            before: Some(it),
            after: None,
        }));
        changes
    }

    fn write(&self, event: &Event<Stored<T>>) {
        self.writer.borrow_mut().apply_watcher_event(event);
    }
}

/// Finds a reflector's values by something other than their name, which kube's store cannot.
pub struct Index<K, T, Id = ObjectKey>(RefCell<BTreeMap<(K, Id), T>>);

impl<K, T, Id> Default for Index<K, T, Id> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Ord + Clone, T: Clone, Id: Ord + Clone + Default> Index<K, T, Id> {
    /// Files the changed value under each of its `keys`, and returns the old and new keys.
    pub fn update(&self, change: &Change<T, Id>, keys: impl Fn(&T) -> Vec<K>) -> BTreeSet<K> {
        let [old, new] =
            [&change.before, &change.after].map(|it| it.as_ref().map_or(vec![], &keys));
        let (mut entries, entry) =
            (self.0.borrow_mut(), |key: &K| (key.clone(), change.key.clone()));
        old.iter().for_each(|key| drop(entries.remove(&entry(key))));
        entries.extend(new.iter().filter_map(|key| Some((entry(key), change.after.clone()?))));
        old.into_iter().chain(new).collect()
    }

    /// In order of namespace and name.
    pub fn get(&self, key: &K) -> Vec<(Id, T)> {
        let entries = self.0.borrow();
        let found = entries.range((key.clone(), Id::default())..);
        let found = found.take_while(|((filed_under, _), _)| filed_under == key);
        found.map(|((_, object), value)| (object.clone(), value.clone())).collect()
    }
}

/// A slim value with its name, which is all that kube's store needs of an object.
#[derive(Clone)]
struct Stored<T> {
    key: ObjectKey,
    value: T,
}

#[rustfmt::skip]
impl<T> Lookup for Stored<T> {
    type DynamicType = ();

    fn name(&self) -> Option<Cow<'_, str>> { Some(Cow::Borrowed(&self.key.name)) }
    fn namespace(&self) -> Option<Cow<'_, str>> { Some(Cow::Borrowed(&self.key.namespace)) }
    fn resource_version(&self) -> Option<Cow<'_, str>> { None }
    fn uid(&self) -> Option<Cow<'_, str>> { None }
    fn kind((): &()) -> Cow<'_, str> { "".into() }
    fn group((): &()) -> Cow<'_, str> { "".into() }
    fn version((): &()) -> Cow<'_, str> { "".into() }
    fn plural((): &()) -> Cow<'_, str> { "".into() }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};
    use serde_json::json;

    use super::*;
    use crate::kubernetes::wire::MetadataOnly;

    fn object(name: &str, version: &str) -> MetadataOnly {
        let metadata = json!({"namespace": "ns", "name": name, "resourceVersion": version});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_list_after_an_outage_reports_what_was_missed_and_a_broken_list_changes_nothing() {
        let away = || Err(ApiError::Failed("away".to_owned()));
        let listed = |name, version| Ok(Event::InitApply(object(name, version)));
        let events = [
            vec![Ok(Event::Init), listed("a", "1"), listed("b", "2"), Ok(Event::InitDone)],
            vec![away(), Ok(Event::Init), listed("half", "3"), away()],
            vec![Ok(Event::Init), listed("b", "4"), listed("c", "unwanted"), Ok(Event::InitDone)],
            vec![Ok(Event::Apply(object("b", "unwanted")))],
        ];
        let (reflector, mut log) = (Reflector::<String>::default(), Vec::new());
        let following = reflector.follow(
            stream::iter(events.into_iter().flatten()),
            |_, object, _| object.metadata.resource_version.filter(|it| it != "unwanted"),
            |_, changes| {
                let show = |Change { key, before, after }: Change<String>| {
                    format!(
                        "{}:{}>{}",
                        key.name,
                        before.unwrap_or_default(),
                        after.unwrap_or_default()
                    )
                };
                let changes: Vec<_> = changes.into_iter().map(show).collect();
                log.push(format!("{} {}", reflector.is_current(), changes.join(" ")));
            },
        );
        following.now_or_never().unwrap();
        assert_eq!(log, ["true a:>1 b:>2", "false ", "true b:2>4 a:1>", "true b:4>"]);
        assert!(reflector.all().is_empty());
    }
}
