//! Keeping a ConnectionSync for each FoundationDBCluster that matches a selector.

mod plan;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::runtime::watcher::Config;

use super::{feed::Feed, state::Controller};
use crate::{
    kubernetes::{
        Change, Collection, watch,
        wire::{ClusterObject, MetadataOnly, version_of},
    },
    model::ApiError,
};
use plan::{Discovered, Found, Step, plan};

const PERIOD: Duration = Duration::from_secs(1);
/// A failed write is tried again after this long, which is also how long another hall's controller
/// gets to cover a cluster.
const PATIENCE: Duration = Duration::from_secs(15);

/// What could not be settled, by namespace and name. It holds up nothing else.
type Troubles = HashMap<(String, String), Trouble>;

struct Trouble {
    since: Instant,
    /// The last thing logged about it.
    said: Option<String>,
}

pub async fn discover(controller: &Controller, feed: &Feed) {
    let options = &controller.options;
    let config = Config { label_selector: options.discover_selector.clone(), ..Config::default() };
    let mut changes = watch(&feed.api, Collection::CLUSTERS, feed.namespace.as_deref(), config);
    let entry = |object: ClusterObject| {
        let key = (
            object.metadata.namespace.clone().unwrap_or_default(),
            object.metadata.name.clone().unwrap_or_default(),
        );
        let cluster = object.into_cluster(None).ok();
        let wanted = cluster
            .and_then(|cluster| Discovered::from_cluster(&key.0, &cluster, options.discover_mode));
        (key, wanted)
    };
    // Absence from a partial or old list must never delete anything.
    let (mut found, mut is_whole) = (Found::new(), false);
    let mut troubles = Troubles::new();
    let mut timer = tokio::time::interval(PERIOD);
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(change) = changes.next() => match change {
                Change::ListBegan | Change::Failed(_) => (found, is_whole) = (Found::new(), false),
                Change::ListEnded => is_whole = true,
                Change::Listed(object) | Change::Applied(object) => found.extend([entry(object)]),
                Change::Deleted(object) => drop(found.remove(&entry(object).0)),
            },
            _ = timer.tick() => {
                if is_whole && feed.can_list.get() && controller.is_leader.get() {
                    troubles = reconcile(controller, feed, &found, troubles).await;
                    // The watches catch up with those writes before the next plan is made.
                    timer.reset();
                }
            }
        }
    }
}

async fn reconcile(
    controller: &Controller,
    feed: &Feed,
    found: &Found,
    mut earlier: Troubles,
) -> Troubles {
    let directory = &controller.directory;
    let keys = directory.keys().into_iter().filter(|key| feed.covers(key));
    let syncs: Vec<_> = keys.filter_map(|key| directory.get(&key)).collect();
    let mut troubles = Troubles::new();
    for ((namespace, name), step) in plan(found, &syncs, |hall| controller.options.serves(hall)) {
        let key = (namespace.to_owned(), name.to_owned());
        let trouble = match earlier.remove(&key) {
            Some(trouble) if trouble.since.elapsed() < PATIENCE => trouble,
            None if matches!(step, Step::Uncovered(_)) => {
                Trouble { since: Instant::now(), said: None }
            }
            before => {
                let why = match take(controller, namespace, name, step).await {
                    Ok(()) | Err(ApiError::Conflict) => continue,
                    Err(error) => error.to_string(),
                };
                if before.and_then(|trouble| trouble.said).as_ref() != Some(&why) {
                    tracing::warn!(namespace, name, why, "a cluster's ConnectionSync is not kept");
                }
                Trouble { since: Instant::now(), said: Some(why) }
            }
        };
        troubles.insert(key, trouble);
    }
    troubles
}

async fn take(
    controller: &Controller,
    namespace: &str,
    name: &str,
    step: Step<'_>,
) -> Result<(), ApiError> {
    let syncs = controller.api.at(Collection::SYNCS, namespace);
    let done = match step {
        Step::Create(object) => syncs.create::<MetadataOnly>(&object).await.map(|_| "created"),
        Step::Update(sync, patch) => {
            let version = version_of(&sync.metadata)?;
            syncs.patch::<MetadataOnly>(name, &version, patch).await.map(|_| "updated")
        }
        Step::Delete(sync) => {
            syncs.delete(name, &version_of(&sync.metadata)?).await.map(|()| "deleted")
        }
        Step::Uncovered(why) => Err(ApiError::Refused(why)),
    }?;
    tracing::info!(namespace, name, "{done} a discovered ConnectionSync");
    Ok(())
}
