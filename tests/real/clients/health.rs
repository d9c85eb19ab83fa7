//! One stale client makes the whole database unhealthy. hallsync is never that client.

use std::time::Duration;

use serde_json::json;

use crate::{
    lab::{Flavour, FoundationDb, Lab, eventually, eventually_eq, foundationdb::HALLS, stays},
    runner::Test,
};

/// The database hears from its coordinators about their clients every few seconds.
const NOTICE: Duration = Duration::from_secs(15);

pub fn tests() -> Vec<Test> {
    let on_either = on_foundationdb![[Flavour::Fdbcli, Flavour::Library] =>
        hall_b_moves_the_coordinators_and_the_database_stays_healthy,
    ];
    let with_the_library = on_foundationdb![[Flavour::Library] =>
        a_seed_with_edited_addresses_leaves_no_connection_behind,
    ];
    [on_either, with_the_library].concat()
}

/// A recovery is unhealthy for a moment by itself, so this waits for health first.
#[track_caller]
fn assert_lasting_health(database: &FoundationDb) {
    let health = || {
        let status = database.status();
        json!([status["client"]["database_status"]["healthy"], status["cluster"]["messages"]])
    };
    eventually_eq("the health and the messages", &json!([true, []]), health);
    stays(NOTICE, "the database's health", || health()[0] == true);
}

fn hall_b_moves_the_coordinators_and_the_database_stays_healthy(lab: &Lab) {
    let mut database = lab.foundationdb();
    let [a, b, c] =
        HALLS.map(|hall| lab.hall(hall, &database.string(), &json!({"interval": "5s"})));
    let _controllers = HALLS.map(|hall| lab.controller(hall));
    [&a, &b, &c].iter().for_each(|hall| hall.sync.wait_in_sync_with(&database.string()));

    let current = database.move_coordinators();
    b.set_copies(&current);
    for hall in [&a, &b, &c] {
        hall.wait_for_copies(&current);
        hall.sync.wait_in_sync_with(&current);
    }
    if lab.flavour == Flavour::Library {
        eventually("hallsync's connections", || (database.log_groups().len() >= 3).then_some(()));
    }
    assert_lasting_health(&database);
}

fn a_seed_with_edited_addresses_leaves_no_connection_behind(lab: &Lab) {
    let mut database = lab.foundationdb();
    let first = database.string();
    let edited = format!("{},{}:4500", first.rsplit_once(',').unwrap().0, lab.site.address());
    let source = json!({"foundationDB": {"cluster": "mydb-a", "seeds": [edited]}});
    let hall = lab.hall("a", &lab.dead_string("mydb"), &json!({"source": source}));
    let _controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&first);
    assert!(hall.sync.status()["reachedVia"].as_str().unwrap().contains("seed"));

    hall.sync.change_spec(&json!({"source": {"foundationDB": {"seeds": null}}}));
    hall.sync.wait_for("InSync");
    assert_lasting_health(&database);
    // A client looks at its file again when the database recovers.
    hall.wait_for_copies(&database.move_coordinators());
    assert_lasting_health(&database);
}
