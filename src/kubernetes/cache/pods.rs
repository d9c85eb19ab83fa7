//! The pods that some filter picks in one namespace, or in all. All others are dropped as they arrive.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use futures::StreamExt;
use kube::runtime::watcher::Config;
use tokio::sync::Notify;

use crate::{
    kubernetes::{
        client::{ApiServer, Collection},
        pods::PodObject,
        watch::{Change, watch},
    },
    model::{ALL_NAMESPACES, ApiError, Pod, PodFilter, PodReport},
    reconcile::schedule::{Trigger, Triggers},
    support::{
        clock::{Clock, SystemClock},
        task::{Listeners, Shared, Task},
    },
};

/// Filters that arrive together share one list.
const LIST_DELAY: Duration = Duration::from_millis(50);

type Pods = BTreeMap<Rc<str>, Rc<Pod>>;

pub struct PodCache {
    index: Rc<Index>,
    _watch: Task,
}

struct Index {
    namespace: Rc<str>,
    selections: Shared<PodFilter, Selection>,
    /// A new filter needs the pods that were dropped before it came.
    wants_list: Notify,
}

pub struct Selection {
    filter: PodFilter,
    /// `None` until its first list has ended.
    pods: RefCell<Result<Option<Pods>, ApiError>>,
    pub listeners: Listeners<Triggers>,
}

impl PodCache {
    pub fn start(api: &ApiServer, namespace: &str) -> Self {
        let index = Rc::new(Index {
            namespace: namespace.into(),
            selections: Shared::default(),
            wants_list: Notify::new(),
        });
        Self { _watch: Task::spawn(index.clone().follow(api.clone())), index }
    }

    pub fn select(&self, filter: &PodFilter) -> Rc<Selection> {
        self.index.selections.get_or_make(filter, || {
            self.index.wants_list.notify_one();
            Selection {
                filter: filter.clone(),
                pods: RefCell::new(Ok(None)),
                listeners: Listeners::default(),
            }
        })
    }

    pub fn is_settled(&self) -> bool {
        self.index.selections.values().iter().all(|selection| !selection.is_loading())
    }
}

impl Index {
    async fn follow(self: Rc<Self>, api: ApiServer) {
        loop {
            tokio::time::sleep(LIST_DELAY).await;
            let scope = Some(&*self.namespace).filter(|it| *it != ALL_NAMESPACES);
            let mut changes = watch(&api, Collection::PODS, scope, Config::default());
            // A list in progress is never abandoned, so a stream of new filters starves nobody.
            let mut listing: Option<Vec<(Rc<Selection>, Pods)>> = Some(Vec::new());
            loop {
                tokio::select! {
                    Some(change) = changes.next() => self.apply(change, &mut listing),
                    () = self.wants_list.notified(), if listing.is_none() => {
                        if self.selections.values().iter().any(|selection| selection.is_loading()) {
                            break;
                        }
                    }
                }
            }
        }
    }

    fn apply(&self, change: Change<PodObject>, listing: &mut Option<Vec<(Rc<Selection>, Pods)>>) {
        match change {
            Change::ListBegan => {
                *listing = Some(
                    self.selections
                        .values()
                        .into_iter()
                        .map(|selection| (selection, Pods::new()))
                        .collect(),
                );
            }
            Change::Listed(object) => {
                let Some(pod) = self.slim(&object) else { return };
                for (_, pods) in listing
                    .iter_mut()
                    .flatten()
                    .filter(|(selection, _)| selection.picks(&object, &pod))
                {
                    pods.insert(pod.name.clone(), pod.clone());
                }
            }
            Change::ListEnded => listing
                .take()
                .into_iter()
                .flatten()
                .for_each(|(selection, pods)| selection.reset(pods)),
            Change::Applied(object) => self.place(&object, self.slim(&object).as_ref()),
            Change::Deleted(object) => self.place(&object, None),
            Change::Failed(error) => {
                *listing = None;
                self.selections.values().iter().for_each(|selection| selection.fail(&error));
            }
        }
    }

