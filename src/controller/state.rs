//! What the workers of one controller share.

use std::{cell::Cell, rc::Rc};

use super::{
    directory::Directory, events::Recorder, options::Options, refresh::Refresher,
    telemetry::Metrics,
};
use crate::{
    kubernetes::{ApiServer, cache::Caches},
    source::{Access, Poller, Sources},
    support::task::Shared,
};

pub struct Controller {
    pub options: Options,
    pub api: ApiServer,
    pub caches: Caches,
    pub directory: Directory,
    pub sources: Rc<Sources>,
    /// By how they connect, through which way, and to which database.
    pub pollers: Shared<(Access, Rc<str>, String), Poller>,
    pub events: Recorder,
    pub refresher: Refresher,
    pub metrics: Metrics,
    pub is_leader: Cell<bool>,
}

impl Controller {
    pub fn new(options: Options, api: ApiServer, instance: &str) -> Self {
        Self {
            caches: Caches::new(api.clone()),
            directory: Directory::default(),
            sources: Sources::new(&options.clients),
            pollers: Shared::default(),
            events: Recorder::start(&api, instance),
            refresher: Refresher::start(&api),
            metrics: Metrics::new(options.hall.as_deref()),
            is_leader: Cell::new(false),
            options,
            api,
        }
    }

    pub fn lead(&self, is_leader: bool) {
        self.is_leader.set(is_leader);
        if !is_leader {
            self.refresher.abandon();
        }
        self.metrics.set_leader(is_leader);
        self.directory.trigger_all();
    }
}
