//! The other ConnectionSyncs: which are halls of this database, and which claim one of its copies.

use crate::{
    api::{ConnectionSync, annotation, consents_to, name_of, namespace_of},
    model::{Claim, HallIdentity, Kubernetes, Peer, Pin, Place, Target, group_halls},
    value::DatabaseKind,
};

const MAX_HALLS: usize = 16;

/// The other halls of this database. Anyone can put any name in `spec.database`, so a hall in
/// another namespace that has pinned a different database is left out, even if it consents.
pub fn halls(sync: &ConnectionSync, peers: &[Peer]) -> Vec<Peer> {
    let candidates: Vec<_> =
        others(sync, peers).filter(|peer| peer.sync.spec.database == sync.spec.database).collect();
    let theirs = candidates.iter().map(|peer| HallIdentity::of(&peer.sync, peer.remote.as_deref()));
    let all: Vec<_> = [HallIdentity::of(sync, None)].into_iter().chain(theirs).collect();
    let group = group_halls(&all).into_iter().find(|it| it.halls.contains(&0)).unwrap_or_default();

    let is_visible = |&(index, peer): &(usize, &Peer)| {
        let (ours, theirs) = (&all[0], &all[index]);
        let is_in_group = group.halls.binary_search(&index).is_ok();
        // A hall that has been told to accept a database needs that database's halls to find it.
        let is_accepted = ours.accepted.is_some_and(|id| theirs.pin == Some(Pin::ClusterId(id)));
        // A hall in the same namespace counts even with another pin: it may be the only one that
        // knows of a rebuilt database.
        peer.is_neighbour_of(sync)
            || (is_in_group && ours.pin.is_some() && theirs.pin.is_some())
            || ((is_in_group || is_accepted)
                && (consents_to(&peer.sync, namespace_of(sync)) || peer.is_linked_to(sync)))
    };
    let visible = (1..).zip(candidates.iter().copied()).filter(is_visible);
    let mut halls: Vec<Peer> = visible.map(|(_, peer)| peer.clone()).collect();
    // The list is bounded, so the halls whose strings may be dialled come first.
    halls.sort_by_key(|peer| !(peer.is_neighbour_of(sync) || is_named_by_the_owner(sync, peer)));
    halls.truncate(MAX_HALLS);
    halls.sort_by(|a, b| order(a).cmp(&order(b)));
    halls
}

/// Whether another hall's `string` may be dialled, to find the database `expected`.
///
/// Whoever owns the other hall can put any string in its status, and a dial presents this hall's
/// credentials. So a hall in another namespace must have been named by this hall's owner, unless
/// there are no credentials to present.
pub fn may_lead(sync: &ConnectionSync, expected: Option<&str>, peer: &Peer, string: &str) -> bool {
    if peer.is_neighbour_of(sync) {
        return true;
    }
    let (Some(expected), Some(theirs)) = (expected, &peer.sync.status) else { return false };
    let is_pinned = sync.status.as_ref().is_some_and(|it| it.identity.as_deref() == Some(expected));
    let both = [HallIdentity::of(sync, None), HallIdentity::of(&peer.sync, peer.remote.as_deref())];
    let is_same_database = theirs.identity.as_deref() == Some(expected)
        && (!is_pinned || group_halls(&both).len() == 1);
    // FoundationDB presents the controller's own certificate where the spec names no Secret.
    let has_credentials = sync.spec.source.secret_name().is_some() || string.contains(":tls");
    consents_to(sync, namespace_of(&peer.sync))
        || (is_same_database && (is_named_by_the_owner(sync, peer) || !has_credentials))
}

/// Whether a hall that has pinned nothing may take its database from `peer`, in a linked cluster.
///
/// Each cluster may have a database of its own by this name, so the name is not enough. Either one of
/// the hall's `own` strings once led to the peer's database, or halls in two other clusters share it.
pub fn may_introduce<'a>(
    sync: &ConnectionSync,
    mut own: impl Iterator<Item = &'a str>,
    peer: &Peer,
    halls: &[Peer],
) -> bool {
    let (kind, evidence) = (sync.spec.source.kind(), peer.sync.evidence());
    let is_known_there = |text: &str| {
        kind.format().parse(text).is_ok_and(|it| match kind {
            DatabaseKind::FoundationDb => evidence.vouches_for(&it.value),
            DatabaseKind::Etcd => {
                it.value.members.iter().any(|url| evidence.addresses.contains(url))
            }
        })
    };
    let pin = |hall: &Peer| hall.sync.status.as_ref()?.identity.clone();
    let shares_it = |other: &Peer| {
        other.is_linked_to(sync)
            && other.remote != peer.remote
            && pin(other).is_some()
            && pin(other) == pin(peer)
    };
    peer.is_linked_to(sync) && (own.any(is_known_there) || halls.iter().any(shares_it))
}

/// Whether `peer` is in this namespace, or in one that the controller's flags or this
/// ConnectionSync's `allow-from` names.
fn is_named_by_the_owner(sync: &ConnectionSync, peer: &Peer) -> bool {
    let theirs = namespace_of(&peer.sync);
    peer.is_named
        || peer.is_linked_to(sync)
        || theirs == namespace_of(sync)
        || consents_to(sync, theirs)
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
    // No spec lists a subscriber, so only the claim recorded on it shows who else keeps it.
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
    fn a_namesake_in_another_namespace_is_no_hall_even_with_its_consent() {
        let peer = |namespace, identity, allows| {
            let sync = hall(namespace, identity, None, allows).into();
            Peer { sync, remote: None, linked_to: None, is_named: true }
        };
        let peers = [peer("staging", "other", "ours"), peer("az2", "same", "")];
        let found = halls(&hall("ours", "same", None, "staging"), &peers);
        assert_eq!(found.iter().map(|it| namespace_of(&it.sync)).collect::<Vec<_>>(), ["az2"]);
    }

    #[test]
    fn a_linked_hall_introduces_its_database_only_on_evidence_or_with_a_second_cluster() {
        let linked = |cluster: &str, identity| {
            let mut sync = hall("ours", identity, None, "");
            let status = sync.status.as_mut().unwrap();
            status.descriptions = vec!["db".into()];
            status.evidence = serde_json::from_value(json!({"ids": ["old"]})).ok();
            Peer {
                sync: sync.into(),
                remote: Some(cluster.into()),
                linked_to: Some("ours".into()),
                is_named: false,
            }
        };
        let introduces = |seed, halls: &[Peer]| {
            may_introduce(&hall("ours", "", None, ""), [seed].into_iter(), &halls[0], halls)
        };
        let (known, unknown) = ("db:old@127.0.0.1:4500", "db:new@127.0.0.1:4500");
        assert!(introduces(known, &[linked("dc2", "x")]));
        assert!(introduces(unknown, &[linked("dc2", "x"), linked("dc3", "x")]));
        assert!(!introduces(unknown, &[linked("dc2", "x"), linked("dc2", "x")]));
        assert!(!introduces(unknown, &[linked("dc2", "x"), linked("dc3", "y")]));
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
            // The peer always allows our namespace, which must not make us trust its string.
            let sync = hall(namespace, identity, None, "ours").into();
            let peer = Peer { sync, remote: None, linked_to: None, is_named };
            let ours = hall("ours", "same", secret, allows);
            assert_eq!(may_lead(&ours, Some("same"), &peer, string), expected, "{row:?}");
        }
    }
}
