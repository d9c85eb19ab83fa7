//! A ConnectionSync's claim to a copy that another may list too.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::objects::Place;
use crate::{
    api::{ConnectionSync, TargetState, name_of, namespace_of},
    support::{clock::Timestamp, text::printable},
};

/// As JSON it is a value in `hallsync.dev/kept-for`, so only ever add to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub database: String,
    pub identity: Option<String>,
    pub created: Option<Timestamp>,
    /// It has not begun to keep the copy, or has given it up.
    #[serde(skip)]
    pub stands_aside: bool,
}

impl Claim {
    pub fn of(sync: &ConnectionSync, place: &Place) -> Self {
        let (status, label) = (sync.status.as_ref(), place.label(namespace_of(sync)));
        let row = status.and_then(|status| status.targets.iter().find(|row| row.name == label));
        let created = sync.metadata.creation_timestamp.as_ref();
        Self {
            namespace: namespace_of(sync).to_owned(),
            name: name_of(sync).to_owned(),
            database: sync.spec.database.clone(),
            identity: status.and_then(|status| status.identity.clone()),
            created: created.and_then(|time| Timestamp::from_timestamp(time.0.as_second(), 0)),
            stands_aside: row.is_none_or(|row| row.state == TargetState::Refused),
        }
    }

    /// Names are only a guess: two may stand for one database, and one for two.
    pub fn is_for_another_database_than(&self, other: &Self) -> bool {
        match (&self.identity, &other.identity) {
            (Some(ours), Some(theirs)) => ours != theirs,
            _ => self.database != other.database,
        }
    }

    /// Least for the oldest. Creation times are whole seconds, so a tie goes to the incumbent.
    pub fn seniority(&self) -> impl Ord {
        (self.created, self.stands_aside, &self.namespace, &self.name)
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, name, database, .. } = self;
        let text = format!("the ConnectionSync {namespace}/{name} of database {database}");
        formatter.write_str(&printable(&text, 400))
    }
}
