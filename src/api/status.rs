//! What hallsync reports. It holds timestamps, never ages, so it does not change just because time
//! passes. The comments on these types are the CRD's descriptions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    clients::ClientsStatus,
    halls::{HallStatus, PeerStatus},
    history::{EvidenceStatus, HistoryEntry, Incident, Intervention, Pause},
    members::MemberStatus,
    next_step::NextStep,
    truth::Truth,
};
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
    /// The database's cluster ID, pinned at its first answer. On FoundationDB 7.1 it is the description.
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
    /// The program or library that read it from the database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached_with: Option<String>,
    /// While nothing answers: the cause, as far as it can be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<String>,
    /// While nothing answers: each way in, and why it failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_ways: Vec<FailedWay>,
    /// The descriptions that have led to this database. A listed target with another is Foreign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub descriptions: Vec<String>,
    /// Client URLs that etcd's members once had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_endpoints: Vec<String>,
    /// What the database has been known by. A copy that has none of this is Foreign, unless it is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceStatus>,
    /// While a copy leads to a second database: spec.identity and hallsync.dev/accepted, joined by a
    /// slash, as they stood when the hall was held. A change of either is a person's decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_acceptance: Option<String>,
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
    /// Ready is the verdict. Reconciling and Stalled are each present only while they are True, and
    /// SubscribersReady where subscribers are admitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// While Ready is not True: its message, split into the problem, the advice and the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<NextStep>,
    /// Each copy in this hall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetStatus>,
    /// What the monitors report, in the database's pods and in those that spec.pods selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodsStatus>,
    /// The pods that use any copy, in any way, apart from the database's own. They never change Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<ClientsStatus>,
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
    /// The other Kubernetes clusters whose halls the controller reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<PeerStatus>,
    /// When the certificate that this hall presents to the database expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expires_at: Option<Timestamp>,
    /// The last generations, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// The last pauses, resumptions and accepted identities, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interventions: Vec<Intervention>,
    /// The last outages, contests and holds, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub incidents: Vec<Incident>,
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

    /// Whether its string and identity are from its last reconcile, rather than remembered. That
    /// reconcile may be long ago: `verdict_at` tells.
    pub fn is_answered(&self) -> bool {
        self.ready().is_some_and(|it| it.status != Truth::Unknown) && self.failed_ways.is_empty()
    }

    /// How many subscribers are known not to hold the database's string.
    pub fn subscribers_behind(&self) -> i32 {
        let counted = self.subscribers.as_ref().filter(|_| self.is_answered());
        counted.map_or(0, |it| it.total.saturating_sub(it.in_sync))
    }

    /// The peers that cannot be read, and of which no hall is known. They may have some.
    pub fn unread_peers(&self) -> impl Iterator<Item = &PeerStatus> {
        let has_a_hall =
            |peer: &PeerStatus| self.halls.iter().any(|it| it.location().0 == Some(&peer.name));
        self.peers.iter().filter(move |peer| !peer.up && !has_a_hall(peer))
    }

    /// The part of a FoundationDB connection string before the colon, such as `mydb`.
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
    /// Since when it has been in this state. For a Contested copy, since the first revert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// While it is Contested: when the next repair will be tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// It has held this database's string, so an ancient value in it is drift, and not Foreign.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    /// The database's own servers read it: it is an operator's, or etcd's initial-cluster list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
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

impl fmt::Display for SecondDatabase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.clone { "a clone of database" } else { "another database," };
        write!(formatter, "its string leads to {what} {}", self.identity)
    }
}

// These are plain comments, because a doc comment on a variant would change the CRD's schema.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetState {
    InSync,
    Stale,
    // Its object does not exist.
    Missing,
    // Nothing in its value shows that it is this database's, so it is left alone.
    Foreign,
    // Another writer keeps reverting its repair.
    Contested,
    // It is the operator's copy, and a second database answered through it. That holds the hall.
    OtherDatabase,
    // It is stale, and its object is immutable.
    Immutable,
    // hallsync lacks the right to read or write it.
    Forbidden,
    // It needs the annotation `hallsync.dev/allow-from`, and lacks it.
    NoConsent,
    // hallsync will not write it, or the API server rejected the write. The message says why.
    Refused,
    // It could not be read, or the database did not answer.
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
    /// Labelled ConfigMaps in admitted namespaces that have consented to this hall.
    pub total: i32,
    /// Those that hold the database's string.
    pub in_sync: i32,
    /// The first ten that do not.
    pub behind: Vec<TargetStatus>,
    /// The pods that mount any of them, if any do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<MountingPods>,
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
