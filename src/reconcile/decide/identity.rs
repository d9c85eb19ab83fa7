//! Which database is this hall's: whose answer counts, what it has been known by, and what to do
//! when the operator's copy leads to a second one.

use std::time::Duration;

use super::inputs::Inputs;
use crate::{
    api::{SecondDatabase, TargetState, acceptance_of},
    model::{
        Action, Finding, Hold, Probe, Question, Reached, Restart, Snapshot, UnexpectedDatabase, Way,
    },
    support::text::printable,
    value::{Answer, DatabaseKind, Evidence, Format},
};

/// A string that gave no answer is not dialled again for this long.
pub const UNREACHABLE_LIFETIME: Duration = Duration::from_secs(30);

/// Why `answer` is another database's, and so counts as no answer. Until an identity is pinned, an
/// answer must come through a string that has the description of the operator's own copies.
pub fn objection(snapshot: &Snapshot, way: &Way, answer: &Answer) -> Option<String> {
    let found = &answer.identity;
    if let Some(expected) = snapshot.expected_identity() {
        return (!answer.has_identity(expected)).then(|| {
            format!("This hall belongs to database {expected}, but {way} leads to database {found}")
        });
    }
    objection_by_description(&snapshot.own_description()?, way)
}

/// Why an answer through `way` does not count for a hall whose copies have the description `own`.
pub fn objection_by_description(own: &str, way: &Way) -> Option<String> {
    let theirs = way.description()?;
    (own != theirs).then(|| {
        let [own, theirs] = [own, theirs].map(|description| printable(description, 100));
        format!("This hall's copies name `{own}`, but only {way} answers, and it names `{theirs}`")
    })
}

/// The identity that status must record. A first answer that the hall's own copies contradict
/// pins nothing.
pub fn pin(Inputs { snapshot, answers, .. }: Inputs<'_>, action: &Action) -> Option<String> {
    let is_contradicted = matches!(action, Action::Hold(Hold::SecondDatabase(_)))
        && snapshot.expected_identity().is_none();
    let reached = answers.database.as_ref().ok().filter(|_| !is_contradicted)?;
    Some(reached.reply.answer.identity.clone())
}

pub fn check_pinned(snapshot: &Snapshot, answer: &Answer) -> Result<(), Action> {
    let on_record = [snapshot.expected_identity(), snapshot.pinned_identity()];
    on_record.contains(&Some(&answer.identity)).then_some(()).ok_or(Action::Hold(Hold::Unpinned))
}

/// What the database has been known by, with all that this reconcile has learnt.
pub fn evidence(Inputs { snapshot, answers, memory, .. }: Inputs<'_>) -> Evidence {
    let mut evidence = snapshot.sync.evidence();
    memory.unsaved_evidence.iter().for_each(|unsaved| evidence.merge(unsaved));
    let Ok(Reached { way, reply, .. }) = &answers.database else { return evidence };
    match reply.answer.kind {
        DatabaseKind::FoundationDb => evidence.add_text(&way.text),
        DatabaseKind::Etcd => {}
    }
    evidence.add_answer(&reply.answer);

    // A hall that hallsync meets for the first time may be stranded on an old string. The database
    // reported that one to the operator, and the hall's applications hold it too.
    let is_first_contact = snapshot.status().is_none_or(|it| it.connection_string.is_none());
    for (index, text) in
        snapshot.operators_copies().enumerate().filter_map(|(at, it)| Some((at, it.text()?)))
    {
        let probe = answers.probes.get(text).and_then(Option::as_ref).or(memory.probes.get(text));
        let counts = |string: &_| match probe {
            Some(Probe::SameDatabase) => true,
            Some(Probe::Unreachable { .. }) => {
                is_first_contact && index == 0 && evidence.has_description_of(string)
            }
            Some(Probe::OtherDatabase(_)) | None => false,
        };
        let string = probe.and_then(|_| Format::ClusterFile.parse(text).ok()).map(|it| it.value);
        if let Some(string) = string.filter(counts) {
            evidence.add_string(&string);
        }
    }
    evidence
}

