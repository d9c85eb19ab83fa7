//! One timeline out of every hall's status. No I/O.

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    api::{ConnectionSync, HistoryEntry, Incident, StaleCopy},
    cli::sites::Remarks,
    support::clock::Timestamp,
};

pub const CHANGED: &str = "Changed";
/// The same intervention in several halls within this time is shown as one event.
pub const ONE_COMMAND: TimeDelta = TimeDelta::minutes(1);

/// The JSON, version 1: only ever add to it.
#[derive(Serialize)]
pub struct History<'a> {
    pub version: u32,
    pub database: &'a str,
    /// Oldest first.
    pub events: Vec<HistoryEvent<'a>>,
    /// The times at which a hall could not do its work, oldest first.
    pub incidents: Vec<HallIncident<'a>>,
    #[serde(flatten)]
    pub remarks: &'a Remarks,
}

#[derive(Serialize)]
pub struct HallIncident<'a> {
    pub hall: &'a str,
    #[serde(flatten)]
    pub incident: &'a Incident,
}

#[derive(Default, Serialize)]
pub struct HistoryEvent<'a> {
    /// When the first hall learnt of it.
    pub at: Timestamp,
    pub kind: &'a str,
    pub from: Option<&'a str>,
    /// When the generation `from` was first seen. If a hall missed a generation, the halls disagree
    /// on `from`, and the latest one is shown.
    #[serde(skip)]
    pub from_at: Option<Timestamp>,
    pub to: Option<&'a str>,
    /// The addresses of `from` that `to` lacks, and the other way round.
    pub left: Vec<&'a str>,
    pub came: Vec<&'a str>,
    /// A pause's reason, or the identity that was accepted.
    pub detail: &'a str,
    pub halls: Vec<HallInEvent<'a>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HallInEvent<'a> {
    pub hall: &'a str,
    pub at: Timestamp,
    pub converged_in: Option<&'a str>,
    pub reached_pods_in: Option<&'a str>,
    pub copies: &'a [StaleCopy],
}

/// Oldest first.
fn events_of(sync: &ConnectionSync) -> impl Iterator<Item = HistoryEvent<'_>> {
    let (hall, status) = (&*sync.spec.hall, sync.status.iter());
    let mut last = None::<&HistoryEntry>;
    let changes = status.clone().flat_map(|it| it.history.iter().rev()).map(move |entry| {
        let before = last.replace(entry);
        let (from, from_at) = before.map(|it| (&*it.generation_id, it.observed_at)).unzip();
        // Earlier releases recorded no addresses.
        let before = before.filter(|it| !it.addresses.is_empty() && !entry.addresses.is_empty());
        let (left, came) =
            before.map(|it| (only_in(it, entry), only_in(entry, it))).unwrap_or_default();
        let part = HallInEvent {
            hall,
            at: entry.observed_at,
            converged_in: entry.converged_in.as_deref(),
            reached_pods_in: entry.reached_pods_in.as_deref(),
            copies: &entry.stale_copies,
        };
        let to = Some(&*entry.generation_id);
        HistoryEvent {
            at: part.at,
            kind: CHANGED,
            from,
            from_at,
            to,
            left,
            came,
            halls: vec![part],
            ..HistoryEvent::default()
        }
    });
    let interventions = status.flat_map(|it| it.interventions.iter().rev()).map(move |it| {
        let halls = vec![HallInEvent { hall, at: it.at, ..HallInEvent::default() }];
        HistoryEvent {
            at: it.at,
            kind: &it.kind,
            detail: &it.detail,
            halls,
            ..HistoryEvent::default()
        }
    });
    interventions.chain(changes)
}

fn only_in<'a>(one: &'a HistoryEntry, other: &HistoryEntry) -> Vec<&'a str> {
    one.addresses.iter().filter(|it| !other.addresses.contains(it)).map(String::as_str).collect()
}

pub fn incidents<'a>(syncs: &[&'a ConnectionSync]) -> Vec<HallIncident<'a>> {
    let of_hall = |sync: &&'a ConnectionSync| {
        let (hall, all) =
            (&*sync.spec.hall, sync.status.iter().flat_map(|it| it.incidents.iter().rev()));
        all.map(move |incident| HallIncident { hall, incident })
    };
    let mut all: Vec<_> = syncs.iter().flat_map(of_hall).collect();
    all.sort_by_key(|it| it.incident.since);
    all
}

pub fn timeline<'a>(syncs: &[&'a ConnectionSync]) -> Vec<HistoryEvent<'a>> {
    let mut all: Vec<_> = syncs.iter().flat_map(|sync| events_of(sync)).collect();
    all.sort_by_key(|event| event.at);
    let mut merged = Vec::<HistoryEvent<'_>>::new();
    for event in all {
        let is_alike = |it: &&mut HistoryEvent<'_>| {
            (it.kind, it.to, it.detail) == (event.kind, event.to, event.detail)
        };
        // Never merge two events of one hall: an etcd cluster can return to an earlier generation.
        let is_same = |it: &&mut HistoryEvent<'_>| {
            it.halls.iter().all(|part| part.hall != event.halls[0].hall)
                && (it.kind == CHANGED || event.at - it.at < ONE_COMMAND)
        };
        if let Some(known) = merged.iter_mut().rfind(is_alike).filter(is_same) {
            if event.from_at > known.from_at {
                (known.from_at, known.from) = (event.from_at, event.from);
                (known.left, known.came) = (event.left, event.came);
            }
            known.halls.extend(event.halls);
            known.halls.sort_by_key(|part| part.hall);
        } else {
            merged.push(event);
        }
    }
    merged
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
