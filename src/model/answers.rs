//! What a reconcile asks after its snapshot, and what it is told.

use std::{collections::BTreeMap, fmt, rc::Rc};

use super::{
    context::Reply,
    objects::{ApiError, Cluster},
};
use crate::{
    api::{ConnectionSync, FailedWay, SecondDatabase},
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
    /// By the string that was dialled. `None` where the database changed meanwhile.
    pub leads: BTreeMap<Rc<str>, Option<Lead>>,
    pub live: Option<Result<Live, ApiError>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Can every coordinator that the database names be reached?
    Coordinators,
    /// Where does this string lead?
    Lead(Rc<str>),
    /// How do the ConnectionSync and the FoundationDBCluster stand now, past any cache?
    Live,
}

impl Answers {
    pub fn new(database: Result<Reached, NoAnswer>, at: Now) -> Self {
        Self { database, at, reaches_every_coordinator: None, leads: BTreeMap::new(), live: None }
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
    pub stranger: Option<Stranger>,
}

impl NoAnswer {
    pub fn because(diagnosis: impl Into<String>) -> Self {
        Self { diagnosis: Some(diagnosis.into()), ..Self::default() }
    }
}

/// A database that answered, and is not this hall's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stranger {
    pub identity: String,
    pub explanation: String,
}

/// Where a string leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lead {
    Here,
    Nowhere { at: Tick },
    Elsewhere(SecondDatabase),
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

    /// The way to try first once this one has led to `answer`. For etcd that is the same member.
    pub fn after(&self, answer: &Answer) -> Self {
        let text = if answer.description().is_some() { &answer.string.text } else { &self.text };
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
