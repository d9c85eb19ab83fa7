//! The report step: writing the status, and choosing the events.

mod clients;
mod commands;
mod coordinators;
mod events;
mod facts;
mod halls;
mod heartbeat;
mod history;
mod incidents;
mod mounts;
mod pods;
mod row;
mod status;
mod subscribers;
mod verdict;

pub use facts::Facts;

use super::{memory::Memory, schedule::Attempt};
use crate::{
    api::check_now_of,
    model::{Action, ApiError, Context, Report, Restart},
};

/// The status is written by the same rule as a copy: conditional on the snapshot's version.
pub async fn report(
    context: &impl Context,
    facts: &Facts<'_>,
    memory: &mut Memory,
    attempt: Attempt,
) -> Report {
    let Facts { snapshot, plan, outcome, .. } = *facts;
    let way = memory.first_seen.as_ref().map(|first_seen| first_seen.way.text.clone());
    history::note_stale_copies(facts, memory, context.now());
    let mut report = Report {
        events: [
            events::of_repairs(facts),
            events::on_copies(facts, memory),
            clients::events(facts, memory),
        ]
        .concat(),
        refreshable: outcome.refreshes.iter().flat_map(|it| it.pods.clone()).collect(),
        following: way.zip(memory.answer().cloned()),
        ..Report::default()
    };
    match &plan.action {
        Action::Restart(Restart::Unconfirmed(error)) => {
            return Report { error: Some(error.clone()), ..report };
        }
        Action::Restart(_) => return report,
        _ if attempt.retries_quietly() && outcome.errors().any(|it| *it == ApiError::Conflict) => {
            return report;
        }
        _ => {}
    }

    let now = context.now();
    let mut built = status::build(facts, context.observations(), context.notices(), memory, now);
    let rest = memory.status_written_at.map(|at| now.tick.saturating_sub(at));
    if heartbeat::is_worth_writing(snapshot.status(), &mut built.status, rest)
        || snapshot.is_requested
    {
        report.error = context.write_status(&snapshot.sync, &built.status).await.err();
        memory.status_write_failed = report.error.is_some();
        if report.error.is_none() {
            memory.status_written_at = Some(context.now().tick);
            memory.check_now = Some(check_now_of(&snapshot.sync).to_owned());
            report.events.extend(events::of_transitions(snapshot.status(), &built.status));
            report.progress = built.progress;
        }
    }
    let outdated_at = memory.reminder.iter().map(|it| it.at).chain(built.outdated_at).min();
    Report { status: Some(built.status), outdated_at, ..report }
}
