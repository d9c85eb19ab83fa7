//! fdb-kubernetes-operator, deployed much as its own sample has it.

use std::{fs, path::Path};

use serde_json::{Value as Json, json};

use super::{backup, tls};
use crate::{
    lab::{Kind, REPOSITORY, run},
    namespace::{CRDS, Namespace},
};

pub const LABEL: &str = "fdb-kubernetes-operator-controller-manager";

pub struct Operator<'a> {
    namespace: &'a Namespace,
    /// Those that the cluster lacked.
    crds: Vec<String>,
}

pub fn pod_security() -> Json {
    let profile = json!({"type": "RuntimeDefault"});
    json!({"runAsUser": 4059, "fsGroup": 4059, "runAsNonRoot": true, "seccompProfile": profile})
}

/// It asks for so little that a small node can schedule a whole database.
pub fn container(name: &str, mut fields: Json) -> Json {
    fields["name"] = name.into();
    fields["resources"] =
        json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "4Gi"}});
    fields["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    fields
}

/// The repository and the version of the main image.
pub fn release(namespace: &Namespace) -> (&str, &str) {
    namespace.options.fdb_image.as_ref().and_then(|image| image.rsplit_once(':')).unwrap()
}

impl<'a> Operator<'a> {
    pub fn install(namespace: &'a Namespace) -> Self {
        let crds = ["Cluster", "Backup", "Restore"]
            .into_iter()
            .filter_map(|it| install_crd(namespace, it));
        let operator = Self { namespace, crds: crds.collect() };
        namespace.kubectl(&["create", "serviceaccount", "operator"]);
        grant(namespace, "operator", "*");
        tls::issue(namespace, "fdb-tls", 2100);
        namespace.apply(&[backup::stand_ins(), deployment(namespace)]);
        operator
    }

    pub fn log(&self) -> String {
        self.namespace.kubectl(&["logs", "deployment/operator", "-c", "manager"])
    }
}

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        // Its pods go with its CRD.
        self.namespace.show_if_failing();
        for crd in &self.crds {
            run(self.namespace.client("kubectl").args(["delete", "crd", "--wait=false", crd]));
        }
    }
}

pub fn grant(namespace: &Namespace, account: &str, resources: &str) {
    let rule = json!({"apiGroups": ["*"], "resources": [resources], "verbs": ["*"]});
    let roles = namespace.objects(Kind::Other("rbac.authorization.k8s.io/v1", "Role", "roles"));
    roles.create(&json!({"metadata": {"name": account}, "rules": [rule]}));
    let subject = format!("--serviceaccount={}:{account}", namespace.name);
    namespace.kubectl(&["create", "rolebinding", account, "--role", account, &subject]);
}

/// With no schema, since the operator's own is not to be had here.
fn install_crd(namespace: &Namespace, kind: &str) -> Option<String> {
    let text =
        fs::read_to_string(Path::new(REPOSITORY).join("tests/data/foundationdbclusters.yaml"));
    let lower = kind.to_lowercase();
    let text = text.unwrap().replace("Cluster", kind).replace("cluster", &lower);
    let mut crd: Json = serde_saphyr::from_str(&text).unwrap();
    if kind != "Cluster" {
        crd["spec"]["names"]["shortNames"] = json!([]);
    }
    let name = crd["metadata"]["name"].as_str().unwrap();
    let is_new = namespace.api.objects(CRDS, "").try_create(&crd).0 == 201;
    namespace.kubectl(&["wait", "--for=condition=Established", "crd", name]);
    is_new.then(|| name.to_owned())
}

fn deployment(namespace: &Namespace) -> Json {
    let (options, minor) = (&namespace.options, release(namespace).1.rsplit_once('.').unwrap().0);
    let clients = container(
        "clients",
        json!({
            "image": options.fdb_image,
            "args": ["--mode=init", "--copy-binary=fdbcli", "--copy-library", minor, "--output-dir=/out"],
            "volumeMounts": [{"name": "clients", "mountPath": "/out"}],
        }),
    );
    let variables = [
        ("WATCH_NAMESPACE", &*namespace.name),
        ("FDB_BINARY_DIR", "/usr/bin/fdb"),
        ("FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY", "/usr/bin/fdb"),
        ("FDB_NETWORK_OPTION_DISABLE_LOCAL_CLIENT", ""),
    ];
    let manager = container(
        "manager",
        json!({
            "image": options.operator_image,
            "command": ["/manager", "--enable-leader-election=false", "--max-concurrent-reconciles=3", "--minimum-uptime-for-configuration-changes=10s", "--minimum-uptime-for-coordinator-change-with-missing-process=10s", "--minimum-uptime-for-coordinator-change-with-undesired-process=10s"],
            "env": variables.map(|(name, value)| json!({"name": name, "value": value})),
            "volumeMounts": [{"name": "clients", "mountPath": "/usr/bin/fdb"}],
        }),
    );
    let labels = json!({"app": LABEL});
    let mut spec = json!({
        "serviceAccountName": "operator",
        "securityContext": pod_security(),
        "terminationGracePeriodSeconds": 1,
        "initContainers": [clients],
        "containers": [manager],
        "volumes": [{"name": "clients", "emptyDir": {}}],
    });
    tls::equip(&mut spec, "manager");
    backup::stand_in_for(&mut spec, &format!("/usr/bin/fdb/{minor}/fdbbackup"));
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "operator"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}
