//! A row for each reason to take a pod of one workload, or to wait.

use super::*;
use crate::model::Pod;
use crate::{api::Delivery, model::PodController};

const NOW: i64 = 100_000;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_timestamp(seconds, 0).unwrap()
}

/// `a`, `b` and `c` are old pods, and any other was created just now. `!` marks one that is at risk,
/// and `-` one that is not ready.
fn pod(word: &str, copy_age: i64) -> Client {
    let name = &word[..1];
    let created_at = at(if "abc".contains(name) { 1 } else { NOW - 2 });
    let (is_ready, controller) = (!word.contains('-'), Ok(PodController::default()));
    let restart =
        Some(Box::new(RestartRequest { uid: name.into(), created_at, is_ready, controller }));
    Client {
        pod: Rc::new(Pod { name: name.into(), restart, ..Pod::default() }),
        copy: "app".into(),
        delivery: Delivery::Environment,
        state: if word.contains('!') { ClientState::AtRisk } else { ClientState::Current },
        copy_is_right_since: Some(at(NOW - copy_age)),
    }
}

/// Pod `a`, of three, was evicted so many seconds ago.
fn evicted(ago: i64) -> EvictionRecord {
    let (pod, uid, old) = ("a".into(), "a".into(), at(1));
    EvictionRecord {
        pod,
        uid,
        at: at(NOW - ago),
        pods: 3,
        newest_pod: old,
        round: 0,
        newest_in_round: old,
    }
}

#[track_caller]
fn expect(pods: &str, copy_age: i64, last: Option<&EvictionRecord>, expected: &str) {
    let clients: Vec<_> = pods.split(' ').map(|word| pod(word, copy_age)).collect();
    let candidates: Vec<_> = clients
        .iter()
        .map(|client| Candidate { client, request: client.pod.restart.as_ref().unwrap() })
        .collect();
    let lease = LeaseName { namespace: "shop".into(), name: "lease".into() };
    let found = match choose(&candidates, last, &lease, at(NOW)) {
        Ok((_, record)) => format!("take {} in round {}", record.pod, record.round),
        Err((RestartStep::Wait(why) | RestartStep::Stop(why), _)) => why,
        Err((RestartStep::Evict(_), _)) => unreachable!(),
    };
    assert!(found.contains(expected), "{pods}: {found}");
}

#[test]
fn only_a_pod_at_risk_is_taken_and_one_that_is_not_ready_goes_first() {
    expect("a b! c!", 1, None, "take b in round 0");
    expect("a! b! c!-", 1, None, "take c");
    expect("a- b! c!", 1, None, "waiting for pod a to be ready");
}

#[test]
fn the_next_pod_waits_until_the_last_ones_replacement_is_ready() {
    let last = Some(&evicted(10));
    expect("b! c!", 20, last, "waiting for the replacement of pod a");
    expect("b! c! x-", 20, last, "waiting for pod x to be ready");
    expect("b! c! x!-", 20, last, "waiting for pod x to be ready");
    expect("b! c! x", 20, last, "take b in round 0");
}

#[test]
fn a_replacement_that_never_comes_stops_the_restart() {
    let last = Some(&evicted(3000));
    expect("b! c!", 4000, last, "stopped: pod a has no replacement");
    expect("b! c! x-", 4000, last, "stopped: pod x is not ready");
}

#[test]
fn an_eviction_that_was_refused_is_asked_for_again_and_no_other() {
    expect("a! b! c!", 20, Some(&evicted(1)), "evicting pod a");
    expect("a! b!- c!", 20, Some(&evicted(10)), "take a");
    expect("a b! c!", 20, Some(&evicted(10)), "evicting pod a");
}

#[test]
fn a_cache_that_is_older_than_the_record_takes_nothing() {
    let last = EvictionRecord { newest_pod: at(NOW - 50), ..evicted(10) };
    expect("a! b! c!", 100, Some(&last), "waiting for the replacement");
}

#[test]
fn each_further_round_needs_a_longer_calm() {
    expect("x! y! z!", 299, Some(&evicted(400)), "stay unchanged for 5m");
    expect("x! y! z!", 300, Some(&evicted(400)), "take x in round 1");
    expect("x! y! z!", 600, Some(&EvictionRecord { round: 2, ..evicted(700) }), "for 20m");
    expect(
        "x! y! z!",
        1,
        Some(&EvictionRecord { round: 2, ..evicted(30_000) }),
        "take x in round 0",
    );
}
