//! `hallsync wait`: a gate for pipelines.

use std::time::Duration;

use super::{
    halls::{DatabaseArguments, Purpose},
    request::{self, Request, RequestState, Standing},
};
use crate::{
    api::{ConnectionSyncStatus, OLD_CRD, Reason, TargetState, Truth},
    support::{console::Exit, text::some_of},
    value::Format,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: DatabaseArguments,

    /// Also wait for the generation to differ from this ID, or from this connection string's
    #[arg(long, value_name = "ID", value_parser = generation)]
    not: Option<String>,

    /// Also wait for the subscribers, and until no pod is known to hold an old string
    #[arg(long)]
    pods: bool,

    /// How long to wait
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = request::duration)]
    timeout: Duration,
}

/// Parses the value of `--not`. Other text is refused, because it would differ from every
/// generation and end the wait at once.
fn generation(text: &str) -> Result<String, String> {
    let of_string = Format::ClusterFile.parse(text).ok().and_then(|it| it.value.generation);
    let id = of_string.unwrap_or_else(|| text.trim().to_owned());
    let is_an_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_an_id.then_some(id).ok_or_else(|| "expected a generation ID: letters and digits".to_owned())
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let chosen = options.selection.find(Purpose::Read).await;
    request::make(&options, &options.selection, chosen, options.timeout).await
}

/// The identity and the string in the hall's latest answer, if the database answered.
fn answer(status: &ConnectionSyncStatus) -> Option<(&String, &String)> {
    status.identity.as_ref().zip(status.connection_string.as_ref()).filter(|_| status.is_answered())
}

impl Request for Options {
    /// Ignores `validUntil`, since checking it would compare two machines' clocks.
    fn standing(&self, status: &ConnectionSyncStatus, all: &[&ConnectionSyncStatus]) -> Standing {
        let Some(ready) = status.ready() else { return (RequestState::Unverified, String::new()) };
        // A hall may be held, or have pods behind, and still hold the answer in every copy.
        let copies_hold = status.targets.iter().all(|row| row.state == TargetState::InSync);
        let is_known = !status.targets.is_empty() || ready.status == Truth::True;
        let is_of_another = ready.reason == Reason::IdentityMismatch.to_string();
        if answer(status).is_none() || is_of_another || !copies_hold || !is_known {
            let problem = status.next_step.as_ref().map_or(&ready.message, |it| &it.problem);
            let state = if ready.status == Truth::Unknown {
                RequestState::Unverified
            } else {
                RequestState::Behind
            };
            return (state, format!("{}. {problem}", ready.reason));
        }
        if all.iter().filter_map(|other| answer(other)).any(|other| Some(other) != answer(status)) {
            let identity = status.identity.as_deref().unwrap_or_default();
            return (
                RequestState::Behind,
                format!("its answer, from database {identity}, differs from another hall's"),
            );
        }
        if let Some(old) =
            self.not.as_ref().filter(|&old| Some(old) == status.generation_id.as_ref())
        {
            return (RequestState::Behind, format!("the database is still at generation {old}"));
        }
        let last_mile = if self.pods { last_mile(status) } else { None };
        last_mile.unwrap_or((RequestState::Done, String::new()))
    }

    fn goal(&self) -> String {
        let pods =
            if self.pods { ", as do the subscribers; no pod is known to be behind" } else { "" };
        format!("every hall has asked it, and holds its answer{pods}")
    }
}

/// What is amiss among the subscribers and the pods, if anything.
fn last_mile(status: &ConnectionSyncStatus) -> Option<Standing> {
    if status.pods_uncounted {
        return Some((RequestState::Unverified, "its controller cannot list every pod".to_owned()));
    }
    // An old CRD drops what the controller knows of the pods.
    if status.warnings.iter().any(|warning| warning == OLD_CRD) {
        return Some((RequestState::Unverified, OLD_CRD.to_owned()));
    }
    let subscribers = status.conditions.iter().find(|it| it.kind == "SubscribersReady");
    if let Some(condition) = subscribers.filter(|it| it.status != Truth::True) {
        let is_known = status.subscribers.is_some();
        let state = if is_known { RequestState::Behind } else { RequestState::Unverified };
        return Some((state, format!("Subscribers: {}", condition.message)));
    }
    let selected = status.pods.iter().map(|pods| {
        let named = pods.stale_pods.first().map(|pod| format!(", such as {}", pod.name));
        (pods.lagging + pods.stale, format!("selected{}", named.unwrap_or_default()))
    });
    let workloads = status.clients.iter().flat_map(|clients| &clients.workloads);
    let workloads = workloads.map(|it| {
        (
            it.behind + it.at_risk,
            format!("of {}, which took {} by {}", it.name, it.copy, it.taken_by),
        )
    });
    let behind = selected.chain(workloads).filter(|(count, _)| *count > 0);
    let behind = some_of(behind.map(|(count, which)| format!("{count} {which}")), 4);
    (!behind.is_empty()).then(|| (RequestState::Behind, format!("pods are behind: {behind}")))
}
