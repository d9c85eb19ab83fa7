//! Finding every hall of one database, and no hall of another.

use std::collections::BTreeSet;

use chrono::Utc;

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, HallStatus, verdict_of},
    cli::{
        namesakes::{Namesakes, object_of},
        sites::{self, Remarks, Site, SiteFlags},
        terminal::with_progress,
    },
    support::{
        console::{Exit, Output},
        text::{printable, shell_word, some_of},
    },
};

const MAX_CHOICES: usize = 20;

#[derive(clap::Args)]
pub struct DatabaseArguments {
    /// The database, as spec.database names it
    pub database: String,

    #[command(flatten)]
    pub sites: SiteFlags,

    /// If several databases have that name, choose the one that has this ConnectionSync
    #[arg(long, value_name = "NS/NAME")]
    object: Option<String>,

    /// How to print the result
    #[arg(short, long, default_value = "text")]
    pub output: Output,
}

/// What a command does with the halls, and so how sure it must be that they are one database's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Change,
}

pub struct ChosenHall<'a> {
    pub site: Site<'a>,
    pub sync: ConnectionSync,
}

/// The outcome of looking for a database.
#[derive(Default)]
pub struct Chosen<'a> {
    /// In order of their names. With none, `remarks` has an error.
    pub halls: Vec<ChosenHall<'a>>,
    pub seen: SeenHalls,
    pub remarks: Remarks,
    /// If set, the command must stop with this exit code.
    pub refusal: Option<Exit>,
}

/// The hall name and `namespace/name` of every ConnectionSync found with the database's name,
/// including those of other databases with that name.
#[derive(Default)]
pub struct SeenHalls(Vec<(String, String)>);

impl DatabaseArguments {
    pub async fn find(&self, purpose: Purpose) -> Chosen<'_> {
        let mut remarks = Remarks::default();
        let sites = self.sites.connect(&mut remarks).await;
        let mut all =
            with_progress("Reading the ConnectionSyncs", sites::syncs(&sites, &mut remarks)).await;
        let names: BTreeSet<_> = all.iter().map(|(_, sync)| sync.spec.database.clone()).collect();
        all.retain(|(_, sync)| sync.spec.database == self.database);
        all.sort_by(|a, b| a.1.spec.hall.cmp(&b.1.spec.hall));
        let wanted = printable(&self.database, 253);
        if all.is_empty() {
            if remarks.errors.is_empty() || !names.is_empty() {
                let known = if names.is_empty() { "none".to_owned() } else { some_of(names, 20) };
                let error = format!("found no database called {wanted}; those found are: {known}");
                remarks.errors.push(error);
            }
            return Chosen { remarks, ..Chosen::default() };
        }

        let mut namesakes =
            Namesakes::new(all.iter().map(|(site, sync)| (sites[*site].context, sync)).collect());
        // A change must not reach halls that were grouped by name alone, unless the user named
        // their namespaces with `-n`.
        if purpose == Purpose::Change && self.sites.namespaces.is_empty() {
            namesakes.presume_nothing();
        }
        let mut matching = namesakes.groups.iter().filter(|group| {
            let has = |object| namesakes.members(group).any(|(_, sync)| object_of(sync) == object);
            self.object.as_deref().is_none_or(has)
        });
        let (Some(group), None) = (matching.next(), matching.next()) else {
            remarks.errors.extend(self.choices(&namesakes));
            return Chosen { remarks, refusal: Some(Exit::Usage), ..Chosen::default() };
        };
        let hall = |&index: &usize| {
            let (site, sync) = &all[index];
            ChosenHall { site: sites[*site].clone(), sync: sync.clone() }
        };
        let seen = all.iter().map(|(_, sync)| (sync.spec.hall.clone(), object_of(sync))).collect();
        let halls = group.halls.iter().map(hall).collect();
        Chosen { halls, seen: SeenHalls(seen), remarks, refusal: None }
    }

    fn choices(&self, namesakes: &Namesakes<'_>) -> Vec<String> {
        let (name, groups) = (printable(&self.database, 253), &namesakes.groups);
        let problem = match &self.object {
            Some(_) => format!("--object does not choose one database called {name}"),
            None if groups.iter().all(|group| namesakes.identity(group).is_some()) => {
                format!("{} databases are called {name}", groups.len())
            }
            None => format!(
                "the halls called {name} may be of several databases (if they are of one, name \
                 all their namespaces with -n)"
            ),
        };
        let choices = groups.iter().take(MAX_CHOICES);
        let choices = choices.map(|group| format!("choose one with {}", namesakes.describe(group)));
        [format!("{problem}, so nothing was done")].into_iter().chain(choices).collect()
    }

    /// The arguments with which another command of hallsync's chooses the same database.
    pub fn arguments(&self) -> String {
        let object = self.object.as_ref().map(|it| format!(" --object {}", shell_word(it)));
        let (database, sites) = (shell_word(&self.database), self.sites.flags());
        format!("{database}{sites}{}", object.unwrap_or_default())
    }
}

impl ChosenHall<'_> {
    pub fn name(&self) -> &str {
        &self.sync.spec.hall
    }
}

impl SeenHalls {
    /// An error for each hall that is listed in one of the `witnesses` but was not found.
    pub fn lacks<'a>(
        &self,
        witnesses: impl Iterator<Item = &'a ConnectionSyncStatus>,
    ) -> BTreeSet<String> {
        // Ignore the cluster prefix: a controller's names for other clusters are not the user's
        // contexts.
        let is_seen =
            |it: &HallStatus| self.0.contains(&(it.hall.clone(), it.location().1.to_owned()));
        let witnesses: Vec<_> = witnesses.collect();
        // Unless the user's contexts found more halls than the witness knows of.
        let alone = witnesses.iter().filter(|status| self.0.len() <= status.halls.len() + 1);
        let unread = alone.flat_map(|status| status.unread_peers()).map(|peer| {
            format!(
                "the linked cluster {} cannot be read, and may have a hall; add its --context",
                peer.name
            )
        });
        let unseen = witnesses.iter().flat_map(|status| {
            // Halls in different clusters may have the same names, and then only their number tells.
            let hides_one = status.halls.len() >= self.0.len() && status.halls.iter().all(is_seen);
            status
                .halls
                .iter()
                .filter(move |it| !is_seen(it) || (hides_one && it.location().0.is_some()))
        });
        let error = |it: &HallStatus| {
            format!(
                "hall {} ({}) was not reached, since this command did not look there; add its -n or --context",
                it.hall, it.object
            )
        };
        unseen.map(error).chain(unread).collect()
    }

    /// Like [`Self::lacks`], using the statuses of the halls that are not silent.
    pub fn missing_from(&self, halls: &[ChosenHall<'_>]) -> BTreeSet<String> {
        let live = halls.iter().map(|hall| &hall.sync).filter(|sync| !is_silent(sync));
        self.lacks(live.filter_map(|sync| sync.status.as_ref()))
    }
}

/// Whether no controller has a current verdict on `sync`. This relies on the local clock, so use it
/// only in commands that cannot send a request and wait for the echo.
pub fn is_silent(sync: &ConnectionSync) -> bool {
    matches!(verdict_of(sync, Utc::now()), (_, "Expired" | "Pending" | "Unreadable"))
}
