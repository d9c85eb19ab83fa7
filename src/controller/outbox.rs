//! Writes that may be late or lost, sent in the background: events, and nudges to kubelets.

use std::rc::Rc;

use chrono::{SecondsFormat, Utc};
use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;

use crate::{
    api::{ConnectionSync, annotation, name_of, namespace_of},
    kubernetes::{ApiServer, Collection, wire::MetadataOnly},
    model::{ApiError, Pod},
    pass::Event,
    support::task::Task,
};

const MAX_QUEUED_EVENTS: usize = 2048;
const MAX_QUEUED_PODS: usize = 8192;
const NUDGES_AT_ONCE: usize = 4;
/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;

pub struct Outbox {
    instance: String,
    events: mpsc::Sender<(String, String)>,
    pods: mpsc::Sender<Rc<Pod>>,
    _senders: [Task; 2],
}

impl Outbox {
    pub fn start(api: &ApiServer, instance: &str) -> Self {
        let (events, queued_events) = mpsc::channel(MAX_QUEUED_EVENTS);
        let (pods, queued_pods) = mpsc::channel(MAX_QUEUED_PODS);
        let senders = [
            Task::spawn(send_events(api.clone(), queued_events)),
            Task::spawn(nudge_all(api.clone(), queued_pods)),
        ];
        Self { instance: instance.to_owned(), events, pods, _senders: senders }
    }

    pub fn record(&self, sync: &ConnectionSync, events: Vec<Event>) {
        for event in events {
            if event.is_warning {
                tracing::warn!(reason = event.reason, "{}", event.note);
            } else {
                tracing::info!(reason = event.reason, "{}", event.note);
            }
            // As text, a waiting event takes a tenth of the space.
            if self
                .events
                .try_send((namespace_of(sync).to_owned(), self.object(sync, &event).to_string()))
                .is_err()
            {
                tracing::warn!("an event was dropped: too many are waiting");
            }
        }
    }

    /// Any change to a pod makes its kubelet refresh the pod's volumes at once.
    pub fn refresh(&self, pods: Vec<Rc<Pod>>) {
        if pods.into_iter().any(|pod| self.pods.try_send(pod).is_err()) {
            tracing::warn!("some pods were not refreshed: too many are waiting");
        }
    }

    /// kube's recorder would merge this with an earlier event, and show that one's string.
    fn object(&self, sync: &ConnectionSync, event: &Event) -> Json {
        let now = Utc::now();
        let note = if event.note.len() <= MAX_NOTE_BYTES {
            event.note.clone()
        } else {
            format!(
                "{}…",
                &event.note[..event.note.floor_char_boundary(MAX_NOTE_BYTES - '…'.len_utf8())]
            )
        };
        json!({
            "metadata": {"generateName": format!("{:.30}-{:x}-", name_of(sync).replace('.', "-"), now.timestamp_micros())},
            "eventTime": now.to_rfc3339_opts(SecondsFormat::Micros, true),
            "reportingController": "hallsync",
            "reportingInstance": self.instance,
            "action": "Reconcile",
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "note": note,
            "regarding": {
                "apiVersion": "hallsync.dev/v1alpha1",
                "kind": "ConnectionSync",
                "namespace": namespace_of(sync),
                "name": name_of(sync),
                "uid": sync.metadata.uid,
            },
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

async fn nudge_all(api: ApiServer, mut queue: mpsc::Receiver<Rc<Pod>>) {
    stream::poll_fn(|context| queue.poll_recv(context))
        .for_each_concurrent(NUDGES_AT_ONCE, |pod| nudge(&api, pod))
        .await;
}

async fn nudge(api: &ApiServer, pod: Rc<Pod>) {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    let pods = api.at(Collection::PODS, &*pod.namespace);
    match pods.annotate::<MetadataOnly>(&pod.name, &[(annotation::REPAIRED_AT, Some(&now))]).await {
        Ok(_) | Err(ApiError::Conflict) => {}
        Err(error) => tracing::warn!(pod = &*pod.name, %error, "a pod was not refreshed"),
    }
}
