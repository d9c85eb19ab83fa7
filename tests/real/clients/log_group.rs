//! The operator defers an upgrade for a client, unless that is in a log group that it ignores.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use serde_json::json;

use super::wait_until_reached_with;
use crate::{
    lab::{Flavour, Lab, eventually, eventually_eq, run, write_script},
    runner::Test,
};

const VARIABLE: &str = "FDB_NETWORK_OPTION_TRACE_LOG_GROUP";
const GROUPS: [(&[&str], &str); 2] =
    [(&[], "fdb-kubernetes-operator"), (&["--fdb-log-group=platform/sync"], "platform/sync")];

pub fn tests() -> Vec<Test> {
    let on_real_servers = on_foundationdb![[Flavour::Fdbcli, Flavour::Library] =>
        the_database_lists_hallsync_in_that_group,
    ];
    let on_the_stand_in = tests![
        every_fdbcli_of_the_controller_and_of_check_is_given_the_group,
        a_group_that_a_client_would_misread_is_refused,
    ];
    [on_real_servers, on_the_stand_in].concat()
}

/// Makes `script` the only fdbcli. In it, `$fdbcli` is the lab's.
fn wrap_fdbcli(lab: &Lab, command: &mut Command, script: &str) {
    let directory = lab.site.directory("wrapper");
    let script = format!("fdbcli='{}'\n{script}", lab.fdbcli().display());
    write_script(&directory.join("fdbcli"), &script);
    command.env("PATH", directory);
}

fn the_database_lists_hallsync_in_that_group(lab: &Lab) {
    for ((flags, group), name) in GROUPS.into_iter().zip(["a", "b"]) {
        // One for each, since a database goes on listing a client that has gone.
        let database = lab.small_foundationdb("mydb");
        let hall = lab.hall(name, &database.string(), &json!({"database": name}));
        let groups = || database.log_groups().into_iter().collect::<BTreeSet<_>>();
        let mut command = lab.controller_command(name);
        command.args(flags).env(VARIABLE, "inherited");
        if lab.flavour == Flavour::Fdbcli {
            // It is otherwise gone before the database has noticed it.
            let linger = r#"exec "$fdbcli" "$1" "$2" "$3" "$4" "$5" "$6; sleep 2""#;
            wrap_fdbcli(lab, &mut command, linger);
        }
        let mut controller = lab.start_controller(command);
        let client = if lab.flavour == Flavour::Fdbcli { "fdbcli" } else { "libfdb_c" };
        eventually_eq("the log groups", &BTreeSet::from([group.to_owned()]), groups);
        wait_until_reached_with(&hall, client);
        controller.terminate();
    }
}

fn every_fdbcli_of_the_controller_and_of_check_is_given_the_group(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    lab.hall("a", &database.string(), &json!({}));
    let has_read_and_scanned = |calls: &Path| {
        let calls = fs::read_to_string(calls).unwrap();
        (calls.contains("coordinators") && calls.contains("status json")).then_some(calls)
    };
    for (flags, group) in GROUPS {
        for verb in ["controller", "check"] {
            let calls = lab.site.file("calls", "");
            let mut command = lab.hallsync(&[verb, "-n", &lab.namespace]);
            command.args(flags).env(VARIABLE, "inherited");
            let record = format!(r#"printf '%s\n' "${VARIABLE} $*" >>'{}'"#, calls.display());
            wrap_fdbcli(lab, &mut command, &format!(r#"{record}; exec "$fdbcli" "$@""#));
            let _controller = if verb == "check" {
                run(&mut command).success();
                None
            } else {
                Some(lab.start_controller(command))
            };
            let calls = eventually("a read and a scan", || has_read_and_scanned(&calls));
            assert!(calls.lines().all(|call| call.split(' ').next() == Some(group)), "{calls}");
        }
    }
}

fn a_group_that_a_client_would_misread_is_refused(lab: &Lab) {
    for group in ["", "one:two", r"back\slash", &"x".repeat(257)] {
        let ran = run(lab.controller_command("a").args(["--fdb-log-group", group])).exited_with(2);
        assert!(ran.stderr.contains("1 to 256 letters"), "{ran:?}");
    }
}
