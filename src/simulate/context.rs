//! The [`Context`] that the production worker runs in. The oracle sees each write as it lands.

use std::{rc::Rc, time::Duration};

use futures::FutureExt;

use super::{
    promise::Promise,
    scenario::{Boundary, Obstacle},
    world::{
        evidence::Witness,
        ledger::is_paused,
        site::{CopySite, HOME, SiteRole, admitted},
        state::{Hall, Process, Program},
        stranger,
    },
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus},
    model::{
        ApiError, Cluster, Context, Database, Entry, Eviction, Freshness, Kind, Kubernetes,
        LabelledConfigMap, LeaseName, Observations, Peer, Place, Pod, PodFilter, Read, Reply,
        Report, Version, WorkloadLease, Write,
    },
    reconcile::worker::{Round, work},
    support::clock::{Clock, Now, Timestamp},
    value::Answer,
};

const CLIENT: &str = "the simulator";

/// The production worker, as it is.
pub fn hallsync() -> Program {
    Rc::new(|process| {
        async move {
            work(&process, &process.triggers, &process.is_leader, |round| process.end(round)).await;
        }
        .boxed_local()
    })
}

impl Hall {
    pub fn wall_clock(&self) -> Timestamp {
        self.simulation.time.now().wall + self.troubles.clock_skew.get()
    }

    /// The index of the site at `place`. Access to any other place is recorded as a broken promise.
    fn site_at(&self, place: &Place, verb: &'static str) -> Result<usize, ApiError> {
        let index = self.sites.iter().position(|site| site.place == *place);
        if index.is_none() {
            self.fail(
                Promise::OnlyTheNamedField,
                &format!("hallsync tries to {verb} {}", place.label(HOME)),
            );
        }
        index.filter(|&index| self.sites[index].obstacle != Some(Obstacle::Forbidden)).ok_or_else(
            || {
                let resource = format!("{}s", place.kind.kubectl_name());
                ApiError::Forbidden { verb, resource, namespace: place.namespace.clone() }
            },
        )
    }

    fn land(&self, site: &CopySite, write: &Write, witness: &Witness) -> Result<(), ApiError> {
        let before = self.simulation.api.borrow().object(&site.place).cloned();
        let result = self.simulation.api.borrow_mut().write(write);
        let old = before.as_ref().and_then(|object| object.text(&site.place));
        self.log(|| match &result {
            Err(error) => format!(
                "hallsync's write of {} to {} is refused: {error}",
                self.simulation.name(Some(&write.text)),
                site.label
            ),
            Ok(()) if write.is_release => {
                format!("hallsync gives up its ownership of {}", site.label)
            }
            Ok(()) if old.as_ref() == Some(&write.text) => {
                format!("hallsync wakes the operator through {}", site.label)
            }
            Ok(()) => {
                format!("hallsync {}", self.describe_write(site, old.as_deref(), &write.text))
            }
        });
        result?;
        self.simulation.tally.borrow_mut().writes += usize::from(!write.is_release);
        self.check_write(site, before.as_ref(), write, witness);
        self.changed(site);
        if write.wake_operator {
            self.wake_operator();
        }
        Ok(())
    }

    fn land_status(
        &self,
        over: Option<&Version>,
        status: ConnectionSyncStatus,
        witness: &Witness,
    ) -> Result<Rc<ConnectionSync>, ApiError> {
        let before = self.sync();
        let after = self.simulation.api.borrow_mut().write_status(self.index, over, status)?;
        if self.simulation.timeline.is_some() && self.headline(&before) != self.headline(&after) {
            self.log(|| format!("hallsync reports {}", self.headline(&after)));
        }
        self.check_status(&before, &after, witness);
        self.sync_changed();
        Ok(after)
    }

    fn headline(&self, sync: &ConnectionSync) -> String {
        let Some((status, ready)) =
            sync.status.as_ref().and_then(|status| Some((status, status.ready()?)))
        else {
            return String::new();
        };
        let via =
            status.reached_via.as_ref().map(|via| format!(" through {via}")).unwrap_or_default();
        let heard = self.simulation.name(status.connection_string.as_deref());
        format!("{}, having heard {heard}{via}", ready.reason)
    }
}

impl Process {
    pub fn end(&self, round: Round) {
        self.witness.borrow_mut().ends_the_reconcile();
        self.hall.simulation.tally.borrow_mut().reconciles +=
            usize::from(!matches!(round, Round::StoodBy));
        let report = if let Round::Reconciled(it) = round { it.report } else { Report::default() };
        self.hall.check_events(&report.events);
        if !report.refreshable.is_empty() {
            self.check_pause("touches a pod");
        }
        self.following.replace(report.following.map(|(way, _)| way));
    }

