//! The questions that a reconcile asks after taking its snapshot, and their answers.

use std::{collections::BTreeMap, fmt, rc::Rc};

use super::{
    context::Reply,
    objects::{ApiError, Cluster, Place, Read},
    restarts::{LeaseName, WorkloadLease},
};
use crate::{
    api::{ConnectionSync, FailedWay, MemberStatus, SecondDatabase},
    support::{
        clock::{Now, Tick},
        text::printable,
    },
    value::Answer,
};

/// The database's answer, and the answer to each [`Question`] that has been asked since.
pub struct Answers {
    pub database: Result<Reached, NoAnswer>,
    /// When the database answered, or its last way in failed.
    pub at: Now,
    pub reaches_every_coordinator: Option<bool>,
    /// Where each dialled string leads. `None` if the hall's database changed or stopped answering
    /// during the probe.
    pub probes: BTreeMap<Rc<str>, Option<Probe>>,
    /// Whether each FoundationDBCluster that was asked about exists.
    pub clusters: BTreeMap<Place, Result<bool, ApiError>>,
    pub leases: BTreeMap<LeaseName, Read<WorkloadLease>>,
    pub live: Option<Result<Live, ApiError>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Can every coordinator that the database names be reached?
    Coordinators,
    /// Where does this string lead?
    Probe(Rc<str>),
    /// Is there a FoundationDBCluster here?
    ClusterExists(Place),
    /// Which evictions do these Leases record?
    Leases(Vec<LeaseName>),
    /// What do the ConnectionSync and the FoundationDBCluster hold now, read without a cache?
    Live,
}

impl Answers {
    pub fn new(database: Result<Reached, NoAnswer>, at: Now) -> Self {
        let (reaches_every_coordinator, probes, clusters, leases, live) = Default::default();
        Self { database, at, reaches_every_coordinator, probes, clusters, leases, live }
    }
}

pub struct Reached {
    pub reply: Reply,
    pub way: Way,
    /// The last verified string, if that was tried first and another way won.
    pub bypassed: Option<Rc<str>>,
}

#[derive(Default)]
pub struct NoAnswer {
    pub failed: Vec<FailedWay>,
    pub diagnosis: Option<String>,
    pub unexpected: Option<UnexpectedDatabase>,
}

impl NoAnswer {
    pub fn because(diagnosis: impl Into<String>) -> Self {
        Self { diagnosis: Some(diagnosis.into()), ..Self::default() }
    }

    /// The best explanation that there is. `members` are etcd's, as last probed.
    pub fn cause(&self, members: &[MemberStatus]) -> String {
        let first_error = || self.failed.first().map(|it| format!("{}: {}", it.way, it.error));
        let cause = self.diagnosis.clone().or_else(|| MemberStatus::lack_of_quorum(members));
        printable(&cause.or_else(first_error).unwrap_or_else(|| "no way in worked".to_owned()), 600)
    }
}

/// A database that answered, and is not this hall's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnexpectedDatabase {
    pub identity: String,
    pub explanation: String,
}

/// Where a string leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    SameDatabase,
    Unreachable { at: Tick },
    OtherDatabase(SecondDatabase),
}

pub struct Live {
    pub sync: Option<Rc<ConnectionSync>>,
    pub cluster: Option<Rc<Cluster>>,
}

/// A way in: a string that may still lead to the database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Way {
    pub origin: Origin,
    /// A whole FoundationDB string, or one etcd endpoint.
    pub text: Rc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    LastVerified,
    Copy(String),
    Pod(Rc<str>),
    Hall { hall: String, object: String, is_neighbour: bool },
    Seed(usize),
}

impl Way {
    pub fn description(&self) -> Option<&str> {
        Some(self.text.split_once('@')?.0.split_once(':')?.0)
    }

    /// The way to try first once this one has led to `answer`.
    pub fn after(&self, answer: &Answer) -> Self {
        let text = answer.kind.next_way_in(&self.text, &answer.string.text);
        Self { origin: Origin::LastVerified, text: text.clone() }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = self.text.split('@').next().unwrap_or_default();
        write!(formatter, "{} [{}]", self.origin, printable(head, 100))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastVerified => formatter.write_str("the last verified string"),
            Self::Copy(label) => write!(formatter, "the hall's own copy {label}"),
            Self::Pod(name) => write!(formatter, "the report of pod {name}"),
            Self::Hall { hall, object, .. } => write!(formatter, "hall {hall} ({object})"),
            Self::Seed(index) => write!(formatter, "seed {}", index + 1),
        }
    }
}
