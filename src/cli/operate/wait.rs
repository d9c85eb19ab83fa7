//! `hallsync wait`: a gate for pipelines.

use std::time::Duration;

use super::{
    halls::Selection,
    request::{self, Request, Standing, State},
};
use crate::{
    api::{ConnectionSyncStatus, Reason, TargetState, Truth},
    cli::sites::Remarks,
    model::Message,
    support::{console::Exit, text::some_of},
    value::Format,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,

    /// Also wait for the generation to differ from this ID, or from this connection string's
    #[arg(long, value_name = "ID", value_parser = generation)]
    not: Option<String>,

    /// Also wait for the subscribers, and for every pod that reports
    #[arg(long)]
    pods: bool,

    /// How long to wait
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = request::duration)]
    timeout: Duration,
}

/// Anything else would differ from every generation, and so open the gate at once.
fn generation(text: &str) -> Result<String, String> {
    let of_string = Format::ClusterFile.parse(text).ok().and_then(|it| it.value.generation);
    let id = of_string.unwrap_or_else(|| text.trim().to_owned());
    let is_an_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_an_id.then_some(id).ok_or_else(|| "expected a generation ID: letters and digits".to_owned())
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let halls = options.selection.find(&mut remarks).await;
    request::make(&options, &options.selection, halls, options.timeout, remarks).await
}

/// The identity and the string that the hall has just been answered with.
fn answer(status: &ConnectionSyncStatus) -> Option<(&String, &String)> {
    status.identity.as_ref().zip(status.connection_string.as_ref()).filter(|_| status.is_answered())
}

impl Request for Options {
    /// A verdict's expiry is not consulted: that would compare two machines' clocks.
    fn standing(&self, status: &ConnectionSyncStatus, all: &[&ConnectionSyncStatus]) -> Standing {
        let Some(ready) = status.ready() else { return (State::Unverified, String::new()) };
        // A hall may be held, or have pods behind, and still hold the answer in every copy.
        let copies_hold = status.targets.iter().all(|row| row.state == TargetState::InSync);
        let is_known = !status.targets.is_empty() || ready.status == Truth::True;
        let is_of_another = ready.reason == Reason::IdentityMismatch.to_string();
        if answer(status).is_none() || is_of_another || !copies_hold || !is_known {
            let problem = Message::parse(&ready.message).map_or(&*ready.message, |it| it.problem);
            let state =
                if ready.status == Truth::Unknown { State::Unverified } else { State::Behind };
            return (state, format!("{}. {problem}", ready.reason));
        }
        if all.iter().filter_map(|other| answer(other)).any(|other| Some(other) != answer(status)) {
            let identity = status.identity.as_deref().unwrap_or_default();
            return (
                State::Behind,
                format!("its answer, from database {identity}, differs from another hall's"),
            );
        }
        if let Some(old) =
            self.not.as_ref().filter(|&old| Some(old) == status.generation_id.as_ref())
        {
            return (State::Behind, format!("the database is still at generation {old}"));
        }
        let last_mile = if self.pods { last_mile(status) } else { None };
        last_mile.unwrap_or((State::Done, String::new()))
    }

    fn goal(&self) -> String {
        let pods = if self.pods { ", as do the subscribers and the pods that report" } else { "" };
        format!("every hall has asked it, and holds its answer{pods}")
    }
}

/// What is amiss among the subscribers and the pods, if anything.
fn last_mile(status: &ConnectionSyncStatus) -> Option<Standing> {
    if status.pods_uncounted {
        return Some((State::Unverified, "its controller cannot list every pod".to_owned()));
    }
    let subscribers = status.conditions.iter().find(|it| it.kind == "SubscribersReady");
    if let Some(condition) = subscribers.filter(|it| it.status != Truth::True) {
        let is_known = status.subscribers.is_some();
        let state = if is_known { State::Behind } else { State::Unverified };
        return Some((state, format!("Subscribers: {}", condition.message)));
    }
    let selected = status.pods.iter().map(|pods| {
        let named = pods.stale_pods.first().map(|pod| format!(", such as {}", pod.name));
        (pods.lagging + pods.stale, format!("selected{}", named.unwrap_or_default()))
    });
    let mounted = status.targets.iter().map(|row| (row.pods, &*row.name));
    let mounted = mounted.chain(status.subscribers.iter().map(|it| (it.pods, "a subscriber")));
    let mounting =
        mounted.filter_map(|(pods, copy)| Some((pods?.behind, format!("that mount {copy}"))));
    let behind = selected.chain(mounting).filter(|(count, _)| *count > 0);
    let behind = some_of(behind.map(|(count, which)| format!("{count} {which}")), 4);
    (!behind.is_empty()).then(|| (State::Behind, format!("pods are behind: {behind}")))
}
