//! `hallsync pause`, `resume` and `accept`.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value as Json, json};

use super::{
    halls::{ChosenHall, DatabaseArguments, Purpose},
    request::{self, Request, RequestState, Standing},
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Reason, annotation, pause_of},
    support::{console::Exit, text::some_of},
};

const MAX_REASON: usize = 300;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: DatabaseArguments,

    /// How long to wait for every hall to acknowledge it
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = request::duration)]
    timeout: Duration,
}

pub enum InterventionRequest {
    Pause { reason: Option<String> },
    Resume,
    Accept { identity: String },
}

/// Parses the value of `--reason`.
pub fn reason(text: &str) -> Result<String, String> {
    let fits = text.chars().count() <= MAX_REASON;
    fits.then(|| text.trim().to_owned()).ok_or(format!("it is over {MAX_REASON} characters"))
}

pub async fn run(options: Options, intervention: InterventionRequest) -> anyhow::Result<Exit> {
    let mut chosen = options.selection.find(Purpose::Change).await;
    if let InterventionRequest::Accept { identity } = &intervention
        && let heard = identities(&chosen.halls)
        && !chosen.halls.is_empty()
        && !heard.contains(identity)
    {
        let heard = if heard.is_empty() { "none".to_owned() } else { some_of(heard, 8) };
        let errors = &mut chosen.remarks.errors;
        chosen.refusal = Some(if errors.is_empty() { Exit::Wrong } else { Exit::Unverified });
        errors
            .push(format!("no hall has been answered with the ID {identity}, only with: {heard}"));
    }
    request::make(&intervention, &options.selection, chosen, options.timeout).await
}

fn identities(halls: &[ChosenHall<'_>]) -> BTreeSet<String> {
    let statuses = halls.iter().filter_map(|hall| hall.sync.status.as_ref());
    let heard = statuses.flat_map(|status| {
        let seconds =
            status.targets.iter().filter_map(|row| Some(&row.leads_to.as_ref()?.identity));
        seconds.chain(&status.identity).chain(&status.other_identity)
    });
    heard.cloned().collect()
}

/// Whether the hall now follows the database `identity`. That may be a description, because a
/// database has no cluster ID in its first moments.
fn has_accepted(status: &ConnectionSyncStatus, identity: &str) -> bool {
    status.identity.as_deref() == Some(identity)
        || (status.is_answered() && status.description() == Some(identity))
}

impl Request for InterventionRequest {
    fn change(&self, sync: &ConnectionSync) -> Json {
        let paused =
            |value: Option<&str>| json!({"metadata": {"annotations": {annotation::PAUSED: value}}});
        match self {
            Self::Pause { reason } => {
                let reason = reason.as_deref().or(pause_of(sync));
                // An annotation of `false` means not paused, so it cannot be stored as a reason.
                let reason =
                    reason.filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("false"));
                paused(reason.or(Some("true")))
            }
            Self::Resume => paused(None),
            Self::Accept { identity } => json!({
                "metadata": {"annotations": {annotation::ACCEPTED: request::random_word()}},
                "spec": {"identity": identity},
            }),
        }
    }

    fn standing(&self, status: &ConnectionSyncStatus, _: &[&ConnectionSyncStatus]) -> Standing {
        // Another hold, such as spec.skip, can hide the reason IdentityMismatch.
        let is_mismatched = status.other_identity.is_some()
            || status.ready().is_some_and(|it| it.reason == Reason::IdentityMismatch.to_string());
        let (state, detail) = match self {
            Self::Pause { .. } if status.paused.is_none() => {
                (RequestState::Behind, "someone has resumed it")
            }
            Self::Resume if status.paused.is_some() => {
                (RequestState::Behind, "someone has paused it again")
            }
            Self::Accept { identity } if !has_accepted(status, identity) => (
                if is_mismatched { RequestState::Behind } else { RequestState::Unverified },
                "it expects that database now, but has no way to it; add its string as a seed",
            ),
            Self::Accept { .. } if is_mismatched => (
                RequestState::Behind,
                "a copy or a seed of it still leads to another database, or to a clone. Stop that \
                 one or correct the string, and accept again; `hallsync status` names it",
            ),
            _ => (RequestState::Done, ""),
        };
        (state, detail.to_owned())
    }

    fn goal(&self) -> String {
        match self {
            Self::Pause { .. } => "every hall is paused".to_owned(),
            Self::Resume => "every hall has resumed".to_owned(),
            Self::Accept { identity } => format!("every hall has accepted {identity}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_description_counts_once_a_database_of_that_name_answers() {
        let status = |ready: &str, reason: &str| {
            let condition = json!({
                "type": "Ready", "status": ready, "reason": reason, "message": "",
                "lastTransitionTime": "2020-01-01T00:00:00Z",
            });
            let status = json!({
                "identity": "0123abcd",
                "connectionString": "mydb:a@127.0.0.1:4500",
                "conditions": [condition],
            });
            serde_json::from_value(status).unwrap()
        };
        assert!(has_accepted(&status("True", "InSync"), "mydb"));
        assert!(!has_accepted(&status("True", "InSync"), "other"));
        assert!(!has_accepted(&status("Unknown", "Unverified"), "mydb"));
    }
}
