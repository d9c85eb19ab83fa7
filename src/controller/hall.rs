//! The real world around one ConnectionSync, and the task that works in it.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use tracing::Instrument;

use super::{
    Controller,
    cache::{Handle, Slot, Update},
    inbox::Inbox,
    lookout::Lookout,
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Selector, name_of, namespace_of},
    controller::telemetry::HallMetrics,
    model::{
        ApiError, Cluster, Database, Entry, Freshness, Kind, Peer, Place, Pod, Read, Reply, Survey,
        Version, World, Write,
    },
    pass::{self, Host, Outcome, Trigger, Triggers},
    source::{Connection, Credentials},
    support::{
        clock::{Clock, Now, SystemClock},
        task::Task,
    },
    value::Answer,
};

/// Every call in a pass has a deadline, so a pass that lasts this long is a bug that a restart clears.
const STUCK_AFTER: Duration = Duration::from_mins(30);

pub struct Worker {
    hall: Rc<Hall>,
    task: Task,
}

impl Worker {
    pub fn start(controller: &Rc<Controller>, sync: &ConnectionSync) -> Self {
        let inbox = Rc::<Inbox>::default();
        let hall = Rc::new(Hall {
            controller: controller.clone(),
            namespace: namespace_of(sync).to_owned(),
            name: name_of(sync).to_owned(),
            life: life_of(sync),
            sync: Slot::default(),
            handles: RefCell::default(),
            credentials: RefCell::default(),
            connection: RefCell::default(),
            lookout: Lookout::new(controller, &inbox, namespace_of(sync)),
            metrics: Rc::new(controller.metrics.hall(sync)),
            busy_since: Cell::default(),
            is_only_timed: Cell::default(),
            inbox,
        });
        hall.sync.listeners.add(&hall.inbox);
        let span = tracing::info_span!(
            "hall",
            namespace = hall.namespace,
            name = hall.name,
            database = sync.spec.database,
            hall = sync.spec.hall
        );
        let host = hall.clone();
        Self { hall, task: Task::spawn(async move { pass::work(&*host).await }.instrument(span)) }
    }

    pub fn is_for(&self, sync: &ConnectionSync) -> bool {
        self.hall.life == life_of(sync)
    }

    pub fn update(&self, sync: Rc<ConnectionSync>) {
        self.hall.sync.update(Update::Is(sync));
    }

    pub fn post(&self, trigger: Trigger) {
        self.hall.inbox.post(trigger);
    }

    pub fn is_stuck(&self) -> bool {
        self.task.has_ended()
            || self.hall.busy_since.get().is_some_and(|since| since.elapsed() > STUCK_AFTER)
    }
}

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

struct Hall {
    controller: Rc<Controller>,
    namespace: String,
    name: String,
    life: Life,
    inbox: Rc<Inbox>,
    sync: Slot<ConnectionSync>,
    handles: RefCell<Handles>,
    credentials: RefCell<Option<(String, Credentials)>>,
    connection: RefCell<Option<Connection>>,
    lookout: Rc<Lookout>,
    metrics: Rc<HallMetrics>,
    busy_since: Cell<Option<Instant>>,
    /// Nothing but the timer wants the pass in progress.
    is_only_timed: Cell<bool>,
}

/// What the last pass read stays cached until the next has read what it needs.
#[derive(Default)]
struct Handles {
    earlier: Vec<Handle>,
    current: Vec<Handle>,
}

impl Hall {
    fn keep<T: 'static>(&self, cached: T) -> Rc<T> {
        let handle = Rc::new(cached);
        self.handles.borrow_mut().current.push(handle.clone());
        handle
    }

    async fn read_in_turn<T>(&self, freshness: Freshness, read: impl Future<Output = T>) -> T {
        let turns = &self.controller.turns;
        if self.is_only_timed.get() && freshness == Freshness::Recent {
            turns.routine(read).await
        } else {
            turns.urgent(read).await
        }
    }

    /// A rotated Secret is picked up by the next timed pass.
    async fn credentials(&self, secret: &str, freshness: Freshness) -> Result<Credentials, String> {
        let kept = self
            .credentials
            .borrow()
            .clone()
            .filter(|(name, _)| name == secret && freshness == Freshness::Any);
        if let Some((_, credentials)) = kept {
            return Ok(credentials);
        }
        let fetch = self.controller.api.read_credentials(&self.namespace, secret);
        let credentials = self.read_in_turn(freshness, fetch).await?;
        self.credentials.replace(Some((secret.to_owned(), credentials.clone())));
        Ok(credentials)
    }
}

impl Clock for Hall {
    fn now(&self) -> Now {
        SystemClock.now()
    }

    async fn sleep(&self, duration: Duration) {
        SystemClock.sleep(duration).await;
    }
}

