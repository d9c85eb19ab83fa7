//! Pods that take a copy once: each is seen, and those that ask are restarted.

use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::{
    lab::{
        Controller, Csync, Etcd, Kind, Lab, eventually, eventually_eq, run, stays,
        workload::{TakenBy, Workload, next_second},
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        each_way_of_taking_a_copy_is_seen_to_fall_behind_and_then_to_be_at_risk,
        a_pod_that_is_older_than_the_history_is_unknown_unless_its_copy_was_stale,
        a_backup_agent_is_unknown_after_a_change_and_at_risk_after_a_recovery,
        three_halls_restart_one_pod_at_a_time_and_a_disruption_budget_holds,
        no_pod_is_evicted_that_did_not_ask_or_has_no_controller_or_while_a_hall_only_observes,
        a_database_that_keeps_changing_causes_one_round_of_restarts,
    ]
}

const LIST: (Kind, &str, &str) = (Kind::ConfigMap, "app", "endpoints");

/// The hall keeps the ConfigMap and the Secret `app`, and admits this lab's teams.
fn hall(lab: &Lab, name: &str, etcd: &Etcd) -> Csync {
    let key = json!({"name": "app", "key": "endpoints"});
    let mut spec = lab.admitting_teams();
    (spec["database"], spec["hall"], spec["interval"]) = ("mydb".into(), name.into(), "1s".into());
    spec["source"] = json!({"etcd": {"endpoints": etcd.client_urls()}});
    if name == "a" {
        let metadata =
            json!({"name": "app", "annotations": {"hallsync.dev/allow-from": lab.namespace}});
        lab.objects(Kind::Secret).create(&json!({"metadata": metadata}));
        spec["targets"] = json!([{"configMap": key}, {"secret": key}]);
    }
    lab.sync(name, &spec)
}

fn workload(lab: &Lab, name: &str, how: TakenBy, copy: (Kind, &str, &str)) -> Workload {
    Workload::new(&lab.kubernetes.api, &lab.namespace, name, how, copy)
}

fn restarting(lab: &Lab, hall: &str) -> Controller {
    let mut command = lab.controller_command(hall);
    command.arg("--restart-pods");
    lab.start_controller(command)
}

/// Current, behind, at risk and unknown.
#[track_caller]
fn wait_for_counts(sync: &Csync, expected: [i32; 4]) {
    eventually_eq("the pods", &json!(expected), || {
        let clients = sync.status()["clients"].take();
        json!(["current", "behind", "atRisk", "unknown"].map(|it| &clients[it]))
    });
}

fn restart_of(sync: &Csync, workload: &str) -> String {
    let rows = sync.status()["clients"]["workloads"].take();
    let mut rows = rows.as_array().into_iter().flatten();
    let row = rows.find(|row| row["name"].as_str().unwrap().ends_with(workload));
    row.and_then(|row| row["restart"].as_str()).unwrap_or_default().to_owned()
}

#[track_caller]
fn wait_for_restart(sync: &Csync, workload: &str, words: &str) {
    eventually_eq("the restart", words, || {
        let said = restart_of(sync, workload);
        if said.contains(words) { words.to_owned() } else { said }
    });
}

