//! What a text means, once it has parsed.

use std::collections::BTreeSet;

use super::error::Remark;

/// What a copy means, with everything that does not count (order, comments, spelling) removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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
    pub warnings: Vec<Remark>,
}
