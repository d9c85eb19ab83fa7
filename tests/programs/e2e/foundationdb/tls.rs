//! The certificates of the database, its operator, its clients and hallsync.

use std::sync::LazyLock;

use serde_json::{Value as Json, json};

use crate::{lab::Authority, namespace::Namespace};

static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::generate);

/// Makes or replaces a Secret, with the keys that the operator's manual uses. It expires in `year`.
pub fn issue(namespace: &Namespace, secret: &str, year: i32) {
    let it = AUTHORITY.issue_until(secret, year);
    let data = json!({"cert.pem": it.certificate, "key.pem": it.key, "root.pem": it.ca});
    namespace.apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": data})]);
}

pub fn push(list: &mut Json, item: Json) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

/// Gives the container `name` of `pod` the Secret `fdb-tls`.
pub fn equip(pod: &mut Json, name: &str) {
    push(&mut pod["volumes"], json!({"name": "tls", "secret": {"secretName": "fdb-tls"}}));
    let container =
        pod["containers"].as_array_mut().unwrap().iter_mut().find(|it| it["name"] == name).unwrap();
    push(&mut container["volumeMounts"], json!({"name": "tls", "mountPath": "/tls"}));
    for (kind, file) in [("CERTIFICATE", "cert"), ("KEY", "key"), ("CA", "root")] {
        let variable =
            json!({"name": format!("FDB_TLS_{kind}_FILE"), "value": format!("/tls/{file}.pem")});
        push(&mut container["env"], variable);
    }
}
