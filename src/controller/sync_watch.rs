//! The watches of ConnectionSyncs, in this cluster and in its peers.

use std::rc::Rc;

use kube::runtime::watcher::Config;

use super::{
    directory::{Directory, SyncKey},
    options::Options,
};
use crate::{
    api::{ConnectionSync, namespace_of},
    kubernetes::{
        ApiServer, Collection,
        cache::{Change, ObjectKey, Reflector},
        watch,
        wire::SyncObject,
    },
    model::Peer,
};

/// One watch of ConnectionSyncs.
pub struct SyncWatch {
    pub api: ApiServer,
    pub namespace: Option<String>,
    /// The other Kubernetes cluster that it is in, if any.
    remote: Option<Rc<str>>,
    /// Whether this controller reconciles its hall's ConnectionSyncs there, or only reads them as peers.
    pub is_served: bool,
    pub syncs: Rc<Reflector<Peer>>,
    /// The namespaces that the controller's owner has named as other halls'.
    named: Vec<String>,
    /// The namespace here that a peer's corresponds to. `None` for the one of the same name.
    counterpart: Option<Rc<str>>,
}

impl SyncWatch {
    fn new(options: &Options, api: &ApiServer, namespace: Option<&str>) -> Self {
        Self {
            api: api.clone(),
            namespace: namespace.map(Into::into),
            remote: None,
            is_served: false,
            syncs: Rc::default(),
            named: options.peer_namespaces.clone(),
            counterpart: None,
        }
    }

    pub fn of_this_cluster(options: &Options, api: &ApiServer) -> Vec<Self> {
        let (served, in_sight) =
            (options.served_namespaces(), options.served_and_peer_namespaces());
        let watched = if options.namespaces.is_empty() { &served } else { &in_sight };
        let watch = |&it| Self { is_served: served.contains(&it), ..Self::new(options, api, it) };
        watched.iter().map(watch).collect()
    }

    /// `namespaces` are those that the peer's kubeconfig names, where none means all. If it does not
    /// say, they are the same as here.
    pub fn of_peer(
        options: &Options,
        api: &ApiServer,
        name: &Rc<str>,
        namespaces: Option<&[String]>,
    ) -> Vec<Self> {
        let watch = |it| Self { remote: Some(name.clone()), ..Self::new(options, api, it) };
        match namespaces {
            None => options.served_and_peer_namespaces().into_iter().map(watch).collect(),
            Some([]) => vec![watch(None)],
            // Where each side has one namespace, the two correspond whatever they are called.
            Some([only]) => {
                let counterpart = if let [own] = &options.namespaces[..] {
                    Some(own.as_str().into())
                } else {
                    None
                };
                vec![Self { named: vec![only.clone()], counterpart, ..watch(Some(only)) }]
            }
            // Some may be tenants', so only the namespace that corresponds to a hall's is trusted.
            Some(all) => all.iter().map(|it| watch(Some(it))).collect(),
        }
    }

    pub fn reads_the_same_as(&self, other: &Self) -> bool {
        self.namespace == other.namespace
    }

    /// Keeps `directory` current for ever, and then shows each batch of changes to `notify`.
    pub async fn follow(&self, directory: &Directory, notify: impl Fn(Vec<Change<Peer, SyncKey>>)) {
        let events =
            watch(&self.api, Collection::SYNCS, self.namespace.as_deref(), Config::default());
        let slim = |_: &_, object: SyncObject, _| Some(self.peer(object.into()));
        let following = self.syncs.follow(events, slim, |_, changes| {
            let changes: Vec<_> = changes.into_iter().map(|it| self.in_its_cluster(it)).collect();
            // All are recorded before any worker starts, so that each sees its peers from the first.
            changes.iter().for_each(|change| directory.record(change));
            notify(changes);
            if self.remote.is_none() && self.syncs.has_listed() {
                directory.note_listed(self.namespace.as_deref());
            }
        });
        following.await;
    }

    /// Takes its ConnectionSyncs out of `directory`, for a watch that has ended.
    pub fn forget(&self, directory: &Directory) {
        for key in self.syncs.all().into_keys() {
            directory.record(&self.in_its_cluster(self.syncs.put(key, None)));
        }
    }

    fn in_its_cluster(&self, change: Change<Peer, ObjectKey>) -> Change<Peer, SyncKey> {
        let Change { key, before, after } = change;
        Change { key: SyncKey { remote: self.remote.clone(), object: key }, before, after }
    }

    fn peer(&self, sync: ConnectionSync) -> Peer {
        let is_named = self.named.iter().any(|named| named == namespace_of(&sync));
        let counterpart = || self.counterpart.clone().unwrap_or_else(|| namespace_of(&sync).into());
        let linked_to = self.remote.is_some().then(counterpart);
        Peer { sync: Rc::new(sync), remote: self.remote.clone(), is_named, linked_to }
    }
}
