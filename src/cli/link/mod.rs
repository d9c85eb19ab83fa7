//! `hallsync link`: lets the controllers of several Kubernetes clusters read each other's halls.

mod objects;
mod release;
mod seen;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use chrono::{TimeDelta, Utc};
use futures::future::try_join_all;

use super::{operate::duration, terminal::with_progress};
use crate::support::{
    console::{Exit, complain, print},
    text::{kubernetes_name, printable},
};
use release::Release;
pub use release::peer_name;

#[derive(clap::Args)]
pub struct Options {
    /// The kubeconfig context of a cluster to link; give two or more
    #[arg(long = "context", value_name = "CONTEXT", required = true)]
    contexts: Vec<String>,

    /// The namespace of hallsync's release in each [default: wherever its Deployments are]
    #[arg(short, long, value_name = "NS", value_parser = kubernetes_name)]
    namespace: Option<String>,

    /// The address at which pods reach a cluster's API server, if it is not your kubeconfig's; repeatable
    #[arg(long = "server", value_name = "CONTEXT=URL", value_parser = server)]
    servers: Vec<(String, String)>,

    /// How long the tokens last. An API server may allow less
    #[arg(long, default_value = "365d", value_name = "DURATION", value_parser = humantime::parse_duration)]
    token_lifetime: Duration,

    /// Print what would be made, with no token, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// How long to wait until each hall sees the others
    #[arg(long, default_value = "3m", value_name = "DURATION", value_parser = duration)]
    timeout: Duration,

    /// The kubeconfig to use [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

fn server(text: &str) -> Result<(String, String), String> {
    let (context, rest) =
        text.split_once("=https://").ok_or("expected CONTEXT=https://HOST:PORT")?;
    let url = format!("https://{}", rest.trim());
    url.parse::<http::Uri>().map_err(|error| error.to_string())?;
    Ok((context.to_owned(), url))
}

impl Options {
    fn check(&self) -> anyhow::Result<()> {
        let names: BTreeSet<_> = self.contexts.iter().map(|it| peer_name(it)).collect();
        ensure!(self.contexts.len() > 1, "linking takes two or more --context flags");
        ensure!(names.len() == self.contexts.len(), "two of the contexts have the same name");
        if let Some((unknown, _)) = self.servers.iter().find(|it| !self.contexts.contains(&it.0)) {
            bail!("--server names {}, which is not one of the contexts", printable(unknown, 100));
        }
        Ok(())
    }
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    if let Err(error) = options.check() {
        complain(&format!("error: {error}"));
        return Ok(Exit::Usage);
    }
    // Every cluster is read before any is changed.
    let finding = options.contexts.iter().map(async |context| {
        let server = options.servers.iter().rfind(|it| it.0 == *context).map(|it| it.1.clone());
        let found = Release::find(
            options.kubeconfig.as_deref(),
            context,
            options.namespace.as_deref(),
            server,
        );
        found.await.with_context(|| format!("context {}", printable(context, 100)))
    });
    let releases = with_progress("Looking for the releases", try_join_all(finding)).await?;
    if options.dry_run {
        return print(&objects::described(&releases)?).map(|()| Exit::Fine);
    }

    let mut tokens = Vec::new();
    for release in &releases {
        let token = objects::grant_access(release, options.token_lifetime).await;
        tokens.push(token.with_context(|| format!("context {}", release.name))?);
    }
    for (release, token) in releases.iter().zip(&tokens) {
        let stored = objects::store_peers(release, releases.iter().zip(&tokens)).await;
        stored.with_context(|| format!("context {}", release.name))?;
        let (name, until) = (&release.name, token.expires_at.format("%FT%TZ"));
        print(&format!(
            "{name}: its peers may read its halls until {until}, at {}\n",
            release.server
        ))?;
        if token.expires_at - Utc::now() < TimeDelta::days(14) {
            complain(&format!(
                "note: the token of {name} is short-lived; run this again before it ends"
            ));
        }
    }

    let waiting = seen::wait(&releases, &tokens, options.timeout);
    let problems = with_progress("Waiting until each hall sees the others", waiting).await;
    problems.iter().for_each(|problem| complain(&format!("error: {problem}")));
    if !problems.is_empty() {
        return Ok(Exit::Unverified);
    }
    print("Linked: every hall sees the other halls of its database.\n").map(|()| Exit::Fine)
}
