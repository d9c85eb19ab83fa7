//! What hallsync reports. It holds timestamps, never ages, so an unchanged hall costs no write.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{HistoryEntry, Intervention, Pause};
use crate::support::clock::Timestamp;

/// What the database last said, and who disagrees.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionSyncStatus {
    /// The connection string, as the database last reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_string: Option<String>,
    /// The generation ID of that string.
    #[serde(rename = "generationID", skip_serializing_if = "Option::is_none")]
    pub generation_id: Option<String>,
    /// The database's cluster ID, pinned at its first answer. FoundationDB 7.1 has only a description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// When the database last answered. While nothing changes, this is written once a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_at: Option<Timestamp>,
    /// When the verdict expires. After this, read it as Unknown: the controller is not running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<Timestamp>,
    /// The way in that led to this string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached_via: Option<String>,
    /// The client that read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached_with: Option<String>,
    /// While nothing answers: each way in, and why it failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_ways: Vec<FailedWay>,
    /// The descriptions that have led to this database. A listed target with another is Foreign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub descriptions: Vec<String>,
    /// Client URLs that etcd's members once had. A listed target that resembles no member, past or
    /// present, is Foreign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_endpoints: Vec<String>,
    /// The metadata.generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The annotation hallsync.dev/verify as it stood before the database was last asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_verify: Option<String>,
    /// Repair, Observe or Paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// Set once the hall has acknowledged hallsync.dev/paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<Pause>,
    /// The ID of another database that has answered, and that spec.identity could accept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_identity: Option<String>,
    /// Ready; Reconciling or Stalled while they are true; and SubscribersReady.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Each copy in this hall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetStatus>,
    /// What the pods' monitors report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodsStatus>,
    /// Some pods cannot be listed, so the counts may be short. A warning says why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pods_uncounted: bool,
    /// The ConfigMaps that subscribe. They never change Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscribers: Option<SubscribersStatus>,
    /// Which of this hall's pods is each coordinator, for `hallsync recover`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coordinators: Vec<CoordinatorPod>,
    /// The other halls of this database.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub halls: Vec<HallStatus>,
    /// The last generations, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// The last pauses, resumptions and accepted identities, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interventions: Vec<Intervention>,
    /// Clients whose cluster file FoundationDB itself reports as wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_clients: Option<StaleClients>,
    /// etcd's members and their health.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberStatus>,
    /// The FoundationDBCluster's seedConnectionString. An old one is normal, and is not drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_connection_string: Option<String>,
    /// Things to know that do not change the verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl ConnectionSyncStatus {
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == "Ready")
    }

    /// Whether its string and identity are from its last reconcile, rather than remembered.
    pub fn is_answered(&self) -> bool {
        self.ready().is_some_and(|it| it.status != Truth::Unknown) && self.failed_ways.is_empty()
    }

    /// That of a FoundationDB connection string.
    pub(crate) fn description(&self) -> Option<&str> {
        self.connection_string.as_deref()?.split(':').next()
    }

    /// Ready's status and reason at `now`. A dead controller cannot withdraw its verdict, so it expires.
    pub fn verdict_at(&self, now: Timestamp) -> (Truth, &str) {
        let is_valid = self.valid_until.is_some_and(|until| now < until);
        match self.ready() {
            None => (Truth::Unknown, "Pending"),
            Some(ready) if is_valid => (ready.status, &ready.reason),
            Some(_) => (Truth::Unknown, "Expired"),
        }
    }

    /// Version 0.1.0 had no `leadsTo`, and kept that fact in the row's message.
    pub(super) fn migrated(mut self) -> Self {
        for row in self.targets.iter_mut().filter(|row| row.leads_to.is_none()) {
            let message = row.message.as_deref().unwrap_or_default();
            row.leads_to = message.strip_prefix("it leads to a second database, ").map(|named| {
                let original = named.strip_prefix("a clone of ");
                SecondDatabase {
                    identity: original.unwrap_or(named).to_owned(),
                    clone: original.is_some(),
                }
            });
        }
        self
    }
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Reconciling, Stalled or SubscribersReady.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: Truth,
    /// Why, in one word.
    #[serde(default)]
    pub reason: String,
    /// Why, in full. It ends in the next step.
    #[serde(default)]
    pub message: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
    /// The metadata.generation that this condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

