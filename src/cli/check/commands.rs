//! The commands that mend copies. Each fails if its object has changed since it was read.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::{
    kubernetes::mending_patch,
    model::{Kind, Place, Write},
    support::text::shell_word,
};

/// One for each object with a stale copy, the operator's status first: a second patch of an object
/// would fail on the version that the first has moved. `kubectl` is that word with its flags.
pub fn mend(writes: &[Write], kubectl: &str) -> Vec<String> {
    let mut by_object = BTreeMap::<Place, Vec<&Write>>::new();
    for write in writes {
        by_object.entry(Place { key: None, ..write.place.clone() }).or_default().push(write);
    }
    let command = |(object, writes): (Place, Vec<&Write>)| {
        let version = writes.first()?.over.as_ref()?.version.as_str();
        let [namespace, name] = [&object.namespace, &object.name].map(|word| shell_word(word));
        let on =
            |verb| format!("{kubectl} -n {namespace} {verb} {} {name}", object.kind.kubectl_name());
        let status = if object.kind == Kind::Cluster { " --subresource status" } else { "" };
        let patch = format!("{}{status} --type merge", on("patch"));
        Some(if writes.iter().any(|write| is_among_settings(write)) {
            let template = splicing_template(object.kind, version, &writes);
            let get = on("get");
            format!(
                "{get} -o go-template={} | {patch} --patch-file /dev/stdin",
                shell_word(&template)
            )
        } else {
            format!("{patch} -p {}", shell_word(&whole_patch(version, &writes).to_string()))
        })
    };
    by_object.into_iter().filter_map(command).collect()
}

fn whole_patch(version: &str, writes: &[&Write]) -> Json {
    let mut patch = Json::Null;
    for &write in writes {
        // With the old value, the patch would quote it in `hallsync.dev/replaced`.
        let next = mending_patch(&Write { replaces: None, ..write.clone() });
        let earlier = std::mem::replace(&mut patch, next);
        for (key, value) in earlier["data"].as_object().into_iter().flatten() {
            patch["data"][key] = value.clone();
        }
    }
    patch["metadata"]["resourceVersion"] = version.into();
    patch
}

/// What a write keeps before its span and after it.
fn kept(write: &Write) -> Option<(&str, &str)> {
    let (old, span) = (write.old_text()?, write.replaces.as_deref()?);
    let mut splits = old.match_indices(span).map(|(at, _)| (&old[..at], &old[at + span.len()..]));
    splits.find(|(before, after)| {
        write.text.strip_prefix(before).is_some_and(|rest| rest.ends_with(after))
    })
}

fn is_among_settings(write: &Write) -> bool {
    kept(write)
        .is_some_and(|(before, after)| [before, after].concat().contains(char::is_alphanumeric))
}

/// The rest of a file may hold a password, and a command ends up in logs and tickets. So kubectl
/// makes this patch out of the value as it stands.
fn splicing_template(kind: Kind, version: &str, writes: &[&Write]) -> String {
    let (field, decode) =
        if kind == Kind::Secret { ("stringData", " | base64decode") } else { ("data", "") };
    let value = |write: &&Write| {
        let key = json!(write.place.key);
        let Some(((before, after), old)) = kept(write).zip(write.old_text()) else {
            return format!("{key}:{}", json!(write.text));
        };
        let new = json!(write.text[before.len()..write.text.len() - after.len()]);
        let (start, end) = (before.len(), old.len() - after.len());
        format!(
            "{key}:{{{{$v := index .data {key}{decode}}}}}\
             {{{{print (slice $v 0 {start}) {new} (slice $v {end}) | printf \"%q\"}}}}"
        )
    };
    let values: Vec<_> = writes.iter().map(value).collect();
    let version = json!(version);
    format!(
        r#"{{"metadata":{{"resourceVersion":{version}}},"{field}":{{ {} }} }}"#,
        values.join(",")
    )
}
