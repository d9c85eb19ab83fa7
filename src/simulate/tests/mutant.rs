//! Wrong controllers, made by wrapping the traits around the right one.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::pending,
    rc::Rc,
    time::Duration,
};

use futures::FutureExt;

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, TargetState, annotation, check_now_of},
    model::{
        ApiError, Cluster, Context, Database, Entry, Eviction, Freshness, Kind, Kubernetes,
        LabelledConfigMap, LeaseName, Observations, Peer, Place, Pod, PodController, PodFilter,
        Read, Reply, RestartRequest, WorkloadLease, Write,
    },
    reconcile::worker::work,
    simulate::{
        promise::Promise,
        run::run_with,
        scenario::{Dialect, Scenario},
        world::{
            database::FRONT_DOOR,
            ledger::expected_identity,
            site::{HOME, admitted},
            state::Process,
            stranger::NAMESAKE,
        },
    },
    support::clock::{Clock, Now, Timestamp},
    value::Answer,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// Two other halls that agree outvote the database.
    Voting,
    /// `\xff\xff/connection_string` repeats the client's own file when no coordinator answers.
    TrustingTheEchoKey,
    AskingBeforeTheSnapshot,
    UnconditionalWrite,
    ConfigMapBeforeStatus,
    ComparingIdsOnly,
    NoIdentityCheck,
    NoTimer,
    IgnoringHolds,
    IgnoringAPause,
    NoDialBeforeOverwriting,
    OverwritingAHandEdit,
    TrustingACachedSpec,
    PinningWithoutADescription,
    /// A string that once led to a second database stays in disgrace after that one is accepted.
    ShunningTheAcceptedDatabase,
    DiallingAStranger,
    OverwritingAWrongTarget,
    QuotingAWrongTarget,
    ForgettingWhatItReplaced,
    /// A string with our description, or a list on our port, is taken for ours.
    TrustingADescription,
    TrustingAPort,
    ReplacingAFrontDoor,
    /// After a restart it knows neither the database's past nor which keys it keeps.
    ForgettingTheEvidence,
    PassingAMangledString,
    TakingACheckForAnAcceptance,
    RecreatingAtOnce,
    KeepingOwnership,
    OverwritingTheAdoptionRecord,
    ServingAnotherDatabasesSubscriber,
    AdmittingEveryNamespace,
    TakingAnOperatorsName,
    GroupingByName,
    EvictingWithoutTheLabel,
    EvictingAJob,
    /// Every pod seems to have started before its copy was ever right.
    EvictingWithoutNeed,
    /// It ignores the record of the last eviction.
    EvictingOutOfTurn,
    NotWaitingForTheReplacement,
    /// Every pod seems to belong to the first round, so none waits for calm.
    RestartingInALoop,
}

pub fn broken_by(bug: Bug, scenario: Option<&Scenario>, seed: u64) -> Option<Promise> {
    let program = Rc::new(move |inner: Rc<Process>| {
        let mutant = Mutant {
            inner: inner.clone(),
            bug,
            held: Rc::default(),
            shunned: Rc::default(),
            haste: Rc::default(),
        };
        async move { work(&mutant, &inner.triggers, &inner.is_leader, |round| inner.end(round)).await }
            .boxed_local()
    });
    Some(run_with(program, scenario, seed, None).violation?.promise)
}

#[derive(Clone)]
struct Mutant {
    inner: Rc<Process>,
    bug: Bug,
    /// An answer to give in place of asking.
    held: Rc<RefCell<Option<Reply>>>,
    shunned: Rc<RefCell<BTreeMap<String, Reply>>>,
    /// How far its monotonic clock is ahead.
    haste: Rc<Cell<Duration>>,
}

impl Mutant {
    fn identity(&self) -> Option<String> {
        expected_identity(&self.inner.hall.sync()).map(Into::into)
    }

    fn verified(&self) -> Option<String> {
        self.inner.hall.sync().status.as_ref()?.connection_string.clone()
    }

