//! What earlier releases stored and printed. The files in `tests/data/released` never change.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value as Json, json};

use crate::{
    lab::{Csync, Hall, Kind, Lab, REPOSITORY, eventually_eq, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_connection_sync_opens_whole_and_gives_the_same_json,
        a_paused_hall_opens_whole_and_its_copies_stay_kept,
        a_discovery_record_is_still_followed,
        a_seed_journal_still_orders_its_strings,
        a_scenario_file_still_runs,
    ]
}

fn sample(name: &str) -> PathBuf {
    Path::new(REPOSITORY).join("tests/data/released").join(name)
}

fn object(lab: &Lab, name: &str) -> Json {
    let text = fs::read_to_string(sample(name)).unwrap();
    serde_json::from_str(&text.replace("NAMESPACE", &lab.namespace)).unwrap()
}

/// Fields may have been added, and nothing else may differ.
#[track_caller]
fn assert_covers(now: &Json, then: &Json, path: &str) {
    match (now, then) {
        (Json::Object(now), Json::Object(then)) => then.iter().for_each(|(key, then)| {
            let path = format!("{path}.{key}");
            assert_covers(now.get(key).unwrap_or_else(|| panic!("{path} is gone")), then, &path);
        }),
        (Json::Array(now), Json::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_covers(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

fn a_connection_sync_opens_whole_and_gives_the_same_json(lab: &Lab) {
    let (syncs, stored) = (lab.objects(Kind::Sync), object(lab, "connectionsync.json"));
    syncs.create(&stored);
    let opened = syncs.patch("mydb-a/status", &json!({"status": stored["status"]}));
    assert_covers(&opened, &stored, "");
    let printed = run(&mut lab.hallsync(&["status", "-n", &lab.namespace, "-o", "json"]));
    assert_covers(&printed.exited_with(1).json(), &object(lab, "status.json"), "");
}

/// Both copies hold an address that is no evidence, so only what the samples record can keep them.
fn a_paused_hall_opens_whole_and_its_copies_stay_kept(lab: &Lab) {
    let (etcd, team) = (lab.etcd(2), lab.team());
    let filled_in = |name| -> Json {
        let text = object(lab, name).to_string().replace("FIRST", &etcd.members[0].client_url());
        serde_json::from_str(&text.replace("IDENTITY", &etcd.cluster_id())).unwrap()
    };
    let (syncs, stored) = (lab.objects(Kind::Sync), filled_in("paused-etcd-hall.json"));
    let subscriber = team.config_maps.create(&filled_in("subscriber.json"));
    let config_maps = lab.objects(Kind::ConfigMap);
    config_maps.create(&json!({"metadata": {"name": "listed"}, "data": subscriber["data"]}));
    syncs.create(&stored);
    assert_covers(
        &syncs.patch("store-a/status", &json!({"status": stored["status"]})),
        &stored,
        "",
    );

    let _controller = lab.controller("a");
    let sync = Csync::named(&lab.kubernetes.api, &lab.namespace, "store-a");
    sync.wait_for("Drifted");
    let (status, before) = (sync.status(), &stored["status"]);
    for field in ["paused", "interventions", "formerEndpoints"] {
        assert_eq!(status[field], before[field], "{field}");
    }
    assert_covers(&status["history"][1], &before["history"][0], "history");
    assert!(lab.copy_writes().is_empty());

    syncs.annotate("store-a", "hallsync.dev/paused", Json::Null);
    eventually_eq("the target", &etcd.endpoints(), || {
        config_maps.get("listed")["data"]["endpoints"].take()
    });
    let held = || team.config_maps.get("subscribed")["data"]["endpoints"].take();
    eventually_eq("the subscriber, with its old separator", &etcd.client_urls().join(";"), held);
}

fn a_discovery_record_is_still_followed(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    Hall::create(&lab.kubernetes.api, &lab.namespace, "a", &database.string());
    let syncs = lab.objects(Kind::Sync);
    let created = syncs.create(&object(lab, "discovered.json"));
    let mut command = lab.controller_command("a");
    command.args(["--discover", "--discover-mode=Repair"]);
    let _controller = lab.start_controller(command);
    eventually_eq("the mode", "Repair", || syncs.get("mydb-a")["spec"]["mode"].take());
    Csync::named(&lab.kubernetes.api, &lab.namespace, "mydb-a").wait_for("InSync");
    assert_eq!(syncs.get("mydb-a")["metadata"]["uid"], created["metadata"]["uid"]);
}

/// Seeds the file in `directory` from a mount with this generation ID, and returns the file's.
fn seed(lab: &Lab, id: &str, directory: &Path) -> String {
    let mount = lab.site.file("mount", format!("mydb:{id}@127.0.0.1:4500"));
    let file = directory.join("fdb.cluster");
    let mut command = lab.hallsync(&["monitor", "--once", "--seed"]);
    run(command.arg(mount).arg("--file").arg(&file)).success();
    fs::read_to_string(file).unwrap().split([':', '@']).nth(1).unwrap().to_owned()
}

/// The journal's mount has shown `first` and then `second`.
fn a_seed_journal_still_orders_its_strings(lab: &Lab) {
    for (file, mount) in [("first", "second"), ("second", "first")] {
        let directory = lab.site.directory("data");
        fs::copy(sample("seed-journal.json"), directory.join(".fdb.cluster.hallsync")).unwrap();
        fs::write(directory.join("fdb.cluster"), format!("mydb:{file}@127.0.0.1:4500")).unwrap();
        assert_eq!(seed(lab, mount, &directory), "second");
    }
}

fn a_scenario_file_still_runs(lab: &Lab) {
    for name in ["incident.yaml", "etcd-member-replacement.yaml", "restored-database.yaml"] {
        run(lab.hallsync(&["simulate", "--seeds", "5"]).arg(sample(name))).success();
    }
}
