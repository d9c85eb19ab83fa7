//! One database over three FoundationDBClusters, with `deploy/examples/database-pods.yaml` in each.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::{Value as Json, json};

use super::operator::{container, grant, pod_security, release};
use crate::{
    lab::{Kind, eventually_within, foundationdb::HALLS},
    namespace::{Namespace, is_ready},
    timing,
};

pub const PATIENCE: Duration = Duration::from_mins(10);
/// The first hall must hold three coordinators by itself until the others have joined.
const SERVERS: [usize; 3] = [3, 2, 2];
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
fdbcli -C one --timeout 60 --exec "coordinators $0" >/dev/null; wait"#;

pub struct Change {
    pub string: String,
    pub ordered: DateTime<Utc>,
    /// When a client that was connected all along first read the new string.
    pub answered: DateTime<Utc>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    SplitWithAddresses,
    UnifiedWithDns,
}

pub struct Halls<'a> {
    pub namespace: &'a Namespace,
    setup: Setup,
    changes: usize,
}

impl<'a> Halls<'a> {
    pub fn create(namespace: &'a Namespace, setup: Setup) -> Self {
        let (halls, clusters) =
            (Self { namespace, setup, changes: 0 }, namespace.objects(Kind::Cluster));
        namespace.kubectl(&["create", "serviceaccount", "fdb-kubernetes"]);
        if setup == Setup::UnifiedWithDns {
            grant(namespace, "fdb-kubernetes", "pods");
        }
        clusters.create(&halls.cluster(0, &Json::Null));
        halls.wait_until_reconciled(&HALLS[..1]);
        let seed = clusters.get("mydb-a")["status"]["connectionString"].take();
        (1..3).for_each(|index| drop(clusters.create(&halls.cluster(index, &seed))));
        halls.wait_until_reconciled(&HALLS);
        halls
    }

    fn cluster(&self, index: usize, seed: &Json) -> Json {
        let (hall, is_split) = (HALLS[index], self.setup == Setup::SplitWithAddresses);
        let mut spec = self.namespace.example("database-pods.yaml")[0]["spec"].take();
        let general = &mut spec["processes"]["general"];
        general["volumeClaimTemplate"] =
            json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}});
        let pod = &mut general["podTemplate"]["spec"];
        (pod["securityContext"], pod["terminationGracePeriodSeconds"]) = (pod_security(), 1.into());
        let sidecar = if is_split { json!({"command": ["/sidecar.py"]}) } else { json!({}) };
        pod["initContainers"] = json!([container("foundationdb-kubernetes-init", sidecar.clone())]);
        pod["containers"].as_array_mut().unwrap().extend([
            container("foundationdb", json!({})),
            container("foundationdb-kubernetes-sidecar", sidecar),
        ]);
        let options = &self.namespace.options;
        let [main, sidecar] = [&options.fdb_image, &options.sidecar_image].map(|image| {
            let (base, tag) = image.as_ref().unwrap().rsplit_once(':').unwrap();
            json!({"imageConfigs": [{"baseImage": base, "tag": tag}]})
        });
        let roles = json!({
            "redundancy_mode": "double", "storage_engine": "ssd-2",
            "storage": 3, "logs": 2, "commit_proxies": 1, "grv_proxies": 1, "resolvers": 1,
        });
        let more = json!({
            "version": release(self.namespace).1,
            "dataHall": hall,
            "processGroupIDPrefix": hall,
            "seedConnectionString": seed,
            "imageType": if is_split { "split" } else { "unified" },
            "routing": {"useDNSInClusterFile": !is_split},
            "faultDomain": {"key": "foundationdb.org/none"},
            "processCounts": {"storage": SERVERS[index], "log": -1, "stateless": -1},
            "databaseConfiguration": roles,
            "mainContainer": main,
            "sidecarContainer": sidecar,
        });
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let metadata =
            json!({"name": format!("mydb-{hall}"), "labels": {"hallsync.dev/database": "mydb"}});
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn wait_until_reconciled(&self, halls: &[&str]) {
        for hall in halls {
            eventually_within(PATIENCE, &format!("the operator to reconcile hall {hall}"), || {
                let cluster = self.namespace.objects(Kind::Cluster).get(&format!("mydb-{hall}"));
                (cluster["status"]["generations"]["reconciled"]
                    == cluster["metadata"]["generation"])
                    .then_some(())
            });
        }
    }

    fn pods_of(&self, hall: &str) -> Vec<Json> {
        self.namespace.pods_labelled(CLUSTER_LABEL, &format!("mydb-{hall}"))
    }

    pub fn pods(&self) -> Vec<String> {
        HALLS.iter().flat_map(|hall| self.pods_of(hall)).map(|pod| name(&pod).to_owned()).collect()
    }

    /// Returns once the operator has made them all anew, at other addresses.
    pub fn lose_every_pod(&self) {
        let all = || HALLS.iter().flat_map(|hall| self.pods_of(hall));
        let old: Vec<_> = all().map(|mut pod| pod["status"]["podIP"].take()).collect();
        self.namespace.kubectl(&["delete", "pods", "--selector", CLUSTER_LABEL]);
        eventually_within(PATIENCE, "new pods", || {
            let new = all().filter(|pod| is_ready(pod) && !old.contains(&pod["status"]["podIP"]));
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
        let address = |hall: &str| {
            let pods = self.pods_of(hall);
            let pod = &pods[self.changes % pods.len()];
            match self.setup {
                Setup::SplitWithAddresses => {
                    format!("{}:4501", pod["status"]["podIP"].as_str().unwrap())
                }
                Setup::UnifiedWithDns => format!(
                    "{}.mydb-{hall}.{}.svc.cluster.local:4501",
                    name(pod),
                    self.namespace.name
                ),
            }
        };
        let output = self.exec(MOVE, &HALLS.map(address).join(" "));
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
