//! Either real database, for what runs on whichever the machine has.

use std::path::PathBuf;

use serde_json::{Value as Json, json};

use super::{Csync, Etcd, Flavour, FoundationDb, Hall, Kind, Lab};

pub enum Database {
    FoundationDb(FoundationDb),
    Etcd(Etcd),
}

impl Database {
    /// FoundationDB where the lab's flavour is a real one, and etcd otherwise. Never the stand-in.
    pub fn start(lab: &Lab) -> Self {
        match lab.flavour {
            Flavour::StandIn => Self::Etcd(lab.etcd(3)),
            Flavour::Fdbcli | Flavour::Library => Self::FoundationDb(lab.foundationdb()),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::FoundationDb(_) => "FoundationDB",
            Self::Etcd(_) => "etcd",
        }
    }

    pub fn string(&self) -> String {
        match self {
            Self::FoundationDb(database) => database.string(),
            Self::Etcd(etcd) => etcd.endpoints(),
        }
    }

    /// Makes one new generation, unlike any before it. etcd's first member always stays.
    pub fn change(&mut self) -> String {
        match self {
            Self::FoundationDb(database) => drop(database.move_coordinators()),
            Self::Etcd(etcd) if etcd.members.len() > 3 => drop(etcd.remove_member(1)),
            Self::Etcd(etcd) => etcd.add_member(),
        }
        self.string()
    }

    pub fn wait_for_full_recovery(&self) {
        if let Self::FoundationDb(database) = self {
            database.wait_for_full_recovery();
        }
    }

    /// The ConnectionSync `mydb-<name>` and its copies, which hold `string`.
    pub fn add_hall(&self, lab: &Lab, name: &str, string: &str, more: &Json) -> Copies {
        let Self::Etcd(etcd) = self else { return Copies::Operators(lab.hall(name, string, more)) };
        let config_map = format!("mydb-{name}-endpoints");
        let config_maps = lab.objects(Kind::ConfigMap);
        config_maps
            .create(&json!({"metadata": {"name": config_map}, "data": {"endpoints": string}}));
        let mut spec = json!({
            "database": "mydb",
            "hall": name,
            "interval": "1s",
            "source": {"etcd": {"endpoints": [etcd.members[0].client_url()]}},
            "targets": [{"configMap": {"name": config_map, "key": "endpoints"}}],
            "pods": [{"selector": {"matchLabels": Self::pod_labels(name)}}],
        });
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Copies::Listed { sync: lab.sync(&format!("mydb-{name}"), &spec), config_maps, config_map }
    }

    pub fn pod_labels(hall: &str) -> Json {
        json!({"foundationdb.org/fdb-cluster-name": format!("mydb-{hall}")})
    }

    /// A file that the database itself keeps current. etcd has none.
    pub fn live_file(&self, hall: &str) -> Option<PathBuf> {
        match self {
            Self::FoundationDb(database) => Some(database.cluster_file(hall)),
            Self::Etcd(_) => None,
        }
    }
}

/// One hall's copies of either kind of string.
pub enum Copies {
    Operators(Hall),
    Listed { sync: Csync, config_maps: super::Objects, config_map: String },
}

impl Copies {
    pub fn sync(&self) -> &Csync {
        match self {
            Self::Operators(Hall { sync, .. }) | Self::Listed { sync, .. } => sync,
        }
    }

    pub fn held(&self) -> Vec<String> {
        match self {
            Self::Operators(hall) => hall.copies().into(),
            Self::Listed { config_maps, config_map, .. } => {
                vec![config_maps.get(config_map)["data"]["endpoints"].as_str().unwrap().to_owned()]
            }
        }
    }

    /// As the operator that changed the database does.
    pub fn set(&self, string: &str) {
        match self {
            Self::Operators(hall) => hall.set_copies(string),
            Self::Listed { config_maps, config_map, .. } => {
                config_maps.patch(config_map, &json!({"data": {"endpoints": string}}));
            }
        }
    }
}
