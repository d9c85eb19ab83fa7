//! Application pods that take a copy as a mount or a variable.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::{
    database_pods::{annotation, confined, install_with_monitor},
    release::{Release, items, kubeconfig_in},
};
use crate::{
    lab::{Hall, Kind, Lab, eventually, eventually_eq, replace_file, stays},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        after_a_repair_the_pods_that_mount_the_copy_are_annotated,
        pods_are_annotated_after_a_repair_at_the_controllers_start,
        monitors_report_apart_under_the_charts_policy_and_make_do_under_a_narrower_one,
        without_refresh_mounts_no_pod_is_written_and_those_that_never_refresh_are_named,
    ]
}

const REPAIRED_AT: &str = "hallsync.dev/repaired-at";

/// A hall with the target `app`, and pods that take it in every way.
fn shop(lab: &Lab, string: &str) -> Hall {
    let whole = json!({"volumeMounts": [{"name": "fdb", "mountPath": "/fdb"}]});
    let part = json!({"volumeMounts": [{"name": "fdb", "mountPath": "/f", "subPath": "file"}]});
    let from = json!({"configMapKeyRef": {"name": "app", "key": "file"}});
    let variable = json!({"env": [{"name": "FDB", "valueFrom": from}]});
    for (name, app, config_map, container) in [
        ("by-subpath", "shop", "app", &part),
        ("by-variable", "shop", "app", &variable),
        ("not-selected", "blog", "app", &whole),
        ("of-another-map", "shop", "other", &whole),
        ("whole", "shop", "app", &whole),
    ] {
        let mut container = container.clone();
        (container["name"], container["image"]) = ("main".into(), "none".into());
        let volumes = json!([{"name": "fdb", "configMap": {"name": config_map}}]);
        lab.objects(Kind::Pod).create(&json!({
            "metadata": {"name": name, "labels": {"app": app}},
            "spec": {"containers": [container], "volumes": volumes},
        }));
    }
    lab.objects(Kind::ConfigMap)
        .create(&json!({"metadata": {"name": "app"}, "data": {"file": string}}));
    let more = json!({
        "targets": [{"configMap": {"name": "app", "key": "file"}}],
        "pods": [{"selector": {"matchLabels": {"app": "shop"}}}],
    });
    lab.hall("a", string, &more)
}

fn written_pods(lab: &Lab) -> Vec<String> {
    let writes = lab.writes().into_iter().filter(|write| write.resource == "pods");
    writes.map(|write| write.name).collect()
}

fn after_a_repair_the_pods_that_mount_the_copy_are_annotated(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = shop(lab, &database.string());
    let release = Release::for_one_hall(lab, &json!({}));
    // The right to patch pods comes with a policy.
    let kubeconfig = lab.kubernetes.kubeconfig_of(&lab.namespace, "hallsync-a", &[]);
    let pods = confined(lab, &kubeconfig, "not-selected");
    assert_eq!(
        pods.try_patch("test", "whole", &json!({"spec": {"activeDeadlineSeconds": 1}})).0,
        403
    );
    assert_eq!(pods.try_patch("test", "whole", &annotation("other", "x")).0, 422);
    let controller = release.controller("a");
    eventually_eq("the pods", &4, || hall.sync.status()["pods"]["total"].take());
    let earlier = written_pods(lab).len();

    let stamp =
        || lab.objects(Kind::Pod).get("whole")["metadata"]["annotations"][REPAIRED_AT].take();
    for _ in 0..2 {
        let (before, current) = (stamp(), database.move_coordinators());
        eventually("a new annotation", || (stamp() != before).then_some(()));
        assert_eq!(lab.objects(Kind::ConfigMap).get("app")["data"]["file"], current);
    }
    controller.wait_for_probes(2);
    let mut written = written_pods(lab).split_off(earlier);
    written.sort();
    assert_eq!(written, ["not-selected", "not-selected", "whole", "whole"]);
}

/// That repair does not wait for the list of pods.
fn pods_are_annotated_after_a_repair_at_the_controllers_start(lab: &Lab) {
    let mut database = lab.foundationdb();
    shop(lab, &database.string());
    database.move_coordinators();
    let mut command = lab.controller_command("a");
    command.arg("--refresh-mounts");
    let _controller = lab.start_controller(command);
    eventually_eq("the annotated pods", &["not-selected", "whole"], || {
        let mut written = written_pods(lab);
        written.sort();
        written
    });
}

