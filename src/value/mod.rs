//! Connection strings and member lists as values: parsing, comparing and spelling them.

mod answer;
mod cluster_file;
mod coordinator;
mod endpoint;
mod member_list;
mod roster;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use answer::{Answer, Spelling};
pub use endpoint::Endpoint;
pub use roster::{Member, Publishing, Roster};

/// FoundationDB's own limit for a cluster file, applied to every format.
pub const MAX_BYTES: usize = 60_000;

/// How a copy spells the way to the database.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[value(rename_all = "verbatim")]
pub enum Format {
    /// A FoundationDB connection string: description:ID@coordinators.
    ClusterFile,
    /// etcd's client URLs, separated by commas.
    Endpoints,
    /// etcd's name=peerURL pairs, separated by commas.
    InitialCluster,
    /// A whole ConfigMap of etcd members: hexadecimal ID to bare IP.
    MemberMap,
}

impl Format {
    pub fn parse(self, text: &str) -> Result<Parsed, ParseError> {
        if text.len() > MAX_BYTES {
            return Err(ParseError::at(
                text,
                0,
                format!("it is over the limit of {MAX_BYTES} bytes"),
            ));
        }
        if text.starts_with('\u{feff}') {
            return Err(ParseError::at(
                text,
                0,
                "it starts with a byte-order mark; save it without one",
            ));
        }
        if text.starts_with("\u{fffd}\u{fffd}") && text.contains('\0') {
            return Err(ParseError::at(
                text,
                0,
                "it is UTF-16; save it as UTF-8 with no byte-order mark",
            ));
        }
        match self {
            Self::ClusterFile => cluster_file::parse(text),
            Self::Endpoints => member_list::parse_endpoints(text),
            Self::InitialCluster => member_list::parse_initial_cluster(text),
            Self::MemberMap => member_list::parse_member_map(text),
        }
    }

    /// The format that `text` seems to be in. Anything doubtful is judged as a cluster file.
    pub fn detect(text: &str) -> Self {
        let code = || text.lines().filter_map(|line| line.split('#').next());
        let has = |mark: &str| code().any(|line| line.contains(mark));
        match (has("="), has("://")) {
            _ if has("@") => Self::ClusterFile,
            (true, true) => Self::InitialCluster,
            (true, false) => Self::MemberMap,
            (false, true) => Self::Endpoints,
            // Bare host:port pairs could as well be a cluster file that lost its head.
            (false, false) if has(":2379") => Self::Endpoints,
            (false, false) => Self::ClusterFile,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// What a copy means, with everything that does not count (order, comments, spelling) removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    /// Only FoundationDB strings have a description and a generation ID.
    pub description: Option<String>,
    pub generation: Option<String>,
    /// Coordinators with their TLS flags, or the entries of an etcd list.
    pub members: BTreeSet<String>,
}

impl Value {
    /// The members of `other` that this value lacks.
    pub fn lacking<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        other.members.difference(&self.members)
    }

    /// The same generation ID with other addresses: only a hand edit produces that.
    pub fn is_hand_edit_of(&self, other: &Self) -> bool {
        self.generation.is_some()
            && (&self.description, &self.generation) == (&other.description, &other.generation)
            && self.members != other.members
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parsed {
    pub value: Value,
    /// The database's own spelling.
    pub canonical: String,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct ParseError {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

impl ParseError {
    fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            cause: cause.into(),
        }
    }
}

/// A piece of the input, fit to appear in a message.
fn quoted(piece: &str) -> String {
    format!("`{}`", crate::support::text::printable(piece, 80))
}

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