    /// Fails the run if this process acts after acknowledging the current pause. One that has not
    /// acknowledged it, such as a second leader in an older reconcile, may not have seen it yet.
    fn check_pause(&self, what: &str) {
        let sync = self.hall.sync();
        let is_acknowledged =
            is_paused(&sync) && sync.status.as_ref().is_some_and(|it| it.paused.is_some());
        if is_acknowledged
            && self.witness.borrow().acknowledged == Some(self.hall.ledger.borrow().pauses)
        {
            self.hall.fail(
                Promise::RecoveryStands,
                &format!("hallsync {what} after acknowledging a pause"),
            );
        }
    }

    async fn fetch<T>(&self, read: impl FnOnce() -> Read<T>) -> Read<T> {
        self.cross(Boundary::BeforeRead).await;
        let reply = self.hall.get(read).await;
        self.cross(Boundary::AfterRead).await;
        reply
    }

    async fn send<T>(
        &self,
        boundary: Boundary,
        write: impl FnOnce(&Hall, &Witness) -> Result<T, ApiError> + 'static,
    ) -> Result<T, ApiError> {
        self.cross(boundary).await;
        let (hall, witness) = (self.hall.clone(), self.witness.borrow().clone());
        let reply = self.hall.send(move || write(&hall, &witness)).await;
        self.cross(Boundary::AfterWrite).await;
        reply
    }

    /// Sends `write`, and replies with what `read` makes of the object that results.
    async fn send_copy<T: 'static>(
        &self,
        index: usize,
        write: Write,
        read: fn(&Hall, &Place) -> Option<T>,
    ) -> Result<T, ApiError> {
        let boundary = match self.hall.sites[index].role {
            SiteRole::Status => Boundary::BeforeStatusWrite,
            SiteRole::ConfigMap => Boundary::BeforeConfigMapWrite,
            SiteRole::Listed { .. } | SiteRole::Subscriber => Boundary::BeforeTargetWrite,
        };
        self.send(boundary, move |hall, witness| {
            let site = &hall.sites[index];
            hall.land(site, &write, witness)?;
            read(hall, &site.place).ok_or(ApiError::Conflict)
        })
        .await
    }
}

impl Clock for Rc<Process> {
    fn now(&self) -> Now {
        let now = Now { tick: self.hall.simulation.now(), wall: self.hall.wall_clock() };
        self.witness.borrow_mut().reads_the_clock(now.wall);
        now
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        self.hall.simulation.time.sleep(duration)
    }
}

impl Kubernetes for Rc<Process> {
    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync> {
        self.witness.borrow_mut().begins_a_reconcile(self.hall.simulation.now());
        self.sync.read(freshness, true, self.fetch(|| Ok(Some(self.hall.sync())))).await
    }

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster> {
        let fetch = self.fetch(|| self.hall.site_at(place, "get").map(|_| self.hall.cluster()));
        self.cluster.read(freshness, true, fetch).await
    }

    async fn cluster_exists(&self, place: &Place) -> Result<bool, ApiError> {
        let mut sites =
            self.hall.sites.iter().filter(|it| it.obstacle == Some(Obstacle::OperatorsName));
        let exists = sites.any(|site| site.place.name == format!("{}-config", place.name));
        self.hall.get(|| Ok(exists)).await
    }

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry> {
        let cached = &self.entries[self.hall.site_at(place, "get")?];
        cached
            .read(freshness, place.kind != Kind::Secret, self.fetch(|| Ok(self.hall.entry(place))))
            .await
    }

    fn pods(&self, _: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        let is_wanted = |pod: &&Rc<Pod>| match filter {
            PodFilter::Labelled(selector) => {
                *pod.namespace == *HOME && pod.uses.is_empty() == selector.match_labels.is_empty()
            }
            PodFilter::Using(place) => pod.deliveries_of(place).next().is_some(),
        };
        let (own, workloads) = (self.pods.borrow(), self.workload_pods.borrow());
        Ok(own
            .as_ref()
            .map(|own| own.iter().chain(&*workloads).filter(is_wanted).cloned().collect()))
    }

    fn labelled_config_maps(
        &self,
        _: &ConnectionSync,
    ) -> Result<Option<Vec<LabelledConfigMap>>, ApiError> {
        let labelled = |(&index, entry): (&usize, &Rc<Entry>)| {
            let site = &self.hall.sites[index];
            let is_picked = site.obstacle != Some(Obstacle::NotAdmitted);
            let namespace_labels =
                Rc::new(if is_picked { admitted().match_labels } else { [].into() });
            LabelledConfigMap { place: site.place.clone(), entry: entry.clone(), namespace_labels }
        };
        Ok(Some(self.subscribers.borrow().iter().map(labelled).collect()))
    }

