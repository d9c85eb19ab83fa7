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
    pub stale_copies: Vec<Lapse>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lapse {
    /// The copy, as in status.targets.
    pub name: String,
    /// The generation ID that it held, where that can be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
    /// The field manager that wrote that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_by: Option<String>,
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
