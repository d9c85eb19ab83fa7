//! Waiting until each hall reads the other clusters with their new tokens, and sees their halls.

use std::time::Duration;

use futures::future::join_all;

use super::{objects::Token, release::Release};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, name_of, namespace_of},
    cli::sites::explain,
    kubernetes::{Collection, wire::SyncObject},
};

const POLL: Duration = Duration::from_millis(500);
const MAX_PROBLEMS: usize = 20;

/// Returns what was still amiss when the time ran out.
pub async fn wait(releases: &[Release], tokens: &[Token], timeout: Duration) -> Vec<String> {
    let mut problems = vec!["no cluster has answered".to_owned()];
    let polling = async {
        loop {
            let listed: Result<Vec<_>, _> =
                join_all(releases.iter().map(syncs_of)).await.into_iter().collect();
            problems =
                listed.map_or_else(|why| vec![why], |syncs| problems_of(releases, tokens, &syncs));
            if problems.is_empty() {
                return;
            }
            tokio::time::sleep(POLL).await;
        }
    };
    let _ = tokio::time::timeout(timeout, polling).await;
    problems.truncate(MAX_PROBLEMS);
    problems
}

async fn syncs_of(release: &Release) -> Result<Vec<ConnectionSync>, String> {
    let mut syncs = Vec::new();
    for namespace in release.served_namespaces() {
        let listed = release.api.at(Collection::SYNCS, namespace).list::<SyncObject>(None).await;
        let listed = listed.map_err(|error| format!("{}: {}", release.name, explain(&error)))?;
        syncs.extend(listed.into_iter().flatten().map(ConnectionSync::from));
    }
    Ok(syncs)
}

fn problems_of(
    releases: &[Release],
    tokens: &[Token],
    syncs: &[Vec<ConnectionSync>],
) -> Vec<String> {
    let mut problems = Vec::new();
    for (release, own) in releases.iter().zip(syncs) {
        if own.is_empty() {
            problems.push(format!(
                "{} has no ConnectionSync yet. The link is made, but no hall there can confirm it",
                release.name
            ));
        }
        let peers = releases.iter().zip(tokens).zip(syncs).filter(|it| it.0.0.name != release.name);
        for (((peer, token), theirs), sync) in
            peers.flat_map(|it| own.iter().map(move |sync| (it, sync)))
        {
            let problem = problem_of(sync, &peer.name, token, theirs);
            problems.extend(
                problem.map(|it| format!("hall {} in {} {it}", sync.spec.hall, release.name)),
            );
        }
    }
    problems
}

fn problem_of(
    sync: &ConnectionSync,
    peer: &str,
    token: &Token,
    theirs: &[ConnectionSync],
) -> Option<String> {
    let nothing = ConnectionSyncStatus::default();
    let status = sync.status.as_ref().unwrap_or(&nothing);
    let has_the_token = status
        .peers
        .iter()
        .find(|it| it.name == peer && it.token_expires_at == Some(token.expires_at));
    let Some(reading) = has_the_token else {
        return Some(format!(
            "has not taken up the token for {peer}; see whether its controller runs, with this version's chart and CRD"
        ));
    };
    if let Some(problem) = &reading.problem {
        return Some(format!(
            "cannot read {peer}: {problem}. If pods reach it at another address, pass --server"
        ));
    }
    // Its halls can show before the peer counts as up, and until then `status` warns of it.
    if !reading.up {
        return Some(format!(
            "has had no answer from {peer} yet. If pods reach it at another address, pass --server"
        ));
    }
    // A hall that has pinned nothing may be ours if it has our name.
    let is_of_our_database = |other: &&ConnectionSync| match (
        &status.identity,
        other.status.as_ref().and_then(|it| it.identity.as_ref()),
    ) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => other.spec.database == sync.spec.database,
    };
    if status.identity.is_none() && !theirs.iter().any(|it| is_of_our_database(&it)) {
        let name = &sync.spec.database;
        return Some(format!(
            "has never had an answer, and no hall in {peer} has its database's name, {name}"
        ));
    }
    let is_seen = |other: &ConnectionSync| {
        let object = format!("{}/{}", namespace_of(other), name_of(other));
        status.halls.iter().any(|row| row.location() == (Some(peer), &object))
    };
    let unseen = theirs.iter().filter(is_of_our_database).find(|other| !is_seen(other))?;
    let (hall, ours, theirs) = (&unseen.spec.hall, &sync.spec.database, &unseen.spec.database);
    Some(if ours == theirs {
        format!("does not see hall {hall} in {peer} yet")
    } else {
        format!(
            "calls its database {ours}, and hall {hall} in {peer} calls it {theirs}; give both \
             FoundationDBClusters the same label hallsync.dev/database"
        )
    })
}
