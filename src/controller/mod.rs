//! `hallsync controller`: watches, one worker for each ConnectionSync, and the probes.
//!
//! Everything runs on one thread. A worker only ever waits, so one that hangs delays no other.

mod cache;
mod directory;
mod discover;
mod hall;
mod inbox;
mod lease;
mod lookout;
mod options;
mod outbox;
mod telemetry;
mod turns;

use std::{cell::Cell, collections::BTreeSet, path::Path, rc::Rc, time::Duration};

use anyhow::{Context, bail};
use futures::future::{OptionFuture, join_all};

pub use cache::{Slot, Update, pod_news};
pub use directory::hall_news;
pub use inbox::Inbox;
pub use options::Options;

use crate::{
    kubernetes::{ApiServer, Collection, wire::MetadataOnly},
    pass::Trigger,
    source::{Access, Poller, Sources, foundationdb},
    support::task::{Shared, termination},
};
use cache::Caches;
use directory::{Directory, Feed};
use lease::Election;
use outbox::Outbox;
use telemetry::{Health, Metrics};
use turns::Turns;

const SELF_CHECK_PERIOD: Duration = Duration::from_millis(250);

struct Controller {
    options: Options,
    api: ApiServer,
    caches: Caches,
    directory: Directory,
    sources: Rc<Sources>,
    pollers: Shared<(Access, Rc<str>, String), Poller>,
    turns: Turns,
    outbox: Outbox,
    metrics: Metrics,
    is_leader: Cell<bool>,
}

impl Controller {
    fn serves(&self, hall: &str) -> bool {
        self.options.hall.as_deref().is_none_or(|own| own == hall)
    }

    fn served_namespaces(&self) -> Vec<Option<&str>> {
        or_all(self.options.namespaces.iter().map(String::as_str))
    }

    fn lead(&self, is_leader: bool) {
        self.is_leader.set(is_leader);
        self.metrics.set_leader(is_leader);
        self.directory.workers.borrow().values().for_each(|worker| worker.post(Trigger::Changed));
    }
}

/// `None` stands for every namespace.
fn or_all<'a>(namespaces: impl Iterator<Item = &'a str>) -> Vec<Option<&'a str>> {
    let distinct: BTreeSet<_> = namespaces.map(Some).collect();
    if distinct.is_empty() { vec![None] } else { distinct.into_iter().collect() }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let terminated = termination()?;
    foundationdb::sweep_abandoned();
    let api = ApiServer::connect(None, options.context.as_deref()).await?;
    let instance = format!(
        "{:.60}_{:08x}",
        rustix::system::uname().nodename().to_string_lossy(),
        fastrand::u32(..)
    );
    let election = options.leader_elect.then(|| election(&api, &options, &instance));
    let controller = Rc::new(Controller {
        caches: Caches::new(api.clone()),
        directory: Directory::default(),
        sources: Sources::new(&options.clients),
        pollers: Shared::default(),
        turns: Turns::default(),
        outbox: Outbox::start(&api, &instance),
        metrics: Metrics::new(options.hall.as_deref()),
        is_leader: Cell::new(false),
        options,
        api,
    });
    controller.lead(election.is_none());

    let result = tokio::select! {
        result = serve(&controller, election.as_ref()) => result,
        () = terminated => Ok(()),
    };
    tracing::info!("shutting down");
    // Dropping a worker kills its children and removes their files.
    controller.directory.workers.take();
    OptionFuture::from(election.as_ref().map(Election::release)).await;
    result
}

