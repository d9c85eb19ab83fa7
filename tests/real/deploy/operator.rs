//! Beside the real fdb-kubernetes-operator. Each test runs with every binary that is named.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::release::{Release, example, items, named};
use crate::{
    lab::{
        Flavour, Hall, Kind, Lab, eventually,
        operator::{self, Operated},
        stays,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let tests = on_foundationdb![[Flavour::Library] =>
        the_operator_stays_stale_until_a_repair_wakes_it_and_then_both_rest,
        a_stranded_operator_keeps_the_repair_and_connects_once_it_is_recreated,
        an_operator_whose_cache_lags_is_woken_from_its_minute,
        the_operator_adds_the_monitor_to_pods_of_both_images,
    ];
    let is_named = !operator::binaries().is_empty();
    tests.into_iter().map(|test| test.needing(operator::VARIABLE, is_named)).collect()
}

/// Longer than the operator's longest requeue and than hallsync's interval.
const A_WHILE: Duration = Duration::from_secs(25);

fn with_each_operator(lab: &Lab, test: fn(&Lab, Operated)) {
    for binary in operator::binaries() {
        eprintln!("with {}", binary.display());
        let lab = Lab::new(lab.kubernetes.clone(), lab.flavour);
        test(&lab, Operated::start(&lab, &binary));
    }
}

/// The operator changes it once it has seen to it that the pod has the ConfigMap's contents.
fn applied_hash(lab: &Lab, hall: &Hall) -> Json {
    let mut pod = lab.objects(Kind::Pod).get(&Operated::pod(hall));
    pod["metadata"]["annotations"]["foundationdb.org/last-applied-config-map"].take()
}

fn the_operator_stays_stale_until_a_repair_wakes_it_and_then_both_rest(lab: &Lab) {
    with_each_operator(lab, |lab, mut operated| {
        let halls = operated.halls.clone();
        let passes = |operated: &Operated| halls.each_ref().map(|hall| operated.passes(hall));
        let hashes = halls.each_ref().map(|hall| applied_hash(lab, hall));
        let (before, stale, current) =
            (passes(&operated), operated.string(), operated.move_coordinators());
        stays(A_WHILE, "the stale copies", || {
            halls.iter().all(|hall| hall.copies() == [&*stale; 2])
        });
        assert_eq!(passes(&operated), before, "nothing woke the operator");

        let named = halls.each_ref().map(|hall| json!({"name": hall.name}));
        let release =
            Release::install(lab, &json!({"halls": named, "discover": {"mode": "Repair"}}));
        let _controllers = halls.each_ref().map(|hall| release.controller(&hall.name));
        for (hall, hash) in halls.iter().zip(&hashes) {
            hall.sync.wait_in_sync_with(&current);
            eventually("the operator to update its pod", || {
                (applied_hash(lab, hall) != *hash).then_some(())
            });
        }
        operated.wait_until_idle();

        let writes = || {
            let mut writes = lab.writes();
            writes.retain(|write| write.is_to_a_copy() || write.user == operated.user());
            writes.len()
        };
        let settled = (writes(), passes(&operated));
        stays(A_WHILE, "the silence", || (writes(), passes(&operated)) == settled);
        assert!(halls.iter().all(|hall| hall.copies() == [&*current; 2]));
        // One repair of each status was enough: the operator never put the old string back. Its
        // ConfigMap may be written twice, since that is how a slow operator is woken.
        let mut repairs = lab.copy_writes();
        repairs.retain(|it| it.user != operated.user() && it.resource != "configmaps");
        assert_eq!(repairs.len(), halls.len(), "{repairs:#?}");
        release.assert_nothing_was_refused_in(&lab.namespace);
    });
}

fn a_stranded_operator_keeps_the_repair_and_connects_once_it_is_recreated(lab: &Lab) {
    with_each_operator(lab, |lab, mut operated| {
        let hall = operated.halls[0].clone();
        hall.add_sync(&json!({}));
        let _controller = lab.controller(&hall.name);
        hall.sync.wait_in_sync_with(&operated.string());

        let passes = |operated: &Operated| -> usize {
            operated.halls.iter().map(|hall| operated.passes(hall)).sum()
        };
        let before = passes(&operated);
        let current = operated.strand();
        // The other halls' strings lead nowhere, and would keep its one worker waiting.
        operated.halls[1..].iter().for_each(|other| other.set_copies(&current));
        hall.sync.wait_in_sync_with(&current);
        // As when only its container restarts: v2 finds its old private cluster file.
        operated.process.restart();
        eventually("the operator to start", || (passes(&operated) > before).then_some(()));
        stays(A_WHILE, "the repair", || hall.copies() == [&*current; 2]);

        let before = operated.passes(&hall);
        operated.recreate();
        eventually("the operator to connect", || {
            (operated.passes(&hall) > before && operated.is_idle(&hall)).then_some(())
        });
        assert_eq!(hall.copies(), [&*current; 2]);
    });
}

fn an_operator_whose_cache_lags_is_woken_from_its_minute(lab: &Lab) {
    with_each_operator(lab, |lab, mut operated| {
        let [served, by_hand, _] = operated.halls.clone();
        let hashes = [&served, &by_hand].map(|hall| applied_hash(lab, hall));
        served.add_sync(&json!({}));
        let _controller = lab.controller(&served.name);
        served.sync.wait_in_sync_with(&operated.string());
        eventually("the pod", || (served.sync.status()["pods"]["total"] == 1).then_some(()));

        operated.proxy.silence_watches("foundationdbclusters");
        by_hand.set_copies(&operated.move_coordinators());
        by_hand.config_maps().annotate(&by_hand.config_map, "wake", "once");
        for hall in [&served, &by_hand] {
            eventually("a conflict", || operated.has_met_a_conflict(hall).then_some(()));
        }
        operated.proxy.heal();
        eventually("the operator to update its pod", || {
            (applied_hash(lab, &served) != hashes[0]).then_some(())
        });
        stays(A_WHILE / 2, "the minute of the hall that was woken only once", || {
            applied_hash(lab, &by_hand) == hashes[1]
        });
    });
}

fn the_operator_adds_the_monitor_to_pods_of_both_images(lab: &Lab) {
    with_each_operator(lab, |lab, operated| {
        let snippet = example("database-pods.yaml").remove(0);
        let is_of = |pod: &Json, cluster: &str| {
            pod["metadata"]["labels"]["foundationdb.org/fdb-cluster-name"] == cluster
        };
        for image in ["split", "unified"] {
            let mut spec = operator::spec(image, &operated.string());
            spec["imageType"] = image.into();
            spec["processes"] = snippet["spec"]["processes"].clone();
            lab.objects(Kind::Cluster).create(&json!({"metadata": {"name": image}, "spec": spec}));
            let pod = eventually("the operator's pod", || {
                lab.objects(Kind::Pod).list().into_iter().find(|pod| is_of(pod, image))
            });

            assert_eq!(pod["spec"]["serviceAccountName"], "fdb-kubernetes");
            let containers = &pod["spec"]["containers"];
            let [monitor, server] = ["hallsync-monitor", "foundationdb"]
                .map(|name| &named(&named(containers, name)["volumeMounts"], "data")["mountPath"]);
            assert_eq!(monitor, server);
            // The file that the operator has its servers use.
            let file = format!("{}/fdb.cluster", server.as_str().unwrap());
            let config_map = lab.objects(Kind::ConfigMap).get(&format!("{image}-config"));
            assert!(config_map["data"].to_string().contains(&file));
            let arguments = items(&named(containers, "hallsync-monitor")["args"]);
            assert!(arguments.contains(&format!("--file={file}").into()));
        }

        // Adding it to a running cluster makes the operator want to roll that cluster's pods.
        let hall = &operated.halls[0];
        hall.clusters().patch(&hall.cluster, &snippet);
        eventually("the pod to be out of date", || {
            let status = hall.clusters().get(&hall.cluster)["status"].to_string();
            status.contains("IncorrectPodSpec").then_some(())
        });
    });
}
