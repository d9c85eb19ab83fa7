//! Live reads and conditional writes of the copies, and of hallsync's own status.

use std::{collections::BTreeMap, rc::Rc};

use chrono::{SecondsFormat, Utc};
use k8s_openapi::ByteString;
use serde_json::{Map, Value as Json, json};

use super::{
    client::{ApiServer, Collection},
    wire::{Bundle, FullCluster, MetadataOnly, SyncObject, version_of},
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, annotation, name_of, namespace_of},
    model::{ApiError, Cluster, Entry, Kind, Place, Read, Write},
};

impl ApiServer {
    pub async fn read_sync(&self, namespace: &str, name: &str) -> Read<ConnectionSync> {
        let object = self.at(Collection::SYNCS, namespace).get::<SyncObject>(name).await?;
        Ok(object.map(|object| Rc::new(object.into())))
    }

    pub async fn read_cluster(&self, place: &Place) -> Read<Cluster> {
        let object = self
            .at(Collection::CLUSTERS, &*place.namespace)
            .get::<FullCluster>(&place.name)
            .await?;
        object.map(|object| object.into_cluster().map(Rc::new)).transpose()
    }

    pub async fn read_bundle(&self, place: &Place) -> Result<Option<Bundle>, ApiError> {
        self.at(Collection::of(place.kind), &*place.namespace).get(&place.name).await
    }

    pub async fn read_entry(&self, place: &Place) -> Read<Entry> {
        self.read_bundle(place)
            .await?
            .map(|object| object.entry(place.kind, place.key.as_deref()).map(Rc::new))
            .transpose()
    }

    pub async fn read_secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<BTreeMap<String, Vec<u8>>, String> {
        match self.at(Collection::SECRETS, namespace).get::<Bundle>(name).await {
            Ok(Some(secret)) => Ok(secret.into_secret_data()),
            Ok(None) => Err(format!("the Secret {name} does not exist")),
            Err(error) => Err(format!("the Secret {name} cannot be read: {error}")),
        }
    }

    pub async fn write_cluster(&self, write: &Write) -> Result<Rc<Cluster>, ApiError> {
        let over = write.over.as_ref().ok_or(ApiError::Conflict)?;
        let clusters = self.at(Collection::CLUSTERS, &*write.place.namespace).status();
        let written: FullCluster =
            clusters.patch(&write.place.name, &over.version, mending_patch(write)).await?;
        written.into_cluster().map(Rc::new)
    }

    pub async fn write_entry(&self, write: &Write) -> Result<Rc<Entry>, ApiError> {
        let place = &write.place;
        self.write_bundle(write).await?.entry(place.kind, place.key.as_deref()).map(Rc::new)
    }

    pub async fn write_bundle(&self, write: &Write) -> Result<Bundle, ApiError> {
        let place = &write.place;
        if place.kind == Kind::ConfigMap && !write.wake_operator {
            self.refuse_an_operators_name(place).await?;
        }
        let objects = self.at(Collection::of(place.kind), &*place.namespace);
        let mut body = mending_patch(write);
        if let Some(over) = &write.over {
            objects.patch(&place.name, &over.version, body).await
        } else {
            body["metadata"]["name"] = place.name.as_str().into();
            objects.create(&body).await
        }
    }

    /// An operator's ConfigMap that does not exist yet has no owner to know it by.
    async fn refuse_an_operators_name(&self, place: &Place) -> Result<(), ApiError> {
        let Some(cluster) = place.name.strip_suffix("-config") else { return Ok(()) };
        match self.at(Collection::CLUSTERS, &*place.namespace).get::<MetadataOnly>(cluster).await {
            Ok(Some(_)) => Err(ApiError::Refused(format!(
                "it is the operator's own ConfigMap for fdb/{cluster}"
            ))),
            Ok(None) | Err(ApiError::Forbidden { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<Rc<ConnectionSync>, ApiError> {
        let patch = json!({"status": replacing(json!(over.status), json!(status))});
        let syncs = self.at(Collection::SYNCS, namespace_of(over)).status();
        let written: SyncObject =
            syncs.patch(name_of(over), &version_of(&over.metadata)?, patch).await?;
        Ok(Rc::new(written.into()))
    }
}

/// The merge patch for one write, without its condition.
pub fn mending_patch(write: &Write) -> Json {
    let text: &str = &write.text;
    let mut patch = match (write.place.kind, &write.place.key) {
        (Kind::Cluster, _) => json!({"status": {"connectionString": text}}),
        (Kind::Secret, Some(key)) => json!({"data": {key: ByteString(text.into())}}),
        (_, Some(key)) => json!({"data": {key: text}}),
        (_, None) => {
            let gone = write
                .over
                .iter()
                .flat_map(|entry| &entry.keys)
                .map(|key| (key.clone(), Json::Null));
            let members = text.split(',').filter_map(|pair| pair.split_once('='));
            json!({"data": gone.chain(members.map(|(id, ip)| (id.to_owned(), ip.into()))).collect::<Map<_, _>>()})
        }
    };
    let now = || Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    for (name, value) in [
        (annotation::REPAIRED_AT, write.wake_operator.then(now)),
        (annotation::REPLACED, write.replaced()),
        (annotation::KEPT_FOR, write.claims()),
    ] {
        if let Some(value) = value {
            patch["metadata"]["annotations"][name] = value.into();
        }
    }
    patch
}

/// The merge patch that turns `old` into `new`: `new`, with a null for each field that it dropped.
fn replacing(old: Json, mut new: Json) -> Json {
    if let (Json::Object(old), Json::Object(fields)) = (old, &mut new) {
        for (key, before) in old {
            let after = fields.remove(&key).map_or(Json::Null, |after| replacing(before, after));
            fields.insert(key, after);
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_patch_removes_what_the_new_status_dropped() {
        let old = json!({"a": 1, "pods": {"stale": 1, "list": [1]}});
        let new = json!({"b": 2, "pods": {"stale": 0}});
        assert_eq!(
            replacing(old, new),
            json!({"a": null, "b": 2, "pods": {"stale": 0, "list": null}})
        );
    }
}
