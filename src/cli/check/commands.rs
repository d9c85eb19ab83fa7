//! The commands that mend copies. Each fails if its object has changed since it was read.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::judged::JudgedKey;
use crate::{
    api::TargetState,
    kubernetes::mending_patch,
    model::{Kind, Place, Write},
    support::text::shell_word,
};

/// One command for each object with a stale copy. A second patch of the same object would fail,
/// because the first changes its resourceVersion. `kubectl` is the program's name with its flags.
pub fn mend<'a>(copies: impl IntoIterator<Item = &'a JudgedKey>, kubectl: &str) -> Vec<String> {
    let mut by_object = BTreeMap::<Place, Vec<_>>::new();
    for copy in copies.into_iter().filter(|copy| copy.judged.repair.is_some()) {
        by_object.entry(Place { key: None, ..copy.place.clone() }).or_default().push(copy);
    }
    by_object.values().filter_map(|keys| command(keys, false, kubectl)).collect()
}

/// The commands that mend the operator's copies. The status comes first, because the operator
/// rebuilds its ConfigMap from it. The ConfigMap is then patched even if its value is right,
/// because only a change to its annotation wakes the operator.
pub fn mend_operators(copies: &[JudgedKey], kubectl: &str) -> Vec<String> {
    let is_stale = |copy: &JudgedKey| copy.judged.repair.is_some();
    let is_status_stale = copies.first().is_some_and(is_stale);
    let wakes = |copy: &JudgedKey| {
        is_status_stale
            && copy.judged.row.state == TargetState::InSync
            && copy.entry.as_ref().is_some_and(|entry| !entry.immutable)
    };
    let due = copies.iter().filter(|copy| is_stale(copy) || wakes(copy));
    due.filter_map(|copy| command(&[copy], !copy.is_operators_status(), kubectl)).collect()
}

/// `keys` are all in one object.
fn command(keys: &[&JudgedKey], wake_operator: bool, kubectl: &str) -> Option<String> {
    let JudgedKey { place, entry, .. } = keys.first()?;
    let version = entry.as_ref()?.version.as_str();
    let [namespace, name] = [&place.namespace, &place.name].map(|word| shell_word(word));
    let on = |verb| format!("{kubectl} -n {namespace} {verb} {} {name}", place.kind.kubectl_name());
    let status = if place.kind == Kind::Cluster { " --subresource status" } else { "" };
    let patch = format!("{}{status} --type merge", on("patch"));
    Some(if keys.iter().any(|key| is_among_settings(key)) {
        let template = splicing_template(place.kind, version, keys);
        let template = shell_word(&template);
        format!("{} -o go-template={template} | {patch} --patch-file /dev/stdin", on("get"))
    } else {
        let whole = whole_patch(version, keys, wake_operator);
        format!("{patch} -p {}", shell_word(&whole.to_string()))
    })
}

fn new_text(key: &JudgedKey) -> &str {
    key.judged.repair.as_ref().map_or(key.text(), |repair| &repair.text)
}

fn whole_patch(version: &str, keys: &[&JudgedKey], wake_operator: bool) -> Json {
    let mut patch = Json::Null;
    for key in keys {
        let write = Write::new(key.place.clone(), key.entry.clone(), new_text(key).into());
        // Clear `replaces`, or the printed patch would quote the old value in
        // `hallsync.dev/replaced`.
        let next = mending_patch(&Write { replaces: None, wake_operator, ..write });
        let earlier = std::mem::replace(&mut patch, next);
        for (key, value) in earlier["data"].as_object().into_iter().flatten() {
            patch["data"][key] = value.clone();
        }
    }
    patch["metadata"]["resourceVersion"] = version.into();
    patch
}

/// Whether the value holds other text beside the parts that the repair replaces.
fn is_among_settings(key: &JudgedKey) -> bool {
    key.judged.repair.as_ref().is_some_and(|repair| {
        let is_edited = |at: usize| repair.edits.iter().any(|edit| edit.range.contains(&at));
        key.text().char_indices().any(|(at, letter)| letter.is_alphanumeric() && !is_edited(at))
    })
}

/// A Go template with which kubectl builds the patch from the object's current value. The command
/// then need not quote the rest of the file, which may hold a password and would end up in logs.
fn splicing_template(kind: Kind, version: &str, keys: &[&JudgedKey]) -> String {
    let (field, decode) =
        if kind == Kind::Secret { ("stringData", " | base64decode") } else { ("data", "") };
    let value = |copy: &&JudgedKey| {
        let key = json!(copy.place.key);
        let Some(repair) = copy.judged.repair.as_ref().filter(|_| is_among_settings(copy)) else {
            return format!("{key}:{}", json!(new_text(copy)));
        };
        let (mut pieces, mut done) = (Vec::new(), 0);
        for edit in &repair.edits {
            pieces.push(format!("(slice $v {done} {}) {}", edit.range.start, json!(edit.text)));
            done = edit.range.end;
        }
        format!(
            "{key}:{{{{$v := index .data {key}{decode}}}}}\
             {{{{print {} (slice $v {done}) | printf \"%q\"}}}}",
            pieces.join(" ")
        )
    };
    let values: Vec<_> = keys.iter().map(value).collect();
    let version = json!(version);
    format!(
        r#"{{"metadata":{{"resourceVersion":{version}}},"{field}":{{ {} }} }}"#,
        values.join(",")
    )
}
