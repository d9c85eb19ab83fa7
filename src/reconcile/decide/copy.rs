//! How each copy stands: whether it is hallsync's to write at all, and what the judge says of it.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use super::inputs::Inputs;
use crate::{
    api::TargetState as State,
    model::{Action, ApiError, Claim, Finding, Kind, Place, Question, Role, Snapshot, Target},
    support::text::printable,
    value::{Answer, Basis, CopyText, Doubt, Evidence, Judgement, Verdict, judge},
};

/// How long the owner of a deleted ConfigMap has to put it back, with its other keys.
pub const DELETION_GRACE: Duration = Duration::from_secs(30);

/// `answer` is `None` while there is none to publish.
pub fn judge_all(inputs: Inputs<'_>, evidence: &Evidence, answer: Option<&Answer>) -> Vec<Finding> {
    let mut assessor = Assessor { inputs, evidence, answer, of_subscribers: BTreeMap::new() };
    inputs.snapshot.targets.iter().map(|target| assessor.assess(target)).collect()
}

pub fn postpone_some(Inputs { memory, now, .. }: Inputs<'_>, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.needs_repair()) {
        let Some(remembered) = memory.copy(&finding.target.place) else { continue };
        let grace_ends = remembered.deleted_at.map(|at| at + DELETION_GRACE);
        if let Some(back_off) = remembered.contest.as_ref().and_then(|it| it.back_off(now)) {
            finding
                .mark(State::Contested, format!("{} keeps reverting its repair", back_off.rival));
            finding.retry_at = Some(back_off.until.tick);
            finding.back_off = Some(back_off);
        } else if grace_ends.is_some_and(|at| now < at) {
            let why =
                format!("it was deleted, and its owner has {DELETION_GRACE:?} to put it back");
            finding.mark(State::Missing, why);
            finding.retry_at = grace_ends;
        }
    }
}

/// An operator's ConfigMap is known by its owner, but one that does not exist yet has none. So a
/// listed target with such a name is written only once no FoundationDBCluster has been found for it.
pub fn refuse_operators_names(inputs: Inputs<'_>, findings: &mut [Finding]) -> Result<(), Action> {
    let own = findings.iter_mut().take_while(|finding| !finding.target.is_subscriber());
    for finding in own.filter(|it| it.needs_repair() && !it.target.is_operators()) {
        let place = &finding.target.place;
        let Some(name) =
            place.name.strip_suffix("-config").filter(|_| place.kind == Kind::ConfigMap)
        else {
            continue;
        };
        let cluster = Place::new(Kind::Cluster, &place.namespace, name, None);
        match inputs.answers.clusters.get(&cluster) {
            None => return Err(Action::Ask(Question::ClusterExists(cluster))),
            // Where hallsync may not look for a FoundationDBCluster, it serves no operator.
            Some(Ok(false) | Err(ApiError::Forbidden { .. })) => {}
            Some(Ok(true)) => {
                let why = format!("it is the operator's own ConfigMap for fdb/{}", cluster.name);
                finding.mark(State::Refused, why);
            }
            Some(Err(error)) => {
                let why = format!(
                    "it may be the ConfigMap of fdb/{}, which could not be read: {error}",
                    cluster.name
                );
                finding.mark(State::Unknown, why);
            }
        }
    }
    Ok(())
}

/// A value, what its last repair replaced, and the grounds on which it is judged.
type Case = (Option<Rc<str>>, Option<String>, bool);

struct Assessor<'a> {
    inputs: Inputs<'a>,
    evidence: &'a Evidence,
    answer: Option<&'a Answer>,
    /// Thousands of subscribers hold two or three values between them.
    of_subscribers: BTreeMap<Case, Judgement>,
}

