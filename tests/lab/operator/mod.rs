//! The real fdb-kubernetes-operator, content with three halls of a real database.
//!
//! The servers are plain processes, so the operator's pods are only objects. The lab does for them
//! what a kubelet and fdb-kubernetes-monitor would, until the operator has nothing left to do.

mod database;

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::{Value as Json, json};

use super::{
    Flavour, Hall, Kind, Lab, Process, Proxy, eventually_within, find_on_path,
    foundationdb::{HALLS, real_library},
    run,
};
use database::Database;

/// Names the operator's binary, or several, separated as in `PATH`.
pub const VARIABLE: &str = "HALLSYNC_TEST_OPERATOR";
const ACCOUNT: &str = "operator";
const PATIENCE: Duration = Duration::from_mins(5);

/// None unless real FoundationDB is here too.
pub fn binaries() -> Vec<PathBuf> {
    let named = env::var_os(VARIABLE).filter(|_| Flavour::Library.lack().is_none());
    let paths = named.iter().flat_map(env::split_paths);
    paths.filter_map(|path| std::path::absolute(path).ok()).collect()
}

pub struct Operated<'a> {
    pub process: Process,
    /// Its way to the API server.
    pub proxy: Proxy,
    /// They have no ConnectionSyncs yet.
    pub halls: [Hall; 3],
    database: Database<'a>,
    temporary: PathBuf,
    lab: &'a Lab,
}

impl<'a> Operated<'a> {
    /// Returns once the operator has reconciled every hall, and is idle.
    pub fn start(lab: &'a Lab, binary: &Path) -> Self {
        let database = Database::start(lab);
        let halls = HALLS.map(|hall| create_hall(lab, hall, &database.string));
        let (mut command, temporary) = (operator(lab, binary), lab.site.directory("operator-tmp"));
        let kubeconfig = lab.kubernetes.kubeconfig_of(&lab.namespace, ACCOUNT, &[]);
        let proxy = Proxy::start(&lab.site, &kubeconfig);
        command.env("TMPDIR", &temporary).env("KUBECONFIG", &proxy.kubeconfig);
        let process = lab.site.spawn("operator", command);
        let operated = Self { process, proxy, halls, database, temporary, lab };
        operated.halls.iter().for_each(|hall| operated.start_pod(hall));
        operated.wait_until_idle();
        operated
    }

    /// As another hall's operator would: this one is not told.
    pub fn move_coordinators(&mut self) -> String {
        self.database.move_coordinators()
    }

    /// Kills the operator, moves them, and leaves nothing that would forward its old string.
    pub fn strand(&mut self) -> String {
        self.process.kill();
        let old = self.database.coordinator;
        let string = self.move_coordinators();
        self.database.restart_without_coordinator_state(old);
        string
    }

    /// As when its pod is deleted: it loses its temporary files.
    pub fn recreate(&mut self) {
        self.process.kill();
        fs::remove_dir_all(&self.temporary).and_then(|()| fs::create_dir(&self.temporary)).unwrap();
        self.process.restart();
    }

    pub fn string(&self) -> String {
        self.database.string.clone()
    }

    /// The name of the hall's one pod.
    pub fn pod(hall: &Hall) -> String {
        format!("{}-storage-1", hall.cluster)
    }

    /// How many passes it has begun over `hall`.
    pub fn passes(&self, hall: &Hall) -> usize {
        self.lines_about(hall).iter().filter(|line| line.contains("Fetch machine-readable")).count()
    }

    /// Whether its last pass over `hall` ended in a conflict, which it retries after a minute.
    pub fn has_met_a_conflict(&self, hall: &Hall) -> bool {
        let lines = self.lines_about(hall);
        lines.iter().rev().nth(1).is_some_and(|line| line.contains("has been modified"))
    }

    /// Whether its last pass over `hall` ended with nothing left to do, and so with no requeue.
    pub fn is_idle(&self, hall: &Hall) -> bool {
        let lines = self.lines_about(hall);
        lines.iter().rev().nth(1).is_some_and(|line| line.contains("Reconciliation complete"))
    }

    /// Until no pass has begun for longer than the operator's longest requeue, which is 10 s.
    pub fn wait_until_idle(&self) {
        eventually_within(PATIENCE, "the operator to be idle", || {
            self.halls.iter().all(|hall| self.is_idle(hall)).then_some(())?;
            let before = self.process.log().len();
            let has_logged = || (self.process.log().len() != before).then_some(());
            super::wait::poll(Duration::from_secs(11), has_logged).is_none().then_some(())
        });
    }

