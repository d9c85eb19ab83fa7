//! What the judge is given, and what it says.

use std::{fmt, ops::Range};

use crate::value::{error::ParseError, format::Format, parsed::Value};

/// A copy's value, and what is known about the key that holds it.
#[derive(Clone, Copy)]
pub struct CopyText<'a> {
    pub format: Format,
    pub text: &'a str,
    pub basis: Basis,
    /// What its owner wants between the entries of an etcd list, where the value does not show it.
    pub separator: Option<&'a str>,
    /// What its last repair replaced. A list that has shrunk to one entry shows its separator there.
    pub replaced: Option<&'a str>,
}

impl<'a> CopyText<'a> {
    /// A value that must prove for itself whose it is.
    pub fn new(format: Format, text: &'a str) -> Self {
        Self { format, text, basis: Basis::Evidence, separator: None, replaced: None }
    }
}

/// The grounds on which a value may count as this database's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Evidence in the value, and nothing else.
    Evidence,
    /// hallsync already keeps this key for the database, so a resemblance is enough. An ancient
    /// value that comes back from Git is then still drift.
    Kept,
    /// A person has set `adopt`.
    Adopt,
    /// It is the operator's own copy, which holds nothing but the string.
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub verdict: Verdict,
    /// What the copy holds, unless it is in sync. A value that may be someone else's is never here.
    pub stale_value: Option<Value>,
    /// The coordinators or members that it lacks, and those that it should not have.
    pub missing: Vec<String>,
    pub extra: Vec<String>,
    /// More that a person should know, such as an address that is left alone.
    pub remark: Option<String>,
    /// Whether the key may be judged as [`Basis::Kept`] from now on. That is unsafe for one that
    /// holds only front doors, or another database's string too.
    pub may_stay_kept: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    InSync,
    Stale(Repair),
    /// It is not in sync, and the right value cannot be written. This says why.
    Unwritable(String),
    Foreign(Doubt),
    /// It is this database's, or empty, and there is no answer to compare it with.
    Unverified,
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        let (stale_value, missing, extra, remark, may_stay_kept) = Default::default();
        Self { verdict, stale_value, missing, extra, remark, may_stay_kept }
    }
}

impl Judgement {
    /// Notes that the copy holds `held` in place of `wanted`.
    pub(super) fn holding(self, held: &Value, wanted: Option<&Value>) -> Self {
        let (missing, extra) = wanted.map_or_else(Default::default, |wanted| {
            (held.lacking(wanted).cloned().collect(), wanted.lacking(held).cloned().collect())
        });
        Self { stale_value: Some(held.clone()), missing, extra, ..self }
    }

    /// Marks a repair as resting on `adopt` alone. Nothing of such a value may be shown.
    pub(super) fn adopted(mut self) -> Self {
        if let Verdict::Stale(repair) = &mut self.verdict {
            repair.is_adoption = true;
        }
        Self { stale_value: None, missing: Vec::new(), extra: Vec::new(), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// The copy's whole new value.
    pub text: String,
    /// The spans that differ from the old value, in order.
    pub edits: Vec<Edit>,
    /// Only `adopt` allows it.
    pub is_adoption: bool,
}

/// Bytes of the old value, and what takes their place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Repair {
    pub(super) fn new(old: &str, edits: Vec<Edit>) -> Self {
        let mut text = old.to_owned();
        edits.iter().rev().for_each(|edit| text.replace_range(edit.range.clone(), &edit.text));
        Self { text, edits, is_adoption: false }
    }

    /// The spans of `old` that this does away with: each different one, on a line of its own.
    pub fn replaced_in(&self, old: &str) -> String {
        let mut spans: Vec<&str> = Vec::new();
        for span in self.edits.iter().filter_map(|edit| old.get(edit.range.clone())) {
            if !spans.contains(&span) {
                spans.push(span);
            }
        }
        spans.join("\n")
    }
}

/// Why a value is left alone. It may be a password, so the message quotes none of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub kind: DoubtKind,
    message: String,
    /// The description of the other FoundationDB database that it names. Never show a Secret's.
    pub other_description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtKind {
    /// Nothing in it looks like this database's.
    Unrelated,
    /// It has our description or our port, and nothing that proves it ours.
    NoEvidence,
    /// It is meant for this database, and a client could not read it.
    Malformed,
    /// It has several spans that could each be the one to replace.
    Ambiguous,
    /// It names this database, and is longer than hallsync compares.
    TooLong,
}

impl Doubt {
    pub(super) fn new(kind: DoubtKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), other_description: None }
    }

    pub(super) fn unparsed(kind: DoubtKind, format: Format, error: &ParseError) -> Self {
        Self::new(kind, format!("its value does not parse as {format} ({error})"))
    }

    /// `things` is a plural, such as "address lists".
    pub(super) fn ambiguous(things: &str, mut lines: Vec<usize>) -> Self {
        let count = lines.len();
        lines.dedup();
        let place = if lines.len() == 1 { "line" } else { "lines" };
        let lines = crate::support::text::some_of(lines, 8);
        Self::new(
            DoubtKind::Ambiguous,
            format!(
                "it has {count} different {things}, on {place} {lines}, and hallsync cannot tell \
                 which is meant for this database"
            ),
        )
    }
}

impl From<Doubt> for Judgement {
    fn from(doubt: Doubt) -> Self {
        Verdict::Foreign(doubt).into()
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
