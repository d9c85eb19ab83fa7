//! What a person asks for.

#![expect(dead_code, reason = "KubeSchema's copy of the spec never reads `unreadable`")]

use std::{collections::BTreeMap, time::Duration};

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::ConnectionSyncStatus;
use crate::value::{DatabaseKind, Format, Publishing};

const NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
const NAMESPACE: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const IDENTIFIER: &str = r"^[A-Za-z0-9_][-A-Za-z0-9_.]*$";

/// Keeps one hall's copies of a connection string equal to what the database itself reports.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "hallsync.dev",
    version = "v1alpha1",
    kind = "ConnectionSync",
    shortname = "csync",
    doc = "Keeps one hall's copies of a connection string equal to what the database itself reports.",
    namespaced,
    status = "ConnectionSyncStatus",
    printcolumn = r#"{"name":"Database","type":"string","jsonPath":".spec.database"}"#,
    printcolumn = r#"{"name":"Hall","type":"string","priority":1,"jsonPath":".spec.hall"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".status.mode"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Generation","type":"string","jsonPath":".status.generationID"}"#,
    printcolumn = r#"{"name":"Last Verified","type":"date","priority":1,"jsonPath":".status.verifiedAt"}"#,
    printcolumn = r#"{"name":"Valid Until","type":"string","priority":1,"jsonPath":".status.validUntil"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[x_kube(validation = Rule::new(
    "!has(self.targets) || self.targets.all(t, !has(t.format) || (t.format == 'ClusterFile') == has(self.source.foundationDB))"
).message("a target's format must suit the source: ClusterFile for foundationDB; Endpoints, InitialCluster or MemberMap for etcd"))]
#[serde(rename_all = "camelCase")]
pub struct ConnectionSyncSpec {
    /// The database's name. Give it the same one in every hall.
    #[schemars(length(min = 1, max = 253), regex(pattern = IDENTIFIER))]
    pub database: String,

    /// This hall's name. The controller started with the same --hall serves this object.
    #[schemars(length(min = 1, max = 63), regex(pattern = IDENTIFIER))]
    pub hall: String,

    /// Repair rewrites stale copies. Observe reports them and writes no copy.
    #[serde(default)]
    pub mode: Mode,

    /// How often to check when nothing triggers a check, such as 10s or 1h.
    #[serde(default = "default_interval")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new(
        "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('100ms') && duration(self) <= duration('24h')"
    ).message("interval must be a duration between 100ms and 24h, such as 10s"))]
    pub interval: String,

    /// How long a pod may lag behind the database before it counts as stale.
    #[serde(default = "default_pod_grace_period")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new(
        "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('24h')"
    ).message("podGracePeriod must be a duration of at most 24h, such as 2m"))]
    pub pod_grace_period: String,

    /// Accept the database with this cluster ID, in place of the one pinned in status.identity. If you
    /// set a description and not a cluster ID, any database with that description is accepted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), regex(pattern = r"^[A-Za-z0-9_]*$"))]
    pub identity: String,

    /// The database to ask: exactly one of foundationDB and etcd.
    pub source: SourceSpec,

    /// Applications' copies to keep right, beside those of the FoundationDBCluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub targets: Vec<TargetSpec>,

    /// Pods whose monitors' reports decide Ready, beside the database's own pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub pods: Vec<PodsSpec>,

    /// Keep the ConfigMaps that are labelled hallsync.dev/subscribe: <database>, and that consent.
    /// Without this field nothing subscribes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscribers: Option<SubscribersSpec>,

    /// Why this version cannot read the stored object, of which this is then only a part. It is
    /// set while decoding, and is no field of the CRD.
    #[serde(skip)]
    pub unreadable: Option<String>,
}

fn default_interval() -> String {
    "10s".to_owned()
}

fn default_pod_grace_period() -> String {
    "2m".to_owned()
}

impl ConnectionSyncSpec {
    pub fn new(database: &str, hall: &str, mode: Mode, source: SourceSpec) -> Self {
        Self {
            database: database.to_owned(),
            hall: hall.to_owned(),
            mode,
            interval: default_interval(),
            pod_grace_period: default_pod_grace_period(),
            source,
            ..Self::default()
        }
    }

    pub fn interval(&self) -> Duration {
        bounded_duration(&self.interval, Duration::from_secs(10)).max(Duration::from_millis(100))
    }

    pub fn pod_grace_period(&self) -> Duration {
        bounded_duration(&self.pod_grace_period, Duration::from_mins(2))
    }
}

/// The CRD refuses anything else; the fallback covers a server that did not validate.
fn bounded_duration(text: &str, fallback: Duration) -> Duration {
    humantime::parse_duration(text).unwrap_or(fallback).min(Duration::from_hours(24))
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[value(rename_all = "verbatim")]
pub enum Mode {
    #[default]
    Repair,
    Observe,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.foundationDB) != has(self.etcd)")
    .message("source needs exactly one of foundationDB and etcd"))]
pub struct SourceSpec {
    /// A FoundationDB database.
    #[serde(rename = "foundationDB", skip_serializing_if = "Option::is_none")]
    pub foundation_db: Option<FoundationDbSpec>,

    /// An etcd cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd: Option<EtcdSpec>,
}

impl SourceSpec {
    pub fn for_cluster(name: &str) -> Self {
        let spec =
            FoundationDbSpec { cluster: Some(name.to_owned()), ..FoundationDbSpec::default() };
        Self { foundation_db: Some(spec), etcd: None }
    }

