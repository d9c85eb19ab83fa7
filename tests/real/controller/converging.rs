//! Halls converge on what the database says, whichever trigger starts the reconcile.

use std::{env, path::Path, sync::Arc, time::Duration};

use serde_json::json;

use super::{assert_no_copy_was_written, next_step, settled_halls};
use crate::{
    lab::{
        Hall, Kind, Kubernetes, Lab, REPOSITORY, eventually, eventually_eq,
        foundationdb::{HALLS, generation_id},
        run, stays,
    },
    runner::Test,
};

const OPERATOR_CRDS: &str = "HALLSYNC_TEST_OPERATOR_CRDS";

pub fn tests() -> Vec<Test> {
    let has_upstream = env::var_os(OPERATOR_CRDS).is_some();
    let upstream = tests![the_operators_own_crds_take_the_repair];
    [
        on_foundationdb![
            the_incident_is_repaired_and_then_nothing_is_written,
            one_pods_monitor_alone_moves_every_hall,
            the_timer_alone_moves_every_hall,
        ],
        tests![
            three_halls_follow_a_real_etcd,
            a_fleet_triggered_at_once_shares_a_few_connections,
            each_trigger_starts_a_reconcile,
            observe_reports_and_writes_no_copy,
            a_v1_config_map_is_found_and_a_mangled_one_is_repaired,
            a_controller_serves_only_its_hall_and_stops_cleanly,
            a_missing_crd_is_said_at_once,
        ],
        upstream.into_iter().map(|test| test.needing(OPERATOR_CRDS, has_upstream)).collect(),
    ]
    .concat()
}

fn the_incident_is_repaired_and_then_nothing_is_written(lab: &Lab) {
    let mut database = lab.foundationdb();
    let [seed, stale, current] =
        [database.string(), database.move_coordinators(), database.move_coordinators()];
    let halls = [("a", &stale), ("b", &current), ("c", &stale)].map(|(name, string)| {
        let hall = lab.hall(name, string, &json!({}));
        hall.clusters().patch(&hall.cluster, &json!({"spec": {"seedConnectionString": seed}}));
        hall
    });
    let controllers = HALLS.map(|hall| lab.controller(hall));

    for hall in &halls {
        hall.sync.wait_in_sync_with(&current);
        assert_eq!(hall.copies(), [&*current; 2]);
        assert_eq!(hall.sync.status()["generationID"], generation_id(&current));
        assert_eq!(hall.sync.status()["seedConnectionString"], seed);
    }
    controllers.iter().for_each(|controller| controller.wait_for_probes(3));
    let written = |hall: &str| -> Vec<String> {
        let writes = lab.copy_writes().into_iter().filter(|write| write.name.starts_with(hall));
        writes.map(|write| write.resource).collect()
    };
    assert_eq!(written("mydb-a"), ["foundationdbclusters/status", "configmaps"]);
    assert_eq!(written("mydb-b"), [""; 0]);
    assert_eq!(written("mydb-c"), ["foundationdbclusters/status", "configmaps"]);
    let config_map = halls[0].config_maps().get(&halls[0].config_map);
    assert!(config_map["metadata"]["annotations"]["hallsync.dev/repaired-at"].is_string());
}

fn three_halls_follow_a_real_etcd(lab: &Lab) {
    let mut etcd = lab.etcd(3);
    let syncs = HALLS.map(|hall| {
        let targets = json!([{"configMap": {"name": format!("etcd-{hall}"), "key": "endpoints"}}]);
        let source = json!({"etcd": {"endpoints": etcd.client_urls()}});
        let spec = json!({"database": "etcd", "hall": hall, "interval": "1h", "source": source, "targets": targets});
        lab.sync(hall, &spec)
    });
    let _controllers = HALLS.map(|hall| lab.controller(hall));
    let all_hold = |endpoints: &str| {
        for sync in &syncs {
            sync.wait_in_sync_with(endpoints);
            let copy = lab.objects(Kind::ConfigMap).get(&format!("etcd-{}", sync.name));
            assert_eq!(copy["data"]["endpoints"], endpoints);
        }
    };
    all_hold(&etcd.endpoints());

    etcd.remove_member(0);
    etcd.add_member();
    all_hold(&etcd.endpoints());
}

