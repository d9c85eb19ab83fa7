//! Live reads and conditional writes of the copies, and of hallsync's own status.

use std::{collections::BTreeMap, rc::Rc};

use chrono::{SecondsFormat, Utc};
use k8s_openapi::ByteString;
use serde_json::{Map, Value as Json, json};

use super::{
    client::{ApiServer, Collection},
    wire::{DataObject, FullCluster, MetadataOnly, SyncObject, version_of},
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, FIELD_MANAGER, annotation, name_of, namespace_of},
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

    pub async fn cluster_exists(&self, place: &Place) -> Result<bool, ApiError> {
        let clusters = self.at(Collection::CLUSTERS, &*place.namespace);
        Ok(clusters.get::<MetadataOnly>(&place.name).await?.is_some())
    }

    pub async fn read_data_object(&self, place: &Place) -> Result<Option<DataObject>, ApiError> {
        self.at(Collection::of(place.kind), &*place.namespace).get(&place.name).await
    }

    pub async fn read_entry(&self, place: &Place) -> Read<Entry> {
        self.read_data_object(place)
            .await?
            .map(|object| object.entry(place.kind, place.key.as_deref()).map(Rc::new))
            .transpose()
    }

    pub async fn read_secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<BTreeMap<String, Vec<u8>>, String> {
        match self.at(Collection::SECRETS, namespace).get::<DataObject>(name).await {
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
        self.write_data_object(write).await?.entry(place.kind, place.key.as_deref()).map(Rc::new)
    }

    pub async fn write_data_object(&self, write: &Write) -> Result<DataObject, ApiError> {
        let place = &write.place;
        let api = if write.is_for_subscriber { &self.for_subscribers() } else { self };
        let objects = api.at(Collection::of(place.kind), &*place.namespace);
        if write.is_release {
            let over = write.over.as_ref().ok_or(ApiError::Conflict)?;
            let operations = releasing_patch(over).ok_or(ApiError::Conflict)?;
            return objects.edit(&place.name, &over.version, operations).await;
        }
        let mut body = mending_patch(write);
        if let Some(over) = &write.over {
            // The API server records no owner on an object that has none yet, and makes one up at
            // its first server-side apply. That owner could not be released, so start the record.
            if over.is_untracked {
                body["metadata"]["managedFields"] = json!([{
                    "manager": FIELD_MANAGER, "operation": "Update", "apiVersion": "v1",
                    "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {".": {}}},
                }]);
            }
            objects.patch(&place.name, &over.version, body).await
        } else {
            body["metadata"]["name"] = place.name.as_str().into();
            objects.create(&body).await
        }
    }

    /// Also says whether all of it was stored. The API server drops the fields that its CRD lacks.
    pub async fn write_status(
        &self,
        over: &ConnectionSync,
        status: &ConnectionSyncStatus,
    ) -> Result<(Rc<ConnectionSync>, bool), ApiError> {
        let patch = json!({"status": replacing(json!(over.status), json!(status))});
        let syncs = self.at(Collection::SYNCS, namespace_of(over)).status();
        let written: SyncObject =
            syncs.patch(name_of(over), &version_of(&over.metadata)?, patch).await?;
        let is_whole =
            written.status.as_ref().is_some_and(|stored| has_every_field(stored, &json!(status)));
        Ok((Rc::new(written.into()), is_whole))
    }
}

/// The merge patch for one write. The caller adds the resourceVersion that makes it conditional.
pub fn mending_patch(write: &Write) -> Json {
    let text: &str = &write.text;
    let mut patch = match (write.place.kind, &write.place.key) {
        (Kind::Cluster, _) => json!({"status": {"connectionString": text}}),
        (Kind::Secret, Some(key)) => json!({"data": {key: ByteString(text.into())}}),
        (_, Some(key)) => json!({"data": {key: text}}),
        // An etcd member map is the whole ConfigMap: every old key goes, and each member gets one.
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
        (annotation::ADOPTED, write.adopted()),
        (annotation::REPAIRS, write.repairs()),
        (annotation::KEPT_FOR, write.claims()),
    ] {
        if let Some(value) = value {
            patch["metadata"]["annotations"][name] = value.into();
        }
    }
    patch
}

/// The JSON patch that takes every key out of hallsync's entry in `managedFields`. The entry itself
/// stays: were it the last, the next server-side apply would make up an owner for every field.
fn releasing_patch(entry: &Entry) -> Option<Vec<Json>> {
    let path =
        format!("/metadata/managedFields/{}/fieldsV1/f:data", entry.our_managed_fields_index?);
    Some(vec![json!({"op": "add", "path": path, "value": {".": {}}})])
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

fn has_every_field(stored: &Json, sent: &Json) -> bool {
    match sent {
        Json::Object(fields) => {
            fields.iter().all(|(key, value)| has_every_field(&stored[key], value))
        }
        Json::Array(items) => {
            items.iter().enumerate().all(|(at, it)| has_every_field(&stored[at], it))
        }
        Json::Null => true,
        _ => !stored.is_null(),
    }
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
