//! A pod's spec: which ConfigMaps and Secrets its containers take, and how.

use std::{collections::BTreeSet, path::Path};

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, KeyToPath, VolumeProjection};
use serde::Deserialize;

use crate::{
    api::Delivery,
    model::{Kind, Use},
    support::clock::Timestamp,
};

const MAX_USES: usize = 512;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub host_network: bool,
    volumes: Vec<Volume>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Volume {
    name: String,
    config_map: Option<Source>,
    secret: Option<Source>,
    projected: Option<Projected>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Source {
    #[serde(alias = "secretName")]
    name: String,
    items: Option<Vec<KeyToPath>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Projected {
    sources: Option<Vec<VolumeProjection>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    name: String,
    /// `Always` makes an init container a sidecar, which runs as long as any other.
    restart_policy: String,
    command: Vec<String>,
    args: Vec<String>,
    volume_mounts: Vec<VolumeMount>,
    env: Vec<EnvVar>,
    env_from: Vec<EnvFromSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VolumeMount {
    name: String,
    #[serde(rename = "mountPath")]
    path: String,
    sub_path: String,
    sub_path_expr: String,
}

/// Text that is written out in a pod's spec: a variable, or a container's `command` or `args`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    pub container: String,
    pub is_variable: bool,
    /// The variable's name, or the field's.
    pub name: String,
    pub value: String,
}

impl Container {
    fn settings(&self) -> impl Iterator<Item = Setting> {
        let setting = |is_variable, name: &str, value| Setting {
            container: self.name.clone(),
            is_variable,
            name: name.to_owned(),
            value,
        };
        let variables =
            self.env.iter().filter_map(move |it| Some(setting(true, &it.name, it.value.clone()?)));
        // Join the words into one text, so that a flag repeated for each member reads as a list.
        // The field's name comes first, so that a leading connection string is not taken for a
        // cluster file.
        let fields = [("command", &self.command), ("args", &self.args)].into_iter();
        let fields = fields.filter(|(_, words)| !words.is_empty());
        variables.chain(
            fields.map(move |(name, words)| {
                setting(false, name, format!("{name} {}", words.join("\n")))
            }),
        )
    }
}

impl PodSpec {
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.containers.iter().chain(&self.init_containers).flat_map(Container::settings)
    }

    /// The key of a ConfigMap or Secret that is mounted at `path`. `None` if there is none, or if
    /// two containers have different ones there.
    pub fn source_of(&self, path: &Path) -> Option<Use> {
        let mut found = BTreeSet::new();
        let containers = self.containers.iter().chain(&self.init_containers);
        for mount in containers.flat_map(|container| &container.volume_mounts) {
            let Ok(rest) = path.strip_prefix(&mount.path) else { continue };
            let in_volume = Path::new(&mount.sub_path).join(rest);
            let volume = self.volumes.iter().find(|volume| volume.name == mount.name);
            for (kind, name, items) in volume.into_iter().flat_map(Volume::sources) {
                let key = match items.filter(|items| !items.is_empty()) {
                    Some(items) => {
                        items.iter().find(|it| Path::new(&it.path) == in_volume).map(|it| &*it.key)
                    }
                    None => in_volume.file_name().and_then(|name| name.to_str()),
                };
                let delivery =
                    if mount.sub_path.is_empty() { Delivery::Volume } else { Delivery::SubPath };
                found.extend(key.map(|key| Use {
                    kind,
                    name: name.into(),
                    key: Some(key.into()),
                    delivery,
                    taken_at: None,
                }));
            }
        }
        found.pop_first().filter(|_| found.is_empty())
    }

    /// `started_at` says when the container of a name last started.
    pub fn uses(&self, started_at: impl Fn(&str) -> Option<Timestamp>) -> Box<[Use]> {
        let mut uses = BTreeSet::new();
        let lasting = self.containers.iter().map(|it| (it, false));
        let initial = self.init_containers.iter().map(|it| (it, it.restart_policy != "Always"));
        for (container, runs_once) in lasting.chain(initial) {
            let started_at = started_at(&container.name);
            let mut add = |kind, name: &str, key: Option<&str>, delivery| {
                let delivery = if runs_once { Delivery::InitContainer } else { delivery };
                let taken_at = started_at.filter(|_| delivery != Delivery::Volume);
                uses.insert(Use {
                    kind,
                    name: name.into(),
                    key: key.map(Into::into),
                    delivery,
                    taken_at,
                });
            };
            for mount in &container.volume_mounts {
                let volume = self.volumes.iter().find(|volume| volume.name == mount.name);
                for (kind, name, items) in volume.into_iter().flat_map(Volume::sources) {
                    let item = items.into_iter().flatten().find(|item| item.path == mount.sub_path);
                    match (mount.sub_path.as_str(), mount.sub_path_expr.as_str()) {
                        ("", "") => match items.filter(|items| !items.is_empty()) {
                            Some(items) => items.iter().for_each(|item| {
                                add(kind, name, Some(&item.key), Delivery::Volume);
                            }),
                            None => add(kind, name, None, Delivery::Volume),
                        },
                        ("", _) => add(kind, name, None, Delivery::SubPath),
                        (path, _) => add(
                            kind,
                            name,
                            Some(item.map_or(path, |item| &item.key)),
                            Delivery::SubPath,
                        ),
                    }
                }
            }
            for from in container.env.iter().filter_map(|variable| variable.value_from.as_ref()) {
                if let Some(from) = &from.config_map_key_ref {
                    add(Kind::ConfigMap, &from.name, Some(&from.key), Delivery::Environment);
                }
                if let Some(from) = &from.secret_key_ref {
                    add(Kind::Secret, &from.name, Some(&from.key), Delivery::Environment);
                }
            }
            for from in &container.env_from {
                if let Some(from) = &from.config_map_ref {
                    add(Kind::ConfigMap, &from.name, None, Delivery::Environment);
                }
                if let Some(from) = &from.secret_ref {
                    add(Kind::Secret, &from.name, None, Delivery::Environment);
                }
            }
        }
        // A pod may take hundreds of variables, which must not crowd out its mounts.
        let mut uses = Vec::from_iter(uses);
        uses.sort_by_key(|used| used.delivery == Delivery::Environment);
        uses.into_iter().take(MAX_USES).collect()
    }
}

impl Volume {
    fn sources(&self) -> impl Iterator<Item = (Kind, &str, Option<&Vec<KeyToPath>>)> {
        let direct = [(Kind::ConfigMap, &self.config_map), (Kind::Secret, &self.secret)];
        let direct = direct.into_iter().filter_map(|(kind, source)| {
            source.as_ref().map(|source| (kind, source.name.as_str(), source.items.as_ref()))
        });
        let projections =
            self.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        direct.chain(projections.filter_map(|projection| {
            match (&projection.config_map, &projection.secret) {
                (Some(source), _) => {
                    Some((Kind::ConfigMap, source.name.as_str(), source.items.as_ref()))
                }
                (None, Some(source)) => {
                    Some((Kind::Secret, source.name.as_str(), source.items.as_ref()))
                }
                (None, None) => None,
            }
        }))
    }
}
