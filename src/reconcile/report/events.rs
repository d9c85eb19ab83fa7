//! The events that a repair, or a change of status, deserves.

use std::{collections::BTreeSet, rc::Rc};

use super::facts::Facts;
use crate::{
    api::{ConnectionSyncStatus, Truth},
    model::{Event, Target},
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

/// Each event is a new object, so none ever repeats an earlier note with its older string.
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
    if let Some(stale) = &after.stale_clients
        && before.is_none_or(|before| before.stale_clients.is_none())
    {
        // A client that has changed coordinators is reported by each, with another port.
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