fn without_refresh_mounts_no_pod_is_written_and_those_that_never_refresh_are_named(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = shop(lab, &database.string());
    let release = Release::for_one_hall(lab, &json!({"refreshMounts": false}));
    let controller = release.controller("a");
    let named = eventually("the pods", || {
        Some(hall.sync.status()["pods"]["neverRefresh"].take()).filter(Json::is_array)
    });
    let rows = items(&named);
    assert_eq!(rows.len(), 2, "{named}");
    for (row, (name, cause)) in
        rows.iter().zip([("by-subpath", "subPath"), ("by-variable", "variable")])
    {
        assert_eq!(row["name"], format!("{}/{name}", lab.namespace));
        assert!(row["message"].as_str().unwrap().contains(cause), "{row}");
    }

    hall.sync.wait_in_sync_with(&database.move_coordinators());
    controller.wait_for_probes(2);
    assert_eq!(written_pods(lab), [""; 0]);
    release.assert_nothing_was_refused_in(&lab.namespace);
}

fn monitors_report_apart_under_the_charts_policy_and_make_do_under_a_narrower_one(lab: &Lab) {
    const PREFIX: &str = "hallsync.dev/file-report.";
    install_with_monitor(lab, "shop");
    let create_pod = |name: &str| {
        let containers = json!([{"name": "main", "image": "none"}]);
        let spec = json!({"serviceAccountName": "shop", "containers": containers});
        let pod = lab.objects(Kind::Pod).create(&json!({"metadata": {"name": name}, "spec": spec}));
        let kubeconfig = kubeconfig_in(lab, &pod);
        (confined(lab, &kubeconfig, name), kubeconfig)
    };
    let monitor = |pod: &str, kubeconfig: &std::path::Path, string: &str| {
        let file = lab.site.file("fdb.cluster", string);
        let mut command = lab.hallsync(&["monitor", "--pod", pod, "-n", &lab.namespace, "--file"]);
        command.arg(&file).env("KUBECONFIG", kubeconfig);
        (lab.site.spawn("monitor", command), file)
    };
    let on_pod = |pod: &str| lab.objects(Kind::Pod).get(pod)["metadata"]["annotations"].take();
    let [orders, users] = ["orders:a@127.0.0.1:4500", "users:b@127.0.0.1:4501"];

    let (_, kubeconfig) = create_pod("wide");
    let _monitors = [orders, users].map(|string| monitor("wide", &kubeconfig, string));
    eventually_eq("the reports", &2, || on_pod("wide").to_string().matches(PREFIX).count());

    // Without the prefix, this is the policy of the 0.1.0 chart.
    let group = "admissionregistration.k8s.io/v1";
    let kind = Kind::Other(group, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
    let policies = lab.kubernetes.api.objects(kind, "");
    for policy in policies.list() {
        let name = policy["metadata"]["name"].as_str().unwrap();
        if name.contains(&lab.namespace) {
            let spec =
                policy["spec"].to_string().replace(&format!(" || key.startsWith('{PREFIX}')"), "");
            policies.patch(name, &json!({"spec": serde_json::from_str::<Json>(&spec).unwrap()}));
        }
    }
    let (pods, kubeconfig) = create_pod("narrow");
    eventually("the narrower policy", || {
        let probe = annotation(&format!("{PREFIX}probe"), fastrand::u64(..).to_string());
        (pods.try_patch("test", "narrow", &probe).0 == 422).then_some(())
    });
    let (first, file) = monitor("narrow", &kubeconfig, "malformed,");
    eventually("the problem", || on_pod("narrow")["hallsync.dev/file-problem"].as_str().map(drop));
    replace_file(&file, orders);
    eventually_eq("the report", orders, || {
        on_pod("narrow")["hallsync.dev/connection-string"].take()
    });

    let (second, _) = monitor("narrow", &kubeconfig, users);
    eventually("one to give way", || {
        [&first, &second]
            .iter()
            .any(|it| it.log().contains("keeps being overwritten"))
            .then_some(())
    });
    let writes = || lab.writes().iter().filter(|write| write.name == "narrow").count();
    let so_far = writes();
    // The audit log may lack the last write, and the other monitor answers it.
    stays(Duration::from_secs(8), "the end of the fight", || writes() <= so_far + 2);
}
