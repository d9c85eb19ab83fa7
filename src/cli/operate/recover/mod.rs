//! `hallsync recover`: prints the steps that restore a database after every coordinator has changed
//! its address. It only reads.

mod addresses;
mod clients;
mod plan;
mod steps;

use anstyle::Style;
use chrono::Utc;
use futures::future::join_all;
use serde::Serialize;

use super::halls::{Chosen, ChosenHall, DatabaseArguments, Purpose, SeenHalls, is_silent};
use crate::{
    api::{Truth, verdict_of},
    cli::{
        sites::{Remarks, explain},
        terminal::{Page, plain, with_progress},
    },
    support::{
        console::{Exit, Output, print, print_json},
        text::{shell_word, some_of},
    },
};
use addresses::PodAddresses;
use clients::CutOffClient;
use plan::{Move, RecoveryPlan};
use steps::RecoveryStep;

/// The JSON, version 1: only ever add to it.
#[derive(Serialize)]
struct Recovery<'a> {
    version: u32,
    database: &'a str,
    #[serde(flatten)]
    plan: Option<RecoveryPlan>,
    steps: Vec<RecoveryStep>,
    clients: Vec<CutOffClient>,
    #[serde(flatten)]
    remarks: Remarks,
}

pub async fn run(selection: DatabaseArguments) -> anyhow::Result<Exit> {
    // It writes nothing itself, but the commands that it prints restart every server.
    let Chosen { halls, seen, mut remarks, refusal } = selection.find(Purpose::Change).await;
    let (plan, steps, clients, exit) = match prepare(&halls, &seen, &selection, &mut remarks).await
    {
        Ok((plan, steps, clients)) => (Some(plan), steps, clients, Exit::Fine),
        Err(exit) => (None, Vec::new(), Vec::new(), refusal.unwrap_or(exit)),
    };
    let recovery =
        Recovery { version: 1, database: &selection.database, plan, steps, clients, remarks };
    match selection.output {
        Output::Json => print_json(&recovery)?,
        Output::Text => print(&recovery.page().into_text())?,
    }
    recovery.remarks.complain();
    Ok(exit)
}

/// Works out the plan and its steps. On failure it adds the reason to `remarks`.
async fn prepare(
    halls: &[ChosenHall<'_>],
    seen: &SeenHalls,
    selection: &DatabaseArguments,
    remarks: &mut Remarks,
) -> Result<(RecoveryPlan, Vec<RecoveryStep>, Vec<CutOffClient>), Exit> {
    let mut refuse = |exit, why: String| {
        remarks.errors.push(why);
        Err(exit)
    };
    if halls.iter().any(|hall| hall.sync.spec.source.cluster().is_none()) {
        return refuse(
            Exit::Wrong,
            "only a database of FoundationDBClusters can be recovered".into(),
        );
    }
    if let Some(hall) = halls.iter().find(|it| verdict_of(&it.sync, Utc::now()).0 != Truth::Unknown)
    {
        return refuse(
            Exit::Wrong,
            format!("a database answers hall {}, so there is nothing to recover", hall.name()),
        );
    }
    if !halls.is_empty() && halls.iter().all(|hall| is_silent(&hall.sync)) {
        return refuse(
            Exit::Unverified,
            "no controller reports, so the database may well be answering".into(),
        );
    }

    // Every hall must be found: a server left with the old string could not rejoin the database.
    remarks.errors.extend(seen.missing_from(halls));
    let mut pods_by_hall = Vec::new();
    let taken =
        with_progress("Reading the pods", join_all(halls.iter().map(PodAddresses::take))).await;
    for (hall, hall_pods) in halls.iter().zip(taken) {
        match hall_pods {
            Ok(hall_pods) => pods_by_hall.push(hall_pods),
            Err(error) => remarks.errors.push(format!("hall {}: {}", hall.name(), explain(&error))),
        }
    }
    if !remarks.errors.is_empty() {
        return Err(Exit::Unverified);
    }

    let pods: Vec<_> = pods_by_hall.iter().filter_map(PodAddresses::pods).collect();
    let plan = plan::plan(&pods).map_err(|why| {
        remarks.errors.push(why);
        Exit::Wrong
    })?;
    remarks.notes.extend(plan.coordinators.iter().filter(|it| it.to.is_none()).map(|it| {
        format!("{} cannot be mapped. The halls stay Held until you replace it with fdbcli's `coordinators`", it.from)
    }));
    let all = pods_by_hall.iter().flat_map(|hall_pods| &hall_pods.addresses);
    let late = some_of(all.filter(|(_, addresses)| addresses.is_empty()).map(|(pod, _)| pod), 20);
    if !late.is_empty() {
        remarks.notes.push(format!(
            "not running, and so left out: {late}. Restart each likewise once it runs"
        ));
    }
    let steps = steps::to(&plan, &pods_by_hall, selection);
    let searching = clients::find(&pods_by_hall, &selection.sites, remarks);
    Ok((plan, steps, with_progress("Looking for clients", searching).await))
}

impl Recovery<'_> {
    fn page(&self) -> Page {
        let (mut page, bold) = (Page::for_stdout(), Style::new().bold());
        let Some(plan) = &self.plan else { return page };
        page.styled(&format!("Database {}: nothing has been changed", self.database), bold);
        page.line(&format!("  Its new string is  {}", plan.connection_string));
        let row = |Move { from, to, hall, pod }: &Move| {
            [hall.as_ref(), pod.as_ref(), Some(from), to.as_ref()]
                .map(|it| plain(it.cloned().unwrap_or_default()))
        };
        page.table(["HALL", "POD", "WAS", "IS"], plan.coordinators.iter().map(row));
        page.gap();
        page.line("Paste all of this into one shell. It stops at the first command that fails.");
        // Titles are echoed, since an interactive zsh would take a comment for a command.
        let mut lines = (1..)
            .zip(&self.steps)
            .flat_map(|(number, step)| {
                let title = format!("echo {}", shell_word(&format!("{number}. {}", step.purpose)));
                [(title, bold)]
                    .into_iter()
                    .chain(step.commands.iter().map(|it| (it.clone(), Style::new())))
            })
            .peekable();
        page.gap();
        while let Some((line, style)) = lines.next() {
            page.styled(
                &format!("    {line}{}", if lines.peek().is_some() { " &&" } else { "" }),
                style,
            );
        }
        if !self.clients.is_empty() {
            page.gap();
            page.line("Afterwards these clients must be restarted, since they never read their copy again:");
        }
        let row = |it: &CutOffClient| {
            let how = it.taken_by.map_or("a literal in its spec".to_owned(), |how| how.to_string());
            let command = it.command.clone().unwrap_or_else(|| "have its owner edit that".into());
            [it.workload.clone(), how, command].map(plain)
        };
        page.table(["WORKLOAD", "TOOK THE STRING BY", "TO MEND IT"], self.clients.iter().map(row));
        page
    }
}
