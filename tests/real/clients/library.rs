//! The client library: the fast path, and what happens when it fails.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};

use super::{wait_until_reached_with, without_fdbcli};
use crate::{
    lab::{
        Controller, Flavour, Kind, Lab, eventually, eventually_eq, eventually_within,
        foundationdb::{NEXT_RELEASE, next_release, read_cluster_file, stand_in::World},
        process::{kilobytes, processes_in},
        run, stays,
    },
    runner::Test,
};

const EXTERNAL_DIRECTORY: &str = "FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY";

pub fn tests() -> Vec<Test> {
    let with_the_library = on_each_library![
        an_open_connection_follows_the_database_whatever_the_interval,
        a_stranded_connection_is_reopened_through_the_ways_in,
        a_killed_child_is_replaced_and_none_outlives_the_controller,
        silence_soon_after_a_failed_poll_is_noticed,
        a_child_that_nobody_needs_is_ended,
        a_long_outage_renews_the_child_before_its_leak_adds_up,
        a_silent_database_holds_back_no_other_answer,
        the_library_is_found_in_the_client_directory_and_on_the_loaders_path,
    ];
    let upgrade =
        on_foundationdb![[Flavour::Library] => an_upgrade_of_the_database_needs_no_restart];
    let upgrade =
        upgrade.into_iter().map(|test| test.needing(NEXT_RELEASE, next_release().is_some()));
    let on_the_stand_in = tests![
        a_read_is_retried_until_a_recovery_ends_or_its_deadline_passes,
        fdbcli_takes_over_from_a_library_that_is_broken_or_keeps_crashing,
    ];
    with_the_library.into_iter().chain(upgrade).chain(on_the_stand_in).collect()
}

fn controller_with_libraries_in(lab: &Lab, directory: &Path) -> Controller {
    let mut command = lab.controller_command("a");
    command.env_remove("HALLSYNC_NO_CLIENT_LIBRARY").env(EXTERNAL_DIRECTORY, directory);
    lab.start_controller(command)
}

fn signal(child: u32, signal: Signal) {
    kill_process(Pid::from_raw(child.try_into().unwrap()).unwrap(), signal).unwrap();
}

fn an_open_connection_follows_the_database_whatever_the_interval(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h"}));
    let mut command = lab.controller_command("a");
    let library_only = lab.site.directory("libraries");
    symlink(lab.library(), library_only.join("libfdb_c.so")).unwrap();
    command.env("PATH", "/nonexistent").env(EXTERNAL_DIRECTORY, library_only);
    let controller = lab.start_controller(command);
    hall.sync.wait_for("InSync");
    let children = controller.children();

    for _ in 0..4 {
        hall.wait_for_copies(&database.move_coordinators());
    }
    assert_eq!(hall.sync.status()["reachedWith"], "libfdb_c");
    assert_eq!((children.len(), controller.children()), (1, children));
}

fn a_stranded_connection_is_reopened_through_the_ways_in(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h"}));
    let mut controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let child = controller.children()[0];

    // It sleeps through a move, after which no address that it knows is left.
    controller.freeze();
    signal(child, Signal::STOP);
    let current = database.move_coordinators();
    database.readdress(&[0, 1, 2]);
    database.wait_until_it_answers();
    signal(child, Signal::CONT);
    controller.thaw();
    hall.clusters().patch(&hall.cluster, &json!({"spec": {"seedConnectionString": current}}));
    hall.wait_for_copies(&current);

    // Only the reopened connection can tell it of this one.
    hall.wait_for_copies(&database.move_coordinators());
}

fn a_killed_child_is_replaced_and_none_outlives_the_controller(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h"}));
    let mut controller = lab.controller("a");
    wait_until_reached_with(&hall, "libfdb_c");

    let first = controller.children()[0];
    signal(first, Signal::KILL);
    eventually("another child", || controller.children().into_iter().find(|&child| child != first));
    hall.wait_for_copies(&database.move_coordinators());

    controller.kill();
    eventually_eq("the children left", &[0_u32; 0], || processes_in(&lab.site, "HALLSYNC_LISTEN"));
}