fn a_fleet_triggered_at_once_shares_a_few_connections(lab: &Lab) {
    let mut etcd = lab.etcd(3);
    let source = json!({"etcd": {"endpoints": etcd.client_urls()}});
    let names = (0..160).map(|index| format!("db{index}"));
    let spec = |name: &str| json!({"database": name, "hall": "a", "source": source});
    let syncs: Vec<_> = names.map(|name| lab.sync(&name, &spec(&name))).collect();
    let controller = lab.controller("a");
    syncs.iter().for_each(|sync| sync.wait_in_sync_with(&etcd.endpoints()));

    etcd.remove_member(0);
    syncs.iter().for_each(|sync| sync.wait_in_sync_with(&etcd.endpoints()));
    // An idle connection stays open for a while, so this counts the most that were in use.
    let open = controller.descriptors();
    assert!(open < 80, "{open} descriptors are open");
}

fn one_pods_monitor_alone_moves_every_hall(lab: &Lab) {
    let mut database = lab.foundationdb();
    lab.pod("storage", &json!({"foundationdb.org/fdb-cluster-name": "mydb-b"}));
    let _monitor = lab.monitor("storage", &database.cluster_file("b"));
    let (halls, _controllers) = settled_halls(lab, &database.string(), "1h");

    for _ in 0..2 {
        let string = database.move_coordinators();
        halls.iter().for_each(|hall| hall.wait_for_copies(&string));
        eventually_eq("pods in sync", &1, || halls[1].sync.status()["pods"]["inSync"].clone());
    }
}

fn the_timer_alone_moves_every_hall(lab: &Lab) {
    let mut database = lab.foundationdb();
    // In namespaces of their own, no hall can learn it from another.
    let halls = HALLS.map(|name| {
        let namespace = lab.another_namespace();
        let hall = Hall::create(&lab.kubernetes.api, &namespace, name, &database.string());
        hall.add_sync(&json!({}));
        let command = lab.hallsync(&["controller", "-n", &namespace, "--poll-period=0s"]);
        (hall, lab.start_controller(command))
    });
    halls.iter().for_each(|(hall, _)| hall.sync.wait_in_sync_with(&database.string()));

    let string = database.move_coordinators();
    halls.iter().for_each(|(hall, _)| hall.wait_for_copies(&string));
}

fn each_trigger_starts_a_reconcile(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({"interval": "1h"}));
    lab.pod("storage", &hall.pod_labels());
    let _controller = lab.controller("a");
    let (pods, upstream) = (lab.objects(Kind::Pod), "foundationdb.org/cluster-file-change");
    let triggers: [&dyn Fn(&str); 5] = [
        &|_| hall.sync.check_now(),
        &|string| hall.set_status(string),
        &|string| hall.set_config_map(string),
        &|_| drop(pods.annotate("storage", upstream, "1798177751")),
        &|string| drop(pods.annotate("storage", "hallsync.dev/connection-string", string)),
    ];
    for trigger in triggers {
        let old = database.string();
        hall.sync.wait_in_sync_with(&old);
        // A pod's report is asked about once more when its burst has ended.
        std::thread::sleep(Duration::from_secs(2));
        let new = database.move_coordinators();
        stays(Duration::from_secs(1), "stale copies, with no trigger", || {
            hall.copies() == [&*old; 2]
        });
        trigger(&new);
        hall.wait_for_copies(&new);
    }
}