fn each_way_of_taking_a_copy_is_seen_to_fall_behind_and_then_to_be_at_risk(lab: &Lab) {
    let (mut etcd, team) = (lab.etcd(3), lab.team());
    let sync = hall(lab, "a", &etcd);
    team.subscribe("fdb");
    let controller = lab.controller("a");
    let cli =
        |words: &str| run(lab.hallsync(&[]).args(words.split(' ')).args(["-n", &lab.namespace]));
    cli("wait mydb --pods").success();
    next_second();
    let subscribed = (Kind::ConfigMap, "fdb", "endpoints");
    let workloads = [
        workload(lab, "variable", TakenBy::Variable, LIST),
        workload(lab, "all-keys", TakenBy::EnvFrom, LIST),
        workload(lab, "init", TakenBy::InitContainer, LIST),
        workload(lab, "secret", TakenBy::SubPath, (Kind::Secret, "app", "endpoints")),
        Workload::new(&lab.kubernetes.api, &team.namespace, "team", TakenBy::Variable, subscribed),
        workload(lab, "mount", TakenBy::Mount, LIST),
        workload(lab, "another-key", TakenBy::Variable, (Kind::ConfigMap, "app", "colour")),
    ];
    workloads.iter().for_each(|it| it.run(&["1"]));
    wait_for_counts(&sync, [5, 0, 0, 1]);
    next_second();
    lab.objects(Kind::ConfigMap).patch("app", &json!({"data": {"colour": "red"}}));
    controller.wait_for_probes(2);
    wait_for_counts(&sync, [5, 0, 0, 1]);

    etcd.remove_member(0);
    wait_for_counts(&sync, [0, 5, 0, 1]);
    let command = format!("kubectl -n {} rollout restart deployment/variable", lab.namespace);
    let shown = cli("status").success();
    assert!(
        shown.contains("every copy is right, but 5 pods are behind") && shown.contains(&command),
        "{shown}"
    );
    assert!(
        cli("wait mydb --pods --timeout=3s").exited_with(1).stdout.contains("Deployment/all-keys")
    );
    assert!(
        cli(&format!("check --etcd-endpoints {}", etcd.endpoints())).success().contains(&command)
    );
    assert_eq!(controller.metric("hallsync_workload_pods_at_risk", &[]), None);

    next_second();
    workloads[0].start("1");
    drop(controller);
    etcd.add_member();
    etcd.remove_member(0);
    let controller = lab.controller("a");
    sync.wait_in_sync_with(&etcd.endpoints());
    // The pod that restarted took two addresses, of which one is left: no majority either.
    wait_for_counts(&sync, [0, 0, 5, 1]);
    assert!(cli("status").exited_with(1).stdout.contains("5 pods are at risk"));
    assert_eq!(
        controller.metric("hallsync_workload_pods_at_risk", &["Deployment/team"]),
        Some(1.0)
    );
    assert!(lab.kubectl(&["describe", "csync", "a"]).contains(&command));
    let annotations = lab.objects(Kind::Secret).get("app")["metadata"]["annotations"].to_string();
    assert!(
        !annotations.contains("127."),
        "an address was copied out of the Secret: {annotations}"
    );

    next_second();
    workloads.iter().for_each(|it| it.start("1"));
    cli("wait mydb --pods").success();
}

fn a_pod_that_is_older_than_the_history_is_unknown_unless_its_copy_was_stale(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    let stale = format!("{},http://{}:2379", etcd.endpoints(), lab.site.address());
    let team = lab.team();
    lab.objects(Kind::ConfigMap)
        .create(&json!({"metadata": {"name": "app"}, "data": {"endpoints": etcd.endpoints()}}));
    let mut subscriber = team.subscriber("fdb");
    subscriber["data"] = json!({"endpoints": stale});
    team.config_maps.create(&subscriber);
    next_second();
    workload(lab, "old", TakenBy::Variable, LIST).run(&["1"]);
    let copy = (Kind::ConfigMap, "fdb", "endpoints");
    Workload::new(&lab.kubernetes.api, &team.namespace, "team", TakenBy::Variable, copy)
        .run(&["1"]);
    next_second();
    etcd.add_member();

    let sync = hall(lab, "a", &etcd);
    let controller = lab.controller("a");
    // Both copies lacked a member. Only the team's had lost its majority too.
    wait_for_counts(&sync, [0, 1, 1, 0]);
    drop(controller);
    let _controller = lab.controller("a");
    run(&mut lab.hallsync(&["wait", "mydb", "-n", &lab.namespace])).success();
    wait_for_counts(&sync, [0, 1, 1, 0]);

    next_second();
    workload(lab, "newer", TakenBy::Variable, LIST).run(&["1"]);
    // One of etcd's own members is no client.
    let member = workload(lab, "etcd", TakenBy::Variable, LIST);
    member.create("0");
    member.pods.patch("etcd-0/status", &json!({"status": {"podIP": etcd.members[0].ip}}));
    member.start("0");
    wait_for_counts(&sync, [1, 1, 1, 0]);
    next_second();
    lab.objects(Kind::Sync).delete("a");
    lab.objects(Kind::Secret).delete("app");
    wait_for_counts(&hall(lab, "a", &etcd), [0, 1, 1, 1]);
}

