//! Which labelled ConfigMaps are this hall's subscribers, and which of those must wait.

use std::{rc::Rc, time::Duration};

use super::inputs::Inputs;
use crate::{
    api::{ConnectionSync, TargetState, annotation, namespace_of},
    model::{Action, ApiError, Finding, LabelledConfigMap, Question, Target},
    value::Answer,
};

/// How long a subscriber is left alone after a write to it has failed.
pub const RETRY: Duration = Duration::from_secs(10);

const MAX_SUBSCRIBERS: usize = 10_000;

/// Both sides must agree: the hall's owner to the namespace, and the ConfigMap to the hall. Anyone
/// can give a ConnectionSync a database's name, so any other is dropped here, and is never named,
/// counted or sent an event. One that the spec lists too stays a listed target.
pub fn admit(
    sync: &ConnectionSync,
    listed: &[Rc<Target>],
    mut labelled: Vec<LabelledConfigMap>,
) -> Result<Vec<LabelledConfigMap>, ApiError> {
    let (home, spec) = (namespace_of(sync), sync.spec.subscribers.as_ref());
    labelled.retain(|LabelledConfigMap { place, entry, namespace_labels }| {
        spec.is_some_and(|spec| spec.namespace_selector.matches(namespace_labels))
            && (place.namespace == home || annotation::allows(entry.allow_from.as_deref(), home))
            && !listed.iter().any(|target| target.place.overlaps(place))
    });
    if labelled.len() > MAX_SUBSCRIBERS {
        return Err(ApiError::Refused(format!("there are over {MAX_SUBSCRIBERS}")));
    }
    Ok(labelled)
}

/// Postpones those whose write has just failed, and those that look edited by hand.
pub fn postpone_some(
    Inputs { answers, memory, now, .. }: Inputs<'_>,
    findings: &mut [Finding],
    answer: &Answer,
) -> Result<(), Action> {
    let has_own_repairs = findings.iter().any(|it| it.needs_repair() && !it.target.is_subscriber());
    for finding in findings.iter_mut().filter(|it| it.needs_repair() && it.target.is_subscriber()) {
        let failure = memory.copy(&finding.target.place).and_then(|copy| copy.failure.as_ref());
        let (until, why) = match (failure, answers.reaches_every_coordinator) {
            (Some((at, error)), _) if now < *at + RETRY => {
                (*at + RETRY, format!("the write failed: {error}"))
            }
            _ if !finding.is_hand_edit_of(answer) => continue,
            (_, Some(true)) => continue,
            // That question is slow, so it never delays the hall's own repairs.
            (_, None) if !has_own_repairs => return Err(Action::Ask(Question::Coordinators)),
            _ => (
                now + RETRY,
                "it has the right ID and other addresses, as after a hand edit".into(),
            ),
        };
        finding.mark(TargetState::Refused, why);
        finding.retry_at = Some(until);
    }
    Ok(())
}
