//! What a database said about itself, in one shape for every kind of database.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    endpoint::Endpoint, error::ParseError, format::Format, kind::DatabaseKind, parsed::Value,
};

/// The exact bytes to write, and what they mean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spelling {
    pub text: Rc<str>,
    pub value: Value,
}

impl Spelling {
    pub fn new(format: Format, text: &str) -> Result<Self, ParseError> {
        Ok(Self { value: format.parse(text)?.value, text: text.into() })
    }
}

/// The URLs that are one etcd member's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberUrls {
    pub id: u64,
    pub name: String,
    pub client_urls: Vec<Endpoint>,
    pub peer_urls: Vec<Endpoint>,
    /// Whether lists must include this member. One that has not started is left out, and so is a
    /// learner unless learners are asked for.
    pub is_published: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub kind: DatabaseKind,
    /// The cluster ID, or the description where there is none (FoundationDB 7.1).
    pub identity: String,
    pub generation: String,
    /// What clients connect with: the cluster file, or the endpoints.
    pub string: Spelling,
    /// The same answer in other formats, or for each the reason why it cannot be written in it.
    pub other_formats: Vec<(Format, Result<Spelling, String>)>,
    /// etcd's members.
    pub members: Vec<MemberUrls>,
    /// Client URLs that several members advertise beside their own, such as a Service's.
    pub shared: BTreeSet<String>,
    /// Set while a new etcd cluster has too few started voters to be published. It says what is
    /// missing.
    pub awaiting: Option<String>,
    pub warnings: Vec<String>,
}

impl Answer {
    pub fn from_foundationdb(text: &str, cluster_id: Option<String>) -> Result<Self, ParseError> {
        let string = Spelling::new(Format::ClusterFile, text)?;
        Ok(Self {
            kind: DatabaseKind::FoundationDb,
            members: Vec::new(),
            identity: cluster_id.or_else(|| string.value.description.clone()).unwrap_or_default(),
            generation: string.value.generation.clone().unwrap_or_default(),
            string,
            other_formats: Vec::new(),
            shared: BTreeSet::new(),
            awaiting: None,
            warnings: Vec::new(),
        })
    }

    pub fn description(&self) -> Option<&str> {
        self.string.value.description.as_deref()
    }

    /// A pinned description still matches once the database has gained an ID.
    pub fn has_identity(&self, expected: &str) -> bool {
        self.identity == expected || self.description() == Some(expected)
    }

    pub fn spelled_as(&self, format: Format) -> Result<&Spelling, &str> {
        match self.other_formats.iter().find(|(known, _)| *known == format) {
            Some((_, spelling)) => spelling.as_ref().map_err(String::as_str),
            None if format == self.kind.format() => Ok(&self.string),
            None => Err("this database has no such format"),
        }
    }

    /// The text to write into a copy that has no existing value whose style could be kept.
    pub fn spell_afresh(&self, format: Format, separator: Option<&str>) -> Option<String> {
        let wanted = self.spelled_as(format).ok()?;
        if matches!(format, Format::ClusterFile | Format::MemberMap) {
            return Some(wanted.text.to_string());
        }
        let members = wanted.value.members.difference(&self.shared).map(String::as_str);
        Some(members.collect::<Vec<_>>().join(separator.unwrap_or(",")))
    }
}
