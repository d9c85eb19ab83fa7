//! Finding every hall of one database.

use std::collections::BTreeSet;

use chrono::Utc;

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, HallStatus, verdict_of},
    cli::{
        sites::{self, Remarks, Site, Sites},
        terminal::with_progress,
    },
    support::{
        console::Output,
        text::{printable, some_of},
    },
};

#[derive(clap::Args)]
pub struct Selection {
    /// The database, as spec.database names it
    pub database: String,

    #[command(flatten)]
    pub sites: Sites,

    /// How to print the result
    #[arg(short, long, default_value = "text")]
    pub output: Output,
}

pub struct Hall<'a> {
    pub site: Site<'a>,
    pub sync: ConnectionSync,
}

impl Selection {
    /// In order of their names. With none, `remarks` has an error.
    pub async fn find(&self, remarks: &mut Remarks) -> Vec<Hall<'_>> {
        let sites = self.sites.connect(remarks).await;
        let mut all =
            with_progress("Reading the ConnectionSyncs", sites::syncs(&sites, remarks)).await;
        let names: BTreeSet<_> = all.iter().map(|(_, sync)| sync.spec.database.clone()).collect();
        all.retain(|(_, sync)| sync.spec.database == self.database);
        if all.is_empty() && (remarks.errors.is_empty() || !names.is_empty()) {
            let known = if names.is_empty() { "none".to_owned() } else { some_of(names, 20) };
            let wanted = printable(&self.database, 253);
            remarks
                .errors
                .push(format!("found no database called {wanted}; those found are: {known}"));
        }
        all.sort_by(|a, b| a.1.spec.hall.cmp(&b.1.spec.hall));
        all.into_iter().map(|(site, sync)| Hall { site: sites[site].clone(), sync }).collect()
    }
}

impl Hall<'_> {
    pub fn name(&self) -> &str {
        &self.sync.spec.hall
    }
}

/// The halls that `witnesses` know of and that were not found, as errors.
pub fn out_of_sight<'a>(
    found: &[&str],
    witnesses: impl Iterator<Item = &'a ConnectionSyncStatus>,
) -> BTreeSet<String> {
    let unseen = witnesses.flat_map(|it| &it.halls).filter(|it| !found.contains(&&*it.hall));
    let error = |it: &HallStatus| {
        format!("hall {} ({}) was not reached; add its -n or --context", it.hall, it.object)
    };
    unseen.map(error).collect()
}

/// By this machine's clock, so only for a command that cannot ask.
pub fn is_silent(sync: &ConnectionSync) -> bool {
    matches!(verdict_of(sync, Utc::now()), (_, "Expired" | "Pending" | "Unreadable"))
}

/// [`out_of_sight`], as the halls that are not silent know them.
pub fn missing_from(halls: &[Hall<'_>]) -> BTreeSet<String> {
    let live = halls.iter().map(|hall| &hall.sync).filter(|sync| !is_silent(sync));
    let found: Vec<_> = halls.iter().map(Hall::name).collect();
    out_of_sight(&found, live.filter_map(|sync| sync.status.as_ref()))
}
