//! The controller's reconcile, over objects that are already read and cannot be written.

use std::{rc::Rc, time::Duration};

use super::subject::Subject;
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Selector, name_of, namespace_of},
    cli::sites::Sites,
    model::{
        Action, ApiError, Cluster, Context, Database, Entry, Freshness, Kubernetes, Peer, Place,
        Pod, PodFilter, Read, Reconciled, Reply, Subscriber, Survey, Write,
    },
    reconcile::{Memory, reconcile, schedule::Attempt},
    source::{
        Connection, Credentials, Sources,
        foundationdb::{ClientFlags, InPod},
    },
    support::clock::{Clock, Now, SystemClock},
    value::{Answer, Value},
};

/// A reconcile starts over when the database changes under it.
const ATTEMPTS: usize = 3;
const MAX_PODS_TRIED: usize = 4;
const NOT_ASKED: &str = "with --from-file, it is not asked";

/// A subject, and what a reconcile made of it.
pub struct Audited {
    pub subject: Subject,
    pub status: ConnectionSyncStatus,
    /// The way in that worked, and the answer.
    pub reached: Option<(Rc<str>, Rc<Answer>)>,
    /// What a controller in Repair mode would write, in order.
    pub suggested: Vec<Write>,
}

impl Audited {
    pub fn answer(&self) -> Option<&Answer> {
        self.reached.as_ref().map(|(_, answer)| &**answer)
    }

    /// Every string that its database is known by.
    pub fn strings(&self) -> impl Iterator<Item = Value> {
        self.answer()
            .map(|answer| answer.string.value.clone())
            .into_iter()
            .chain(self.subject.strings())
    }
}

pub struct Auditor<'a> {
    /// Set to ask from inside the database's pods.
    exec: Option<&'a Sites>,
    /// `None` dials nothing.
    sources: Option<Rc<Sources>>,
    credentials: Credentials,
}

impl<'a> Auditor<'a> {
    pub fn dialling(
        credentials: Credentials,
        clients: &ClientFlags,
        exec: Option<&'a Sites>,
    ) -> Self {
        Self { exec, sources: Some(Sources::new(clients)), credentials }
    }

    pub fn offline() -> Self {
        Self { exec: None, sources: None, credentials: Credentials::default() }
    }

    pub fn connection(&self, subject: &Subject) -> Result<Connection, String> {
        let version =
            subject.cluster.as_ref().and_then(|cluster| cluster.running_version.as_deref());
        let sources = self.sources.as_ref().ok_or(NOT_ASKED)?;
        let mut connection =
            sources.connection(&subject.sync, version, self.credentials.clone())?;
        if let Some(sites) = self.exec {
            let mut pods = subject.pods.clone().map_err(|error| error.to_string())?;
            // One with no address has not started.
            pods.sort_by_key(|pod| pod.addresses.is_empty());
            let in_pod = |pod: &Rc<Pod>| InPod {
                flags: sites.kubectl_flags(subject.context.as_deref()),
                namespace: pod.namespace.to_string(),
                name: pod.name.to_string(),
            };
            connection.pods = pods.iter().take(MAX_PODS_TRIED).map(in_pod).collect();
            if connection.pods.is_empty() {
                return Err("this hall has no pod to run fdbcli in".to_owned());
            }
        }
        Ok(connection)
    }

    /// `guide` is a hall of the same database, whose verified string becomes one more way in.
    pub async fn audit(&self, subject: Subject, guide: Option<ConnectionSync>) -> Audited {
        let peers = guide.into_iter().map(|mut sync| {
            // A first answer may come only through a neighbour, so the guide poses as one.
            let name = format!("{}/{}", namespace_of(&sync), name_of(&sync));
            sync.metadata.name = Some(name);
            sync.metadata.namespace.clone_from(&subject.sync.metadata.namespace);
            Peer { sync: Rc::new(sync), remote: None, is_named: false }
        });
        let peers = peers.collect();
        let database =
            self.connection(&subject).map(|connection| Asked { connection, heard: None });
        Box::pin(judge(subject, peers, database)).await
    }

