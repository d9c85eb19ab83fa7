//! The real surroundings of one ConnectionSync's reconciles.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use super::{polling::Polling, refresh::Gate, state::Controller, telemetry::HallMetrics};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Selector, name_of, namespace_of},
    kubernetes::cache::{CachedObject, Handle, Update},
    model::{
        ApiError, Cluster, Context, Database, Entry, Freshness, Kind, Kubernetes, Peer, Place, Pod,
        PodFilter, Read, Reconciled, Reply, Subscriber, Survey, Write,
    },
    reconcile::{
        schedule::Triggers,
        worker::{Round, work},
    },
    source::{Connection, Credentials},
    support::clock::{Clock, Now, SystemClock},
    value::Answer,
};

/// Every call has a deadline, so a reconcile that lasts this long is a bug that a restart clears.
const STUCK_AFTER: Duration = Duration::from_mins(30);

/// A change to any of these makes it another hall, with a memory and metrics of its own.
type Life = (Option<String>, String, String, bool);

fn life_of(sync: &ConnectionSync) -> Life {
    (
        sync.metadata.uid.clone(),
        sync.spec.database.clone(),
        sync.spec.hall.clone(),
        sync.spec.source.etcd.is_some(),
    )
}

pub struct HallContext {
    controller: Rc<Controller>,
    namespace: String,
    name: String,
    life: Life,
    triggers: Rc<Triggers>,
    sync: CachedObject<ConnectionSync>,
    /// What the last reconcile read stays cached until the next has read what it needs.
    earlier_handles: RefCell<Vec<Handle>>,
    handles: RefCell<Vec<Handle>>,
    credentials: RefCell<Option<(String, Credentials)>>,
    connection: RefCell<Option<Connection>>,
    polling: Rc<Polling>,
    metrics: Rc<HallMetrics>,
    gate: Gate,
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
            life: life_of(sync),
            sync: cached,
            earlier_handles: RefCell::default(),
            handles: RefCell::default(),
            credentials: RefCell::default(),
            connection: RefCell::default(),
            polling: Polling::new(controller, &triggers, namespace_of(sync)),
            metrics: Rc::new(controller.metrics.hall(sync)),
            gate: Gate::default(),
            busy_since: Cell::default(),
            triggers,
        }
    }

    pub fn is_for(&self, sync: &ConnectionSync) -> bool {
        self.life == life_of(sync)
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
            // It read nothing, because the API server is away, and so lets go of nothing.
            Round::Failed(error) => return tracing::warn!(%error, "the reconcile could not finish"),
            Round::Gone => {}
            Round::StoodBy => {
                self.polling.stop();
                self.metrics.withdraw();
            }
        }
        self.earlier_handles.replace(self.handles.take());
    }

    fn publish(&self, Reconciled { snapshot, outcome, report, .. }: Reconciled) {
        if let Some(error) = &report.error {
            tracing::warn!(%error, "the reconcile could not finish");
        }
        let repaired =
            outcome.repaired.iter().filter(|it| !it.is_subscriber()).map(|target| &*target.label);
        self.metrics.record(report.status, repaired, report.progress);
        if let (Some(connection), Some((way, answer))) =
            (&*self.connection.borrow(), report.following)
        {
            self.polling.follow(connection, &way, answer);
        }
        self.controller.events.record(&snapshot.sync, report.events);
        if self.controller.options.refresh_mounts {
            self.controller.refresher.refresh(&report.refreshable, &self.gate);
        }
    }

    fn keep<T: 'static>(&self, cached: T) -> Rc<T> {
        let handle = Rc::new(cached);
        self.handles.borrow_mut().push(handle.clone());
        handle
    }

    async fn write_subscriber(&self, write: &Write) -> Result<Rc<Entry>, ApiError> {
        let (place, Controller { api, caches, .. }) = (&write.place, &*self.controller);
        let written = api.write_bundle(write).await;
        match &written {
            Ok(object) => caches.subscribers().note(place, Some(object)),
            Err(ApiError::Conflict) => {
                caches.subscribers().note(place, api.read_bundle(place).await?.as_ref());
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
        let credentials =
            Credentials::new(self.controller.api.read_secret(&self.namespace, secret).await?);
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

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry> {
        let watched =
            self.keep(self.controller.caches.entries(place.kind, &place.namespace).at(place));
        watched.read(&self.triggers, freshness, self.controller.api.read_entry(place)).await
    }

    fn pods(&self, namespace: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        let selection = self.keep(self.keep(self.controller.caches.pods(namespace)).select(filter));
        selection.listeners.add(&self.triggers);
        selection.pods()
    }

    fn subscribers(
        &self,
        sync: &ConnectionSync,
        admitted: &Selector,
    ) -> Result<Option<Vec<Subscriber>>, ApiError> {
        let cache = self.keep(self.controller.caches.subscribers());
        self.keep(cache.listeners(&sync.spec.database)).add(&self.triggers);
        cache.of(sync, admitted)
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

    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<(), ApiError> {
        // This status acknowledges the pause, so no pod may be touched after it.
        self.gate.set_open(status.paused.is_none()).await;
        self.sync.write(self.controller.api.write_status(over, status)).await.map(drop)
    }
}

impl Context for HallContext {
    type Database = Metered;

    fn survey(&self) -> Option<Survey> {
        self.polling.survey()
    }

    async fn database(
        &self,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        freshness: Freshness,
    ) -> Result<Metered, String> {
        let credentials = match sync.spec.source.secret_name() {
            Some(secret) => self.credentials(secret, freshness).await?,
            None => Credentials::default(),
        };
        let connection = self.controller.sources.connection(sync, running_version, credentials)?;
        self.connection.replace(Some(connection.clone()));
        let polling = Cell::new(Some(self.polling.clone()));
        Ok(Metered { connection, metrics: self.metrics.clone(), polling })
    }
}

/// A connection whose reads are counted. They are boxed, so that a reconcile holds only those it makes.
pub struct Metered {
    connection: Connection,
    metrics: Rc<HallMetrics>,
    /// Told of the first read only. The reconcile does not act on what its later ones hear.
    polling: Cell<Option<Rc<Polling>>>,
}

impl Database for Metered {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        let (began, polling) = (Instant::now(), self.polling.take());
        let reply = Box::pin(self.connection.ask(way)).await;
        self.metrics.record_probe(reply.is_ok(), began.elapsed());
        tracing::debug!(error = reply.as_ref().err(), took = ?began.elapsed(), "asked the database");
        if let (Ok(reply), Some(polling)) = (&reply, polling)
            && self.connection.is_of_the_polled_kind(reply)
        {
            polling.answered(way, &reply.answer);
        }
        reply
    }

    async fn diagnose(&self, way: &str) -> Option<String> {
        Box::pin(self.connection.diagnose(way)).await
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        Box::pin(self.connection.reaches_every_coordinator(answer)).await
    }
}
