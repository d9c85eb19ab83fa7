//! One database in `three_data_hall` with TLS, as three FoundationDBClusters or as one.

use std::{thread::sleep, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::{Value as Json, json};

use super::{
    operator::{container, grant, pod_security, release},
    tls,
};
use crate::{
    lab::{Kind, eventually_within, foundationdb::HALLS},
    namespace::{Namespace, is_ready},
    timing,
};

pub const PATIENCE: Duration = Duration::from_mins(10);
/// The operator wants nine coordinators. The first hall has a spare server, so that they can move.
const SERVERS: [usize; 3] = [4, 3, 3];
/// The node is the only one, so this annotation of a pod stands in for its node's zone.
const ZONE: &str = "zone";
const CLUSTER_LABEL: &str = "foundationdb.org/fdb-cluster-name";

const PRIVATE_FILES: &str =
    "cd /dev/shm && cp /var/fdb/data/fdb.cluster one && cp one other || exit";
/// One client reads the string every 50 ms, while another moves the coordinators.
const MOVE: &str = r#"
old=$(grep -v '^#' one)
(echo option on READ_SYSTEM_KEYS; while sleep 0.05; do printf '%s\n' 'get \xff/coordinators'; done) |
    timeout 90 stdbuf -oL fdbcli -C other --no-status 2>/dev/null | while read -r line; do
        case $line in *"$old"*) ;; *" is "*@*) date +%s.%N; printf '%s\n' "$line"; break ;; esac
    done &
sleep 1.5; date +%s.%N
fdbcli -C one --timeout 60 --exec "coordinators $0" | grep -q "No change" && echo unchanged && pkill fdbcli; wait"#;

pub struct Change {
    pub string: String,
    pub ordered: DateTime<Utc>,
    /// When a client that was connected all along first read the new string.
    pub answered: DateTime<Utc>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// On the split image, with IPs, and with `deploy/examples/database-pods.yaml` if `true`.
    ThreeClusters(bool),
    /// On the unified image, with DNS, as the operator's manual has it.
    OneCluster,
}

pub struct Halls<'a> {
    pub namespace: &'a Namespace,
    setup: Setup,
    changes: usize,
}

impl Setup {
    /// The hall of each FoundationDBCluster, which is called `mydb-<hall>`.
    pub fn halls(self) -> &'static [&'static str] {
        if self == Self::OneCluster { &["default"] } else { &HALLS }
    }
}

impl<'a> Halls<'a> {
    pub fn create(namespace: &'a Namespace, setup: Setup) -> Self {
        let (halls, clusters) =
            (Self { namespace, setup, changes: 0 }, namespace.objects(Kind::Cluster));
        namespace.kubectl(&["create", "serviceaccount", "fdb-kubernetes"]);
        if setup == Setup::OneCluster {
            grant(namespace, "fdb-kubernetes", "pods");
            clusters.create(&halls.one_cluster());
        } else {
            // The first hall is the whole database until the others have joined.
            let mut first = halls.cluster_of(0, &Json::Null);
            let mode = std::mem::replace(
                &mut first["spec"]["databaseConfiguration"]["redundancy_mode"],
                "double".into(),
            );
            clusters.create(&first);
            halls.wait_until_reconciled(&HALLS[..1]);
            let seed = clusters.get("mydb-a")["status"]["connectionString"].take();
            clusters.patch(
                "mydb-a",
                &json!({"spec": {"databaseConfiguration": {"redundancy_mode": mode}}}),
            );
            (1..3).for_each(|index| drop(clusters.create(&halls.cluster_of(index, &seed))));
        }
        halls.wait_until_reconciled(setup.halls());
        let status = halls.fdbcli("status details");
        assert!(
            status.contains("three_data_hall") && status.matches(":tls").count() >= 9,
            "{status}"
        );
        halls
    }

    fn cluster_of(&self, index: usize, seed: &Json) -> Json {
        let hall = HALLS[index];
        let more =
            json!({"dataHall": hall, "processGroupIDPrefix": hall, "seedConnectionString": seed});
        self.cluster(hall, SERVERS[index], &more)
    }