fn a_backup_agent_is_unknown_after_a_change_and_at_risk_after_a_recovery(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    next_second();
    let copy = (Kind::ConfigMap, &*hall.config_map, "cluster-file");
    workload(lab, "backup-agents", TakenBy::InitContainer, copy).run(&["1"]);
    wait_for_counts(&hall.sync, [1, 0, 0, 0]);
    next_second();
    hall.sync.wait_in_sync_with(&database.move_coordinators());
    wait_for_counts(&hall.sync, [0, 0, 0, 1]);

    database.stop_all();
    database.readdress(&database.coordinator_indices());
    let edited = database.edit_every_cluster_file();
    database.start_all();
    hall.set_copies(&edited);
    hall.sync.wait_in_sync_with(&edited);
    wait_for_counts(&hall.sync, [0, 0, 1, 0]);
}

/// Leaves none of the members that there were.
/// The hall must hear of each new member before the last that it knows goes, or it has no way in.
fn replace_every_member(etcd: &mut Etcd, sync: &Csync) {
    for _ in 0..etcd.members.len() {
        etcd.add_member();
        let verified = || sync.status()["connectionString"].take();
        eventually_eq("the verified list", &etcd.endpoints(), verified);
        etcd.remove_member(0);
    }
}

fn three_halls_restart_one_pod_at_a_time_and_a_disruption_budget_holds(lab: &Lab) {
    let (mut etcd, team) = (lab.etcd(1), lab.team());
    let syncs = ["a", "b", "c"].map(|name| hall(lab, name, &etcd));
    let controllers = ["a", "b", "c"].map(|name| restarting(lab, name));
    team.subscribe("fdb");
    run(&mut lab.hallsync(&["wait", "mydb", "--pods", "-n", &lab.namespace])).success();
    next_second();
    let (api, copy) = (&lab.kubernetes.api, (Kind::ConfigMap, "fdb", "endpoints"));
    let web =
        Workload::new(api, &team.namespace, "web", TakenBy::Variable, copy).asking_for_restarts();
    web.run(&["1", "2", "3"]);
    let budgets = api.objects(
        Kind::Other("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
        &team.namespace,
    );
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}});
    budgets.create(&json!({"metadata": {"name": "web"}, "spec": spec}));
    let allow = |count: i32| {
        let status = json!({
            "observedGeneration": 1, "disruptionsAllowed": count, "currentHealthy": 3, "desiredHealthy": 2, "expectedPods": 3,
        });
        budgets.patch("web/status", &json!({"status": status}));
    };
    allow(0);
    next_second();

    etcd.add_member();
    syncs.iter().for_each(|sync| wait_for_counts(sync, [0, 3, 0, 0]));
    etcd.remove_member(0);
    eventually("the budget to be named", || {
        syncs.iter().any(|it| restart_of(it, "web").contains("disruption budget")).then_some(())
    });
    assert_eq!(web.present(), "1 2 3");

    allow(100);
    for (left, new) in [("2 3", "4"), ("3 4", "5"), ("4 5", "6")] {
        eventually_eq("the pods", left, || web.present());
        stays(Duration::from_secs(2), "the wait for a replacement", || web.present() == left);
        web.create(new);
        stays(Duration::from_secs(2), "the wait until it is ready", || {
            web.present() == format!("{left} {new}")
        });
        web.start(new);
    }
    syncs.iter().for_each(|sync| wait_for_counts(sync, [3, 0, 0, 0]));
    let evictions = controllers.iter().filter_map(|it| it.metric("hallsync_evictions_total", &[]));
    assert_eq!(evictions.sum::<f64>().to_string(), "3");
    let events = api.objects(Kind::Event, &team.namespace).list();
    let evicted: Vec<_> = events.iter().filter(|it| it["reason"] == "Evicted").collect();
    assert_eq!(evicted.len(), 3, "{events:?}");
    assert!(evicted[0]["note"].as_str().unwrap().contains("at risk of losing mydb"));
}

