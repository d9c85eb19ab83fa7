//! `hallsync check`: a read-only audit with nothing installed.
//!
//! It reads every copy first, then asks the database, and then calls the same judge as the
//! controller, so the two agree on what is stale. Each patch that it prints is conditional on a
//! resourceVersion read before the database's answer, and so cannot overwrite a newer string.

mod applications;
mod attribution;
mod audit;
mod clients;
mod commands;
mod etcd;
mod etcd_lists;
mod etcd_syncs;
mod found;
mod found_hall;
mod foundationdb;
mod grouping;
mod installed;
mod inventory;
mod judged;
mod options;
mod pods;
mod report;
mod saved;
mod target;

use std::collections::BTreeSet;

use anyhow::bail;
use chrono::Utc;

pub use options::Options;

use super::{
    overview::{DatabaseView, Overview},
    sites::{self, Remarks, no_crd},
};
use crate::{
    kubernetes::Collection,
    support::{
        console::{Exit, complain},
        task::termination,
        text::some_of,
    },
};
use etcd::EtcdCluster;

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let databases = if options.from_file.is_empty() {
        let named_etcd = match EtcdCluster::named_by(&options.etcd) {
            Ok(cluster) => cluster,
            Err(error) => return Ok(misused(&error)),
        };
        if options.targets.is_empty() {
            remarks.narrowed_to.extend(options.sites.namespaces.iter().cloned());
        }
        // On a signal, dropping the audit ends its child processes and removes their files.
        tokio::select! {
            databases = Box::pin(audit(&options, named_etcd, &mut remarks)) => databases,
            () = termination()? => bail!("interrupted"),
        }
    } else {
        match saved::read(&options.from_file, &options.sites.namespaces) {
            Ok((found_halls, inventory)) => {
                foundationdb::compare(found_halls, &inventory, &options.sites, &mut remarks).await
            }
            Err(error) => return Ok(misused(&error)),
        }
    };
    if databases.is_empty() && remarks.errors.is_empty() {
        remarks.errors.push("found no FoundationDBCluster, and no ConnectionSync for etcd. Name a database with --seed or --etcd-endpoints".to_owned());
    }
    Overview::new(databases, remarks).print(options.output, Utc::now())
}

async fn audit(
    options: &Options,
    named_etcd: Option<EtcdCluster>,
    remarks: &mut Remarks,
) -> Vec<DatabaseView> {
    let sites = options.sites.connect(remarks).await;
    if let Some(cluster) = named_etcd {
        return Vec::from_iter(etcd::audit(&cluster, options, &sites, remarks).await);
    }
    let mut databases = foundationdb::audit(options, &sites, remarks).await;
    // These flags are about one database, or about FoundationDB alone.
    let is_narrowed = !options.seeds.is_empty() || options.exec || !options.targets.is_empty();
    let (mut listing, found_foundationdb) = (Remarks::default(), !databases.is_empty());
    let syncs = sites::syncs(&sites, &mut listing).await;
    let names: BTreeSet<_> = syncs
        .iter()
        .filter(|it| it.1.spec.source.etcd.is_some())
        .map(|it| &it.1.spec.database)
        .collect();
    if is_narrowed && found_foundationdb {
        let note =
            || format!("with these flags, no etcd cluster was audited: {}", some_of(&names, 5));
        remarks.notes.extend((!names.is_empty()).then(note));
        return databases;
    }
    // `check` needs no ConnectionSync, so a failure to list them is no error.
    let failures = listing
        .errors
        .iter()
        .filter(|error| sites.iter().all(|site| **error != no_crd(site, Collection::SYNCS)));
    remarks
        .notes
        .extend(failures.map(|error| format!("etcd clusters were not looked for: {error}")));
    let clusters = etcd_syncs::clusters(&syncs, &sites).await;
    if clusters.len() > 1 && !options.targets.is_empty() {
        remarks.errors.push(format!("--target needs one etcd cluster, and there are several: {}. Choose one with --etcd-endpoints", some_of(&names, 5)));
        return databases;
    }
    for cluster in clusters {
        // Where only etcd runs, nobody has installed FoundationDB's CRD.
        remarks
            .errors
            .retain(|error| sites.iter().all(|site| *error != no_crd(site, Collection::CLUSTERS)));
        match cluster {
            Ok(cluster) => databases.extend(etcd::audit(&cluster, options, &sites, remarks).await),
            Err(why) => remarks.errors.push(why),
        }
    }
    databases
}

fn misused(error: &anyhow::Error) -> Exit {
    complain(&format!("error: {error:#}"));
    Exit::Usage
}
