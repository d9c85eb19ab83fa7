//! `hallsync pause`, `resume` and `accept`.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value as Json, json};

use super::{
    halls::{Hall, Selection},
    request::{self, Request, Standing, State},
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, Reason, annotation, pause_of},
    cli::sites::Remarks,
    support::{console::Exit, text::some_of},
};

const MAX_REASON: usize = 300;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,

    /// How long to wait for every hall to acknowledge it
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = request::duration)]
    timeout: Duration,
}

pub enum Intervention {
    Pause { reason: Option<String> },
    Resume,
    Accept { identity: String },
}

/// For `--reason`.
pub fn reason(text: &str) -> Result<String, String> {
    let fits = text.chars().count() <= MAX_REASON;
    fits.then(|| text.trim().to_owned()).ok_or(format!("it is over {MAX_REASON} characters"))
}

pub async fn run(options: Options, intervention: Intervention) -> anyhow::Result<Exit> {
    let mut remarks = Remarks::default();
    let halls = options.selection.find(&mut remarks).await;
    if let Intervention::Accept { identity } = &intervention
        && let heard = identities(&halls)
        && !halls.is_empty()
        && !heard.contains(identity)
    {
        let heard = if heard.is_empty() { "none".to_owned() } else { some_of(heard, 8) };
        let exit = if remarks.errors.is_empty() { Exit::Wrong } else { Exit::Unverified };
        remarks
            .errors
            .push(format!("no hall has been answered with the ID {identity}, only with: {heard}"));
        request::make(&intervention, &options.selection, Vec::new(), options.timeout, remarks)
            .await?;
        return Ok(exit);
    }
    request::make(&intervention, &options.selection, halls, options.timeout, remarks).await
}

fn identities(halls: &[Hall<'_>]) -> BTreeSet<String> {
    let statuses = halls.iter().filter_map(|hall| hall.sync.status.as_ref());
    let heard = statuses.flat_map(|status| {
        let seconds =
            status.targets.iter().filter_map(|row| Some(&row.leads_to.as_ref()?.identity));
        seconds.chain(&status.identity).chain(&status.other_identity)
    });
    heard.cloned().collect()
}

/// A database has no ID in its first moments, so the one that was offered may be its description.
fn has_accepted(status: &ConnectionSyncStatus, identity: &str) -> bool {
    status.identity.as_deref() == Some(identity)
        || (status.is_answered() && status.description() == Some(identity))
}

impl Request for Intervention {
    fn change(&self, sync: &ConnectionSync) -> Json {
        let paused =
            |value: Option<&str>| json!({"metadata": {"annotations": {annotation::PAUSED: value}}});
        match self {
            Self::Pause { reason } => {
                let reason = reason.as_deref().or(pause_of(sync));
                // The annotation's value `false` is no pause.
                let reason =
                    reason.filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("false"));
                paused(reason.or(Some("true")))
            }
            Self::Resume => paused(None),
            Self::Accept { identity } => json!({"spec": {"identity": identity}}),
        }
    }

    fn standing(&self, status: &ConnectionSyncStatus, _: &[&ConnectionSyncStatus]) -> Standing {
        let is_mismatched =
            status.ready().is_some_and(|it| it.reason == Reason::IdentityMismatch.to_string());
        let (state, detail) = match self {
            Self::Pause { .. } if status.paused.is_none() => {
                (State::Behind, "someone has resumed it")
            }
            Self::Resume if status.paused.is_some() => {
                (State::Behind, "someone has paused it again")
            }
            Self::Accept { identity } if !has_accepted(status, identity) => (
                if is_mismatched { State::Behind } else { State::Unverified },
                "it expects that database now, but has no way to it; add its string as a seed",
            ),
            _ => (State::Done, ""),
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
