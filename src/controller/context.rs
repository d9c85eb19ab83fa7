//! The real surroundings of one ConnectionSync's reconciles.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    metered::MeteredConnection, polling::Polling, refresh::PauseFlag, seeds::SeedCheck,
    state::Controller, telemetry::HallMetrics,
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, OLD_CRD, name_of, namespace_of},
    kubernetes::cache::{CachedObject, Handle, Update},
    model::{
        ApiError, Cluster, Context, Entry, Eviction, Freshness, Kind, Kubernetes,
        LabelledConfigMap, LeaseName, Notices, Observations, Peer, Place, Pod, PodFilter, Read,
        Reconciled, WorkloadLease, Write,
    },
    reconcile::{
        schedule::Triggers,
        worker::{Round, work},
    },
    source::{Connection, Credentials},
    support::clock::{Clock, Now, SystemClock},
    value::DatabaseKind,
};

/// Every call has a deadline, so a reconcile that lasts this long is a bug that a restart clears.
const STUCK_AFTER: Duration = Duration::from_mins(30);

/// A change to any of these makes a ConnectionSync another hall, with new memory and metrics.
#[derive(PartialEq)]
struct WorkerIdentity {
    uid: Option<String>,
    database: String,
    hall: String,
    kind: DatabaseKind,
}

impl WorkerIdentity {
    fn of(sync: &ConnectionSync) -> Self {
        Self {
            uid: sync.metadata.uid.clone(),
            database: sync.spec.database.clone(),
            hall: sync.spec.hall.clone(),
            kind: sync.spec.source.kind(),
        }
    }
}

pub struct HallContext {
    controller: Rc<Controller>,
    namespace: String,
    name: String,
    identity: WorkerIdentity,
    triggers: Rc<Triggers>,
    sync: CachedObject<ConnectionSync>,
    /// What the last reconcile read stays cached until the next has read what it needs.
    earlier_handles: RefCell<Vec<Handle>>,
    handles: RefCell<Vec<Handle>>,
    credentials: RefCell<Option<(String, Credentials)>>,
    connection: RefCell<Option<Connection>>,
    /// Why the hall has no certificate, although the controller has one.
    lacks_a_certificate: RefCell<Option<String>>,
    seed_check: SeedCheck,
    polling: Rc<Polling>,
    metrics: Rc<HallMetrics>,
    pause: PauseFlag,
    busy_since: Cell<Option<Instant>>,
}

impl HallContext {
    pub fn new(controller: &Rc<Controller>, triggers: Rc<Triggers>, sync: &ConnectionSync) -> Self {
        let cached = CachedObject::default();
        cached.listeners.add(&triggers);
        Self {
            controller: controller.clone(),
            namespace: namespace_of(sync).to_owned(),
            name: name_of(sync).to_owned(),
            identity: WorkerIdentity::of(sync),
            sync: cached,
            earlier_handles: RefCell::default(),
            handles: RefCell::default(),
            credentials: RefCell::default(),
            connection: RefCell::default(),
            lacks_a_certificate: RefCell::default(),
            seed_check: SeedCheck::default(),
            polling: Polling::new(controller, &triggers, namespace_of(sync)),
            metrics: Rc::new(controller.metrics.hall(sync)),
            pause: PauseFlag::default(),
            busy_since: Cell::default(),
            triggers,
        }
    }

    pub fn is_for(&self, sync: &ConnectionSync) -> bool {
        self.identity == WorkerIdentity::of(sync)
    }

    pub fn update(&self, sync: Rc<ConnectionSync>) {
        self.sync.update(Update::Is(sync));
    }

    pub fn is_stuck(&self) -> bool {
        self.busy_since.get().is_some_and(|since| since.elapsed() > STUCK_AFTER)
    }

    pub async fn work(self: Rc<Self>) {
        work(&*self, &self.triggers, &self.controller.is_leader, |round| self.end(round)).await;
    }

    fn end(&self, round: Round) {
        self.busy_since.set(None);
        match round {
            Round::Reconciled(reconciled) => self.publish(*reconciled),
            // The API server is away and nothing was read, so the earlier handles are kept.
            Round::Failed(error) => return tracing::warn!(%error, "the reconcile could not finish"),
            Round::Gone => {}
            Round::StoodBy => {
                self.polling.stop();
                self.seed_check.stop();
                self.metrics.forget_status();
            }
        }
        self.earlier_handles.replace(self.handles.take());
    }

