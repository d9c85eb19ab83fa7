//! A hall's objects, as its operator and its owner would make them.

use serde_json::{Value as Json, json};

use super::{Api, Kind, Lab, Objects, eventually_eq, random_name, wait};

/// A ConnectionSync.
#[derive(Clone)]
pub struct Csync {
    pub name: String,
    objects: Objects,
}

impl Csync {
    pub fn create(api: &Api, namespace: &str, name: &str, spec: &Json) -> Self {
        let sync = Self::named(api, namespace, name);
        sync.objects.create(&json!({"metadata": {"name": name}, "spec": spec}));
        sync
    }

    pub fn named(api: &Api, namespace: &str, name: &str) -> Self {
        Self { name: name.to_owned(), objects: api.objects(Kind::Sync, namespace) }
    }

    pub fn status(&self) -> Json {
        self.objects.get(&self.name)["status"].clone()
    }

    /// The Ready condition.
    pub fn ready(&self) -> Json {
        self.status()["conditions"][0].clone()
    }

    /// Waits until the current spec has this reason, and returns Ready's message.
    #[track_caller]
    pub fn wait_for(&self, reason: &str) -> String {
        let message = wait::poll(wait::PATIENCE, || {
            let object = self.objects.get(&self.name);
            let ready = &object["status"]["conditions"][0];
            let is_current = ready["observedGeneration"] == object["metadata"]["generation"];
            let message = ready["message"].as_str()?.to_owned();
            (is_current && ready["reason"] == reason).then_some(message)
        });
        let Some(message) = message else {
            panic!("{} never became {reason}; its status is {:#}", self.name, self.status())
        };
        message
    }

    /// Waits until it has verified `string`, and everything is in sync with that.
    #[track_caller]
    pub fn wait_in_sync_with(&self, string: &str) {
        eventually_eq("the verified string", string, || self.status()["connectionString"].clone());
        self.wait_for("InSync");
    }

    pub fn change_spec(&self, patch: &Json) {
        self.objects.patch(&self.name, &json!({"spec": patch}));
    }

    /// As if its controller had been dead for long.
    pub fn expire(&self) {
        let status = json!({"status": {"validUntil": "2020-01-01T00:00:00Z"}});
        self.objects.patch(&format!("{}/status", self.name), &status);
    }

    pub fn check_now(&self) {
        self.objects.annotate(&self.name, "hallsync.dev/check-now", random_name("now"));
    }
}

/// The FoundationDBCluster `mydb-<hall>` and its ConfigMap.
#[derive(Clone)]
pub struct Hall {
    pub name: String,
    pub cluster: String,
    pub config_map: String,
    pub namespace: String,
    /// It exists only after `add_sync`.
    pub sync: Csync,
    api: Api,
}

impl Hall {
    /// Both copies hold `string`.
    pub fn create(api: &Api, namespace: &str, name: &str, string: &str) -> Self {
        let cluster = format!("mydb-{name}");
        let hall = Self {
            name: name.to_owned(),
            config_map: format!("{cluster}-config"),
            sync: Csync::named(api, namespace, &cluster),
            namespace: namespace.to_owned(),
            api: api.clone(),
            cluster,
        };
        let spec = json!({"version": "7.3.79", "dataHall": name});
        let created =
            hall.clusters().create(&json!({"metadata": {"name": hall.cluster}, "spec": spec}));
        let status =
            json!({"connectionString": string, "configured": true, "runningVersion": "7.3.79"});
        hall.clusters().patch(&format!("{}/status", hall.cluster), &json!({"status": status}));
        let owner = json!({
            "apiVersion": created["apiVersion"],
            "kind": created["kind"],
            "name": hall.cluster,
            "uid": created["metadata"]["uid"],
            "controller": true,
        });
        hall.config_maps().create(&json!({
            "metadata": {"name": hall.config_map, "labels": hall.pod_labels(), "ownerReferences": [owner]},
            "data": {"cluster-file": string, "running-version": "7.3.79"},
        }));
        hall
    }

    /// Creates its ConnectionSync, with an interval of a second. `more` replaces fields of the spec.
    pub fn add_sync(&self, more: &Json) {
        let source = json!({"foundationDB": {"cluster": self.cluster}});
        let mut spec =
            json!({"database": "mydb", "hall": self.name, "interval": "1s", "source": source});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Csync::create(&self.api, &self.namespace, &self.cluster, &spec);
    }

    pub fn clusters(&self) -> Objects {
        self.api.objects(Kind::Cluster, &self.namespace)
    }

    pub fn config_maps(&self) -> Objects {
        self.api.objects(Kind::ConfigMap, &self.namespace)
    }

    /// What the operator puts on this hall's database pods.
    pub fn pod_labels(&self) -> Json {
        json!({"foundationdb.org/fdb-cluster-name": self.cluster})
    }

    /// What the status holds, and what the ConfigMap does.
    pub fn copies(&self) -> [String; 2] {
        let status = &self.clusters().get(&self.cluster)["status"]["connectionString"];
        let file = &self.config_maps().get(&self.config_map)["data"]["cluster-file"];
        [status, file].map(|copy| copy.as_str().unwrap_or_default().to_owned())
    }

    /// As its operator would after moving the coordinators itself.
    pub fn set_copies(&self, string: &str) {
        self.set_status(string);
        self.set_config_map(string);
    }

    pub fn set_status(&self, string: &str) {
        let patch = json!({"status": {"connectionString": string}});
        self.clusters().patch(&format!("{}/status", self.cluster), &patch);
    }

    pub fn set_running_version(&self, version: &str) {
        let patch = json!({"status": {"runningVersion": version}});
        self.clusters().patch(&format!("{}/status", self.cluster), &patch);
    }

    pub fn set_config_map(&self, string: &str) {
        self.config_maps().patch(&self.config_map, &json!({"data": {"cluster-file": string}}));
    }

    #[track_caller]
    pub fn wait_for_copies(&self, string: &str) {
        eventually_eq(&format!("the copies of {}", self.cluster), &[string; 2], || self.copies());
    }
}

impl Lab {
    /// A hall whose copies hold `string`, with its ConnectionSync. `more` is as for `add_sync`.
    pub fn hall(&self, name: &str, string: &str, more: &Json) -> Hall {
        let hall = Hall::create(&self.kubernetes.api, &self.namespace, name, string);
        hall.add_sync(more);
        hall
    }

    pub fn sync(&self, name: &str, spec: &Json) -> Csync {
        Csync::create(&self.kubernetes.api, &self.namespace, name, spec)
    }
}
