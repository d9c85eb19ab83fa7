//! `hallsync history`: one timeline out of every hall's status.

use anstyle::Style;
use chrono::TimeDelta;
use serde::Serialize;

use super::halls::{Selection, is_silent, missing_from};
use crate::{
    api::{ConnectionSync, HistoryEntry, Lapse},
    cli::{
        sites::Remarks,
        terminal::{Page, plain},
    },
    support::{
        clock::Timestamp,
        console::{Exit, Output, print, print_json},
    },
};

const CHANGED: &str = "Changed";
/// Halls that acted alike within this time were given one command.
const ONE_COMMAND: TimeDelta = TimeDelta::minutes(1);

/// The JSON, version 1: only ever add to it.
#[derive(Serialize)]
struct History<'a> {
    version: u32,
    database: &'a str,
    /// Oldest first.
    events: Vec<Event<'a>>,
    #[serde(flatten)]
    remarks: &'a Remarks,
}

#[derive(Default, Serialize)]
struct Event<'a> {
    /// When the first hall learnt of it.
    at: Timestamp,
    kind: &'a str,
    from: Option<&'a str>,
    /// When that was first seen, to tell a hall that missed a generation from one that did not.
    #[serde(skip)]
    from_at: Option<Timestamp>,
    to: Option<&'a str>,
    /// A pause's reason, or the identity that was accepted.
    detail: &'a str,
    halls: Vec<Part<'a>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    hall: &'a str,
    at: Timestamp,
    converged_in: Option<&'a str>,
    reached_pods_in: Option<&'a str>,
    copies: &'a [Lapse],
}

pub async fn run(selection: Selection) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let halls = selection.find(&mut remarks).await;
    let syncs: Vec<_> = halls.iter().map(|hall| &hall.sync).collect();
    remarks.errors.extend(missing_from(&halls));
    let silent = syncs.iter().filter(|sync| is_silent(sync)).map(|sync| &sync.spec.hall);
    remarks
        .errors
        .extend(silent.map(|it| format!("hall {it} is silent, so its part may end early")));

    let (database, events) = (&selection.database, timeline(&syncs));
    let history = History { version: 1, database, events, remarks: &remarks };
    match selection.output {
        Output::Json => print_json(&history)?,
        Output::Text => print(&history.page().into_text())?,
    }
    remarks.complain();
    Ok(if remarks.errors.is_empty() { Exit::Fine } else { Exit::Unverified })
}

/// Oldest first.
fn events_of(sync: &ConnectionSync) -> impl Iterator<Item = Event<'_>> {
    let (hall, status) = (&*sync.spec.hall, sync.status.iter());
    let mut last = None::<&HistoryEntry>;
    let changes = status.clone().flat_map(|it| it.history.iter().rev()).map(move |entry| {
        let (from, from_at) =
            last.replace(entry).map(|it| (&*it.generation_id, it.observed_at)).unzip();
        let part = Part {
            hall,
            at: entry.observed_at,
            converged_in: entry.converged_in.as_deref(),
            reached_pods_in: entry.reached_pods_in.as_deref(),
            copies: &entry.stale_copies,
        };
        let to = Some(&*entry.generation_id);
        Event {
            at: part.at,
            kind: CHANGED,
            from,
            from_at,
            to,
            halls: vec![part],
            ..Event::default()
        }
    });
    let interventions = status.flat_map(|it| it.interventions.iter().rev()).map(move |it| {
        let halls = vec![Part { hall, at: it.at, ..Part::default() }];
        Event { at: it.at, kind: &it.kind, detail: &it.detail, halls, ..Event::default() }
    });
    interventions.chain(changes)
}

fn timeline<'a>(syncs: &[&'a ConnectionSync]) -> Vec<Event<'a>> {
    let mut all: Vec<_> = syncs.iter().flat_map(|sync| events_of(sync)).collect();
    all.sort_by_key(|event| event.at);
    let mut merged = Vec::<Event<'_>>::new();
    for event in all {
        let is_alike = |it: &&mut Event<'_>| {
            (it.kind, it.to, it.detail) == (event.kind, event.to, event.detail)
        };
        // An etcd cluster can come back to an earlier generation.
        let is_same = |it: &&mut Event<'_>| {
            it.halls.iter().all(|part| part.hall != event.halls[0].hall)
                && (it.kind == CHANGED || event.at - it.at < ONE_COMMAND)
        };
        if let Some(known) = merged.iter_mut().rfind(is_alike).filter(is_same) {
            (known.from_at, known.from) =
                (known.from_at, known.from).max((event.from_at, event.from));
            known.halls.extend(event.halls);
            known.halls.sort_by_key(|part| part.hall);
        } else {
            merged.push(event);
        }
    }
    merged
}

impl History<'_> {
    fn page(&self) -> Page {
        let (mut page, time) =
            (Page::for_stdout(), |at: Timestamp| at.format("%FT%TZ").to_string());
        for Event { at, kind, from, to, detail, halls, .. } in &self.events {
            let names = halls.iter().map(|part| part.hall).collect::<Vec<_>>().join(", ");
            let what = match (from, to) {
                (Some(from), Some(to)) => format!("Changed from {from} to {to}, seen in {names}"),
                (None, Some(to)) => format!("At {to}, seen in {names}"),
                _ if detail.is_empty() => format!("{kind} in {names}"),
                _ => format!("{kind} in {names}: {detail}"),
            };
            page.gap();
            page.styled(&format!("{}  {what}", time(*at)), Style::new().bold());
            let lapses = halls.iter().flat_map(|part| part.copies.iter().map(|it| (part.hall, it)));
            let row = |(hall, lapse): (&str, &Lapse)| {
                let [held, writer] =
                    [&lapse.held, &lapse.written_by].map(|it| it.as_deref().unwrap_or_default());
                let mended = lapse.mended_at.map_or("not mended".to_owned(), time);
                [hall, &lapse.name, held, writer, &mended].map(plain)
            };
            page.table(["HALL", "COPY", "HELD", "WRITTEN BY", "MENDED"], lapses.map(row));
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `seen` is newest first, as minutes and generations.
    fn hall(name: &str, seen: &[(u8, &str)]) -> ConnectionSync {
        let entry = |(minute, id): &(u8, &str)| json!({"generationID": id, "observedAt": format!("2026-01-01T00:{minute:02}:00Z")});
        let spec = json!({"database": "db", "hall": name, "source": {}});
        let status = json!({"history": seen.iter().map(entry).collect::<Vec<_>>()});
        serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn halls_that_saw_a_change_late_or_missed_one_share_one_timeline() {
        let a = hall("a", &[(30, "G1"), (20, "G3"), (10, "G2"), (0, "G1")]);
        let b = hall("b", &[(31, "G1"), (25, "G3"), (1, "G1")]);
        let events = timeline(&[&a, &b]);
        assert_eq!(
            events.iter().map(|it| (it.from, it.to.unwrap(), it.halls.len())).collect::<Vec<_>>(),
            [(None, "G1", 2), (Some("G1"), "G2", 1), (Some("G2"), "G3", 2), (Some("G3"), "G1", 2)]
        );
    }
}
