//! What `check` and `status` find. These types are their JSON, version 1: only ever add to them.

mod copy;
mod database;
mod text;

use serde::Serialize;

pub use copy::FoundCopy;
pub use database::{Database, Hall};

use super::{sites::Remarks, terminal::Page};
use crate::support::{
    clock::Timestamp,
    console::{Exit, Output, print, print_json},
};
use database::Verdict;

#[derive(PartialEq, Serialize)]
pub struct Overview {
    version: u32,
    verdict: Verdict,
    databases: Vec<Database>,
    #[serde(flatten)]
    pub remarks: Remarks,
}

impl Overview {
    pub fn new(mut databases: Vec<Database>, remarks: Remarks) -> Self {
        databases.sort_by(|a, b| a.name.cmp(&b.name));
        let worst = databases.iter().map(|database| database.verdict).max();
        let verdict = worst.filter(|_| remarks.errors.is_empty()).unwrap_or(Verdict::Unverified);
        Self { version: 1, verdict, databases, remarks }
    }

    pub fn exit(&self) -> Exit {
        match self.verdict {
            Verdict::InSync => Exit::Fine,
            Verdict::Drifted => Exit::Wrong,
            Verdict::Unverified => Exit::Unverified,
        }
    }

    pub fn page(&self, now: Timestamp) -> Page {
        let mut page = Page::for_stdout();
        for database in &self.databases {
            text::database(&mut page, database, now);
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
