//! Pods that mount a copy, and that no selector names.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::config_map_target;
use crate::{
    lab::{Controller, Kind, Lab, Proxy, eventually, eventually_eq, replace_file, run, stays},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        every_pod_that_mounts_a_consenting_copy_is_refreshed_and_no_other,
        pods_are_refreshed_when_someone_else_wrote_the_right_value_but_not_in_observe,
        a_replica_that_loses_the_lease_drops_the_pods_that_were_waiting,
        a_new_subscriber_target_or_selector_causes_no_list_of_pods,
        status_counts_the_mounting_pods_and_times_the_last,
        a_pod_with_copies_of_two_databases_is_judged_by_each_for_its_own_file,
        an_operator_that_does_not_pass_a_repair_on_is_woken_again_until_it_does,
    ]
}

const REPORT: &str = "hallsync.dev/connection-string";

/// A pod with one volume.
fn pod(lab: &Lab, namespace: &str, name: &str, mut volume: Json) {
    volume["name"] = "fdb".into();
    let mounts = json!([{"name": "fdb", "mountPath": "/fdb"}]);
    let containers = json!([{"name": "main", "image": "none", "volumeMounts": mounts}]);
    let spec = json!({"containers": containers, "volumes": [volume]});
    let pods = lab.kubernetes.api.objects(Kind::Pod, namespace);
    pods.create(&json!({"metadata": {"name": name}, "spec": spec}));
}

fn refreshing(lab: &Lab) -> Controller {
    let mut command = lab.controller_command("a");
    command.args(["--refresh-mounts", "--poll-period=0s"]);
    lab.start_controller(command)
}

fn refreshed(lab: &Lab, namespace: &str) -> Vec<String> {
    let mut pods = lab.kubernetes.api.objects(Kind::Pod, namespace).list();
    pods.retain(|pod| pod["metadata"]["annotations"]["hallsync.dev/repaired-at"].is_string());
    pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn every_pod_that_mounts_a_consenting_copy_is_refreshed_and_no_other(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, shop) = (database.string(), lab.another_namespace());
    for (name, allow_from) in [("app", &*lab.namespace), ("private", "")] {
        lab.kubernetes.api.objects(Kind::ConfigMap, &shop).create(&json!({
            "metadata": {"name": name, "annotations": {"hallsync.dev/allow-from": allow_from}},
            "data": {"cluster-file": old, "other": "x"},
        }));
    }
    let only = |key: &str| json!({"name": "app", "items": [{"key": key, "path": "file"}]});
    for (name, volume) in [
        ("a-no-consent", json!({"configMap": {"name": "private"}})),
        ("a-secret-of-that-name", json!({"secret": {"secretName": "app"}})),
        ("another-key", json!({"configMap": only("other")})),
        ("its-key", json!({"configMap": only("cluster-file")})),
        ("projected", json!({"projected": {"sources": [{"configMap": {"name": "app"}}]}})),
        ("whole", json!({"configMap": {"name": "app"}})),
    ] {
        pod(lab, &shop, name, volume);
    }
    pod(lab, &lab.namespace, "elsewhere", json!({"configMap": {"name": "app"}}));
    let targets = ["private", "app"]
        .map(|name| json!({"configMap": {"namespace": shop, "name": name, "key": "cluster-file"}}));
    let hall = lab.hall("a", &old, &json!({"targets": targets}));
    database.move_coordinators();

    let _controller = refreshing(lab);
    eventually_eq("the pods", &["its-key", "projected", "whole"], || refreshed(lab, &shop));
    assert_eq!(refreshed(lab, &lab.namespace), [""; 0]);
    let rows = eventually("the counts", || {
        Some(hall.sync.status()["targets"].take()).filter(|rows| rows[3]["pods"]["mounting"] == 3)
    });
    assert_eq!((&rows[2]["state"], &rows[2]["pods"]), (&json!("NoConsent"), &Json::Null));
}

fn pods_are_refreshed_when_someone_else_wrote_the_right_value_but_not_in_observe(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h", "mode": "Observe"}));
    let config_map = hall.config_maps().list()[0]["metadata"]["name"].take();
    pod(lab, &lab.namespace, "storage", json!({"configMap": {"name": config_map}}));
    let _controller = refreshing(lab);
    eventually_eq("the pods", &1, || hall.sync.status()["targets"][1]["pods"]["mounting"].clone());

    let current = database.move_coordinators();
    hall.set_copies(&current);
    hall.sync.wait_in_sync_with(&current);
    assert_eq!(refreshed(lab, &lab.namespace), [""; 0]);

    hall.sync.change_spec(&json!({"mode": "Repair"}));
    eventually_eq("the pods", &["storage"], || refreshed(lab, &lab.namespace));
    assert!(lab.writes().iter().all(|write| write.resource != "configmaps"));
}

