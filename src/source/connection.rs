//! One hall's means of asking its database, of whichever kind that is.

use std::{cell::Cell, rc::Rc, time::Duration};

use super::{
    credentials::Credentials,
    etcd,
    foundationdb::{self, ClientFlags, InPod, Priority},
    observation::Observation,
};
use crate::{
    api::{ConnectionSync, MemberStatus, SourceSpec},
    model::{Database, Reply},
    support::clock::Timestamp,
    value::{Answer, DatabaseKind, Publishing, Roster},
};

/// The clients that every connection of this process shares.
pub struct Sources {
    foundationdb: foundationdb::Client,
    etcd: etcd::EtcdClient,
}

impl Sources {
    pub fn new(flags: &ClientFlags) -> Rc<Self> {
        Rc::new(Self {
            foundationdb: foundationdb::Client::new(flags),
            etcd: etcd::EtcdClient::default(),
        })
    }

    /// For one reconcile of `sync`. It dials nothing, and fails if the Secret named is of no use.
    pub fn connection(
        self: &Rc<Self>,
        sync: &ConnectionSync,
        running_version: Option<&str>,
        credentials: Credentials,
    ) -> Result<Connection, String> {
        let connection = self.connection_to(&sync.spec.source, running_version, credentials)?;
        // Status outlives a restart, after which every database is asked at once.
        if sync.status.as_ref().is_some_and(|status| !status.failed_ways.is_empty()) {
            connection.priority.set(Priority::Low);
        }
        Ok(connection)
    }

    pub fn connection_to(
        self: &Rc<Self>,
        source: &SourceSpec,
        running_version: Option<&str>,
        credentials: Credentials,
    ) -> Result<Connection, String> {
        let release = running_version.and_then(foundationdb::Release::parse);
        let (settings, keys) = match &source.etcd {
            Some(etcd) => (ClientSettings::Etcd(etcd.publishing()), Credentials::OF_ETCD),
            None => (ClientSettings::FoundationDb(release), Credentials::OF_FOUNDATIONDB),
        };
        if source.secret_name().is_some() {
            credentials.require_one_of(keys)?;
        }
        let credentials = match source.kind() {
            DatabaseKind::FoundationDb => credentials.for_foundationdb()?,
            DatabaseKind::Etcd => credentials,
        };
        Ok(Connection {
            sources: self.clone(),
            access: Access { settings, credentials },
            priority: Cell::new(Priority::Normal),
            pods: Vec::new(),
        })
    }
}

/// Equal accesses get equal answers through the same way in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Access {
    settings: ClientSettings,
    credentials: Credentials,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ClientSettings {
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
    pub fn kind(&self) -> DatabaseKind {
        match self.access.settings {
            ClientSettings::FoundationDb(_) => DatabaseKind::FoundationDb,
            ClientSettings::Etcd(_) => DatabaseKind::Etcd,
        }
    }

    pub fn certificate_expiry(&self) -> Option<Timestamp> {
        self.access.credentials.certificate_expiry()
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
        match self.access.settings {
            ClientSettings::FoundationDb(release) => {
                self.foundationdb(release).poll(way, period).await
            }
            ClientSettings::Etcd(publishing) => {
                let polled =
                    self.sources.etcd.poll(way, &self.access.credentials, period, roster).await;
                Some(polled.and_then(|roster| reply_of(roster, publishing)))
            }
        }
    }

    /// Whether `reply` came on the connection that polls use.
    pub fn is_of_the_polled_kind(&self, reply: &Reply) -> bool {
        match self.kind() {
            DatabaseKind::FoundationDb => &*reply.client == foundationdb::LIBRARY,
            DatabaseKind::Etcd => true,
        }
    }

    /// `identity` is the verified one. `roster` keeps etcd's last known members, whose health
    /// matters most when none has quorum.
    pub async fn observe(
        &self,
        way: &str,
        identity: &str,
        roster: &mut Option<Roster>,
    ) -> Option<Observation> {
        match self.access.settings {
            ClientSettings::FoundationDb(release) => {
                self.foundationdb(release).stale_clients(way).await
            }
            ClientSettings::Etcd(_) => {
                let (etcd, credentials) = (&self.sources.etcd, &self.access.credentials);
                etcd.member_health(way, identity, credentials, roster)
                    .await
                    .map(Observation::Members)
            }
        }
    }

    /// The health of etcd's members, through the first of `ways` that lists them.
    pub async fn members_through(
        &self,
        ways: impl Iterator<Item = &str>,
        identity: &str,
        roster: &mut Option<Roster>,
    ) -> Vec<MemberStatus> {
        for way in ways {
            if let Some(Observation::Members(members)) = self.observe(way, identity, roster).await {
                return members;
            }
        }
        Vec::new()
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
        match self.access.settings {
            ClientSettings::FoundationDb(release) => self.foundationdb(release).ask(way).await,
            ClientSettings::Etcd(publishing) => {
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
        match self.access.settings {
            ClientSettings::FoundationDb(release) => self.foundationdb(release).diagnose(way).await,
            ClientSettings::Etcd(_) => {
                etcd::tls_fault(&way.parse().ok()?, &self.access.credentials).await
            }
        }
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        match self.access.settings {
            ClientSettings::FoundationDb(release) => {
                self.foundationdb(release).reaches_every_coordinator(&answer.string.text).await
            }
            // An etcd list has no generation ID for a hand edit to keep.
            ClientSettings::Etcd(_) => true,
        }
    }
}
