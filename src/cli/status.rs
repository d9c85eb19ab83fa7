//! `hallsync status`: all halls side by side, from their ConnectionSyncs.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use chrono::Utc;

use super::{
    overview::{Database, Hall, Overview},
    sites::{self, Remarks, Site, Sites},
    terminal::{is_screen, with_progress},
};
use crate::{
    api::{ConnectionSync, StaleClients, TargetState, TargetStatus, Truth},
    support::{
        clock::Timestamp,
        console::{Exit, Output},
        task::termination,
    },
};

/// A verdict expires with no event, so a watch alone would not do.
const REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    sites: Sites,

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
        let remarks = Remarks { errors: unusable.errors.clone(), notes: Vec::new() };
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

/// Redraws a screen; anywhere else, appends each change. Ends only when the output fails.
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

async fn overview(options: &Sites, sites: &[Site<'_>], mut remarks: Remarks) -> Overview {
    let objects = sites::syncs(sites, &mut remarks).await;
    if objects.is_empty() && remarks.errors.is_empty() {
        remarks.errors.push("found no ConnectionSync; `hallsync check` needs none".to_owned());
    }
    let mut by_database = BTreeMap::<String, Vec<_>>::new();
    for (site, sync) in objects {
        by_database
            .entry(sync.spec.database.clone())
            .or_default()
            .push((sites[site].context, sync));
    }
    let now = Utc::now();
    let databases =
        by_database.into_iter().map(|(name, syncs)| database(name, &syncs, options, now));
    Overview::new(databases.collect(), remarks)
}

fn database(
    name: String,
    syncs: &[(Option<&str>, ConnectionSync)],
    sites: &Sites,
    now: Timestamp,
) -> Database {
    let halls = syncs.iter().map(|(context, sync)| {
        let hall = Hall::new(sync, *context, now);
        let mut hall = match &sync.spec.unreadable {
            Some(why) => explain_unreadable(hall, why),
            None => explain_silence(hall),
        };
        hall.commands = hall.commands.iter().map(|command| sites.aim(*context, command)).collect();
        hall
    });
    let mut database = Database::new(name, halls.collect());
    let statuses = syncs.iter().filter_map(|(_, sync)| sync.status.as_ref());
    let current = statuses.filter(|status| status.verdict_at(now) != (Truth::Unknown, "Expired"));
    let freshest =
        current.clone().max_by_key(|status| (!status.members.is_empty(), status.verified_at));
    database.members = freshest.map(|status| status.members.clone()).unwrap_or_default();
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

fn explain_unreadable(hall: Hall, why: &str) -> Hall {
    Hall {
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

/// A controller that is not running cannot say so itself, nor withdraw what it last said.
fn explain_silence(hall: Hall) -> Hall {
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
    Hall {
        problem: Some(problem),
        advice: Some(format!("see whether a controller runs for hall {}", hall.label)),
        commands: vec!["kubectl get pods -A -l app.kubernetes.io/name=hallsync".to_owned()],
        targets: hall.targets.iter().map(unknown).collect(),
        pods: None,
        subscribers: None,
        failed_ways: Vec::new(),
        warnings: Vec::new(),
        ..hall
    }
}
