//! fdbcli may misbehave, or be of the wrong version.

use std::{fs, path::Path};

use serde_json::json;

use super::{wait_until_reached_with, wait_until_unverified_because};
use crate::{
    lab::{
        Controller, Flavour, Lab, eventually, eventually_eq, process::processes_in, write_script,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_either = on_foundationdb![[Flavour::StandIn, Flavour::Fdbcli] =>
        a_warning_is_read_past_and_a_hang_or_crash_harms_only_its_own_database,
        the_running_version_picks_the_binary_and_the_others_are_tried_after_it,
    ];
    [on_either, tests![a_missing_fdbcli_is_named, the_files_of_a_killed_controller_are_swept]]
        .concat()
}

/// A controller whose only clients are these scripts, in the operator's layout.
fn controller_with(lab: &Lab, scripts: &[(&str, String)]) -> Controller {
    let binaries = lab.site.directory("binaries");
    for (release, script) in scripts {
        fs::create_dir(binaries.join(release)).unwrap();
        write_script(&binaries.join(release).join("fdbcli"), script);
    }
    let mut command = lab.hallsync(&["controller", "-n", &lab.namespace]);
    command.env("FDB_BINARY_DIR", &binaries).env("PATH", "/nonexistent");
    lab.start_controller(command)
}

fn pass_on(lab: &Lab) -> String {
    format!(r#"exec '{}' "$@""#, lab.fdbcli().display())
}

fn files_in(directory: &Path) -> usize {
    directory.read_dir().unwrap().count()
}

fn a_warning_is_read_past_and_a_hang_or_crash_harms_only_its_own_database(lab: &Lab) {
    let mut database = lab.foundationdb();
    let calls = lab.site.file("calls", "");
    let script = format!(
        r#"printf '%s\n' "$6" >>'{}'
        case $(cat "$2") in
        hangs:*) sleep 1000 ;;
        crashes:*) kill -ABRT $$ ;;
        floods:*) yes ;;
        esac
        echo 'WARNING: The cluster file is not up to date.'
        {}"#,
        calls.display(),
        pass_on(lab)
    );
    let sick = [("hangs", "hung"), ("crashes", "signal 6"), ("floods", "printed over")].map(
        |(name, why)| {
            let string = format!("{name}:x@{}:4500", lab.site.address());
            (lab.hall(name, &string, &json!({"database": name})), why)
        },
    );
    let healthy = lab.hall("a", &database.string(), &json!({}));
    let mut controller = controller_with(lab, &[("7.3", script)]);

    for (hall, why) in &sick {
        healthy.wait_for_copies(&database.move_coordinators());
        wait_until_unverified_because(hall, why);
    }
    assert_eq!(controller.terminate().code(), Some(0));
    assert_eq!(files_in(&lab.site.temporary_directory()), 0);
    eventually_eq("the children left", &[0_u32; 0], || processes_in(&lab.site, "FDB_BINARY_DIR"));

    let calls = fs::read_to_string(calls).unwrap();
    let mut commands =
        calls.split([';', '\n']).filter_map(|command| command.split_whitespace().next());
    assert!(commands.all(|word| ["option", "begin", "get", "status"].contains(&word)), "{calls}");
}

fn the_running_version_picks_the_binary_and_the_others_are_tried_after_it(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    let times_out = "echo 'Specified timeout reached -- exiting...' >&2; exit 1".to_owned();

    let controller = controller_with(
        lab,
        &[("7.1", pass_on(lab)), ("7.3", pass_on(lab)), ("7.4", pass_on(lab))],
    );
    wait_until_reached_with(&hall, "fdbcli 7.3");
    hall.set_running_version("7.1.67");
    wait_until_reached_with(&hall, "fdbcli 7.1");
    drop(controller);

    let controller = controller_with(lab, &[("7.1", times_out.clone()), ("7.3", pass_on(lab))]);
    wait_until_reached_with(&hall, "fdbcli 7.3");
    drop(controller);

    let only_status = format!(r#"[ "$6" = 'status json' ] && {}; {times_out}"#, pass_on(lab));
    let _controller = controller_with(lab, &[("7.4", only_status)]);
    wait_until_unverified_because(
        &hall,
        "runs version 7.1, and the only fdbcli at hand is version 7.4",
    );
}

fn a_missing_fdbcli_is_named(lab: &Lab) {
    let hall = lab.hall("a", &lab.small_foundationdb("mydb").string(), &json!({}));
    let _controller = controller_with(lab, &[]);
    wait_until_unverified_because(&hall, "there is no fdbcli");
}

fn the_files_of_a_killed_controller_are_swept(lab: &Lab) {
    let hall = lab.hall("a", &format!("mydb:x@{}:4500", lab.site.address()), &json!({}));
    let (mut controller, directory) = (lab.controller("a"), lab.site.temporary_directory());
    eventually("a probe that is under way", || {
        controller.freeze();
        let is_caught = files_in(&directory) > 0;
        if is_caught {
            controller.kill();
        } else {
            controller.thaw();
        }
        is_caught.then_some(())
    });
    lab.objects(crate::lab::Kind::Sync).delete(&hall.sync.name);

    let _successor = lab.controller("a");
    assert_eq!(files_in(&directory), 0);
}
