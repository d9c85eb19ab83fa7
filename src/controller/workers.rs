//! Keeping one worker for each ConnectionSync that this controller serves.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use futures::StreamExt;
use kube::runtime::watcher::Config;
use tracing::Instrument;

use super::{context::HallContext, directory::Key, feed::Feed, state::Controller};
use crate::{
    api::{ConnectionSync, name_of, namespace_of},
    kubernetes::{Change, Collection, watch, wire::SyncObject},
    support::task::Task,
};

/// Dropping a worker kills its children and removes their files.
#[derive(Default)]
pub struct Workers(RefCell<HashMap<Key, Worker>>);

struct Worker {
    context: Rc<HallContext>,
    task: Task,
}

impl Workers {
    pub async fn follow(&self, controller: &Rc<Controller>, feed: &Feed) {
        let directory = &controller.directory;
        let record = |object: SyncObject, exists: bool| {
            let peer = feed.peer(object.into());
            let key = Key::of(&peer);
            directory.record(&key, exists.then_some(peer));
            key
        };
        let mut changes =
            watch(&feed.api, Collection::SYNCS, feed.namespace.as_deref(), Config::default());
        // What the list in progress has held so far.
        let mut listing = None;
        while let Some(change) = changes.next().await {
            match change {
                Change::ListBegan => listing = Some(HashSet::new()),
                Change::Listed(object) => {
                    listing.get_or_insert_default().extend([record(object, true)]);
                }
                // Workers start only now, so that each sees all its peers from the first.
                Change::ListEnded => {
                    let listed = listing.take().unwrap_or_default();
                    for key in directory.keys().iter().filter(|key| feed.covers(key)) {
                        if !listed.contains(key) {
                            directory.record(key, None);
                        }
                        self.update(controller, feed, key);
                    }
                    if feed.remote.is_none() {
                        directory.note_listed(feed.namespace.as_deref());
                    }
                    feed.can_list.set(true);
                }
                Change::Applied(object) => self.update(controller, feed, &record(object, true)),
                Change::Deleted(object) => self.update(controller, feed, &record(object, false)),
                Change::Failed(_) if listing.is_some() => feed.can_list.set(false),
                Change::Failed(_) => {}
            }
        }
    }

    pub fn any_is_stuck(&self) -> bool {
        self.0.borrow().values().any(|worker| worker.task.has_ended() || worker.context.is_stuck())
    }

    /// Starts, updates or stops the worker for `key`.
    fn update(&self, controller: &Rc<Controller>, feed: &Feed, key: &Key) {
        if !feed.is_served {
            return;
        }
        let current = self.0.borrow_mut().remove(key);
        let sync = controller.directory.get(key);
        let Some(sync) = sync.filter(|sync| controller.options.serves(&sync.spec.hall)) else {
            return;
        };
        let worker = current
            .filter(|worker| worker.context.is_for(&sync))
            .unwrap_or_else(|| Worker::start(controller, key, &sync));
        worker.context.update(sync);
        self.0.borrow_mut().insert(key.clone(), worker);
    }
}

impl Worker {
    fn start(controller: &Rc<Controller>, key: &Key, sync: &ConnectionSync) -> Self {
        let span = tracing::info_span!(
            "hall",
            namespace = namespace_of(sync),
            name = name_of(sync),
            database = sync.spec.database,
            hall = sync.spec.hall
        );
        let context =
            Rc::new(HallContext::new(controller, controller.directory.triggers(key), sync));
        Self { task: Task::spawn(context.clone().work().instrument(span)), context }
    }
}
