//! With the client library as the only client, and an interval of an hour: what the poll notices.

use std::time::Duration;

use serde_json::json;

use super::without_fdbcli;
use crate::{
    lab::{Controller, Hall, Lab, foundationdb::HALLS, run, stays},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    on_each_library![
        the_poll_alone_moves_every_hall_and_a_hall_without_it_stays_behind,
        the_poll_notices_an_outage_and_nothing_is_written,
        both_clients_read_the_same_identity_from_a_locked_database,
        check_finds_a_stale_hall_through_the_library,
    ]
}

/// A hall in a namespace of its own, so that it can learn nothing from another hall.
fn lone_hall(lab: &Lab, name: &str, string: &str, flags: &[&str]) -> (Hall, Controller) {
    let namespace = lab.another_namespace();
    let hall = Hall::create(&lab.kubernetes.api, &namespace, name, string);
    hall.add_sync(&json!({"interval": "1h"}));
    let mut command = without_fdbcli(lab, lab.hallsync(&["controller", "-n", &namespace]));
    command.args(flags);
    let controller = lab.start_controller(command);
    hall.sync.wait_in_sync_with(string);
    (hall, controller)
}

fn the_poll_alone_moves_every_hall_and_a_hall_without_it_stays_behind(lab: &Lab) {
    let mut database = lab.foundationdb();
    let first = database.string();
    let (not_polling, _controller) = lone_hall(lab, "d", &first, &["--poll-period=0s"]);
    let halls = HALLS.map(|name| lone_hall(lab, name, &first, &[]));

    for _ in 0..3 {
        let string = database.move_coordinators();
        for (hall, _) in &halls {
            hall.wait_for_copies(&string);
            hall.sync.wait_in_sync_with(&string);
        }
    }
    assert_eq!(not_polling.copies(), [&*first; 2]);
    for (hall, controller) in &halls {
        assert_eq!(hall.sync.status()["reachedWith"], "libfdb_c");
        let log = controller.log();
        assert!(!log.contains("crashed"), "{log}");
    }
}

fn the_poll_notices_an_outage_and_nothing_is_written(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h"}));
    let _controller = lab.start_controller(without_fdbcli(lab, lab.controller_command("a")));
    hall.sync.wait_for("InSync");

    database.stop_all();
    hall.sync.wait_for("Unverified");
    database.start_all();
    hall.sync.wait_for("InSync");
    stays(Duration::from_secs(1), "no write of a copy", || lab.copy_writes().is_empty());
}

fn both_clients_read_the_same_identity_from_a_locked_database(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    database.lock();
    let (by_library, _controller) = lone_hall(lab, "a", &database.string(), &[]);
    let by_fdbcli = lab.hall("b", &database.string(), &json!({}));
    let mut command = lab.controller_command("b");
    command.arg("--no-client-library");
    let _controller = lab.start_controller(command);
    by_fdbcli.sync.wait_for("InSync");

    let identity = by_library.sync.status()["identity"].take();
    assert_eq!(identity.as_str().map(str::len), Some(32), "{identity}");
    assert_eq!(by_fdbcli.sync.status()["identity"], identity);
}

fn check_finds_a_stale_hall_through_the_library(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = Hall::create(&lab.kubernetes.api, &lab.namespace, "a", &database.string());
    let current = database.move_coordinators();
    let check = || run(&mut without_fdbcli(lab, lab.hallsync(&["check", "-n", &lab.namespace])));

    let output = check().exited_with(1).stdout;
    assert!(output.contains(&current), "{output}");
    hall.set_copies(&current);
    check().success();
}
