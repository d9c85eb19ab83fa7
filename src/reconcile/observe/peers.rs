//! The other ConnectionSyncs: which are halls of this database, and which claim one of its copies.

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, annotation, consents_to, name_of, namespace_of},
    model::{Claim, Kubernetes, Peer, Place, Target},
};

const MAX_HALLS: usize = 16;

/// Anyone can name a database in a spec, so the name alone shows nothing across namespaces.
pub fn halls(sync: &ConnectionSync, peers: &[Peer]) -> Vec<Peer> {
    let is_visible = |peer: &&Peer| {
        let statuses = sync.status.as_ref().zip(peer.sync.status.as_ref());
        peer.is_neighbour_of(sync)
            || consents_to(&peer.sync, namespace_of(sync))
            || statuses.is_some_and(|(ours, theirs)| have_met_one_database(ours, theirs))
    };
    let others = others(sync, peers).filter(|peer| peer.sync.spec.database == sync.spec.database);
    let mut halls: Vec<Peer> = others.filter(is_visible).cloned().collect();
    // Strangers must not crowd out the halls that can help.
    halls.sort_by_key(|peer| !(peer.is_neighbour_of(sync) || is_named_by_the_owner(sync, peer)));
    halls.truncate(MAX_HALLS);
    halls.sort_by(|a, b| order(a).cmp(&order(b)));
    halls
}

/// Whether another hall's `string` may be dialled, to find the database `expected`.
///
/// A status is only its owner's word, and a dial presents this hall's credentials. So across
/// namespaces this hall's owner must have named that one, unless there is nothing to present.
pub fn may_lead(sync: &ConnectionSync, expected: Option<&str>, peer: &Peer, string: &str) -> bool {
    if peer.is_neighbour_of(sync) {
        return true;
    }
    let (Some(expected), Some(theirs)) = (expected, &peer.sync.status) else { return false };
    let is_same_database = match &sync.status {
        Some(ours) if ours.identity.as_deref() == Some(expected) => {
            have_met_one_database(ours, theirs)
        }
        _ => theirs.identity.as_deref() == Some(expected),
    };
    // FoundationDB presents the controller's own certificate where the spec names no Secret.
    let has_credentials = sync.spec.source.secret_name().is_some() || string.contains(":tls");
    consents_to(sync, namespace_of(&peer.sync))
        || (is_same_database && (is_named_by_the_owner(sync, peer) || !has_credentials))
}

/// In the controller's flags, or in the ConnectionSync's own `allow-from`.
fn is_named_by_the_owner(sync: &ConnectionSync, peer: &Peer) -> bool {
    let theirs = namespace_of(&peer.sync);
    peer.is_named || theirs == namespace_of(sync) || consents_to(sync, theirs)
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

/// Adds the claims of the other ConnectionSyncs that may write `target`. Of those that this
/// controller cannot see, it knows only what they have recorded on the object.
pub fn with_claims(
    target: Target,
    kubernetes: &impl Kubernetes,
    sync: &ConnectionSync,
    peers: &[Peer],
) -> Target {
    let recorded = target.recorded_claim();
    // A subscriber is in nobody's spec, so only its record tells who else keeps it.
    let keeps_it = |other: &ConnectionSync| {
        other.spec.subscribers.is_some()
            && recorded.as_ref().is_some_and(|it| {
                (&*it.namespace, &*it.name) == (namespace_of(other), name_of(other))
            })
    };
    let lists_it = |peer: &&Peer| {
        peer.remote.is_none()
            && (Place::listed_by(&peer.sync).any(|place| place.overlaps(&target.place))
                || (target.is_subscriber() && keeps_it(&peer.sync)))
    };
    let seen =
        others(sync, peers).filter(lists_it).map(|peer| Claim::of(&peer.sync, &target.place));
    let unseen = recorded.clone().filter(|claim| !kubernetes.sees(&claim.namespace));
    let allow_from = target.entry().and_then(|entry| entry.allow_from.as_deref());
    let is_shared_out_of_sight = unseen.is_some()
        || target.is_subscriber()
        || annotation::allowed(allow_from).any(|namespace| !kubernetes.sees(namespace));
    let claims = seen.chain(unseen).filter(|claim| target.consents_to(&claim.namespace)).collect();
    Target { claims, is_shared_out_of_sight, ..target }
}

fn others<'a>(sync: &ConnectionSync, peers: &'a [Peer]) -> impl Iterator<Item = &'a Peer> {
    peers.iter().filter(|peer| !peer.is_neighbour_of(sync) || name_of(&peer.sync) != name_of(sync))
}

fn order(peer: &Peer) -> impl Ord {
    (&peer.sync.spec.hall, &peer.remote, namespace_of(&peer.sync), name_of(&peer.sync))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hall(namespace: &str, identity: &str, secret: Option<&str>, allows: &str) -> ConnectionSync {
        let metadata =
            json!({"namespace": namespace, "annotations": {annotation::ALLOW_FROM: allows}});
        let source = json!({"foundationDB": {"cluster": "fdb", "secretName": secret}});
        let spec = json!({"database": "db", "hall": namespace, "source": source});
        let sync = json!({"metadata": metadata, "spec": spec, "status": {"identity": identity}});
        serde_json::from_value(sync).unwrap()
    }

    #[test]
    fn credentials_follow_only_a_hall_that_the_owner_named() {
        let (plain, tls) = ("db:x@127.0.0.1:4500", "db:x@127.0.0.1:4500:tls");
        #[rustfmt::skip]
        let rows = [
            // Our Secret and allow-from; their namespace, identity and string; named by a flag.
            (Some("tls"), "",     "ours",   "other", tls,   false, true),
            (Some("tls"), "",     "theirs", "same",  tls,   false, false),
            (Some("tls"), "",     "theirs", "same",  plain, false, false),
            (None,        "",     "theirs", "same",  tls,   false, false),
            (None,        "",     "theirs", "same",  plain, false, true),
            (None,        "",     "theirs", "other", plain, false, false),
            (Some("tls"), "",     "theirs", "same",  tls,   true,  true),
            (Some("tls"), "",     "theirs", "other", tls,   true,  false),
            (Some("tls"), "theirs", "theirs", "same", tls,  false, true),
        ];
        for row @ (secret, allows, namespace, identity, string, is_named, expected) in rows {
            // Their consent is never ours.
            let sync = hall(namespace, identity, None, "ours").into();
            let peer = Peer { sync, remote: None, is_named };
            let ours = hall("ours", "same", secret, allows);
            assert_eq!(may_lead(&ours, Some("same"), &peer, string), expected, "{row:?}");
        }
    }
}
