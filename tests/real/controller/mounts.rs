//! Pods that mount a copy, and that no selector names.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::config_map_target;
use crate::{
    lab::{Controller, Kind, Lab, Proxy, eventually, eventually_eq, run, stays},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        every_pod_that_mounts_a_consenting_copy_is_refreshed_and_no_other,
        pods_are_refreshed_when_someone_else_wrote_the_right_value_but_not_in_observe,
        a_replica_that_loses_the_lease_drops_the_pods_that_were_waiting,
        status_counts_the_mounting_pods_and_times_the_last,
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

/// It would not hear of a pause.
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
    assert!(message.ends_with("1 pod that mounts a copy is behind. 1 pod is not monitored."));
    assert_eq!(hall.sync.status()["history"][0]["reachedPodsIn"], Json::Null);
    let behind = || controller.metric("hallsync_mounting_pods", &[r#"state="behind""#]);
    eventually_eq("the metric", &Some(1.0), behind);
    let table = run(&mut lab.hallsync(&["status", "-n", &lab.namespace])).success();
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
