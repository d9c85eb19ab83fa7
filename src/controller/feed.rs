//! The watches of ConnectionSyncs that the flags call for.

use std::{cell::Cell, path::Path, rc::Rc};

use anyhow::Context;

use super::{directory::Key, options::Options};
use crate::{
    api::{ConnectionSync, namespace_of},
    kubernetes::ApiServer,
    model::Peer,
};

/// One watch of ConnectionSyncs.
pub struct Feed {
    pub api: ApiServer,
    pub namespace: Option<String>,
    /// The other Kubernetes cluster that it is in, if any.
    pub remote: Option<Rc<str>>,
    /// Whether this controller serves the objects of its hall there, or only reads.
    pub is_served: bool,
    /// Whether its last list succeeded.
    pub can_list: Cell<bool>,
    /// The namespaces that the controller's owner has named as other halls'.
    named: Vec<String>,
}

impl Feed {
    pub async fn all(options: &Options, api: &ApiServer) -> anyhow::Result<Vec<Self>> {
        let feed = |namespace: Option<&str>, is_served| Self {
            api: api.clone(),
            namespace: namespace.map(Into::into),
            remote: None,
            is_served,
            can_list: Cell::new(false),
            named: options.peer_namespaces.clone(),
        };
        let (served, in_sight) =
            (options.served_namespaces(), options.served_and_peer_namespaces());
        let local = if options.namespaces.is_empty() { &served } else { &in_sight };
        let mut feeds: Vec<Self> =
            local.iter().map(|&namespace| feed(namespace, served.contains(&namespace))).collect();

        for path in &options.peer_kubeconfigs {
            let api = ApiServer::connect(Some(path), None)
                .await
                .with_context(|| format!("the peer {} is unusable", path.display()))?;
            let remote = Some(peer_name(path, &feeds));
            let feed = |namespace| Self {
                api: api.clone(),
                remote: remote.clone(),
                ..feed(namespace, false)
            };
            match api.default_namespace() {
                "default" => feeds.extend(in_sight.iter().copied().map(feed)),
                named => feeds.push(Self { named: vec![named.to_owned()], ..feed(Some(named)) }),
            }
        }
        Ok(feeds)
    }

    pub fn peer(&self, sync: ConnectionSync) -> Peer {
        let is_named = self.named.iter().any(|named| named == namespace_of(&sync));
        Peer { sync: Rc::new(sync), remote: self.remote.clone(), is_named }
    }

    pub fn covers(&self, key: &Key) -> bool {
        key.remote == self.remote && self.namespace.as_ref().is_none_or(|own| *own == key.namespace)
    }
}

/// The file's stem, or its whole path when another peer has that stem.
fn peer_name(path: &Path, feeds: &[Feed]) -> Rc<str> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_taken = feeds.iter().any(|feed| feed.remote.as_deref() == Some(&stem));
    if is_taken { path.to_string_lossy().into() } else { stem.into() }
}
