//! `status.clients`, and the events of restarts.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    facts::Facts,
    mounts::{PodJudge, PodState},
};
use crate::{
    api::{ClientsStatus, Delivery},
    model::{
        Client, ClientState, DatabasePast, Event, EventSubject, EvictionOutcome, PodReport,
        RestartStep, WorkloadRestart, count_clients,
    },
    reconcile::{
        decide::{is_named_as_stale, restart_failure},
        memory::Memory,
    },
    value::Format,
};

/// `None` if no pod uses a copy.
pub fn status(facts: &Facts<'_>, memory: &Memory) -> Option<ClientsStatus> {
    if facts.snapshot.pods.loading {
        return facts.snapshot.status()?.clients.clone();
    }
    let mut status = count_clients(facts.plan.clients.iter().chain(&mounting(facts)));
    for row in &mut status.workloads {
        let restart = facts.plan.restarts.iter().find(|restart| restart.workload == row.name);
        row.restart = restart.map(|restart| progress(restart, memory));
    }
    (status != ClientsStatus::default()).then_some(status)
}

/// The pods that mount a copy whole, as their monitors report them.
fn mounting(facts: &Facts<'_>) -> Vec<Client> {
    let (snapshot, mut judge) = (facts.snapshot, PodJudge::new(facts));
    if snapshot.pods.mounting.is_empty() {
        return Vec::new();
    }
    let database = facts.published().map(|answer| DatabasePast::new(answer, []));
    let servers: BTreeSet<_> =
        snapshot.pods.of_database.iter().map(|it| (&it.namespace, &it.name)).collect();
    let mut clients = Vec::new();
    for target in &snapshot.targets {
        let pods = snapshot.pods.mounting(&target.place).iter();
        for pod in pods.filter(|pod| !servers.contains(&(&pod.namespace, &pod.name))) {
            let state = match (judge.state_of(pod), &database) {
                (PodState::Current(_), _) => ClientState::Current,
                (_, None) => ClientState::Unknown,
                _ if is_named_as_stale(snapshot, pod) => ClientState::AtRisk,
                (PodState::Unknown, _) => ClientState::Unknown,
                (PodState::Behind(PodReport::Problem(_)), _) => ClientState::AtRisk,
                (PodState::Behind(PodReport::Holds(text)), Some(database)) => {
                    let parsed = Format::detect(text).parse(text);
                    parsed.map_or(ClientState::AtRisk, |it| {
                        database.judge_addresses(&it.value.members)
                    })
                }
            };
            clients.push(Client {
                pod: pod.clone(),
                copy: Rc::from(&*target.label),
                delivery: Delivery::Volume,
                state,
                copy_is_right_since: None,
            });
        }
    }
    clients
}

fn progress(restart: &WorkloadRestart, memory: &Memory) -> String {
    let known = memory.leases.get(&restart.lease);
    let refusal = known.and_then(|it| it.refusal.as_ref().or(it.lease.as_ref().err()));
    match (&restart.step, refusal) {
        (RestartStep::Stop(why), _) | (RestartStep::Wait(why), None) => why.clone(),
        (_, Some(error)) => restart_failure(error),
        (RestartStep::Evict(eviction), None) => format!("evicting pod {}", eviction.pod.name),
    }
}

/// An eviction gets an event on the ConnectionSync, and one on the pod for its team.
pub fn events(facts: &Facts<'_>, memory: &mut Memory) -> Vec<Event> {
    let (spec, mut events) = (&facts.snapshot.sync.spec, Vec::new());
    for EvictionOutcome { eviction, .. } in
        facts.outcome.evictions.iter().filter(|it| it.result.is_ok())
    {
        let (namespace, name) = (eviction.pod.namespace.to_string(), eviction.pod.name.to_string());
        let note = format!(
            "Hall {} evicted pod {namespace}/{name}, as its label hallsync.dev/restart allows: it \
             was at risk of losing {}, with an old string from {}",
            spec.hall, spec.database, eviction.copy
        );
        let event = Event::new(false, "Evicted", note);
        let about =
            EventSubject { kind: "Pod", namespace, name, uid: Some(eviction.record.uid.clone()) };
        events.extend([event.clone(), Event { about: Some(about), ..event }]);
    }
    let reported = std::mem::take(&mut memory.stopped_restarts);
    for WorkloadRestart { workload, lease, step, .. } in &facts.plan.restarts {
        let RestartStep::Stop(why) = step else { continue };
        memory.stopped_restarts.insert(lease.clone());
        if !reported.contains(lease) {
            events.push(Event::new(
                true,
                "RestartStopped",
                format!("The restart of {workload} has {why}"),
            ));
        }
    }
    events
}
