//! Step 1: the hall's copies with their resourceVersions, taken before the database is asked.

use std::{collections::BTreeSet, rc::Rc};

use futures::future::join_all;

use super::{
    halls,
    memory::Memory,
    objects::{Cluster, Entry, Kind, OPERATOR_KEY, Peer, Place, Pod},
    world::{ApiError, Freshness, Read, World},
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, TargetSpec, annotation, namespace_of},
    value::Format,
};

pub struct Snapshot {
    pub sync: Rc<ConnectionSync>,
    /// `None` when the spec names no FoundationDBCluster.
    pub cluster: Option<Read<Cluster>>,
    /// The operator's status first, then its ConfigMap, then the listed targets.
    pub targets: Vec<Rc<Target>>,
    pub pods: Pods,
    pub peers: Vec<Peer>,
}

pub struct Target {
    pub place: Place,
    pub label: String,
    pub role: Role,
    pub format: Format,
    pub found: Read<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    OperatorStatus,
    OperatorConfigMap,
    Listed { index: usize, adopt: bool },
}

#[derive(Default)]
pub struct Pods {
    pub of_database: Vec<Rc<Pod>>,
    pub of_clients: Vec<Rc<Pod>>,
    pub loading: bool,
    pub errors: Vec<ApiError>,
}

impl Target {
    pub fn entry(&self) -> Option<&Entry> {
        self.found.as_ref().ok()?.as_deref()
    }

    pub fn text(&self) -> Option<&Rc<str>> {
        self.entry()?.text.as_ref()
    }

    pub fn is_operators(&self) -> bool {
        !matches!(self.role, Role::Listed { .. })
    }

    /// The namespace is the trust boundary, and a Secret is guarded even within it.
    pub fn consents_to(&self, home: &str) -> bool {
        (self.place.kind != Kind::Secret && self.place.namespace == home)
            || annotation::allows(self.entry().and_then(|entry| entry.allow_from.as_deref()), home)
    }
}

impl Pods {
    pub fn all(&self) -> impl Iterator<Item = &Rc<Pod>> {
        self.of_database.iter().chain(&self.of_clients)
    }

    fn accept(&mut self, listed: Result<Option<Vec<Rc<Pod>>>, ApiError>) -> Vec<Rc<Pod>> {
        match listed {
            Ok(Some(pods)) => return pods,
            Ok(None) => self.loading = true,
            Err(error) if self.errors.contains(&error) => {}
            Err(error) => self.errors.push(error),
        }
        Vec::new()
    }
}

impl Snapshot {
    /// `None` when the ConnectionSync is gone.
    pub async fn take(
        world: &impl World,
        memory: &Memory,
        freshness: Freshness,
    ) -> Result<Option<Self>, ApiError> {
        let sync_freshness = if memory.reread_sync { Freshness::Live } else { freshness };
        let Some(sync) = world.sync(sync_freshness).await? else { return Ok(None) };
        let home = namespace_of(&sync);
        let reader = Reader { world, memory, freshness, home };

        let listed = sync.spec.targets.iter().enumerate().filter_map(|(index, spec)| {
            let role = Role::Listed { index, adopt: spec.adopt };
            let format = spec.format.unwrap_or(sync.spec.source.format());
            Some(reader.target(place_of(spec, home)?, role, format))
        });
        let ((cluster, mut targets), listed) =
            futures::join!(reader.operators_copies(sync.spec.source.cluster()), join_all(listed));
        targets.extend(listed);

        let peers = halls::visible(&sync, world.peers(&sync.spec.database));
        let mut snapshot = Self { sync, cluster, targets, pods: Pods::default(), peers };
        snapshot.pods = snapshot.select_pods(world);
        Ok(Some(snapshot))
    }

    pub fn select_pods(&self, world: &impl World) -> Pods {
        let home = self.namespace();
        let mut pods = Pods::default();
        if let Some(cluster) = self.found_cluster() {
            pods.of_database = pods.accept(world.pods(home, &cluster.pods));
        }
        if self.sync.spec.pods.is_empty() {
            return pods;
        }
        let key = |pod: &Pod| (pod.namespace.clone(), pod.name.clone());
        let mut seen: BTreeSet<_> = pods.of_database.iter().map(|pod| key(pod)).collect();
        for spec in &self.sync.spec.pods {
            let selected =
                pods.accept(world.pods(spec.namespace.as_deref().unwrap_or(home), &spec.selector));
            let counts = |pod: &Rc<Pod>| self.may_see(pod) && seen.insert(key(pod));
            pods.of_clients.extend(selected.into_iter().filter(counts));
        }
        pods
    }

