//! Taking the snapshot: the hall's copies with their resourceVersions. A cache is fine.

use std::rc::Rc;

use futures::future::join_all;

use super::{peers, pods};
use crate::{
    api::{ConnectionSync, check_now_of, namespace_of, verify_of},
    model::{
        ApiError, Cluster, Entry, Freshness, Kind, Kubernetes, OPERATOR_KEY, Peer, Place, Pods,
        Read, Role, Snapshot, Target,
    },
    reconcile::memory::Memory,
    value::Format,
};

/// `None` when the ConnectionSync is gone.
pub async fn snapshot(
    kubernetes: &impl Kubernetes,
    memory: &Memory,
    mut freshness: Freshness,
) -> Result<Option<Snapshot>, ApiError> {
    let of_sync = if memory.status_write_failed { Freshness::Live } else { freshness };
    let Some(sync) = kubernetes.sync(of_sync).await? else { return Ok(None) };
    if memory.check_now.as_ref().is_some_and(|honoured| honoured != check_now_of(&sync)) {
        freshness = Freshness::Live;
    }
    let home = namespace_of(&sync);
    let is_verified =
        verify_of(&sync) == sync.status.as_ref().and_then(|it| it.observed_verify.as_deref());
    let reader = Reader {
        kubernetes,
        memory,
        freshness: if is_verified { freshness } else { Freshness::Live },
        home,
    };

    let listed = sync.spec.targets.iter().enumerate().filter_map(|(index, spec)| {
        let role = Role::Listed { index, adopt: spec.adopt };
        let format = spec.format.unwrap_or(sync.spec.source.format());
        Some(reader.target(Place::of_target(spec, home)?, role, format))
    });
    let ((cluster, operators), listed) =
        futures::join!(reader.operators_copies(sync.spec.source.cluster()), join_all(listed));

    let peers = kubernetes.peers(&sync);
    let listed = listed.into_iter().map(|it| peers::with_claims(it, kubernetes, &sync, &peers));
    let mut targets: Vec<_> = operators.into_iter().chain(listed).map(Rc::new).collect();
    let has_subscribers = add_subscribers(&mut targets, kubernetes, &sync, &peers);
    let halls = peers::halls(&sync, &peers);
    let snapshot = Snapshot {
        sync,
        freshness,
        cluster,
        targets,
        has_subscribers,
        pods: Pods::default(),
        halls,
    };
    Ok(Some(Snapshot { pods: pods::all(kubernetes, &snapshot), ..snapshot }))
}

/// Whether they are known yet. One that is listed too stays a listed target.
fn add_subscribers(
    targets: &mut Vec<Rc<Target>>,
    kubernetes: &impl Kubernetes,
    sync: &ConnectionSync,
    peers: &[Peer],
) -> Result<bool, ApiError> {
    let Some(spec) = &sync.spec.subscribers else { return Ok(true) };
    let Some(mut found) = kubernetes.subscribers(sync, &spec.namespace_selector)? else {
        return Ok(false);
    };
    found.retain(|(place, _)| !targets.iter().any(|target| target.place.overlaps(place)));
    targets.extend(found.into_iter().map(|(place, entry)| {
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
        // Of two possible names, one may belong to something else altogether.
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

    /// A cache that lags behind hallsync's own write looks like a revert, so that is read again, live.
    async fn read<T, F: Future<Output = Read<T>>>(
        &self,
        place: &Place,
        entry_of: fn(&T) -> &Entry,
        fetch: impl Fn(Freshness) -> F,
    ) -> Read<T> {
        if self.freshness != Freshness::Live && !self.memory.has_failed_to_write(place) {
            let cached = fetch(self.freshness).await?;
            let text = cached.as_deref().and_then(|object| entry_of(object).text.as_ref());
            if !self.memory.was_overwritten(place, text) {
                return Ok(cached);
            }
        }
        fetch(Freshness::Live).await
    }
}
