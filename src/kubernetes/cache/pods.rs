//! The index of pods, which answers for database pods, `spec.pods`, mounts and subscribers alike.
//!
//! It holds every running pod of its watch in slim form, so a new question costs no request.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use kube::runtime::watcher::Config;

use super::reflector::{Cause, Change, Index, ObjectKey, Reflector};
use crate::{
    kubernetes::{
        client::{ApiServer, Collection},
        pods::PodObject,
        watch::watch,
    },
    model::{ALL_NAMESPACES, ApiError, Pod, PodFilter, PodReport},
    reconcile::schedule::{Trigger, Triggers},
    support::{
        clock::{Clock, SystemClock},
        task::{Listeners, Shared, Task},
    },
};

pub struct PodCache {
    index: Rc<PodIndex>,
    _watch: Task,
}

#[derive(Default)]
struct PodIndex {
    reflector: Reflector<LabelledPod>,
    groups: Index<Group, LabelledPod>,
    /// A pod's change is shown only to the selections of the groups that the pod is in.
    selections: Shared<Group, Shared<PodFilter, Selection>>,
}

/// The pods that a filter has to look at: all of a namespace's, or those that use an object
/// with this name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Group {
    namespace: Rc<str>,
    using: Option<Box<str>>,
}

#[derive(Clone, PartialEq)]
struct LabelledPod {
    pod: Rc<Pod>,
    /// As JSON, which takes a fraction of a map's memory. It is parsed only when the pod changes,
    /// or a selector is new.
    labels: Rc<str>,
}

/// The pods that one filter picks, kept current for as long as this is held.
pub struct Selection {
    filter: PodFilter,
    pods: RefCell<BTreeMap<Rc<str>, Rc<Pod>>>,
    pub listeners: Listeners<Triggers>,
    _siblings: Rc<Shared<PodFilter, Selection>>,
    cache: Rc<PodCache>,
}

impl PodCache {
    /// `namespace` may be [`ALL_NAMESPACES`].
    pub fn start(api: &ApiServer, namespace: &str) -> Self {
        let scope = Some(namespace).filter(|it| *it != ALL_NAMESPACES);
        let events = watch(api, Collection::PODS, scope, Config::default());
        let index = Rc::<PodIndex>::default();
        let shared = index.clone();
        let watch = Task::spawn(async move {
            let slim = |key: &_, object, stored| LabelledPod::of(key, &object, stored);
            shared.reflector.follow(events, slim, |cause, it| shared.apply(cause, &it)).await;
        });
        Self { index, _watch: watch }
    }

    pub fn select(self: Rc<Self>, namespace: &str, filter: &PodFilter) -> Rc<Selection> {
        let (namespace, using) = match filter {
            PodFilter::Labelled(_) => (namespace, None),
            PodFilter::Using(place) => (&*place.namespace, Some(place.name.as_str().into())),
        };
        let group = Group { namespace: namespace.into(), using };
        let siblings = self.index.selections.get_or_make(&group, Shared::default);
        siblings.get_or_make(filter, || {
            let candidates = self.index.groups.get(&group).into_iter();
            let picked = candidates.filter(|(_, it)| picks(filter, &it.pod, &it.labels()));
            Selection {
                filter: filter.clone(),
                pods: RefCell::new(picked.map(|(key, it)| (key.name, it.pod)).collect()),
                listeners: Listeners::default(),
                _siblings: siblings.clone(),
                cache: self.clone(),
            }
        })
    }

    /// `Ok(false)` during the first list. Pods that were listed stay usable through an outage, but
    /// a missing right is reported, since it will not pass by itself.
    pub fn is_usable(&self) -> Result<bool, ApiError> {
        let has_listed = self.index.reflector.has_listed();
        match self.index.reflector.failure() {
            Some(error) if !has_listed || matches!(error, ApiError::Forbidden { .. }) => Err(error),
            _ => Ok(has_listed),
        }
    }
}

