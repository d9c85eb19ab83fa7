//! Real servers on loopback, for the tests, the demo and the benchmark.
//!
//! Everything here blocks, panics with an explanation when it fails, and stops what it started
//! when it is dropped.

#![allow(dead_code, unused_imports, reason = "each of its users needs only a part of it")]

mod api;
mod audit;
mod certificates;
mod controller;
mod database;
pub mod etcd;
pub mod foundationdb;
mod hall;
mod kubernetes;
pub mod operator;
pub mod process;
mod proxy;
mod site;
pub mod soak;
mod team;
pub mod wait;
pub mod workload;

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
};

use serde_json::json;

pub use api::{Api, Kind, Objects};
pub use audit::Request;
pub use certificates::{Authority, Identity};
pub use controller::{Controller, http_get};
pub use database::{Copies, Database};
pub use etcd::Etcd;
pub use foundationdb::{Flavour, FoundationDb};
pub use hall::{Csync, Hall};
pub use kubernetes::{Kubernetes, join_kubeconfigs};
pub use process::{Process, Ran, find_on_path, replace_file, run, tool, write_script};
pub use proxy::Proxy;
pub use site::Site;
pub use team::Team;
pub use wait::{eventually, eventually_eq, eventually_within, stays};

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// For the few things that only come in an asynchronous form.
pub static RUNTIME: LazyLock<tokio::runtime::Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// One experiment's share of the machine: a namespace, a directory and some addresses.
pub struct Lab {
    pub kubernetes: Arc<Kubernetes>,
    pub namespace: String,
    pub flavour: Flavour,
    pub site: Arc<Site>,
    network: foundationdb::Network,
}

impl Lab {
    pub fn new(kubernetes: Arc<Kubernetes>, flavour: Flavour) -> Self {
        Self::in_namespace(kubernetes, flavour, &random_name("lab"))
    }

    pub fn in_namespace(kubernetes: Arc<Kubernetes>, flavour: Flavour, namespace: &str) -> Self {
        let site = Arc::new(Site::claim());
        let network = foundationdb::Network::new(&site, flavour);
        kubernetes.create_namespace(namespace);
        Self { kubernetes, namespace: namespace.to_owned(), flavour, site, network }
    }

    pub fn another_namespace(&self) -> String {
        let namespace = random_name("other");
        self.kubernetes.create_namespace(&namespace);
        namespace
    }

    /// The objects of one kind in this lab's namespace.
    pub fn objects(&self, kind: Kind) -> Objects {
        self.kubernetes.api.objects(kind, &self.namespace)
    }

    /// The binary under test, with this lab's kubeconfig and FoundationDB client, and no more.
    pub fn hallsync(&self, arguments: &[&str]) -> Command {
        self.hallsync_at(&binary(), arguments)
    }

    pub fn hallsync_at(&self, binary: &Path, arguments: &[&str]) -> Command {
        let mut command = self.site.command(binary);
        command.args(arguments).env("KUBECONFIG", &self.kubernetes.kubeconfig);
        self.network.equip(&mut command);
        command
    }

    /// Starts a controller for `hall` in this lab's namespace, and waits until it is ready.
    pub fn controller(&self, hall: &str) -> Controller {
        self.start_controller(self.controller_command(hall))
    }

    /// For a controller with more flags or variables: pass it on to `start_controller`.
    pub fn controller_command(&self, hall: &str) -> Command {
        self.hallsync(&["controller", "--hall", hall, "-n", &self.namespace])
    }

    pub fn start_controller(&self, command: Command) -> Controller {
        let controller = Controller::spawn(&self.site, command);
        controller.wait_until_ready();
        controller
    }

    pub fn monitor(&self, pod: &str, file: &Path) -> Process {
        let mut command = self.hallsync(&["monitor", "--pod", pod, "-n", &self.namespace]);
        command.arg("--file").arg(file);
        self.site.spawn("monitor", command)
    }

    /// No kubelet runs here, so the pod exists only as an object.
    pub fn pod(&self, name: &str, labels: &serde_json::Value) {
        let spec = json!({"containers": [{"name": "main", "image": "none"}]});
        self.objects(Kind::Pod)
            .create(&json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
    }

    /// Real kubectl in this lab's namespace. It must succeed.
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        run(self.kubernetes.kubectl().args(["-n", &self.namespace]).args(arguments)).success()
    }

    /// Runs `line` in a real shell, as a person who pastes a suggested command does.
    pub fn paste(&self, line: &str) -> Ran {
        run(self.kubernetes.shell().arg(line))
    }

    /// Every successful write by anyone but the lab in its namespace, oldest first.
    pub fn writes(&self) -> Vec<Request> {
        let mut requests = self.kubernetes.requests(&self.namespace);
        requests.retain(|request| request.is_write() && request.succeeded());
        requests
    }

    /// Those of `writes` that changed a copy.
    pub fn copy_writes(&self) -> Vec<Request> {
        self.writes().into_iter().filter(Request::is_to_a_copy).collect()
    }
}

/// The binary under test: `HALLSYNC_TEST_BINARY`, or else the one that cargo built for this run.
pub fn binary() -> PathBuf {
    let named = std::env::var_os("HALLSYNC_TEST_BINARY").map(PathBuf::from);
    let built = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("hallsync");
    let built_for_tests = option_env!("CARGO_BIN_EXE_hallsync").map(PathBuf::from);
    std::path::absolute(named.or(built_for_tests).unwrap_or_else(built)).unwrap()
}

pub fn random_name(prefix: &str) -> String {
    format!("{prefix}-{}", std::iter::repeat_with(fastrand::lowercase).take(6).collect::<String>())
}