/// Ends only with an error.
async fn serve(controller: &Rc<Controller>, election: Option<&Election>) -> anyhow::Result<()> {
    let options = &controller.options;
    let feeds = feeds(controller).await?;
    let health = Health::default();
    let server = match options.listen {
        Some(address) => {
            Some(telemetry::serve(address, controller.metrics.clone(), health.clone()).await?)
        }
        None => None,
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), hall = options.hall, namespaces = ?options.namespaces, "started");
    let discovering = feeds.iter().filter(|feed| options.discover && feed.is_served);
    let work = async {
        futures::join!(
            join_all(feeds.iter().map(|feed| controller.directory.follow(controller, feed))),
            join_all(discovering.map(|feed| discover::discover(controller, feed))),
            OptionFuture::from(
                election.map(|election| election.run(|is_leader| controller.lead(is_leader)))
            ),
            OptionFuture::from(server),
            check_self(controller, &feeds, &health),
        );
        Ok(())
    };
    futures::try_join!(require_crd(controller), work).map(drop)
}

/// An API server that is away is waited for. A missing CRD is a mistake, and is said at once.
async fn require_crd(controller: &Controller) -> anyhow::Result<()> {
    let syncs = controller.api.at(Collection::SYNCS, controller.served_namespaces()[0]);
    if let Ok(None) = syncs.list::<MetadataOnly>(Some("metadata.name=-")).await {
        bail!("the ConnectionSync CRD is not installed; run: hallsync crd | kubectl apply -f -");
    }
    Ok(())
}

async fn feeds(controller: &Controller) -> anyhow::Result<Vec<Feed>> {
    let options = &controller.options;
    let feed =
        |api: &ApiServer, namespace: Option<&str>, remote: Option<Rc<str>>, is_served| Feed {
            api: api.clone(),
            namespace: namespace.map(Into::into),
            remote,
            is_served,
            has_listed: Cell::new(false),
        };
    let served = controller.served_namespaces();
    let mut feeds: Vec<Feed> =
        served.iter().map(|&namespace| feed(&controller.api, namespace, None, true)).collect();
    let in_sight =
        or_all(options.namespaces.iter().chain(&options.peer_namespaces).map(String::as_str));
    if !options.namespaces.is_empty() {
        let unserved = in_sight.iter().filter(|namespace| !served.contains(namespace));
        feeds.extend(unserved.map(|&namespace| feed(&controller.api, namespace, None, false)));
    }
    for path in &options.peer_kubeconfigs {
        let api = ApiServer::connect(Some(path), None)
            .await
            .with_context(|| format!("the peer {} is unusable", path.display()))?;
        let remote = peer_name(path, &feeds);
        let namespaces = match api.default_namespace() {
            "default" => in_sight.clone(),
            named => vec![Some(named)],
        };
        feeds.extend(
            namespaces
                .into_iter()
                .map(|namespace| feed(&api, namespace, Some(remote.clone()), false)),
        );
    }
    Ok(feeds)
}

/// The file's stem, or its whole path when another peer has that stem.
fn peer_name(path: &Path, feeds: &[Feed]) -> Rc<str> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_taken = feeds.iter().any(|feed| feed.remote.as_deref() == Some(&stem));
    if is_taken { path.to_string_lossy().into() } else { stem.into() }
}

fn election(api: &ApiServer, options: &Options, instance: &str) -> Election {
    let hall = options.hall.as_deref().unwrap_or("all").to_ascii_lowercase().replace('_', "-");
    let namespace = options.lease_namespace.as_ref().or(options.namespaces.first());
    Election {
        api: api.clone(),
        namespace: namespace.map_or(api.default_namespace(), String::as_str).to_owned(),
        name: options
            .lease_name
            .clone()
            .unwrap_or_else(|| format!("hallsync-{}", hall.trim_end_matches(['-', '.']))),
        identity: instance.to_owned(),
        duration: options.lease_duration,
    }
}

async fn check_self(controller: &Controller, feeds: &[Feed], health: &Health) {
    let mut is_ready = false;
    loop {
        tokio::time::sleep(if is_ready { SELF_CHECK_PERIOD * 40 } else { SELF_CHECK_PERIOD }).await;
        // A peer that is down must not keep this hall from being ready.
        is_ready |= feeds.iter().all(|feed| !feed.is_served || feed.has_listed.get())
            && controller.caches.are_settled();
        health.set(
            is_ready,
            controller.directory.workers.borrow().values().any(hall::Worker::is_stuck),
        );
    }
}
