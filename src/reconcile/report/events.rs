//! The events that a repair, or a change of status, deserves.

use std::{collections::BTreeSet, rc::Rc};

use super::facts::Facts;
use crate::{
    api::{ConnectionSyncStatus, Delivery, TargetState, Truth},
    model::{Event, EventSubject, Finding, Kind, Target},
    reconcile::memory::Memory,
    support::text::some_of,
};

pub fn of_repairs(facts: &Facts<'_>) -> Vec<Event> {
    let Some(answer) = facts.published() else { return Vec::new() };
    let event = |repaired: &Rc<Target>| {
        let note = format!("{} now holds generation {}", repaired.label, answer.generation);
        Event::new(false, "Repaired", note)
    };
    facts.outcome.repaired.iter().filter(|target| !target.is_subscriber()).map(event).collect()
}

/// Warning events on the copies' own objects, whose owners may have no right to read the
/// ConnectionSync. They cover a subscriber that cannot be written, and a contested ConfigMap or
/// Secret.
pub fn on_copies(facts: &Facts<'_>, memory: &mut Memory) -> Vec<Event> {
    use TargetState::{Contested, Foreign, Immutable, InSync, Refused};
    let (spec, now) = (&facts.snapshot.sync.spec, facts.answers.at.tick);
    let event = |Finding { target, state, message, back_off, .. }: &Finding| {
        let copy = memory.copies.get_mut(&target.place)?;
        // Report each problem once. A contested copy is briefly in sync after each repair, which
        // does not end the problem.
        if *state == InSync && !copy.contest.as_ref().is_some_and(|it| it.is_ongoing(now)) {
            copy.reported_trouble = None;
        }
        let advice = match (state, back_off) {
            (Contested, Some(back_off)) if target.place.kind != Kind::Cluster => format!(
                ". Make that writer ignore the key. The next try is at {}",
                back_off.until.stamp().format("%FT%TZ")
            ),
            (Foreign, _) if target.is_subscriber() => {
                ". If it is meant for this database, empty the key or put the current string in it"
                    .into()
            }
            (Immutable | Refused, _) if target.is_subscriber() => String::new(),
            _ => return None,
        };
        let about = Some(EventSubject {
            kind: if target.place.kind == Kind::Secret { "Secret" } else { "ConfigMap" },
            namespace: target.place.namespace.clone(),
            name: target.place.name.clone(),
            uid: target.entry()?.uid.as_deref().map(Into::into),
        });
        let why =
            message.as_ref().filter(|_| copy.reported_trouble.replace(*state) != Some(*state))?;
        let what =
            target.place.key.as_ref().map_or("this map".into(), |key| format!("the key {key}"));
        let note =
            format!("Hall {} of {} leaves {what} alone: {why}{advice}", spec.hall, spec.database);
        Some(Event { about, ..Event::new(true, &state.to_string(), note) })
    };
    facts.outcome.findings.iter().chain(&facts.outcome.subscribers).filter_map(event).collect()
}

/// The events for a change of status. Each is a new object, never a repeat of an earlier event,
/// whose note would show an older string.
pub fn of_transitions(
    before: Option<&ConnectionSyncStatus>,
    after: &ConnectionSyncStatus,
) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(string) = &after.connection_string
        && before.is_none_or(|before| before.connection_string != after.connection_string)
    {
        let via = after.reached_via.as_deref().unwrap_or_default();
        let note = format!("Asked through {via}, the database reports {string}");
        events.push(Event::new(false, "NewGeneration", note));
    }
    if let Some(ready) = after.ready()
        && before.and_then(ConnectionSyncStatus::ready).is_none_or(|old| old.reason != ready.reason)
    {
        events.push(Event::new(ready.status != Truth::True, &ready.reason, ready.message.clone()));
    }
    let at_risk = |status: &ConnectionSyncStatus| -> BTreeSet<String> {
        let workloads = status.clients.iter().flat_map(|clients| &clients.workloads);
        // A mounted file follows within seconds, so it is no news.
        let lasting = workloads.filter(|it| it.at_risk > 0 && it.taken_by != Delivery::Volume);
        lasting.map(|workload| workload.name.clone()).collect()
    };
    let newly = &at_risk(after) - &before.map(at_risk).unwrap_or_default();
    if !newly.is_empty() {
        let note = format!(
            "Pods of {} hold an old string, and are at risk of losing the database. \
             status.clients has the commands that mend them",
            some_of(newly, 5)
        );
        events.push(Event::new(true, "PodsAtRisk", note));
    }
    if let Some(stale) = &after.stale_clients
        && before.is_none_or(|before| before.stale_clients.is_none())
    {
        // After a change of coordinators, one client can be listed several times with different
        // ports.
        let clients: BTreeSet<_> = stale
            .clients
            .iter()
            .map(|client| client.pod.as_ref().unwrap_or(&client.address))
            .collect();
        let note =
            format!("The database has clients with an old cluster file: {}", some_of(clients, 3));
        events.push(Event::new(true, "StaleClients", note));
    }
    events
}
