//! Where one hall's database pods are now.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::api::core::v1::Service;

use super::plan::HallPods;
use crate::{
    api::namespace_of,
    cli::operate::halls::ChosenHall,
    kubernetes::{Collection, PodObject},
    model::{ApiError, Kind, OPERATOR_KEY, Place},
    value::Format,
};

pub struct PodAddresses<'a> {
    pub hall: &'a ChosenHall<'a>,
    operators: Option<String>,
    config_maps: Vec<String>,
    /// Each pod's addresses, by its name. A pod whose server is not running has none.
    pub addresses: BTreeMap<String, Vec<IpAddr>>,
    /// The pods whose Service was recreated with a new address, and that still announce the old
    /// one.
    pub outdated: Vec<String>,
}

impl<'a> PodAddresses<'a> {
    pub async fn take(hall: &'a ChosenHall<'a>) -> Result<Self, ApiError> {
        let (api, namespace) = (&hall.site.api, namespace_of(&hall.sync));
        let name = hall.sync.spec.source.cluster().unwrap_or_default();
        let cluster = api.read_cluster(&Place::new(Kind::Cluster, namespace, name, None)).await?;
        let cluster =
            cluster.ok_or_else(|| ApiError::Failed(format!("fdb/{name} does not exist")))?;
        let mut pods =
            api.at(Collection::PODS, namespace).list::<PodObject>(None).await?.unwrap_or_default();
        pods.retain(|pod| pod.is_selected_by(&cluster.pods));

        let held = cluster.status.text.as_deref().and_then(|it| Format::ClusterFile.parse(it).ok());
        let operators = held.and_then(|parsed| parsed.value.generation);
        let mut hall_pods = Self {
            hall,
            operators,
            config_maps: cluster.config_maps.clone(),
            addresses: BTreeMap::new(),
            outdated: Vec::new(),
        };
        for object in pods {
            // No command could run in such a pod, and the plan would stop half way.
            let Some(pod) =
                object.slim(&namespace.into()).filter(|_| !object.has_stopped("foundationdb"))
            else {
                hall_pods.addresses.extend(object.metadata.name.map(|name| (name, Vec::new())));
                continue;
            };
            let mut addresses = pod.addresses.to_vec();
            if object.service_ip().is_some() {
                // The operator names each Service after its pod.
                let service =
                    api.at(Collection::SERVICES, namespace).get::<Service>(&pod.name).await?;
                let ip = service.and_then(|service| service.spec?.cluster_ip?.parse().ok());
                addresses = Vec::from_iter(ip);
                if ip.is_some_and(|ip| !pod.addresses.contains(&ip)) {
                    hall_pods.outdated.push(pod.name.to_string());
                }
            }
            hall_pods.addresses.insert(pod.name.to_string(), addresses);
        }
        Ok(hall_pods)
    }

    /// The operator's ConfigMap and the listed targets.
    pub fn copies(&self) -> impl Iterator<Item = Place> {
        let (sync, key) = (&self.hall.sync, Some(OPERATOR_KEY));
        let operators = self
            .config_maps
            .iter()
            .map(move |it| Place::new(Kind::ConfigMap, namespace_of(sync), it, key));
        operators.chain(Place::listed_by(sync))
    }

    pub fn pods(&self) -> Option<HallPods<'_>> {
        let addresses = self.addresses.iter().map(|(pod, ips)| (&**pod, &**ips)).collect();
        Some(HallPods {
            hall: self.hall.name(),
            operators: self.operators.clone(),
            status: self.hall.sync.status.as_ref()?,
            addresses,
        })
    }
}