/// Ready's reasons, shared by conditions, events, metrics and alerts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    InSync,
    Drifted,
    PodsLagging,
    Unverified,
    IdentityMismatch,
    Held,
    Contested,
    Foreign,
    /// hallsync lacks a right.
    Forbidden,
    /// A copy is immutable, has not consented, or cannot be written for a reason of its own.
    Blocked,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetStatus {
    /// The copy, as kind/name:key. A copy in another namespace is kind/namespace/name:key.
    pub name: String,
    /// How it stands against the database.
    pub state: TargetState,
    /// The generation ID that it holds.
    #[serde(rename = "generationID", skip_serializing_if = "Option::is_none")]
    pub generation_id: Option<String>,
    /// Since when it has been in this state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The coordinators or members that it lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// The coordinators or members that it should not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra: Vec<String>,
    /// The second database that its string leads to. While that stands, the copy is not overwritten.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leads_to: Option<SecondDatabase>,
    /// The pods that mount it, if any do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<MountingPods>,
    /// More about the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MountingPods {
    /// Pods that mount it by a volume or a projected volume, selected or not.
    pub mounting: i32,
    /// Those that report the database's string.
    pub current: i32,
    /// Those that report anything else.
    pub behind: i32,
    /// Those with no monitor, or all of them while the database does not answer.
    pub unknown: i32,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecondDatabase {
    /// Its cluster ID.
    pub identity: String,
    /// It has the ID of the database that the hall then belonged to, and another answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clone: bool,
}

/// Version 0.1.0 reads this very sentence after a rollback.
impl fmt::Display for SecondDatabase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clone = if self.clone { "a clone of " } else { "" };
        write!(formatter, "it leads to a second database, {clone}{}", self.identity)
    }
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetState {
    InSync,
    Stale,
    Missing,
    Foreign,
    Contested,
    OtherDatabase,
    Immutable,
    Forbidden,
    NoConsent,
    Refused,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodsStatus {
    /// Selected pods, apart from those that have finished or are being deleted.
    pub total: i32,
    /// Pods that report the database's string.
    pub in_sync: i32,
    /// Pods that are behind, and still within spec.podGracePeriod.
    pub lagging: i32,
    /// Pods that have been behind for longer.
    pub stale: i32,
    /// Pods with no monitor: nothing is known of their files.
    pub not_monitored: i32,
    /// The first ten stale pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_pods: Vec<PodStatus>,
    /// The first ten pods that take a copy by subPath or environment variable, which never refresh.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never_refresh: Vec<PodStatus>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodStatus {
    /// The pod, as namespace/name.
    pub name: String,
    /// The generation ID that it reports.
    #[serde(rename = "generationID", skip_serializing_if = "Option::is_none")]
    pub generation_id: Option<String>,
    /// Since when it has been behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The cause and the cure, as far as they can be told.
    pub message: String,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SubscribersStatus {
    /// Labelled ConfigMaps in admitted namespaces.
    pub total: i32,
    /// Those that hold the database's string.
    pub in_sync: i32,
    /// The first ten that do not.
    pub behind: Vec<TargetStatus>,
    /// The pods that mount any of them, if any do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<MountingPods>,
}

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
    /// The reason for that.
    pub reason: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoordinatorPod {
    /// The coordinator, as the connection string spells it.
    pub address: String,
    /// The pod that had that address while the database answered.
    pub pod: String,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedWay {
    /// Where the string came from.
    pub way: String,
    /// Why it gave no answer.
    pub error: String,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StaleClients {
    /// How many there are, in the whole database.
    pub count: i32,
    /// The first ten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<StaleClient>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StaleClient {
    /// The address that the database sees.
    pub address: String,
    /// The pod with that IP, as namespace/name, where rights allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// What owns that pod, as kind/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent observations")]
pub struct MemberStatus {
    /// The member's ID, in hexadecimal.
    pub id: String,
    /// Its name, which need not be unique.
    pub name: String,
    /// Whether it is a learner.
    pub learner: bool,
    /// Whether it serves a local read.
    pub live: bool,
    /// Whether it serves a read that needs quorum.
    pub ready: bool,
    /// Whether its own view of the membership differs from the cluster's.
    pub view_differs: bool,
    /// What is wrong with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

macro_rules! display_as_named {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, formatter)
            }
        }
    )*};
}
display_as_named!(Truth, Reason, TargetState);
