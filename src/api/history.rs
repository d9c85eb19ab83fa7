//! What status keeps of the past. It outlives events and restarts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::clock::Timestamp;

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// The generation.
    #[serde(rename = "generationID")]
    pub generation_id: String,
    /// When the database first reported it to this hall.
    pub observed_at: Timestamp,
    /// Its coordinators, or the client URLs of its members.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// A person's recovery led to it, so clients that were connected could not follow by themselves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recovery: bool,
    /// How long it took from then until every copy in this hall held it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converged_in: Option<String>,
    /// How long it took from then until the last pod with a monitor reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached_pods_in: Option<String>,
    /// The operator's own string no longer led to the database.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stranded: bool,
    /// The first eight copies that were found behind it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_copies: Vec<StaleCopy>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StaleCopy {
    /// The copy, as in status.targets.
    pub name: String,
    /// The generation ID that it held, where that can be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
    /// The field manager that wrote that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_by: Option<String>,
    /// When the hall found it stale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// When it came to hold this generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mended_at: Option<Timestamp>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// When the hall acknowledged it.
    pub since: Timestamp,
    /// The annotation's value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervention {
    /// When the hall acted on it.
    pub at: Timestamp,
    /// Paused, Resumed or Accepted.
    pub kind: String,
    /// The reason, or the identity.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// Ready's reason meanwhile, or Expired if no controller reported.
    pub reason: String,
    /// When it began.
    pub since: Timestamp,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// What was wrong.
    pub problem: String,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EvidenceStatus {
    /// FoundationDB's last generation IDs, or the IDs of etcd's present and former members.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// FoundationDB's present and former coordinators, or the client URLs of those members.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// The peer URLs of those members.
    #[serde(rename = "peerURLs", skip_serializing_if = "Vec::is_empty")]
    pub peer_urls: Vec<String>,
}
