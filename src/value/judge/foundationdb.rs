//! Judging FoundationDB's connection strings.

use super::judgement::{Basis, CopyText, Doubt, DoubtKind, Edit, Judgement, Repair, Verdict};
use crate::value::{
    answer::Answer,
    cluster_file,
    error::ParseError,
    evidence::Evidence,
    format::Format,
    parsed::Value,
    scan::{self, FoundString, line_at},
};

const NO_EVIDENCE: &str = "it has this database's description, but neither a generation ID nor a \
    coordinator that this database is known to have had, so it may belong to another database of \
    the same name";

pub fn judge(copy: &CopyText<'_>, evidence: &Evidence, answer: Option<&Answer>) -> Judgement {
    let text = copy.text;
    let (found, fault) = match Format::ClusterFile.parse(text) {
        Ok(parsed) => {
            let range = if copy.basis == Basis::Operator {
                0..text.len()
            } else {
                cluster_file::extent(text)
            };
            (vec![FoundString { range, value: parsed.value, is_intact: true }], None)
        }
        Err(error) if copy.basis == Basis::Operator || scan::is_meant_as_a_cluster_file(text) => {
            return malformed(text, &error, evidence).into();
        }
        Err(error) => (scan::strings(text), Some(error)),
    };

    let is_ours =
        |it: &&FoundString| copy.basis == Basis::Operator || evidence.vouches_for(&it.value);
    let (ours, others): (Vec<_>, Vec<_>) = found.iter().partition(is_ours);
    // A login such as `user:password@host:port` has a string's shape, and users are often named
    // after databases.
    let others = others.into_iter().filter(|it| is_no_login(&it.value, evidence));
    let (namesakes, unrelated): (Vec<_>, Vec<_>) =
        others.partition(|it| evidence.has_description_of(&it.value));
    if !ours.is_empty() {
        let remark = namesakes.first().map(|it| {
            let line = line_at(text, it.range.start);
            format!("the string on line {line} is left alone: {NO_EVIDENCE}")
        });
        let judgement = compare(text, &ours, answer, fault.is_some());
        return Judgement { may_stay_kept: remark.is_none(), remark, ..judgement };
    }

    let candidates = match copy.basis {
        Basis::Adopt if namesakes.is_empty() => &unrelated[..],
        Basis::Adopt | Basis::Kept => &namesakes[..],
        Basis::Evidence | Basis::Operator => &[],
    };
    if let Some(first) = candidates.first() {
        if candidates.iter().any(|other| other.value != first.value) {
            let lines = candidates.iter().map(|it| line_at(text, it.range.start));
            return Doubt::ambiguous("connection strings", lines.collect()).into();
        }
        let judgement = compare(text, candidates, answer, fault.is_some());
        let judgement = Judgement { may_stay_kept: true, ..judgement };
        return if copy.basis == Basis::Adopt { judgement.adopted() } else { judgement };
    }
    match (unrelated.first(), fault) {
        _ if !namesakes.is_empty() => Doubt::new(DoubtKind::NoEvidence, NO_EVIDENCE),
        (_, Some(error)) => Doubt::unparsed(DoubtKind::Unrelated, Format::ClusterFile, &error),
        (Some(other), None) => {
            let mut doubt = Doubt::new(DoubtKind::Unrelated, "it names another database");
            doubt.other_description.clone_from(&other.value.description);
            doubt
        }
        (None, None) => Doubt::new(
            DoubtKind::Unrelated,
            "it names another database, or is a login to another service",
        ),
    }
    .into()
}

/// `strings` are all this database's.
fn compare(
    text: &str,
    strings: &[&FoundString],
    answer: Option<&Answer>,
    is_among_settings: bool,
) -> Judgement {
    if let Some(broken) = strings.iter().find(|it| !it.is_intact) {
        let line = line_at(text, broken.range.start);
        let why = format!(
            "the connection string on line {line} is malformed: a stray separator or part of an \
             address follows it"
        );
        return Doubt::new(DoubtKind::Malformed, why).into();
    }
    let Some(wanted) = answer.map(|answer| &answer.string) else {
        return Judgement::from(Verdict::Unverified).holding(&strings[0].value, None);
    };
    let stale: Vec<_> = strings.iter().filter(|it| it.value != wanted.value).collect();
    // A hand edit holds back the repair, so it must not hide behind another stale string.
    let edited = stale.iter().find(|it| it.value.is_hand_edit_of(&wanted.value));
    let Some(shown) = edited.or(stale.first()) else { return Verdict::InSync.into() };

    let spelling = |it: &FoundString| &text[it.range.clone()];
    let is_wrapped = |it: &&&&FoundString| {
        is_among_settings && spelling(it).contains('\n') && !spelling(it).contains('\\')
    };
    let verdict = if let Some(wrapped) = stale.iter().find(is_wrapped) {
        Verdict::Unwritable(format!(
            "it is stale, and the string on line {} seems to go on in the next line; put it on one",
            line_at(text, wrapped.range.start)
        ))
    } else {
        let edit = |it: &&&FoundString| {
            // Java writes the colons of a properties file so.
            let colon = if is_among_settings && spelling(it).contains(r"\:") { r"\:" } else { ":" };
            Edit { range: it.range.clone(), text: wanted.text.replace(':', colon) }
        };
        Verdict::Stale(Repair::new(text, stale.iter().map(edit).collect()))
    };
    Judgement::from(verdict).holding(&shown.value, Some(&wanted.value))
}

/// For a whole cluster file that FoundationDB's client would refuse.
fn malformed(text: &str, error: &ParseError, evidence: &Evidence) -> Doubt {
    let is_meant_for_us = scan::head_of(text).is_some_and(|(description, id)| {
        evidence.descriptions.iter().any(|it| it == description)
            && (evidence.ids.iter().any(|it| it.starts_with(id))
                || scan::strings(text).iter().any(|it| is_no_login(&it.value, evidence)))
    });
    let kind = if is_meant_for_us { DoubtKind::Malformed } else { DoubtKind::Unrelated };
    Doubt::unparsed(kind, Format::ClusterFile, error)
}

fn is_no_login(string: &Value, evidence: &Evidence) -> bool {
    let has_our_port = string.ports().any(|port| {
        let port = format!(":{port}");
        evidence.addresses.iter().any(|it| it.trim_end_matches(":tls").ends_with(&port))
    });
    has_our_port || string.is_plainly_no_login()
}
