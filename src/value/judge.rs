//! The one function that judges a copy, for the controller and for `check`.
//!
//! A copy may be a whole value, or a few *spans* of a longer file. A span counts only on
//! [`Evidence`], and a repair changes no byte outside the spans. The rules of each kind of database
//! are in a file of their own.

mod etcd;
mod foundationdb;
mod judgement;
mod member_map;
mod members;
#[cfg(test)]
mod tests;

use super::{
    answer::Answer,
    evidence::Evidence,
    format::{Format, MAX_BYTES},
};
pub use judgement::{Basis, CopyText, Doubt, DoubtKind, Edit, Judgement, Repair, Verdict};

/// What `adopt` replaces is kept in an annotation, which holds no more than this.
pub const MAX_ADOPTED_BYTES: usize = 4 << 10;

/// `evidence` must include `answer`. Without an answer, no copy is in sync or stale.
pub fn judge(copy: &CopyText<'_>, evidence: &Evidence, answer: Option<&Answer>) -> Judgement {
    let wanted = match answer.map(|answer| answer.spelled_as(copy.format)).transpose() {
        Ok(wanted) => wanted,
        Err(why) => {
            return Verdict::Unwritable(format!("{} is refused: {why}", copy.format)).into();
        }
    };
    if wanted.is_some_and(|wanted| *wanted.text == *copy.text) {
        return Judgement { may_stay_kept: true, ..Verdict::InSync.into() };
    }
    if copy.text.trim().is_empty() {
        return overwrite(copy, answer, "it is empty".to_owned());
    }
    let mut judgement = judge_spans(copy, evidence, answer);
    match (&judgement.verdict, copy.basis) {
        (Verdict::Foreign(doubt), Basis::Operator) => overwrite(copy, answer, doubt.to_string()),
        (Verdict::Foreign(doubt), Basis::Adopt) if may_be_adopted_whole(copy, doubt) => {
            overwrite(copy, answer, doubt.to_string()).adopted()
        }
        (Verdict::Stale(repair), _) => {
            if let Some(why) = fault_of(repair, copy, evidence, answer) {
                judgement.verdict = Verdict::Unwritable(why.to_owned());
            }
            judgement
        }
        _ => judgement,
    }
}

impl Answer {
    /// Whether `text` holds this very answer, however it is spelled and whatever is around it.
    pub fn is_held_in(&self, format: Format, text: &str, evidence: &Evidence) -> bool {
        let mut evidence = evidence.clone();
        evidence.add_answer(self);
        judge(&CopyText::new(format, text), &evidence, Some(self)).verdict == Verdict::InSync
    }
}

fn judge_spans(copy: &CopyText<'_>, evidence: &Evidence, answer: Option<&Answer>) -> Judgement {
    // A value that could not be decoded must never be written back.
    if copy.text.contains('\u{fffd}')
        && let Err(error) = copy.format.parse(copy.text)
    {
        return Doubt::unparsed(DoubtKind::Unrelated, copy.format, &error).into();
    }
    let judgement = match copy.format {
        Format::ClusterFile => foundationdb::judge(copy, evidence, answer),
        Format::Endpoints | Format::InitialCluster => etcd::judge(copy, evidence, answer),
        Format::MemberMap => member_map::judge(copy, evidence, answer),
    };
    // Nor must a long one, since the caches keep only its beginning.
    if copy.text.len() > MAX_BYTES && !matches!(judgement.verdict, Verdict::Foreign(_)) {
        let why = format!(
            "it names this database, but is over the limit of {MAX_BYTES} bytes, so it was not \
             compared; move the addresses to a key of their own"
        );
        return Doubt::new(DoubtKind::TooLong, why).into();
    }
    judgement
}

/// Replaces the whole value, which has no spelling worth keeping.
fn overwrite(copy: &CopyText<'_>, answer: Option<&Answer>, why: String) -> Judgement {
    let new = answer.and_then(|answer| answer.spell_afresh(copy.format, copy.separator));
    let verdict = new.map_or(Verdict::Unverified, |text| {
        Verdict::Stale(Repair::new(copy.text, vec![Edit { range: 0..copy.text.len(), text }]))
    });
    Judgement { remark: Some(why), may_stay_kept: true, ..verdict.into() }
}

/// `adopt` gives up one plain line. It never gives up a file, a line of settings, or a ConfigMap's
/// other keys.
fn may_be_adopted_whole(copy: &CopyText<'_>, doubt: &Doubt) -> bool {
    let has_settings =
        || copy.format.parse(copy.text).is_err() && (copy.text.contains('=') || is_yaml(copy.text));
    copy.format != Format::MemberMap
        && doubt.kind != DoubtKind::Ambiguous
        && copy.text.len() <= MAX_ADOPTED_BYTES
        && !copy.text.trim().contains(['\n', '\r'])
        && !has_settings()
}

/// Why a repair must not be made after all.
fn fault_of(
    repair: &Repair,
    copy: &CopyText<'_>,
    evidence: &Evidence,
    answer: Option<&Answer>,
) -> Option<&'static str> {
    let is_whole = repair.edits.iter().all(|edit| edit.range.len() == copy.text.len());
    if !is_whole && !is_yaml(&repair.text) && is_yaml(copy.text) {
        return Some(
            "it is stale, and the new addresses would break its YAML, as an IPv6 address does \
             outside quotes; put each address in quotes",
        );
    }
    // A repair that does not end in sync would be made again and again.
    let repaired = CopyText::new(copy.format, &repair.text);
    let is_right = (is_whole && copy.format == Format::ClusterFile)
        || judge_spans(&repaired, evidence, answer).verdict == Verdict::InSync;
    (!is_right).then_some(
        "it is stale, and hallsync found no way to write the new addresses in its style; edit it \
         by hand",
    )
}

/// Almost any text is a YAML scalar, so only a mapping or a sequence counts.
fn is_yaml(text: &str) -> bool {
    let documents = serde_saphyr::from_multiple::<serde_json::Value>(text);
    documents.is_ok_and(|all| all.iter().any(|it| it.is_object() || it.is_array()))
}
