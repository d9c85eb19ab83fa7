//! One object of a dump, kept as JSON text until it is needed.
//!
//! Text is used because a tree of small values takes up to a hundred times the memory. One large
//! object read as a `serde_json::Value` would take gigabytes before its size could be checked.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, anyhow, ensure};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::{Map, Value as Json};

/// Several times what an API server stores, and small enough to parse into a tree.
const MAX_OBJECT_MIB: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpedKind {
    FoundationDBCluster,
    ConfigMap,
    Pod,
}

impl DumpedKind {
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

/// Any YAML or JSON value, as compact JSON.
pub struct JsonText(pub String);

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let text = serde_json::to_string(&serde_transcode::Transcoder::new(value));
        text.map(Self).map_err(D::Error::custom)
    }
}

pub struct DumpedObject {
    /// `None` for an item of a list such as `PodList`, until the list's own kind has been read.
    pub kind: Option<DumpedKind>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    json: Box<str>,
}

impl DumpedObject {
    /// From the fields of an object, other than `kind`. `None` if it has no name.
    pub fn new(
        kind: Option<DumpedKind>,
        mut fields: BTreeMap<&str, JsonText>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(JsonText(metadata)) = fields.remove("metadata") else { return Ok(None) };
        check_size(&metadata).context("an object's metadata is too large")?;
        let mut metadata: Map<String, Json> = serde_json::from_str(&metadata).unwrap_or_default();
        let (name, namespace) = match (metadata.get("name"), metadata.get("namespace")) {
            (Some(Json::String(name)), Some(Json::String(namespace))) => (name, &**namespace),
            (Some(Json::String(name)), None | Some(Json::Null)) => (name, "default"),
            _ => return Ok(None),
        };
        let (name, namespace): (Box<str>, Box<str>) = (name.as_str().into(), namespace.into());
        // Drop the other metadata. People often blank it before sharing a dump, and no verdict
        // needs it.
        metadata.retain(|key, value| match &**key {
            "name" | "labels" | "annotations" | "ownerReferences" => true,
            "deletionTimestamp" => *value != "",
            _ => false,
        });
        metadata.insert("namespace".into(), (*namespace).into());
        metadata.insert("resourceVersion".into(), "saved".into());

        fields.insert("metadata", JsonText(serde_json::to_string(&metadata)?));
        let fields: Vec<_> = fields
            .into_iter()
            .map(|(key, JsonText(value))| format!(r#""{key}":{value}"#))
            .collect();
        let json = format!("{{{}}}", fields.join(",")).into();
        Ok(Some(Self { kind, namespace, name, json }))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        check_size(&self.json).with_context(|| format!("{self} is too large"))?;
        let mut parser = serde_json::Deserializer::from_str(&self.json);
        serde_path_to_error::deserialize(&mut parser).map_err(|error| {
            // The line and column would be those of `self.json`, not of the file.
            let cause = error.inner().to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            anyhow!("{self} is malformed: {}: {cause}", error.path())
        })
    }
}

fn check_size(json: &str) -> anyhow::Result<()> {
    ensure!(json.len() <= MAX_OBJECT_MIB << 20, "it is over the limit of {MAX_OBJECT_MIB} MiB");
    Ok(())
}

impl fmt::Display for DumpedObject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(formatter, "{kind:?} "))?;
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
