//! The databases, behind one face.

pub mod etcd;
pub mod foundationdb;
mod poller;

pub use poller::{Listener, Periods, Poller};

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use crate::{
    api::{MemberStatus, SourceSpec},
    model::{Database, Reply},
    value::{Answer, Publishing, Roster},
};

/// How long one way in may take to answer. A FoundationDB recovery fits well inside it.
const READ_DEADLINE: Duration = Duration::from_secs(5);

/// The keys of a Secret. Not `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials(Rc<BTreeMap<String, Vec<u8>>>);

impl Credentials {
    pub const CA: &str = "ca.crt";
    pub const CERTIFICATE: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const USERNAME: &str = "username";
    pub const PASSWORD: &str = "password";

    pub fn new(data: BTreeMap<String, Vec<u8>>) -> Self {
        Self(Rc::new(data))
    }

    fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    /// Without the line break that `echo` leaves.
    fn text(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.get(key)?).trim_end_matches(['\r', '\n']).to_owned())
    }
}

/// The clients that every connection of this process shares.
pub struct Sources {
    foundationdb: foundationdb::Client,
    etcd: etcd::Client,
}

impl Sources {
    pub fn new(use_client_library: bool) -> Rc<Self> {
        Rc::new(Self {
            foundationdb: foundationdb::Client::new(use_client_library),
            etcd: etcd::Client::default(),
        })
    }

    pub fn connection(
        self: &Rc<Self>,
        spec: &SourceSpec,
        running_version: Option<&str>,
        credentials: Credentials,
    ) -> Connection {
        let dialect = match &spec.etcd {
            Some(etcd) => Dialect::Etcd(etcd.publishing()),
            None => Dialect::FoundationDb(running_version.and_then(foundationdb::Release::parse)),
        };
        Connection { sources: self.clone(), access: Access { dialect, credentials } }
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
}

/// What a slow look at a database found.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    StaleClients { count: usize, addresses: Vec<String> },
    Members(Vec<MemberStatus>),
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

    /// `roster` keeps etcd's last known members, whose health matters most when none has quorum.
    pub async fn observe(&self, way: &str, roster: &mut Option<Roster>) -> Option<Observation> {
        match self.access.dialect {
            Dialect::FoundationDb(release) => self.foundationdb(release).stale_clients(way).await,
            Dialect::Etcd(_) => {
                let members =
                    self.sources.etcd.member_health(way, &self.access.credentials, roster).await?;
                Some(Observation::Members(members))
            }
        }
    }

    fn foundationdb(&self, release: Option<foundationdb::Release>) -> foundationdb::Session<'_> {
        self.sources.foundationdb.session(release, &self.access.credentials)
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
