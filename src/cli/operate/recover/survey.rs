//! Where one hall's database pods are now.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::api::core::v1::Service;

use super::plan::HallPods;
use crate::{
    api::namespace_of,
    cli::operate::halls::Hall,
    kubernetes::{Collection, PodObject},
    model::{ApiError, Kind, Place},
    value::Format,
};

pub struct Survey<'a> {
    pub hall: &'a Hall<'a>,
    operators: Option<String>,
    /// By the pod's name. One that has not started has none.
    pub addresses: BTreeMap<String, Vec<IpAddr>>,
    /// The pods that still announce the address of a Service that has been made anew.
    pub outdated: Vec<String>,
}

impl<'a> Survey<'a> {
    pub async fn take(hall: &'a Hall<'a>) -> Result<Self, ApiError> {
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
        let mut survey = Self { hall, operators, addresses: BTreeMap::new(), outdated: Vec::new() };
        for object in pods {
            let Some(pod) = object.slim(&namespace.into()) else {
                survey.addresses.extend(object.metadata.name.map(|name| (name, Vec::new())));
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
                    survey.outdated.push(pod.name.to_string());
                }
            }
            survey.addresses.insert(pod.name.to_string(), addresses);
        }
        Ok(survey)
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