fn silence_soon_after_a_failed_poll_is_noticed(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h"}));
    let controller = lab.start_controller(without_fdbcli(lab, lab.controller_command("a")));
    hall.sync.wait_for("InSync");
    let answered = || controller.metric("hallsync_probes_total", &["outcome=\"answered\""]);
    stays(Duration::from_secs(2), "InSync, while the poll begins", || {
        hall.sync.ready()["status"] == "True"
    });

    let before = answered();
    signal(controller.children()[0], Signal::KILL);
    eventually("the reconcile after the failed poll", || (answered() > before).then_some(()));
    database.stop_all();
    hall.sync.wait_for("Unverified");
}

fn a_child_that_nobody_needs_is_ended(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    let controller = lab.controller("a");
    wait_until_reached_with(&hall, "libfdb_c");

    lab.objects(Kind::Sync).delete(&hall.sync.name);
    eventually_within(Duration::from_mins(4), "the child and its files to go", || {
        let files = fs::read_dir(lab.site.temporary_directory()).unwrap().count();
        (controller.children().is_empty() && files == 0).then_some(())
    });
    hall.add_sync(&json!({}));
    wait_until_reached_with(&hall, "libfdb_c");
    assert!(!controller.log().contains("crashed"), "{}", controller.log());
}

fn a_long_outage_renews_the_child_before_its_leak_adds_up(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let healthy = lab.hall("a", &database.string(), &json!({}));
    // Many ways in fail in a minute as often as one does in an hour.
    for name in (0..8).map(|index| format!("dead{index}")) {
        let seeds = [(); 6].map(|()| lab.dead_string(&name));
        let source = json!({"foundationDB": {"seeds": seeds}});
        lab.sync(&name, &json!({"database": name, "hall": "a", "source": source}));
    }
    let controller = lab.start_controller(without_fdbcli(lab, lab.controller_command("a")));
    healthy.sync.wait_for("InSync");

    let (mut peaks, mut order) = (HashMap::new(), Vec::new());
    eventually_within(Duration::from_mins(5), "a fourth child", || {
        let children = controller.children();
        assert!(children.len() <= 2, "a spent child has not ended: {children:?}");
        assert_eq!(healthy.sync.ready()["reason"], "InSync");
        for child in children {
            let peak = peaks.entry(child).or_insert_with(|| {
                order.push(child);
                0
            });
            *peak = kilobytes(child, "VmHWM").max(*peak);
        }
        (order.len() > 3).then_some(())
    });
    assert!(peaks[&order[2]] < peaks[&order[0]] * 3 / 2, "{order:?}: {peaks:?}");
    assert_eq!(healthy.sync.status()["reachedWith"], "libfdb_c");
    assert!(!controller.log().contains("crashed"), "{}", controller.log());
}

/// The process that holds the library, with a request for each of `ways` on its standard input.
fn child_asked_for(lab: &Lab, ways: &[String]) -> Command {
    let requests: Vec<_> =
        (0..).zip(ways).map(|(id, way)| json!({"id": id, "way": way}).to_string()).collect();
    let mut command = lab.hallsync(&["fdb-client"]);
    command.arg(lab.site.directory("child")).arg(lab.library());
    command.stdin(fs::File::open(lab.site.file("requests", requests.join("\n"))).unwrap());
    command
}

/// Only the stand-in's recovery can be made to last.
fn a_read_is_retried_until_a_recovery_ends_or_its_deadline_passes(lab: &Lab) {
    lab.add_stand_in_library();
    let mut database = lab.foundationdb();
    let (old, current) = ([database.string()], database.move_coordinators());
    let set_recovering = |is_recovering| {
        World::edit(&lab.fdbcli(), |world| {
            world.databases.values_mut().for_each(|only| only.is_recovering = is_recovering);
        });
    };
    set_recovering(true);
    let output = run(&mut child_asked_for(lab, &old)).success();
    assert!(output.contains("the transaction timed out (1031)"), "{output}");

    let mut command = child_asked_for(lab, &old);
    let directory = PathBuf::from(command.get_args().nth(1).unwrap());
    let output = std::thread::scope(|scope| {
        let child = scope.spawn(|| run(&mut command).success());
        // The first try is forwarded, and so rewrites the file, before it fails.
        eventually_eq("the child's cluster file", &current, || {
            read_cluster_file(&directory.join("1.cluster"))
        });
        set_recovering(false);
        child.join().unwrap()
    });
    assert!(output.contains(&current), "{output}");
}