    fn pretend(&self, text: &str) -> Option<Reply> {
        let answer = Answer::from_foundationdb(text, Some(self.identity()?)).ok()?;
        Some(Reply { answer: Rc::new(answer), client: "a mutant".into() })
    }

    fn majority(&self) -> Option<Reply> {
        let peers = self.inner.peers.borrow();
        let others = peers.iter().filter(|sync| sync.spec.hall != self.inner.hall.setup.name);
        let mut votes = others.map(|sync| sync.status.as_ref()?.connection_string.as_deref());
        let first = votes.next()??;
        self.pretend(votes.next()?.filter(|second| *second == first)?)
    }

    fn misremember(&self, status: &mut ConnectionSyncStatus) {
        let Some(evidence) = &mut status.evidence else { return };
        let mut add = |address: &str| {
            if !evidence.addresses.iter().any(|known| known == address) {
                evidence.addresses.push(address.to_owned());
            }
        };
        match (self.bug, self.inner.hall.dialect) {
            (Bug::TrustingADescription, Dialect::FoundationDB) => add("10.77.0.1:4501"),
            (Bug::TrustingAPort, Dialect::Etcd) => add("http://10.77.0.1:2379"),
            (Bug::ReplacingAFrontDoor, Dialect::Etcd) => add(FRONT_DOOR),
            (Bug::ForgettingTheEvidence, _) => {
                status.evidence = None;
                status.targets.iter_mut().for_each(|row| row.kept = false);
            }
            _ => {}
        }
    }

    fn misread_lease(&self, lease: &WorkloadLease) -> Rc<WorkloadLease> {
        let mut record = lease.record.clone().filter(|_| self.bug != Bug::EvictingOutOfTurn);
        if let Some(record) = record.as_mut().filter(|_| self.bug == Bug::RestartingInALoop) {
            record.newest_in_round = Timestamp::MAX_UTC;
        }
        Rc::new(WorkloadLease { version: lease.version.clone(), record })
    }

    fn misread(&self, entry: Rc<Entry>) -> Rc<Entry> {
        if self.bug == Bug::PassingAMangledString {
            let text = entry.text.as_deref().map(|text| text.trim_end_matches(';').into());
            return Rc::new(Entry { text, ..(*entry).clone() });
        }
        let id = |text: &str| text.split_once('@').map(|(id, _)| id.to_owned());
        match self.verified().filter(|_| self.bug == Bug::ComparingIdsOnly) {
            Some(ours)
                if id(&ours).is_some() && entry.text.as_deref().and_then(id) == id(&ours) =>
            {
                Rc::new(Entry { text: Some(ours.into()), ..(*entry).clone() })
            }
            _ => entry,
        }
    }
}

fn with_identity(reply: &Reply, identity: String) -> Reply {
    Reply { answer: Rc::new(Answer { identity, ..(*reply.answer).clone() }), ..reply.clone() }
}

impl Clock for Mutant {
    fn now(&self) -> Now {
        let now = self.inner.now();
        Now { tick: now.tick + self.haste.get(), ..now }
    }

    async fn sleep(&self, duration: Duration) {
        let is_idle = !self.inner.witness.borrow().is_in_a_reconcile;
        if self.bug == Bug::NoTimer && is_idle && duration > Duration::from_secs(4) {
            pending::<()>().await;
        }
        self.inner.sleep(duration).await;
    }
}

