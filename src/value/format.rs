//! The formats that a copy can have, and the way from text to a value.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{cluster_file, error::ParseError, member_list, parsed::Parsed};

/// FoundationDB's own limit for a cluster file, applied to every format.
pub const MAX_BYTES: usize = 60_000;

/// How a copy spells the way to the database.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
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
                format!("it is over the limit of {MAX_BYTES} bytes").as_str(),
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
            (false, false) if has(": ") && Self::MemberMap.parse(text).is_ok() => Self::MemberMap,
            // Bare host:port pairs could also be a cluster file without its `description:ID@`, so
            // only etcd's usual port makes them endpoints.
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
