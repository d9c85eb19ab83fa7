//! `status.halls`: the other halls' verdicts, as far as they can be read.

use chrono::TimeDelta;

use crate::{
    api::{ConnectionSyncStatus, HallStatus, PeerStatus, Truth, name_of, namespace_of, verdict_of},
    model::{Peer, Snapshot},
    support::{clock::Timestamp, text::printable},
};

/// A token is warned of this long before it expires.
const TOKEN_WARNING: TimeDelta = TimeDelta::days(14);

pub fn rows(snapshot: &Snapshot, peers: &[PeerStatus], now: Timestamp) -> Vec<HallStatus> {
    let mut rows: Vec<_> = snapshot.halls.iter().map(|hall| row(hall, now)).collect();
    for peer in peers.iter().filter(|peer| !peer.up) {
        // After a restart, only status remembers the halls of a peer that cannot be read.
        let is_there = |row: &HallStatus| row.location().0 == Some(&peer.name);
        if !rows.iter().any(is_there) {
            let earlier = snapshot.status().into_iter().flat_map(|status| &status.halls);
            rows.extend(earlier.filter(|row| is_there(row)).cloned());
        }
        for row in rows.iter_mut().filter(|row| is_there(row)) {
            *row = HallStatus {
                hall: row.hall.clone(),
                object: row.object.clone(),
                ready: Truth::Unknown,
                reason: "PeerUnreadable".to_owned(),
                problem: Some(unreadable(peer)),
                ..HallStatus::default()
            };
        }
    }
    rows
}

fn row(hall: &Peer, now: Timestamp) -> HallStatus {
    let ((ready, reason), status) = (verdict_of(&hall.sync, now), hall.sync.status.as_ref());
    let (remote, colon) = hall.remote.as_deref().map_or(("", ""), |remote| (remote, ":"));
    let next_step = status.and_then(|it| it.next_step.as_ref()).filter(|_| reason != "Expired");
    // The details of a hall in this cluster can be read from its own ConnectionSync.
    let afar = hall.remote.as_ref().and(status);
    HallStatus {
        hall: hall.sync.spec.hall.clone(),
        object: [remote, colon, namespace_of(&hall.sync), "/", name_of(&hall.sync)].concat(),
        generation_id: status
            .and_then(|it| it.generation_id.as_deref())
            .map(|id| printable(id, 64)),
        ready,
        reason: printable(reason, 64),
        pods_at_risk: afar.and_then(|it| Some(it.clients.as_ref()?.at_risk)).filter(|&n| n > 0),
        subscribers_behind: afar
            .filter(|_| ready != Truth::Unknown)
            .map(ConnectionSyncStatus::subscribers_behind)
            .filter(|&n| n > 0),
        diagnosis: afar
            .filter(|_| reason == "Unverified")
            .and_then(|it| Some(printable(it.diagnosis.as_ref()?, 400))),
        warning: afar.and_then(|it| Some(printable(it.warnings.first()?, 400))),
        problem: hall.remote.as_ref().and(next_step).map(|it| printable(&it.problem, 400)),
    }
}

fn unreadable(PeerStatus { name, problem, .. }: &PeerStatus) -> String {
    format!(
        "The peer {name} cannot be read: {}",
        problem.as_deref().unwrap_or("it has not answered yet")
    )
}

pub fn warning(peer: &PeerStatus, now: Timestamp) -> Option<String> {
    if !peer.up {
        return Some(format!(
            "{}. If its token is the cause, run `hallsync link` again.",
            unreadable(peer)
        ));
    }
    let at = peer.token_expires_at.filter(|at| *at - now < TOKEN_WARNING)?.format("%FT%TZ");
    Some(format!(
        "The token for the peer {} expires at {at}. Run `hallsync link` again to renew it.",
        peer.name
    ))
}
