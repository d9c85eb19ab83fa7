//! A real kube-apiserver over a real etcd. There is no kubelet, scheduler or garbage collector.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::Method;
use serde_json::{Value as Json, json};

use super::{
    Api, Authority, Kind, Process, REPOSITORY, Request, Site,
    audit::{self, AuditLog},
    eventually, eventually_within, random_name, run, tool,
};

pub struct Kubernetes {
    /// As the user `lab`, whose requests are not recorded.
    pub api: Api,
    /// As the user `hallsync`, who may do anything, and whose requests are recorded.
    pub kubeconfig: PathBuf,
    pub url: String,
    /// The etcd in which it keeps its objects, as JSON.
    pub store_url: String,
    lab_kubeconfig: PathBuf,
    ca: PathBuf,
    audit: Mutex<AuditLog>,
    server: Mutex<Process>,
    _etcd: Process,
    pub site: Site,
}

impl Kubernetes {
    /// With the ConnectionSync CRD, and a minimal one for FoundationDBClusters.
    pub fn start() -> Self {
        let kubernetes = Self::start_bare();
        kubernetes.install_crd(&Path::new(REPOSITORY).join("crds/connectionsyncs.yaml"));
        kubernetes.install_crd(&Path::new(REPOSITORY).join("tests/data/foundationdbclusters.yaml"));
        kubernetes
    }

    pub fn start_bare() -> Self {
        let site = Site::claim();
        let ip = site.address().to_string();
        let (store, peer) = (format!("http://{ip}:12379"), format!("http://{ip}:12380"));
        let mut etcd = site.command(tool("etcd"));
        etcd.args(["--name=store", "--data-dir=store", "--unsafe-no-fsync"])
            .args(["--listen-client-urls", &store, "--advertise-client-urls", &store])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .arg(format!("--initial-cluster=store={peer}"));
        let etcd = site.spawn("store", etcd);

        let identity = Authority::generate().issue("kube-apiserver", std::slice::from_ref(&ip));
        let [ca, certificate, key] = identity.save(&site);
        let [lab_token, token] = [(); 2].map(|()| random_name(&random_name("token")));
        let users =
            format!("{lab_token},lab,1,system:masters\n{token},hallsync,2,system:masters\n");
        let audit_log = site.file("audit.log", "");
        let mut server = site.command(tool("kube-apiserver"));
        for (flag, path) in [
            ("--tls-cert-file", &certificate),
            ("--tls-private-key-file", &key),
            ("--service-account-key-file", &certificate),
            ("--service-account-signing-key-file", &key),
            ("--token-auth-file", &site.file("tokens.csv", users)),
            ("--audit-policy-file", &site.file("audit.json", audit::policy().to_string())),
            ("--audit-log-path", &audit_log),
        ] {
            server.arg(flag).arg(path);
        }
        server.args(["--etcd-servers", &store, "--bind-address", &ip, "--advertise-address", &ip]);
        server.args([
            "--secure-port=16443",
            "--storage-media-type=application/json",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://lab.invalid",
            "--service-cluster-ip-range=127.15.0.0/24",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            "--audit-log-maxsize=100000",
        ]);
        let url = format!("https://{ip}:16443");
        let lab_kubeconfig = write_kubeconfig(&site, &url, Some(&ca), &lab_token);
        let kubernetes = Self {
            api: Api::connect(&lab_kubeconfig),
            kubeconfig: write_kubeconfig(&site, &url, Some(&ca), &token),
            audit: Mutex::new(AuditLog::open(&audit_log)),
            server: Mutex::new(site.spawn("kube-apiserver", server)),
            _etcd: etcd,
            store_url: store,
            url,
            lab_kubeconfig,
            ca,
            site,
        };
        kubernetes.wait_until_ready();
        kubernetes
    }

    fn wait_until_ready(&self) {
        eventually_within(Duration::from_mins(5), "the API server to be ready", || {
            // It gives up when its start takes too long, as it can on a loaded machine.
            if self.server().exit_status().is_some() {
                self.server().restart();
            }
            (self.api.send(Method::GET, "/readyz", &Json::Null).0 == 200).then_some(())
        });
    }

    /// Only for an API server that no other test shares.
    pub fn server(&self) -> MutexGuard<'_, Process> {
        self.server.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn restart(&self) {
        self.server().restart();
        self.wait_until_ready();
    }

    pub fn install_crd(&self, file: &Path) {
        let crd: Json = serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
        let kind = "CustomResourceDefinition";
        let kind = Kind::Other("apiextensions.k8s.io/v1", kind, "customresourcedefinitions");
        let crds = self.api.objects(kind, "");
        let name = crds.create(&crd)["metadata"]["name"].as_str().unwrap().to_owned();
        eventually("the CRD to be established", || {
            let is_up = |each: &Json| each["type"] == "Established" && each["status"] == "True";
            crds.get(&name)["status"]["conditions"].as_array()?.iter().any(is_up).then_some(())
        });
    }

    pub fn create_namespace(&self, name: &str) {
        let namespaces = self.api.objects(Kind::Other("v1", "Namespace", "namespaces"), "");
        namespaces.create(&json!({"metadata": {"name": name}}));
    }

    /// Real kubectl, as the user `lab`.
    pub fn kubectl(&self) -> Command {
        let mut command = self.site.command(tool("kubectl"));
        command.env("KUBECONFIG", &self.lab_kubeconfig);
        command
    }

    /// `sh -c`, with kubectl on its `PATH`, as the user `lab`.
    pub fn shell(&self) -> Command {
        let path = format!("{}:/usr/bin:/bin", tool("kubectl").parent().unwrap().display());
        let mut command = self.site.command("/bin/sh");
        command.env("KUBECONFIG", &self.lab_kubeconfig).env("PATH", path).arg("-c");
        command
    }

    /// A kubeconfig whose one context is called `lab`.
    pub fn kubeconfig_with(&self, token: &str) -> PathBuf {
        write_kubeconfig(&self.site, &self.url, Some(&self.ca), token)
    }

    /// A kubeconfig with a service account's token. `flags` go to `kubectl create token`.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str, flags: &[&str]) -> PathBuf {
        let arguments = ["-n", namespace, "create", "token", account];
        self.kubeconfig_with(run(self.kubectl().args(arguments).args(flags)).success().trim())
    }

    /// Every request in `namespace` that has ended, by anyone but the lab, oldest first.
    pub fn requests(&self, namespace: &str) -> Vec<Request> {
        self.audit.lock().unwrap_or_else(PoisonError::into_inner).requests(namespace)
    }
}

pub fn write_kubeconfig(site: &Site, url: &str, ca: Option<&Path>, token: &str) -> PathBuf {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": ca}}],
        "users": [{"name": "lab", "user": {"token": token}}],
    });
    site.file("kubeconfig", kubeconfig.to_string())
}

/// One kubeconfig out of several of the lab's, each under the name given.
pub fn join_kubeconfigs<'a>(
    site: &Site,
    all: impl IntoIterator<Item = (&'a str, PathBuf)>,
) -> PathBuf {
    let mut joined = json!({"contexts": [], "clusters": [], "users": []});
    for (name, path) in all {
        let text = fs::read_to_string(path).unwrap().replace("\"lab\"", &format!("\"{name}\""));
        let one: Json = serde_json::from_str(&text).unwrap();
        for (list, entries) in joined.as_object_mut().unwrap() {
            entries.as_array_mut().unwrap().push(one[list][0].clone());
        }
    }
    site.file("joined", joined.to_string())
}
