//! `hallsync status`: all halls side by side, from their ConnectionSyncs.

mod crd;
mod linked;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use chrono::Utc;

use super::{
    namesakes::Namesakes,
    overview::{DatabaseView, HallView, Overview, WorkloadView},
    sites::{self, Remarks, Site, SiteFlags},
    terminal::{is_screen, with_progress},
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, StaleClients, TargetState, TargetStatus, Truth},
    support::{
        clock::Timestamp,
        console::{Exit, Output},
        task::termination,
    },
};

/// How often `--watch` polls. A Kubernetes watch would miss a verdict expiring, which is no event.
const REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    sites: SiteFlags,

    /// Keep running, and show each change
    #[arg(short, long)]
    watch: bool,

    /// How to print the result
    #[arg(short, long, default_value = "text")]
    output: Output,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let mut unusable = Remarks::default();
    let sites = options.sites.connect(&mut unusable).await;
    let look = async || {
        let remarks = Remarks { errors: unusable.errors.clone(), ..Remarks::default() };
        overview(&options.sites, &sites, remarks).await
    };
    let mut latest = with_progress("Reading the ConnectionSyncs", look()).await;
    if !options.watch || sites.is_empty() {
        return latest.print(options.output, Utc::now());
    }
    tokio::select! {
        result = watch(&mut latest, options.output, look) => match result {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
            _ => {}
        },
        () = termination()? => {}
    }
    Ok(latest.exit())
}

/// Redraws the page on a terminal, and otherwise prints each change. Ends only if the output fails.
async fn watch(
    latest: &mut Overview,
    output: Output,
    look: impl AsyncFn() -> Overview,
) -> io::Result<()> {
    let redraws = output == Output::Text && is_screen(&io::stdout());
    loop {
        let frame = if output == Output::Json {
            serde_json::to_string(latest)?
        } else {
            let now = Utc::now();
            let mut page = latest.page(now);
            page.gap();
            latest.remarks.lines().for_each(|remark| page.line(&remark));
            let clear = if redraws { CLEAR_SCREEN } else { "" };
            format!("{clear}{}\n\n{}", now.format("%FT%TZ"), page.into_text().trim_end())
        };
        writeln!(io::stdout(), "{frame}")?;
        loop {
            tokio::time::sleep(REFRESH).await;
            let before = std::mem::replace(latest, look().await);
            if redraws || before != *latest {
                break;
            }
        }
    }
}

