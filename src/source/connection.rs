//! One hall's means of asking its database, of whichever kind that is.

use std::{cell::Cell, rc::Rc, time::Duration};

use super::{
    credentials::Credentials,
    etcd,
    foundationdb::{self, ClientFlags, InPod, Priority},
    observation::Observation,
};
use crate::{
    api::ConnectionSync,
    model::{Database, Reply},
    value::{Answer, Publishing, Roster},
};

/// The clients that every connection of this process shares.
pub struct Sources {
    foundationdb: foundationdb::Client,
    etcd: etcd::Client,
}

impl Sources {
    pub fn new(flags: &ClientFlags) -> Rc<Self> {
        Rc::new(Self {
            foundationdb: foundationdb::Client::new(flags),
            etcd: etcd::Client::default(),
        })
    }

    /// For one reconcile of `sync`. It dials nothing, and fails if the Secret named is of no use.
    pub fn connection(
        self: &Rc<Self>,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        credentials: Credentials,
    ) -> Result<Connection, String> {
        let release = running_version.and_then(foundationdb::Release::parse);
        let (dialect, keys) = match &sync.spec.source.etcd {
            Some(etcd) => (Dialect::Etcd(etcd.publishing()), Credentials::OF_ETCD),
            None => (Dialect::FoundationDb(release), Credentials::OF_FOUNDATIONDB),
        };
        if let Some(secret) = sync.spec.source.secret_name() {
            credentials.require_one_of(keys, secret)?;
        }
        // Status outlives a restart, after which every database is asked at once.
        let was_silent = sync.status.as_ref().is_some_and(|status| !status.failed_ways.is_empty());
        Ok(Connection {
            sources: self.clone(),
            access: Access { dialect, credentials },
            priority: Cell::new(if was_silent { Priority::Low } else { Priority::Normal }),
            pods: Vec::new(),
        })
    }
}

/// Equal accesses get equal answers through the same way in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Access {
    dialect: Dialect,
    credentials: Credentials,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Dialect {
    FoundationDb(Option<foundationdb::Release>),
    Etcd(Publishing),
}

#[derive(Clone)]
pub struct Connection {
    sources: Rc<Sources>,
    pub access: Access,
    priority: Cell<Priority>,
    /// Ask from inside the first of these that works.
    pub pods: Vec<InPod>,
}

impl Connection {
    pub fn is_etcd(&self) -> bool {
        matches!(self.access.dialect, Dialect::Etcd(_))
    }

    /// A read on a connection that stays open, which may be repeated each `period` for a while
    /// until it has news. `None` when there is no such connection to be had. `roster` keeps what
    /// etcd said to the last poll.
    pub async fn poll(
        &self,
        way: &str,
        period: Duration,
        roster: &mut Option<Roster>,
    ) -> Option<Result<Reply, String>> {
        match self.access.dialect {
            Dialect::FoundationDb(release) => self.foundationdb(release).poll(way, period).await,
            Dialect::Etcd(publishing) => {
                let polled =
                    self.sources.etcd.poll(way, &self.access.credentials, period, roster).await;
                Some(polled.and_then(|roster| reply_of(roster, publishing)))
            }
        }
    }

    /// Whether `reply` came on the connection that polls use.
    pub fn is_of_the_polled_kind(&self, reply: &Reply) -> bool {
        self.is_etcd() || &*reply.client == foundationdb::LIBRARY
    }

    /// `identity` is the verified one. `roster` keeps etcd's last known members, whose health
    /// matters most when none has quorum.
    pub async fn observe(
        &self,
        way: &str,
        identity: &str,
        roster: &mut Option<Roster>,
    ) -> Option<Observation> {
        match self.access.dialect {
            Dialect::FoundationDb(release) => self.foundationdb(release).stale_clients(way).await,
            Dialect::Etcd(_) => {
                let (etcd, credentials) = (&self.sources.etcd, &self.access.credentials);
                etcd.member_health(way, identity, credentials, roster)
                    .await
                    .map(Observation::Members)
            }
        }
    }

    fn foundationdb(&self, release: Option<foundationdb::Release>) -> foundationdb::Session<'_> {
        self.sources.foundationdb.session(
            release,
            &self.access.credentials,
            &self.priority,
            &self.pods,
        )
    }
}

fn reply_of(roster: &Roster, publishing: Publishing) -> Result<Reply, String> {
    Ok(Reply { answer: Rc::new(roster.answer(publishing)?), client: "etcd's gRPC API".into() })
}

impl Database for Connection {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        match self.access.dialect {
            Dialect::FoundationDb(release) => self.foundationdb(release).ask(way).await,
            Dialect::Etcd(publishing) => {
                let roster = self
                    .sources
                    .etcd
                    .agreed_roster(&way.parse()?, &self.access.credentials)
                    .await?;
                reply_of(&roster, publishing)
            }
        }
    }

    async fn diagnose(&self, way: &str) -> Option<String> {
        match self.access.dialect {
            Dialect::FoundationDb(release) => self.foundationdb(release).diagnose(way).await,
            Dialect::Etcd(_) => None,
        }
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        match self.access.dialect {
            Dialect::FoundationDb(release) => {
                self.foundationdb(release).reaches_every_coordinator(&answer.string.text).await
            }
            // An etcd list has no generation ID for a hand edit to keep.
            Dialect::Etcd(_) => true,
        }
    }
}
