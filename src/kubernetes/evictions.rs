//! Evicting a pod, and the Lease that records it.

use std::rc::Rc;

use serde_json::json;

use super::{
    client::{ApiServer, Collection},
    wire::{MetadataOnly, version_of},
};
use crate::{
    api::{annotation, annotation_of},
    model::{ApiError, Eviction, LeaseName, Read, WorkloadLease},
};

// These use the subscribers' queue, since a team's admission webhook may hang on them too.
impl ApiServer {
    pub async fn read_lease(&self, lease: &LeaseName) -> Read<WorkloadLease> {
        let api = self.for_subscribers();
        let found = api.at(Collection::LEASES, &*lease.namespace).get(&lease.name).await?;
        found.as_ref().map(workload_lease).transpose()
    }

    pub async fn record_eviction(
        &self,
        eviction: &Eviction,
    ) -> Result<Rc<WorkloadLease>, ApiError> {
        let (api, lease) = (self.for_subscribers(), LeaseName::from(eviction.pod.workload()));
        let leases = api.at(Collection::LEASES, &*lease.namespace);
        // With the pod's controller as its owner, the Lease goes when the workload does.
        let owners = eviction.pod.restart.iter().filter_map(|it| it.controller.as_ref().ok());
        let body = json!({"metadata": {
            "name": lease.name,
            "ownerReferences": owners.collect::<Vec<_>>(),
            "annotations": {annotation::LAST_EVICTION: json!(eviction.record).to_string()},
        }});
        workload_lease(&match &eviction.over {
            Some(version) => leases.patch(&lease.name, version, body).await?,
            None => leases.create(&body).await?,
        })
    }

    pub async fn evict(&self, Eviction { pod, record, .. }: &Eviction) -> Result<(), ApiError> {
        let body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": record.uid}},
        });
        let api = self.for_subscribers();
        let pods = api.at(Collection::PODS, &*pod.namespace);
        pods.create_under::<serde::de::IgnoredAny>(&pod.name, "eviction", &body).await.map(drop)
    }
}

fn workload_lease(object: &MetadataOnly) -> Result<Rc<WorkloadLease>, ApiError> {
    let record = annotation_of(&object.metadata, annotation::LAST_EVICTION);
    let record = record.and_then(|text| serde_json::from_str(text).ok());
    Ok(Rc::new(WorkloadLease { version: version_of(&object.metadata)?, record }))
}
