//! The first line about a database: its verdict, and what is wrong where.

use std::collections::BTreeMap;

use super::{
    database::{DatabaseView, HALL, HallView, OverallVerdict},
    workloads,
};
use crate::{
    api::{TargetState, TargetStatus},
    cli::sites::Remarks,
    support::text::{capitalized, counted, some_of},
};

const MAX_CAUSES: usize = 3;

pub fn headline(database: &DatabaseView, remarks: &Remarks) -> String {
    let verdict = format!("Database {}: {}{}", database.name, verdict(database), scope(remarks));
    let sentences = [verdict].into_iter().chain(causes(database)).chain(subscribers(database));
    sentences.collect::<Vec<_>>().join(". ")
}

/// One team's subscriber does not change the verdict, but must not hide behind it either.
fn subscribers(database: &DatabaseView) -> Option<String> {
    let halls: Vec<_> = database.halls.iter().filter(|hall| hall.subscribers_behind > 0).collect();
    // Halls in one cluster count the same subscribers.
    let behind = usize::try_from(halls.iter().map(|hall| hall.subscribers_behind).max()?).ok()?;
    let behind = counted(behind, "subscriber is", "subscribers are");
    Some(format!("{}: {behind} not current", named(database.unit, &halls)))
}

/// Such as "Hall a" or "Halls a, c".
pub fn named(unit: &str, halls: &[&HallView]) -> String {
    let plural = if halls.len() == 1 { "" } else { "s" };
    format!("{}{plural} {}", capitalized(unit), some_of(halls.iter().map(|it| &it.label), 6))
}

/// A sentence for each cause, with the halls that it concerns unless that is all of them.
fn causes(database: &DatabaseView) -> Vec<String> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for hall in database.halls.iter().filter(|hall| hall.verdict() != OverallVerdict::InSync) {
        let is_verified = hall.verdict() != OverallVerdict::Unverified;
        by_cause.entry((is_verified, cause(hall))).or_default().push(hall);
    }
    let sentence = |((_, cause), halls): ((bool, Option<String>), Vec<&HallView>)| {
        let cause = cause.or_else(|| wrong_copies(&halls))?;
        let is_everywhere = halls.len() == database.halls.len();
        Some(if is_everywhere && halls[0].diagnosis.is_some() {
            capitalized(&cause)
        } else {
            format!("{}: {cause}", named(database.unit, &halls))
        })
    };
    by_cause.into_iter().filter_map(sentence).take(MAX_CAUSES).collect()
}

/// `None` where the states of its copies say it best.
fn cause(hall: &HallView) -> Option<String> {
    let of_reason = match hall.reason.as_str() {
        "Expired" | "Pending" => "no controller reports",
        "PeerUnreadable" => "its Kubernetes cluster cannot be read",
        "Unreadable" => "this version cannot read its ConnectionSync",
        "IdentityMismatch" => "it leads to another database",
        "Held" => "repairs are held",
        "PodsLagging" => "pods hold an old string",
        // Of a hall in a linked cluster, the copies are not known.
        _ if hall.seen_by.is_some() && hall.diagnosis.is_none() => {
            hall.problem.as_ref().unwrap_or(&hall.reason)
        }
        _ => return hall.diagnosis.clone(),
    };
    Some(of_reason.to_owned())
}

fn wrong_copies(halls: &[&HallView]) -> Option<String> {
    let mut by_state = BTreeMap::<_, Vec<&TargetStatus>>::new();
    for row in halls.iter().flat_map(|hall| &hall.targets) {
        let state = match row.state {
            TargetState::InSync => continue,
            TargetState::Stale => "stale",
            TargetState::Missing => "missing",
            TargetState::Contested => "being reverted by another writer",
            TargetState::Foreign | TargetState::OtherDatabase => "not plainly this database's",
            TargetState::Unknown | TargetState::Forbidden => "out of reach",
            TargetState::Immutable | TargetState::NoConsent | TargetState::Refused => {
                "not writable"
            }
        };
        by_state.entry(state).or_default().push(row);
    }
    let phrase = |(state, rows): (&&str, &Vec<&TargetStatus>)| match rows[..] {
        [only] => format!("{} is {state}", only.name),
        _ => format!("{} copies are {state}", rows.len()),
    };
    (!by_state.is_empty()).then(|| some_of(by_state.iter().map(phrase), MAX_CAUSES))
}

/// A suffix for the headline, if the search was incomplete or limited to some namespaces.
fn scope(remarks: &Remarks) -> String {
    let namespaces = some_of(&remarks.narrowed_to, 5);
    match remarks.narrowed_to.len() {
        _ if !remarks.errors.is_empty() => " (the search is incomplete; see the errors)".to_owned(),
        0 => String::new(),
        1 => format!(" (only namespace {namespaces} was searched)"),
        _ => format!(" (only the namespaces {namespaces} were searched)"),
    }
}

fn verdict(database: &DatabaseView) -> String {
    let all = database.halls.len();
    let tally = |verdict, what: &str| match database
        .halls
        .iter()
        .filter(|hall| hall.verdict() == verdict)
        .count()
    {
        0 => None,
        some if some == all && (all == 1 || verdict == OverallVerdict::Unverified) => {
            Some(what.to_owned())
        }
        some => Some(format!("{some} of {all} {}s {what}", database.unit)),
    };
    let is_answered = database.halls.iter().any(|hall| hall.answer.is_some());
    // The database has an answer of its own only if all the halls that got one agree.
    let conflict = if database.is_split || (is_answered && database.answer.is_none()) {
        Some("the halls get different answers")
    } else if database.copies_differ && !is_answered {
        Some("the copies disagree, and only the database can say which is right")
    } else if database.copies_differ && database.verdict == OverallVerdict::Unverified {
        Some("the copies disagree")
    } else {
        None
    };
    let found = database.copies.iter().filter(|copy| copy.is_drift()).count();
    let found =
        (found > 0).then(|| counted(found, "application's copy is", "applications' copies are"));
    let parts: Vec<String> = [
        // In an audit of etcd, the namespaces hold the very copies that are counted next.
        tally(OverallVerdict::Drifted, "not in sync")
            .filter(|_| found.is_none() || database.unit == HALL),
        found.map(|copies| format!("{copies} wrong")),
        tally(OverallVerdict::Unverified, "not verified"),
        conflict.map(Into::into),
    ]
    .into_iter()
    .flatten()
    .collect();
    match (database.verdict, workloads::summary(database)) {
        (_, pods) if !parts.is_empty() => [parts, Vec::from_iter(pods)].concat().join("; "),
        (OverallVerdict::Unverified, _) => "not verified".to_owned(),
        (_, Some(pods)) => format!("every copy is right, but {pods}"),
        (OverallVerdict::InSync, None) if subscribers(database).is_some() => {
            "in sync, apart from subscribers".to_owned()
        }
        (OverallVerdict::InSync, None) => "in sync".to_owned(),
        (OverallVerdict::Drifted, None) => "not in sync".to_owned(),
    }
}
