//! What the audit of a database amounts to: each hall's verdict, and the commands that mend it.

use std::collections::HashMap;

use super::{audit::Audited, commands, grouping::AuditedDatabase, judged::JudgedKey, pods};
use crate::{
    api::{PodsStatus, Reason, TargetState, TargetStatus, Truth},
    cli::{
        overview::{DatabaseView, HallView},
        sites::SiteFlags,
    },
    model::{ClusterHold, NoAnswer},
    support::text::{counted, shell_word, some_of},
    value::{Format, Value},
};

const STRANDED: &str = "The operator's own string no longer leads to the database. A v2 operator \
    keeps a private copy of it, so if this hall runs one, recreate the operator's pod.";

pub fn database(name: String, group: &AuditedDatabase, sites: &SiteFlags) -> DatabaseView {
    let is_answered = group.answered().next().is_some();
    let may_mend = group.spokesman().is_some();
    let halls = group.halls.iter().map(|audited| hall(audited, may_mend, sites));
    let mut database = DatabaseView::new(name, halls.collect());
    if group.namesakes > 1 {
        database.note_namesakes(group.namesakes, group.is_split);
    }
    if !is_answered {
        let variants = variants(&group.halls);
        database.copies_differ = !variants.is_empty();
        database.notes.extend(variants);
    } else if !may_mend {
        database.withhold_answer();
        let note = "No command is suggested: a person must say which one is right.";
        database.notes.push(note.into());
    }
    database
}

fn hall(audited: &Audited, may_mend: bool, sites: &SiteFlags) -> HallView {
    let Audited { found_hall, reached, copies, .. } = audited;
    let row = |it: &JudgedKey| TargetStatus {
        name: it.place.label(found_hall.namespace()),
        ..it.judged.row.clone()
    };
    let (targets, pods): (Vec<_>, _) = (copies.iter().map(row).collect(), pods::tally(audited));
    let (reason, problem) = obstacle(audited, &targets)
        .or_else(|| worst_copy(audited, &targets))
        .or_else(|| stale_pods(pods.as_ref()?))
        .unzip();
    let reason = reason.unwrap_or(Reason::InSync);
    let ready = match reason {
        Reason::InSync => Truth::True,
        // `check` only reads, so Forbidden means that the copy's value is unknown.
        Reason::Unverified | Reason::Forbidden => Truth::Unknown,
        Reason::Held if reached.is_err() => Truth::Unknown,
        _ => Truth::False,
    };
    let failed_ways = reached.as_ref().err().map(|none| none.failed.clone()).unwrap_or_default();

    let kubectl = sites.kubectl(found_hall.context.as_deref());
    let may_mend = may_mend && !matches!(reason, Reason::Held | Reason::IdentityMismatch);
    let mut commands = match found_hall.cluster {
        _ if !may_mend => Vec::new(),
        Some(_) => commands::mend_operators(copies, &kubectl),
        None => commands::mend(copies, &kubectl),
    };
    let advice = match pods.as_ref().and_then(|pods| pods.stale_pods.first()) {
        _ if !commands.is_empty() => {
            Some("mend it (each command fails if its object has changed since)")
        }
        Some(pod) if reason == Reason::PodsLagging => {
            let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
            let [namespace, name] = [namespace, name].map(shell_word);
            commands.push(format!("{kubectl} -n {namespace} describe pod {name}"));
            Some("look at that pod")
        }
        _ => (reason == Reason::Unverified && !failed_ways.is_empty())
            .then_some("check again with a route to the database, its client and its credentials"),
    };

    let answer = audited.published().filter(|_| reason != Reason::IdentityMismatch);
    let warnings = audited.answer().into_iter().flat_map(|answer| answer.warnings.clone());
    let left_alone = targets.iter().filter(|row| row.state == TargetState::InSync);
    let left_alone: Vec<_> = left_alone
        .filter_map(|row| Some(format!("{} is in sync, but {}.", row.name, row.message.as_ref()?)))
        .collect();
    HallView {
        label: found_hall.hall.clone(),
        context: found_hall.context.clone(),
        namespace: found_hall.namespace.clone(),
        name: found_hall.name().to_owned(),
        ready,
        reason: reason.to_string(),
        diagnosis: reached
            .as_ref()
            .err()
            .filter(|_| reason == Reason::Unverified)
            .map(|none| none.cause(&[])),
        problem,
        advice: advice.map(Into::into),
        commands,
        reached_via: answer.and(reached.as_ref().ok()).map(|it| it.way.origin.to_string()),
        answer: answer.map(Into::into),
        failed_ways,
        targets,
        pods,
        warnings: audited
            .is_stranded
            .then(|| STRANDED.into())
            .into_iter()
            .chain(warnings)
            .chain(left_alone)
            .collect(),
        ..HallView::default()
    }
}