impl World for Hall {
    type Database = Metered;

    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync> {
        self.busy_since.set(Some(Instant::now()));
        let fetch = self.controller.api.read_sync(&self.namespace, &self.name);
        let sync = self.sync.read(freshness, true, self.read_in_turn(freshness, fetch)).await?;
        Ok(sync.filter(|sync| life_of(sync) == self.life))
    }

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster> {
        let cached = self.keep(self.controller.caches.clusters(&place.namespace).at(place));
        cached.slot.listeners.add(&self.inbox);
        let fetch = self.read_in_turn(freshness, self.controller.api.read_cluster(place));
        cached.slot.read(freshness, cached.is_watched(), fetch).await
    }

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry> {
        let cached =
            self.keep(self.controller.caches.entries(place.kind, &place.namespace).at(place));
        cached.slot.listeners.add(&self.inbox);
        let fetch = self.read_in_turn(freshness, self.controller.api.read_entry(place));
        cached.slot.read(freshness, cached.is_watched(), fetch).await
    }

    fn pods(&self, namespace: &str, selector: &Selector) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        let selection =
            self.keep(self.keep(self.controller.caches.pods(namespace)).select(selector));
        selection.listeners.add(&self.inbox);
        selection.pods()
    }

    fn peers(&self, database: &str) -> Vec<Peer> {
        self.controller.directory.peers(database)
    }

    fn survey(&self) -> Option<Survey> {
        self.lookout.survey()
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
        let lookout = Cell::new(Some(self.lookout.clone()));
        Ok(Metered { connection, metrics: self.metrics.clone(), lookout })
    }

    async fn write(&self, write: Write<'_>) -> Result<Version, ApiError> {
        let (place, api, caches) = (write.place, &self.controller.api, &self.controller.caches);
        Ok(if place.kind == Kind::Cluster {
            caches
                .clusters(&place.namespace)
                .at(place)
                .slot
                .write(api.write_cluster(&write))
                .await?
                .status
                .version
                .clone()
        } else {
            caches
                .entries(place.kind, &place.namespace)
                .at(place)
                .slot
                .write(api.write_entry(&write))
                .await?
                .version
                .clone()
        })
    }

    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<Rc<ConnectionSync>, ApiError> {
        let write = self.sync.write(self.controller.api.write_status(over, status));
        self.controller.turns.routine(write).await
    }
}

impl Host for Hall {
    fn take_triggers(&self) -> Triggers {
        self.inbox.take()
    }

    async fn triggered(&self) {
        self.busy_since.set(None);
        self.inbox.rung().await;
    }

    async fn in_turn(&self, pass: impl Future<Output = ()>) {
        self.is_only_timed.set(true);
        self.controller.turns.timed_pass(pass, self.inbox.rung()).await;
        self.is_only_timed.set(false);
    }

    fn is_leader(&self) -> bool {
        self.controller.is_leader.get()
    }

    fn publish(&self, outcome: Option<Outcome>) {
        let mut handles = self.handles.borrow_mut();
        // A pass that read nothing, because the API server is away, lets go of nothing.
        if outcome.as_ref().is_none_or(|outcome| outcome.sync.is_some()) {
            handles.earlier = std::mem::take(&mut handles.current);
        }
        drop(handles);
        let Some(outcome) = outcome else {
            self.lookout.stop();
            return self.metrics.withdraw();
        };
        if let Some(error) = &outcome.error {
            tracing::warn!(%error, "the pass could not finish");
        }
        self.metrics.record(outcome.status, &outcome.repaired, outcome.converged_in);
        if let (Some(connection), Some((way, answer))) =
            (&*self.connection.borrow(), outcome.following)
        {
            self.lookout.follow(connection, &way, answer);
        }
        if let Some(sync) = &outcome.sync {
            self.controller.outbox.record(sync, outcome.events);
        }
        if self.controller.options.refresh_mounts {
            self.controller.outbox.refresh(outcome.refreshable);
        }
    }
}

/// A connection whose reads are counted. They are boxed, so that a pass holds only those it makes.
pub struct Metered {
    connection: Connection,
    metrics: Rc<HallMetrics>,
    /// Told of the first read only. The pass does not act on what its later ones hear.
    lookout: Cell<Option<Rc<Lookout>>>,
}

impl Database for Metered {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        let (began, lookout) = (Instant::now(), self.lookout.take());
        let reply = Box::pin(self.connection.ask(way)).await;
        self.metrics.record_probe(reply.is_ok(), began.elapsed());
        tracing::debug!(error = reply.as_ref().err(), took = ?began.elapsed(), "asked the database");
        if let (Ok(reply), Some(lookout)) = (&reply, lookout)
            && self.connection.is_of_the_polled_kind(reply)
        {
            lookout.answered(way, &reply.answer);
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
