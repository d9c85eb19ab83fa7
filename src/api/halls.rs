//! What status says of the other halls, and of the Kubernetes clusters that they are in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::truth::Truth;
use crate::support::clock::Timestamp;

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HallStatus {
    /// The hall's name.
    pub hall: String,
    /// Its ConnectionSync, as namespace/name, after the peer's name if it is in another cluster.
    pub object: String,
    /// The generation ID that it last verified.
    #[serde(rename = "generationID", skip_serializing_if = "Option::is_none")]
    pub generation_id: Option<String>,
    /// Its Ready condition; Unknown once that has expired.
    pub ready: Truth,
    /// The reason for that. PeerUnreadable means that its cluster cannot be read.
    pub reason: String,
    /// Its pods that are at risk, if it has any and is in another cluster.
    #[serde(rename = "podsAtRisk", skip_serializing_if = "Option::is_none")]
    pub pods_at_risk: Option<i32>,
    /// Its subscribers that are not current, if it has any and is in another cluster.
    #[serde(rename = "subscribersBehind", skip_serializing_if = "Option::is_none")]
    pub subscribers_behind: Option<i32>,
    /// Why the database gives it no answer, if it is in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<String>,
    /// Its first warning, if it is in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// What is wrong with it, if it is in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl HallStatus {
    /// The peer that it is in, if any, and its ConnectionSync there as namespace/name.
    pub fn location(&self) -> (Option<&str>, &str) {
        self.object.rsplit_once(':').map_or((None, &self.object), |(peer, it)| (Some(peer), it))
    }
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PeerStatus {
    /// The name of its kubeconfig.
    pub name: String,
    /// Whether its ConnectionSyncs can be read.
    pub up: bool,
    /// Why they cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// When the token in its kubeconfig expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_expires_at: Option<Timestamp>,
}
