//! The first five promises of `docs/guarantees.md`, one test each, and the races that threaten them.

use std::{fs, os::unix::fs::MetadataExt};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value as Json, json};

use super::{assert_no_copy_was_written, config_map_target, settled_halls};
use crate::{
    lab::{Controller, Kind, Lab, Proxy, eventually, eventually_eq, foundationdb::HALLS},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    on_foundationdb![
        only_the_databases_answer_is_written_never_a_vote_a_seed_or_a_report,
        a_stalled_reconcile_cannot_put_an_older_string_back,
        no_answer_means_no_write_and_an_unknown_verdict,
        once_faults_stop_what_may_be_written_converges_and_the_rest_is_explained,
        only_the_named_field_changes_and_nothing_is_deleted,
    ]
}

fn controller_behind(lab: &Lab, proxy: &Proxy) -> Controller {
    let mut command = lab.controller_command("a");
    command.env("KUBECONFIG", &proxy.kubeconfig);
    lab.start_controller(command)
}

fn only_the_databases_answer_is_written_never_a_vote_a_seed_or_a_report(lab: &Lab) {
    let mut database = lab.foundationdb();
    let [seed, outvoting, truth] =
        [database.string(), database.move_coordinators(), database.move_coordinators()];
    let invented = format!("mydb:invented@{}:4500", lab.site.address());
    let halls = HALLS.map(|name| {
        let source = json!({"foundationDB": {"cluster": format!("mydb-{name}"), "seeds": [seed]}});
        let targets = [config_map_target(&format!("app-{name}"))];
        let hall = lab.hall(name, &outvoting, &json!({"source": source, "targets": targets}));
        lab.pod(name, &hall.pod_labels());
        lab.objects(Kind::Pod).annotate(name, "hallsync.dev/connection-string", &*invented);
        hall
    });
    let _controllers = HALLS.map(|hall| lab.controller(hall));
    halls.iter().for_each(|hall| hall.sync.wait_in_sync_with(&truth));

    let writes = lab.copy_writes();
    assert_eq!(writes.len(), 9, "{writes:#?}");
    for write in writes {
        let places =
            [&write.body["data"]["cluster-file"], &write.body["status"]["connectionString"]];
        assert!(places.contains(&&json!(truth)), "{write:?}");
    }
}

fn a_stalled_reconcile_cannot_put_an_older_string_back(lab: &Lab) {
    let mut database = lab.foundationdb();
    let targets = json!({"targets": [config_map_target("app")]});
    let hall = lab.hall("a", &database.string(), &targets);
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    let mut stalled = controller_behind(lab, &proxy);
    hall.sync.wait_in_sync_with(&database.string());
    // Giving up the key's ownership is a write too, and must not be the one that stalls.
    stalled.wait_for_probes(2);

    // Each kind of write in turn: the operator's status, a ConfigMap, and hallsync's own status.
    for path in
        ["foundationdbclusters/mydb-a/status", "configmaps/app", "connectionsyncs/mydb-a/status"]
    {
        stalled.freeze();
        let older = database.move_coordinators();
        proxy.hold_writes(path);
        stalled.thaw();
        proxy.wait_for_a_held_write();
        stalled.freeze();

        let newer = database.move_coordinators();
        let other = lab.controller("a");
        hall.sync.wait_in_sync_with(&newer);
        drop(other);
        let before = lab.kubernetes.requests(&lab.namespace).len();
        proxy.heal();
        let late = eventually("the stalled write to land", || {
            let later = lab.kubernetes.requests(&lab.namespace).split_off(before);
            let mut refused = later.into_iter().filter(|it| it.is_write() && it.code == 409);
            refused.find(|it| !it.body.to_string().contains("/metadata/managedFields"))
        });
        assert!(
            late.body.to_string().contains(&older) || path.starts_with("connection"),
            "{late:?}"
        );

        stalled.thaw();
        stalled.wait_for_probes(2);
        assert_eq!(hall.copies(), [&*newer; 2]);
        assert_eq!(hall.config_maps().get("app")["data"]["cluster-file"], newer);
        assert_eq!(hall.sync.status()["connectionString"], newer);
        let later = lab.kubernetes.requests(&lab.namespace).split_off(before);
        let wrote_older = |request: &&crate::lab::Request| {
            request.succeeded()
                && request.resource != "events"
                && request.body.to_string().contains(&older)
        };
        assert_eq!(later.iter().find(wrote_older).map(|write| &write.body), None);
    }
}