/// A string in the operator's copies that this database was never heard to report is dialled before
/// it is overwritten. If a second database answers, the hall is held until a person runs `accept`.
pub fn check_no_second_database(
    inputs: Inputs<'_>,
    findings: &mut [Finding],
    reached: &Reached,
) -> Result<(), Action> {
    let (ours, mut hold) = (&*reached.reply.answer, None);
    for finding in findings.iter_mut().take_while(|finding| finding.target.is_operators()) {
        let Some(dialled) = dial(inputs, finding, reached)? else { continue };
        let is_silent = matches!(dialled, Probe::Unreachable { .. });
        finding.probe = Some(match known_second_database(inputs, finding, ours) {
            // It may only be restarting, so silence ends no hold.
            Some(second) if is_silent => Probe::OtherDatabase(second.clone()),
            _ => dialled,
        });
        let Some(Probe::OtherDatabase(second)) = finding.probe.clone() else { continue };
        // A clone has our ID, so accepting that ID chooses ours only once the clone is stopped.
        let mut rows = inputs.snapshot.status().into_iter().flat_map(|status| &status.targets);
        let is_rejected = rows.any(|row| row.leads_to.as_ref() == Some(&second))
            && has_accepted_since_the_hold(inputs.snapshot, ours)
            && (is_silent || second.identity != ours.identity);
        if !is_rejected {
            finding.mark(TargetState::OtherDatabase, second.to_string());
            hold = Some(explain(&finding.target.label, ours, second));
        }
    }
    hold.map_or(Ok(()), |it| Err(Action::Hold(Hold::SecondDatabase(it))))
}

/// Where the string in an operator's copy leads. `None` if it is in sync, or holds no string.
fn dial(inputs: Inputs<'_>, finding: &Finding, reached: &Reached) -> Result<Option<Probe>, Action> {
    let Inputs { snapshot, answers, memory, now } = inputs;
    let (Some(value), Some(text)) = (&finding.stale_value, finding.target.text()) else {
        return Ok(None);
    };
    let was_reported = *text == reached.way.text
        || snapshot.status().is_some_and(|it| it.connection_string.as_deref() == Some(text))
        || memory.recall(Format::ClusterFile, value).is_some();
    match (answers.probes.get(text), memory.probes.get(text)) {
        _ if was_reported => Ok(Some(Probe::SameDatabase)),
        (Some(Some(probe)), _) => Ok(Some(probe.clone())),
        (Some(None), _) => Err(Action::Restart(Restart::DatabaseChanged)),
        (None, Some(Probe::SameDatabase)) => Ok(Some(Probe::SameDatabase)),
        (None, Some(&Probe::Unreachable { at })) if now < at + UNREACHABLE_LIFETIME => {
            Ok(Some(Probe::Unreachable { at }))
        }
        (None, _) => Err(Action::Ask(Question::Probe(text.clone()))),
    }
}

/// The second database that this copy led to when it last answered, unless that is ours by now.
/// Status remembers it across restarts, and across that database's own changes of coordinators.
fn known_second_database<'a>(
    inputs: Inputs<'a>,
    finding: &Finding,
    ours: &Answer,
) -> Option<&'a SecondDatabase> {
    let in_status = || {
        let (row, id) = (
            inputs.snapshot.row_of(&finding.target)?,
            finding.stale_value.as_ref()?.generation.as_ref()?,
        );
        let is_pointed_back = row.generation_id.as_ref() != Some(id)
            && inputs.snapshot.status()?.evidence.as_ref().is_some_and(|it| it.ids.contains(id));
        let own = row.leads_to.as_ref().filter(|_| !is_pointed_back);
        // A stale cache may have shown this string in only one of the operator's two copies.
        let mut rows = inputs.snapshot.status()?.targets.iter();
        own.or_else(|| {
            rows.find(|it| it.leads_to.is_some() && it.generation_id.as_ref() == Some(id))?
                .leads_to
                .as_ref()
        })
    };
    let second = match inputs.memory.probes.get(finding.target.text()?) {
        Some(Probe::OtherDatabase(second)) => second,
        _ => in_status()?,
    };
    (second.clone || second.identity != ours.identity).then_some(second)
}

/// `spec.identity` may have been set long before the hold, and then says nothing about it.
fn has_accepted_since_the_hold(snapshot: &Snapshot, ours: &Answer) -> bool {
    let at_the_hold = snapshot.status().and_then(|status| status.observed_acceptance.as_ref());
    ours.has_identity(&snapshot.sync.spec.identity)
        && at_the_hold.is_some_and(|before| *before != acceptance_of(&snapshot.sync))
}

/// What status keeps, while a copy leads to a second database, to tell a later `accept` by. One
/// that has not been acted on yet must still look new next time.
pub fn acceptance_to_record(Inputs { snapshot, .. }: Inputs<'_>, action: &Action) -> String {
    let is_held = matches!(action, Action::Hold(Hold::SecondDatabase(_)));
    let recorded = snapshot.status().and_then(|status| status.observed_acceptance.clone());
    recorded.filter(|_| !is_held).unwrap_or_else(|| acceptance_of(&snapshot.sync))
}

fn explain(label: &str, answer: &Answer, second: SecondDatabase) -> UnexpectedDatabase {
    let (ours, SecondDatabase { identity, clone }) = (&answer.identity, second);
    let explanation = if clone && identity == *ours {
        format!(
            "{label} leads to a clone of database {ours}: it has the same ID and another answer"
        )
    } else {
        format!("This hall belongs to database {ours}, but {label} leads to database {identity}")
    };
    UnexpectedDatabase { identity, explanation }
}
