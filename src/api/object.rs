//! A stored ConnectionSync as a whole: reading one, whichever version wrote it, and its metadata.

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{
    annotation,
    migration::migrate,
    spec::{ConnectionSync, ConnectionSyncSpec, Mode, TargetSpec},
    status::ConnectionSyncStatus,
    truth::Truth,
};
use crate::{
    support::{clock::Timestamp, text::printable},
    value::Evidence,
};

/// After a rollback, an object may hold values that this version does not know. It is then kept for
/// what can be read of it, and marked `unreadable`, so that it costs only itself.
pub fn read_stored(metadata: ObjectMeta, spec: &Json, status: Option<&Json>) -> ConnectionSync {
    let why = |part: &str, error: serde_json::Error| {
        Some(format!(
            "this version of hallsync cannot read its {part}: {}",
            printable(&error.to_string(), 300)
        ))
    };
    let mut spec = ConnectionSyncSpec::deserialize(spec).unwrap_or_else(|error| {
        ConnectionSyncSpec { unreadable: why("spec", error), ..salvage(spec) }
    });
    let status = status.map(|status| {
        let read = ConnectionSyncStatus::deserialize(status).unwrap_or_else(|error| {
            spec.unreadable = spec.unreadable.take().or(why("status", error));
            field(&json!({"conditions": status["conditions"], "validUntil": status["validUntil"]}))
        });
        migrate(read, spec.source.kind())
    });
    ConnectionSync { metadata, spec, status }
}

impl ConnectionSync {
    /// What its spec and its status say about the database's addresses, past and present.
    pub fn evidence(&self) -> Evidence {
        let endpoints = self.spec.source.etcd.iter().flat_map(|etcd| &etcd.endpoints);
        // What was noted before an identity was pinned may have been another database's.
        let status =
            self.status.as_ref().filter(|it| it.identity.as_ref().is_some_and(|it| !it.is_empty()));
        let stored = status.and_then(|it| it.evidence.clone()).unwrap_or_default();
        Evidence {
            descriptions: status.map(|it| it.descriptions.clone()).unwrap_or_default(),
            ids: stored.ids,
            addresses: stored.addresses,
            peer_urls: stored.peer_urls,
            given_endpoints: endpoints.filter_map(|url| url.parse().ok()).collect(),
        }
    }
}

/// Who serves it, and which objects it has a claim to.
fn salvage(spec: &Json) -> ConnectionSyncSpec {
    let target = |target: &Json| TargetSpec {
        config_map: field(&target["configMap"]),
        secret: field(&target["secret"]),
        ..TargetSpec::default()
    };
    let [database, hall] = ["database", "hall"].map(|name| spec[name].as_str().unwrap_or_default());
    ConnectionSyncSpec {
        targets: spec["targets"].as_array().into_iter().flatten().map(target).collect(),
        ..ConnectionSyncSpec::new(database, hall, Mode::Observe, field(&spec["source"]))
    }
}

fn field<'a, T: Deserialize<'a> + Default>(json: &'a Json) -> T {
    T::deserialize(json).unwrap_or_default()
}

/// Ready's status and reason at `now`, as anyone but the object's own controller should take them.
pub fn verdict_of(sync: &ConnectionSync, now: Timestamp) -> (Truth, &str) {
    match &sync.status {
        _ if sync.spec.unreadable.is_some() => (Truth::Unknown, "Unreadable"),
        Some(status) => status.verdict_at(now),
        None => (Truth::Unknown, "Pending"),
    }
}

pub fn namespace_of(sync: &ConnectionSync) -> &str {
    sync.metadata.namespace.as_deref().unwrap_or_default()
}

pub fn name_of(sync: &ConnectionSync) -> &str {
    sync.metadata.name.as_deref().unwrap_or_default()
}

/// Empty if it has no such annotation.
pub fn check_now_of(sync: &ConnectionSync) -> &str {
    annotation_of(&sync.metadata, annotation::CHECK_NOW).unwrap_or_default()
}

pub fn verify_of(sync: &ConnectionSync) -> Option<&str> {
    annotation_of(&sync.metadata, annotation::VERIFY)
}

/// The reason, which may be empty, while it is paused.
pub fn pause_of(sync: &ConnectionSync) -> Option<&str> {
    let reason = annotation_of(&sync.metadata, annotation::PAUSED)?.trim();
    (!reason.eq_ignore_ascii_case("false")).then_some(if reason == "true" { "" } else { reason })
}

/// Changes whenever a person accepts a database, by `hallsync accept` or by setting `spec.identity`.
pub fn acceptance_of(sync: &ConnectionSync) -> String {
    let word = annotation_of(&sync.metadata, annotation::ACCEPTED).unwrap_or_default();
    format!("{}/{}", sync.spec.identity, printable(word, 64))
}

/// What people have asked of it, apart from its spec.
pub fn requests_of(sync: &ConnectionSync) -> impl PartialEq {
    (check_now_of(sync), verify_of(sync), pause_of(sync), acceptance_of(sync))
}

pub fn consents_to(sync: &ConnectionSync, namespace: &str) -> bool {
    annotation::allows(annotation_of(&sync.metadata, annotation::ALLOW_FROM), namespace)
}

pub fn annotation_of<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
