//! What a database said about itself, in one shape for every kind of database.

use std::{collections::BTreeSet, rc::Rc};

use super::{error::ParseError, format::Format, parsed::Value};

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The cluster ID, or the description where there is none (FoundationDB 7.1).
    pub identity: String,
    pub generation: String,
    /// What clients connect with: the cluster file, or the endpoints.
    pub string: Spelling,
    /// The same truth in further formats, or why it cannot be put in one.
    pub other_formats: Vec<(Format, Result<Spelling, String>)>,
    /// Client URLs that several members advertise beside their own, such as a Service's.
    pub shared: BTreeSet<String>,
    /// Set while a cluster has too few members to be published for the first time.
    pub awaiting: Option<String>,
    pub warnings: Vec<String>,
}

impl Answer {
    pub fn from_foundationdb(text: &str, cluster_id: Option<String>) -> Result<Self, ParseError> {
        let string = Spelling::new(Format::ClusterFile, text)?;
        Ok(Self {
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
        let native =
            if self.description().is_some() { Format::ClusterFile } else { Format::Endpoints };
        match self.other_formats.iter().find(|(known, _)| *known == format) {
            Some((_, spelling)) => spelling.as_ref().map_err(String::as_str),
            None if format == native => Ok(&self.string),
            None => Err("this database has no such format"),
        }
    }
}
