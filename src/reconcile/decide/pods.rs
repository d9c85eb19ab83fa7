//! Which pods are patched, so that their kubelets refresh a mounted copy at once.

use super::inputs::Inputs;
use crate::{
    api::TargetState,
    model::{Action, Finding, Refresh},
};

/// The pods of each copy that is about to be repaired, or that someone else has made right. Where
/// no copy may be written, no pod is touched.
pub fn refreshes(inputs: Inputs<'_>, action: &Action, findings: &[Finding]) -> Vec<Refresh> {
    let pods = &inputs.snapshot.pods;
    if pods.loading || !matches!(action, Action::Write(_)) {
        return Vec::new();
    }
    let is_due = |finding: &&Finding| {
        let has_changed =
            || inputs.memory.copy(&finding.target.place).is_some_and(|it| it.owes_refresh);
        finding.needs_repair() || (finding.state == TargetState::InSync && has_changed())
    };
    let refresh = |Finding { target, .. }: &Finding| Refresh {
        target: target.clone(),
        pods: pods.mounting(&target.place).to_vec(),
    };
    findings.iter().filter(is_due).map(refresh).collect()
}
