//! The schedules are hard enough: between them, they bring about each rare thing.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use futures::FutureExt;

use super::{BUILT_IN, Timeline, built_in};
use crate::{
    api::TargetState,
    model::{Action, ApiError, Hold, Probe, Reconciled, Restart},
    reconcile::worker::{Round, work},
    simulate::{run::run_with, world::state::Process},
};

type Sign = (&'static str, fn(&Reconciled) -> bool);

fn dialled(it: &Reconciled, is_wanted: fn(&Probe) -> bool) -> bool {
    it.answers.probes.values().flatten().any(is_wanted)
}

fn refusal_says(it: &Reconciled, text: &str) -> bool {
    let other = it.answers.database.as_ref().err().and_then(|none| none.unexpected.as_ref());
    other.is_some_and(|other| other.explanation.contains(text))
}

const IN_A_RECONCILE: &[Sign] = &[
    ("another way in won", |it| it.answers.database.as_ref().is_ok_and(|it| it.bypassed.is_some())),
    ("another database refused", |it| refusal_says(it, "This hall belongs to")),
    ("every seed asked", |it| {
        it.snapshot.cluster.is_none() && it.plan.action == Action::Hold(Hold::Unpinned)
    }),
    ("seeds disagreed", |it| refusal_says(it, "the ways in disagree")),
    ("a copy conflicted", |it| it.outcome.errors().any(|error| *error == ApiError::Conflict)),
    ("the status conflicted", |it| it.report.error == Some(ApiError::Conflict)),
    ("the spec changed", |it| it.plan.action == Action::Restart(Restart::SyncChanged)),
    ("the cluster changed", |it| it.plan.action == Action::Restart(Restart::ClusterChanged)),
    ("the database changed", |it| it.plan.action == Action::Restart(Restart::DatabaseChanged)),
    ("a wake was owed", |it| {
        it.outcome.writes.first().is_some_and(|(write, _)| write.old_text() == Some(&write.text))
    }),
    ("two keys of one object", |it| {
        it.outcome.repaired.windows(2).any(|two| two[0].place.is_in_object_of(&two[1].place))
    }),
    ("a dead end", |it| dialled(it, |probe| matches!(probe, Probe::Unreachable { .. }))),
    ("a second database", |it| {
        dialled(it, |probe| matches!(probe, Probe::OtherDatabase(it) if !it.clone))
    }),
    ("a clone", |it| dialled(it, |probe| matches!(probe, Probe::OtherDatabase(it) if it.clone))),
    ("a second database fell silent", |it| {
        matches!(it.plan.action, Action::Hold(Hold::SecondDatabase(_)))
            && dialled(it, |probe| matches!(probe, Probe::Unreachable { .. }))
    }),
    ("a hand edit", |it| matches!(it.plan.action, Action::Hold(Hold::HandEdit(_)))),
    ("a contest", |it| it.plan.findings.iter().any(|it| it.state == TargetState::Contested)),
];
const IN_THE_TIMELINE: [&str; 2] =
    ["the write that had been held up", "restores an old annotation"];
const ENDINGS: [&str; 4] = ["InSync", "Held", "Unverified", "IdentityMismatch"];

#[test]
fn every_rare_thing_happens_in_some_run() {
    let names = IN_A_RECONCILE.iter().map(|(name, _)| *name).chain(IN_THE_TIMELINE).chain(ENDINGS);
    let unseen = Rc::new(RefCell::new(names.collect::<BTreeSet<_>>()));
    let last_reason = Rc::new(RefCell::new(String::new()));
    let shared = (unseen.clone(), last_reason.clone());
    let program = Rc::new(move |process: Rc<Process>| {
        let (unseen, last_reason) = shared.clone();
        let note = move |it: &Reconciled| {
            for (name, _) in IN_A_RECONCILE.iter().filter(|(_, shows)| shows(it)) {
                unseen.borrow_mut().remove(name);
            }
            if let Some(ready) = it.report.status.as_ref().and_then(|status| status.ready()) {
                last_reason.replace(ready.reason.clone());
            }
        };
        async move {
            let end = |round| {
                if let Round::Reconciled(reconciled) = &round {
                    note(reconciled);
                }
                process.end(round);
            };
            work(&process, &process.triggers, &process.is_leader, end).await;
        }
        .boxed_local()
    });

    let scenarios = BUILT_IN.iter().map(|(name, _)| (Some(built_in(name)), 0));
    for (scenario, seed) in scenarios.chain((0..2000).map(|seed| (None, seed))) {
        let run = run_with(program.clone(), scenario.as_ref(), seed, Some(Timeline::default()));
        let timeline = run.timeline.unwrap().to_string();
        let mut unseen = unseen.borrow_mut();
        unseen.remove(last_reason.borrow().as_str());
        unseen.retain(|name| !(IN_THE_TIMELINE.contains(name) && timeline.contains(name)));
        if unseen.is_empty() {
            break;
        }
    }
    assert!(unseen.borrow().is_empty(), "never happened: {unseen:?}");
}
