//! Three halls in each layout, from the example values, with the chart's own accounts.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::{Value as Json, json};

use super::release::{Release, example, items};
use crate::{
    lab::{Flavour, Hall, Kubernetes, Lab, eventually_eq, run, stays},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let both =
        on_foundationdb![[Flavour::StandIn, Flavour::Library] => three_halls_in_one_namespace];
    let more = tests![
        three_halls_in_three_namespaces,
        three_kubernetes_clusters_with_kubeconfigs_of_your_own,
        a_peer_that_cannot_be_used_is_named_at_the_start,
    ];
    [both, more].concat()
}

const ZONES: [&str; 3] = ["az1", "az2", "az3"];

pub fn repairing(name: &str) -> Json {
    let mut values = example(name).remove(0);
    values["discover"] = json!({"mode": "Repair"});
    values
}

#[track_caller]
pub fn wait_until_it_sees(hall: &Hall, others: &[String]) {
    eventually_eq("the other halls", &others.to_vec(), || {
        let status = hall.sync.status();
        let in_sync = items(&status["halls"]).iter().filter(|row| row["reason"] == "InSync");
        in_sync.map(|row| row["object"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    });
}

fn object(hall: &Hall) -> String {
    format!("{}/{}", hall.namespace, hall.cluster)
}

fn three_halls_in_one_namespace(lab: &Lab) {
    let mut database = lab.foundationdb();
    let create = |name| Hall::create(&lab.kubernetes.api, &lab.namespace, name, &database.string());
    let halls = ZONES.map(create);
    let current = database.move_coordinators();
    halls[1].set_copies(&current);
    let release = Release::install(lab, &repairing("one-namespace.values.yaml"));
    let _controllers = ZONES.map(|hall| release.controller(hall));

    for hall in &halls {
        hall.wait_for_copies(&current);
    }
    wait_until_it_sees(&halls[0], &[object(&halls[1]), object(&halls[2])]);
    for write in lab.copy_writes() {
        let hall = write.user.rsplit_once(":hallsync-").unwrap().1;
        assert!(write.name.starts_with(&format!("mydb-{hall}")), "{write:?}");
    }
    release.assert_nothing_was_refused_in(&lab.namespace);
}

fn three_halls_in_three_namespaces(lab: &Lab) {
    let mut database = lab.foundationdb();
    let mut values = repairing("three-namespaces.values.yaml");
    let halls = [0, 1, 2].map(|index| {
        let namespace = lab.another_namespace();
        values["halls"][index]["namespaces"] = json!([namespace]);
        let hall = Hall::create(&lab.kubernetes.api, &namespace, ZONES[index], &database.string());
        let label = json!({"metadata": {"labels": {"hallsync.dev/database": "mydb"}}});
        hall.clusters().patch(&hall.cluster, &label);
        hall
    });
    let current = database.move_coordinators();
    let release = Release::install(lab, &values);
    let _controllers = ZONES.map(|hall| release.controller(hall));

    for hall in &halls {
        hall.wait_for_copies(&current);
    }
    wait_until_it_sees(&halls[0], &[object(&halls[1]), object(&halls[2])]);
    for hall in &halls {
        release.assert_nothing_was_refused_in(&hall.namespace);
        let is_own = hall.name == "az1";
        for request in ["get configmaps", "patch connectionsyncs --subresource=status"] {
            let request = format!("{request} -n {}", hall.namespace);
            assert_eq!(release.may("hallsync-az1", &request), is_own, "{request}");
        }
    }
}

fn three_kubernetes_clusters_with_kubeconfigs_of_your_own(lab: &Lab) {
    const NAMES: [&str; 3] = ["dc1", "dc2", "dc3"];
    let mut database = lab.foundationdb();
    // The second is frozen later, so it must be this test's own.
    let (second, third) = (Kubernetes::start(), Kubernetes::start());
    second.create_namespace(&lab.namespace);
    third.create_namespace(&lab.namespace);
    let clusters = [&*lab.kubernetes, &second, &third];
    let halls = [0, 1, 2]
        .map(|at| Hall::create(&clusters[at].api, &lab.namespace, NAMES[at], &database.string()));
    let releases = [0, 1, 2].map(|at| {
        let release = Release::at(lab, clusters[at], &lab.namespace);
        let halls = json!([{"name": NAMES[at]}]);
        let discover = json!({"mode": "Repair"});
        release.upgrade(
            &json!({"halls": halls, "discover": discover, "peerReader": {"enabled": true}}),
        );
        release
    });

    // With no link between them.
    let current = database.move_coordinators();
    let mut controllers = [0, 1, 2].map(|at| releases[at].controller(NAMES[at]));
    for hall in &halls {
        hall.sync.wait_in_sync_with(&current);
        assert_eq!(hall.copies(), [&*current; 2]);
        assert_eq!(hall.sync.status()["halls"], Json::Null);
    }

    // While dc1 is away, every coordinator that it knows goes. Only a peer can lead it back.
    controllers[0].terminate();
    let gone = database.coordinator_indices();
    let current = database.move_coordinators();
    halls[1..].iter().for_each(|hall| hall.sync.wait_in_sync_with(&current));
    database.stop(&gone);
    let mut values = repairing("three-clusters.values.yaml");
    values["peers"] = json!(["dc2", "dc3"].map(|name| json!({"name": name, "secretName": name})));
    releases[0].upgrade(&values);
    let peers = peer_volume(lab, &[("dc2", &second), ("dc3", &third)]);
    let linked = || lab.start_controller(releases[0].command("hallsync-dc1", &[("peers", &peers)]));
    controllers[0] = linked();
    halls[0].wait_for_copies(&current);
    let others = [1, 2].map(|at| format!("{}:{}", NAMES[at], object(&halls[at])));
    wait_until_it_sees(&halls[0], &others);
    let way = halls[0].sync.status()["reachedVia"].to_string();
    assert!(way.contains("hall dc"), "{way}");
    let mut by_reader = second.requests(&lab.namespace);
    by_reader.retain(|request| request.user.ends_with("peer-reader"));
    assert!(!by_reader.is_empty() && by_reader.iter().all(|r| !r.is_write() && r.succeeded()));
    assert!(!releases[1].may("hallsync.peer-reader", "get configmaps"));

    // One peer hangs and one refuses, from before the controller's start.
    database.start_all();
    controllers[0].terminate();
    second.server().freeze();
    third.server().kill();
    let current = database.move_coordinators();
    controllers[0] = linked();
    halls[0].wait_for_copies(&current);
    // A list gives up after a minute, which the controller would have logged by now had it waited.
    assert!(!controllers[0].log().contains("did not end in time"), "{}", controllers[0].log());
    stays(Duration::from_secs(1), "readiness", || controllers[0].get("/readyz").unwrap().0 == 200);
}

fn peer_volume(lab: &Lab, peers: &[(&str, &Kubernetes)]) -> PathBuf {
    let volume = lab.site.directory("peers");
    for (name, peer) in peers {
        let kubeconfig = peer.kubeconfig_of(&lab.namespace, "hallsync.peer-reader", &[]);
        fs::copy(kubeconfig, volume.join(name)).unwrap();
    }
    volume
}

fn a_peer_that_cannot_be_used_is_named_at_the_start(lab: &Lab) {
    let file = lab.site.file("east", "not: [a kubeconfig");
    let ran = run(lab.controller_command("a").arg("--peer-kubeconfig").arg(&file));
    assert!(
        ran.exited_with(1).stderr.contains(&format!("the peer {} is unusable", file.display()))
    );
}
