//! How each pod stands that took a copy once, as it started.

use std::{net::SocketAddr, rc::Rc};

use super::inputs::Inputs;
use crate::{
    api::{HistoryEntry, TargetState},
    model::{
        Client, ClientState, CopyPast, DatabasePast, Finding, Pod, RepairRecord, Snapshot,
        is_an_etcd_member,
    },
    support::clock::Timestamp,
    value::Answer,
};

/// `answer` is `None` while there is none to publish, and every pod is then unknown.
pub fn judge_all(
    inputs: Inputs<'_>,
    findings: &[Finding],
    answer: Option<&Answer>,
    new_generation: Option<&HistoryEntry>,
) -> Vec<Client> {
    let Inputs { snapshot, memory, now, .. } = inputs;
    if snapshot.pods.taking_once.is_empty() {
        return Vec::new();
    }
    let stored = snapshot.status().into_iter().flat_map(|status| &status.history);
    let database = answer.map(|it| DatabasePast::new(it, new_generation.into_iter().chain(stored)));
    let mut clients = Vec::new();
    for finding in findings {
        let place = &finding.target.place;
        let Some(pods) = snapshot.pods.taking_once.get(place) else { continue };
        let (past, copy) =
            (past_of(snapshot, finding, answer), Rc::<str>::from(&*finding.target.label));
        let contest = memory.copy(place).and_then(|copy| copy.contest.as_ref());
        let is_dependable = past.is_right && !contest.is_some_and(|it| it.is_ongoing(now));
        let copy_is_right_since = past.unchanged_since.filter(|_| is_dependable);
        for pod in pods.iter().filter(|pod| answer.is_none_or(|it| !is_an_etcd_member(pod, it))) {
            let judged = pod.takes_once(place).filter_map(|used| {
                Some((
                    database.as_ref()?.judge(&past, used.delivery, used.taken_at?),
                    used.delivery,
                ))
            });
            let unknown = || Some((ClientState::Unknown, pod.takes_once(place).next()?.delivery));
            let Some((mut state, delivery)) = judged.max().or_else(unknown) else { continue };
            // The database remembers a client for minutes, and a new pod may get an old one's address.
            if answer.is_some() && state != ClientState::Current && is_named_as_stale(snapshot, pod)
            {
                state = ClientState::AtRisk;
            }
            let (pod, copy) = (pod.clone(), copy.clone());
            clients.push(Client { pod, copy, delivery, state, copy_is_right_since });
        }
    }
    clients
}

fn past_of(snapshot: &Snapshot, finding: &Finding, answer: Option<&Answer>) -> CopyPast {
    let (target, is_right) = (&finding.target, finding.state == TargetState::InSync);
    let Some(entry) = target.entry() else { return CopyPast::default() };
    // The API server's time also moves when the same writer changes another key. Status knows better.
    let row = snapshot.row_of(target).filter(|row| {
        let is_of_this_answer = row.generation_id.as_ref() == answer.map(|it| &it.generation);
        is_right && row.state == TargetState::InSync && is_of_this_answer
    });
    let mut repairs = entry.repairs_of(&target.place);
    let unchanged_since = entry.written_at.into_iter().chain(row.and_then(|row| row.since)).min();
    // A hand edit keeps the generation, and so the row's time, though the copy changes.
    let unchanged_since = unchanged_since.max(repairs.last().map(|repair| repair.at));
    repairs.extend(repair_record(snapshot, finding, Timestamp::MAX_UTC));
    let follows_the_database = finding.is_kept || target.is_operators();
    CopyPast { is_right, unchanged_since, repairs, follows_the_database }
}

/// What a repair at the time `at` replaces.
pub fn repair_record(
    snapshot: &Snapshot,
    finding: &Finding,
    at: Timestamp,
) -> Option<RepairRecord> {
    let (stale, target) = (finding.stale_value.as_ref()?, &finding.target);
    // Only a copy that hallsync has seen right is known to have held something else before.
    let watched_since = snapshot.status().and_then(|status| status.history.last());
    let since = target.entry()?.written_at.filter(|&written_at| {
        (finding.is_kept || target.is_operators())
            && watched_since.is_some_and(|first| first.observed_at <= written_at)
    });
    Some(RepairRecord::new(at, since, &stale.members))
}

pub fn is_named_as_stale(snapshot: &Snapshot, pod: &Pod) -> bool {
    snapshot.stale_clients.iter().any(|client| {
        let address = client.address.trim_end_matches(":tls").parse::<SocketAddr>();
        address
            .is_ok_and(|address| !pod.is_on_host_network && pod.addresses.contains(&address.ip()))
    })
}
