//! Bringing a status that an earlier release stored up to date.

use super::{
    history::EvidenceStatus,
    next_step::NextStep,
    status::{ConnectionSyncStatus, SecondDatabase, TargetState},
    truth::Truth,
};
use crate::value::DatabaseKind;

pub fn migrate(mut status: ConnectionSyncStatus, kind: DatabaseKind) -> ConnectionSyncStatus {
    if status.evidence.is_none() {
        add_second_databases(&mut status);
        add_evidence(&mut status, kind);
    }
    if status.next_step.is_none() {
        status.next_step = next_step_in_message(&status);
    }
    status
}

/// Before 0.2.0 there was no `nextStep`, only Ready's message.
fn next_step_in_message(status: &ConnectionSyncStatus) -> Option<NextStep> {
    let ready = status.ready().filter(|ready| ready.status != Truth::True)?;
    let (problem, next) = ready.message.rsplit_once(". Next, ")?;
    let (advice, command) = next.split_once(": ")?;
    Some(NextStep { problem: problem.into(), advice: advice.into(), command: command.into() })
}

/// The first release had no `leadsTo`, and kept that fact in the row's message.
fn add_second_databases(status: &mut ConnectionSyncStatus) {
    for row in status.targets.iter_mut().filter(|row| row.leads_to.is_none()) {
        let message = row.message.as_deref().unwrap_or_default();
        row.leads_to = message.strip_prefix("it leads to a second database, ").map(|named| {
            let original = named.strip_prefix("a clone of ");
            SecondDatabase {
                identity: original.unwrap_or(named).to_owned(),
                clone: original.is_some(),
            }
        });
    }
}

/// Before 0.2.0 there was no `evidence` and no `kept`. A copy counts as kept if it was in sync or
/// has been repaired. One that was merely Stale may have been another database's, in Observe.
fn add_evidence(status: &mut ConnectionSyncStatus, kind: DatabaseKind) {
    let Some(string) = &status.connection_string else { return };
    let present = kind.format().parse(string).map(|it| it.value.members).unwrap_or_default();
    let ids = match kind {
        DatabaseKind::FoundationDb => {
            status.history.iter().rev().map(|it| it.generation_id.clone()).collect()
        }
        DatabaseKind::Etcd => status.members.iter().map(|it| it.id.clone()).collect(),
    };
    let addresses = status.former_endpoints.iter().cloned().chain(present).collect();
    status.evidence = Some(EvidenceStatus { ids, addresses, peer_urls: Vec::new() });

    let stale = status.history.iter().flat_map(|it| &it.stale_copies);
    let mended: Vec<_> = stale.filter(|it| it.mended_at.is_some()).map(|it| &it.name).collect();
    for row in &mut status.targets {
        row.kept = matches!(row.state, TargetState::InSync | TargetState::Contested)
            || mended.contains(&&row.name);
    }
}
