//! What the workers of one controller share.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::{
    directory::Directory, events::Recorder, options::Options, refresh::Refresher,
    telemetry::Metrics,
};
use crate::{
    api::PeerStatus,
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
    pub peers: RefCell<BTreeMap<Rc<str>, PeerStatus>>,
    /// The API server has dropped a part of the last status that was written.
    pub has_an_old_crd: Cell<bool>,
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
            peers: RefCell::default(),
            has_an_old_crd: Cell::new(false),
            options,
            api,
        }
    }

    /// `None` for a peer that is no longer configured.
    pub fn note_peer(&self, name: &Rc<str>, status: Option<PeerStatus>) {
        let mut peers = self.peers.borrow_mut();
        if peers.get(name) == status.as_ref() {
            return;
        }
        if let Some(problem) = status.as_ref().and_then(|status| status.problem.as_ref()) {
            tracing::warn!(peer = &**name, problem, "a peer cannot be read");
        }
        peers.remove(name);
        peers.extend(status.map(|status| (name.clone(), status)));
        self.metrics.set_peers(peers.values().cloned().collect());
        self.directory.trigger_all();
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