fn no_pod_is_evicted_that_did_not_ask_or_has_no_controller_or_while_a_hall_only_observes(
    lab: &Lab,
) {
    let mut etcd = lab.etcd(1);
    let sync = hall(lab, "a", &etcd);
    let controller = lab.controller("a");
    sync.wait_for("InSync");
    next_second();
    let asking = |name: &str, pointer: &str, value: Json| {
        let mut it = workload(lab, name, TakenBy::Variable, LIST).asking_for_restarts();
        *it.template.pointer_mut(pointer).unwrap() = value;
        it
    };
    let label = "/metadata/labels/hallsync.dev~1restart";
    let spared = [
        (workload(lab, "silent", TakenBy::Variable, LIST), ""),
        (asking("typo", label, "true".into()), "is not `when-needed`"),
        (asking("bare", "/metadata/ownerReferences", json!([])), "no controller"),
        (asking("job", "/metadata/ownerReferences/0/kind", "Job".into()), "a Job's pod"),
        (
            asking("server", "/metadata/ownerReferences/0/kind", "FoundationDBCluster".into()),
            "own pod",
        ),
    ];
    let web = asking("web", label, "when-needed".into());
    spared.iter().map(|it| &it.0).chain([&web]).for_each(|it| it.run(&["1"]));
    next_second();
    replace_every_member(&mut etcd, &sync);
    wait_for_restart(&sync, "web", "restarts are off");
    drop(controller);

    let syncs = lab.objects(Kind::Sync);
    sync.change_spec(&json!({"mode": "Observe"}));
    let controller = restarting(lab, "a");
    controller.wait_for_probes(3);
    syncs.patch("a", &json!({"metadata": {"annotations": {"hallsync.dev/paused": "work"}}, "spec": {"mode": "Repair"}}));
    controller.wait_for_probes(3);
    etcd.members[0].process.freeze();
    sync.wait_for("Unverified");
    syncs.annotate("a", "hallsync.dev/paused", Json::Null);
    controller.wait_for_probes(2);
    assert_eq!(web.present(), "1");

    etcd.members[0].process.thaw();
    eventually_eq("the pods", "", || web.present());
    controller.wait_for_probes(2);
    let status = sync.status()["clients"].to_string();
    for (workload, why) in &spared {
        assert_eq!(workload.present(), "1");
        assert!(status.contains(why), "{why}: {status}");
    }
}

fn a_database_that_keeps_changing_causes_one_round_of_restarts(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    let sync = hall(lab, "a", &etcd);
    let controller = restarting(lab, "a");
    sync.wait_for("InSync");
    next_second();
    let web = workload(lab, "web", TakenBy::SubPath, LIST).asking_for_restarts();
    web.run(&["1"]);
    next_second();
    replace_every_member(&mut etcd, &sync);
    eventually_eq("the pods", "", || web.present());
    web.run(&["2"]);
    wait_for_counts(&sync, [1, 0, 0, 0]);

    next_second();
    replace_every_member(&mut etcd, &sync);
    sync.wait_in_sync_with(&etcd.endpoints());
    // A new controller knows of the first round too.
    drop(controller);
    let controller = restarting(lab, "a");
    wait_for_restart(&sync, "web", "must first stay unchanged for 5m");
    controller.wait_for_probes(2);
    assert_eq!(web.present(), "2");
}
