//! The controller's flags.

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf, time::Duration};

use crate::{
    api::Mode,
    source::{
        Periods,
        foundationdb::{ClientFlags, OwnCertificate},
    },
    support::text::kubernetes_name,
};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags")]
pub struct Options {
    /// Serve only the ConnectionSyncs of this hall [default: all halls]
    #[arg(long, env = "HALLSYNC_HALL", value_name = "NAME")]
    pub hall: Option<String>,

    /// Serve this namespace; repeatable [default: all namespaces]
    #[arg(short, long = "namespace", env = "HALLSYNC_NAMESPACE", value_delimiter = ',', value_name = "NS", value_parser = kubernetes_name)]
    pub namespaces: Vec<String>,

    /// Serve /metrics, /livez and /readyz here [default: nowhere]
    #[arg(long, env = "HALLSYNC_LISTEN", value_name = "ADDR", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,

    /// The kubeconfig context to use
    #[arg(long, env = "HALLSYNC_CONTEXT")]
    pub context: Option<String>,

    /// Also read the other halls in this namespace, and trust the addresses they report; repeatable
    #[arg(long = "peer-namespace", env = "HALLSYNC_PEER_NAMESPACE", value_delimiter = ',', value_name = "NS", value_parser = kubernetes_name)]
    pub peer_namespaces: Vec<String>,

    /// Also read the other halls in this Kubernetes cluster; repeatable
    #[arg(
        long = "peer-kubeconfig",
        env = "HALLSYNC_PEER_KUBECONFIG",
        value_delimiter = ',',
        value_name = "FILE"
    )]
    pub peer_kubeconfigs: Vec<PathBuf>,

    /// Also read the halls of each kubeconfig in this directory, as `hallsync link` makes them
    #[arg(long, env = "HALLSYNC_PEER_DIRECTORY", value_name = "DIR")]
    pub peer_directory: Option<PathBuf>,

    /// Keep a ConnectionSync for each FoundationDBCluster
    #[arg(long, env = "HALLSYNC_DISCOVER")]
    pub discover: bool,

    /// Discover only the FoundationDBClusters that match this label selector
    #[arg(long, env = "HALLSYNC_DISCOVER_SELECTOR", value_name = "SELECTOR")]
    pub discover_selector: Option<String>,

    /// The mode of discovered ConnectionSyncs
    #[arg(
        long,
        env = "HALLSYNC_DISCOVER_MODE",
        default_value = "Observe",
        ignore_case = true,
        value_name = "MODE"
    )]
    pub discover_mode: Mode,

    /// Work only while holding the hall's Lease, so that a second replica stands by
    #[arg(long, env = "HALLSYNC_LEADER_ELECT")]
    pub leader_elect: bool,

    /// The Lease's name [default: hallsync-<hall>]
    #[arg(long, env = "HALLSYNC_LEASE_NAME", value_name = "NAME", value_parser = kubernetes_name)]
    pub lease_name: Option<String>,

    /// The Lease's namespace [default: the first served, else the controller's own]
    #[arg(long, env = "HALLSYNC_LEASE_NAMESPACE", value_name = "NS", value_parser = kubernetes_name)]
    pub lease_namespace: Option<String>,

    /// The longest that a hall stays without a leader after one dies
    #[arg(long, env = "HALLSYNC_LEASE_DURATION", default_value = "15s", value_parser = lease_duration)]
    pub lease_duration: Duration,

    /// When a copy changes, annotate the pods that mount it, so that their kubelets refresh it at once
    #[arg(
        long,
        env = "HALLSYNC_REFRESH_MOUNTS",
        value_name = "BOOL",
        action = clap::ArgAction::Set,
        num_args = 0..=1,
        require_equals = true,
        default_value = "true",
        default_missing_value = "true"
    )]
    pub refresh_mounts: bool,

    /// Evict pods that are at risk and have the label hallsync.dev/restart=when-needed
    #[arg(long, env = "HALLSYNC_RESTART_PODS")]
    pub restart_pods: bool,

    #[command(flatten)]
    pub clients: ClientFlags,

    #[command(flatten)]
    pub own_certificate: OwnCertificate,

    #[command(flatten)]
    pub periods: Periods,
}

impl Options {
    pub(super) fn serves(&self, hall: &str) -> bool {
        self.hall.as_deref().is_none_or(|own| own == hall)
    }

    /// `None` stands for every namespace.
    pub(super) fn served_namespaces(&self) -> Vec<Option<&str>> {
        or_all(self.namespaces.iter())
    }

    pub(super) fn served_and_peer_namespaces(&self) -> Vec<Option<&str>> {
        or_all(self.namespaces.iter().chain(&self.peer_namespaces))
    }
}

fn or_all<'a>(namespaces: impl Iterator<Item = &'a String>) -> Vec<Option<&'a str>> {
    let distinct: BTreeSet<_> = namespaces.map(|name| Some(name.as_str())).collect();
    if distinct.is_empty() { vec![None] } else { distinct.into_iter().collect() }
}

/// Also takes `:8080`, as other controllers do.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let address = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.replace("localhost:", "127.0.0.1:")
    };
    address.parse().map_err(|_| "expected IP:PORT or :PORT".to_owned())
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_secs(3)..=Duration::from_hours(1);
    allowed
        .contains(&duration)
        .then_some(duration)
        .ok_or_else(|| "expected between 3s and 1h".to_owned())
}
