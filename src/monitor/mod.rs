//! `hallsync monitor`: a sidecar that reports a pod's cluster file in an annotation on the pod.

mod changes;
mod file;
mod reporter;
mod seed;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use futures::StreamExt;
use kube::runtime::watcher::Config;

pub use file::read_limited;
pub use reporter::{Reporter, Step, describe};

use crate::{
    api::annotation,
    kubernetes::{
        ApiServer, Change, Collection, watch,
        wire::{MetadataOnly, report_on},
    },
    model::{ApiError, PodReport},
    support::{
        clock::{Clock, SystemClock},
        task::termination,
        text::{error_chain, kubernetes_name},
    },
};
use changes::Changes;
use file::read_bounded;
use seed::Seeder;

#[derive(clap::Args)]
pub struct Options {
    /// The cluster file or etcd endpoint list. It is written only with --seed
    #[arg(long, env = "HALLSYNC_FILE", value_name = "PATH")]
    file: PathBuf,

    /// This pod's name. It may be left out with --seed, and then nothing is reported
    #[arg(long, env = "HALLSYNC_POD", value_name = "NAME", required_unless_present = "seed", value_parser = kubernetes_name)]
    pod: Option<String>,

    /// This pod's namespace [default: the service account's or the context's]
    #[arg(short, long, env = "HALLSYNC_NAMESPACE", value_name = "NS", value_parser = kubernetes_name)]
    namespace: Option<String>,

    /// Keep --file as a writable copy of this read-only mount
    #[arg(long, env = "HALLSYNC_SEED", value_name = "PATH")]
    seed: Option<PathBuf>,

    /// Seed the file and exit, as an init container
    #[arg(long, env = "HALLSYNC_ONCE", requires = "seed")]
    once: bool,

    /// The kubeconfig context to use
    #[arg(long, env = "HALLSYNC_CONTEXT")]
    context: Option<String>,
}

/// Without `--once` it ends only at a signal. FoundationDB's operator takes a pod with a container
/// that is not running for a failing one, and in time replaces it.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let terminated = termination()?;
    let seeder = options.seed.as_ref().map(|mount| Seeder::new(mount, &options.file));
    let seeding = async {
        match seeder {
            Some(mut seeder) if options.once => seeder.step(),
            Some(seeder) => keep_seeded(seeder, &options).await,
            None => std::future::pending().await,
        }
    };
    let reporting = async {
        let Some(pod) = options.pod.as_ref().filter(|_| !options.once) else {
            return std::future::pending().await;
        };
        let api = connect(options.context.as_deref()).await;
        report(
            &api,
            options.namespace.as_deref().unwrap_or(api.default_namespace()),
            pod,
            &options.file,
        )
        .await
    };
    tokio::select! {
        biased;
        () = terminated => Ok(()),
        result = seeding => result,
        result = reporting => result,
    }
}

/// The service account's files may not be there yet.
async fn connect(context: Option<&str>) -> ApiServer {
    const PAUSE: Duration = Duration::from_secs(2);
    let mut complaint = String::new();
    loop {
        let error = match ApiServer::connect(None, context).await {
            Ok(api) => return api,
            Err(error) => error_chain(&*error),
        };
        if error != complaint {
            tracing::warn!(error, "there is no way to the API server; retrying");
        }
        complaint = error;
        tokio::time::sleep(PAUSE).await;
    }
}

async fn keep_seeded(mut seeder: Seeder, options: &Options) -> anyhow::Result<()> {
    let mut changes = Changes::of(options.seed.iter().chain([&options.file]).cloned().collect());
    let mut complaint = None;
    loop {
        let error = seeder.step().err().map(|error| format!("{error:#}"));
        if error.is_some() && error != complaint {
            tracing::warn!(error, "the file is not seeded");
        }
        complaint = error;
        changes.next().await;
    }
}

async fn report(api: &ApiServer, namespace: &str, pod: &str, file: &Path) -> anyhow::Result<()> {
    /// Long enough for a first list, which spares a restarted monitor a needless write.
    const FIRST_LOOK: Duration = Duration::from_secs(2);
    let mut changes = Changes::of(vec![file.to_owned()]);
    let only_this_pod = Config::default().fields(&format!("metadata.name={pod}"));
    let mut pod_changes = watch(api, Collection::PODS, Some(namespace), only_this_pod);
    let mut reporter = Reporter::default();
    let mut written_at = 0;
    let mut complaint = None;
    let note = |change: Option<Change<MetadataOnly>>, reporter: &mut Reporter, written_at: u64| {
        // An event from before the last write says nothing of the pod as it is.
        if let Some(Change::Listed(pod) | Change::Applied(pod)) = change
            && number_of(&pod).is_none_or(|version| version >= written_at)
        {
            reporter.pod_says(report_on(&pod.metadata));
        }
    };
    let first = SystemClock.within(FIRST_LOOK, pod_changes.by_ref().skip(1).next()).await;
    note(first.flatten(), &mut reporter, written_at);
    tracing::info!(file = %file.display(), pod, namespace, "started");
    loop {
        let now = SystemClock.now().tick;
        reporter.file_says(describe(read_bounded(file)), now);
        let pause = match reporter.step(now) {
            Step::Idle => Duration::from_hours(1),
            Step::WaitUntil(at) => at.saturating_sub(now),
            Step::Write(report) => {
                let result = annotate(api, namespace, pod, &report).await;
                match &result {
                    Ok(pod) => written_at = number_of(pod).unwrap_or(0),
                    Err(error) if complaint.as_ref() == Some(error) => {}
                    Err(ApiError::Conflict) => tracing::warn!("the pod does not exist; retrying"),
                    Err(error) => tracing::warn!(%error, "the pod cannot be annotated; retrying"),
                }
                reporter.wrote(report, result.is_ok(), SystemClock.now().tick);
                complaint = result.err();
                continue;
            }
        };
        tokio::select! {
            () = changes.next() => {}
            () = tokio::time::sleep(pause) => {}
            change = pod_changes.next() => note(change, &mut reporter, written_at),
        }
    }
}

fn number_of(pod: &MetadataOnly) -> Option<u64> {
    pod.metadata.resource_version.as_ref()?.parse().ok()
}

async fn annotate(
    api: &ApiServer,
    namespace: &str,
    pod: &str,
    report: &PodReport,
) -> Result<MetadataOnly, ApiError> {
    let (string, problem) = match report {
        PodReport::Holds(string) => (Some(&**string), None),
        PodReport::Problem(problem) => (None, Some(&**problem)),
    };
    let values = [(annotation::CONNECTION_STRING, string), (annotation::FILE_PROBLEM, problem)];
    let written = api.at(Collection::PODS, namespace).annotate(pod, &values).await?;
    tracing::info!(string, problem, "reported");
    Ok(written)
}
