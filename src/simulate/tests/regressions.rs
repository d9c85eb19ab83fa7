//! Faults that were once in the reconcile. A seed shows one only while the schedules stay as they are,
//! so each is also reduced to a scenario.

use super::{
    assert_keeps_every_promise,
    mutant::{Bug, broken_by},
    run,
};
use crate::simulate::scenario::Scenario;

#[track_caller]
fn holds(text: &str) -> Scenario {
    let scenario = Scenario::parse(&format!("version: 1\n{text}")).unwrap();
    assert_keeps_every_promise(Some(&scenario), 5);
    scenario
}

#[track_caller]
fn holds_but_for(bug: Bug, text: &str) {
    assert!(broken_by(bug, Some(&holds(text)), 0).is_some(), "the scenario does not show {bug:?}");
}

#[test]
fn every_seed_that_once_failed_passes() {
    for seed in [
        32, 57, 894, 1326, 1486, 6459, 14758, 15751, 19856, 29227, 29780, 76082, 151_025, 398_028,
        660_695, 771_464, 913_688, 928_983, 1693, 266_163, 277_273, 362_480, 30835, 45253, 48531,
        53026, 91434, 108_025, 120_835, 122_535, 228_878, 245_706, 326_900, 336_044, 429_204,
        821_126, 867_890,
    ] {
        assert_eq!(run(None, seed, None).violation, None, "seed {seed}");
    }
}

#[test]
fn observe_stops_writes_even_while_the_watch_is_silent() {
    holds_but_for(
        Bug::TrustingACachedSpec,
        "
halls: [{name: a, triggers: none}, {name: b}]
steps:
  - start: a
  - wait: 1s
  - observe: a
  - changeCoordinators: b
  - wait: 1m
  - expect: {hall: a, holds: G0, reason: Drifted}
",
    );
}

#[test]
fn observe_stops_a_reconcile_that_waits_for_a_recovery() {
    holds(
        "
halls: [{name: a, interval: 1h, targets: [{name: app}]}]
steps:
  - start: a
  - wait: 5s
  - outage: 2s
  - write: {hall: a, copy: app, value: empty}
  - wait: 1s
  - observe: a
  - wait: 10s
  - expect: {hall: a, reason: Drifted, writes: 0}
",
    );
}

#[test]
fn an_old_confirmation_does_not_vouch_for_a_silent_watch() {
    holds(
        "
halls: [{name: a, interval: 1h, targets: [{name: app}]}]
steps:
  - start: a
  - wait: 5s
  - trap: {hall: a, at: afterAnswer, pause: 10s}
  - write: {hall: a, copy: app, value: empty}
  - wait: 3s
  - dropEvents: {hall: a, for: 1m}
  - observe: a
  - wait: 20s
  - expect: {hall: a, reason: Drifted, writes: 0}
",
    );
}

#[test]
fn a_mistyped_seed_is_not_pinned_while_the_operators_copies_are_empty() {
    holds_but_for(
        Bug::PinningWithoutADescription,
        "
halls: [{name: a, mistypedSeed: true, targets: [{name: app, holds: empty}]}]
steps:
  - write: {hall: a, copy: status, value: empty}
  - write: {hall: a, copy: configMap, value: empty}
  - start: a
  - expect: {hall: a, within: 20s, reason: Held}
  - point: {hall: a, at: G0}
  - expect: {hall: a, within: 20s, holds: G0, reason: InSync}
",
    );
}

#[test]
fn an_old_string_of_the_accepted_database_is_no_second_database() {
    holds_but_for(
        Bug::ShunningTheAcceptedDatabase,
        "
halls: [{name: a}, {name: b}]
steps:
  - start: all
  - wait: 1s
  - restoreDatabase
  - point: {hall: all, at: G1}
  - expect: {hall: all, within: 5s, reason: IdentityMismatch}
  - wait: 1s
  - changeCoordinators: b
  - wait: 2s
  - retireCoordinators
  - accept: {hall: all, database: G1}
  - expect: {hall: all, within: 1m, holds: G2, reason: InSync}
",
    );
}

#[test]
fn a_partition_during_the_dial_does_not_undo_a_recovery() {
    holds(
        "
halls: [{name: a}]
steps:
  - start: a
  - wait: 3s
  - restoreDatabase
  - trap: {hall: a, at: afterAnswer, pause: 2s}
  - point: {hall: a, at: G1}
  - wait: 1s
  - cutFromDatabase: {hall: a, for: 20s}
  - wait: 1m
  - expect: {hall: a, holds: G1, reason: IdentityMismatch, writes: 0}
",
    );
}