    fn publish(&self, Reconciled { snapshot, answers, outcome, report, .. }: Reconciled) {
        if let Some(error) = &report.error {
            tracing::warn!(%error, "the reconcile could not finish");
        }
        let repaired =
            outcome.repaired.iter().filter(|it| !it.is_subscriber()).map(|target| &*target.label);
        self.metrics.record(report.status, repaired, report.progress);
        if let (Some(connection), Some((way, answer))) =
            (&*self.connection.borrow(), report.following)
        {
            if answers.database.is_ok() {
                // An operator's copies are a way in that stays current.
                let source = &snapshot.sync.spec.source;
                let seeds = if source.cluster().is_some() { &[] } else { source.seeds() };
                self.seed_check.update(seeds, connection, &answer, &self.triggers);
            } else {
                self.seed_check.stop();
            }
            self.polling.follow(connection, &way, answer);
        } else if let (Some(connection), Some(status)) =
            (&*self.connection.borrow(), snapshot.status())
        {
            self.polling.probe_members(connection, status);
        }
        self.controller.events.record(&snapshot.sync, report.events);
        if self.controller.options.refresh_mounts {
            self.controller.refresher.refresh(&report.refreshable, &self.pause);
        }
    }

    /// Keeps `cached` alive, and so its watch running, until the next reconcile has ended.
    fn keep<T: 'static>(&self, cached: T) -> Rc<T> {
        let handle = Rc::new(cached);
        self.handles.borrow_mut().push(handle.clone());
        handle
    }

    async fn write_subscriber(&self, write: &Write) -> Result<Rc<Entry>, ApiError> {
        let (place, Controller { api, caches, .. }) = (&write.place, &*self.controller);
        let written = api.write_data_object(write).await;
        match &written {
            Ok(object) => caches.subscribers().note(place, Some(object)),
            Err(ApiError::Conflict) => {
                caches.subscribers().note(place, api.read_data_object(place).await?.as_ref());
            }
            Err(_) => {}
        }
        written?.entry(place.kind, place.key.as_deref()).map(Rc::new)
    }

    /// A rotated Secret is picked up by the next timed reconcile.
    async fn credentials(&self, secret: &str, freshness: Freshness) -> Result<Credentials, String> {
        let kept = self.credentials.borrow().clone();
        if let Some((_, credentials)) =
            kept.filter(|(name, _)| name == secret && freshness == Freshness::Any)
        {
            return Ok(credentials);
        }
        let data = self.controller.api.read_secret(&self.namespace, secret).await?;
        let credentials = Credentials::recognize(data, &format!("the Secret {secret}"));
        self.credentials.replace(Some((secret.to_owned(), credentials.clone())));
        Ok(credentials)
    }
}

impl Clock for HallContext {
    fn now(&self) -> Now {
        SystemClock.now()
    }

    async fn sleep(&self, duration: Duration) {
        SystemClock.sleep(duration).await;
    }
}

impl Kubernetes for HallContext {
    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync> {
        self.busy_since.set(Some(Instant::now()));
        let fetch = self.controller.api.read_sync(&self.namespace, &self.name);
        Ok(self.sync.read(freshness, true, fetch).await?.filter(|sync| self.is_for(sync)))
    }

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster> {
        let watched = self.keep(self.controller.caches.clusters(&place.namespace).at(place));
        watched.read(&self.triggers, freshness, self.controller.api.read_cluster(place)).await
    }

    async fn cluster_exists(&self, place: &Place) -> Result<bool, ApiError> {
        self.controller.api.cluster_exists(place).await
    }

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry> {
        let watched =
            self.keep(self.controller.caches.entries(place.kind, &place.namespace).at(place));
        watched.read(&self.triggers, freshness, self.controller.api.read_entry(place)).await
    }

    fn pods(&self, namespace: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        let selection = self.controller.caches.pods(namespace).select(namespace, filter);
        self.handles.borrow_mut().push(selection.clone());
        selection.listeners.add(&self.triggers);
        selection.pods()
    }

