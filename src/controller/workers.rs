//! Keeping one worker for each ConnectionSync that this controller serves.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use tracing::Instrument;

use super::{context::HallContext, directory::SyncKey, state::Controller, sync_watch::SyncWatch};
use crate::{
    api::{ConnectionSync, name_of, namespace_of},
    support::task::Task,
};

/// Dropping a worker kills its child processes and removes their files.
#[derive(Default)]
pub struct Workers(RefCell<HashMap<SyncKey, Worker>>);

struct Worker {
    context: Rc<HallContext>,
    task: Task,
}

impl Workers {
    pub async fn follow(&self, controller: &Rc<Controller>, sync_watch: &SyncWatch) {
        let following = sync_watch.follow(&controller.directory, |changes| {
            for change in changes.into_iter().filter(|_| sync_watch.is_served) {
                self.update(controller, change.key, change.after.map(|peer| peer.sync));
            }
        });
        following.await;
    }

    pub fn any_is_stuck(&self) -> bool {
        self.0.borrow().values().any(|worker| worker.task.has_ended() || worker.context.is_stuck())
    }

    /// Starts, updates or stops the worker for `key`.
    fn update(&self, controller: &Rc<Controller>, key: SyncKey, sync: Option<Rc<ConnectionSync>>) {
        let current = self.0.borrow_mut().remove(&key);
        let Some(sync) = sync.filter(|sync| controller.options.serves(&sync.spec.hall)) else {
            return;
        };
        let worker = current
            .filter(|worker| worker.context.is_for(&sync))
            .unwrap_or_else(|| Worker::start(controller, &key, &sync));
        worker.context.update(sync);
        self.0.borrow_mut().insert(key, worker);
    }
}

impl Worker {
    fn start(controller: &Rc<Controller>, key: &SyncKey, sync: &ConnectionSync) -> Self {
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
