//! One test's share of the cluster.

use std::{env, fs, path::Path, process::Command, sync::Arc, thread::panicking};

use serde_json::{Value as Json, json};

use crate::{
    Options, etcd,
    lab::{
        Api, Kind, Objects, REPOSITORY, Ran, Site, binary, eventually, random_name, run, tool, wait,
    },
};

pub const CRDS: Kind =
    Kind::Other("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
pub const CRD: &str = "connectionsyncs.hallsync.dev";

/// Dropping it removes all that the test made, and during a panic first shows what the pods did.
pub struct Namespace {
    pub name: String,
    pub api: Api,
    pub options: Arc<Options>,
    pub site: Site,
}

impl Namespace {
    /// Only pods that meet the `restricted` Pod Security level can run in it.
    pub fn create(api: Api, options: Arc<Options>) -> Self {
        let name = random_name("hallsync-e2e");
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        api.objects(Kind::Other("v1", "Namespace", "namespaces"), "")
            .create(&json!({"metadata": {"name": name, "labels": labels}}));
        let namespace = Self { name, api, options, site: Site::claim() };
        let accounts = namespace.objects(Kind::Other("v1", "ServiceAccount", "serviceaccounts"));
        eventually("the default service account", || {
            accounts.get("default").is_object().then_some(())
        });
        namespace
    }

    /// A team's, which the selector `uses: <this namespace>` admits. Drop it last of all.
    pub fn team(&self) -> Self {
        let team = Self::create(self.api.clone(), self.options.clone());
        team.kubectl(&["label", "namespace", &team.name, &format!("uses={}", self.name)]);
        team
    }

    /// A part of a ConnectionSync's spec.
    pub fn admitting_teams(&self) -> Json {
        json!({"subscribers": {"namespaceSelector": {"matchLabels": {"uses": self.name}}}})
    }

    /// The subscriber of `deploy/examples`, with its two names filled in.
    pub fn subscribe(&self, database: &str, halls: &Self) {
        let mut objects = self.example("subscriber.yaml");
        objects[0]["metadata"]["labels"]["hallsync.dev/subscribe"] = database.into();
        objects[0]["metadata"]["annotations"]["hallsync.dev/allow-from"] =
            halls.name.as_str().into();
        self.apply(&objects);
    }

    /// `sh -c`, with kubectl and hallsync on its `PATH`, as a person who pastes a command has them.
    pub fn paste(&self, line: &str) -> Ran {
        let programs = [tool("kubectl"), binary()];
        let folders = programs.iter().map(|it| it.parent().unwrap().to_owned());
        let path = env::var_os("PATH").unwrap_or_default();
        let mut shell = Command::new("sh");
        shell.env("PATH", env::join_paths(folders.chain(env::split_paths(&path))).unwrap());
        shell.env("KUBECONFIG", &self.options.kubeconfig).env("KUBECACHEDIR", self.site.path());
        run(shell.args(["-c", line]))
    }

    /// `hallsync WORDS`, in this namespace.
    pub fn hallsync(&self, words: &str) -> Ran {
        self.paste(&format!("hallsync {words} -n {}", self.name))
    }

    pub fn objects(&self, kind: Kind) -> Objects {
        self.api.objects(kind, &self.name)
    }

    /// kubectl or helm. It inherits the environment, which a kubeconfig's login plugin may need.
    pub fn client(&self, name: &str) -> Command {
        let mut command = Command::new(tool(name));
        command.env("KUBECONFIG", &self.options.kubeconfig).args(["--namespace", &self.name]);
        command.env("KUBECACHEDIR", self.site.path()).env("HELM_CACHE_HOME", self.site.path());
        command
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        run(self.client("kubectl").args(arguments)).success()
    }

    /// The objects in a file of `deploy/examples`, with the names of images and namespace supplied.
    pub fn example(&self, file: &str) -> Vec<Json> {
        let text = fs::read_to_string(Path::new(REPOSITORY).join("deploy/examples").join(file))
            .unwrap()
            .replace(concat!("hallsync:", env!("CARGO_PKG_VERSION")), &self.options.image)
            .replace("registry.example.com/shop:1.0", &self.options.pause_image)
            .replace(etcd::IMAGE_IN_EXAMPLES, &self.options.etcd_image)
            .replace(".store.svc", &format!(".{}.svc", self.name));
        serde_saphyr::from_multiple(&text).unwrap()
    }

    #[track_caller]
    pub fn apply(&self, objects: &[Json]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let file = self.site.file("objects.json", list.to_string());
        run(self.client("kubectl").args(["apply", "--filename"]).arg(file)).success();
    }

    pub fn pods_labelled(&self, label: &str, value: &str) -> Vec<Json> {
        let mut pods = self.objects(Kind::Pod).list();
        pods.retain(|pod| pod["metadata"]["labels"][label] == value);
        pods
    }

    #[track_caller]
    pub fn wait_until_ready(&self, pod: &str) {
        let pods = self.objects(Kind::Pod);
        eventually(&format!("{pod} to be ready"), || is_ready(&pods.get(pod)).then_some(()));
    }

    pub fn show_if_failing(&self) {
        if !panicking() || wait::is_interrupted() {
            return;
        }
        let print = |arguments: &[&str]| {
            let ran = run(self.client("kubectl").args(arguments));
            eprintln!("--- kubectl {}\n{}{}", arguments.join(" "), ran.stdout, ran.stderr);
            ran.stdout
        };
        print(&["get", "pods,connectionsyncs"]);
        print(&["get", "events", "--field-selector=type=Warning"]);
        for pod in print(&["get", "pods", "--output=name"]).lines() {
            print(&["logs", pod, "--all-containers", "--ignore-errors", "--tail=10"]);
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        self.show_if_failing();
        let (namespace, crd) = (format!("namespace/{}", self.name), format!("crd/{CRD}"));
        let removals = [
            // The release's admission policies are outside the namespace.
            run(self.client("helm").args(["uninstall", "hallsync", "--ignore-not-found"])),
            run(self
                .client("kubectl")
                .args(["delete", "--ignore-not-found", "--timeout=3m"])
                .args([namespace, crd])),
        ];
        for failed in removals.iter().filter(|ran| ran.code != Some(0)) {
            eprintln!("{}: {}", failed.command, failed.stderr);
            assert!(panicking(), "{} was not removed", self.name);
        }
    }
}

pub fn is_ready(pod: &Json) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
