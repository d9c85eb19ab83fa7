//! `hallsync history`: what has happened to a database, as its halls have recorded it.

mod text;
mod timeline;

use chrono::Utc;

use super::halls::{Chosen, DatabaseArguments, Purpose, is_silent};
use crate::support::console::{Exit, Output, print, print_json};
use timeline::{History, incidents, timeline};

pub async fn run(selection: DatabaseArguments) -> anyhow::Result<Exit> {
    let Chosen { halls, seen, mut remarks, refusal } = selection.find(Purpose::Read).await;
    let syncs: Vec<_> = halls.iter().map(|hall| &hall.sync).collect();
    remarks.errors.extend(seen.missing_from(&halls));
    let silent = syncs.iter().filter(|sync| is_silent(sync)).map(|sync| &sync.spec.hall);
    remarks
        .errors
        .extend(silent.map(|it| format!("hall {it} is silent, so its part may end early")));

    let (database, events) = (&selection.database, timeline(&syncs));
    let history =
        History { version: 1, database, events, incidents: incidents(&syncs), remarks: &remarks };
    match selection.output {
        Output::Json => print_json(&history)?,
        Output::Text => print(&text::page(&history, Utc::now()).into_text())?,
    }
    remarks.complain();
    Ok(if remarks.errors.is_empty() { Exit::Fine } else { refusal.unwrap_or(Exit::Unverified) })
}
