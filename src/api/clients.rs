//! What status says of the pods that use a copy.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClientsStatus {
    /// Pods that hold the database's string.
    pub current: i32,
    /// Pods that hold an old string, most of whose addresses are still the database's.
    pub behind: i32,
    /// Pods whose string has lost that majority, or that the database names as stale clients.
    pub at_risk: i32,
    /// Pods whose string cannot be told, such as those that mount a copy and have no monitor.
    pub unknown: i32,
    /// The first 20 workloads with pods that hold an old string, or that may. Those at risk come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<WorkloadStatus>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadStatus {
    /// The workload, as namespace/Kind/name. A pod with no owner is namespace/Pod/name.
    pub name: String,
    /// The copy that its pods took, as in status.targets.
    pub copy: String,
    /// How they took it.
    pub taken_by: Delivery,
    /// Its pods that are behind.
    pub behind: i32,
    /// Its pods that are at risk.
    pub at_risk: i32,
    /// Its pods that started before the copy was last written, and may or may not hold an old string.
    pub unknown: i32,
    /// The first three of all those.
    pub pods: Vec<String>,
    /// The command that mends them, once the copy is right.
    pub command: String,
    /// If its pods have the label hallsync.dev/restart: what hallsync is doing, or why it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<String>,
}

// Later variants are likelier to explain why a pod is behind.
#[derive(
    JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Delivery {
    InitContainer,
    #[default]
    Volume,
    Environment,
    SubPath,
}

impl fmt::Display for Delivery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::InitContainer => "an init container",
            Self::Volume => "a mount",
            Self::Environment => "a variable",
            Self::SubPath => "a subPath mount",
        })
    }
}
