mod caught;
mod conformance;
mod coverage;
mod files;
mod mutant;
mod regressions;

use super::{
    campaign::Campaign,
    record::Timeline,
    run::run,
    scenario::{self, BUILT_IN, Scenario},
};

#[track_caller]
fn assert_keeps_every_promise(scenario: Option<&Scenario>, seeds: u64) -> Campaign {
    let campaign = Campaign::of(scenario, 0..seeds);
    if let Some((seed, violation)) = campaign.first_failures.first() {
        let timeline = run(scenario, *seed, Some(Timeline::default())).timeline.unwrap_or_default();
        panic!("{timeline}seed {seed}: {violation:?}");
    }
    campaign
}

fn built_in(name: &str) -> Scenario {
    scenario::load(name.as_ref()).unwrap()
}

#[test]
fn every_scenario_and_random_schedule_keeps_every_promise() {
    let campaign = assert_keeps_every_promise(None, 600);
    assert!(campaign.tally.crashes > 100 && campaign.tally.pauses > 100, "{campaign:?}");
    for (name, _) in BUILT_IN {
        assert_keeps_every_promise(Some(&built_in(name)), 10);
    }
}

#[test]
fn every_random_schedule_is_a_valid_scenario_with_five_generation_changes() {
    for seed in 0..2000 {
        let scenario = scenario::random(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(scenario.check(), Ok(()), "seed {seed}");
        assert!(scenario.steps.iter().filter(|step| step.value.makes_a_generation()).count() >= 5);
    }
}

#[test]
fn a_seed_replays_exactly_whether_or_not_a_timeline_is_kept() {
    for seed in 0..25 {
        let [first, second] = [(); 2].map(|()| run(None, seed, Some(Timeline::default())));
        assert_eq!(first, second);
        assert_eq!(first.tally, run(None, seed, None).tally);
    }
}

#[test]
fn the_number_of_threads_changes_no_result() {
    assert_eq!(Campaign::run(None, 7..=26, 3, |_| {}), Campaign::of(None, 7..=26));
}