    fn may_see(&self, pod: &Pod) -> bool {
        let home = self.namespace();
        let is_shared_with_pod = |target: &Rc<Target>| {
            target.consents_to(home) && pod.deliveries_of(&target.place).next().is_some()
        };
        *pod.namespace == *home
            || annotation::allows(pod.allow_from.as_deref(), home)
            || self.targets.iter().any(is_shared_with_pod)
    }

    pub fn namespace(&self) -> &str {
        namespace_of(&self.sync)
    }

    pub fn status(&self) -> Option<&ConnectionSyncStatus> {
        self.sync.status.as_ref()
    }

    pub fn found_cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()?.as_ref().ok()?.as_deref()
    }

    pub fn operators_copies(&self) -> impl Iterator<Item = &Rc<Target>> {
        self.targets.iter().filter(|target| target.is_operators())
    }

    pub fn pinned_identity(&self) -> Option<&str> {
        self.status()?.identity.as_deref().filter(|identity| !identity.is_empty())
    }

    pub fn check_now(&self) -> &str {
        check_now_of(&self.sync)
    }

    /// The description in the operator's status, or else in the ConfigMap that is built from it.
    pub fn own_description(&self) -> Option<String> {
        self.operators_copies()
            .find_map(|copy| Format::ClusterFile.parse(copy.text()?).ok()?.value.description)
    }

    /// A person's choice overrides the pin.
    pub fn expected_identity(&self) -> Option<&str> {
        let chosen = Some(self.sync.spec.identity.as_str()).filter(|identity| !identity.is_empty());
        chosen.or_else(|| self.pinned_identity())
    }
}

pub fn check_now_of(sync: &ConnectionSync) -> &str {
    let annotations = sync.metadata.annotations.as_ref();
    annotations.and_then(|all| all.get(annotation::CHECK_NOW)).map_or("", String::as_str)
}

fn place_of(spec: &TargetSpec, home: &str) -> Option<Place> {
    let (kind, named) = match (&spec.config_map, &spec.secret) {
        (Some(named), _) => (Kind::ConfigMap, named),
        (None, secret) => (Kind::Secret, secret.as_ref()?),
    };
    Some(Place::new(
        kind,
        named.namespace.as_deref().unwrap_or(home),
        &named.name,
        named.key.as_deref(),
    ))
}

struct Reader<'a, W> {
    world: &'a W,
    memory: &'a Memory,
    freshness: Freshness,
    home: &'a str,
}

impl<W: World> Reader<'_, W> {
    async fn operators_copies(
        &self,
        name: Option<&str>,
    ) -> (Option<Read<Cluster>>, Vec<Rc<Target>>) {
        let Some(name) = name else { return (None, Vec::new()) };
        let place = Place::new(Kind::Cluster, self.home, name, None);
        let read =
            self.read(&place, |c: &Cluster| &c.status, |how| self.world.cluster(&place, how)).await;
        let Ok(Some(cluster)) = &read else { return (Some(read), Vec::new()) };

        let mut copies = join_all(cluster.config_maps.iter().map(|name| {
            let place = Place::new(Kind::ConfigMap, self.home, name, Some(OPERATOR_KEY));
            self.target(place, Role::OperatorConfigMap, Format::ClusterFile)
        }))
        .await;
        // Of two possible names, one may belong to something else altogether.
        let is_in_use = |copy: &Rc<Target>| {
            copy.found.is_err()
                || copy.entry().is_some_and(|e| e.text.is_some() || e.owned_by_operator)
        };
        if copies.iter().any(is_in_use) {
            copies.retain(is_in_use);
        } else {
            copies.truncate(1);
        }
        let status = Target {
            label: place.label(self.home),
            place,
            role: Role::OperatorStatus,
            format: Format::ClusterFile,
            found: Ok(Some(cluster.status.clone())),
        };
        copies.insert(0, Rc::new(status));
        (Some(read), copies)
    }

    async fn target(&self, place: Place, role: Role, format: Format) -> Rc<Target> {
        let found = self.read(&place, |entry| entry, |how| self.world.entry(&place, how)).await;
        Rc::new(Target { label: place.label(self.home), place, role, format, found })
    }

    /// A cache that lags behind hallsync's own write looks like a revert, so that is read again, live.
    async fn read<T, F: Future<Output = Read<T>>>(
        &self,
        place: &Place,
        entry_of: fn(&T) -> &Entry,
        fetch: impl Fn(Freshness) -> F,
    ) -> Read<T> {
        if self.freshness != Freshness::Live && !self.memory.reread.contains(place) {
            let cached = fetch(self.freshness).await?;
            let text = cached.as_deref().and_then(|object| entry_of(object).text.as_ref());
            if !self.memory.contests.get(place).is_some_and(|contest| contest.was_overwritten(text))
            {
                return Ok(cached);
            }
        }
        fetch(Freshness::Live).await
    }
}
