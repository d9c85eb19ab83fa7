//! The repair rule: a snapshot and the answers in, a [`Plan`] out. Every write is decided in this
//! folder, and nothing in it does I/O.
//!
//! Generation IDs are random, so two strings cannot be ordered, and the rule needs no order. The
//! database was asked *after* the snapshot, so whatever a copy held then is no newer than the
//! answer. Each write is conditional on the snapshot's version, so anything written since makes it
//! fail. That holds with any number of controllers, stale caches and long pauses.
//!
//! The rest is knowing when not to write. [`action`] lists those checks in order, and each concern
//! has a file of its own.

mod clients;
mod copy;
mod dial;
mod hall;
mod identity;
mod inputs;
mod pods;
mod restarts;
mod subscribers;
#[cfg(test)]
mod tests;
mod writes;

pub use clients::is_named_as_stale;
pub use dial::{DialStep, next_dial_step};
pub use identity::{objection, objection_by_description};
pub use restarts::failure as restart_failure;
pub use subscribers::admit;

use super::memory::Memory;
use crate::{
    model::{
        Action, Answers, Client, Finding, Hold, Plan, RestartStep, Snapshot, WorkloadRestart,
        new_history_entry,
    },
    support::clock::Tick,
};
use inputs::Inputs;

pub fn decide(snapshot: &Snapshot, answers: &Answers, memory: &Memory, now: Tick) -> Plan {
    let inputs = Inputs { snapshot, answers, memory, now };
    let evidence = identity::evidence(inputs);
    let answer = hall::publishable_answer(inputs);
    let mut findings = copy::judge_all(inputs, &evidence, answer);
    let first_seen = memory.first_seen.as_ref().map_or(answers.at, |it| it.at).stamp();
    let new_generation = answer.and_then(|it| new_history_entry(snapshot.status(), it, first_seen));
    let clients = clients::judge_all(inputs, &findings, answer, new_generation.as_ref());
    let (action, restarts) =
        action(inputs, &mut findings, &clients).unwrap_or_else(|instead| (instead, Vec::new()));
    Plan {
        pin: identity::pin(inputs, &action),
        acceptance: identity::acceptance_to_record(inputs, &action),
        refreshes: pods::refreshes(inputs, &action, &findings),
        action,
        findings,
        evidence,
        clients,
        restarts,
        new_generation,
    }
}

/// The writes and the restarts. A check that fails returns what is to be done instead.
fn action(
    inputs: Inputs<'_>,
    findings: &mut [Finding],
    clients: &[Client],
) -> Result<(Action, Vec<WorkloadRestart>), Action> {
    // 1. An object that cannot be read is not acted on, and a person at work is left alone.
    hall::check_not_held(inputs.snapshot)?;

    // 2. No answer, no write.
    let Ok(reached) = &inputs.answers.database else { return Err(Action::Hold(Hold::NoAnswer)) };
    let answer = &*reached.reply.answer;
    hall::check_founded(inputs.snapshot, answer)?;

    // 3. Someone may be editing the coordinators' addresses by hand.
    hall::check_no_hand_edit(inputs, findings, answer)?;

    // 4. Someone may have pointed the operator at a second database.
    identity::check_no_second_database(inputs, findings, reached)?;

    // 5. In Observe, and in a pause, the plan only says what would be written.
    if hall::only_observes(inputs.snapshot) {
        return Err(Action::Suggest(writes::repairs(inputs, findings, answer, false)));
    }

    // 6. A copy that keeps being reverted, or that has just been deleted, waits for a while.
    copy::postpone_some(inputs, findings);

    // 7. A ConfigMap that an operator is about to create is not hallsync's to write.
    copy::refuse_operators_names(inputs, findings)?;

    // 8. A subscriber's trouble is its own. It neither holds nor delays the hall.
    subscribers::postpone_some(inputs, findings, answer)?;

    let chains = writes::all(inputs, findings, answer);
    let restarts = restarts::steps(inputs, clients)?;
    if !chains.is_empty() || restarts.iter().any(|it| matches!(it.step, RestartStep::Evict(_))) {
        // 9. The identity is on record before the first write, so a restart cannot choose another.
        identity::check_pinned(inputs.snapshot, answer)?;

        // 10. A cache may not show yet that a person has taken over, so read that live, last of all.
        hall::check_unchanged(inputs, &chains)?;
    }
    Ok((Action::Write(chains), restarts))
}