    /// By the answer that `guide` got after `subject` was read.
    pub async fn audit_by(&self, guide: Option<&Audited>, subject: Subject) -> Audited {
        let database = guide.ok_or(NOT_ASKED.to_owned()).and_then(|guide| {
            let heard = guide.reached.as_ref().map(|(_, answer)| answer.clone());
            Ok(Asked { connection: self.connection(&guide.subject)?, heard })
        });
        judge(subject, Vec::new(), database).await
    }
}

async fn judge(subject: Subject, peers: Vec<Peer>, database: Result<Asked, String>) -> Audited {
    let context = ReadOnly { subject: &subject, peers, database };
    for _ in 0..ATTEMPTS {
        let result =
            Box::pin(reconcile(&context, &mut Memory::default(), Attempt::default())).await;
        if let Ok(Some(Reconciled { plan, report, .. })) = result
            && let Some(status) = report.status
        {
            let suggested = if let Action::Suggest(chains) = plan.action {
                chains.concat()
            } else {
                Vec::new()
            };
            return Audited { subject, status, reached: report.following, suggested };
        }
    }
    let (status, reached, suggested) = Default::default();
    Audited { subject, status, reached, suggested }
}

#[derive(Clone)]
struct Asked {
    connection: Connection,
    /// An answer that is recent enough, and spares a thousand copies a thousand dials.
    heard: Option<Rc<Answer>>,
}

impl Database for Asked {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        match &self.heard {
            Some(answer) => Ok(Reply { answer: answer.clone(), client: "".into() }),
            None => self.connection.ask(way).await,
        }
    }

    async fn diagnose(&self, way: &str) -> Option<String> {
        self.connection.diagnose(way).await
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        self.connection.reaches_every_coordinator(answer).await
    }
}

struct ReadOnly<'a> {
    subject: &'a Subject,
    peers: Vec<Peer>,
    database: Result<Asked, String>,
}

impl Clock for ReadOnly<'_> {
    fn now(&self) -> Now {
        SystemClock.now()
    }

    async fn sleep(&self, duration: Duration) {
        SystemClock.sleep(duration).await;
    }
}

impl Kubernetes for ReadOnly<'_> {
    async fn sync(&self, _: Freshness) -> Read<ConnectionSync> {
        Ok(Some(Rc::new(self.subject.sync.clone())))
    }

    async fn cluster(&self, _: &Place, _: Freshness) -> Read<Cluster> {
        Ok(self.subject.cluster.clone())
    }

    async fn entry(&self, place: &Place, _: Freshness) -> Read<Entry> {
        self.subject.entries.get(place).cloned().unwrap_or(Ok(None))
    }

    fn pods(&self, _: &str, filter: &PodFilter) -> Result<Option<Vec<Rc<Pod>>>, ApiError> {
        match filter {
            PodFilter::Labelled(_) => self.subject.pods.clone().map(Some),
            PodFilter::Mounting(_) => Ok(Some(Vec::new())),
        }
    }

    fn subscribers(
        &self,
        _: &ConnectionSync,
        _: &Selector,
    ) -> Result<Option<Vec<Subscriber>>, ApiError> {
        Ok(Some(Vec::new()))
    }

    fn peers(&self, _: &ConnectionSync) -> Vec<Peer> {
        self.peers.clone()
    }

    fn sees(&self, _: &str) -> bool {
        true
    }

    async fn write(&self, _: &Write) -> Result<Rc<Entry>, ApiError> {
        Err(ApiError::Refused("check writes nothing".to_owned()))
    }

    async fn write_status(
        &self,
        _: &ConnectionSync,
        _: &ConnectionSyncStatus,
    ) -> Result<(), ApiError> {
        Ok(())
    }
}

impl Context for ReadOnly<'_> {
    type Database = Asked;

    fn survey(&self) -> Option<Survey> {
        None
    }

    async fn database(
        &self,
        _: &ConnectionSync,
        _: Option<&str>,
        _: Freshness,
    ) -> Result<Asked, String> {
        self.database.clone()
    }
}