impl PodIndex {
    fn apply(&self, cause: Cause, changes: &[Change<LabelledPod>]) {
        for change in changes.iter().filter(|change| change.before != change.after) {
            let after = change.after.as_ref().map(|it| (&it.pod, it.labels()));
            let groups = self.groups.update(change, LabelledPod::groups);
            let siblings = groups.iter().filter_map(|group| self.selections.get(group));
            for selection in siblings.flat_map(|siblings| siblings.values()) {
                let picked = after.as_ref().filter(|it| picks(&selection.filter, it.0, &it.1));
                let news = selection.update(&change.key, picked.map(|(pod, _)| *pod));
                // The reports in the first list may be of any age, so they are no sign of a change.
                if let Some(trigger) = news.filter(|_| cause != Cause::FirstList) {
                    selection.post(&trigger);
                }
            }
        }
        if cause != Cause::Event {
            let all = self.selections.values().into_iter().flat_map(|siblings| siblings.values());
            all.for_each(|selection| selection.post(&Trigger::Cosmetic));
        }
    }
}

impl LabelledPod {
    fn of(key: &ObjectKey, object: &PodObject, stored: Option<Self>) -> Option<Self> {
        let mut pod = Pod { name: key.name.clone(), ..object.slim(&key.namespace)? };
        for report in &mut pod.reports {
            let mut known = stored.iter().flat_map(|stored| &stored.pod.reports);
            let unchanged = known.find(|known| known.content == report.content);
            report.first_seen = unchanged.map_or(SystemClock.now().tick, |it| it.first_seen);
        }
        let labels = serde_json::to_string(&object.metadata.labels).unwrap_or_default();
        let new = Self { pod: Rc::new(pod), labels: labels.into() };
        // Sharing an unchanged value keeps a second list from doubling the memory.
        Some(stored.filter(|stored| *stored == new).unwrap_or(new))
    }

    fn labels(&self) -> BTreeMap<String, String> {
        serde_json::from_str(&self.labels).unwrap_or_default()
    }

    fn groups(&self) -> Vec<Group> {
        let names = self.pod.uses.iter().map(|used| Some(used.name.clone())).chain([None]);
        names
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|using| Group { namespace: self.pod.namespace.clone(), using })
            .collect()
    }
}

fn picks(filter: &PodFilter, pod: &Pod, labels: &BTreeMap<String, String>) -> bool {
    match filter {
        PodFilter::Labelled(selector) => selector.matches(labels),
        PodFilter::Using(place) => pod.deliveries_of(place).next().is_some(),
    }
}

impl Selection {
    /// In order of name. `None` during the first list.
    pub fn pods(&self) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        Ok(self.cache.is_usable()?.then(|| self.pods.borrow().values().cloned().collect()))
    }

    fn update(&self, key: &ObjectKey, after: Option<&Rc<Pod>>) -> Option<Trigger> {
        let before = match after {
            Some(pod) => self.pods.borrow_mut().insert(key.name.clone(), pod.clone()),
            None => self.pods.borrow_mut().remove(&key.name),
        };
        pod_news(before.as_ref(), after)
    }

    fn post(&self, trigger: &Trigger) {
        self.listeners.all().iter().for_each(|triggers| triggers.post(trigger.clone()));
    }
}

/// The trigger that a pod's change raises in the halls that select it.
pub fn pod_news(before: Option<&Rc<Pod>>, after: Option<&Rc<Pod>>) -> Option<Trigger> {
    let Some(pod) = after else { return before.map(|_| Trigger::Cosmetic) };
    let old_reports = || before.into_iter().flat_map(|before| &before.reports);
    let old_change = before.and_then(|before| before.file_changed.as_ref());
    let mut reports = pod.reports.iter().map(|report| &report.content);
    match reports.find(|&report| old_reports().all(|old| old.content != *report)) {
        Some(PodReport::Holds(text)) => Some(Trigger::Reported(text.clone())),
        Some(PodReport::Problem(_)) => Some(Trigger::FileChanged),
        None if pod.file_changed.as_ref() != old_change => Some(Trigger::FileChanged),
        None => (before != after).then_some(Trigger::Cosmetic),
    }
}
