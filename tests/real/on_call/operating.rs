//! `hallsync wait`, `pause`, `resume`, `accept` and `history`, with three controllers.

use std::{sync::Arc, thread};

use serde_json::{Value as Json, json};

use super::{account, assert_shows, cli, far_and_near, needing_a_terminal, on_a_terminal, text};
use crate::{
    lab::{
        Controller, Csync, Hall, Kind, Kubernetes, Lab, eventually, eventually_eq,
        foundationdb::{HALLS, generation_id},
        run,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        wait_names_drift_and_the_pods_that_are_behind,
        no_command_claims_success_without_every_hall,
        several_waits_at_once_all_end,
        a_held_hall_passes_only_while_its_copies_are_right,
        a_hall_that_answers_and_then_dies_is_silent,
        each_command_spans_clusters_and_names_one_that_is_away,
        history_outlives_a_hall_and_says_that_it_is_silent,
    ];
    let on_every_flavour = on_foundationdb![
        wait_passes_on_no_verdict_from_before_it_began,
        a_pause_holds_across_a_restart_and_history_tells_of_it,
        accept_takes_only_an_identity_that_has_answered,
    ];
    [on_the_stand_in, on_every_flavour, needing_a_terminal(tests![wait_shows_whom_it_waits_for])]
        .concat()
}

/// Nothing but a command makes them ask again.
fn idle_halls(lab: &Lab, string: &str) -> ([Hall; 3], [Controller; 3]) {
    let halls = HALLS.map(|name| lab.hall(name, string, &json!({"interval": "1h"})));
    let controllers = HALLS.map(|hall| {
        let mut command = lab.controller_command(hall);
        command.args(["--poll-period=0s", "--refresh-mounts"]);
        lab.start_controller(command)
    });
    for hall in &halls {
        hall.sync.wait_in_sync_with(string);
        eventually("the other halls", || hall.sync.status()["halls"][1].is_object().then_some(()));
    }
    (halls, controllers)
}

fn states(outcome: &Json) -> Vec<&str> {
    outcome["halls"].as_array().unwrap().iter().map(|hall| text(&hall["state"])).collect()
}

fn wait_passes_on_no_verdict_from_before_it_began(lab: &Lab) {
    let mut database = lab.foundationdb();
    let old = database.string();
    let (halls, _controllers) = idle_halls(lab, &old);
    let still = cli(lab, "wait", &["mydb", "--not", &old, "--timeout=15s"]).exited_with(1);
    assert_shows(&still.stdout, &[&format!("still at generation {}", generation_id(&old))]);

    let current = database.move_coordinators();
    let outcome = cli(lab, "wait", &["mydb", "-o", "json"]).exited_with(0).json();
    halls.iter().for_each(|hall| assert_eq!(hall.copies(), [&*current; 2]));
    assert_eq!(outcome["halls"][2]["generationID"], generation_id(&current));
    cli(lab, "wait", &["mydb", "--not", generation_id(&old)]).success();

    database.stop_all();
    cli(lab, "wait", &["mydb", "--timeout=3s"]).exited_with(3);
}

fn wait_names_drift_and_the_pods_that_are_behind(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, team) = (database.string(), lab.team());
    let (halls, _controllers) = idle_halls(lab, &old);
    halls[2].sync.change_spec(&json!({"mode": "Observe"}));
    let current = database.move_coordinators();
    let wait = |more: &[&str]| cli(lab, "wait", &[&["mydb", "--timeout=8s"], more].concat());
    assert_shows(&wait(&[]).exited_with(1).stdout, &["Hall c: Drifted", generation_id(&old)]);

    halls[2].sync.change_spec(&json!({"mode": "Repair"}));
    halls[0].sync.change_spec(&lab.admitting_teams());
    let mut foreign = team.subscriber("fdb");
    foreign["data"] = json!({"cluster-file": "to be filled in"});
    team.config_maps.create(&foreign);
    lab.mounting_pod(&lab.namespace, "shop", &halls[1].config_map);
    let report = |string: &str| {
        lab.objects(Kind::Pod).annotate("shop", "hallsync.dev/connection-string", string)
    };
    report(&old);
    cli(lab, "wait", &["mydb"]).success();
    let output = wait(&["--pods"]).exited_with(1).stdout;
    assert_shows(
        &output,
        &["Hall a: Subscribers: 0 of 1", "Hall b: pods are behind: 1 of", "Pod/shop"],
    );

    report(&current);
    team.config_maps.patch("fdb", &json!({"data": {"cluster-file": ""}}));
    cli(lab, "wait", &["mydb", "--pods"]).success();
    assert_eq!(team.copy("fdb"), current);
}

