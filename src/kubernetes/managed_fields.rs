//! What an object's `managedFields` say of who wrote a copy, and when.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;

use crate::{api::FIELD_MANAGER, support::clock::Timestamp};

pub fn timestamp(time: &Time) -> Option<Timestamp> {
    Timestamp::from_timestamp(time.0.as_second(), 0)
}

/// The manager that owns `section.key`, or else the last to have touched `section`.
pub fn writer_of(metadata: &ObjectMeta, section: &str, key: Option<&str>) -> Option<String> {
    let (section, key) = (format!("f:{section}"), key.map(|key| format!("f:{key}")));
    let candidates = metadata.managed_fields.iter().flatten().filter_map(|entry| {
        let fields = entry.fields_v1.as_ref()?.0.get(&section)?;
        let owns_key = key.as_ref().is_some_and(|key| fields.get(key).is_some());
        Some((owns_key, entry.time.as_ref(), entry.manager.as_ref()?))
    });
    candidates.max().map(|(_, _, manager)| manager.clone())
}

/// The index of hallsync's entry, if that owns any key of `data`. `.` stands for the map itself.
pub fn our_managed_fields_index(metadata: &ObjectMeta) -> Option<usize> {
    metadata.managed_fields.iter().flatten().position(|entry| {
        let keys = entry.fields_v1.as_ref().and_then(|fields| fields.0.get("f:data")?.as_object());
        entry.manager.as_deref() == Some(FIELD_MANAGER)
            && keys.is_some_and(|keys| keys.keys().any(|key| key != "."))
    })
}

/// A time after which `data.key` has not changed, or with no key, `data` as a whole.
///
/// Whoever changes a key becomes its only owner, and a manager's time is that of its last change of
/// any field. A key with no owner is one that hallsync wrote and then released.
pub fn written_at(metadata: &ObjectMeta, key: Option<&str>) -> Option<Timestamp> {
    let managers = metadata.managed_fields.iter().flatten().filter_map(|entry| {
        let keys = entry.fields_v1.as_ref()?.0.get("f:data")?;
        Some((entry.manager.as_deref()?, keys, timestamp(entry.time.as_ref()?)?))
    });
    let Some(key) = key.map(|key| format!("f:{key}")) else {
        return managers.map(|(.., at)| at).max();
    };
    let owners = managers.clone().filter(|(_, keys, _)| keys.get(&key).is_some());
    let ours =
        || managers.filter(|(manager, ..)| *manager == FIELD_MANAGER).map(|(.., at)| at).max();
    owners.map(|(.., at)| at).min().or_else(ours)
}