impl Kubernetes for Mutant {
    async fn sync(&self, freshness: Freshness) -> Read<ConnectionSync> {
        let (hall, is_first) = (&self.inner.hall, !self.inner.witness.borrow().is_in_a_reconcile);
        let is_cached = self.bug == Bug::TrustingACachedSpec && !is_first;
        let read = self.inner.sync(if is_cached { Freshness::Any } else { freshness }).await?;
        let Some(mut sync) = read.map(Rc::unwrap_or_clone) else { return Ok(None) };
        if is_first {
            self.held.take();
        }
        match self.bug {
            Bug::AskingBeforeTheSnapshot if is_first => {
                if let Some(way) = self.verified() {
                    self.held.replace(self.inner.ask(&way).await.ok());
                }
            }
            Bug::PinningWithoutADescription if hall.text(&hall.sites[0]).as_deref() == Some("") => {
                sync.spec.source.foundation_db.as_mut().unwrap().cluster = None;
            }
            Bug::IgnoringAPause => {
                drop(sync.metadata.annotations.as_mut().map(|it| it.remove(annotation::PAUSED)));
            }
            Bug::OverwritingAWrongTarget => {
                sync.spec.targets.iter_mut().for_each(|it| it.adopt = true);
            }
            Bug::TakingACheckForAnAcceptance if !check_now_of(&sync).is_empty() => {
                let word = check_now_of(&sync).to_owned();
                sync.metadata
                    .annotations
                    .get_or_insert_default()
                    .insert(annotation::ACCEPTED.into(), word);
                sync.spec.identity = self.identity().unwrap_or_default();
            }
            _ => sync.status.iter_mut().for_each(|status| self.misremember(status)),
        }
        Ok(Some(Rc::new(sync)))
    }

    async fn cluster(&self, place: &Place, freshness: Freshness) -> Read<Cluster> {
        Ok(self.inner.cluster(place, freshness).await?.map(Rc::unwrap_or_clone).map(|cluster| {
            let hold = cluster.hold.filter(|_| self.bug != Bug::IgnoringHolds);
            Rc::new(Cluster { hold, status: self.misread(cluster.status.clone()), ..cluster })
        }))
    }

    async fn cluster_exists(&self, place: &Place) -> Result<bool, ApiError> {
        Ok(self.inner.cluster_exists(place).await? && self.bug != Bug::TakingAnOperatorsName)
    }

    async fn entry(&self, place: &Place, freshness: Freshness) -> Read<Entry> {
        Ok(self.inner.entry(place, freshness).await?.map(|entry| self.misread(entry)))
    }

    fn pods(&self, namespace: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        let mut pods = self.inner.pods(namespace, filter)?;
        for pod in pods.iter_mut().flatten().filter(|pod| pod.owner.is_some()).map(Rc::make_mut) {
            let request = RestartRequest {
                uid: (*pod.name).into(),
                created_at: Timestamp::default(),
                is_ready: true,
                controller: Ok(PodController::default()),
            };
            match (self.bug, &mut pod.restart) {
                (Bug::EvictingWithoutTheLabel, None) => pod.restart = Some(request.into()),
                (Bug::EvictingAJob, Some(own)) => own.controller = request.controller,
                (Bug::EvictingWithoutNeed, _) => pod.uses[0].taken_at = Some(request.created_at),
                (Bug::NotWaitingForTheReplacement, Some(own)) => own.is_ready = true,
                _ => {}
            }
        }
        Ok(pods)
    }

    fn labelled_config_maps(
        &self,
        sync: &ConnectionSync,
    ) -> Result<Option<Vec<LabelledConfigMap>>, ApiError> {
        let mut all = self.inner.labelled_config_maps(sync)?;
        for labelled in all.iter_mut().flatten() {
            match self.bug {
                Bug::ServingAnotherDatabasesSubscriber => {
                    Rc::make_mut(&mut labelled.entry).allow_from = Some(HOME.to_owned());
                }
                Bug::AdmittingEveryNamespace => {
                    labelled.namespace_labels = admitted().match_labels.into();
                }
                _ => {}
            }
        }
        Ok(all)
    }

    fn peers(&self, sync: &ConnectionSync) -> Vec<Peer> {
        let is_named = self.bug == Bug::DiallingAStranger;
        let mut peers = self.inner.peers(sync);
        for peer in &mut peers {
            peer.is_named = is_named;
            if self.bug == Bug::GroupingByName && peer.sync.spec.hall == NAMESAKE {
                Rc::make_mut(&mut peer.sync).status.get_or_insert_default().identity =
                    self.identity();
            }
        }
        peers
    }

