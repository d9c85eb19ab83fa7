//! The writes that the findings call for, and their order.

use std::collections::BTreeMap;

use super::{clients::repair_record, copy::claim, inputs::Inputs, subscribers::RETRY};
use crate::{
    api::{FIELD_MANAGER, TargetState},
    model::{Chain, Claim, Finding, Role, Write},
    value::Answer,
};

/// The repairs, and after them the releases. Those that failed last time come last of their kind.
pub fn all(inputs: Inputs<'_>, findings: &[Finding], answer: &Answer) -> Vec<Chain> {
    let Inputs { snapshot, memory, now, .. } = inputs;
    let is_asleep = memory.reminder.iter().any(|it| it.is_due(&snapshot.pods.of_database, now));
    let mut chains = repairs(inputs, findings, answer, memory.owes_wake || is_asleep);
    chains.extend(releases(inputs, findings));
    for write in chains.iter_mut().flatten() {
        write.is_retry = memory.copy(&write.place).is_some_and(|copy| copy.failure.is_some());
    }
    chains.sort_by_key(|chain| (chain[0].may_wait(), chain[0].is_retry, chain[0].is_release));
    chains
}

/// A chain for the operator's copies, and one for each other object.
pub fn repairs(
    inputs: Inputs<'_>,
    findings: &[Finding],
    answer: &Answer,
    owes_wake: bool,
) -> Vec<Chain> {
    let write = |finding: &Finding| repair(inputs, finding, answer);
    let (operators, others) = findings.split_at(inputs.snapshot.operators_copies().count());
    let mut chains = Vec::new();

    // The operator rebuilds its ConfigMap from its status, so the status comes first. Only the
    // ConfigMap's annotation wakes the operator, so that follows even where its value is right.
    if let Some((status, config_maps)) = operators.split_first()
        && (status.needs_repair() || status.state == TargetState::InSync)
    {
        let wakes = |finding: &Finding| {
            (owes_wake || status.needs_repair())
                && finding.state == TargetState::InSync
                && finding.target.entry().is_some_and(|entry| !entry.immutable)
        };
        let config_maps = config_maps.iter().filter(|it| it.needs_repair() || wakes(it));
        let status = Some(status).filter(|status| status.needs_repair());
        let chain: Chain = status.into_iter().chain(config_maps).filter_map(write).collect();
        chains.extend((!chain.is_empty()).then_some(chain));
    }

    let stale = others.iter().filter(|finding| finding.needs_repair()).filter_map(write);
    let (subscribers, listed): (Vec<_>, Vec<_>) = stale.partition(|it| it.is_for_subscriber);
    for write in listed {
        match chains.iter_mut().find(|chain| chain[0].place.is_in_object_of(&write.place)) {
            Some(chain) => chain.push(write),
            None => chains.push(vec![write]),
        }
    }
    chains.extend(in_fair_order(inputs, subscribers));
    chains
}

fn repair(inputs: Inputs<'_>, finding: &Finding, answer: &Answer) -> Option<Write> {
    let target = &finding.target;
    let old = target.text();
    // A write that only wakes the operator has no repair, and writes the same text again.
    let text = finding.repair.as_ref().map(|repair| repair.text.as_str().into()).or(old.cloned())?;
    let claim = || Claim {
        needs_evidence: !finding.may_stay_kept,
        ..claim(inputs.snapshot, target, Some(answer))
    };
    // This process may lack the evidence for what another has written. That is still no adoption,
    // and must not replace the record of one. A key with no owner is one that hallsync released.
    let is_our_own = target.entry().is_some_and(|it| {
        !it.is_untracked && it.writer.as_deref().is_none_or(|writer| writer == FIELD_MANAGER)
    });
    Some(Write {
        replaces: finding.repair.as_ref().zip(old).map(|(it, old)| it.replaced_in(old).into()),
        record: repair_record(inputs.snapshot, finding, inputs.answers.at.stamp())
            .filter(|_| target.role != Role::OperatorStatus),
        is_adoption: finding.repair.as_ref().is_some_and(|repair| repair.is_adoption)
            && !is_our_own,
        is_for_subscriber: target.is_subscriber(),
        wake_operator: target.role == Role::OperatorConfigMap,
        claim: target.is_shared_out_of_sight.then(claim),
        ..Write::new(target.place.clone(), target.entry().cloned(), text)
    })
}

/// A repair makes hallsync the field's owner, and the team's next server-side apply would fail on
/// that. So it gives the field up, by a patch of its own: the API server allows no other way.
fn releases(inputs: Inputs<'_>, findings: &[Finding]) -> Vec<Chain> {
    let release = |Finding { target, state, .. }: &Finding| {
        let entry = target.entry().filter(|entry| entry.our_managed_fields_index.is_some())?;
        let failure = inputs.memory.copy(&target.place).and_then(|copy| copy.failure.as_ref());
        let is_due = *state == TargetState::InSync
            && !target.is_operators()
            && failure.is_none_or(|(at, _)| inputs.now >= *at + RETRY);
        let write = Write::new(target.place.clone(), Some(entry.clone()), entry.text.clone()?);
        is_due.then(|| Write {
            is_release: true,
            is_for_subscriber: target.is_subscriber(),
            ..write
        })
    };
    let (subscribers, mut listed): (Vec<_>, Vec<_>) =
        findings.iter().filter_map(release).partition(|it| it.is_for_subscriber);
    // One release serves every key of an object, and must follow the repairs of them all.
    let own = || findings.iter().take_while(|it| !it.target.is_subscriber());
    listed.sort_by(|a, b| a.place.cmp(&b.place));
    listed.dedup_by(|a, b| a.place.is_in_object_of(&b.place));
    listed.retain(|write| {
        !own().any(|it| it.needs_repair() && it.target.place.is_in_object_of(&write.place))
    });
    listed.into_iter().map(|write| vec![write]).chain(in_fair_order(inputs, subscribers)).collect()
}

/// Namespaces take turns, so that no team waits behind all of another's subscribers. Every hall
/// keeps every subscriber, and each begins at its own place, so that they share the work.
fn in_fair_order(
    Inputs { snapshot, .. }: Inputs<'_>,
    mut writes: Vec<Write>,
) -> impl Iterator<Item = Chain> {
    let earlier = snapshot.halls.iter().filter(|it| it.sync.spec.hall < snapshot.sync.spec.hall);
    let start = writes.len() * earlier.count() / (snapshot.halls.len() + 1);
    writes.rotate_left(start);
    let mut turns = BTreeMap::<String, usize>::new();
    writes.sort_by_cached_key(|write| {
        *turns.entry(write.place.namespace.clone()).and_modify(|turn| *turn += 1).or_default()
    });
    writes.into_iter().map(|write| vec![write])
}