async fn overview(options: &SiteFlags, sites: &[Site<'_>], mut remarks: Remarks) -> Overview {
    let objects = sites::syncs(sites, &mut remarks).await;
    if objects.is_empty() && remarks.errors.is_empty() {
        remarks.errors.push("found no ConnectionSync; `hallsync check` needs none, and for etcd takes --etcd-endpoints".to_owned());
    }
    remarks.notes.extend(crd::notes(sites).await);
    let mut by_name = BTreeMap::<&str, Vec<_>>::new();
    for (site, sync) in &objects {
        by_name.entry(&sync.spec.database).or_default().push((sites[*site].context, sync));
    }
    let (mut databases, now) = (Vec::new(), Utc::now());
    for (name, syncs) in by_name {
        let namesakes = Namesakes::new(syncs);
        let pinned = namesakes.groups.iter().filter_map(|group| namesakes.identity(group)).count();
        for group in &namesakes.groups {
            let syncs: Vec<_> = namesakes.members(group).collect();
            let mut database = database(name.to_owned(), &syncs, options, now);
            if pinned > 1 && namesakes.identity(group).is_some() {
                database.note_namesakes(pinned, namesakes.shares_a_namespace(group));
            }
            if namesakes.groups.len() > 1 {
                database.notes.push(format!("Choose this one with {}.", namesakes.describe(group)));
            }
            databases.push(database);
        }
    }
    Overview::new(databases, remarks)
}

fn database(
    name: String,
    syncs: &[(Option<&str>, &ConnectionSync)],
    sites: &SiteFlags,
    now: Timestamp,
) -> DatabaseView {
    let halls = syncs.iter().map(|(context, sync)| {
        let hall = HallView::new(sync, *context, now);
        let mut hall = match &sync.spec.unreadable {
            Some(why) => explain_unreadable(hall, why),
            None => explain_silence(hall),
        };
        hall.commands = hall
            .commands
            .iter()
            .map(|command| sites.with_cluster_flags(*context, command))
            .collect();
        hall
    });
    let mut halls: Vec<_> = halls.collect();
    halls.extend(linked::halls(syncs, now));
    let workloads = halls.iter().flat_map(|hall| {
        let named = hall.clients.iter().flat_map(|clients| clients.workloads.clone());
        named.map(|status| WorkloadView::new(status, hall.context.as_deref(), sites))
    });
    let workloads = workloads.collect();
    let mut database = DatabaseView::new(name, halls);
    database.set_workloads(workloads);
    let statuses = syncs.iter().filter_map(|(_, sync)| sync.status.as_ref());
    let current = statuses.filter(|status| status.verdict_at(now) != (Truth::Unknown, "Expired"));
    // Believe the hall that reaches the most members, since another may be cut off from them.
    let live = |status: &ConnectionSyncStatus| status.members.iter().filter(|it| it.live).count();
    let best = current
        .clone()
        .max_by_key(|it| (it.is_answered() && !it.members.is_empty(), live(it), it.members.len()));
    database.set_members(best.map(|status| status.members.clone()).unwrap_or_default());
    database.stale_clients =
        current.filter_map(|status| status.stale_clients.clone()).reduce(merge);
    database
}

/// Every hall hears of the same clients, but each can name only the pods that it may see.
fn merge(mut ours: StaleClients, theirs: StaleClients) -> StaleClients {
    for client in theirs.clients {
        match ours.clients.iter_mut().find(|known| known.address == client.address) {
            Some(known) if known.pod.is_none() => *known = client,
            Some(_) => {}
            None => ours.clients.push(client),
        }
    }
    StaleClients { count: ours.count.max(theirs.count), ..ours }
}

fn explain_unreadable(hall: HallView, why: &str) -> HallView {
    HallView {
        mode: None,
        problem: Some(format!(
            "The ConnectionSync {}/{} is unreadable: {why}",
            hall.namespace, hall.name
        )),
        advice: Some("use the version of hallsync that it was written for, or edit it".to_owned()),
        commands: vec![format!("kubectl -n {} edit connectionsync {}", hall.namespace, hall.name)],
        ..hall
    }
}

/// For a hall whose verdict is missing or expired, says that no controller reports, and hides the
/// outdated details. A stopped controller cannot do that itself.
fn explain_silence(hall: HallView) -> HallView {
    let problem = match (hall.reason.as_str(), hall.valid_until) {
        ("Expired", Some(until)) => {
            format!(
                "Its verdict expired at {}, and no controller has renewed it",
                until.format("%FT%TZ")
            )
        }
        ("Expired" | "Pending", _) => "No controller has reported on it yet".to_owned(),
        _ => return hall,
    };
    let unknown = |row: &TargetStatus| TargetStatus {
        name: row.name.clone(),
        state: TargetState::Unknown,
        since: hall.valid_until,
        ..TargetStatus::default()
    };
    HallView {
        problem: Some(problem),
        advice: Some(format!("see whether a controller runs for hall {}", hall.label)),
        commands: vec!["kubectl get pods -A -l app.kubernetes.io/name=hallsync".to_owned()],
        targets: hall.targets.iter().map(unknown).collect(),
        pods: None,
        clients: None,
        subscribers: None,
        subscribers_behind: 0,
        failed_ways: Vec::new(),
        warnings: Vec::new(),
        ..hall
    }
}