    fn sees(&self, namespace: &str) -> bool {
        self.inner.sees(namespace)
    }

    async fn write(&self, write: &Write) -> Result<Rc<Entry>, ApiError> {
        let (hall, mut write) = (&self.inner.hall, write.clone());
        match self.bug {
            Bug::UnconditionalWrite => match self.inner.write(&write).await {
                Err(ApiError::Conflict) => write.over = hall.entry(&write.place),
                result => return result,
            },
            Bug::ConfigMapBeforeStatus if write.place.kind == Kind::Cluster => {
                let place = hall.sites[1].place.clone();
                let first = Write::new(place.clone(), hall.entry(&place), write.text.clone());
                self.inner.write(&Write { wake_operator: true, ..first }).await?;
            }
            Bug::ForgettingWhatItReplaced => write.replaces = None,
            Bug::OverwritingTheAdoptionRecord => write.is_adoption = true,
            Bug::KeepingOwnership if write.is_release => {
                return write.over.ok_or(ApiError::Conflict);
            }
            _ => {}
        }
        self.inner.write(&write).await
    }

    async fn lease(&self, name: &LeaseName) -> Read<WorkloadLease> {
        Ok(self.inner.lease(name).await?.map(|lease| self.misread_lease(&lease)))
    }

    async fn record_eviction(&self, eviction: &Eviction) -> Result<Rc<WorkloadLease>, ApiError> {
        self.inner.record_eviction(eviction).await.map(|lease| self.misread_lease(&lease))
    }

    async fn evict(&self, eviction: &Eviction) -> Result<(), ApiError> {
        self.inner.evict(eviction).await
    }

    async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<(), ApiError> {
        let (hall, mut status) = (&self.inner.hall, status.clone());
        if self.bug == Bug::QuotingAWrongTarget {
            status
                .warnings
                .extend(hall.sites.iter().filter_map(|site| Some(hall.text(site)?.to_string())));
        }
        if self.bug == Bug::RecreatingAtOnce
            && status.targets.iter().any(|it| it.state == TargetState::Missing)
        {
            self.haste.update(|haste| haste + Duration::from_secs(30));
        }
        self.inner.write_status(over, &status).await
    }
}

impl Context for Mutant {
    type Database = Self;

    async fn database(
        &self,
        _: &ConnectionSync,
        _: Option<&str>,
        _: Freshness,
    ) -> Result<Self, String> {
        Ok(self.clone())
    }

    fn may_restart_pods(&self) -> bool {
        true
    }

    fn observations(&self) -> Option<Observations> {
        None
    }
}

impl Database for Mutant {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        if let Some(held) = self.held.borrow().clone() {
            return Ok(held);
        }
        match (self.bug, self.inner.ask(way).await, self.identity()) {
            (Bug::Voting, Ok(reply), _) => Ok(self.majority().unwrap_or(reply)),
            (Bug::TrustingTheEchoKey, Err(error), _) => self.pretend(way).ok_or(error),
            (Bug::NoIdentityCheck, Ok(reply), Some(ours)) => Ok(with_identity(&reply, ours)),
            (Bug::NoDialBeforeOverwriting, Ok(reply), Some(ours))
                if reply.answer.identity == ours =>
            {
                Ok(self.held.borrow_mut().insert(reply).clone())
            }
            (Bug::ShunningTheAcceptedDatabase, Ok(reply), Some(ours))
                if reply.answer.identity != ours =>
            {
                self.shunned
                    .borrow_mut()
                    .insert(way.to_owned(), with_identity(&reply, "another".into()));
                Ok(reply)
            }
            (_, asked, _) => {
                asked.or_else(|error| self.shunned.borrow().get(way).cloned().ok_or(error))
            }
        }
    }

    async fn diagnose(&self, way: &str) -> Option<String> {
        self.inner.diagnose(way).await
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        self.bug == Bug::OverwritingAHandEdit || self.inner.reaches_every_coordinator(answer).await
    }
}
