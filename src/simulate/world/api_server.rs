//! The API server's store. `conformance.rs` checks it against a real kube-apiserver.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, FIELD_MANAGER},
    model::{ApiError, ClusterHold, Entry, Kind, Place, Version, Write},
    simulate::executor::Time,
    support::clock::{Clock, Timestamp},
};

#[derive(Default)]
pub struct ModelApiServer {
    revision: u64,
    objects: Vec<StoredObject>,
    syncs: Vec<Rc<ConnectionSync>>,
    /// Without one, no write has a time.
    clock: Option<Time>,
}

struct StoredObject {
    /// Which object this is. The `key` of the place is ignored.
    place: Place,
    version: Version,
    object: Object,
    /// When its data last changed.
    written_at: Option<Timestamp>,
}

/// A ConfigMap or a Secret, or a FoundationDBCluster with its status string as its one field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    /// Each key's value, and the field manager that last changed it.
    pub fields: BTreeMap<Rc<str>, (Rc<str>, &'static str)>,
    pub allow_from: Option<&'static str>,
    /// The annotation `hallsync.dev/replaced`.
    pub replaced: Option<Rc<str>>,
    /// The annotation `hallsync.dev/adopted`.
    pub adopted: Option<Rc<str>>,
    /// The annotation `hallsync.dev/repairs`.
    pub repairs: Option<Rc<str>>,
    /// The keys that hallsync has written and has not released.
    pub owned_by_hallsync: BTreeSet<Rc<str>>,
    /// The annotation `hallsync.dev/kept-for`.
    pub claims: Option<Rc<str>>,
    pub immutable: bool,
    pub owned_by_operator: bool,
    pub skip: bool,
    /// How often `hallsync.dev/repaired-at` has changed.
    pub wakes: u32,
}

impl Object {
    pub fn text(&self, place: &Place) -> Option<Rc<str>> {
        if !is_whole(place) {
            return Some(self.fields.get(key_of(place))?.0.clone());
        }
        let lines = self.fields.iter().map(|(key, (value, _))| format!("{key}={value}"));
        Some(lines.collect::<Vec<_>>().join("\n").into())
    }

    pub fn set(&mut self, place: &Place, text: &Rc<str>, manager: &'static str) {
        if !is_whole(place) {
            return self.set_field(key_of(place), text.clone(), manager);
        }
        let pairs = || {
            text.split(',')
                .filter(|pair| !pair.is_empty())
                .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        };
        self.fields.retain(|known, _| pairs().any(|(key, _)| key == &**known));
        self.owned_by_hallsync.retain(|key| self.fields.contains_key(key));
        pairs().for_each(|(key, value)| self.set_field(key, value.into(), manager));
    }

    fn set_field(&mut self, key: &str, value: Rc<str>, manager: &'static str) {
        if self.fields.get(key).is_some_and(|(known, _)| *known == value) {
            return;
        }
        self.fields.insert(key.into(), (value, manager));
        if manager == FIELD_MANAGER {
            self.owned_by_hallsync.insert(key.into());
        } else {
            self.owned_by_hallsync.remove(key);
        }
    }

    /// The hold that applies, if this object is a FoundationDBCluster.
    pub fn hold(&self) -> Option<ClusterHold> {
        let is_empty = self.fields.values().all(|(text, _)| text.is_empty());
        self.skip.then_some(ClusterHold::Skipped).or(is_empty.then_some(ClusterHold::BeingCreated))
    }
}

fn is_whole(place: &Place) -> bool {
    place.kind == Kind::ConfigMap && place.key.is_none()
}

fn key_of(place: &Place) -> &str {
    place.key.as_deref().unwrap_or("connectionString")
}

impl ModelApiServer {
    pub fn new(clock: Time) -> Self {
        Self { clock: Some(clock), ..Self::default() }
    }

    fn stored(&self, place: &Place) -> Option<&StoredObject> {
        self.objects.iter().find(|stored| stored.place.is_in_object_of(place))
    }

    pub fn object(&self, place: &Place) -> Option<&Object> {
        Some(&self.stored(place)?.object)
    }

    pub fn version(&self, place: &Place) -> Option<Version> {
        Some(self.stored(place)?.version.clone())
    }

    pub fn text(&self, place: &Place) -> Option<Rc<str>> {
        self.object(place)?.text(place)
    }

