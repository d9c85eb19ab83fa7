//! Sending a request to every hall, and waiting for each to acknowledge it.
//!
//! A request puts a random word in `hallsync.dev/verify`. A hall echoes the word in its status
//! after a reconcile that began with it. An echo thus proves that the status is newer than the
//! request, without comparing clocks.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fmt,
    time::{Duration, Instant},
};

use anstyle::Style;
use futures::future::join_all;
use serde::Serialize;
use serde_json::Value as Json;

use super::halls::{Chosen, ChosenHall, DatabaseArguments};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, annotation, name_of, namespace_of, verify_of},
    cli::{
        sites::{Remarks, explain},
        terminal::{Page, plain, with_progress},
    },
    kubernetes::{Collection, wire::SyncObject},
    model::ApiError,
    support::{
        console::{Exit, Output, print, print_json},
        text::{printable, some_of},
    },
};

const POLL: Duration = Duration::from_millis(200);
/// How long to wait before asking again a hall that has echoed the last request.
const ASK_AGAIN: Duration = Duration::from_secs(2);
/// A hall that was behind counts as silent once it has not echoed a new request for this long.
const SILENCE: Duration = Duration::from_secs(15);

/// One hall's progress with a request. Of all the halls' states, the last listed sets the exit
/// code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum RequestState {
    Done,
    Behind,
    Unverified,
    Silent,
    Unreached,
}

/// A hall's state, and a sentence that explains it.
pub type Standing = (RequestState, String);

pub trait Request {
    /// What to change in a hall's ConnectionSync, as a merge patch.
    fn change(&self, _: &ConnectionSync) -> Json {
        Json::Null
    }

    /// Judges a hall that has echoed the request. `all` holds the status of every hall that has.
    fn standing(&self, status: &ConnectionSyncStatus, all: &[&ConnectionSyncStatus]) -> Standing;

    /// What is true once every hall is done.
    fn goal(&self) -> String;
}

struct Exchange<'a> {
    hall: ChosenHall<'a>,
    /// Every value of `hallsync.dev/verify` seen since our first request. An echo of any of them
    /// counts, since another command may overwrite ours.
    words: BTreeSet<String>,
    asked_at: Option<Instant>,
    error: Option<ApiError>,
}

impl Exchange<'_> {
    fn echo(&self) -> Option<&ConnectionSyncStatus> {
        let status = self.hall.sync.status.as_ref()?;
        self.words.contains(status.observed_verify.as_ref()?).then_some(status)
    }

    fn is_forbidden(&self) -> bool {
        matches!(self.error, Some(ApiError::Forbidden { .. }))
    }

    async fn step(&mut self, request: &impl Request) {
        let ChosenHall { site, sync } = &self.hall;
        let syncs = site.api.at(Collection::SYNCS, namespace_of(sync));
        let is_idle =
            self.echo().is_some_and(|it| it.observed_verify.as_deref() == verify_of(sync));
        let reply = if self.asked_at.is_none_or(|at| is_idle && at.elapsed() > ASK_AGAIN) {
            let mut patch = if self.asked_at.is_none() { request.change(sync) } else { Json::Null };
            patch["metadata"]["annotations"][annotation::VERIFY] = random_word().into();
            let patched = syncs.merge::<SyncObject>(name_of(sync), patch).await;
            self.asked_at = patched.as_ref().map_or(self.asked_at, |_| Some(Instant::now()));
            patched
        } else {
            syncs.get(name_of(sync)).await.and_then(|found| found.ok_or(ApiError::Conflict))
        };
        self.error = reply.map(|object| self.take_in(object.into())).err();
    }

    fn take_in(&mut self, sync: ConnectionSync) {
        self.words.extend(verify_of(&sync).map(Into::into));
        self.hall.sync = sync;
    }

    fn standing(&self, request: &impl Request, all: &[&ConnectionSyncStatus]) -> Standing {
        match (&self.error, self.echo()) {
            (Some(ApiError::Conflict), _) => {
                (RequestState::Unreached, "its ConnectionSync is gone".into())
            }
            (Some(error), _) => (RequestState::Unreached, explain(error)),
            (None, Some(status)) => match request.standing(status, all) {
                (RequestState::Behind, _)
                    if self.asked_at.is_some_and(|at| at.elapsed() > SILENCE) =>
                {
                    (
                        RequestState::Silent,
                        "its controller answered at first, and no longer does".into(),
                    )
                }
                standing => standing,
            },
            (None, None) if self.asked_at.is_none() => {
                (RequestState::Unreached, "its API server has not answered".into())
            }
            (None, None) => (
                RequestState::Silent,
                "no controller has answered; see whether one runs, and with the current CRD".into(),
            ),
        }
    }
}