#[test]
fn the_strings_of_a_database_whose_pin_was_lost_are_not_verified() {
    holds(
        "
halls: [{name: a}]
steps:
  - trap: {hall: a, at: afterAnswer, pause: 2s}
  - start: a
  - wait: 1s
  - cutFromApiServer: {hall: a, for: 5s}
  - restoreDatabase
  - write: {hall: a, copy: status, value: G1}
  - wait: 1m
  - expect: {hall: a, reason: IdentityMismatch, writes: 0}
",
    );
}

#[test]
fn a_description_heard_before_the_pin_stays_foreign() {
    holds(
        "
halls: [{name: a, targets: [{name: app, holds: foreign}]}]
steps:
  - write: {hall: a, copy: status, value: foreign}
  - start: a
  - expect: {hall: a, within: 5s, reason: IdentityMismatch}
  - point: {hall: a, at: G0}
  - wait: 30s
  - expect: {hall: a, copy: app, holds: foreign, reason: Foreign}
",
    );
}

#[test]
fn a_reverted_member_map_is_contested() {
    holds(
        "
database: etcd
halls: [{name: a, interval: 1s, targets: [{name: map, format: MemberMap}]}]
steps:
  - start: a
  - wait: 5s
  - addMember
  - wait: 5s
  - gitOps: {hall: a, copy: map, restores: G0, for: 30s}
  - expect: {hall: a, within: 20s, reason: Contested}
",
    );
}

#[test]
fn an_acceptance_counts_though_no_event_announces_it() {
    holds(
        "
halls: [{name: a, triggers: none}]
steps:
  - start: a
  - wait: 1s
  - restoreDatabase
  - point: {hall: a, at: G1}
  - expect: {hall: a, within: 70s, reason: IdentityMismatch}
  - deleteDatabase: G1
  - accept: {hall: a, database: G0}
  - expect: {hall: a, within: 90s, holds: G0, reason: InSync}
",
    );
}

#[test]
fn a_hold_outlasts_a_check_a_restart_and_an_earlier_acceptance() {
    holds_but_for(
        Bug::TakingACheckForAnAcceptance,
        "
halls: [{name: a}]
steps:
  - start: a
  - accept: {hall: a, database: G0}
  - wait: 5s
  - restoreDatabase
  - point: {hall: a, at: G1}
  - expect: {hall: a, within: 5s, reason: IdentityMismatch}
  - deleteDatabase: G1
  - crash: a
  - wait: 1m
  - checkNow: a
  - wait: 1m
  - expect: {hall: a, holds: G1, reason: IdentityMismatch, writes: 0}
",
    );
}

#[test]
fn a_hall_that_is_held_before_it_has_pinned_anything_waits_for_an_acceptance() {
    holds(
        "
halls: [{name: a}, {name: b}]
steps:
  - start: a
  - wait: 1s
  - changeCoordinators: a
  - wait: 5s
  - retireCoordinators
  - write: {hall: b, copy: configMap, value: foreign}
  - start: b
  - expect: {hall: b, within: 20s, reason: IdentityMismatch}
  - write: {hall: b, copy: configMap, value: G0}
  - wait: 1m
  - expect: {hall: b, reason: IdentityMismatch, writes: 0}
  - accept: {hall: b, database: G1}
  - expect: {hall: b, within: 1m, holds: G1, reason: InSync}
",
    );
}

#[test]
fn a_new_leader_with_an_old_cache_leaves_the_record_of_an_adoption() {
    holds(
        "
halls: [{name: a, operator: none, triggers: watches, interval: 2s, targets: [{name: app, adopt: true, holds: unrelated}]}]
steps:
  - start: a
  - wait: 5s
  - dropEvents: {hall: a, for: 30s}
  - trap: {hall: a, at: beforeRead, pause: 20s}
  - secondLeader: {hall: a, for: 8s}
  - changeCoordinators: a
  - wait: 15s
  - write: {hall: a, copy: app, value: commented G1}
  - changeCoordinators: a
  - expect: {hall: a, within: 1m, reason: InSync, writes: 3}
",
    );
}
