//! Hurrying the kubelets: any change to a pod makes its kubelet refresh the pod's volumes at once.

use std::rc::Rc;

use chrono::{SecondsFormat, Utc};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;

use crate::{
    api::annotation,
    kubernetes::{ApiServer, Collection, wire::MetadataOnly},
    model::{ApiError, Pod},
    support::task::Task,
};

const MAX_QUEUED: usize = 8192;
const NUDGES_AT_ONCE: usize = 4;

pub struct Refresher {
    pods: mpsc::Sender<Rc<Pod>>,
    _sender: Task,
}

impl Refresher {
    pub fn start(api: &ApiServer) -> Self {
        let (pods, queue) = mpsc::channel(MAX_QUEUED);
        Self { pods, _sender: Task::spawn(nudge_all(api.clone(), queue)) }
    }

    pub fn refresh(&self, pods: Vec<Rc<Pod>>) {
        if pods.into_iter().any(|pod| self.pods.try_send(pod).is_err()) {
            tracing::warn!("some pods were not refreshed: too many are waiting");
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
