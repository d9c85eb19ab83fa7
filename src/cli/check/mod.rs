//! `hallsync check`: a read-only audit with nothing installed.
//!
//! Every copy is read first, into a [`Subject`] for each hall. Then the controller's reconcile
//! judges each subject, so there is no second opinion on what is stale, and the commands that are
//! suggested obey the repair rule: their resourceVersions are older than the database's answer.

mod applications;
mod attribution;
mod audit;
mod commands;
mod etcd;
mod found;
mod foundationdb;
mod grouping;
mod inventory;
mod mending;
mod options;
mod saved;
mod subject;
mod target;

use anyhow::bail;
use chrono::Utc;

pub use options::Options;

use super::{overview::Overview, sites::Remarks};
use crate::support::{
    console::{Exit, complain},
    task::termination,
};

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let databases = if options.from_file.is_empty() {
        let credentials = match options.etcd.credentials() {
            Ok(credentials) => credentials,
            Err(error) => return Ok(misused(&error)),
        };
        let audit = async {
            match credentials {
                Some(credentials) => {
                    etcd::audit(
                        &options.etcd,
                        &options.sites,
                        &options.targets,
                        &options.clients,
                        credentials,
                        &mut remarks,
                    )
                    .await
                }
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
            Ok((subjects, inventory)) => {
                foundationdb::compare(subjects, &inventory, &options.sites, &mut remarks).await
            }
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
