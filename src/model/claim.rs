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
        // One that has accepted a new database speaks for it, even before it has found a way in.
        let is_an_id = |it: &&String| {
            !it.is_empty() && status.is_some_and(|status| !status.descriptions.contains(it))
        };
        let accepted = Some(&sync.spec.identity).filter(is_an_id);
        let created = sync.metadata.creation_timestamp.as_ref();
        Self {
            namespace: namespace_of(sync).to_owned(),
            name: name_of(sync).to_owned(),
            database: sync.spec.database.clone(),
            identity: accepted.or_else(|| status?.identity.as_ref()).cloned(),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Kind;

    #[test]
    fn a_hall_claims_for_the_database_that_it_has_accepted() {
        for (accepted, claimed) in [("", "old"), ("new", "new"), ("mydb", "old")] {
            let spec = json!({"database": "db", "hall": "a", "source": {}, "identity": accepted});
            let status = json!({"identity": "old", "descriptions": ["mydb"]});
            let sync = json!({"metadata": {}, "spec": spec, "status": status});
            let place = Place::new(Kind::ConfigMap, "shop", "app", None);
            let claim = Claim::of(&serde_json::from_value(sync).unwrap(), &place);
            assert_eq!(claim.identity.as_deref(), Some(claimed));
        }
    }
}
