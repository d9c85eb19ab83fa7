//! A ConnectionSync's claim to a copy, which decides who writes it when several list it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::objects::Place;
use crate::{
    api::{ConnectionSync, TargetState, name_of, namespace_of},
    support::{clock::Timestamp, text::printable},
    value::Evidence,
};

/// This is stored as JSON in the annotation `hallsync.dev/kept-for`, so never rename or remove a
/// field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub database: String,
    pub identity: Option<String>,
    pub created: Option<Timestamp>,
    /// The key also holds another database's string, so a resemblance is never enough there.
    #[serde(default, rename = "needsEvidence", skip_serializing_if = "std::ops::Not::not")]
    pub needs_evidence: bool,
    /// The ConnectionSync lists the copy, but has found that the value is not its database's.
    #[serde(skip)]
    pub finds_it_foreign: bool,
    /// The ConnectionSync's status has no row for the copy yet, or shows it as Refused.
    #[serde(skip)]
    pub stands_aside: bool,
}

impl Claim {
    pub fn of(sync: &ConnectionSync, place: &Place) -> Self {
        let (status, label) = (sync.status.as_ref(), place.label(namespace_of(sync)));
        let row = status.and_then(|status| status.targets.iter().find(|row| row.name == label));
        // An accepted cluster ID takes the place of the pin, even before that database has
        // answered.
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
            needs_evidence: false,
            finds_it_foreign: row.is_some_and(|row| row.state == TargetState::Foreign),
            stands_aside: row.is_none_or(|row| row.state == TargetState::Refused),
        }
    }

    /// Compares identities if both claims have one. Otherwise it compares `spec.database`, which is
    /// only a guess: one database may have two names, and two databases may share a name.
    pub fn is_for_another_database_than(&self, other: &Self) -> bool {
        match (&self.identity, &other.identity) {
            (Some(ours), Some(theirs)) => ours != theirs,
            _ => self.database != other.database,
        }
    }

    /// Whether this claim, found on a copy, shows that the copy is kept for the database of `ours`.
    /// Databases can share a description, so an identity that is only a description counts only if
    /// the same ConnectionSync left the claim.
    pub fn keeps_for(&self, ours: &Self, evidence: &Evidence) -> bool {
        let is_same_object = (&self.namespace, &self.name, self.created)
            == (&ours.namespace, &ours.name, ours.created);
        let is_an_id = self.identity.as_ref().is_some_and(|it| !evidence.descriptions.contains(it));
        !self.needs_evidence && self.identity == ours.identity && (is_an_id || is_same_object)
    }

    /// A sort key that puts the oldest ConnectionSync first. Creation times are whole seconds, so a
    /// tie goes to the one that already keeps the copy.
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
