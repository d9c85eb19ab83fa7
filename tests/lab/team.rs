//! An application team in a namespace of its own.

use serde_json::{Value as Json, json};

use super::{Kind, Lab, Objects, random_name};

pub const NAMESPACE: Kind = Kind::Other("v1", "Namespace", "namespaces");

pub struct Team {
    pub namespace: String,
    pub config_maps: Objects,
    /// The halls' namespace.
    home: String,
}

impl Lab {
    /// A part of a spec: it admits the teams of this lab, and no other's.
    pub fn admitting_teams(&self) -> Json {
        json!({"subscribers": {"namespaceSelector": {"matchLabels": {"uses": self.namespace}}}})
    }

    pub fn team(&self) -> Team {
        let (namespace, api) = (random_name("team"), &self.kubernetes.api);
        let metadata = json!({"name": namespace, "labels": {"uses": self.namespace}});
        api.objects(NAMESPACE, "").create(&json!({"metadata": metadata}));
        let config_maps = api.objects(Kind::ConfigMap, &namespace);
        Team { namespace, config_maps, home: self.namespace.clone() }
    }

    /// A pod that mounts a ConfigMap whole.
    pub fn mounting_pod(&self, namespace: &str, name: &str, config_map: &str) {
        let mounts = json!([{"name": "fdb", "mountPath": "/fdb"}]);
        self.kubernetes.api.objects(Kind::Pod, namespace).create(&json!({
            "metadata": {"name": name},
            "spec": {
                "containers": [{"name": "main", "image": "none", "volumeMounts": mounts}],
                "volumes": [{"name": "fdb", "configMap": {"name": config_map}}],
            },
        }));
    }
}

impl Team {
    /// A ConfigMap that would subscribe to `mydb`.
    pub fn subscriber(&self, name: &str) -> Json {
        json!({"metadata": {
            "name": name,
            "labels": {"hallsync.dev/subscribe": "mydb"},
            "annotations": {"hallsync.dev/allow-from": self.home},
        }})
    }

    pub fn subscribe(&self, name: &str) {
        self.config_maps.create(&self.subscriber(name));
    }

    pub fn copy(&self, name: &str) -> Json {
        self.config_maps.get(name)["data"]["cluster-file"].take()
    }

    pub fn expel(&self) {
        let patch = json!({"metadata": {"labels": {"uses": null}}});
        self.config_maps.api.objects(NAMESPACE, "").patch(&self.namespace, &patch);
    }
}
