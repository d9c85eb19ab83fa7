//! Scenario files: the ones that ship, and wrong ones.

use std::collections::BTreeSet;

use super::{BUILT_IN, Scenario, built_in, run};
use crate::simulate::promise::Promise;

const HEAD: &str =
    "version: 1\nhalls:\n  - {name: a}\n  - {name: b, operator: none}\nsteps:\n  - start: all\n";

#[test]
fn every_file_in_simulations_is_built_in_and_says_what_it_is_about() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/simulations")).unwrap();
    let files: BTreeSet<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(files, BUILT_IN.iter().map(|(name, _)| format!("{name}.yaml")).collect());
    assert!(BUILT_IN.iter().all(|(name, _)| built_in(name).about.ends_with('.')));
}

#[test]
fn the_incident_has_the_published_strings() {
    let published: serde_json::Value =
        serde_json::from_str(include_str!("../../../tests/data/incident.json")).unwrap();
    let scenario = built_in("incident");
    assert_eq!(published["database"], scenario.generations.last().unwrap().value);
    for hall in scenario.halls.value.iter().map(|hall| &hall.value) {
        let [holds, seed] =
            [hall.holds, hall.seed].map(|name| Some(&scenario.generations[name?.0].value));
        let strings = serde_json::json!({"connectionString": holds, "seedConnectionString": seed});
        assert_eq!(published["halls"][&hall.name], strings);
    }
}

#[test]
fn a_wrong_step_is_refused_with_its_line_and_cause() {
    for (step, cause) in [
        ("strat: a", "strat"),
        ("wait: soon", "`soon` is not a duration"),
        ("wait: 5", "`5` is not a duration"),
        ("wait: 31d", "at most 30d"),
        ("crash: z", "there is no hall `z`"),
        ("pause: {hall: a}", "`for`"),
        ("pause: {hall: a, for: 1s, until: 2s}", "until"),
        ("point: {hall: a, at: G1}", "there is no G1 yet: the newest is G0"),
        ("point: {hall: a, at: new}", "`new` is not a generation"),
        ("skip: all", "hall b has no operator"),
        ("write: {hall: a, copy: app, value: G0}", "hall a has no copy `app`"),
        ("write: {hall: a, copy: status, value: missing}", "not missing"),
        ("changeCoordinators: all", "name one hall"),
        ("crash:\u{a0}a", "no-break space"),
        ("addMember", "needs `database: etcd`"),
        ("expect: {hall: a}", "expect one of"),
        ("trap: {hall: a, at: lunch}", "lunch"),
    ] {
        let error = Scenario::parse(&format!("{HEAD}  - {step}\n  - wait: 1s\n")).unwrap_err();
        assert!(error.starts_with("line 7: ") && error.contains(cause), "{step}: {error}");
    }
}

#[test]
fn a_wrong_setup_is_refused_with_its_line_and_cause() {
    for (text, start) in [
        ("version: 2\nworlds: []\n", "line 1: this hallsync reads version 1, not 2"),
        ("version: 1\nhalls: []\nsteps: []\n", "line 2: list from 1 to 16 halls"),
        (
            "version: 1\nhalls:\n- name: a\n- name: a\nsteps: []\n",
            "line 4: this hall is listed twice",
        ),
        ("version: 1\nhalls:\n- name: all\nsteps: []\n", "line 3: `all` cannot be a name"),
        (
            "version: 1\nhalls:\n- {name: a, interval: 0s}\nsteps: []\n",
            "line 3: an interval is from",
        ),
        ("version: 1\ngenerations:\n- a:b\nhalls: []\nsteps: []\n", "line 3: there is no `@`"),
        ("version: 1\nhalls:\n- name: a\n  pod: split\nsteps: []\n", "line 4: unknown field `pod`"),
        ("version: 1\nhalls: [\nsteps: []\n", "line "),
    ] {
        let error = Scenario::parse(text).unwrap_err();
        assert!(error.starts_with(start), "{text}: {error}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let [plain, windows] = [HEAD.to_owned(), format!("\u{feff}{}", HEAD.replace('\n', "\r\n"))]
        .map(|text| run(Some(&Scenario::parse(&text).unwrap()), 0, None));
    assert!(plain.tally.reconciles > 0);
    assert_eq!(plain, windows);
}

#[test]
fn an_unmet_expectation_names_its_line_and_what_was_found() {
    let scenario =
        Scenario::parse(&format!("{HEAD}  - expect: {{hall: a, within: 5s, reason: Held}}\n"));
    let violation = run(Some(&scenario.unwrap()), 0, None).violation.unwrap();
    assert_eq!(violation.promise, Promise::Expectation);
    assert_eq!(violation.detail, "in hall a, the verdict is InSync, not Held (line 7)");
}
