//! The names of annotations.

/// On a pod: what its cluster file holds.
pub const CONNECTION_STRING: &str = "hallsync.dev/connection-string";
/// On a pod, in place of the above: why its cluster file cannot be read.
pub const FILE_PROBLEM: &str = "hallsync.dev/file-problem";
/// On a pod: the prefix of one annotation for each monitored file. The two above have room for only
/// one file, and repeat the one of these that sorts first.
pub const FILE_REPORT_PREFIX: &str = "hallsync.dev/file-report.";
/// On a pod: set by fdb-kubernetes-monitor when the cluster file changes.
pub const UPSTREAM_FILE_CHANGE: &str = "foundationdb.org/cluster-file-change";
/// On a database pod: set by the operator once the pod has its ConfigMap's contents.
pub const UPSTREAM_APPLIED: &str = "foundationdb.org/last-applied-config-map";
/// On a database pod whose address is a Service's: that address, as it was when the pod was made.
pub const UPSTREAM_PUBLIC_IP: &str = "foundationdb.org/public-ip";
/// On the operator's ConfigMap, to wake the operator; on a pod, to wake its kubelet.
pub const REPAIRED_AT: &str = "hallsync.dev/repaired-at";
/// On a ConfigMap: what each key held before its last repair.
pub const REPLACED: &str = "hallsync.dev/replaced";
/// On a ConfigMap: what each key held before `adopt` replaced it. Routine repairs leave this alone.
pub const ADOPTED: &str = "hallsync.dev/adopted";
/// On a ConfigMap or a Secret: when each key's last repairs were, and hashes of the addresses that
/// they replaced. That tells what a pod which started earlier has taken.
pub const REPAIRS: &str = "hallsync.dev/repairs";
/// On a workload's Lease: the last eviction of one of its pods.
pub const LAST_EVICTION: &str = "hallsync.dev/last-eviction";
/// On a ConnectionSync: `hallsync accept` sets a new random word, so that accepting the ID which
/// `spec.identity` already holds is still a change.
pub const ACCEPTED: &str = "hallsync.dev/accepted";
/// On a target that controllers share without seeing each other: whose each key is.
pub const KEPT_FOR: &str = "hallsync.dev/kept-for";
/// On a ConnectionSync: any change starts a reconcile.
pub const CHECK_NOW: &str = "hallsync.dev/check-now";
/// On a ConnectionSync: like [`CHECK_NOW`], but it vouches for nothing, and status echoes it.
pub const VERIFY: &str = "hallsync.dev/verify";
/// On a ConnectionSync: write no copy and touch no pod. Its value is the reason.
pub const PAUSED: &str = "hallsync.dev/paused";
/// On the CRD: the version of hallsync that it comes from.
pub const VERSION: &str = "hallsync.dev/version";
/// On a subscriber: the key that holds its copy.
pub const KEY: &str = "hallsync.dev/key";
/// On a target, pod or ConnectionSync: the namespaces that may use it, separated by commas.
pub const ALLOW_FROM: &str = "hallsync.dev/allow-from";

/// Whether hallsync has any use for it.
pub fn is_read(key: &str) -> bool {
    key.starts_with("hallsync.dev/")
        || [UPSTREAM_FILE_CHANGE, UPSTREAM_APPLIED, UPSTREAM_PUBLIC_IP].contains(&key)
}

/// The namespaces in a value of [`ALLOW_FROM`].
pub fn allowed(allow_from: Option<&str>) -> impl Iterator<Item = &str> {
    allow_from.unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
}

pub fn allows(allow_from: Option<&str>, namespace: &str) -> bool {
    allowed(allow_from).any(|allowed| allowed == namespace)
}
