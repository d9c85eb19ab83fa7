//! Recording events, in the background: they may be late or lost, and never delay a repair.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;

use crate::{
    api::{ConnectionSync, name_of, namespace_of},
    kubernetes::{ApiServer, Collection, wire::MetadataOnly},
    model::Event,
    support::{task::Task, text::shortened},
};

const MAX_QUEUED: usize = 2048;
/// The API server's limit on the length of an event's note.
const MAX_NOTE_BYTES: usize = 1024;

pub struct Recorder {
    instance: String,
    events: mpsc::Sender<(String, String)>,
    _sender: Task,
}

impl Recorder {
    pub fn start(api: &ApiServer, instance: &str) -> Self {
        let (events, queue) = mpsc::channel(MAX_QUEUED);
        Self {
            instance: instance.to_owned(),
            events,
            _sender: Task::spawn(send_events(api.clone(), queue)),
        }
    }

    pub fn record(&self, sync: &ConnectionSync, events: Vec<Event>) {
        let mut last_note = String::new();
        for event in events {
            // An eviction is an event on two objects, and one line in the log.
            match (
                std::mem::replace(&mut last_note, event.note.clone()) == event.note,
                event.is_warning,
            ) {
                (true, _) => {}
                (false, true) => tracing::warn!(reason = event.reason, "{}", event.note),
                (false, false) => tracing::info!(reason = event.reason, "{}", event.note),
            }
            let namespace = event.about.as_ref().map_or(namespace_of(sync), |it| &it.namespace);
            // Queue the event as text, which takes a tenth of the memory of a JSON tree.
            if self
                .events
                .try_send((namespace.to_owned(), self.object(sync, &event).to_string()))
                .is_err()
            {
                tracing::warn!("an event was dropped: too many are waiting");
            }
        }
    }

    /// Builds the Event object. kube's own recorder is not used, because it would merge this event
    /// with an earlier one and show the earlier connection string.
    fn object(&self, sync: &ConnectionSync, event: &Event) -> Json {
        let now = Utc::now();
        let (version, kind, namespace, name, uid) = match &event.about {
            Some(it) => ("v1", it.kind, &*it.namespace, &*it.name, it.uid.as_deref()),
            None => (
                "hallsync.dev/v1alpha1",
                "ConnectionSync",
                namespace_of(sync),
                name_of(sync),
                sync.metadata.uid.as_deref(),
            ),
        };
        json!({
            "metadata": {"generateName": format!("{:.30}-{:x}-", name.replace('.', "-"), now.timestamp_micros())},
            "eventTime": now.to_rfc3339_opts(SecondsFormat::Micros, true),
            "reportingController": "hallsync",
            "reportingInstance": self.instance,
            "action": "Reconcile",
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "note": shortened(&event.note, MAX_NOTE_BYTES),
            "regarding": {"apiVersion": version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
        })
    }
}

async fn send_events(api: ApiServer, mut queue: mpsc::Receiver<(String, String)>) {
    while let Some((namespace, event)) = queue.recv().await {
        if let Err(error) =
            api.at(Collection::EVENTS, &*namespace).create::<MetadataOnly>(&event).await
        {
            tracing::warn!(%error, "an event was not recorded");
        }
    }
}