impl Assessor<'_> {
    fn assess(&mut self, target: &Rc<Target>) -> Finding {
        let snapshot = self.inputs.snapshot;
        if let Some((state, why)) = off_limits(snapshot, target) {
            let is_kept = snapshot.row_of(target).is_some_and(|row| row.kept);
            return Finding { is_kept, ..Finding::new(target, state, Some(why)) };
        }

        // Two databases would flip a copy for ever, so the oldest ConnectionSync keeps it.
        let rival = (!target.claims.is_empty())
            .then(|| claim(snapshot, target, self.answer))
            .and_then(|ours| {
                let rivals =
                    target.claims.iter().filter(|it| it.is_for_another_database_than(&ours));
                let rival =
                    rivals.filter(|it| !it.finds_it_foreign).min_by_key(|it| it.seniority())?;
                Some((rival, rival.seniority() < ours.seniority()))
            });
        if let Some((older, true)) = rival {
            let why = format!("it is in conflict with {older}, which is older and keeps it");
            return Finding::new(target, State::Refused, Some(why));
        }
        let finding = self.compare(target);
        let rival = rival.filter(|_| finding.state != State::Foreign);
        Finding { rival: rival.map(|(younger, _)| younger.clone()), ..finding }
    }

    /// Whether hallsync already keeps this key for this database.
    fn is_kept(&self, target: &Target) -> bool {
        let Inputs { snapshot, memory, .. } = self.inputs;
        let remembered = memory.copy(&target.place).and_then(|copy| copy.is_kept);
        remembered.unwrap_or_else(|| {
            let is_ours =
                |it: Claim| it.keeps_for(&claim(snapshot, target, self.answer), self.evidence);
            snapshot.row_of(target).is_some_and(|row| row.kept)
                || target.recorded_claim().is_some_and(is_ours)
        })
    }

    fn compare(&mut self, target: &Rc<Target>) -> Finding {
        let is_kept = !target.is_operators() && self.is_kept(target);
        let basis = match target.role {
            Role::OperatorStatus | Role::OperatorConfigMap => Basis::Operator,
            Role::Listed { adopt: true, .. } => Basis::Adopt,
            Role::Listed { .. } | Role::Subscriber if is_kept => Basis::Kept,
            Role::Listed { .. } | Role::Subscriber => Basis::Evidence,
        };
        let Judgement { verdict, stale_value, missing, extra, remark, may_stay_kept } =
            self.judge(target, basis);
        let may_stay_kept = may_stay_kept && !target.is_operators();
        let mut finding = Finding {
            stale_value,
            missing,
            extra,
            is_kept,
            may_stay_kept,
            ..Finding::new(target, State::Unknown, remark)
        };
        let entry = target.entry();
        match verdict {
            // Without an answer, only a broken ConfigMap of the operator's is worth a word.
            _ if self.answer.is_none() => {
                let is_operators = target.role == Role::OperatorConfigMap && entry.is_some();
                finding.message = finding.message.filter(|_| is_operators);
            }
            Verdict::Unverified => {}
            Verdict::InSync => (finding.state, finding.is_kept) = (State::InSync, may_stay_kept),
            Verdict::Unwritable(why) => finding.mark(State::Refused, why),
            Verdict::Foreign(doubt) => {
                finding.may_be_adopted = !target.is_subscriber()
                    && matches!(self.judge(target, Basis::Adopt).verdict, Verdict::Stale(_));
                finding.mark(State::Foreign, explain(target, &doubt, self.answer));
            }
            Verdict::Stale(repair) => {
                (finding.state, finding.repair) = (State::Stale, Some(Rc::new(repair)));
                if entry.is_none() {
                    finding.state = State::Missing;
                    finding.message =
                        target.is_operators().then(|| "only the operator creates it".into());
                } else if entry.is_some_and(|entry| entry.immutable) {
                    finding
                        .mark(State::Immutable, "it is stale, and the object is immutable".into());
                }
            }
        }
        finding
    }

    fn judge(&mut self, target: &Target, basis: Basis) -> Judgement {
        let text = target.text().map_or("", |text| text);
        let is_current = self.answer.is_some_and(|answer| *answer.string.text == *text);
        let replaced = if is_current { None } else { target.last_replaced() };
        let spec = self.inputs.snapshot.spec_of(target);
        let separator = spec.and_then(|spec| spec.separator.as_deref());
        let copy = CopyText {
            format: target.format,
            text,
            basis,
            separator,
            replaced: replaced.as_deref(),
        };
        let judged = || judge(&copy, self.evidence, self.answer);
        if !target.is_subscriber() || is_current {
            return judged();
        }
        let case = (target.text().cloned(), replaced.clone(), basis == Basis::Kept);
        self.of_subscribers.entry(case).or_insert_with(judged).clone()
    }
}

/// The key may be a typo and the value a password, so only a ConfigMap's description is shown.
fn explain(target: &Target, doubt: &Doubt, answer: Option<&Answer>) -> String {
    match (&doubt.other_description, answer.and_then(Answer::description)) {
        (Some(theirs), Some(ours)) if target.place.kind == Kind::ConfigMap => {
            format!("it names `{}`, and this database is `{ours}`", printable(theirs, 100))
        }
        _ => doubt.to_string(),
    }
}

/// Why a copy is not hallsync's to judge. Nothing of it is shown, not even whether it exists.
fn off_limits(snapshot: &Snapshot, target: &Rc<Target>) -> Option<(State, String)> {
    let home = snapshot.namespace();
    let is_operators_object = target.entry().is_some_and(|entry| entry.owned_by_operator)
        || snapshot.operators_copies().any(|copy| copy.place.is_in_object_of(&target.place));
    let mut earlier = snapshot.targets.iter().take_while(|other| !Rc::ptr_eq(other, target));
    Some(match &target.found {
        Err(error @ ApiError::Forbidden { .. }) => (State::Forbidden, error.to_string()),
        Err(error) => (State::Unknown, format!("it could not be read: {error}")),
        Ok(_) if target.is_operators() => return None,
        Ok(_) if !target.consents_to(home) => (
            State::NoConsent,
            format!("it must exist and carry the annotation hallsync.dev/allow-from: {home}"),
        ),
        Ok(_) if is_operators_object => (
            State::Refused,
            "it is an operator's own ConfigMap, which only source.foundationDB.cluster covers"
                .into(),
        ),
        Ok(_) if !target.is_subscriber() && earlier.any(|other| other.place == target.place) => {
            (State::Refused, "it is listed twice".into())
        }
        Ok(_) => return None,
    })
}

/// This ConnectionSync's claim to `target`, for the database that has just answered.
pub fn claim(snapshot: &Snapshot, target: &Target, answer: Option<&Answer>) -> Claim {
    let claim = Claim::of(&snapshot.sync, &target.place);
    Claim { identity: answer.map(|answer| answer.identity.clone()).or(claim.identity), ..claim }
}