    fn labelled_config_maps(
        &self,
        sync: &ConnectionSync,
    ) -> Result<Option<Vec<LabelledConfigMap>>, ApiError> {
        let cache = self.keep(self.controller.caches.subscribers());
        self.keep(cache.listeners(&sync.spec.database)).add(&self.triggers);
        cache.labelled_for(sync)
    }

    fn peers(&self, sync: &ConnectionSync) -> Vec<Peer> {
        self.controller.directory.peers(sync)
    }

    fn sees(&self, namespace: &str) -> bool {
        self.controller.directory.sees(namespace)
    }

    async fn write(&self, write: &Write) -> Result<Rc<Entry>, ApiError> {
        let (place, Controller { api, caches, .. }) = (&write.place, &*self.controller);
        if write.is_for_subscriber {
            self.write_subscriber(write).await
        } else if place.kind == Kind::Cluster {
            let watched = caches.clusters(&place.namespace).at(place);
            Ok(watched.object.write(api.write_cluster(write)).await?.status.clone())
        } else {
            let watched = caches.entries(place.kind, &place.namespace).at(place);
            watched.object.write(api.write_entry(write)).await
        }
    }

    async fn lease(&self, name: &LeaseName) -> Read<WorkloadLease> {
        self.controller.api.read_lease(name).await
    }

    async fn record_eviction(&self, eviction: &Eviction) -> Result<Rc<WorkloadLease>, ApiError> {
        self.controller.api.record_eviction(eviction).await
    }

    async fn evict(&self, eviction: &Eviction) -> Result<(), ApiError> {
        self.controller.api.evict(eviction).await.inspect(|()| self.metrics.record_eviction())
    }

    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<(), ApiError> {
        // This status acknowledges the pause, so no pod may be touched after it.
        self.pause.set(status.paused.is_some()).await;
        let write = async {
            let (written, is_whole) = self.controller.api.write_status(over, status).await?;
            if !self.controller.has_an_old_crd.replace(!is_whole) && !is_whole {
                tracing::warn!("{OLD_CRD}");
            }
            Ok(written)
        };
        self.sync.write(write).await.map(drop)
    }
}

impl Context for HallContext {
    type Database = MeteredConnection;

    fn observations(&self) -> Option<Observations> {
        self.polling.observations()
    }

    fn may_restart_pods(&self) -> bool {
        self.controller.options.restart_pods
    }

    fn notices(&self) -> Notices {
        let old_crd = self.controller.has_an_old_crd.get().then(|| OLD_CRD.to_owned());
        let certificate = self.lacks_a_certificate.borrow().clone();
        // For a namespace that is merely left out, that matters only once a dial needs TLS.
        let certificate =
            certificate.filter(|_| self.controller.options.own_certificate.serves(&self.namespace));
        let certificate = certificate.map(|why| format!("TLS cannot be used: {why}."));
        Notices {
            peers: self.controller.peers.borrow().values().cloned().collect(),
            certificate_expires_at: self
                .connection
                .borrow()
                .as_ref()
                .and_then(Connection::certificate_expiry),
            warnings: [old_crd, certificate, self.seed_check.warning()]
                .into_iter()
                .flatten()
                .collect(),
        }
    }

    async fn database(
        &self,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        freshness: Freshness,
    ) -> Result<MeteredConnection, String> {
        let (credentials, lack) = match (sync.spec.source.secret_name(), sync.spec.source.kind()) {
            (Some(secret), _) => (self.credentials(secret, freshness).await?, None),
            (None, DatabaseKind::FoundationDb) => {
                self.controller.options.own_certificate.for_namespace(&self.namespace)
            }
            (None, DatabaseKind::Etcd) => (Credentials::default(), None),
        };
        self.lacks_a_certificate.replace(lack.clone());
        let connection = self.controller.sources.connection(sync, running_version, credentials)?;
        self.connection.replace(Some(connection.clone()));
        let polling = Cell::new(Some(self.polling.clone()));
        Ok(MeteredConnection {
            connection,
            metrics: self.metrics.clone(),
            polling,
            lacks_a_certificate: lack,
        })
    }
}