fn a_new_subscriber_target_or_selector_causes_no_list_of_pods(lab: &Lab) {
    let database = lab.foundationdb();
    let (team, hall) = (lab.team(), lab.hall("a", &database.string(), &lab.admitting_teams()));
    for name in ["first", "second"] {
        lab.mounting_pod(&team.namespace, name, name);
    }
    lab.mounting_pod(&lab.namespace, "listed", "app");
    lab.pod("selected", &json!({"app": "shop"}));
    // Its own account tells this controller's lists from those of other tests.
    lab.kubectl(&["create", "serviceaccount", "counted"]);
    let account = format!("{}:counted", lab.namespace);
    let binding = ["create", "clusterrolebinding", &lab.namespace, "--clusterrole=cluster-admin"];
    lab.kubectl(&[&binding[..], &["--serviceaccount", &account]].concat());
    let mut command = lab.controller_command("a");
    command.env("KUBECONFIG", lab.kubernetes.kubeconfig_of(&lab.namespace, "counted", &[]));
    let controller = lab.start_controller(command);
    hall.sync.wait_in_sync_with(&database.string());
    controller.wait_for_probes(2);
    let lists = || {
        let requests = ["", &lab.namespace, &team.namespace].map(|it| lab.kubernetes.requests(it));
        let ours = requests.iter().flatten().filter(|it| it.user.ends_with(&account));
        ours.filter(|it| it.verb == "list" && it.resource == "pods").count()
    };
    let at_start = lists();
    assert!(at_start > 0, "the audit log does not show the controller's lists");

    for (count, name) in [(1, "first"), (2, "second")] {
        team.subscribe(name);
        eventually_eq("the subscribers' pods", &count, || {
            hall.sync.status()["subscribers"]["pods"]["mounting"].take()
        });
    }
    let selected = json!([{"selector": {"matchLabels": {"app": "shop"}}}]);
    hall.sync.change_spec(&json!({"targets": [config_map_target("app")], "pods": selected}));
    eventually_eq("the target's pods and the selected ones", &json!([1, 1]), || {
        let status = hall.sync.status();
        json!([status["targets"][2]["pods"]["mounting"], status["pods"]["total"]])
    });
    lab.objects(Kind::Pod).patch("selected", &json!({"metadata": {"labels": {"app": "blog"}}}));
    eventually_eq("the selected pods", &0, || hall.sync.status()["pods"]["total"].take());
    assert_eq!(lists(), at_start);
}

/// Such a replica would not hear of a pause, so it must not go on patching pods.
fn a_replica_that_loses_the_lease_drops_the_pods_that_were_waiting(lab: &Lab) {
    const PODS: usize = 30;
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    (0..PODS).for_each(|it| lab.mounting_pod(&lab.namespace, &format!("p{it}"), &hall.config_map));
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    let mut command = lab.controller_command("a");
    command.args(["--refresh-mounts", "--leader-elect"]).env("KUBECONFIG", &proxy.kubeconfig);
    let controller = lab.start_controller(command);
    let mounting = || hall.sync.status()["targets"][1]["pods"]["mounting"].clone();
    eventually_eq("the pods", &PODS, mounting);

    proxy.hold_writes("/pods/");
    database.move_coordinators();
    proxy.wait_for_a_held_write();
    let taken = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    lab.objects(Kind::Lease).patch("hallsync-a", &taken);
    eventually_eq("whether it leads", &Some(0.0), || controller.metric("hallsync_leader", &[]));
    proxy.heal();
    stays(Duration::from_secs(3), "the rest", || refreshed(lab, &lab.namespace).len() < PODS);
}

