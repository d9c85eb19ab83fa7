//! One reconcile of one hall: observe, decide, apply, report. The rule itself is in [`decide`].
//!
//! All I/O goes through a [`Context`], so the simulator runs this very code.

mod apply;
mod contest;
mod decide;
mod memory;
mod observe;
mod reminder;
mod report;
pub mod schedule;
pub mod worker;

pub use decide::objection_by_description;
pub use memory::Memory;
pub use observe::{Asker, Ways, dial};

use crate::model::{Action, ApiError, Context, Reconciled};
use observe::Inquiry;
use schedule::{Attempt, Triggers};

/// Reconciles one ConnectionSync once. Returns `None` if it no longer exists.
pub async fn reconcile(
    context: &impl Context,
    memory: &mut Memory,
    attempt: Attempt,
    triggers: &Triggers,
) -> Result<Option<Reconciled>, ApiError> {
    // Observe: the copies first, and only then the database.
    let Some(snapshot) = observe::snapshot(context, memory, attempt.freshness).await? else {
        return Ok(None);
    };
    let inquiry = Inquiry::open(context, &snapshot).await;
    let mut answers = inquiry.ask_the_database(memory, attempt).await;
    memory.learn(&snapshot, &answers);

    // Decide, and find out whatever the decision still needs.
    let plan = loop {
        let plan = decide::decide(&snapshot, &answers, memory, answers.at.tick);
        let Action::Ask(question) = &plan.action else { break plan };
        inquiry.ask(question, &mut answers).await;
    };

    // Apply.
    let outcome = apply::apply(context, &plan, triggers).await;
    memory.remember(&snapshot, &answers, &plan, &outcome);

    // Report.
    let facts =
        report::Facts { snapshot: &snapshot, answers: &answers, plan: &plan, outcome: &outcome };
    let report = report::report(context, &facts, memory, attempt).await;
    drop(inquiry);
    Ok(Some(Reconciled { snapshot, answers, plan, outcome, report }))
}