    /// The user that its requests are recorded under.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{ACCOUNT}", self.lab.namespace)
    }

    fn lines_about(&self, hall: &Hall) -> Vec<String> {
        let mark = format!(r#""cluster":"{}""#, hall.cluster);
        self.process.log().lines().filter(|line| line.contains(&mark)).map(Into::into).collect()
    }

    fn start_pod(&self, hall: &Hall) {
        let (pods, name) = (self.lab.objects(Kind::Pod), Self::pod(hall));
        let configuration = eventually_within(PATIENCE, "the operator to create a pod", || {
            let mut data = hall.config_maps().get(&hall.config_map)["data"].take();
            pods.get(&name).is_object().then(|| data["fdbmonitor-conf-storage-json"].take())
        });
        let index = HALLS.iter().position(|name| *name == hall.name).unwrap();
        let status = json!({"phase": "Running", "podIP": self.database.ips[index]});
        pods.patch(&format!("{name}/status"), &json!({"status": status}));
        pods.annotate(&name, "foundationdb.org/launcher-current-configuration", configuration);
    }
}

/// A FoundationDBCluster as it is once it has joined a running database. The operator makes the rest.
fn create_hall(lab: &Lab, name: &str, string: &str) -> Hall {
    let hall = Hall::create(&lab.kubernetes.api, &lab.namespace, name, string);
    hall.config_maps().delete(&hall.config_map);
    hall.clusters().patch(&hall.cluster, &json!({"spec": spec(name, string)}));
    let group = json!({"processGroupID": format!("{name}-storage-1"), "processClass": "storage"});
    let status = json!({"status": {"processGroups": [group]}});
    hall.clusters().patch(&format!("{}/status", hall.cluster), &status);
    hall
}

/// That of the servers on `PATH`.
fn version() -> String {
    super::foundationdb::version_of(&find_on_path("fdbserver").unwrap())
}

/// One storage pod, in a database that needs one coordinator.
pub fn spec(hall: &str, seed: &str) -> Json {
    json!({
        "version": version(),
        "processGroupIDPrefix": hall,
        "imageType": "unified",
        "seedConnectionString": seed,
        "routing": {"useDNSInClusterFile": false},
        "processCounts": {"storage": 1, "log": -1, "stateless": -1},
        "databaseConfiguration": {
            "redundancy_mode": "single",
            "storage_engine": "ssd-2",
            "logs": 1,
            "commit_proxies": 1,
            "grv_proxies": 1,
            "resolvers": 1,
        },
    })
}

fn operator(lab: &Lab, binary: &Path) -> Command {
    for kind in ["FoundationDBBackup", "FoundationDBRestore"] {
        install_empty_crd(lab, kind);
    }
    lab.kubectl(&["create", "serviceaccount", ACCOUNT]);
    let account = format!("--serviceaccount={}:{ACCOUNT}", lab.namespace);
    let binding = ["create", "clusterrolebinding", &lab.namespace, "--clusterrole=cluster-admin"];
    lab.kubectl(&[&binding[..], &[&account]].concat());
    let clients = lab.site.directory("operator-clients");
    let release = clients.join(version().rsplit_once('.').unwrap().0);
    fs::create_dir(&release).unwrap();
    symlink(find_on_path("fdbcli").unwrap(), release.join("fdbcli")).unwrap();

    let command = || {
        let mut command = lab.site.command(binary);
        command.env("LD_LIBRARY_PATH", real_library().unwrap().parent().unwrap());
        command
    };
    let help = run(command().arg("--help"));
    let mut command = command();
    command.env("FDB_BINARY_DIR", &clients).env("WATCH_NAMESPACE", &lab.namespace);
    command.env("FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY", &clients);
    command.args(["--enable-leader-election=false", "--cleanup-old-cli-logs=false"]);
    // It listens nowhere. Only v2 has the second flag.
    command.arg("--metrics-addr=0");
    if [help.stdout, help.stderr].concat().contains("health-probe-bind-address") {
        command.arg("--health-probe-bind-address=0");
    }
    command
}

/// The operator watches these kinds too. Another test may have installed one already.
fn install_empty_crd(lab: &Lab, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let name = format!("{plural}.apps.foundationdb.org");
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": {
            "group": "apps.foundationdb.org",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1beta2", "served": true, "storage": true, "schema": schema}],
        },
    });
    lab.kubectl(&["apply", "-f", lab.site.file("crd.json", crd.to_string()).to_str().unwrap()]);
    lab.kubectl(&["wait", "--for=condition=Established", "--timeout=2m", "crd", &name]);
}
