//! Whether the hall as a whole may be written now.

use super::inputs::Inputs;
use crate::{
    api::{ConnectionSync, Mode, acceptance_of, check_now_of, pause_of},
    model::{Action, Chain, Finding, Hold, Question, Restart, Snapshot},
    value::Answer,
};

pub fn check_not_held(snapshot: &Snapshot) -> Result<(), Action> {
    let hold = match (&snapshot.sync.spec.unreadable, &snapshot.cluster) {
        (Some(why), _) => Some(Hold::Unreadable(why.clone())),
        (None, None) => None,
        (None, Some(Ok(Some(cluster)))) => cluster.hold.map(Hold::Cluster),
        // Without its FoundationDBCluster, nobody can tell whether a person is at work.
        (None, Some(Ok(None))) => Some(Hold::NoCluster),
        (None, Some(Err(error))) => Some(Hold::ClusterUnreadable(error.clone())),
    };
    hold.map_or(Ok(()), |hold| Err(Action::Hold(hold)))
}

/// A new etcd cluster is published for the first time only once enough voters have started.
pub fn check_founded(snapshot: &Snapshot, answer: &Answer) -> Result<(), Action> {
    let was_published = snapshot.status().is_some_and(|status| status.connection_string.is_some())
        && snapshot.pinned_identity() == Some(&answer.identity);
    match &answer.awaiting {
        Some(what) if !was_published => Err(Action::Hold(Hold::Awaiting(what.clone()))),
        _ => Ok(()),
    }
}

/// The answer that copies are compared with, if there is one.
pub fn publishable_answer(Inputs { snapshot, answers, .. }: Inputs<'_>) -> Option<&Answer> {
    let answer = &*answers.database.as_ref().ok()?.reply.answer;
    check_founded(snapshot, answer).is_ok().then_some(answer)
}

/// During a hand edit the database's own answer can flip between the old addresses and the new.
/// It has settled once every coordinator that it names can be reached.
pub fn check_no_hand_edit(
    inputs: Inputs<'_>,
    findings: &[Finding],
    answer: &Answer,
) -> Result<(), Action> {
    let mut own = findings.iter().filter(|finding| !finding.target.is_subscriber());
    match (own.find(|it| it.is_hand_edit_of(answer)), inputs.answers.reaches_every_coordinator) {
        (None, _) | (_, Some(true)) => Ok(()),
        (Some(_), None) => Err(Action::Ask(Question::Coordinators)),
        (Some(edited), Some(false)) => {
            Err(Action::Hold(Hold::HandEdit(edited.target.label.clone())))
        }
    }
}

pub fn only_observes(snapshot: &Snapshot) -> bool {
    snapshot.sync.spec.mode == Mode::Observe || pause_of(&snapshot.sync).is_some()
}

/// No write is conditional on the ConnectionSync's version, and only one on the
/// FoundationDBCluster's. So both are read again, past any cache, and compared with the snapshot.
pub fn check_unchanged(inputs: Inputs<'_>, chains: &[Chain]) -> Result<(), Action> {
    fn instructions(sync: &ConnectionSync) -> impl PartialEq {
        // Another replica may have pinned an identity, or held the hall for a second database.
        let identity = sync.status.as_ref().map(|it| (&it.identity, &it.observed_acceptance));
        let identity = identity.filter(|it| *it != (&None, &None));
        (&sync.spec, identity, check_now_of(sync), acceptance_of(sync), pause_of(sync).is_some())
    }
    let Inputs { snapshot, answers, .. } = inputs;
    let live = match &answers.live {
        None => return Err(Action::Ask(Question::Live)),
        Some(Err(error)) => return Err(Action::Restart(Restart::Unconfirmed(error.clone()))),
        Some(Ok(live)) => live,
    };
    if live.sync.as_deref().map(instructions) != Some(instructions(&snapshot.sync)) {
        return Err(Action::Restart(Restart::SyncChanged));
    }
    // An adoption replaces the record of the one before. With the evidence that another replica has
    // stored meanwhile, this write may be a routine repair, which leaves that record alone.
    if chains.iter().flatten().any(|write| write.is_adoption)
        && live.sync.as_deref().map(ConnectionSync::evidence) != Some(snapshot.sync.evidence())
    {
        return Err(Action::Restart(Restart::SyncChanged));
    }
    let [now, then] = [live.cluster.as_deref(), snapshot.found_cluster()]
        .map(|cluster| cluster.map(|cluster| (cluster.hold, &cluster.status.text)));
    if now == then { Ok(()) } else { Err(Action::Restart(Restart::ClusterChanged)) }
}
