//! The other halls: which of them this one may see, and how status shows them.

use super::objects::Peer;
use crate::{
    api::{
        ConnectionSync, ConnectionSyncStatus, HallStatus, Truth, annotation, name_of, namespace_of,
    },
    support::{clock::Timestamp, text::printable},
};

const MAX_HALLS: usize = 16;

/// Anyone can name a database in a spec, so the name alone shows nothing across namespaces.
pub fn visible(sync: &ConnectionSync, mut peers: Vec<Peer>) -> Vec<Peer> {
    peers.retain(|peer| {
        if is_neighbour(sync, peer) {
            return name_of(&peer.sync) != name_of(sync);
        }
        let annotations = peer.sync.metadata.annotations.as_ref();
        let allow_from = annotations.and_then(|all| all.get(annotation::ALLOW_FROM));
        let statuses = sync.status.as_ref().zip(peer.sync.status.as_ref());
        annotation::allows(allow_from.map(String::as_str), namespace_of(sync))
            || statuses.is_some_and(|(ours, theirs)| have_met_one_database(ours, theirs))
    });
    peers.sort_by(|a, b| order(a).cmp(&order(b)));
    peers.truncate(MAX_HALLS);
    peers
}

fn order(peer: &Peer) -> impl Ord {
    (&peer.sync.spec.hall, &peer.remote, namespace_of(&peer.sync), name_of(&peer.sync))
}

pub fn is_neighbour(sync: &ConnectionSync, peer: &Peer) -> bool {
    peer.remote.is_none() && namespace_of(&peer.sync) == namespace_of(sync)
}

fn have_met_one_database(ours: &ConnectionSyncStatus, theirs: &ConnectionSyncStatus) -> bool {
    let Some(identity) = ours.identity.as_ref().filter(|_| ours.identity == theirs.identity) else {
        return false;
    };
    // A pinned description is neither secret nor unique. A generation ID is both.
    let shares_a_generation = || {
        ours.history
            .iter()
            .any(|a| theirs.history.iter().any(|b| a.generation_id == b.generation_id))
    };
    !ours.descriptions.contains(identity) || shares_a_generation()
}

pub fn row(peer: &Peer, now: Timestamp) -> HallStatus {
    let status = peer.sync.status.as_ref();
    let (ready, reason) =
        status.map_or((Truth::Unknown, "Pending"), |status| status.verdict_at(now));
    let (remote, colon) = peer.remote.as_deref().map_or(("", ""), |remote| (remote, ":"));
    HallStatus {
        hall: peer.sync.spec.hall.clone(),
        object: [remote, colon, namespace_of(&peer.sync), "/", name_of(&peer.sync)].concat(),
        generation_id: status.and_then(|s| s.generation_id.as_deref()).map(|id| printable(id, 64)),
        ready,
        reason: printable(reason, 64),
    }
}

/// When the next of their verdicts expires.
pub fn next_expiry(peers: &[Peer], now: Timestamp) -> Option<Timestamp> {
    peers
        .iter()
        .filter_map(|peer| peer.sync.status.as_ref()?.valid_until)
        .filter(|&at| at > now)
        .min()
}
