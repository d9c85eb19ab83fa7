//! `hallsync controller`: watches, one worker for each ConnectionSync, and the probes.
//!
//! Everything runs on one thread. A worker only ever waits, so one that hangs delays no other.

mod context;
mod directory;
mod discover;
mod events;
mod lease;
mod metered;
mod options;
mod peers;
mod polling;
mod refresh;
mod seeds;
mod state;
mod sync_watch;
mod telemetry;
mod workers;

use std::{rc::Rc, time::Duration};

use anyhow::bail;
use futures::future::{OptionFuture, join_all};

pub use directory::peer_news;
pub use options::Options;

use crate::{
    kubernetes::{ApiServer, Collection, wire::MetadataOnly},
    source::foundationdb,
    support::task::termination,
};
use lease::Election;
use state::Controller;
use sync_watch::SyncWatch;
use telemetry::Health;
use workers::Workers;

const SELF_CHECK_PERIOD: Duration = Duration::from_millis(250);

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
    let controller = Rc::new(Controller::new(options, api, &instance));
    controller.lead(election.is_none());

    let result = tokio::select! {
        result = serve(&controller, election.as_ref()) => result,
        () = terminated => Ok(()),
    };
    tracing::info!("shutting down");
    OptionFuture::from(election.as_ref().map(Election::release)).await;
    result
}

/// Ends only with an error.
async fn serve(controller: &Rc<Controller>, election: Option<&Election>) -> anyhow::Result<()> {
    let options = &controller.options;
    peers::prepare(controller).await?;
    let sync_watches = SyncWatch::of_this_cluster(options, &controller.api);
    let (workers, health) = (Workers::default(), Health::default());
    let server = match options.listen {
        Some(address) => {
            Some(telemetry::serve(address, controller.metrics.clone(), health.clone()).await?)
        }
        None => None,
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), hall = options.hall, namespaces = ?options.namespaces, "started");
    let discovering =
        sync_watches.iter().filter(|sync_watch| options.discover && sync_watch.is_served);
    let work = async {
        futures::join!(
            join_all(sync_watches.iter().map(|sync_watch| workers.follow(controller, sync_watch))),
            join_all(discovering.map(|sync_watch| discover::discover(controller, sync_watch))),
            OptionFuture::from(
                election.map(|election| election.run(|is_leader| controller.lead(is_leader)))
            ),
            OptionFuture::from(server),
            peers::follow_all(controller),
            check_self(controller, &sync_watches, &workers, &health),
        );
        Ok(())
    };
    futures::try_join!(require_crd(controller), work).map(drop)
}

/// An API server that is away is waited for. A missing CRD is a mistake, and is said at once.
async fn require_crd(controller: &Controller) -> anyhow::Result<()> {
    let syncs = controller.api.at(Collection::SYNCS, controller.options.served_namespaces()[0]);
    if let Ok(None) = syncs.list::<MetadataOnly>(Some("metadata.name=-")).await {
        bail!("the ConnectionSync CRD is not installed; run: hallsync crd | kubectl apply -f -");
    }
    Ok(())
}

fn election(api: &ApiServer, options: &Options, instance: &str) -> Election {
    let hall = options.hall.as_deref().unwrap_or("all").to_ascii_lowercase().replace('_', "-");
    let namespace = options.lease_namespace.as_ref().or(options.namespaces.first());
    Election {
        api: api.with_own_queue(),
        namespace: namespace.map_or(api.default_namespace(), String::as_str).to_owned(),
        name: options
            .lease_name
            .clone()
            .unwrap_or_else(|| format!("hallsync-{}", hall.trim_end_matches(['-', '.']))),
        identity: instance.to_owned(),
        duration: options.lease_duration,
    }
}

async fn check_self(
    controller: &Controller,
    sync_watches: &[SyncWatch],
    workers: &Workers,
    health: &Health,
) {
    let mut has_started = false;
    loop {
        tokio::time::sleep(SELF_CHECK_PERIOD * if has_started { 4 } else { 1 }).await;
        // A peer namespace that cannot be read must not keep this hall from being ready.
        let can_list = sync_watches
            .iter()
            .all(|sync_watch| !sync_watch.is_served || sync_watch.syncs.can_list());
        has_started = has_started || (can_list && controller.caches.are_settled());
        health.set(has_started && can_list, workers.any_is_stuck());
    }
}
