//! Keeping a ConnectionSync for each FoundationDBCluster that matches a selector.

mod plan;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use kube::runtime::watcher::Config;

use super::{state::Controller, sync_watch::SyncWatch};
use crate::{
    kubernetes::{
        Collection,
        cache::{ObjectKey, Reflector},
        watch,
        wire::{ClusterObject, MetadataOnly, version_of},
    },
    model::ApiError,
};
use plan::{Discovered, DiscoveryStep, WantedSyncs, plan};

const PERIOD: Duration = Duration::from_secs(1);
/// A failed write is tried again after this long, which is also how long another hall's controller
/// gets to cover a cluster.
const RETRY_AFTER: Duration = Duration::from_secs(15);

/// The clusters whose step failed or has to wait, by namespace and name. Others go on meanwhile.
type Retries = HashMap<(String, String), Retry>;

struct Retry {
    since: Instant,
    /// The last reason that was logged, so that it is not repeated.
    logged: Option<String>,
}

pub async fn discover(controller: &Controller, sync_watch: &SyncWatch) {
    let options = &controller.options;
    let config = Config { label_selector: options.discover_selector.clone(), ..Config::default() };
    let events =
        watch(&sync_watch.api, Collection::CLUSTERS, sync_watch.namespace.as_deref(), config);
    let slim =
        |key: &ObjectKey, object: ClusterObject, _| {
            let cluster = object.into_cluster(None).ok();
            Some(cluster.and_then(|it| {
                Discovered::from_cluster(&key.namespace, &it, options.discover_mode)
            }))
        };
    let clusters = Reflector::default();
    let reconciling = async {
        let mut retries = Retries::new();
        loop {
            // This also lets the watches catch up with the last round's writes.
            tokio::time::sleep(PERIOD).await;
            // A cluster's absence from an outdated list must never delete its ConnectionSync.
            if clusters.is_current() && sync_watch.syncs.can_list() && controller.is_leader.get() {
                retries = reconcile(controller, sync_watch, &clusters.all(), retries).await;
            }
        }
    };
    futures::join!(clusters.follow(events, slim, |_, _| {}), reconciling);
}

async fn reconcile(
    controller: &Controller,
    sync_watch: &SyncWatch,
    found: &WantedSyncs,
    mut earlier: Retries,
) -> Retries {
    let syncs: Vec<_> = sync_watch.syncs.all().into_values().map(|peer| peer.sync).collect();
    let mut retries = Retries::new();
    for ((namespace, name), step) in plan(found, &syncs, |hall| controller.options.serves(hall)) {
        let key = (namespace.to_owned(), name.to_owned());
        let retry = match earlier.remove(&key) {
            Some(retry) if retry.since.elapsed() < RETRY_AFTER => retry,
            None if matches!(step, DiscoveryStep::Uncovered(_)) => {
                Retry { since: Instant::now(), logged: None }
            }
            before => {
                let why = match carry_out(controller, namespace, name, step).await {
                    Ok(()) | Err(ApiError::Conflict) => continue,
                    Err(error) => error.to_string(),
                };
                if before.and_then(|retry| retry.logged).as_ref() != Some(&why) {
                    tracing::warn!(namespace, name, why, "a cluster's ConnectionSync is not kept");
                }
                Retry { since: Instant::now(), logged: Some(why) }
            }
        };
        retries.insert(key, retry);
    }
    retries
}

async fn carry_out(
    controller: &Controller,
    namespace: &str,
    name: &str,
    step: DiscoveryStep<'_>,
) -> Result<(), ApiError> {
    let syncs = controller.api.at(Collection::SYNCS, namespace);
    let done = match step {
        DiscoveryStep::Create(object) => {
            syncs.create::<MetadataOnly>(&object).await.map(|_| "created")
        }
        DiscoveryStep::Update(sync, patch) => {
            let version = version_of(&sync.metadata)?;
            syncs.patch::<MetadataOnly>(name, &version, patch).await.map(|_| "updated")
        }
        DiscoveryStep::Delete(sync) => {
            syncs.delete(name, &version_of(&sync.metadata)?).await.map(|()| "deleted")
        }
        DiscoveryStep::Uncovered(why) => Err(ApiError::Refused(why)),
    }?;
    tracing::info!(namespace, name, "{done} a discovered ConnectionSync");
    Ok(())
}
