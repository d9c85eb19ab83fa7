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
const NUDGES_AT_ONCE: usize = 4;
/// A hundred pods a second.
const SPACING: Duration = Duration::from_millis(10);

/// A pod's namespace and name.
type Key = (Rc<str>, Rc<str>);
type Waiting = Rc<RefCell<HashSet<Key>>>;

/// Shut while a hall is paused. Its pods that are still waiting are then passed over.
#[derive(Clone, Default)]
pub struct Gate {
    is_shut: Rc<RwLock<bool>>,
}

impl Gate {
    /// Shutting it waits for the nudges that are under way.
    pub async fn set_open(&self, is_open: bool) {
        if *self.is_shut.read().await == is_open {
            *self.is_shut.write().await = !is_open;
        }
    }
}

pub struct Refresher {
    queue: mpsc::Sender<(Key, Gate)>,
    /// What is in the queue. One nudge brings a pod every change made before it.
    waiting: Waiting,
    _sender: Task,
}

impl Refresher {
    pub fn start(api: &ApiServer) -> Self {
        let ((queue, pods), waiting) = (mpsc::channel(MAX_WAITING), Waiting::default());
        let sender = Task::spawn(nudge_all(api.with_own_queue(), pods, waiting.clone()));
        Self { queue, waiting, _sender: sender }
    }

    /// For a replica that has lost the Lease, and so would not hear of a pause.
    pub fn abandon(&self) {
        self.waiting.borrow_mut().clear();
    }

    pub fn refresh(&self, pods: &[Rc<Pod>], gate: &Gate) {
        let mut waiting = self.waiting.borrow_mut();
        for key in pods.iter().map(|pod| (pod.namespace.clone(), pod.name.clone())) {
            if !waiting.contains(&key) && self.queue.try_send((key.clone(), gate.clone())).is_err()
            {
                return tracing::warn!("some pods were not refreshed: too many are waiting");
            }
            waiting.insert(key);
        }
    }
}

async fn nudge_all(api: ApiServer, pods: mpsc::Receiver<(Key, Gate)>, waiting: Waiting) {
    let mut pace = interval(SPACING);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    stream::unfold((pods, pace), async |(mut pods, mut pace)| {
        let (key, gate) = pods.recv().await?;
        pace.tick().await;
        let is_wanted = waiting.borrow_mut().remove(&key);
        Some((is_wanted.then_some((key, gate)), (pods, pace)))
    })
    .filter_map(ready)
    .for_each_concurrent(NUDGES_AT_ONCE, |(key, gate)| nudge(&api, key, gate))
    .await;
}

async fn nudge(api: &ApiServer, (namespace, name): Key, gate: Gate) {
    let is_shut = gate.is_shut.read().await;
    if *is_shut {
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
