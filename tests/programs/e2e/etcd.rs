//! The etcd of `deploy/examples`, with TLS.

use chrono::{DateTime, Utc};
use serde_json::{Value as Json, json};

use crate::{
    lab::{Authority, Csync, Kind, Ran, eventually_eq, run, wait},
    namespace::Namespace,
};

pub const IMAGE_IN_EXAMPLES: &str = "registry.k8s.io/etcd:3.5.21-0";

pub const MEMBERS: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];

pub struct Etcd<'a> {
    namespace: &'a Namespace,
    peer_port: u16,
}

impl<'a> Etcd<'a> {
    /// A cluster whose only member is the pod `founder`.
    pub fn found(namespace: &'a Namespace) -> Self {
        let hosts = ["", ".cluster.local"].map(|end| format!("*.etcd.{}.svc{end}", namespace.name));
        let data = Authority::generate().issue("etcd", &hosts).secret_data();
        let secret = json!({"metadata": {"name": "etcd-tls"}, "stringData": data});
        namespace.objects(Kind::Secret).create(&secret);

        let mut objects = namespace.example("etcd.yaml");
        objects.retain(|object| object["kind"] == "Service");
        objects.extend(namespace.example("etcd-founder.yaml"));
        namespace.apply(&objects);
        namespace.wait_until_ready("founder");
        let etcd = Self { namespace, peer_port: 2380 };
        etcd.ctl("founder", &["endpoint", "health"]);
        etcd
    }

    /// From now on etcd takes the name in a client's certificate for its user.
    pub fn enable_authentication(&self) {
        for command in [
            "user add root --no-password",
            "role add root",
            "user grant-role root root",
            "user add etcd --no-password",
            "user grant-role etcd root",
            "auth enable",
        ] {
            self.ctl("founder", &command.split(' ').collect::<Vec<_>>());
        }
    }

    pub fn add_member(&self, through: &str, member: &str) {
        self.ctl(
            through,
            &["member", "add", member, &format!("--peer-urls={}", self.url(member, 2380))],
        );
    }

    /// Starts the example's three members, which `objects` describe, and removes the founder.
    pub fn grow(&self, objects: &[Json]) {
        self.namespace.apply(objects);
        for member in MEMBERS {
            self.add_member("founder", member);
            self.namespace.wait_until_ready(member);
        }
        self.ctl("etcd-0", &["member", "remove", &self.id_of("founder")]);
        self.namespace.kubectl(&["delete", "pod", "founder"]);
        self.wait_until_listed(&MEMBERS);
    }

    pub fn wait_until_listed(&self, members: &[&str]) {
        let urls: Vec<String> = members.iter().map(|member| self.url(member, 2379)).collect();
        eventually_eq("the clients' list", &urls.join(","), || {
            self.namespace.objects(Kind::ConfigMap).get("store-clients")["data"]["endpoints"].take()
        });
        Csync::named(&self.namespace.api, &self.namespace.name, "store").wait_for("InSync");
    }

    /// When `member` applied the last removal of another, by its node's clock.
    pub fn removed_at(&self, member: &str) -> DateTime<Utc> {
        self.logged_at(member, |entry| entry["msg"] == "removed member")
    }

    fn logged_at(&self, member: &str, is_it: impl Fn(&Json) -> bool) -> DateTime<Utc> {
        let log = self.namespace.kubectl(&["logs", member, "--container=etcd", "--tail=1000"]);
        let entry = log
            .lines()
            .rev()
            .filter_map(|line| serde_json::from_str::<Json>(line).ok())
            .find(is_it);
        let entry = entry.unwrap_or_else(|| panic!("etcd did not log the change:\n{log}"));
        serde_json::from_value(entry["ts"].clone()).unwrap()
    }

    pub fn url(&self, member: &str, port: u16) -> String {
        format!("https://{member}.etcd.{}.svc:{port}", self.namespace.name)
    }

    /// etcdctl in `pod`, until it succeeds: etcd refuses a change of members soon after another.
    #[track_caller]
    pub fn ctl(&self, pod: &str, arguments: &[&str]) -> String {
        let attempt = || {
            let mut kubectl = self.namespace.client("kubectl");
            run(kubectl.args(["exec", pod, "--container=etcd", "--", "etcdctl"]).args(arguments))
        };
        let succeeded = |ran: &Ran| ran.code == Some(0);
        let ran = wait::poll(wait::PATIENCE, || Some(attempt()).filter(succeeded));
        ran.unwrap_or_else(attempt).success()
    }

    /// A member's ID, as it says itself.
    pub fn id_of(&self, member: &str) -> String {
        format!("{:x}", self.status_of(member)["header"]["member_id"].as_u64().unwrap())
    }

    pub fn version_of(&self, member: &str) -> String {
        self.status_of(member)["version"].as_str().unwrap().to_owned()
    }

    fn status_of(&self, member: &str) -> Json {
        let output = self.ctl(member, &["endpoint", "status", "--write-out=json"]);
        serde_json::from_str::<Json>(&output).unwrap()[0]["Status"].take()
    }

    /// A ConnectionSync that follows the founder. `more` adds to its spec.
    pub fn sync(&self, more: &Json) -> Csync {
        let etcd = json!({"endpoints": [self.url("founder", 2379)], "secretName": "etcd-tls"});
        let mut spec = json!({"database": "store", "hall": "a", "source": {"etcd": etcd}});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Csync::create(&self.namespace.api, &self.namespace.name, "store", &spec)
    }

    /// The list of the founder alone, in the format `InitialCluster`.
    pub fn initial_cluster(&self) -> String {
        format!("founder={}", self.url("founder", self.peer_port))
    }

    /// Gives the founder a peer URL that it has never had. While it is alone, nobody dials that.
    pub fn change(&mut self) {
        self.peer_port += 1;
        let url = format!("--peer-urls={}", self.url("founder", self.peer_port));
        self.ctl("founder", &["member", "update", &self.id_of("founder"), &url]);
    }

    /// When the founder applied the last change, by its node's clock.
    pub fn changed_at(&self) -> DateTime<Utc> {
        let url = json!([self.url("founder", self.peer_port)]);
        self.logged_at("founder", |entry| entry["updated-remote-peer-urls"] == url)
    }
}
