//! The kinds of database, and the plain facts in which they differ.

use std::rc::Rc;

use super::{format::Format, parsed::Parsed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DatabaseKind {
    FoundationDb,
    Etcd,
}

impl DatabaseKind {
    pub const ALL: [Self; 2] = [Self::FoundationDb, Self::Etcd];

    /// The format in which clients hold the way to the database.
    pub fn format(self) -> Format {
        match self {
            Self::FoundationDb => Format::ClusterFile,
            Self::Etcd => Format::Endpoints,
        }
    }

    /// The ConfigMap key that holds a subscriber's copy, unless the subscriber names another.
    pub fn default_key(self) -> &'static str {
        match self {
            Self::FoundationDb => "cluster-file",
            Self::Etcd => "endpoints",
        }
    }

    /// The ways in that one connection string offers. Each etcd member is asked apart, so that a
    /// member of another cluster cannot hide the rest.
    pub fn ways_in(self, string: Parsed) -> Vec<String> {
        match self {
            Self::FoundationDb => vec![string.canonical],
            Self::Etcd => string.value.members.into_iter().collect(),
        }
    }

    /// The way in to try first, once `way` has led to the string `reported`. FoundationDB's old
    /// coordinators may go at any time, whereas an etcd member that has answered is a good bet.
    pub fn next_way_in<'a>(self, way: &'a Rc<str>, reported: &'a Rc<str>) -> &'a Rc<str> {
        match self {
            Self::FoundationDb => reported,
            Self::Etcd => way,
        }
    }
}
