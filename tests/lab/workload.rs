//! A team's pods, with as much of a ReplicaSet controller and a kubelet as their status needs.

use std::{thread::sleep, time::Duration};

use chrono::{SecondsFormat, Utc};
use serde_json::{Value as Json, json};

use super::{Api, Kind, Objects};

#[derive(Clone, Copy, Debug)]
pub enum TakenBy {
    Mount,
    Variable,
    EnvFrom,
    SubPath,
    InitContainer,
}

/// A Deployment's pods.
pub struct Workload {
    pub pods: Objects,
    pub template: Json,
    pub name: String,
}

/// Kubernetes records times in whole seconds, so what is to come later must wait for the next.
pub fn next_second() {
    sleep(Duration::from_millis(1010 - u64::from(Utc::now().timestamp_subsec_millis().min(999))));
}

impl Workload {
    /// Its pods take `key` of the ConfigMap or Secret `object`.
    pub fn new(
        api: &Api,
        namespace: &str,
        name: &str,
        how: TakenBy,
        (kind, object, key): (Kind, &str, &str),
    ) -> Self {
        let (source, volume) = match kind {
            Kind::Secret => ("secret", json!({"name": "copy", "secret": {"secretName": object}})),
            _ => ("configMap", json!({"name": "copy", "configMap": {"name": object}})),
        };
        let mut taker = match how {
            TakenBy::Variable => {
                let from = json!({format!("{source}KeyRef"): {"name": object, "key": key}});
                json!({"env": [{"name": "DATABASE", "valueFrom": from}]})
            }
            TakenBy::EnvFrom => json!({"envFrom": [{format!("{source}Ref"): {"name": object}}]}),
            TakenBy::SubPath => {
                json!({"volumeMounts": [{"name": "copy", "mountPath": "/f", "subPath": key}]})
            }
            TakenBy::Mount | TakenBy::InitContainer => {
                json!({"volumeMounts": [{"name": "copy", "mountPath": "/d"}]})
            }
        };
        (taker["name"], taker["image"]) = ("taker".into(), "none".into());
        let mut spec = match how {
            TakenBy::InitContainer => {
                json!({"initContainers": [taker], "containers": [{"name": "main", "image": "none"}]})
            }
            _ => json!({"containers": [taker]}),
        };
        spec["volumes"] = json!([volume]);
        let owner = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-5d8"), "uid": name, "controller": true,
        });
        let metadata = json!({"labels": {"app": name, "pod-template-hash": "5d8"}, "ownerReferences": [owner]});
        let template = json!({"metadata": metadata, "spec": spec});
        Self { pods: api.objects(Kind::Pod, namespace), template, name: name.to_owned() }
    }

    pub fn asking_for_restarts(mut self) -> Self {
        self.template["metadata"]["labels"]["hallsync.dev/restart"] = "when-needed".into();
        self
    }

    /// Creates the pod `<name>-<suffix>`, which has not started.
    pub fn create(&self, suffix: &str) {
        let mut pod = self.template.clone();
        pod["metadata"]["name"] = format!("{}-{suffix}", self.name).into();
        self.pods.create(&pod);
    }

    /// Reports that its containers have started just now, and that it is ready.
    pub fn start(&self, suffix: &str) {
        let now = json!({"startedAt": Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)});
        let statuses = |field: &str, state: &str| -> Vec<Json> {
            let containers = self.template["spec"][field].as_array().into_iter().flatten();
            containers
                .map(|it| json!({"name": it["name"], "state": {state: now}, "ready": true}))
                .collect()
        };
        let status = json!({
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": statuses("containers", "running"),
            "initContainerStatuses": statuses("initContainers", "terminated"),
        });
        self.pods.patch(&format!("{}-{suffix}/status", self.name), &json!({"status": status}));
    }

    pub fn run(&self, suffixes: &[&str]) {
        for suffix in suffixes {
            self.create(suffix);
            self.start(suffix);
        }
    }

    /// The suffixes of the pods that exist, joined by spaces.
    pub fn present(&self) -> String {
        let (pods, prefix) = (self.pods.list(), format!("{}-", self.name));
        let suffixes =
            pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str()?.strip_prefix(&prefix));
        suffixes.collect::<Vec<_>>().join(" ")
    }
}
