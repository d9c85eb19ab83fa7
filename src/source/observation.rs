//! The result of a periodic health check: FoundationDB's stale clients, or each etcd member's
//! health.

use crate::api::MemberStatus;

#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    StaleClients { count: usize, addresses: Vec<String> },
    Members(Vec<MemberStatus>),
}
