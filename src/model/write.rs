//! One conditional write of one copy, and the annotations that go with it.

use std::{collections::BTreeMap, rc::Rc};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    claim::Claim,
    objects::{Entry, Kind, Place},
    past::RepairRecord,
};
use crate::{support::text::shortened, value::MAX_ADOPTED_BYTES};

/// How much of a replaced value is recorded: over three times the longest real connection string.
const MAX_REPLACED_VALUE_BYTES: usize = MAX_ADOPTED_BYTES;
/// If an annotation would grow past this, its entries for the object's other keys are dropped.
const MAX_ANNOTATION_BYTES: usize = 8 << 10;
/// A value that `adopt` replaced is kept nowhere else, so its annotation may be larger: a quarter
/// of the 256 KiB that Kubernetes allows for an object's annotations.
const MAX_ADOPTED_ANNOTATION_BYTES: usize = 64 << 10;
/// For a pod that is older than these, the database's history stands in.
const MAX_REPAIRS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub struct Write {
    pub place: Place,
    /// The copy as the snapshot saw it. The write is conditional on its version. With `None`, the
    /// write creates the object.
    pub over: Option<Rc<Entry>>,
    pub text: Rc<str>,
    /// The part of the old value that is replaced.
    pub replaces: Option<Rc<str>>,
    /// What to add to `hallsync.dev/repairs`.
    pub record: Option<RepairRecord>,
    /// The write is allowed only because the target sets `adopt`.
    pub is_adoption: bool,
    /// It changes no value, and only gives up hallsync's ownership of the object's keys.
    pub is_release: bool,
    /// The last write to this copy failed.
    pub is_retry: bool,
    /// Also change an annotation, since nothing else wakes the operator.
    pub wake_operator: bool,
    pub is_for_subscriber: bool,
    /// The claim to record on the object, for other controllers that may write this copy but cannot
    /// see this ConnectionSync.
    pub claim: Option<Claim>,
}

impl Write {
    pub fn new(place: Place, over: Option<Rc<Entry>>, text: Rc<str>) -> Self {
        let replaces = over.as_ref().and_then(|over| over.text.clone()).filter(|old| *old != text);
        Self {
            place,
            over,
            text,
            replaces,
            record: None,
            is_adoption: false,
            is_release: false,
            is_retry: false,
            wake_operator: false,
            is_for_subscriber: false,
            claim: None,
        }
    }

    /// Whether this write has low priority: it is made after the hall's own repairs, and its
    /// failure does not count as a failure of the reconcile.
    pub fn may_wait(&self) -> bool {
        self.is_for_subscriber || self.is_release
    }

    pub fn old_text(&self) -> Option<&Rc<str>> {
        self.over.as_ref()?.text.as_ref()
    }

    /// Rebases this write on `written`, the result of an `earlier` write to another key of the same
    /// object. That is safe if both saw the same version, since no other change can have come
    /// between.
    pub fn after(&self, earlier: &Self, written: &Entry) -> Self {
        let [seen, theirs] = [self, earlier].map(|write| Some(&write.over.as_ref()?.version));
        if !self.place.is_in_object_of(&earlier.place) || seen != theirs {
            return self.clone();
        }
        let over = Entry { text: self.old_text().cloned(), ..written.clone() };
        Self { over: Some(Rc::new(over)), ..self.clone() }
    }

    /// The next value of `hallsync.dev/replaced`: what each key's last repair replaced, as JSON.
    pub fn replaced(&self) -> Option<String> {
        self.with_old_value(self.over.as_ref()?.replaced.as_deref(), MAX_ANNOTATION_BYTES)
    }

    /// The next value of `hallsync.dev/adopted`, which has the same form.
    pub fn adopted(&self) -> Option<String> {
        let earlier = self.over.as_ref().filter(|_| self.is_adoption)?.adopted.as_deref();
        self.with_old_value(earlier, MAX_ADOPTED_ANNOTATION_BYTES)
    }

    /// Adds what this write replaces to an annotation. Nothing is ever copied out of a Secret.
    fn with_old_value(&self, earlier: Option<&str>, limit: usize) -> Option<String> {
        let old = self.replaces.as_ref().filter(|old| !old.trim().is_empty())?;
        let old = shortened(old, MAX_REPLACED_VALUE_BYTES);
        match (self.place.kind, &self.place.key) {
            (Kind::Secret | Kind::Cluster, _) => None,
            (Kind::ConfigMap, Some(key)) => Some(with_key(earlier, key, old.into_owned(), limit)),
            (Kind::ConfigMap, None) => {
                let entries = old.lines().filter_map(|line| line.split_once('='));
                Some(json!(entries.collect::<BTreeMap<_, _>>()).to_string())
            }
        }
    }

    /// The next value of `hallsync.dev/repairs`: each key's last [`RepairRecord`]s, as JSON.
    pub fn repairs(&self) -> Option<String> {
        let (over, record) = self.over.as_ref().zip(self.record.clone())?;
        let mut records = over.repairs_of(&self.place);
        records.push(record);
        let newest = records.split_off(records.len().saturating_sub(MAX_REPAIRS));
        let key = self.place.key.as_deref().unwrap_or_default();
        Some(with_key(over.repairs.as_deref(), key, newest, MAX_ANNOTATION_BYTES))
    }

    /// The next value of `hallsync.dev/kept-for`: each key's [`Claim`], as JSON.
    pub fn claims(&self) -> Option<String> {
        let earlier = self.over.as_ref().and_then(|entry| entry.claims.as_deref());
        let key = self.place.key.as_deref().unwrap_or_default();
        Some(with_key(earlier, key, self.claim.clone()?, MAX_ANNOTATION_BYTES))
    }
}

impl Entry {
    /// The recorded repairs of the copy at `place`, oldest first.
    pub fn repairs_of(&self, place: &Place) -> Vec<RepairRecord> {
        let key = place.key.as_deref().unwrap_or_default();
        by_key(self.repairs.as_deref()).remove(key).unwrap_or_default()
    }
}

/// Anyone may have edited the annotation, so one that does not parse counts as empty.
pub(super) fn by_key<T: DeserializeOwned>(annotation: Option<&str>) -> BTreeMap<String, T> {
    annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn with_key<T: DeserializeOwned + serde::Serialize>(
    annotation: Option<&str>,
    key: &str,
    value: T,
    limit: usize,
) -> String {
    let mut values = by_key(annotation);
    values.insert(key.to_owned(), value);
    if json!(values).to_string().len() > limit {
        values.retain(|other, _| other == key);
    }
    json!(values).to_string()
}
