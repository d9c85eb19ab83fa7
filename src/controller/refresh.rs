//! Hurrying the kubelets: any change to a pod makes its kubelet refresh the pod's volumes at once.

use std::{cell::RefCell, collections::HashSet, future::ready, rc::Rc, time::Duration};

use chrono::{SecondsFormat, Utc};
use futures::{StreamExt, stream};
use tokio::{
    sync::{RwLock, mpsc},
    time::{MissedTickBehavior, interval},
};

use crate::{
    api::annotation,
    kubernetes::{ApiServer, Collection, wire::MetadataOnly},
    model::{ApiError, Pod},
    support::task::Task,
};

const MAX_WAITING: usize = 8192;
const PATCHES_AT_ONCE: usize = 4;
/// A hundred pods a second.
const SPACING: Duration = Duration::from_millis(10);

/// A pod's namespace and name.
type PodKey = (Rc<str>, Rc<str>);
type Waiting = Rc<RefCell<HashSet<PodKey>>>;

/// Whether a hall is paused. While it is, its pods that are still in the queue are skipped.
#[derive(Clone, Default)]
pub struct PauseFlag {
    is_paused: Rc<RwLock<bool>>,
}

impl PauseFlag {
    /// Waits for the pod patches that are under way, so that none lands after a pause.
    pub async fn set(&self, is_paused: bool) {
        if *self.is_paused.read().await != is_paused {
            *self.is_paused.write().await = is_paused;
        }
    }
}

pub struct Refresher {
    queue: mpsc::Sender<(PodKey, PauseFlag)>,
    /// What is in the queue. One patch brings a pod every change made before it.
    waiting: Waiting,
    _sender: Task,
}

impl Refresher {
    pub fn start(api: &ApiServer) -> Self {
        let ((queue, pods), waiting) = (mpsc::channel(MAX_WAITING), Waiting::default());
        let sender = Task::spawn(patch_all(api.with_own_queue(), pods, waiting.clone()));
        Self { queue, waiting, _sender: sender }
    }

    /// Empties the queue. A replica that has lost the Lease must, since it would not hear of a pause.
    pub fn abandon(&self) {
        self.waiting.borrow_mut().clear();
    }

    pub fn refresh(&self, pods: &[Rc<Pod>], pause: &PauseFlag) {
        let mut waiting = self.waiting.borrow_mut();
        for key in pods.iter().map(|pod| (pod.namespace.clone(), pod.name.clone())) {
            if !waiting.contains(&key) && self.queue.try_send((key.clone(), pause.clone())).is_err()
            {
                return tracing::warn!("some pods were not refreshed: too many are waiting");
            }
            waiting.insert(key);
        }
    }
}

async fn patch_all(api: ApiServer, pods: mpsc::Receiver<(PodKey, PauseFlag)>, waiting: Waiting) {
    let mut pace = interval(SPACING);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    stream::unfold((pods, pace), async |(mut pods, mut pace)| {
        let (key, pause) = pods.recv().await?;
        pace.tick().await;
        let is_wanted = waiting.borrow_mut().remove(&key);
        Some((is_wanted.then_some((key, pause)), (pods, pace)))
    })
    .filter_map(ready)
    .for_each_concurrent(PATCHES_AT_ONCE, |(key, pause)| patch(&api, key, pause))
    .await;
}

async fn patch(api: &ApiServer, (namespace, name): PodKey, pause: PauseFlag) {
    let is_paused = pause.is_paused.read().await;
    if *is_paused {
        return;
    }
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    let pods = api.at(Collection::PODS, &*namespace);
    match pods.annotate::<MetadataOnly>(&name, &[(annotation::REPAIRED_AT, Some(&now))]).await {
        Ok(_) | Err(ApiError::Conflict) => {}
        Err(error) => {
            tracing::warn!(pod = format!("{namespace}/{name}"), %error, "a pod was not refreshed");
        }
    }
}
