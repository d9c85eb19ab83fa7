//! The inputs of the report step: what the reconcile read, decided and did.

use crate::{
    model::{Action, Answers, Hold, Outcome, Plan, Snapshot, UnexpectedDatabase},
    value::Answer,
};

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub answers: &'a Answers,
    pub plan: &'a Plan,
    pub outcome: &'a Outcome,
}

impl<'a> Facts<'a> {
    pub fn hold(&self) -> Option<&'a Hold> {
        if let Action::Hold(hold) = &self.plan.action { Some(hold) } else { None }
    }

    /// A sentence for each copy that this ConnectionSync keeps and a younger one also lists.
    pub fn conflicts(&self) -> impl Iterator<Item = String> {
        self.outcome.findings.iter().filter_map(|finding| {
            let (label, rival) = (&finding.target.label, finding.rival.as_ref()?);
            Some(format!(
                "{label} is in conflict with {rival}, which is younger and leaves it alone."
            ))
        })
    }

    /// Another database that has answered.
    pub fn unexpected(&self) -> Option<&'a UnexpectedDatabase> {
        match self.hold() {
            Some(Hold::SecondDatabase(unexpected)) => Some(unexpected),
            _ => self.answers.database.as_ref().err()?.unexpected.as_ref(),
        }
    }

    /// The answer to show in status. `None` without one, or while a new etcd cluster is still
    /// forming.
    pub fn published(&self) -> Option<&'a Answer> {
        let reached = self.answers.database.as_ref().ok()?;
        (!matches!(self.hold(), Some(Hold::Awaiting(_)))).then_some(&reached.reply.answer)
    }
}
