//! `hallsync monitor`: a sidecar that reports a pod's cluster file in an annotation on the pod.

mod annotations;
mod changes;
mod file;
mod reporter;
mod seed;

use std::{path::PathBuf, time::Duration};

use futures::StreamExt;
use kube::runtime::watcher::{Config, Event};

pub use file::read_limited;
pub use reporter::{ReportStep, Reporter, describe};

use crate::{
    api::annotation,
    kubernetes::{ApiServer, Collection, watch, wire::MetadataOnly},
    model::{ApiError, PodReport},
    support::{
        clock::{Clock, SystemClock},
        task::termination,
        text::{error_chain, kubernetes_name},
    },
};
use annotations::{AnnotationPatch, Annotations};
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
        let namespace = options.namespace.as_deref().unwrap_or(api.default_namespace());
        report(&api, namespace, pod, &options).await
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

async fn report(
    api: &ApiServer,
    namespace: &str,
    pod: &str,
    options: &Options,
) -> anyhow::Result<()> {
    /// Long enough for a first list, which spares a restarted monitor a needless write.
    const FIRST_LOOK: Duration = Duration::from_secs(2);
    let file = &options.file;
    let mut changes = Changes::of(vec![file.clone()]);
    let only_this_pod = Config::default().fields(&format!("metadata.name={pod}"));
    let mut pod_events = watch(api, Collection::PODS, Some(namespace), only_this_pod);
    // JSON takes only UTF-8.
    let absolute = |path: &PathBuf| {
        PathBuf::from(&*std::path::absolute(path).as_ref().unwrap_or(path).to_string_lossy())
    };
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let annotations =
        Annotations::new(absolute(file), options.seed.as_ref().map(absolute), &mounts);
    let mut own_pod = OwnPod { api, namespace, name: pod, annotations, written_at: 0 };
    drop(mounts);

    let (mut reporter, mut complaint) = (Reporter::default(), None);
    let first = SystemClock.within(FIRST_LOOK, pod_events.by_ref().skip(1).next()).await;
    own_pod.observe(first.flatten(), &mut reporter);
    tracing::info!(file = %file.display(), pod, namespace, "started");
    loop {
        let now = SystemClock.now().tick;
        reporter.file_says(describe(read_bounded(file)), now);
        let pause = match reporter.step(now) {
            ReportStep::Idle => Duration::from_hours(1),
            ReportStep::Write(report) if own_pod.annotations.has_given_up_on(&report) => {
                Duration::from_hours(1)
            }
            ReportStep::WaitUntil(at) => at.saturating_sub(now),
            ReportStep::Write(report) => {
                let result = own_pod.write(&report).await;
                match &result {
                    Ok(()) => {}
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
            event = pod_events.next() => own_pod.observe(event, &mut reporter),
        }
    }
}

/// The pod that this monitor runs in.
struct OwnPod<'a> {
    api: &'a ApiServer,
    namespace: &'a str,
    name: &'a str,
    annotations: Annotations,
    /// The resourceVersion that the last write gave it.
    written_at: u64,
}

impl OwnPod<'_> {
    fn observe(
        &mut self,
        event: Option<Result<Event<MetadataOnly>, ApiError>>,
        reporter: &mut Reporter,
    ) {
        // An event from before the last write says nothing of the pod as it is.
        if let Some(Ok(Event::InitApply(pod) | Event::Apply(pod))) = event
            && version_number(&pod).is_none_or(|version| version >= self.written_at)
        {
            reporter.pod_says(self.annotations.read(&pod.metadata));
        }
    }

    async fn write(&mut self, report: &PodReport) -> Result<(), ApiError> {
        let written = self.annotate(&self.annotations.patch(report)).await;
        let pod = match (written, self.annotations.fallback(report)) {
            (Err(ApiError::Failed(refusal)), Some(fallback)) => {
                let pod = self.annotate(&fallback).await?;
                self.annotations.note_fallback(report);
                if self.annotations.has_given_up_on(report) {
                    tracing::warn!(
                        refusal,
                        "the report keeps being overwritten, and is left so until the file changes; \
                         for two monitors in a pod, the admission policy must allow {}*",
                        annotation::FILE_REPORT_PREFIX
                    );
                }
                pod
            }
            (written, _) => written?,
        };
        self.written_at = version_number(&pod).unwrap_or(0);
        match report {
            PodReport::Holds(string) => tracing::info!(string = &**string, "reported"),
            PodReport::Problem(problem) => tracing::info!(problem = &**problem, "reported"),
        }
        Ok(())
    }

    async fn annotate(&self, patch: &AnnotationPatch) -> Result<MetadataOnly, ApiError> {
        let values: Vec<_> = patch.iter().map(|(key, value)| (&**key, value.as_deref())).collect();
        self.api.at(Collection::PODS, self.namespace).annotate(self.name, &values).await
    }
}

fn version_number(pod: &MetadataOnly) -> Option<u64> {
    pod.metadata.resource_version.as_ref()?.parse().ok()
}
