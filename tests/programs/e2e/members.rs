//! `deploy/examples/etcd.yaml`: a `StatefulSet` whose members start by `hallsync etcd join`.

use serde_json::json;

use crate::{
    chart::Chart,
    etcd::{Etcd, MEMBERS},
    namespace::Namespace,
};

pub fn join_and_one_is_replaced(namespace: &Namespace) {
    let etcd = Etcd::found(namespace);
    etcd.enable_authentication();
    etcd.ctl("founder", &["put", "greeting", "hello"]);
    Chart::current(namespace).install(&json!({}));
    etcd.grow(&namespace.example("etcd.yaml"));
    let recreate = |member: &str| {
        namespace.kubectl(&["delete", "pod", member]);
        namespace.wait_until_ready(member);
    };

    // The replacement finds the data of the member that was removed on its volume.
    let removed = etcd.id_of("etcd-1");
    etcd.ctl("etcd-0", &["member", "remove", &removed]);
    etcd.wait_until_listed(&["etcd-0", "etcd-2"]);
    etcd.add_member("etcd-0", "etcd-1");
    recreate("etcd-1");
    etcd.wait_until_listed(&MEMBERS);
    assert_ne!(etcd.id_of("etcd-1"), removed);
    assert_eq!(etcd.ctl("etcd-1", &["get", "greeting", "--print-value-only"]), "hello\n");

    // A pod that only restarts, at another address, is still the same member.
    let restarted = etcd.id_of("etcd-2");
    recreate("etcd-2");
    assert_eq!(etcd.id_of("etcd-2"), restarted);
    print!("(etcd {}, with authentication) ", etcd.version_of("etcd-2"));
}