fn several_waits_at_once_all_end(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let _running = idle_halls(lab, &database.string());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| cli(lab, "wait", &["mydb", "--timeout=90s"]).success());
        }
    });
}

fn a_held_hall_passes_only_while_its_copies_are_right(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (halls, _controllers) = idle_halls(lab, &database.string());
    halls[1].clusters().patch(&halls[1].cluster, &json!({"spec": {"skip": true}}));
    halls[1].sync.wait_for("Held");
    cli(lab, "wait", &["mydb"]).success();

    database.move_coordinators();
    let output = cli(lab, "wait", &["mydb", "--timeout=8s"]).exited_with(1).stdout;
    assert_shows(&output, &["Hall b: Held", "spec.skip"]);
}

fn a_hall_that_answers_and_then_dies_is_silent(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let (halls, mut controllers) = idle_halls(lab, &database.string());
    let arguments = ["mydb", "--not", &database.string(), "--timeout=30s", "-o", "json"];
    thread::scope(|scope| {
        let wait = scope.spawn(|| cli(lab, "wait", &arguments));
        eventually("an echo", || halls[1].sync.status()["observedVerify"].as_str().map(drop));
        controllers[1].kill();
        let outcome = wait.join().unwrap().exited_with(3).json();
        assert_eq!(states(&outcome), ["Behind", "Silent", "Behind"]);
        assert_shows(text(&outcome["halls"][1]["detail"]), &["no longer does"]);
    });
}

fn each_command_spans_clusters_and_names_one_that_is_away(lab: &Lab) {
    let far = Lab::in_namespace(Arc::new(Kubernetes::start()), lab.flavour, &lab.namespace);
    let mut database = lab.foundationdb();
    let places = [(lab, "a"), (lab, "b"), (&far, "c")];
    let halls = places.map(|(at, hall)| at.hall(hall, &database.string(), &json!({})));
    let _controllers = places.map(|(at, hall)| {
        let mut command = lab.controller_command(hall);
        command.env("KUBECONFIG", &at.kubernetes.kubeconfig);
        lab.start_controller(command)
    });
    halls.iter().for_each(|hall| hall.sync.wait_in_sync_with(&database.string()));
    let both = far_and_near(lab, [&far, lab].map(|it| it.kubernetes.kubeconfig.clone()));
    let both = format!("--kubeconfig={}", both.display());
    let go = |command: &[&str]| {
        let everywhere = ["mydb", &both, "--context=far away", "--context=near", "-o", "json"];
        cli(lab, command[0], &[&everywhere, &command[1..]].concat())
    };

    let outcome = go(&["pause"]).exited_with(0).json();
    assert_eq!((states(&outcome).len(), text(&outcome["halls"][2]["context"])), (3, "far away"));
    assert!(halls.iter().all(|hall| hall.sync.status()["paused"].is_object()));
    let current = database.move_coordinators();
    let identity = format!("--identity={}", text(&halls[0].sync.status()["identity"]));
    let commands: [&[&str]; 4] = [&["accept", &identity], &["resume"], &["wait"], &["history"]];
    let history = commands.map(|command| go(command).exited_with(0).json())[3]["events"].take();
    halls.iter().for_each(|hall| assert_eq!(hall.copies(), [&*current; 2]));
    let change = history.as_array().unwrap().iter().find(|it| it["to"] == generation_id(&current));
    assert_eq!(change.unwrap()["halls"].as_array().unwrap().len(), 3);

    far.kubernetes.server().kill();
    for command in commands.into_iter().chain([&["pause"][..]]) {
        assert_shows(&go(command).exited_with(3).stderr, &["error: context far away:"]);
    }
}