fn status_counts_the_mounting_pods_and_times_the_last(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, pods) = (database.string(), lab.objects(Kind::Pod));
    for name in ["quick", "slow", "unmonitored"] {
        pod(lab, &lab.namespace, name, json!({"configMap": {"name": "app"}}));
    }
    let more = json!({"targets": [config_map_target("app")], "podGracePeriod": "1s"});
    let hall = lab.hall("a", &old, &more);
    let counts = || hall.sync.status()["targets"][2]["pods"].clone();
    let expected = |current: u8, behind: u8| json!({"mounting": 3, "current": current, "behind": behind, "unknown": 1});
    pods.annotate("quick", REPORT, &*old);
    pods.annotate("slow", REPORT, &*old);
    let controller = lab.controller("a");
    eventually_eq("the pods", &expected(2, 0), counts);

    let current = database.move_coordinators();
    pods.annotate("quick", REPORT, &*current);
    hall.sync.wait_in_sync_with(&current);
    eventually_eq("the pods", &expected(1, 1), counts);
    let message = hall.sync.wait_for("InSync");
    assert!(
        message.ends_with("1 pod that uses a copy is at risk. 1 pod is not monitored."),
        "{message}"
    );
    assert_eq!(hall.sync.status()["history"][0]["reachedPodsIn"], Json::Null);
    let behind = || controller.metric("hallsync_mounting_pods", &[r#"state="behind""#]);
    eventually_eq("the metric", &Some(1.0), behind);
    let table = run(&mut lab.hallsync(&["status", "-n", &lab.namespace])).exited_with(1).stdout;
    let row = table.lines().find(|line| line.contains("configmap/app")).unwrap();
    assert!(row.split_whitespace().eq(["a", "configmap/app:cluster-file", "3", "1", "1", "1"]));

    pods.annotate("slow", REPORT, &*current);
    eventually_eq("the pods", &expected(2, 0), counts);
    let history = hall.sync.status()["history"].take();
    assert!(history[0]["reachedPodsIn"].is_string(), "{history}");
    assert!(history[1]["reachedPodsIn"].is_null(), "the first sighting was no change");
    let timed = || controller.metric("hallsync_pod_convergence_seconds_count", &[]);
    eventually_eq("the histogram", &Some(1.0), timed);
}

fn a_pod_with_copies_of_two_databases_is_judged_by_each_for_its_own_file(lab: &Lab) {
    let names = ["orders", "users"];
    let mut clusters = names.map(|_| lab.etcd(1));
    let syncs = [0, 1].map(|index| {
        let (name, etcd) = (names[index], &clusters[index]);
        let data = json!({"endpoints": etcd.endpoints()});
        lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": name}, "data": data}));
        let spec = json!({
            "database": name,
            "hall": "a",
            "source": {"etcd": {"endpoints": [etcd.members[0].client_url()]}},
            "targets": [{"configMap": {"name": name, "key": "endpoints"}}],
        });
        lab.sync(name, &spec)
    });
    // No kubelet runs here, so the test plays its part in these directories.
    let directories = names.map(|name| lab.site.directory(name));
    let files = directories.each_ref().map(|directory| directory.join("endpoints"));
    let mounts = [0, 1].map(|it| json!({"name": names[it], "mountPath": directories[it]}));
    lab.objects(Kind::Pod).create(&json!({"metadata": {"name": "shop"}, "spec": {
        "containers": [{"name": "main", "image": "none", "volumeMounts": mounts}],
        "volumes": names.map(|name| json!({"name": name, "configMap": {"name": name}})),
    }}));
    let _controller = lab.controller("a");
    let wait_for_states = |expected: [&str; 2]| {
        eventually_eq("the pod's state in each database", &expected, || {
            syncs.each_ref().map(|sync| {
                let pods = sync.status()["targets"][0]["pods"].take();
                let state = ["current", "behind", "unknown"].into_iter().find(|it| pods[it] == 1);
                state.unwrap_or("not counted")
            })
        });
    };
    let wait_passes = |name| {
        run(&mut lab.hallsync(&["wait", name, "--pods", "-n", &lab.namespace])).success();
    };

    // A report that names no file is judged by its content alone.
    lab.objects(Kind::Pod).annotate("shop", REPORT, clusters[1].endpoints());
    wait_for_states(["unknown", "current"]);
    replace_file(&files[0], &clusters[0].endpoints());
    let _first = lab.monitor("shop", &files[0]);
    wait_for_states(["current", "unknown"]);
    let _second = lab.monitor("shop", &files[1]);
    wait_for_states(["current", "behind"]);
    replace_file(&files[1], &clusters[1].endpoints());
    wait_for_states(["current", "current"]);
    names.into_iter().for_each(wait_passes);

    clusters[0].add_member();
    wait_for_states(["behind", "current"]);
    replace_file(&files[0], &clusters[0].endpoints());
    wait_for_states(["current", "current"]);
    // A file that is mounted from one database's copy, and holds the other's list.
    replace_file(&files[1], &clusters[0].endpoints());
    wait_for_states(["current", "behind"]);

    let reports = || {
        lab.writes()
            .iter()
            .filter(|it| it.name == "shop" && it.body.to_string().contains("file-report"))
            .count()
    };
    let settled = reports();
    stays(Duration::from_secs(6), "silence", || reports() == settled);
}

fn an_operator_that_does_not_pass_a_repair_on_is_woken_again_until_it_does(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    lab.pod("storage", &hall.pod_labels());
    let apply = |hash| {
        lab.objects(Kind::Pod).annotate("storage", "foundationdb.org/last-applied-config-map", hash)
    };
    apply("old");
    let controller = lab.controller("a");
    eventually_eq("the pods", &1, || hall.sync.status()["pods"]["total"].take());
    let wakes = || lab.writes().iter().filter(|write| write.resource == "configmaps").count();

    database.move_coordinators();
    eventually("a second wake", || (wakes() > 1).then_some(()));
    apply("new");
    controller.wait_for_probes(2);
    let settled = wakes();
    controller.wait_for_probes(15);
    assert_eq!(wakes(), settled);
}
