//! The flags of `check`.

use std::path::PathBuf;

use super::etcd;
use crate::{cli::sites::Sites, source::foundationdb::ClientFlags, support::console::Output};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) sites: Sites,

    /// Read a saved `kubectl get fdb,cm -o yaml` (- is standard input) and dial nothing; repeatable
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with_all = ["contexts", "kubeconfig", "etcd_endpoints"])]
    pub(super) from_file: Vec<PathBuf>,

    /// Do not ask FoundationDB for clients with a stale cluster file, which is slow on a large database
    #[arg(long)]
    pub(super) no_client_scan: bool,

    #[command(flatten)]
    pub(super) clients: ClientFlags,

    /// How to print the result
    #[arg(short, long, default_value = "text")]
    pub(super) output: Output,

    #[command(flatten, next_help_heading = "etcd")]
    pub(super) etcd: etcd::Options,
}
