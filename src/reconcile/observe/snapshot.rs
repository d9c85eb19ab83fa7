//! Taking the snapshot: the hall's copies with their resourceVersions. They may come from a cache,
//! because every write is conditional on the version.

use std::rc::Rc;

use futures::future::join_all;

use super::{peers, pods};
use crate::{
    api::{ConnectionSync, check_now_of, namespace_of, verify_of},
    model::{
        ApiError, Cluster, Context, Entry, Freshness, Kind, Kubernetes, LabelledConfigMap,
        OPERATOR_KEY, Peer, Place, Pods, Read, Role, Snapshot, Target,
    },
    reconcile::{decide, memory::Memory},
    value::Format,
};

/// `None` when the ConnectionSync is gone.
pub async fn snapshot(
    context: &impl Context,
    memory: &Memory,
    mut freshness: Freshness,
) -> Result<Option<Snapshot>, ApiError> {
    let of_sync = if memory.status_write_failed { Freshness::Live } else { freshness };
    let Some(sync) = context.sync(of_sync).await? else { return Ok(None) };
    // If a person or a command has asked for a check, bypass the caches.
    let is_requested = memory.check_now.as_ref().is_some_and(|last| last != check_now_of(&sync));
    let echoed = sync.status.as_ref().and_then(|status| status.observed_verify.as_deref());
    if is_requested || verify_of(&sync) != echoed {
        freshness = Freshness::Live;
    }
    let home = namespace_of(&sync);
    let reader = Reader { kubernetes: context, memory, freshness, home };

    let listed = sync.spec.targets.iter().enumerate().filter_map(|(index, spec)| {
        let role = Role::Listed { index, adopt: spec.adopt };
        let format = spec.format.unwrap_or(sync.spec.source.format());
        Some(reader.target(Place::of_target(spec, home)?, role, format))
    });
    let ((cluster, operators), listed) =
        futures::join!(reader.operators_copies(sync.spec.source.cluster()), join_all(listed));

    let peers = context.peers(&sync);
    let listed = listed.into_iter().map(|it| peers::with_claims(it, context, &sync, &peers));
    let mut targets: Vec<_> = operators.into_iter().chain(listed).map(Rc::new).collect();
    let has_subscribers = add_subscribers(&mut targets, context, &sync, &peers);
    let halls = peers::halls(&sync, &peers);
    let stored = || sync.status.as_ref()?.stale_clients.clone();
    let stale_clients = context.observations().map_or_else(stored, |it| it.stale_clients);
    let snapshot = Snapshot {
        stale_clients: stale_clients.map(|stale| stale.clients).unwrap_or_default(),
        may_restart_pods: context.may_restart_pods(),
        sync,
        freshness,
        is_requested,
        cluster,
        targets,
        has_subscribers,
        pods: Pods::default(),
        halls,
    };
    Ok(Some(Snapshot { pods: pods::all(context, &snapshot), ..snapshot }))
}

/// Appends the admitted subscribers to `targets`. Returns `false` if they are still being listed.
fn add_subscribers(
    targets: &mut Vec<Rc<Target>>,
    kubernetes: &impl Kubernetes,
    sync: &ConnectionSync,
    peers: &[Peer],
) -> Result<bool, ApiError> {
    if sync.spec.subscribers.is_none() {
        return Ok(true);
    }
    let Some(labelled) = kubernetes.labelled_config_maps(sync)? else { return Ok(false) };
    let admitted = decide::admit(sync, targets, labelled)?;
    targets.extend(admitted.into_iter().map(|LabelledConfigMap { place, entry, .. }| {
        let (home, format) = (namespace_of(sync), sync.spec.source.format());
        let target = Target::new(place, home, Role::Subscriber, format, Ok(Some(entry)));
        Rc::new(peers::with_claims(target, kubernetes, sync, peers))
    }));
    Ok(true)
}

struct Reader<'a, K> {
    kubernetes: &'a K,
    memory: &'a Memory,
    freshness: Freshness,
    home: &'a str,
}

impl<K: Kubernetes> Reader<'_, K> {
    async fn operators_copies(&self, name: Option<&str>) -> (Option<Read<Cluster>>, Vec<Target>) {
        let Some(name) = name else { return (None, Vec::new()) };
        let place = Place::new(Kind::Cluster, self.home, name, None);
        let fetch = |freshness| self.kubernetes.cluster(&place, freshness);
        let read = self.read(&place, |cluster: &Cluster| &cluster.status, fetch).await;
        let Ok(Some(cluster)) = &read else { return (Some(read), Vec::new()) };

        let mut copies = join_all(cluster.config_maps.iter().map(|name| {
            let place = Place::new(Kind::ConfigMap, self.home, name, Some(OPERATOR_KEY));
            self.target(place, Role::OperatorConfigMap, Format::ClusterFile)
        }))
        .await;
        // The operator's ConfigMap has two possible names, and an unrelated one may have the other.
        let is_in_use = |copy: &Target| {
            copy.found.is_err()
                || copy.entry().is_some_and(|e| e.text.is_some() || e.owned_by_operator)
        };
        if copies.iter().any(is_in_use) {
            copies.retain(is_in_use);
        } else {
            copies.truncate(1);
        }
        let status = Ok(Some(cluster.status.clone()));
        copies.insert(
            0,
            Target::new(place, self.home, Role::OperatorStatus, Format::ClusterFile, status),
        );
        (Some(read), copies)
    }

    async fn target(&self, place: Place, role: Role, format: Format) -> Target {
        let fetch = |freshness| self.kubernetes.entry(&place, freshness);
        let found = self.read(&place, |entry| entry, fetch).await;
        Target::new(place, self.home, role, format, found)
    }

    /// Reads from the cache if it may. A cache that lags behind hallsync's own write looks like a
    /// revert, so an apparent revert is checked with a live read.
    async fn read<T, F: Future<Output = Read<T>>>(
        &self,
        place: &Place,
        entry_of: fn(&T) -> &Entry,
        fetch: impl Fn(Freshness) -> F,
    ) -> Read<T> {
        let remembered = self.memory.copy(place);
        if self.freshness != Freshness::Live && !remembered.is_some_and(|it| it.must_be_read_live) {
            let cached = fetch(self.freshness).await?;
            let text = cached.as_deref().and_then(|object| entry_of(object).text.as_ref());
            let contest = remembered.and_then(|it| it.contest.as_ref());
            if !contest.is_some_and(|it| it.was_overwritten(text)) {
                return Ok(cached);
            }
        }
        fetch(Freshness::Live).await
    }
}
