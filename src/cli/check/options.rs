//! The flags of `check`.

use std::path::PathBuf;

use super::target::TargetFlag;
use crate::{
    cli::sites::SiteFlags,
    source::{etcd::CredentialFlags, foundationdb::ClientFlags},
    support::console::Output,
    value::{Basis, Endpoint, Format},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) sites: SiteFlags,

    /// Read a saved `kubectl get fdb,cm -o yaml` (- is standard input) and dial nothing; repeatable
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with_all = ["contexts", "kubeconfig", "etcd_endpoints", "seeds", "targets"])]
    pub(super) from_file: Vec<PathBuf>,

    /// Audit the FoundationDB database that this string leads to, in place of FoundationDBClusters; repeatable
    #[arg(long = "seed", value_name = "STRING", value_parser = seed, conflicts_with = "etcd_endpoints")]
    pub(super) seeds: Vec<String>,

    /// Ask through fdbcli in one of the database's own pods, with kubectl exec
    #[arg(long, conflicts_with_all = ["from_file", "seeds", "etcd_endpoints"])]
    pub(super) exec: bool,

    /// Audit this copy, and search for no other; repeatable. Without KEY it is cluster-file, or for etcd the whole ConfigMap, as member IDs and IPs
    #[arg(long = "target", value_name = "[secret/][NS/]NAME[:KEY]")]
    pub(super) targets: Vec<TargetFlag>,

    /// Print a command that overwrites a --target even if nothing proves that it is this database's
    #[arg(long, requires = "targets")]
    adopt: bool,

    /// Do not ask FoundationDB for clients with a stale cluster file, which is slow on a large database
    #[arg(long)]
    pub(super) no_client_scan: bool,

    #[command(flatten)]
    pub(super) clients: ClientFlags,

    /// How to print the result
    #[arg(short, long, default_value = "text")]
    pub(super) output: Output,

    #[command(flatten, next_help_heading = "etcd")]
    pub(super) etcd: EtcdFlags,
}

#[derive(clap::Args)]
#[group(id = "etcd")]
pub struct EtcdFlags {
    /// Audit the lists of this etcd cluster in ConfigMaps, in place of FoundationDBClusters
    #[arg(long, value_delimiter = ',', value_name = "URLS")]
    pub etcd_endpoints: Vec<Endpoint>,

    /// Expect learners in the lists
    #[arg(long, requires = "etcd_endpoints")]
    pub etcd_include_learners: bool,

    #[command(flatten)]
    pub credentials: CredentialFlags,
}

impl Options {
    pub(super) fn basis(&self) -> Basis {
        if self.adopt { Basis::Adopt } else { Basis::Evidence }
    }
}

fn seed(text: &str) -> Result<String, String> {
    Format::ClusterFile.parse(text).map(|parsed| parsed.canonical).map_err(|error| error.quoting())
}
