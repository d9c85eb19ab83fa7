//! The judge's verdict on one copy, in the terms that `check` prints.

use std::rc::Rc;

use super::found_hall::text_of;
use crate::{
    api::{TargetState, TargetStatus},
    cli::sites::explain,
    model::{ApiError, Entry, Kind, Place, Read},
    support::text::printable,
    value::{Answer, Basis, CopyText, DoubtKind, Evidence, Format, Repair, Value, Verdict, judge},
};

const MAX_LISTED: usize = 16;

/// What copies are measured against.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub evidence: &'a Evidence,
    pub answer: Option<&'a Answer>,
    pub basis: Basis,
}

#[derive(Default)]
pub struct Judged {
    /// The copy's row in the output. The caller fills in its name.
    pub row: TargetStatus,
    /// What it holds in place of the answer, if that is plainly this database's.
    pub stale_value: Option<Value>,
    pub repair: Option<Repair>,
    /// It changes whenever the database does, which a list of front doors does not.
    pub follows_the_database: bool,
    /// Why it is Foreign.
    pub doubt: Option<DoubtKind>,
}

/// A copy in an object, which a command can mend.
pub struct JudgedKey {
    pub place: Place,
    pub entry: Option<Rc<Entry>>,
    pub format: Format,
    pub judged: Judged,
}

impl Reference<'_> {
    pub fn judge_text(&self, format: Format, text: &str) -> Judged {
        let copy = CopyText { basis: self.basis, ..CopyText::new(format, text) };
        let judgement = judge(&copy, self.evidence, self.answer);
        let (mut repair, mut doubt) = (None, None);
        let (state, why) = match judgement.verdict {
            Verdict::InSync => (TargetState::InSync, None),
            Verdict::Unverified => (TargetState::Unknown, None),
            Verdict::Unwritable(why) => (TargetState::Refused, Some(why)),
            Verdict::Stale(it) => {
                repair = Some(it);
                (TargetState::Stale, None)
            }
            Verdict::Foreign(it) => {
                doubt = Some(it.kind);
                let is_unseen = it.kind == DoubtKind::TooLong;
                let state = if is_unseen { TargetState::Unknown } else { TargetState::Foreign };
                (state, Some(it.to_string()))
            }
        };
        let generation = match state {
            TargetState::InSync => self.answer.map(|answer| &answer.generation),
            _ => judgement.stale_value.as_ref().and_then(|held| held.generation.as_ref()),
        };
        let listed =
            |all: &[String]| all.iter().take(MAX_LISTED).map(|it| printable(it, 300)).collect();
        let row = TargetStatus {
            state,
            generation_id: generation.map(|id| printable(id, 64)),
            missing: listed(&judgement.missing),
            extra: listed(&judgement.extra),
            message: why.or(judgement.remark),
            ..TargetStatus::default()
        };
        Judged {
            row,
            stale_value: judgement.stale_value,
            repair,
            follows_the_database: judgement.may_stay_kept,
            doubt,
        }
    }

    pub fn judge_key(&self, place: &Place, format: Format, read: &Read<Entry>) -> JudgedKey {
        let is_operators = self.basis == Basis::Operator;
        let mut judged = Judged::default();
        match read {
            Err(error @ ApiError::Forbidden { .. }) => {
                judged.mark(TargetState::Forbidden, explain(error));
            }
            Err(error) => {
                judged.mark(TargetState::Unknown, format!("it could not be read: {error}"));
            }
            Ok(None) if self.answer.is_none() => {}
            Ok(None) if is_operators => {
                judged.mark(TargetState::Missing, "only the operator creates it");
            }
            Ok(None) => judged.row.state = TargetState::Missing,
            Ok(Some(entry)) if entry.owned_by_operator && !is_operators => judged.mark(
                TargetState::Refused,
                "it is an operator's own ConfigMap; check its FoundationDBCluster instead",
            ),
            Ok(Some(entry)) => {
                judged = self.judge_text(format, text_of(read));
                if entry.immutable && judged.repair.is_some() {
                    judged.mark(TargetState::Immutable, "it is stale, and the object is immutable");
                }
            }
        }
        JudgedKey { place: place.clone(), entry: read.clone().ok().flatten(), format, judged }
    }
}

impl Judged {
    /// Sets a state that rules out a repair, and drops the repair.
    pub fn mark(&mut self, state: TargetState, why: impl Into<String>) {
        (self.row.state, self.row.message, self.repair) = (state, Some(why.into()), None);
    }

    /// Whether the value is this database's, be it right or wrong.
    pub fn is_ours(&self) -> bool {
        matches!(self.doubt, None | Some(DoubtKind::Malformed | DoubtKind::TooLong))
    }

    pub fn is_hand_edit_of(&self, answer: &Answer) -> bool {
        let is_edited = |held: &Value| held.is_hand_edit_of(&answer.string.value);
        self.repair.is_some() && self.stale_value.as_ref().is_some_and(is_edited)
    }
}

impl JudgedKey {
    pub fn text(&self) -> &str {
        self.entry.as_ref().and_then(|entry| entry.text.as_deref()).unwrap_or_default()
    }

    pub fn is_operators_status(&self) -> bool {
        self.place.kind == Kind::Cluster
    }
}