fn history_outlives_a_hall_and_says_that_it_is_silent(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (halls, mut controllers) = idle_halls(lab, &database.string());
    let current = database.move_coordinators();
    cli(lab, "wait", &["mydb"]).success();
    controllers[1].kill();
    halls[1].sync.expire();
    let ran = cli(lab, "history", &["mydb"]).exited_with(3);
    assert_shows(&ran.stdout, &[&format!("to {}, seen in a, b, c", generation_id(&current))]);
    assert_shows(&ran.stderr, &["hall b is silent"]);
}

fn wait_shows_whom_it_waits_for(lab: &Lab) {
    lab.hall("a", &lab.dead_string("mydb"), &json!({}));
    let wait = lab.hallsync(&["wait", "mydb", "-n", &lab.namespace, "--timeout=3s"]);
    assert_shows(&on_a_terminal(lab, &wait).exited_with(3).stdout, &["Waiting for hall a... "]);
}

fn no_command_claims_success_without_every_hall(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let (halls, mut controllers) = idle_halls(lab, &database.string());
    let identity = format!("--identity={}", text(&halls[0].sync.status()["identity"]));
    let writing: [&[&str]; 4] = [&["wait"], &["pause"], &["resume"], &["accept", &identity]];
    let go =
        |command: &[&str], more: &[&str]| cli(lab, command[0], &[&command[1..], more].concat());

    let rules = json!([{"apiGroups": ["hallsync.dev"], "resources": ["connectionsyncs"], "verbs": ["get", "list"]}]);
    let reader = format!("--kubeconfig={}", account(lab, "reader", &rules).display());
    let nobody = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let nobody = format!("--kubeconfig={}", account(lab, "nobody", &nobody).display());
    for command in writing {
        let output = go(command, &["mydb", &reader]).exited_with(3).stdout;
        assert_shows(&output, &["Hall c: you lack the right to patch connectionsyncs"]);
    }
    for command in writing.into_iter().chain([&["history"][..], &["recover"]]) {
        assert_shows(&go(command, &["mydv"]).exited_with(3).stderr, &["those found are: mydb"]);
        assert_shows(&go(command, &["mydb", &nobody]).exited_with(3).stderr, &["right to list"]);
    }

    controllers[1].kill();
    for command in writing {
        let outcome = go(command, &["mydb", "--timeout=6s", "-o", "json"]).exited_with(3).json();
        assert_eq!(
            (states(&outcome), &outcome["done"]),
            (vec!["Done", "Silent", "Done"], &json!(false))
        );
    }

    // Hall a knows of a hall in a namespace that was not named.
    controllers[1].restart();
    let (elsewhere, syncs) = (lab.another_namespace(), lab.objects(Kind::Sync));
    let mut spec = syncs.get("mydb-a")["spec"].take();
    spec["hall"] = "d".into();
    Csync::create(&lab.kubernetes.api, &elsewhere, "mydb-d", &spec);
    lab.kubernetes.api.objects(Kind::Sync, &elsewhere).annotate(
        "mydb-d",
        "hallsync.dev/allow-from",
        &*lab.namespace,
    );
    controllers[0].kill();
    let mut command = lab.controller_command("a");
    command.args(["--peer-namespace", &elsewhere]);
    let _seeing = lab.start_controller(command);
    eventually_eq("hall d", "d", || halls[0].sync.status()["halls"][2]["hall"].clone());
    for command in ["wait", "history"] {
        assert_shows(
            &cli(lab, command, &["mydb"]).exited_with(3).stderr,
            &["hall d", "was not reached"],
        );
    }
}

