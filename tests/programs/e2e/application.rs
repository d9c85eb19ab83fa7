//! `deploy/examples/application.yaml`, on etcd.

use std::{thread::sleep, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::{Value as Json, json};

use crate::{
    chart::Chart,
    etcd::Etcd,
    lab::{eventually, eventually_eq},
    namespace::{Namespace, is_ready},
    timing::{self, Delays},
};

/// As `docs/subscribing.md` has it. After the first three lines, the owner does nothing.
pub fn a_team_subscribes_by_itself(namespace: &Namespace) {
    let etcd = Etcd::found(namespace);
    Chart::current(namespace).install(&json!({"subscribers": {"enabled": true}}));
    etcd.sync(&namespace.admitting_teams()).wait_for("InSync");

    let team = namespace.team();
    team.subscribe("store", namespace);
    let shop = Shop::start(&team, &team.example("application.yaml"));
    assert!(shop.written(&etcd.url("founder", 2379), 60).iter().all(Option::is_some));
    team.kubectl(&["exec", &shop.pod, "-c", MONITOR, "--", "test", "-w", FILE]);
    namespace.hallsync("wait store --pods").success();
}

pub fn files_follow_each_change(namespace: &Namespace) {
    let mut etcd = Etcd::found(namespace);
    let monitor = json!({"serviceAccounts": [{"name": "shop"}]});
    Chart::current(namespace).install(&json!({"refreshMounts": true, "monitor": monitor}));
    let copy = json!({"name": "shop-fdb", "key": "cluster-file"});
    let sync = etcd.sync(&json!({"targets": [{"configMap": copy, "format": "InitialCluster"}]}));
    sync.wait_for("InSync");
    let shop = Shop::start(namespace, &namespace.example("application.yaml"));

    let (mut to_mount, mut to_copy) = (Delays::default(), Delays::default());
    for _ in 0..namespace.options.changes {
        // So that a change meets an idle pod, at no fixed point of anyone's polling.
        sleep(Duration::from_millis(fastrand::u64(1000..2000)));
        etcd.change();
        let [mount, copy] = shop.written(&etcd.initial_cluster(), 120);
        assert!(mount.and(copy).is_some(), "a file stayed stale: {}", sync.status());
        let changed = etcd.changed_at();
        to_mount.record(changed, mount);
        to_copy.record(changed, copy);
    }
    println!("\n  From etcd's applying a change, over {} changes:", namespace.options.changes);
    println!("    to the mounted file:  {}", to_mount.summary());
    println!("    to the writable copy: {}", to_copy.summary());
    eventually_eq("the pods", &1, || sync.status()["targets"][0]["pods"]["current"].clone());
}

const MONITOR: &str = "hallsync-monitor";
const FILE: &str = "/var/fdb/fdb.cluster";

/// The example's pod.
pub struct Shop<'a> {
    namespace: &'a Namespace,
    pub pod: String,
}

impl<'a> Shop<'a> {
    pub fn start(namespace: &'a Namespace, objects: &[Json]) -> Self {
        namespace.apply(objects);
        let pod = eventually("the application to be ready", || {
            namespace.pods_labelled("app", "shop").into_iter().find(is_ready)
        });
        Self { namespace, pod: pod["metadata"]["name"].as_str().unwrap().to_owned() }
    }

    /// The mounted file, and the writable copy.
    pub fn written(&self, string: &str, seconds: u32) -> [Option<DateTime<Utc>>; 2] {
        let files = ["/var/fdb-seed/cluster-file", FILE];
        timing::written(self.namespace, [&self.pod, MONITOR], files, string, seconds)
    }
}
