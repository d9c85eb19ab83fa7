//! What the audit of a database amounts to, with the commands that would mend it.

use std::collections::HashMap;

use chrono::Utc;

use super::{audit::Audited, commands, grouping};
use crate::{
    api::{ConnectionSync, Reason, Truth},
    cli::{
        overview::{Database, Hall},
        sites::{Sites, as_yours},
    },
    support::text::some_of,
    value::{Format, Value},
};

pub fn database(name: String, group: &[Audited], sites: &Sites) -> Database {
    let is_unanimous = grouping::is_unanimous(group);
    let halls = group.iter().map(|audited| hall(audited, is_unanimous, sites));
    let mut database = Database::new(name, halls.collect());
    if !is_unanimous {
        database
            .notes
            .push("No command is suggested: a person must say which one is right.".into());
    }
    if group.iter().all(|hall| hall.answer().is_none()) {
        let variants = variants(group);
        database.copies_differ = !variants.is_empty();
        database.notes.extend(variants);
    }
    database
}

/// The reconcile's advice is for a controller's ConnectionSync, which does not exist here.
fn hall(audited: &Audited, may_mend: bool, sites: &Sites) -> Hall {
    let Audited { subject, status, .. } = audited;
    let context = subject.context.as_deref();
    let sync = ConnectionSync { status: Some(status.clone()), ..subject.sync.clone() };
    let found = Hall::new(&sync, context, status.verified_at.unwrap_or_else(Utc::now));
    let mut hall = Hall { mode: None, verified_at: None, valid_until: None, ..found };
    let is = |reason: Reason| hall.reason == reason.to_string();

    hall.commands = hall.commands.iter().map(|command| sites.aim(context, command)).collect();
    let suggested = if may_mend { &audited.suggested[..] } else { &[] };
    let commands = commands::mend(suggested, &sites.kubectl(context));
    if !commands.is_empty() {
        hall.advice = Some("mend it (each command fails if its object has changed since)".into());
        hall.commands = commands;
    } else if !is(Reason::PodsLagging) {
        let is_unreached = is(Reason::Unverified) && !status.failed_ways.is_empty();
        let advice =
            "check from where the database can be reached, with its client and credentials";
        (hall.advice, hall.commands) = (is_unreached.then(|| advice.to_owned()), Vec::new());
    }

    // Nothing is written here, so a missing right is one to read.
    if is(Reason::Forbidden) {
        hall.ready = Truth::Unknown;
    }
    hall.problem = hall.problem.as_deref().map(as_yours);
    hall.warnings = hall.warnings.iter().map(|warning| as_yours(warning)).collect();
    // One look cannot tell since when.
    for row in &mut hall.targets {
        (row.since, row.message) = (None, row.message.as_deref().map(as_yours));
    }
    for pod in hall.pods.iter_mut().flat_map(|pods| &mut pods.stale_pods) {
        pod.since = None;
    }
    hall
}

/// Each value that differs from another of its format, and who holds it. None is called right.
fn variants(group: &[Audited]) -> Vec<String> {
    let mut variants: Vec<(Format, Value, Vec<String>)> = Vec::new();
    let mut positions = HashMap::new();
    for Audited { subject, .. } in group {
        for (place, _, text) in subject.copies() {
            let format = subject.format_of(place);
            let Ok(parsed) = format.parse(text) else { continue };
            let holder = place.label(subject.namespace());
            let holder = format!("{holder} (hall {})", subject.sync.spec.hall);
            let position = positions.entry((format, parsed.value.clone())).or_insert_with(|| {
                variants.push((format, parsed.value, Vec::new()));
                variants.len() - 1
            });
            variants[*position].2.push(holder);
        }
    }
    // How many variants a format has, and how many of those have a member.
    let mut counts = HashMap::<(Format, Option<&String>), usize>::new();
    for (format, value, _) in &variants {
        for member in value.members.iter().map(Some).chain([None]) {
            *counts.entry((*format, member)).or_default() += 1;
        }
    }
    let describe = |(format, value, holders): &(Format, Value, Vec<String>)| {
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
