//! `hallsync recover`: the way back after every coordinator has changed its address. It only reads.

mod plan;
mod steps;
mod survey;

use anstyle::Style;
use chrono::Utc;
use futures::future::join_all;
use serde::Serialize;

use super::halls::{Hall, Selection, is_silent, missing_from};
use crate::{
    api::{Truth, verdict_of},
    cli::{
        sites::{Remarks, as_yours},
        terminal::{Page, plain, with_progress},
    },
    support::{
        console::{Exit, Output, print, print_json},
        text::some_of,
    },
};
use plan::{Move, Plan};
use steps::Step;
use survey::Survey;

/// The JSON, version 1: only ever add to it.
#[derive(Serialize)]
struct Recovery<'a> {
    version: u32,
    database: &'a str,
    #[serde(flatten)]
    plan: Option<Plan>,
    steps: Vec<Step>,
    #[serde(flatten)]
    remarks: Remarks,
}

pub async fn run(selection: Selection) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let halls = selection.find(&mut remarks).await;
    let (plan, steps, exit) = match prepare(&halls, &selection, &mut remarks).await {
        Ok((plan, steps)) => (Some(plan), steps, Exit::Fine),
        Err(exit) => (None, Vec::new(), exit),
    };
    let recovery = Recovery { version: 1, database: &selection.database, plan, steps, remarks };
    match selection.output {
        Output::Json => print_json(&recovery)?,
        Output::Text => print(&recovery.page().into_text())?,
    }
    recovery.remarks.complain();
    Ok(exit)
}

/// Without a plan, `remarks` says why.
async fn prepare(
    halls: &[Hall<'_>],
    selection: &Selection,
    remarks: &mut Remarks,
) -> Result<(Plan, Vec<Step>), Exit> {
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

    // A server that keeps the old string would be lost to the database.
    remarks.errors.extend(missing_from(halls));
    let mut surveys = Vec::new();
    let taken = with_progress("Reading the pods", join_all(halls.iter().map(Survey::take))).await;
    for (hall, survey) in halls.iter().zip(taken) {
        match survey {
            Ok(survey) => surveys.push(survey),
            Err(error) => remarks.errors.push(format!(
                "hall {}: {}",
                hall.name(),
                as_yours(&error.to_string())
            )),
        }
    }
    if !remarks.errors.is_empty() {
        return Err(Exit::Unverified);
    }

    let pods: Vec<_> = surveys.iter().filter_map(Survey::pods).collect();
    let plan = plan::plan(&pods).map_err(|why| {
        remarks.errors.push(why);
        Exit::Wrong
    })?;
    remarks.notes.extend(plan.coordinators.iter().filter(|it| it.to.is_none()).map(|it| {
        format!("{} cannot be mapped. The halls stay Held until you replace it with fdbcli's `coordinators`", it.from)
    }));
    let all = surveys.iter().flat_map(|survey| &survey.addresses);
    let late = some_of(all.filter(|(_, addresses)| addresses.is_empty()).map(|(pod, _)| pod), 20);
    if !late.is_empty() {
        remarks.notes.push(format!(
            "not running, and so left out: {late}. Restart each likewise once it runs"
        ));
    }
    let steps = steps::to(&plan.connection_string, &surveys, selection);
    Ok((plan, steps))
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
        for (number, step) in (1..).zip(&self.steps) {
            page.gap();
            page.line(&format!("{number}. {}", step.purpose));
            step.commands.iter().for_each(|command| page.styled(&format!("    {command}"), bold));
        }
        page
    }
}
