//! Pods as the API server sends them, and their conversion to the model's smaller `Pod`.

use std::{collections::BTreeMap, net::IpAddr, rc::Rc};

use k8s_openapi::{api::core::v1::PodIP, apimachinery::pkg::apis::meta::v1::Time};
use serde::Deserialize;

use super::{
    client::{ApiServer, Collection},
    managed_fields::timestamp,
    pod_spec::{PodSpec, Setting},
    reports::reports_on,
    wire::Trimmed,
};
use crate::{
    api::{RESTART_LABEL, Selector, StaleClient, WHEN_NEEDED, annotation, annotation_of},
    model::{Pod, PodController, RestartRequest},
    support::{clock::Timestamp, text::printable},
};

/// The operator puts this on every pod of a database, whatever other labels it is told to use.
const PROCESS_CLASS_LABEL: &str = "foundationdb.org/fdb-process-class";

pub type PodObject = Trimmed<PodSpec, PodStatusFields>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodStatusFields {
    phase: Option<String>,
    #[serde(rename = "podIPs")]
    ips: Vec<PodIP>,
    start_time: Option<Time>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ContainerState {
    running: Option<Run>,
    terminated: Option<Run>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    started_at: Option<Time>,
}

impl PodStatusFields {
    /// `None` for a container that is not running, and so will take a fresh value. An init container
    /// that has ended counts, since what it wrote is still in use.
    fn started_at(&self, container: &str) -> Option<Timestamp> {
        let is_it = |status: &&ContainerStatus| status.name == container;
        let time = match (
            self.container_statuses.iter().find(is_it),
            self.init_container_statuses.iter().find(is_it),
        ) {
            (Some(ContainerStatus { state, .. }), _) => &state.running.as_ref()?.started_at,
            (_, Some(ContainerStatus { state, .. })) => {
                &state.running.as_ref().or(state.terminated.as_ref())?.started_at
            }
            // The kubelet may leave out an init container whose remains it has cleaned up.
            _ if self.phase.as_deref() == Some("Running") => &self.start_time,
            _ => return None,
        };
        timestamp(time.as_ref()?)
    }
}

impl PodObject {
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.spec.iter().flat_map(PodSpec::settings)
    }

    /// Whether the kubelet reports that this container is not running.
    pub fn has_stopped(&self, container: &str) -> bool {
        let mut all = self.status.iter().flat_map(|status| &status.container_statuses);
        all.any(|it| it.name == container && it.state.running.is_none())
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
        let started_at = |container: &str| self.status.as_ref()?.started_at(container);
        (!self.is_over()).then(|| Pod {
            namespace: namespace.clone(),
            name: self.metadata.name.as_deref().unwrap_or_default().into(),
            addresses: self.addresses(),
            is_on_host_network: self.spec.as_ref().is_some_and(|spec| spec.host_network),
            reports: reports_on(&self.metadata, |path| self.spec.as_ref()?.source_of(path)),
            file_changed: short(annotation::UPSTREAM_FILE_CHANGE),
            applied: short(annotation::UPSTREAM_APPLIED),
            allow_from: short(annotation::ALLOW_FROM),
            uses: self.spec.as_ref().map(|spec| spec.uses(started_at)).unwrap_or_default(),
            owner: self.owner().map(Into::into),
            restart: self.restart_request().map(Box::new),
        })
    }

    pub fn is_a_foundationdb_server(&self) -> bool {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.any(|owner| owner.kind == "FoundationDBCluster")
            || self.metadata.labels.iter().any(|labels| labels.contains_key(PROCESS_CLASS_LABEL))
    }

    fn restart_request(&self) -> Option<RestartRequest> {
        let labels = self.metadata.labels.as_ref()?;
        let wish = labels.get(RESTART_LABEL)?;
        let mut owners = self.metadata.owner_references.iter().flatten();
        let controller = match owners.find(|owner| owner.controller == Some(true)) {
            _ if wish != WHEN_NEEDED => Err("the value of its label is not `when-needed`"),
            _ if self.is_a_foundationdb_server() => Err("it is a database's own pod"),
            None => Err("it has no controller that would replace it"),
            Some(owner) => match &*owner.kind {
                "Node" => Err("it is a static pod"),
                "Job" => Err("it is a Job's pod, and its work would be lost"),
                kind => Ok(PodController {
                    api_version: owner.api_version.as_str().into(),
                    kind: kind.into(),
                    name: owner.name.as_str().into(),
                    uid: owner.uid.as_str().into(),
                }),
            },
        };
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        Some(RestartRequest {
            uid: self.metadata.uid.as_deref()?.into(),
            created_at: timestamp(self.metadata.creation_timestamp.as_ref()?)?,
            is_ready: conditions.any(|it| it.r#type == "Ready" && it.status == "True"),
            controller,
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

    /// The pod's owner as kind/name. A ReplicaSet is shown as its Deployment, since its own name
    /// changes with each rollout.
    pub fn owner(&self) -> Option<String> {
        let owner = self
            .metadata
            .owner_references
            .as_ref()?
            .iter()
            .min_by_key(|it| it.controller != Some(true))?;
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
            // Skip pods on the host's network, which share an address, and finished pods, whose
            // address may have been reused.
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
