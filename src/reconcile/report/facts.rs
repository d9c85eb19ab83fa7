//! What there is to report.

use crate::{
    model::{Action, Answers, Hold, Outcome, Plan, Snapshot, Stranger},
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

    /// A sentence for each copy that this ConnectionSync keeps against a younger one.
    pub fn conflicts(&self) -> impl Iterator<Item = String> {
        self.outcome.findings.iter().filter_map(|finding| {
            let (label, rival) = (&finding.target.label, finding.rival.as_ref()?);
            Some(format!(
                "{label} is in conflict with {rival}, which is younger and leaves it alone."
            ))
        })
    }

    /// Another database that has answered.
    pub fn stranger(&self) -> Option<&'a Stranger> {
        match self.hold() {
            Some(Hold::SecondDatabase(stranger)) => Some(stranger),
            _ => self.answers.database.as_ref().err()?.stranger.as_ref(),
        }
    }

    /// The answer, unless it is half a cluster.
    pub fn published(&self) -> Option<&'a Answer> {
        let reached = self.answers.database.as_ref().ok()?;
        (!matches!(self.hold(), Some(Hold::Awaiting(_)))).then_some(&reached.reply.answer)
    }
}
