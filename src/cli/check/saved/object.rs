//! One object of a dump, kept as text until it is needed.

use std::fmt;

use anyhow::{anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value as Json};

use super::compact::Compact;

/// More than fit in what an API server stores, and few enough to hold as a tree.
const MAX_VALUES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    FoundationDBCluster,
    ConfigMap,
    Pod,
}

impl Kind {
    /// `None` for a kind that `check` has no use for.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "FoundationDBCluster" => Some(Self::FoundationDBCluster),
            "ConfigMap" => Some(Self::ConfigMap),
            "Pod" => Some(Self::Pod),
            _ => None,
        }
    }
}

pub struct Object {
    /// `None` until its list has named it.
    pub kind: Option<Kind>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    metadata: Box<[u8]>,
    /// Its other fields, each with a comma after it.
    body: Box<[u8]>,
    values: usize,
}

impl Object {
    /// `None` if it has no name.
    pub fn new(kind: Option<Kind>, metadata: Compact, body: Compact) -> Option<Self> {
        #[derive(Deserialize)]
        struct Names {
            name: Box<str>,
            namespace: Option<Box<str>>,
        }
        metadata.json.starts_with(b"{").then_some(())?;
        let Names { name, namespace } = serde_json::from_slice(&metadata.json).ok()?;
        Some(Self {
            kind,
            namespace: namespace.unwrap_or_else(|| "default".into()),
            name,
            values: metadata.values + body.values,
            metadata: metadata.json.into(),
            body: body.json.into(),
        })
    }

    pub fn may_hold_a_string(&self) -> bool {
        self.body.contains(&b'@')
    }

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        ensure!(self.values <= MAX_VALUES, "{self} is over the limit of {MAX_VALUES} values");
        let mut metadata: Map<String, Json> = serde_json::from_slice(&self.metadata)
            .map_err(|error| self.malformed("metadata", &error))?;
        // People blank or drop the rest before they share a dump, and no verdict depends on it.
        metadata.retain(|key, value| match &**key {
            "name" | "labels" | "annotations" | "ownerReferences" => true,
            "deletionTimestamp" => *value != "",
            _ => false,
        });
        metadata.insert("namespace".into(), (*self.namespace).into());
        metadata.insert("resourceVersion".into(), "saved".into());
        let metadata = serde_json::to_vec(&metadata)?;
        let json = [b"{", &*self.body, br#""metadata":"#, &metadata, b"}"].concat();
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&json))
            .map_err(|error| self.malformed(error.path(), error.inner()))
    }

    /// The place that the error gives is in the compact text, not in the file.
    fn malformed(&self, field: impl fmt::Display, error: &serde_json::Error) -> anyhow::Error {
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        anyhow!("{self} is malformed: {field}: {cause}")
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(formatter, "{kind:?} "))?;
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
