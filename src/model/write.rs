//! One conditional write of one copy, and the annotations that go with it.

use std::{collections::BTreeMap, rc::Rc};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    claim::Claim,
    objects::{Entry, Kind, Place},
};
use crate::support::text::shortened;

/// Over three times the longest real connection string.
const MAX_REPLACED_VALUE_BYTES: usize = 4 << 10;
/// Past this, an annotation forgets the object's other keys.
const MAX_ANNOTATION_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub place: Place,
    /// What the snapshot saw, on whose version the write depends. `None` creates the object.
    pub over: Option<Rc<Entry>>,
    pub text: Rc<str>,
    /// The part of the old value that is replaced.
    pub replaces: Option<Rc<str>>,
    /// Also change an annotation, since nothing else wakes the operator.
    pub wake_operator: bool,
    /// A subscriber's write waits for all others, and its failure is not the hall's.
    pub is_for_subscriber: bool,
    /// For the controllers that may write this copy, and cannot see this ConnectionSync.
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
            wake_operator: false,
            is_for_subscriber: false,
            claim: None,
        }
    }

    pub fn old_text(&self) -> Option<&Rc<str>> {
        self.over.as_ref()?.text.as_ref()
    }

    /// `earlier` has moved its object on, to `written`. A write of another key that saw the same
    /// version may rest on that, since nothing else can have come between.
    pub fn after(&self, earlier: &Self, written: &Entry) -> Self {
        let [seen, theirs] = [self, earlier].map(|write| Some(&write.over.as_ref()?.version));
        if !self.place.is_in_object_of(&earlier.place) || seen != theirs {
            return self.clone();
        }
        let over = Entry { text: self.old_text().cloned(), ..written.clone() };
        Self { over: Some(Rc::new(over)), ..self.clone() }
    }

    /// The next value of `hallsync.dev/replaced`: what each key's last repair replaced, as JSON.
    /// Nothing is ever copied out of a Secret.
    pub fn replaced(&self) -> Option<String> {
        let old = self.replaces.as_ref().filter(|old| !old.trim().is_empty())?;
        let old = shortened(old, MAX_REPLACED_VALUE_BYTES);
        match (self.place.kind, &self.place.key) {
            (Kind::Secret | Kind::Cluster, _) => None,
            (Kind::ConfigMap, Some(key)) => {
                Some(with_key(self.over.as_ref()?.replaced.as_deref(), key, old.into_owned()))
            }
            (Kind::ConfigMap, None) => {
                let entries = old.lines().filter_map(|line| line.split_once('='));
                Some(json!(entries.collect::<BTreeMap<_, _>>()).to_string())
            }
        }
    }

    /// The next value of `hallsync.dev/kept-for`: each key's [`Claim`], as JSON.
    pub fn claims(&self) -> Option<String> {
        let earlier = self.over.as_ref().and_then(|entry| entry.claims.as_deref());
        let key = self.place.key.as_deref().unwrap_or_default();
        Some(with_key(earlier, key, self.claim.clone()?))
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
) -> String {
    let mut values = by_key(annotation);
    values.insert(key.to_owned(), value);
    if json!(values).to_string().len() > MAX_ANNOTATION_BYTES {
        values.retain(|other, _| other == key);
    }
    json!(values).to_string()
}
