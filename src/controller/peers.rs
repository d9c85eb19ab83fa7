//! The other Kubernetes clusters: following their kubeconfigs as those change, and knowing whether
//! each can be read.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use anyhow::Context;
use futures::future::{join, join_all};

use super::{options::Options, state::Controller, sync_watch::SyncWatch};
use crate::{
    api::PeerStatus,
    kubernetes::{ApiServer, Collection, PeerAccess, wire::MetadataOnly},
    support::{mount::files_in, task::Task, text::error_chain},
};

const LISTING_PERIOD: Duration = Duration::from_millis(500);
const FILE_PERIOD: Duration = Duration::from_secs(2);
/// A watch stays open after its token is revoked, and is silent when its server hangs. So each peer
/// also gets a small request this often.
const PROBE_PERIOD: Duration = Duration::from_secs(10);

struct Followed {
    /// What its kubeconfig held when the task began.
    contents: Vec<u8>,
    /// They outlast a new token, so that the peer's halls stay known even if that one is bad.
    watches: Rc<RefCell<Vec<Rc<SyncWatch>>>>,
    _task: Task,
}

/// A kubeconfig that a flag names must be usable at the start, since it may be a typo.
/// Every peer counts as down until it has been read, so that status never leaves one out.
pub async fn prepare(controller: &Controller) -> anyhow::Result<()> {
    let options = &controller.options;
    kubeconfigs(options).keys().for_each(|name| controller.note_peer(name, Some(unread(name))));
    for path in &options.peer_kubeconfigs {
        let unusable = || format!("the peer {} is unusable", path.display());
        ApiServer::connect(Some(path), None).await.with_context(unusable)?;
    }
    Ok(())
}

fn unread(name: &str) -> PeerStatus {
    PeerStatus { name: name.to_owned(), ..PeerStatus::default() }
}

pub async fn follow_all(controller: &Rc<Controller>) {
    let mut followed = BTreeMap::<Rc<str>, Followed>::new();
    loop {
        let files = kubeconfigs(&controller.options);
        for (name, gone) in followed.extract_if(.., |name, _| !files.contains_key(name)) {
            gone.watches.take().iter().for_each(|watch| watch.forget(&controller.directory));
            controller.note_peer(&name, None);
        }
        for (name, path) in files {
            let contents = tokio::fs::read(&path).await.unwrap_or_default();
            if followed.get(&name).is_none_or(|known| known.contents != contents) {
                if !followed.contains_key(&name) {
                    controller.note_peer(&name, Some(unread(&name)));
                }
                let watches = followed.remove(&name).map(|it| it.watches).unwrap_or_default();
                let task =
                    Task::spawn(follow(controller.clone(), name.clone(), path, watches.clone()));
                followed.insert(name, Followed { contents, watches, _task: task });
            }
        }
        tokio::time::sleep(FILE_PERIOD).await;
    }
}

/// Each peer's kubeconfig, by its name. One that `hallsync link` made takes the place of a flag's of
/// the same name.
fn kubeconfigs(options: &Options) -> BTreeMap<Rc<str>, PathBuf> {
    let mut files = BTreeMap::new();
    for path in &options.peer_kubeconfigs {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = if files.contains_key(&*stem) { path.to_string_lossy() } else { stem };
        files.insert(name.into(), path.clone());
    }
    match options.peer_directory.as_deref().map(files_in) {
        Some(Ok(linked)) => files.extend(linked.into_iter().map(|(name, it)| (name.into(), it))),
        Some(Err(error)) if error.kind() != ErrorKind::NotFound => {
            tracing::warn!(%error, "the Secret of linked clusters cannot be read");
        }
        Some(Err(_)) | None => {}
    }
    files
}

async fn follow(
    controller: Rc<Controller>,
    name: Rc<str>,
    path: PathBuf,
    kept: Rc<RefCell<Vec<Rc<SyncWatch>>>>,
) {
    let mut status = unread(&name);
    let (api, access) = match connect(&path).await {
        Ok(connected) => connected,
        Err(error) => {
            status.problem = Some(format!("its kubeconfig is unusable: {}", error_chain(&*error)));
            return controller.note_peer(&name, Some(status));
        }
    };
    status.token_expires_at = access.token_expires_at;
    let mut watches =
        SyncWatch::of_peer(&controller.options, &api, &name, access.namespaces.as_deref());
    for earlier in kept.take() {
        match watches.iter_mut().find(|it| it.reads_the_same_as(&earlier)) {
            Some(watch) => watch.syncs = earlier.syncs.clone(),
            None => earlier.forget(&controller.directory),
        }
    }
    let watches: Vec<_> = watches.into_iter().map(Rc::new).collect();
    kept.replace(watches.clone());

    let probing = async {
        loop {
            let problem =
                join_all(watches.iter().map(|it| probe(it))).await.into_iter().flatten().next();
            // It is not up before its halls are known, so that whoever waits for that sees them.
            let is_listing = problem.is_none() && !watches.iter().all(|it| it.syncs.is_settled());
            if !is_listing {
                let status = PeerStatus { up: problem.is_none(), problem, ..status.clone() };
                controller.note_peer(&name, Some(status));
            }
            tokio::time::sleep(if is_listing { LISTING_PERIOD } else { PROBE_PERIOD }).await;
        }
    };
    let watching = watches.iter().map(|watch| watch.follow(&controller.directory, |_| {}));
    join(join_all(watching), probing).await;
}

async fn connect(path: &Path) -> anyhow::Result<(ApiServer, PeerAccess)> {
    Ok((ApiServer::connect(Some(path), None).await?, PeerAccess::read(path)?))
}

/// Why the ConnectionSyncs of this watch cannot be read.
async fn probe(watch: &SyncWatch) -> Option<String> {
    let syncs = watch.api.at(Collection::SYNCS, watch.namespace.as_deref());
    match syncs.list::<MetadataOnly>(Some("metadata.name=-")).await {
        Ok(Some(_)) => {
            watch.syncs.failure().filter(|_| !watch.syncs.can_list()).map(|it| it.to_string())
        }
        Ok(None) => Some("hallsync's CRD is not installed there".to_owned()),
        Err(error) => Some(error.to_string()),
    }
}