/// Why no copy of the hall can be called right, or be mended.
fn obstacle(audited: &Audited, rows: &[TargetStatus]) -> Option<(Reason, String)> {
    let held = |why: &str| Some((Reason::Held, format!("No command is suggested: {why}")));
    if let Some(hold) = audited.found_hall.cluster.as_ref().and_then(|cluster| cluster.hold) {
        let why = match hold {
            ClusterHold::Skipped => "has spec.skip set, so a person may be at work",
            ClusterHold::KeyPinned => "pins cluster-file in spec.configMap.data",
            ClusterHold::BeingDeleted => "is being deleted",
            ClusterHold::BeingCreated => "is not configured yet, or has no connection string",
        };
        return held(&format!("fdb/{} {why}", audited.found_hall.name()));
    }
    let answer = match audited.reached.as_deref().map_err(|none| &**none) {
        Ok(reached) => &reached.reply.answer,
        Err(NoAnswer { unexpected: Some(other), .. }) => {
            return Some((Reason::IdentityMismatch, other.explanation.clone()));
        }
        Err(none) => {
            return Some((
                Reason::Unverified,
                format!("No answer from the database: {}", none.cause(&[])),
            ));
        }
    };
    if let Some(what) = &answer.awaiting {
        return held(&format!("etcd is {what}"));
    }
    if audited.is_being_edited {
        return held(
            "a copy has the database's generation ID with other addresses, as after a hand edit, \
             and not every coordinator that the database names is reachable",
        );
    }
    let (name, second) = rows.iter().find_map(|row| Some((&row.name, row.leads_to.as_ref()?)))?;
    let problem = format!(
        "Database {} answers this hall, but {name} is left alone: {second}",
        answer.identity
    );
    Some((Reason::IdentityMismatch, problem))
}

fn worst_copy(audited: &Audited, rows: &[TargetStatus]) -> Option<(Reason, String)> {
    let rank = |row: &TargetStatus| match row.state {
        TargetState::InSync => None,
        TargetState::Forbidden => Some((0, Reason::Forbidden)),
        TargetState::Unknown => Some((1, Reason::Unverified)),
        TargetState::Stale | TargetState::Missing => Some((2, Reason::Drifted)),
        TargetState::Foreign => Some((3, Reason::Foreign)),
        _ => Some((4, Reason::Blocked)),
    };
    let ranked = || rows.iter().filter_map(|row| Some((rank(row)?, row)));
    let ((_, reason), worst) = ranked().min_by_key(|((rank, _), _)| *rank)?;
    let problem = if reason == Reason::Drifted {
        let behind = some_of(ranked().filter(|it| it.0.1 == reason).map(|it| &it.1.name), 3);
        let generation = &audited.answer()?.generation;
        format!("The database is at generation {generation}. Stale or missing: {behind}")
    } else {
        format!("{}: {}", worst.name, worst.message.as_deref().unwrap_or_default())
    };
    Some((reason, problem))
}

fn stale_pods(pods: &PodsStatus) -> Option<(Reason, String)> {
    let first = pods.stale_pods.first()?;
    let count = counted(pods.stale.try_into().unwrap_or(0), "pod is", "pods are");
    let problem =
        format!("The copies are right, but {count} behind. Pod {}: {}", first.name, first.message);
    Some((Reason::PodsLagging, problem))
}

/// A note for each distinct value, naming the copies that hold it, if copies of one format
/// disagree. It is for when there is no answer, so no value is called right.
fn variants(halls: &[Audited]) -> Vec<String> {
    let mut variants: Vec<(Format, &Value, Vec<String>)> = Vec::new();
    let mut positions = HashMap::new();
    for Audited { found_hall, copies, .. } in halls {
        for JudgedKey { place, format, judged, .. } in copies {
            let Some(value) = &judged.stale_value else { continue };
            let holder =
                format!("{} (hall {})", place.label(found_hall.namespace()), found_hall.hall);
            let position = positions.entry((format, value)).or_insert_with(|| {
                variants.push((*format, value, Vec::new()));
                variants.len() - 1
            });
            variants[*position].2.push(holder);
        }
    }
    // For each format, the number of variants (key `None`), and the number that have each member.
    let mut counts = HashMap::<(Format, Option<&String>), usize>::new();
    for (format, value, _) in &variants {
        for member in value.members.iter().map(Some).chain([None]) {
            *counts.entry((*format, member)).or_default() += 1;
        }
    }
    let describe = |(format, value, holders): &(Format, &Value, Vec<String>)| {
        let all = counts.get(&(*format, None)).filter(|&&all| all > 1)?;
        let is_disputed = |member: &&String| counts.get(&(*format, Some(*member))) != Some(all);
        let disputed = some_of(value.members.iter().filter(is_disputed), 9);
        let what = value
            .generation
            .as_ref()
            .map_or("One list".to_owned(), |id| format!("Generation {id}"));
        let with = if disputed.is_empty() { String::new() } else { format!(", with {disputed},") };
        Some(format!("{what}{with} is in {}.", some_of(holders, 6)))
    };
    variants.iter().filter_map(describe).collect()
}