fn a_pause_holds_across_a_restart_and_history_tells_of_it(lab: &Lab) {
    let mut database = lab.foundationdb();
    let old = database.string();
    let (halls, mut controllers) = idle_halls(lab, &old);
    lab.mounting_pod(&lab.namespace, "shop", &halls[0].config_map);
    cli(lab, "pause", &["mydb", "--reason", "restore \x1b[2J$(drill)"]).success();
    let pause = halls[0].sync.status()["paused"].take();
    assert!(pause["since"].is_string() && text(&pause["reason"]).ends_with("$(drill)"), "{pause}");
    assert_shows(&lab.kubectl(&["get", "csync"]), &["mydb-c mydb Paused True InSync"]);
    assert_shows(&cli(lab, "status", &[]).success(), &["(Paused)", "$(drill)"]);

    controllers[0].restart();
    let current = database.move_coordinators();
    halls[1].set_copies(&current);
    for hall in [&halls[0], &halls[2]] {
        hall.sync.check_now();
        assert!(hall.sync.wait_for("Drifted").ends_with("hallsync resume mydb"));
    }
    cli(lab, "pause", &["mydb"]).success();
    assert_eq!(halls[0].sync.status()["paused"], pause);
    cli(lab, "pause", &["mydb", "--reason", "second try"]).success();
    assert_eq!(controllers[0].metric("hallsync_paused", &[]), Some(1.0));
    assert!(lab.writes().iter().all(|it| !it.is_to_a_copy() && it.resource != "pods"));

    cli(lab, "resume", &["mydb"]).success();
    cli(lab, "wait", &["mydb"]).success();
    halls.iter().for_each(|hall| assert_eq!(hall.copies(), [&*current; 2]));
    assert_eq!(controllers[0].metric("hallsync_paused", &[]), Some(0.0));

    controllers.iter_mut().for_each(|controller| controller.restart());
    cli(lab, "wait", &["mydb"]).success();
    let events =
        cli(lab, "history", &["mydb", "-o", "json"]).exited_with(0).json()["events"].take();
    let events = events.as_array().unwrap();
    let mut kinds = events.iter().map(|event| text(&event["kind"])).collect::<Vec<_>>();
    kinds.sort_unstable();
    assert_eq!(kinds, ["Changed", "Changed", "Paused", "Paused", "Resumed"]);
    let [from, to] = [&old, &current].map(|string| generation_id(string));
    let change = events.iter().find(|event| event["to"] == to).unwrap();
    assert_eq!(change["from"], from);
    let copies = change["halls"][0]["copies"].as_array().unwrap();
    assert_eq!(copies.len(), 2, "{change}");
    for copy in copies {
        assert_eq!((&copy["held"], &copy["writtenBy"]), (&json!(from), &json!("lab")), "{copy}");
        assert!(copy["mendedAt"].is_string(), "{copy}");
    }
    let output = run(&mut lab.hallsync(&["history", "mydb", "-n", &lab.namespace])).success();
    assert_shows(&output, &[&format!("from {from} to {to}"), "Paused in a, b, c: restore"]);
    assert!(!output.contains('\x1b'));
}

fn accept_takes_only_an_identity_that_has_answered(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    let (halls, _controllers) = idle_halls(lab, &database.string());
    database.rebuild();
    // A real database answers for a moment before it has an ID.
    let new = eventually("the new ID", || {
        let other = halls[0].sync.status()["otherIdentity"].as_str().map(str::to_owned);
        other.filter(|it| it != "mydb").or_else(|| {
            halls[0].sync.check_now();
            None
        })
    });
    halls[0].sync.wait_for("IdentityMismatch");

    let refused = cli(lab, "accept", &["mydb", "--identity", "0123abcd"]).exited_with(1);
    assert_shows(&refused.stderr, &["no hall has been answered", &new]);
    assert_eq!(lab.objects(Kind::Sync).get("mydb-a")["spec"]["identity"], Json::Null);
    cli(lab, "accept", &["mydb", "--identity", &new]).success();
    halls.iter().for_each(|hall| assert_eq!(hall.sync.status()["identity"], new));
    cli(lab, "wait", &["mydb"]).success();
    assert_shows(
        &cli(lab, "history", &["mydb"]).success(),
        &[&format!("Accepted in a, b, c: {new}")],
    );
}