    pub fn entry(&self, place: &Place) -> Option<Entry> {
        let StoredObject { version, object, written_at, .. } = self.stored(place)?;
        let managers =
            object.fields.iter().filter(|(key, _)| is_whole(place) || &***key == key_of(place));
        let managers = managers.map(|(_, (_, manager))| *manager);
        Some(Entry {
            version: version.clone(),
            uid: None,
            text: object.text(place),
            keys: object
                .fields
                .keys()
                .filter(|_| is_whole(place))
                .map(ToString::to_string)
                .collect(),
            writer: managers.min_by_key(|manager| *manager == FIELD_MANAGER).map(Into::into),
            allow_from: object.allow_from.map(Into::into),
            our_managed_fields_index: (place.kind != Kind::Cluster
                && !object.owned_by_hallsync.is_empty())
            .then_some(0),
            is_untracked: false,
            written_at: *written_at,
            repairs: object.repairs.clone(),
            replaced: object.replaced.clone(),
            adopted: object.adopted.clone(),
            claims: object.claims.clone(),
            immutable: object.immutable,
            owned_by_operator: object.owned_by_operator,
        })
    }

    /// One of hallsync's writes: a merge patch, or a POST.
    pub fn write(&mut self, write: &Write) -> Result<(), ApiError> {
        let stored = self.stored(&write.place);
        let is_current = match (&write.over, stored) {
            (Some(over), Some(stored)) => over.version == stored.version,
            (None, None) => write.place.kind != Kind::Cluster,
            _ => false,
        };
        if !is_current {
            return Err(ApiError::Conflict);
        }
        let mut object = stored.map(|stored| stored.object.clone()).unwrap_or_default();
        if write.is_release {
            object.owned_by_hallsync.clear();
            return self.put(&write.place, object).map(drop);
        }
        object.set(&write.place, &write.text, FIELD_MANAGER);
        object.adopted = write.adopted().map(Into::into).or(object.adopted);
        object.wakes += u32::from(write.wake_operator);
        object.replaced = write.replaced().map(Into::into).or(object.replaced);
        object.repairs = write.repairs().map(Into::into).or(object.repairs);
        object.claims = write.claims().map(Into::into).or(object.claims);
        self.put(&write.place, object).map(drop)
    }

    /// Creates or replaces, and says whether that changed anything. If not, the version stays.
    pub fn put(&mut self, place: &Place, object: Object) -> Result<bool, ApiError> {
        let index = self.objects.iter().position(|stored| stored.place.is_in_object_of(place));
        match index.map(|index| &self.objects[index].object) {
            Some(before) if *before == object => return Ok(false),
            Some(before) if before.immutable && before.fields != object.fields => {
                return Err(ApiError::Failed("the object is immutable".to_owned()));
            }
            _ => {}
        }
        let version = Version::new(&self.next_revision()).ok_or(ApiError::Conflict)?;
        let unchanged =
            index.map(|it| &self.objects[it]).filter(|it| it.object.fields == object.fields);
        let now = || Some(self.clock.as_ref()?.now().stamp());
        let written_at = unchanged.map_or_else(now, |stored| stored.written_at);
        let stored = StoredObject { place: place.clone(), version, object, written_at };
        match index {
            Some(index) => self.objects[index] = stored,
            None => self.objects.push(stored),
        }
        Ok(true)
    }

    pub fn delete(&mut self, place: &Place) {
        self.objects.retain(|stored| !stored.place.is_in_object_of(place));
    }

    /// ConnectionSyncs are indexed in the order of their creation.
    pub fn sync(&self, index: usize) -> Rc<ConnectionSync> {
        self.syncs[index].clone()
    }

    pub fn create_sync(&mut self, mut sync: ConnectionSync) {
        sync.metadata.generation = Some(1);
        sync.metadata.resource_version = Some(self.next_revision());
        self.syncs.push(Rc::new(sync));
    }

    pub fn edit_sync(&mut self, index: usize, edit: impl FnOnce(&mut ConnectionSync)) {
        let before = self.sync(index);
        let mut after = (*before).clone();
        edit(&mut after);
        if after.spec != before.spec {
            after.metadata.generation = before.metadata.generation.map(|count| count + 1);
        }
        if after.metadata != before.metadata {
            after.metadata.resource_version = Some(self.next_revision());
            self.syncs[index] = Rc::new(after);
        }
    }

    pub fn write_status(
        &mut self,
        index: usize,
        over: Option<&Version>,
        status: ConnectionSyncStatus,
    ) -> Result<Rc<ConnectionSync>, ApiError> {
        let before = self.sync(index);
        if before.metadata.resource_version.as_deref() != over.map(Version::as_str) {
            return Err(ApiError::Conflict);
        }
        if before.status.as_ref() != Some(&status) {
            let mut metadata = before.metadata.clone();
            metadata.resource_version = Some(self.next_revision());
            self.syncs[index] = Rc::new(ConnectionSync {
                metadata,
                spec: before.spec.clone(),
                status: Some(status),
            });
        }
        Ok(self.sync(index))
    }

    fn next_revision(&mut self) -> String {
        self.revision += 1;
        self.revision.to_string()
    }
}