fn observe_reports_and_writes_no_copy(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, new) = (database.string(), database.move_coordinators());
    let hall = lab.hall("a", &old, &json!({"mode": "Observe"}));
    let controller = lab.controller("a");

    let message = hall.sync.wait_for("Drifted");
    let row = &hall.sync.status()["targets"][0];
    let coordinators = |string: &str| {
        let mut all: Vec<_> = string.split(['@', ',']).skip(1).collect();
        all.sort_unstable();
        json!(all)
    };
    assert_eq!(
        (&row["state"], &row["generationID"]),
        (&json!("Stale"), &json!(generation_id(&old)))
    );
    assert_eq!((&row["missing"], &row["extra"]), (&coordinators(&new), &coordinators(&old)));
    controller.wait_for_probes(3);
    assert_no_copy_was_written(lab);

    lab.paste(next_step(&message)).success();
    hall.wait_for_copies(&new);
    let expected = ["Drifted", "InSync", "NewGeneration", "Repaired", "Repaired"];
    eventually_eq("one event for each transition", &expected, || {
        let events = lab.objects(Kind::Event).list();
        let mut reasons: Vec<_> =
            events.iter().map(|event| event["reason"].as_str().unwrap().to_owned()).collect();
        reasons.sort();
        reasons
    });
}

fn a_v1_config_map_is_found_and_a_mangled_one_is_repaired(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    hall.config_maps().delete(&hall.config_map);
    let suffix = json!({"spec": {"configMap": {"metadata": {"name": "custom"}}}});
    hall.clusters().patch(&hall.cluster, &suffix);
    let _controller = lab.controller("a");
    assert!(hall.sync.wait_for("Drifted").contains("only the operator creates it"));
    assert_no_copy_was_written(lab);

    let mangled = json!({"metadata": {"name": "mydb-a-custom"}, "data": {"cluster-file": "mydb:"}});
    hall.config_maps().create(&mangled);
    hall.sync.wait_for("InSync");
    assert_eq!(hall.config_maps().get("mydb-a-custom")["data"]["cluster-file"], database.string());
    assert!(hall.config_maps().get(&hall.config_map).is_null());
}

fn a_controller_serves_only_its_hall_and_stops_cleanly(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let [a, b] = ["a", "b"].map(|name| lab.hall(name, &database.string(), &json!({})));
    let mut command = lab.hallsync(&["controller"]);
    command.envs([
        ("HALLSYNC_HALL", "a"),
        ("HALLSYNC_NAMESPACE", &lab.namespace),
        ("HALLSYNC_LOG_FORMAT", "json"),
    ]);
    let mut controller = lab.start_controller(command);
    a.sync.wait_for("InSync");
    controller.wait_for_probes(1);
    assert!(b.sync.status().is_null());

    assert_eq!(controller.terminate().code(), Some(0));
    let log = controller.log();
    let is_json = |line| serde_json::from_str::<serde_json::Value>(line).is_ok();
    assert!(log.lines().all(is_json) && log.contains(r#""database":"mydb""#), "{log}");
    assert_eq!(lab.site.temporary_directory().read_dir().unwrap().count(), 0);
}

fn a_missing_crd_is_said_at_once(lab: &Lab) {
    let bare = Kubernetes::start_bare();
    let ran = run(lab.hallsync(&["controller"]).env("KUBECONFIG", &bare.kubeconfig)).exited_with(1);
    assert!(ran.stderr.contains("hallsync crd | kubectl apply -f -"), "{ran:?}");
}

fn the_operators_own_crds_take_the_repair(lab: &Lab) {
    for crd in env::split_paths(&env::var_os(OPERATOR_CRDS).unwrap()) {
        let (kubernetes, root) = (Kubernetes::start_bare(), Path::new(REPOSITORY));
        kubernetes.install_crd(&root.join("crds/connectionsyncs.yaml"));
        kubernetes.install_crd(&root.join(crd));
        let lab = Lab::new(Arc::new(kubernetes), lab.flavour);
        the_incident_is_repaired_and_then_nothing_is_written(&lab);

        let _controller = lab.controller("a");
        lab.objects(Kind::Cluster).patch("mydb-a", &json!({"spec": {"skip": true}}));
        eventually("the hold", || {
            lab.kubectl(&["get", "csync", "mydb-a"]).contains("Held").then_some(())
        });
    }
}