/// The JSON of `wait`, `pause`, `resume` and `accept`, version 1: only ever add to it.
#[derive(Serialize)]
struct RequestOutcome<'a> {
    version: u32,
    database: &'a str,
    done: bool,
    halls: Vec<Row<'a>>,
    #[serde(flatten)]
    remarks: &'a Remarks,
}

#[derive(Serialize)]
struct Row<'a> {
    hall: &'a str,
    context: Option<&'a str>,
    namespace: &'a str,
    name: &'a str,
    state: RequestState,
    #[serde(rename = "generationID")]
    generation_id: Option<&'a str>,
    detail: String,
}

fn rows<'a>(exchanges: &'a [Exchange<'_>], request: &impl Request) -> Vec<Row<'a>> {
    let all: Vec<_> = exchanges.iter().filter_map(Exchange::echo).collect();
    let row = |exchange: &'a Exchange<'_>| {
        let ((state, detail), hall) = (exchange.standing(request, &all), &exchange.hall);
        Row {
            hall: hall.name(),
            context: hall.site.context,
            namespace: namespace_of(&hall.sync),
            name: name_of(&hall.sync),
            state,
            generation_id: exchange.echo().and_then(|status| status.generation_id.as_deref()),
            detail,
        }
    };
    exchanges.iter().map(row).collect()
}

pub async fn make(
    request: &impl Request,
    selection: &DatabaseArguments,
    chosen: Chosen<'_>,
    timeout: Duration,
) -> anyhow::Result<Exit> {
    let Chosen { mut halls, seen, mut remarks, refusal } = chosen;
    halls.retain(|_| refusal.is_none());
    let exchange = |hall| Exchange { hall, words: BTreeSet::new(), asked_at: None, error: None };
    let mut exchanges: Vec<_> = halls.into_iter().map(exchange).collect();
    let awaited = RefCell::new("every hall".to_owned());
    let asking = async {
        loop {
            join_all(exchanges.iter_mut().map(|it| it.step(request))).await;
            let rows = rows(&exchanges, request);
            let open = rows.iter().zip(&exchanges);
            let open =
                open.filter(|(row, it)| row.state != RequestState::Done && !it.is_forbidden());
            let open = some_of(open.map(|(row, _)| printable(row.hall, 20)), 3);
            if open.is_empty() {
                return;
            }
            awaited.replace(format!("hall {open}"));
            tokio::time::sleep(POLL).await;
        }
    };
    let activity = fmt::from_fn(|formatter| write!(formatter, "Waiting for {}", awaited.borrow()));
    // A timeout is not an error here: the rows show which halls are not done.
    let _ = with_progress(activity, tokio::time::timeout(timeout, asking)).await;

    remarks.errors.extend(seen.lacks(exchanges.iter().filter_map(Exchange::echo)));
    let halls = rows(&exchanges, request);
    let exit = match halls.iter().map(|row| row.state).max().filter(|_| remarks.errors.is_empty()) {
        Some(RequestState::Done) => Exit::Fine,
        Some(RequestState::Behind) => Exit::Wrong,
        _ => refusal.unwrap_or(Exit::Unverified),
    };
    let (database, done) = (&*selection.database, exit == Exit::Fine);
    let outcome = RequestOutcome { version: 1, database, done, halls, remarks: &remarks };
    match selection.output {
        Output::Json => print_json(&outcome)?,
        Output::Text => print(&outcome.page(&request.goal()).into_text())?,
    }
    remarks.complain();
    Ok(exit)
}

impl RequestOutcome<'_> {
    fn page(&self, goal: &str) -> Page {
        let mut page = Page::for_stdout();
        if self.halls.is_empty() {
            return page;
        }
        let headline = if self.done { goal } else { "not done" };
        page.styled(&format!("Database {}: {headline}", self.database), Style::new().bold());
        let cells = |row: &Row<'_>| {
            let (context, generation) = (row.context, row.generation_id);
            let object = format!("{}/{}", row.namespace, row.name);
            let state = format!("{:?}", row.state);
            let [context, generation] = [context, generation].map(Option::unwrap_or_default);
            [row.hall, context, &object, &state, generation].map(plain)
        };
        page.table(
            ["HALL", "CONTEXT", "CONNECTIONSYNC", "STATE", "GENERATION"],
            self.halls.iter().map(cells),
        );
        for (index, row) in self.halls.iter().filter(|row| !row.detail.is_empty()).enumerate() {
            if index == 0 {
                page.gap();
            }
            page.line(&format!("Hall {}: {}", row.hall, row.detail));
        }
        page
    }
}

pub fn random_word() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Parses the value of `--timeout`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text.trim()).ok();
    duration.filter(|it| !it.is_zero() && *it <= Duration::from_hours(24)).ok_or_else(|| {
        "expected a duration with a unit, such as 90s or 5m, of up to 24h".to_owned()
    })
}
