//! Pods as they arrive, and in their slim form.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    rc::Rc,
};

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, KeyToPath, PodIP, VolumeProjection};
use serde::Deserialize;

use super::{
    client::{ApiServer, Collection},
    wire::{Lean, report_on},
};
use crate::{
    api::{Selector, StaleClient, annotation, annotation_of},
    model::{Delivery, Kind, Pod, Use},
    support::{clock::Tick, text::printable},
};

const MAX_USES: usize = 64;

pub type PodObject = Lean<PodSpec, PodStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    host_network: bool,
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
    volume_mounts: Vec<Mount>,
    env: Vec<EnvVar>,
    env_from: Vec<EnvFromSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Mount {
    name: String,
    sub_path: String,
    sub_path_expr: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct PodStatus {
    phase: Option<String>,
    #[serde(rename = "podIPs", default)]
    ips: Vec<PodIP>,
}

/// An environment variable whose value is written out in the pod's spec.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable {
    pub container: String,
    pub name: String,
    pub value: String,
}

impl PodObject {
    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        let all = self.spec.iter().flat_map(|it| it.containers.iter().chain(&it.init_containers));
        all.flat_map(|container| {
            container.env.iter().filter_map(|variable| {
                let (name, value) = (variable.name.clone(), variable.value.clone()?);
                Some(Variable { container: container.name.clone(), name, value })
            })
        })
    }

    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.matches(self.metadata.labels.as_ref().unwrap_or(&BTreeMap::new()))
    }

    fn is_over(&self) -> bool {
        let phase = self.status.as_ref().and_then(|status| status.phase.as_deref());
        self.metadata.deletion_timestamp.is_some() || matches!(phase, Some("Succeeded" | "Failed"))
    }

    /// `None` for a pod that has finished or is being deleted.
    pub fn slim(&self, namespace: &Rc<str>) -> Option<Pod> {
        let short =
            |key| annotation_of(&self.metadata, key).map(|text| printable(text, 1024).into());
        (!self.is_over()).then(|| Pod {
            namespace: namespace.clone(),
            name: self.metadata.name.as_deref().unwrap_or_default().into(),
            addresses: self.addresses(),
            report: report_on(&self.metadata),
            reported_at: Tick::ZERO,
            file_changed: short(annotation::UPSTREAM_FILE_CHANGE),
            applied: short(annotation::UPSTREAM_APPLIED),
            allow_from: short(annotation::ALLOW_FROM),
            uses: self.spec.as_ref().map(PodSpec::uses).unwrap_or_default(),
        })
    }

    fn addresses(&self) -> Box<[IpAddr]> {
        let own = self.status.iter().flat_map(|status| &status.ips).map(|it| &*it.ip);
        let all = self.service_ip().map_or_else(|| own.take(2).collect(), |ip| vec![ip]);
        all.into_iter().filter_map(|ip| ip.parse().ok()).collect()
    }

    pub fn service_ip(&self) -> Option<&str> {
        annotation_of(&self.metadata, annotation::UPSTREAM_PUBLIC_IP).filter(|ip| !ip.is_empty())
    }

    /// The workload rather than its ReplicaSet, whose name changes with each rollout.
    pub fn owner(&self) -> Option<String> {
        let owner = self.metadata.owner_references.as_ref()?.first()?;
        let hash = self.metadata.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
        let deployment =
            hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
        let owner = match deployment {
            Some(name) if owner.kind == "ReplicaSet" => format!("Deployment/{name}"),
            _ => format!("{}/{}", owner.kind, owner.name),
        };
        Some(printable(&owner, 300))
    }
}

impl PodSpec {
    fn uses(&self) -> Box<[Use]> {
        let mut uses = BTreeSet::new();
        let mut add = |kind, name: &str, key: Option<&str>, delivery| {
            uses.insert(Use { kind, name: name.into(), key: key.map(Into::into), delivery });
        };
        for container in self.containers.iter().chain(&self.init_containers) {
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

impl ApiServer {
    /// Names the pod behind a client's address, looking in `namespaces` (`None` is all of them) as
    /// far as rights allow. With a `home`, a pod elsewhere must consent to being seen from there.
    pub async fn identify_client(
        &self,
        address: &str,
        namespaces: &[Option<&str>],
        home: Option<&str>,
    ) -> StaleClient {
        let mut client = StaleClient { address: printable(address, 100), pod: None, owner: None };
        let socket = address.strip_suffix(":tls").unwrap_or(address);
        let host = socket.rsplit_once(':').map_or(socket, |(host, _)| host);
        let Ok(ip) = host.trim_matches(['[', ']']).parse::<IpAddr>() else { return client };
        let is_visible = |pod: &&PodObject| {
            let allow_from = annotation_of(&pod.metadata, annotation::ALLOW_FROM);
            let consents = |home| {
                pod.metadata.namespace.as_deref() == Some(home)
                    || annotation::allows(allow_from, home)
            };
            // Pods on the host's network share one address, and a finished pod's is reused.
            !pod.is_over()
                && pod.spec.as_ref().is_none_or(|spec| !spec.host_network)
                && home.is_none_or(consents)
        };
        for &namespace in namespaces {
            let listed = self
                .at(Collection::PODS, namespace)
                .list(Some(&format!("status.podIP={ip}")))
                .await;
            let pods: Vec<PodObject> = listed.ok().flatten().unwrap_or_default();
            if let Some(pod) = pods.iter().find(is_visible) {
                let names = pod.metadata.namespace.as_ref().zip(pod.metadata.name.as_ref());
                client.pod = names.map(|(namespace, name)| format!("{namespace}/{name}"));
                client.owner = pod.owner();
                break;
            }
        }
        client
    }
}
