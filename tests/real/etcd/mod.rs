//! etcd's member lists get the same guarantees as FoundationDB's connection string.

mod check;
mod evidence;
mod health;
mod join;
mod lists;
mod partition;
mod pods;
pub mod security;
mod spellings;
mod strangers;
mod wrong_targets;

use std::net::{IpAddr, TcpListener};

use serde_json::{Value as Json, json};

use crate::{
    lab::{Controller, Csync, Kind, Lab, eventually, eventually_eq},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    [
        lists::tests(),
        evidence::tests(),
        health::tests(),
        security::tests(),
        spellings::tests(),
        strangers::tests(),
        wrong_targets::tests(),
        pods::tests(),
        check::tests(),
        join::tests(),
    ]
    .concat()
}

/// A ConnectionSync in hall `a` that keeps `Endpoints` in the key `list` of the ConfigMap `name`.
/// `more` replaces fields of the spec.
fn sync(lab: &Lab, name: &str, source: &Json, more: &Json) -> Csync {
    let targets = json!([target(name, "Endpoints")]);
    let mut spec = json!({
        "database": name, "hall": "a", "interval": "1s", "source": {"etcd": source}, "targets": targets,
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    lab.sync(name, &spec)
}

/// The simplest one: `main`, reached through `endpoints`.
fn sync_through(lab: &Lab, endpoints: &[String]) -> Csync {
    sync(lab, "main", &json!({"endpoints": endpoints}), &json!({}))
}

fn target(name: &str, format: &str) -> Json {
    let key = (format != "MemberMap").then_some("list");
    json!({"configMap": {"name": name, "key": key}, "format": format})
}

fn controller(lab: &Lab) -> Controller {
    let mut command = lab.controller_command("a");
    command.arg("--member-probe-period=1s");
    lab.start_controller(command)
}

fn put(lab: &Lab, name: &str, data: &Json) {
    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": name}, "data": data}));
}

fn data(lab: &Lab, name: &str) -> Json {
    lab.objects(Kind::ConfigMap).get(name)["data"].clone()
}

fn states(sync: &Csync) -> Vec<Json> {
    let status = sync.status();
    status["targets"].as_array().into_iter().flatten().map(|row| row["state"].clone()).collect()
}

/// Waits until the text of one field of the status contains `words`.
#[track_caller]
fn wait_for_words(sync: &Csync, field: &str, words: &str) {
    eventually_eq(&format!("status.{field}"), words, || {
        let text = sync.status()[field].to_string();
        if text.contains(words) { words.to_owned() } else { text }
    });
}

/// Waits until the member's row has these fields, and returns its message.
#[track_caller]
fn wait_for_member(sync: &Csync, id: &str, wanted: &Json) -> String {
    let mut message = String::new();
    eventually_eq(&format!("member {id}"), wanted, || {
        let members = sync.status()["members"].clone();
        let row = members.as_array().into_iter().flatten().find(|row| row["id"] == id);
        let row = row.cloned().unwrap_or_default();
        row["message"].as_str().unwrap_or_default().clone_into(&mut message);
        let agrees = wanted.as_object().unwrap().iter().all(|(key, value)| row[key] == *value);
        if agrees { wanted.clone() } else { row }
    });
    message
}

/// For the two loopback addresses that a site cannot have to itself.
fn free_port(ip: impl Into<IpAddr> + Copy) -> u16 {
    eventually("a free port", || TcpListener::bind((ip.into(), 0)).ok())
        .local_addr()
        .unwrap()
        .port()
}

fn has_ipv6() -> bool {
    TcpListener::bind("[::1]:0").is_ok()
}
