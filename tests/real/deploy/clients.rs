//! The chart's part in reaching every client: the injected monitor, and the right to evict.

use std::fs;

use serde_json::{Value as Json, json};

use super::release::{Mount, Release, container, example, items, named, restrict};
use crate::{
    lab::{
        Api, Kind, Lab, eventually, eventually_eq, random_name, run,
        workload::{TakenBy, Workload, next_second},
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        one_label_gives_a_pod_a_writable_file_and_a_monitor,
        a_cluster_without_the_api_is_told_so_at_install,
        the_right_to_evict_is_off_by_default_and_given_only_where_it_is_asked_for,
    ]
}

const STRING: &str = "mydb:one@127.0.0.1:4500";

/// The shape that the operator gives its backup agents: an init container copies the file once.
fn backup_agent(metadata: &Json) -> Json {
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    json!({"metadata": metadata, "spec": {
        "initContainers": [{
            "name": "foundationdb-kubernetes-init", "image": "none",
            "volumeMounts": [mount("config-map", "/var/input-files"), mount("dynamic-conf", "/var/output-files")],
        }],
        "containers": [{
            "name": "foundationdb", "image": "none",
            "env": [{"name": "FDB_CLUSTER_FILE", "value": "/var/dynamic-conf/fdb.cluster"}],
            "volumeMounts": [mount("dynamic-conf", "/var/dynamic-conf")],
        }],
        "volumes": [{"name": "dynamic-conf", "emptyDir": {}}, {"name": "config-map", "configMap": {"name": "mydb-config"}}],
    }})
}

fn one_label_gives_a_pod_a_writable_file_and_a_monitor(lab: &Lab) {
    let monitor = json!({"serviceAccounts": [{"name": "reporter"}]});
    Release::for_one_hall(lab, &json!({"inject": {"enabled": true}, "monitor": monitor}));
    let create = |mut pod: Json| {
        pod["metadata"]["name"] = random_name("pod").into();
        lab.objects(Kind::Pod).create(&pod)["spec"].take()
    };
    let [shop, backup] = &example("injected.yaml")[..] else { panic!() };
    let shop = &shop["spec"]["template"];
    let spec = eventually("the policy", || {
        Some(create(shop.clone())).filter(|it| it["initContainers"].is_array())
    });

    // Run as the kubelet would, the init container leaves the file where the application looks.
    let (seed, own) = (Mount::holding(lab, STRING), lab.site.directory("own"));
    let volumes =
        [("hallsync-seed", &*seed.directory), ("hallsync-file", &*own), ("dynamic-conf", &*own)];
    let seeded = |spec: &Json| {
        run(&mut container(lab, &Json::Null, &spec["initContainers"][0], &volumes)).success();
        let text = fs::read_to_string(own.join("fdb.cluster")).unwrap();
        fs::remove_file(own.join("fdb.cluster")).unwrap();
        text
    };
    assert_eq!(seeded(&spec), STRING);
    let (application, monitor) = (&spec["containers"][0], &spec["initContainers"][1]);
    assert_eq!(
        named(&application["env"], "FDB_CLUSTER_FILE")["value"],
        "/var/run/hallsync/fdb.cluster"
    );
    assert_eq!(
        named(&application["volumeMounts"], "hallsync-file")["mountPath"],
        "/var/run/hallsync"
    );
    assert_eq!(named(&spec["volumes"], "hallsync-seed")["configMap"]["name"], "shop-fdb");
    assert_eq!(monitor["restartPolicy"], "Always", "only a sidecar lets a Job finish");
    assert!(!monitor["args"].to_string().contains("--pod"), "its account may not report");

    let spec = create(backup_agent(&backup["spec"]["podTemplateSpec"]["metadata"]));
    assert_eq!(seeded(&spec), STRING);
    assert_eq!(items(&spec["containers"][0]["env"]).len(), 1);
    assert!(
        spec["initContainers"][1]["args"]
            .to_string()
            .contains("--file=/var/dynamic-conf/fdb.cluster")
    );

    let mut root = shop.clone();
    root["spec"]["securityContext"] = json!({});
    root["spec"]["containers"][0]["securityContext"] = json!({"runAsUser": 0});
    root["spec"]["serviceAccountName"] = "reporter".into();
    let monitor = create(root)["initContainers"][1].take();
    assert_eq!(
        [&monitor["securityContext"]["runAsUser"], &monitor["securityContext"]["runAsNonRoot"]],
        [&json!(0), &json!(false)]
    );
    assert!(monitor["args"].to_string().contains("--pod"));

    let mut unlabelled = shop.clone();
    unlabelled["metadata"]["labels"] = json!({});
    assert_eq!(create(unlabelled)["initContainers"], Json::Null);
    restrict(lab);
    let injected = create(shop.clone());
    let again = create(json!({"metadata": shop["metadata"], "spec": injected}));
    assert_eq!(items(&again["initContainers"]).len(), 2);
}

fn a_cluster_without_the_api_is_told_so_at_install(lab: &Lab) {
    let release = Release::at(lab, &lab.kubernetes, &lab.namespace);
    let refusal = release.template(&json!({"inject": {"enabled": true}})).exited_with(1).stderr;
    assert!(
        refusal.contains("MutatingAdmissionPolicy") && refusal.contains("application.yaml"),
        "{refusal}"
    );
}

fn the_right_to_evict_is_off_by_default_and_given_only_where_it_is_asked_for(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (teams, hall) =
        ([lab.team(), lab.team()], lab.hall("a", &database.string(), &lab.admitting_teams()));
    let release = Release::for_one_hall(lab, &json!({}));
    assert!(!release.may("hallsync-a", "create pods --subresource=eviction"));
    let restarts = json!({"enabled": true, "namespaces": [teams[0].namespace]});
    Release::for_one_hall(lab, &json!({"subscribers": {"enabled": true}, "restarts": restarts}));
    let _controller = release.controller("a");
    teams.iter().for_each(|team| team.subscribe("fdb"));
    teams
        .iter()
        .for_each(|team| eventually_eq("the copy", &database.string(), || team.copy("fdb")));
    next_second();
    let workloads = teams.each_ref().map(|team| {
        let copy = (Kind::ConfigMap, "fdb", "cluster-file");
        Workload::new(&lab.kubernetes.api, &team.namespace, "web", TakenBy::Variable, copy)
            .asking_for_restarts()
    });
    workloads.iter().for_each(|it| it.run(&["1"]));
    next_second();

    database.move_coordinators();
    eventually_eq("the pods", "", || workloads[0].present());
    eventually("the missing right to be named", || {
        hall.sync.status()["clients"].to_string().contains("restarts.namespaces").then_some(())
    });
    assert_eq!(workloads[1].present(), "1");
    let account = Api::connect(&lab.kubernetes.kubeconfig_of(&lab.namespace, "hallsync-a", &[]));
    let leases = account.objects(Kind::Lease, &teams[0].namespace);
    assert_eq!(leases.try_create(&json!({"metadata": {"name": "a-teams-election"}})).0, 403);
}