    fn one_cluster(&self) -> Json {
        let mut cluster = self.cluster("default", SERVERS.iter().sum(), &json!({}));
        let general = &mut cluster["spec"]["processes"]["general"];
        general["customParameters"] =
            json!(["locality_data_hall=$NODE_LABEL_TOPOLOGY_KUBERNETES_IO_ZONE"]);
        let pod = &mut general["podTemplate"]["spec"];
        pod["schedulingGates"] = json!([{"name": ZONE}]);
        let from = json!({"fieldRef": {"fieldPath": format!("metadata.annotations['{ZONE}']")}});
        let main = pod["containers"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .find(|it| it["name"] == "foundationdb");
        tls::push(
            &mut main.unwrap()["env"],
            json!({"name": "NODE_LABEL_TOPOLOGY_KUBERNETES_IO_ZONE", "valueFrom": from}),
        );
        cluster
    }

    fn cluster(&self, hall: &str, servers: usize, more: &Json) -> Json {
        let is_split = self.setup != Setup::OneCluster;
        let mut spec = self.namespace.example("database-pods.yaml")[0]["spec"].take();
        let general = &mut spec["processes"]["general"];
        general["volumeClaimTemplate"] =
            json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}});
        let pod = &mut general["podTemplate"]["spec"];
        if self.setup != Setup::ThreeClusters(true) {
            pod["containers"] = json!([]);
        }
        (pod["securityContext"], pod["terminationGracePeriodSeconds"]) = (pod_security(), 1.into());
        let sidecar = if is_split { json!({"command": ["/sidecar.py"]}) } else { json!({}) };
        pod["initContainers"] = json!([container("foundationdb-kubernetes-init", sidecar.clone())]);
        pod["containers"].as_array_mut().unwrap().extend([
            container("foundationdb", json!({})),
            container("foundationdb-kubernetes-sidecar", sidecar),
        ]);
        tls::equip(pod, "foundationdb");
        let [mut main, sidecar] = images(self.namespace);
        main["enableTls"] = true.into();
        let roles = json!({
            "redundancy_mode": "three_data_hall", "storage_engine": "ssd-2",
            "storage": 3, "logs": 4, "commit_proxies": 1, "grv_proxies": 1, "resolvers": 1,
        });
        let common = json!({
            "version": release(self.namespace).1,
            "imageType": if is_split { "split" } else { "unified" },
            "routing": {"useDNSInClusterFile": !is_split},
            "faultDomain": {"key": "foundationdb.org/none"},
            "processCounts": {"storage": servers, "log": -1, "stateless": -1},
            "databaseConfiguration": roles,
            "mainContainer": main,
            "sidecarContainer": sidecar,
        });
        spec.as_object_mut()
            .unwrap()
            .extend([&common, more].into_iter().flat_map(|it| it.as_object().unwrap().clone()));
        let metadata =
            json!({"name": format!("mydb-{hall}"), "labels": {"hallsync.dev/database": "mydb"}});
        json!({"metadata": metadata, "spec": spec})
    }

    /// Does the scheduler's part for one FoundationDBCluster: it spreads the pods over the zones.
    fn place_pods(&self) {
        let pods = self.pod_objects();
        for (index, pod) in
            pods.iter().enumerate().filter(|_| pods.len() == SERVERS.iter().sum::<usize>())
        {
            if pod["spec"]["schedulingGates"].is_array() {
                let patch = json!({"metadata": {"annotations": {ZONE: HALLS[index % 3]}}, "spec": {"schedulingGates": null}});
                self.namespace.objects(Kind::Pod).try_patch("lab", name(pod), &patch);
            }
        }
    }

    pub fn wait_until_reconciled(&self, halls: &[&str]) {
        for hall in halls {
            eventually_within(PATIENCE, &format!("the operator to reconcile hall {hall}"), || {
                sleep(Duration::from_secs(2));
                self.place_pods();
                let cluster = self.namespace.objects(Kind::Cluster).get(&format!("mydb-{hall}"));
                (cluster["status"]["generations"]["reconciled"]
                    == cluster["metadata"]["generation"])
                    .then_some(())
            });
        }
    }

    /// In order of name, so the first hall's come first.
    fn pod_objects(&self) -> Vec<Json> {
        let mut pods = self.namespace.objects(Kind::Pod).list();
        pods.retain(|pod| pod["metadata"]["labels"][CLUSTER_LABEL].is_string());
        pods
    }

    pub fn pods(&self) -> Vec<String> {
        self.pod_objects().iter().map(|pod| name(pod).to_owned()).collect()
    }

    /// Returns once the operator has made them all anew, at other addresses.
    pub fn lose_every_pod(&self) {
        let old: Vec<_> =
            self.pod_objects().into_iter().map(|mut pod| pod["status"]["podIP"].take()).collect();
        self.namespace.kubectl(&["delete", "pods", "--selector", CLUSTER_LABEL]);
        eventually_within(PATIENCE, "new pods", || {
            sleep(Duration::from_secs(2));
            self.place_pods();
            let new = self
                .pod_objects()
                .into_iter()
                .filter(|pod| is_ready(pod) && !old.contains(&pod["status"]["podIP"]));
            (new.count() == old.len()).then_some(())
        });
    }

    fn exec(&self, script: &str, argument: &str) -> String {
        let script = format!("{PRIVATE_FILES}\n{script}");
        let exec =
            ["exec", &self.pods()[0], "-c", "foundationdb", "--", "sh", "-c", &script, argument];
        self.namespace.kubectl(&exec)
    }

    pub fn fdbcli(&self, commands: &str) -> String {
        self.exec(r#"fdbcli -C one --timeout 60 --exec "$0""#, commands)
    }

    /// Tells no operator.
    pub fn move_coordinators(&mut self) -> Change {
        self.changes += 1;
        let address = |pod: &Json| match self.setup {
            Setup::ThreeClusters(_) => {
                format!("{}:4500:tls", pod["status"]["podIP"].as_str().unwrap())
            }
            Setup::OneCluster => format!(
                "{}.mydb-default.{}.svc.cluster.local:4500:tls",
                name(pod),
                self.namespace.name
            ),
        };
        // With either setup, the first pod and the fourth are in the hall that has four.
        let mut pods = self.pod_objects();
        pods.remove(self.changes % 2 * 3);
        let output = self.exec(MOVE, &pods.iter().map(address).collect::<Vec<_>>().join(" "));
        if output.contains("unchanged") {
            return self.move_coordinators();
        }
        let [ordered, answered, line] = output.lines().collect::<Vec<_>>()[..] else {
            panic!("{output}")
        };
        let string = line.rsplit_once(" is `").unwrap().1.trim_end_matches('\'').to_owned();
        let [ordered, answered] = [ordered, answered].map(|it| timing::stamp(it).unwrap());
        Change { string, ordered, answered }
    }
}

fn name(pod: &Json) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

/// The settings `mainContainer` and `sidecarContainer`.
pub fn images(namespace: &Namespace) -> [Json; 2] {
    [&namespace.options.fdb_image, &namespace.options.sidecar_image].map(|image| {
        let (base, tag) = image.as_ref().unwrap().rsplit_once(':').unwrap();
        json!({"imageConfigs": [{"baseImage": base, "tag": tag}]})
    })
}
