//! `hallsync check`: a read-only audit with nothing installed.
//!
//! Every copy is read first, into a [`Subject`] for each hall. Then the controller's own pass
//! judges each subject, so there is no second opinion on what is stale, and the commands that are
//! suggested obey the repair rule: their resourceVersions are older than the database's answer.

mod audit;
mod etcd;
mod foundationdb;
mod grouping;
mod mending;
mod saved;
mod subject;

use std::path::PathBuf;

use anyhow::bail;
use chrono::Utc;

use super::{
    overview::Overview,
    sites::{Remarks, Sites},
};
use crate::{
    source::foundationdb::ClientFlags,
    support::{
        console::{Exit, Output, complain},
        task::termination,
    },
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    sites: Sites,

    /// Read a saved `kubectl get fdb,cm -o yaml` (- is standard input) and dial nothing; repeatable
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with_all = ["contexts", "kubeconfig", "etcd_endpoints"])]
    from_file: Vec<PathBuf>,

    /// Do not ask FoundationDB for clients with a stale cluster file, which is slow on a large database
    #[arg(long)]
    no_client_scan: bool,

    #[command(flatten)]
    clients: ClientFlags,

    /// How to print the result
    #[arg(short, long, default_value = "text")]
    output: Output,

    #[command(flatten, next_help_heading = "etcd")]
    etcd: etcd::Options,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let databases = if options.from_file.is_empty() {
        let credentials = match options.etcd.credentials() {
            Ok(credentials) => credentials,
            Err(error) => return Ok(misused(&error)),
        };
        let audit = async {
            match credentials {
                Some(credentials) => etcd::audit(&options, credentials, &mut remarks).await,
                None => foundationdb::audit(&options, &mut remarks).await,
            }
        };
        // Dropping the audit ends its children and removes their files.
        tokio::select! {
            databases = Box::pin(audit) => databases,
            () = termination()? => bail!("interrupted"),
        }
    } else {
        match saved::read(&options.from_file, &options.sites.namespaces) {
            Ok(subjects) => foundationdb::compare(subjects, &options.sites).await,
            Err(error) => return Ok(misused(&error)),
        }
    };
    if databases.is_empty() && remarks.errors.is_empty() {
        remarks.errors.push("found no FoundationDBCluster".to_owned());
    }
    Overview::new(databases, remarks).print(options.output, Utc::now())
}

fn misused(error: &anyhow::Error) -> Exit {
    complain(&format!("error: {error:#}"));
    Exit::Usage
}
