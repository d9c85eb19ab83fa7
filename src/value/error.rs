//! Parse errors and warnings.
//!
//! A text that does not parse may be anything, a password included. So neither `Display` nor
//! `Debug` shows a byte of it, and an excerpt has to be asked for by name, with `quoting`.

use std::fmt;

use crate::support::text::printable;

pub const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct ParseError {
    pub line: usize,
    pub column: usize,
    pub cause: Remark,
}

impl ParseError {
    pub(super) fn at(text: &str, offset: usize, cause: impl Into<Remark>) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            cause: cause.into(),
        }
    }

    /// With an excerpt. Only for showing people their own input on their own terminal.
    pub fn quoting(&self) -> String {
        format!("line {}, column {}: {}", self.line, self.column, self.cause.quoting())
    }
}

/// A cause or a warning, worded both without and with the piece of text that it is about.
#[derive(Clone, PartialEq, Eq)]
pub struct Remark {
    discreet: String,
    quoting: String,
}

impl Remark {
    pub(super) fn new(discreet: impl Into<String>, quoting: String) -> Self {
        Self { discreet: discreet.into(), quoting }
    }

    /// "the entry has no port", or "`db.example` has no port".
    pub(super) fn about(noun: &str, piece: &str, problem: &str) -> Self {
        Self::new(format!("{noun} {problem}"), format!("{} {problem}", quoted(piece)))
    }

    /// "the coordinator has no port", or "the coordinator `db.example` has no port".
    pub(super) fn naming(noun: &str, piece: &str, problem: &str) -> Self {
        Self::new(format!("{noun} {problem}"), format!("{noun} {} {problem}", quoted(piece)))
    }

    /// With an excerpt. Only for showing people their own input on their own terminal.
    pub fn quoting(&self) -> &str {
        &self.quoting
    }
}

impl From<&str> for Remark {
    fn from(sentence: &str) -> Self {
        Self::new(sentence, sentence.to_owned())
    }
}

impl From<Remark> for String {
    fn from(remark: Remark) -> Self {
        remark.discreet
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.discreet.fmt(formatter)
    }
}

impl fmt::Debug for Remark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.discreet.fmt(formatter)
    }
}

/// A piece of the input, fit to appear in a message.
pub fn quoted(piece: &str) -> String {
    format!("`{}`", printable(piece, 80))
}
