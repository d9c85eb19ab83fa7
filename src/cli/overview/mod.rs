//! What `check` and `status` find. These types are their JSON, version 1: only ever add to them.

mod copy;
mod database;
mod details;
mod headline;
mod text;
mod workloads;

use serde::Serialize;

pub use copy::FoundCopy;
pub use database::{DatabaseView, HallView, WorkloadView};

use super::{sites::Remarks, terminal::Page};
use crate::support::{
    clock::Timestamp,
    console::{Exit, Output, print, print_json},
};
use database::OverallVerdict;

#[derive(PartialEq, Serialize)]
pub struct Overview {
    version: u32,
    verdict: OverallVerdict,
    databases: Vec<DatabaseView>,
    #[serde(flatten)]
    pub remarks: Remarks,
}

impl Overview {
    pub fn new(mut databases: Vec<DatabaseView>, remarks: Remarks) -> Self {
        databases.sort_by(|a, b| a.name.cmp(&b.name));
        if !remarks.errors.is_empty() {
            databases.iter_mut().for_each(DatabaseView::note_failed_search);
        }
        let worst = databases.iter().map(|database| database.verdict).max();
        let verdict =
            worst.filter(|_| remarks.errors.is_empty()).unwrap_or(OverallVerdict::Unverified);
        Self { version: 1, verdict, databases, remarks }
    }

    pub fn exit(&self) -> Exit {
        match self.verdict {
            OverallVerdict::InSync => Exit::Fine,
            OverallVerdict::Drifted => Exit::Wrong,
            OverallVerdict::Unverified => Exit::Unverified,
        }
    }

    pub fn page(&self, now: Timestamp) -> Page {
        let mut page = Page::for_stdout();
        for database in &self.databases {
            text::database(&mut page, database, &self.remarks, now);
        }
        page
    }

    pub fn print(&self, output: Output, now: Timestamp) -> anyhow::Result<Exit> {
        match output {
            Output::Json => print_json(self)?,
            Output::Text => print(&self.page(now).into_text())?,
        }
        self.remarks.complain();
        Ok(self.exit())
    }
}
