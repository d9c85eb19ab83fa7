//! The halls in linked clusters, as the halls that were read see them.

use std::collections::BTreeMap;

use crate::{
    api::{ClientsStatus, ConnectionSync, HallStatus, Truth, verdict_of},
    cli::{link::peer_name, namesakes::object_of, overview::HallView},
    support::clock::Timestamp,
};

/// One view for each hall of another cluster that is not among `syncs` itself, and one for each peer
/// that has never been read, since it may have halls too.
pub fn halls(syncs: &[(Option<&str>, &ConnectionSync)], now: Timestamp) -> Vec<HallView> {
    // A peer need not be called as the user's context is. But where two clusters' halls have the very
    // same name, only that can tell them apart.
    let is_read_directly = |row: &HallStatus, witness: &ConnectionSync| {
        let (peer, object) = row.location();
        syncs.iter().any(|(context, sync)| {
            (sync.spec.hall == row.hall && object_of(sync) == object)
                && (row.hall != witness.spec.hall || context.map(peer_name).as_deref() == peer)
        })
    };
    let mut views = BTreeMap::<_, HallView>::new();
    for (_, witness) in syncs {
        let Some(status) = &witness.status else { continue };
        let is_silent = verdict_of(witness, now).1 == "Expired";
        let unread = status.unread_peers().map(|peer| HallStatus {
            hall: "?".to_owned(),
            object: format!("{}:", peer.name),
            reason: "PeerUnreadable".to_owned(),
            ..HallStatus::default()
        });
        for row in
            status.halls.iter().cloned().chain(unread).filter(|row| !is_read_directly(row, witness))
        {
            let (Some(peer), object) = row.location() else { continue };
            let (namespace, name) = object.split_once('/').unwrap_or_default();
            let mut view = HallView {
                label: row.hall.clone(),
                context: Some(peer.to_owned()),
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                seen_by: Some(witness.spec.hall.clone()),
                reason: "Expired".to_owned(),
                ..HallView::default()
            };
            if !is_silent {
                (view.ready, view.reason, view.problem) =
                    (row.ready, row.reason.clone(), row.problem.clone());
                view.warnings.extend(row.warning.clone());
                view.diagnosis.clone_from(&row.diagnosis);
                view.last_verified_generation =
                    row.generation_id.clone().filter(|_| row.ready != Truth::Unknown);
            }
            if let Some(at_risk) = row.pods_at_risk.filter(|_| !is_silent) {
                view.clients = Some(ClientsStatus { at_risk, ..ClientsStatus::default() });
                view.problem.get_or_insert_with(|| format!("Pods at risk: {at_risk}"));
            }
            if let Some(behind) = row.subscribers_behind.filter(|_| !is_silent) {
                view.subscribers_behind = behind;
                view.problem.get_or_insert_with(|| format!("Subscribers not current: {behind}"));
            }
            let has_details = view.clients.is_some() || view.subscribers_behind > 0;
            if view.ready == Truth::False || view.reason == "Unverified" || has_details {
                view.advice = Some(format!(
                    "run `hallsync status` with the context of {peer}, for the details"
                ));
            }
            // Of two witnesses, believe the one that can read the hall.
            let key = row.object.clone();
            if views.get(&key).is_none_or(|known| known.ready == Truth::Unknown && !is_silent) {
                views.insert(key, view);
            }
        }
    }
    views.into_values().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hall_of_the_same_name_in_another_cluster_is_not_taken_for_this_one() {
        let row = |peer, ready| json!({"hall": "a", "object": format!("{peer}:db/store"), "ready": ready, "reason": "Any"});
        let sync = serde_json::from_value(json!({
            "metadata": {"name": "store", "namespace": "db"},
            "spec": {"database": "store", "hall": "a", "source": {}},
            "status": {"halls": [row("dc2", "True"), row("dc3", "False")]},
        }));
        let views = halls(&[(None, &sync.unwrap())], Timestamp::default());
        assert_eq!(
            views.iter().map(|it| it.ready).collect::<Vec<_>>(),
            [Truth::True, Truth::False]
        );
    }
}