    fn peers(&self, _: &ConnectionSync) -> Vec<Peer> {
        let (halls, stranger) = (self.peers.borrow(), self.hall.stranger.borrow());
        let peer = |sync: &Rc<ConnectionSync>| Peer {
            sync: sync.clone(),
            remote: None,
            linked_to: None,
            is_named: false,
        };
        halls.iter().chain(&*stranger).chain(&*self.hall.namesake.borrow()).map(peer).collect()
    }

    fn sees(&self, _: &str) -> bool {
        true
    }

    async fn write(&self, write: &Write) -> Result<Rc<Entry>, ApiError> {
        let index = self.hall.site_at(&write.place, "patch")?;
        self.check_pause("writes a copy");
        if write.is_for_subscriber {
            let written = self.send_copy(index, write.clone(), Hall::entry).await;
            let latest = match &written {
                Err(ApiError::Conflict) => self.fetch(|| Ok(self.hall.entry(&write.place))).await?,
                written => Some(written.clone()?),
            };
            // As in the real cache, a late reply does not restore a subscriber that the watch has
            // removed.
            if self.subscribers.borrow().contains_key(&index) {
                self.note_subscriber(index, latest);
            }
            written
        } else if write.place.kind == Kind::Cluster {
            let sent = self.send_copy(index, write.clone(), |hall, _| hall.cluster());
            Ok(self.cluster.write(sent).await?.status.clone())
        } else {
            self.entries[index].write(self.send_copy(index, write.clone(), Hall::entry)).await
        }
    }

    async fn lease(&self, _: &LeaseName) -> Read<WorkloadLease> {
        let workload = self.hall.simulation.workload.as_ref();
        self.fetch(|| Ok(workload.and_then(|it| it.lease.borrow().clone()))).await
    }

    async fn record_eviction(&self, eviction: &Eviction) -> Result<Rc<WorkloadLease>, ApiError> {
        let eviction = eviction.clone();
        let land = move |hall: &Hall, _: &Witness| {
            hall.simulation.workload.as_ref().ok_or(ApiError::Conflict)?.record(&eviction)
        };
        self.send(Boundary::BeforeTargetWrite, land).await
    }

    async fn evict(&self, eviction: &Eviction) -> Result<(), ApiError> {
        self.check_pause("evicts a pod");
        let name = eviction.pod.name.clone();
        self.send(Boundary::BeforeTargetWrite, move |hall, it| hall.land_eviction(&name, it)).await
    }

    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<(), ApiError> {
        let pause = status.paused.as_ref().map(|_| self.hall.ledger.borrow().pauses);
        let (over, status) = (Version::of(over), status.clone());
        let land =
            move |hall: &Hall, witness: &Witness| hall.land_status(over.as_ref(), status, witness);
        Box::pin(self.sync.write(self.send(Boundary::BeforeReport, land))).await?;
        self.witness.borrow_mut().acknowledged = pause;
        Ok(())
    }
}

impl Context for Rc<Process> {
    type Database = Self;

    fn observations(&self) -> Option<Observations> {
        None
    }

    fn may_restart_pods(&self) -> bool {
        true
    }

    async fn database(
        &self,
        _: &ConnectionSync,
        _: Option<&str>,
        _: Freshness,
    ) -> Result<Self, String> {
        Ok(self.clone())
    }
}

impl Database for Rc<Process> {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        self.cross(Boundary::BeforeAsking).await;
        self.witness.borrow_mut().asks();
        if way.contains(stranger::ADDRESS) {
            if self.hall.setup.credentials {
                self.hall.fail(
                    Promise::NothingLostOrLeaked,
                    "hallsync sends its password to a stranger",
                );
            }
            return Ok(Reply {
                answer: Rc::new(self.hall.strangers_answer()?),
                client: CLIENT.into(),
            });
        }
        let Some(generation) = self.hall.read_database(way).await else {
            let databases = self.hall.simulation.databases.borrow();
            self.witness
                .borrow_mut()
                .hears_nothing(databases.find(way).map(|generation| generation.order));
            return Err("timed out after 5s".to_owned());
        };
        self.cross(Boundary::AfterAnswer).await;
        self.witness.borrow_mut().hears(generation);
        let answer = self.hall.simulation.databases.borrow().generations[generation].answer.clone();
        Ok(Reply { answer, client: CLIENT.into() })
    }

    async fn diagnose(&self, _: &str) -> Option<String> {
        self.sleep(self.hall.simulation.random_millis(200..=3000)).await;
        None
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        let has_answered = self.hall.read_database(&answer.string.text).await.is_some();
        let databases = self.hall.simulation.databases.borrow();
        has_answered
            && databases.find(&answer.string.text).is_some_and(|it| it.moved_since.is_none())
    }
}