fn a_silent_database_holds_back_no_other_answer(lab: &Lab) {
    let (alive, mut dead) = (lab.small_foundationdb("mydb"), lab.small_foundationdb("other"));
    let ways = [dead.string(), alive.string(), alive.string()];
    dead.stop_all();
    let mut command = child_asked_for(lab, &ways);

    // The stand-in also aborts if a handle is left when the child stops the network.
    let output = run(&mut command).success();
    let responses = output.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
    let answers: Vec<_> = responses
        .map(|response| response["Read"]["result"]["Ok"]["coordinators"].clone())
        .collect();
    assert_eq!(answers, [json!(ways[1]), json!(ways[2]), Json::Null]);
}

fn the_library_is_found_in_the_client_directory_and_on_the_loaders_path(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let several = lab.site.directory("libraries");
    // Copies under two names load as two clients, the second through the multi-version client.
    for name in ["libfdb_c_7.3.so", "libfdb_c_7.4.so"] {
        fs::copy(lab.library(), several.join(name)).unwrap();
    }
    let loaders = lab.library().parent().unwrap().to_owned();
    for (name, variable, directory) in
        [("a", EXTERNAL_DIRECTORY, several), ("b", "LD_LIBRARY_PATH", loaders)]
    {
        let hall = lab.hall(name, &database.string(), &json!({}));
        let mut command = lab.controller_command(name);
        command.env("PATH", "/nonexistent").env(variable, directory);
        let _controller = lab.start_controller(command);
        hall.sync.wait_for("InSync");
        assert_eq!(hall.sync.status()["reachedWith"], "libfdb_c");
    }
}

fn an_upgrade_of_the_database_needs_no_restart(lab: &Lab) {
    let (mut database, next) = (lab.foundationdb(), next_release().unwrap());
    let libraries = [lab.library(), next.join("lib/libfdb_c.so")];
    let start = |name: &str, libraries: &[PathBuf]| {
        let directory = lab.site.directory("libraries");
        for (library, release) in libraries.iter().zip(["7.3", "7.4"]) {
            symlink(library, directory.join(format!("libfdb_c_{release}.so"))).unwrap();
        }
        let hall = lab.hall(name, &database.string(), &json!({"interval": "1h"}));
        let mut command = lab.controller_command(name);
        command.env("PATH", "/nonexistent").env(EXTERNAL_DIRECTORY, directory);
        let controller = lab.start_controller(command);
        hall.sync.wait_for("InSync");
        (hall, controller)
    };
    let (prepared, controller) = start("a", &libraries);
    let (unprepared, _controller) = start("b", &libraries[..1]);
    let children = controller.children();
    let old = database.move_coordinators();
    [&prepared, &unprepared].iter().for_each(|hall| hall.wait_for_copies(&old));

    database.upgrade(&next);
    for _ in 0..2 {
        prepared.wait_for_copies(&database.move_coordinators());
    }
    assert_eq!(prepared.sync.status()["reachedWith"], "libfdb_c");
    assert_eq!(controller.children(), children);
    // This shows that the two releases really are deaf to each other.
    unprepared.sync.wait_for("Unverified");
    assert_eq!(unprepared.copies(), [old.clone(), old]);
}

fn fdbcli_takes_over_from_a_library_that_is_broken_or_keeps_crashing(lab: &Lab) {
    const CRASHES_WHEN_LOADED: &str = r#"
        extern "C" fn crash() { std::process::abort() }
        #[used] #[link_section = ".init_array"] static ON_LOAD: extern "C" fn() = crash;"#;
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let directory = lab.site.directory("libraries");
    let library = directory.join("libfdb_c.so");

    fs::write(&library, "not a library").unwrap();
    let controller = controller_with_libraries_in(lab, &directory);
    wait_until_reached_with(&hall, "fdbcli (libfdb_c cannot be loaded");
    drop(controller);

    let source = lab.site.file("crash.rs", CRASHES_WHEN_LOADED);
    let flags = ["--crate-type=cdylib", "--crate-name=crash", "-o"];
    run(Command::new("rustc").args(flags).arg(&library).arg(source)).success();
    let _controller = controller_with_libraries_in(lab, &directory);
    wait_until_reached_with(&hall, "fdbcli (libfdb_c keeps crashing)");
    hall.wait_for_copies(&database.move_coordinators());
}