fn no_answer_means_no_write_and_an_unknown_verdict(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    let ([a, b, _], [_a, controller_b, _c]) = settled_halls(lab, &database.string(), "1s");
    let time = |value: &Json| value.as_str().unwrap().parse::<DateTime<Utc>>().unwrap();
    let status = a.sync.status();
    assert_eq!(time(&status["validUntil"]) - time(&status["verifiedAt"]), TimeDelta::minutes(3));

    // A dead controller cannot withdraw its verdict, so the other halls let it expire.
    drop(controller_b);
    let soon = json!({"status": {"validUntil": Utc::now() + TimeDelta::seconds(2)}});
    lab.objects(Kind::Sync).patch(&format!("{}/status", b.sync.name), &soon);
    eventually_eq("hall b, as a sees it", "Expired", || {
        a.sync.status()["halls"][0]["reason"].clone()
    });

    // Real servers may be of any release, and a mismatch with fdbcli would be the diagnosis.
    a.set_running_version(&lab.fdbcli_version());
    database.stop_all();
    eventually("the diagnosis", || {
        a.sync.wait_for("Unverified").contains("no coordinator is reachable").then_some(())
    });
    let (ready, verified_at) = (a.sync.ready(), a.sync.status()["verifiedAt"].clone());
    assert_eq!(ready["status"], "Unknown");
    assert!(ready["message"].as_str().unwrap().contains(verified_at.as_str().unwrap()), "{ready}");
    a.set_config_map("");
    eventually_eq("the emptied copy's generation", &Json::Null, || {
        a.sync.status()["targets"][1]["generationID"].clone()
    });
    assert_no_copy_was_written(lab);

    database.start_all();
    a.wait_for_copies(&database.string());
}

fn once_faults_stop_what_may_be_written_converges_and_the_rest_is_explained(lab: &Lab) {
    let mut database = lab.foundationdb();
    let config_maps = lab.objects(Kind::ConfigMap);
    let holding = |name: &str, text: &str| json!({"metadata": {"name": name}, "data": {"cluster-file": text}});
    let mut frozen = holding("frozen", &database.string());
    frozen["immutable"] = true.into();
    config_maps.create(&frozen);
    config_maps.create(&holding("foreign", "a password"));
    let targets = ["app", "frozen", "foreign"].map(config_map_target);
    let hall = lab.hall("a", &database.string(), &json!({"targets": targets}));
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    let controller = controller_behind(lab, &proxy);
    hall.sync.wait_for("Foreign");

    // No event will tell it of anything from here on.
    proxy.silence_watches("");
    proxy.cut();
    database.move_coordinators();
    let string = database.move_coordinators();
    hall.set_config_map("mangled");
    proxy.heal();
    proxy.silence_watches("");

    hall.wait_for_copies(&string);
    let expected = ["InSync", "InSync", "InSync", "Immutable", "Foreign"];
    eventually_eq("the states", &expected, || {
        let status = hall.sync.status();
        (0..5).map(|row| status["targets"][row]["state"].clone()).collect::<Vec<_>>()
    });
    assert_eq!(config_maps.get("app")["data"]["cluster-file"], string);
    assert!(!hall.sync.status().to_string().contains("a password"));
    let written = lab.copy_writes().len();
    controller.wait_for_probes(3);
    assert_eq!(lab.copy_writes().len(), written);
}

fn only_the_named_field_changes_and_nothing_is_deleted(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, new) = (database.string(), database.move_coordinators());
    let hall = lab.hall("a", &old, &json!({"targets": [config_map_target("app")]}));
    let metadata =
        json!({"name": "app", "labels": {"team": "shop"}, "annotations": {"note": "kept"}});
    hall.config_maps()
        .create(&json!({"metadata": metadata, "data": {"cluster-file": old, "other": "kept"}}));
    let objects = || {
        let mut all = [hall.clusters().list(), hall.config_maps().list()].concat();
        for metadata in all.iter_mut().filter_map(|object| object["metadata"].as_object_mut()) {
            metadata.retain(|key, _| !["resourceVersion", "managedFields"].contains(&&**key));
        }
        json!(all)
    };
    let live_file = database.cluster_file("a");
    let stamp =
        || fs::metadata(&live_file).map(|file| (file.ino(), file.modified().unwrap())).unwrap();
    lab.pod("storage", &hall.pod_labels());
    let (before, stamp_before) = (objects(), stamp());

    let _monitor = lab.monitor("storage", &live_file);
    let controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&new);
    let mut expected: Json = before.to_string().replace(&old, &new).parse().unwrap();
    let woken = &objects()[2]["metadata"]["annotations"]["hallsync.dev/repaired-at"];
    expected[2]["metadata"]["annotations"] = json!({"hallsync.dev/repaired-at": woken});
    for config_map in [1, 2] {
        expected[config_map]["metadata"]["annotations"]["hallsync.dev/replaced"] =
            json!({"cluster-file": old}).to_string().into();
        let repairs =
            objects()[config_map]["metadata"]["annotations"]["hallsync.dev/repairs"].take();
        expected[config_map]["metadata"]["annotations"]["hallsync.dev/repairs"] = repairs;
    }
    assert_eq!(objects(), expected);

    let syncs = lab.objects(Kind::Sync);
    assert!(syncs.get(&hall.sync.name)["metadata"]["finalizers"].is_null());
    syncs.delete(&hall.sync.name);
    eventually("the hall to be dropped", || {
        controller.metric("hallsync_in_sync", &[]).is_none().then_some(())
    });
    assert_eq!((objects(), stamp()), (expected, stamp_before));
    assert!(lab.writes().iter().all(|write| write.verb != "delete"));
}
