//! What a slow look at a database found.

use crate::api::MemberStatus;

#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    StaleClients { count: usize, addresses: Vec<String> },
    Members(Vec<MemberStatus>),
}