    pub fn kind(&self) -> DatabaseKind {
        if self.etcd.is_some() { DatabaseKind::Etcd } else { DatabaseKind::FoundationDb }
    }

    /// The format in which clients hold the way to this database.
    pub fn format(&self) -> Format {
        self.kind().format()
    }

    pub fn cluster(&self) -> Option<&str> {
        self.foundation_db.as_ref()?.cluster.as_deref()
    }

    pub fn seeds(&self) -> &[String] {
        match (&self.etcd, &self.foundation_db) {
            (Some(etcd), _) => &etcd.endpoints,
            (None, Some(foundation_db)) => &foundation_db.seeds,
            (None, None) => &[],
        }
    }

    pub fn secret_name(&self) -> Option<&str> {
        match &self.etcd {
            Some(etcd) => etcd.secret_name.as_deref(),
            None => self.foundation_db.as_ref()?.secret_name.as_deref(),
        }
    }
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.cluster) || (has(self.seeds) && size(self.seeds) > 0)")
    .message("foundationDB needs a cluster or at least one seed"))]
#[serde(rename_all = "camelCase")]
pub struct FoundationDbSpec {
    /// This hall's FoundationDBCluster. Its status, ConfigMap and pods are covered without being listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = NAME))]
    pub cluster: Option<String>,

    /// More connection strings to reach the database by. They may be old, and are never written anywhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 8192)))]
    #[x_kube(validation = Rule::new("self.all(s, s.matches('^[^@]*:[^@]*@[^@]+:[0-9][^@]*$'))")
        .message("a seed must be a connection string: description:ID@host:port,..."))]
    pub seeds: Vec<String>,

    /// A Secret in this namespace with a certificate, its key and its authority, under any names, and
    /// optionally verify-peers and tls-password. Without it the chart's foundationdb.tls applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = NAME))]
    pub secret_name: Option<String>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdSpec {
    /// Client URLs to reach the cluster by. One live member is enough. A Service or load balancer
    /// that is named here is a front door: a copy that lists it is never stale on that account.
    #[schemars(length(min = 1, max = 16), inner(length(max = 300)))]
    #[x_kube(validation = Rule::new("self.all(e, e.matches('^(?i)(https?://)?[^/ ,]+:[0-9]+/?$'))")
        .message("an endpoint must be one URL with a port, such as https://etcd-0.etcd:2379"))]
    pub endpoints: Vec<String>,

    /// Publish nothing until this many voters have started for the first time. By default, every
    /// voter that the cluster was founded with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 99))]
    pub min_voters: Option<i32>,

    /// Publish learners too. Set it alike in every hall: it is part of the generation ID.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub include_learners: bool,

    /// A Secret in this namespace with any of ca.crt, tls.crt, tls.key, username and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = NAME))]
    pub secret_name: Option<String>,
}

impl EtcdSpec {
    pub fn publishing(&self) -> Publishing {
        let min_voters = self.min_voters.and_then(|count| count.try_into().ok());
        Publishing { min_voters, learners: self.include_learners }
    }
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("has(self.configMap) != has(self.secret)")
        .message("a target needs exactly one of configMap and secret"),
    validation = Rule::new(
        "has(self.format) && self.format == 'MemberMap' ? has(self.configMap) && !has(self.configMap.key) : (!has(self.configMap) || has(self.configMap.key)) && (!has(self.secret) || has(self.secret.key))"
    ).message("a target needs a key, except MemberMap, which fills a whole configMap and takes none")
)]
#[serde(rename_all = "camelCase")]
pub struct TargetSpec {
    /// A ConfigMap. A missing one is created, in this namespace only; a deleted one after 30 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<KeyRef>,

    /// A Secret. It must exist and carry the annotation hallsync.dev/allow-from: <this namespace>.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<KeyRef>,

    /// How the copy is spelled. By default ClusterFile for FoundationDB and Endpoints for etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,

    /// Overwrite a Foreign value: one that shows no evidence of being this database's. It must be a
    /// single line, or one string or list in a longer file. A ConfigMap keeps it in hallsync.dev/adopted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,

    /// What to put between an etcd list's entries where the value does not show it, as when it is
    /// empty or one address in XML. For a list of `<url>` elements it is `</url><url>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub separator: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyRef {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = NAME))]
    pub name: String,

    /// The key that holds the copy. No other key is touched.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub key: Option<String>,

    /// Another namespace. The object there must exist and carry the annotation
    /// hallsync.dev/allow-from: <this namespace>.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = NAMESPACE))]
    pub namespace: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodsSpec {
    /// Which pods, by label.
    pub selector: Selector,

    /// Another namespace. A pod there counts only if it carries hallsync.dev/allow-from, or uses a
    /// listed target that does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = NAMESPACE))]
    pub namespace: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscribersSpec {
    /// The namespaces that may learn the string, by their labels. {} is all of them.
    pub namespace_selector: Selector,
}

/// A Kubernetes label selector.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must all be present with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub match_labels: BTreeMap<String, String>,

    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
    .message("In and NotIn need values; Exists and DoesNotExist take none"))]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    pub operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values: Vec<String>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |rule: &Requirement| {
            let label = labels.get(&rule.key);
            let is_listed = label.is_some_and(|value| rule.values.contains(value));
            match rule.operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => label.is_some(),
                Operator::DoesNotExist => label.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}
