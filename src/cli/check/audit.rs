//! The controller's reconcile, over objects that are already read and cannot be written.

use std::{rc::Rc, time::Duration};

use super::subject::Subject;
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Selector, name_of, namespace_of},
    model::{
        Action, ApiError, Cluster, Context, Entry, Freshness, Kubernetes, Peer, Place, Pod,
        PodFilter, Read, Reconciled, Subscriber, Survey, Write,
    },
    reconcile::{Memory, reconcile, schedule::Attempt},
    source::{Connection, Credentials, Sources, foundationdb::ClientFlags},
    support::clock::{Clock, Now, SystemClock},
    value::Answer,
};

/// A reconcile starts over when the database changes under it.
const ATTEMPTS: usize = 3;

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
}

pub struct Auditor {
    /// `None` dials nothing.
    sources: Option<Rc<Sources>>,
    credentials: Credentials,
}

impl Auditor {
    pub fn dialling(credentials: Credentials, clients: &ClientFlags) -> Self {
        Self { sources: Some(Sources::new(clients)), credentials }
    }

    pub fn offline() -> Self {
        Self { sources: None, credentials: Credentials::default() }
    }

    pub fn connection(&self, subject: &Subject) -> Option<Connection> {
        let version =
            subject.cluster.as_ref().and_then(|cluster| cluster.running_version.as_deref());
        self.sources.as_ref()?.connection(&subject.sync, version, self.credentials.clone()).ok()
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
        let context = ReadOnly { auditor: self, subject: &subject, peers: peers.collect() };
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
        Audited {
            subject,
            status: ConnectionSyncStatus::default(),
            reached: None,
            suggested: Vec::new(),
        }
    }
}

struct ReadOnly<'a> {
    auditor: &'a Auditor,
    subject: &'a Subject,
    peers: Vec<Peer>,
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
    type Database = Connection;

    fn survey(&self) -> Option<Survey> {
        None
    }

    async fn database(
        &self,
        _: &ConnectionSync,
        _: Option<&str>,
        _: Freshness,
    ) -> Result<Connection, String> {
        self.auditor
            .connection(self.subject)
            .ok_or_else(|| "with --from-file, it is not asked".to_owned())
    }
}
