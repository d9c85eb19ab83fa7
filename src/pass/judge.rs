//! How each copy stands against the database's answer, and whether the hall is held.

use std::rc::Rc;

use super::{
    memory::Memory,
    objects::ClusterHold,
    snapshot::{Role, Snapshot, Target},
    world::ApiError,
};
use crate::{
    api::TargetState,
    planted::{Bug, planted},
    support::text::printable,
    value::{Answer, ParseError, Spelling, Value},
};

const MAX_DESCRIPTIONS: usize = 8;

pub struct Finding {
    pub target: Rc<Target>,
    pub state: TargetState,
    /// What the copy holds, when that parses and is not the database's answer.
    pub other_value: Option<Value>,
    pub message: Option<String>,
}

/// Why no copy at all is written, although the mode allows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    Cluster(ClusterHold),
    NoCluster,
    /// Without its FoundationDBCluster, nobody can tell whether a person is at work.
    ClusterUnreadable(ApiError),
    HandEdit {
        label: String,
    },
    Awaiting(String),
}

impl Finding {
    fn new(target: &Rc<Target>, state: TargetState, message: Option<String>) -> Self {
        Self { target: target.clone(), state, other_value: None, message }
    }

    pub fn needs_repair(&self) -> bool {
        self.state == TargetState::Stale
            || (self.state == TargetState::Missing && !self.target.is_operators())
    }

    pub fn mark(&mut self, state: TargetState, message: String) {
        (self.state, self.message) = (state, Some(message));
    }
}

pub fn hold(snapshot: &Snapshot, answer: Option<&Answer>) -> Option<Hold> {
    if planted(Bug::IgnoringHolds) {
        return None;
    }
    match &snapshot.cluster {
        Some(Ok(Some(cluster))) => cluster.hold.map(Hold::Cluster),
        Some(Ok(None)) => Some(Hold::NoCluster),
        Some(Err(error)) => Some(Hold::ClusterUnreadable(error.clone())),
        None => {
            let answer = answer?;
            let was_published =
                snapshot.status().is_some_and(|status| status.connection_string.is_some())
                    && snapshot.pinned_identity() == Some(&answer.identity);
            answer.awaiting.clone().filter(|_| !was_published).map(Hold::Awaiting)
        }
    }
}

/// The descriptions known to lead to this database, with those just `seen` to.
pub fn descriptions<'a>(snapshot: &Snapshot, seen: impl Iterator<Item = &'a str>) -> Vec<String> {
    // Those noted before the pin may have been another database's.
    let pinned = snapshot.status().filter(|_| snapshot.pinned_identity().is_some());
    let mut known = pinned.map(|status| status.descriptions.clone()).unwrap_or_default();
    for description in seen {
        if !known.iter().any(|known| known == description) {
            known.push(description.to_owned());
        }
    }
    known.drain(..known.len().saturating_sub(MAX_DESCRIPTIONS));
    known
}

pub fn findings(
    snapshot: &Snapshot,
    answer: Option<&Answer>,
    descriptions: &[String],
) -> Vec<Finding> {
    let judge = |(index, target): (usize, &Rc<Target>)| {
        if let Some((state, why)) = off_limits(snapshot, target, &snapshot.targets[..index]) {
            return Finding::new(target, state, Some(why));
        }
        match answer.map(|answer| answer.spelled_as(target.format)) {
            Some(Ok(wanted)) => compare(target, wanted, descriptions),
            Some(Err(why)) => {
                let why = format!("{} is refused: {why}", target.format);
                Finding::new(target, TargetState::Refused, Some(why))
            }
            None => Finding {
                other_value: parse(target).and_then(Result::ok),
                ..Finding::new(target, TargetState::Unknown, None)
            },
        }
    };
    snapshot.targets.iter().enumerate().map(judge).collect()
}

/// Nothing of such a copy is shown, not even whether it exists.
fn off_limits(
    snapshot: &Snapshot,
    target: &Target,
    earlier: &[Rc<Target>],
) -> Option<(TargetState, String)> {
    let home = snapshot.namespace();
    let is_operators_object = || {
        target.entry().is_some_and(|entry| entry.owned_by_operator)
            || snapshot.operators_copies().any(|copy| copy.place.is_in_object_of(&target.place))
    };
    Some(match &target.found {
        Err(error @ ApiError::Forbidden { .. }) => (TargetState::Forbidden, error.to_string()),
        Err(error) => (TargetState::Unknown, format!("it could not be read: {error}")),
        Ok(_) if target.is_operators() => return None,
        Ok(_) if !target.consents_to(home) => (
            TargetState::NoConsent,
            format!("it must exist and carry the annotation hallsync.dev/allow-from: {home}"),
        ),
        Ok(_) if is_operators_object() => (
            TargetState::Refused,
            "it is an operator's own ConfigMap, which only source.foundationDB.cluster covers"
                .to_owned(),
        ),
        Ok(_) if earlier.iter().any(|other| other.place == target.place) => {
            (TargetState::Refused, "it is listed twice".to_owned())
        }
        Ok(_) => return None,
    })
}

/// `None` for a copy that is absent or empty.
fn parse(target: &Target) -> Option<Result<Value, ParseError>> {
    let text = target.text().filter(|text| !text.trim().is_empty())?;
    Some(target.format.parse(text).map(|parsed| parsed.value))
}

fn compare(target: &Rc<Target>, wanted: &Spelling, descriptions: &[String]) -> Finding {
    let in_sync = || Finding::new(target, TargetState::InSync, None);
    if target.text() == Some(&wanted.text) {
        return in_sync();
    }
    let Some(entry) = target.entry() else {
        let why = target.is_operators().then(|| "only the operator creates it".to_owned());
        return Finding::new(target, TargetState::Missing, why);
    };
    let guarded = matches!(target.role, Role::Listed { adopt: false, .. });
    let stale = |why: Option<&str>| Finding::new(target, TargetState::Stale, why.map(Into::into));
    let foreign = |why: String| Finding::new(target, TargetState::Foreign, Some(why));
    let mut finding = match parse(target) {
        None => stale(Some("it is empty")),
        // The parser's message quotes the value, which may be a password under a mistyped key.
        Some(Err(_)) if guarded => {
            foreign(format!("its value does not parse as {}", target.format))
        }
        Some(Err(_)) => stale(Some("its value does not parse")),
        Some(Ok(value)) if value == wanted.value => return in_sync(),
        Some(Ok(value))
            if planted(Bug::ComparingIdsOnly) && value.generation == wanted.value.generation =>
        {
            return in_sync();
        }
        Some(Ok(value)) => match &value.description {
            Some(theirs) if guarded && !descriptions.contains(theirs) => {
                let ours = wanted.value.description.as_deref().unwrap_or_default();
                foreign(format!(
                    "it names `{}`, and this database is `{ours}`",
                    printable(theirs, 100)
                ))
            }
            _ => Finding { other_value: Some(value), ..stale(None) },
        },
    };
    if entry.immutable && finding.state == TargetState::Stale {
        finding.mark(TargetState::Immutable, "it is stale, and the object is immutable".to_owned());
    }
    finding
}

/// The generation that `value` belongs to. An etcd list does not say, so it must be remembered.
pub fn generation_of(
    memory: &Memory,
    format: crate::value::Format,
    value: &Value,
) -> Option<String> {
    match &value.generation {
        Some(generation) => Some(printable(generation, 64)),
        None => memory.recall(format, value).map(|answer| answer.generation.clone()),
    }
}
