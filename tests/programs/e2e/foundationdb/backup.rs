//! A FoundationDBBackup's agents, with the label of `deploy/examples/injected.yaml`.
//!
//! The operator makes their Deployment. Scripts stand in for `fdbbackup` and `backup_agent`, since
//! only the agents' cluster file matters here, and the node has no object store.

use serde_json::{Value as Json, json};

use super::{
    halls::{PATIENCE, images},
    operator::{container, pod_security, release},
    tls,
};
use crate::{
    lab::eventually_within,
    namespace::{Namespace, is_ready},
};

pub const FILE: &str = "/var/dynamic-conf/fdb.cluster";

pub fn stand_ins() -> Json {
    let data = json!({"fdbbackup": "#!/bin/sh\necho {}", "backup_agent": "#!/bin/sh\nexec sleep infinity"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "stand-ins"}, "data": data})
}

pub fn stand_in_for(pod: &mut Json, path: &str) {
    tls::push(
        &mut pod["volumes"],
        json!({"name": "stand-ins", "configMap": {"name": "stand-ins", "defaultMode": 0o555}}),
    );
    let mount = json!({"name": "stand-ins", "mountPath": path, "subPath": path.rsplit('/').next()});
    tls::push(&mut pod["containers"][0]["volumeMounts"], mount);
}

/// Returns the name of the agent's pod.
pub fn start_an_agent(namespace: &Namespace, cluster: &str) -> String {
    let mut backup = namespace.example("injected.yaml").remove(1);
    let [main, sidecar] = images(namespace);
    let spec = backup["spec"].as_object_mut().unwrap();
    let more = json!({
        "clusterName": cluster, "version": release(namespace).1, "agentCount": 1, "backupState": "Stopped",
        "imageType": "unified", "mainContainer": main, "sidecarContainer": sidecar,
    });
    spec.extend(more.as_object().unwrap().clone());
    let template = &mut spec["podTemplateSpec"];
    template["metadata"]["labels"]["hallsync.dev/inject"] = format!("{cluster}-config").into();
    template["spec"] = json!({
        "securityContext": pod_security(),
        "terminationGracePeriodSeconds": 1,
        "initContainers": [container("foundationdb-kubernetes-init", json!({}))],
        "containers": [container("foundationdb", json!({}))],
    });
    stand_in_for(&mut template["spec"], "/usr/local/bin/backup_agent");
    namespace.apply(&[backup]);
    eventually_within(PATIENCE, "the backup agent", || {
        let pods =
            namespace.pods_labelled("foundationdb.org/deployment-name", "mydb-backup-agents");
        Some(pods.into_iter().find(is_ready)?["metadata"]["name"].as_str()?.to_owned())
    })
}