    fn slim(&self, object: &PodObject) -> Option<Rc<Pod>> {
        let namespace = object.metadata.namespace.as_deref().filter(|it| **it != *self.namespace);
        let mut pod = object.slim(&namespace.map_or_else(|| self.namespace.clone(), Rc::from))?;
        if pod.report.is_some() {
            let known = self.covering(object).find_map(|it| it.get(&pod.name));
            let unchanged = known.filter(|known| known.report == pod.report);
            pod.reported_at = unchanged.map_or(SystemClock.now().tick, |known| known.reported_at);
        }
        Some(Rc::new(pod))
    }

    /// A selection holds the pods of one namespace, by name.
    fn covering(&self, object: &PodObject) -> impl Iterator<Item = Rc<Selection>> {
        self.selections.values().into_iter().filter(|selection| match &selection.filter {
            PodFilter::Mounting(place) => {
                object.metadata.namespace.as_ref() == Some(&place.namespace)
            }
            PodFilter::Labelled(_) => true,
        })
    }

    fn place(&self, object: &PodObject, pod: Option<&Rc<Pod>>) {
        let name = object.metadata.name.as_deref().unwrap_or_default();
        for selection in self.covering(object) {
            let after = pod.filter(|pod| selection.picks(object, pod));
            let before = match (&mut *selection.pods.borrow_mut(), after) {
                (Ok(Some(pods)), Some(pod)) => pods.insert(pod.name.clone(), pod.clone()),
                (Ok(Some(pods)), None) => pods.remove(name),
                _ => continue,
            };
            selection.announce(before.as_ref(), after);
        }
    }
}

impl Selection {
    pub fn pods(&self) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        match &*self.pods.borrow() {
            Ok(pods) => Ok(pods.as_ref().map(|pods| pods.values().cloned().collect())),
            Err(error) => Err(error.clone()),
        }
    }

    fn is_loading(&self) -> bool {
        matches!(*self.pods.borrow(), Ok(None))
    }

    fn get(&self, name: &str) -> Option<Rc<Pod>> {
        self.pods.borrow().as_ref().ok()?.as_ref()?.get(name).cloned()
    }

    fn picks(&self, object: &PodObject, pod: &Pod) -> bool {
        match &self.filter {
            PodFilter::Labelled(selector) => {
                selector.matches(object.metadata.labels.as_ref().unwrap_or(&BTreeMap::new()))
            }
            PodFilter::Mounting(place) => pod.mounts(place),
        }
    }

    fn reset(&self, pods: Pods) {
        if let Ok(Some(before)) = &*self.pods.borrow() {
            pods.iter().for_each(|(name, pod)| self.announce(before.get(name), Some(pod)));
        }
        drop(self.pods.replace(Ok(Some(pods))));
        self.post(&Trigger::Cosmetic);
    }

    /// What is known survives an outage. A refusal is shown, since it will not pass by itself.
    fn fail(&self, error: &ApiError) {
        let shows = self.is_loading() || matches!(error, ApiError::Forbidden { .. });
        if shows && self.pods.replace(Err(error.clone())).err().as_ref() != Some(error) {
            self.post(&Trigger::Cosmetic);
        }
    }

    fn announce(&self, before: Option<&Rc<Pod>>, after: Option<&Rc<Pod>>) {
        if let Some(trigger) = pod_news(before, after) {
            self.post(&trigger);
        }
    }

    fn post(&self, trigger: &Trigger) {
        self.listeners.all().iter().for_each(|triggers| triggers.post(trigger.clone()));
    }
}

/// What a pod's change means to the halls that select it.
pub fn pod_news(before: Option<&Rc<Pod>>, after: Option<&Rc<Pod>>) -> Option<Trigger> {
    let Some(pod) = after else { return before.map(|_| Trigger::Cosmetic) };
    let old_report = before.and_then(|before| before.report.as_ref());
    let old_change = before.and_then(|before| before.file_changed.as_ref());
    match pod.report.as_ref().filter(|&report| Some(report) != old_report) {
        Some(PodReport::Holds(text)) => Some(Trigger::Reported(text.clone())),
        Some(PodReport::Problem(_)) => Some(Trigger::FileChanged),
        None if pod.file_changed.as_ref() != old_change => Some(Trigger::FileChanged),
        None => (before != after).then_some(Trigger::Cosmetic),
    }
}
