//! `deploy/examples/etcd.yaml`: a `StatefulSet` whose members start by `hallsync etcd join`.

use serde_json::json;

use crate::{
    chart::Chart,
    etcd::Etcd,
    lab::{Csync, Kind, eventually_eq},
    namespace::Namespace,
};

const MEMBERS: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];

pub fn join_and_one_is_replaced(namespace: &Namespace) {
    let etcd = Etcd::found(namespace);
    etcd.ctl("founder", &["put", "greeting", "hello"]);
    Chart::current(namespace).install(&json!({}));
    namespace.apply(&namespace.example("etcd.yaml"));

    let add = |through: &str, member: &str| {
        let url = format!("--peer-urls={}", etcd.url(member, 2380));
        etcd.ctl(through, &["member", "add", member, &url]);
    };
    let recreate = |member: &str| {
        namespace.kubectl(&["delete", "pod", member]);
        namespace.wait_until_ready(member);
    };
    let wait_until_listed = |members: &[&str]| {
        let urls: Vec<String> = members.iter().map(|member| etcd.url(member, 2379)).collect();
        eventually_eq("the clients' list", &urls.join(","), || {
            namespace.objects(Kind::ConfigMap).get("store-clients")["data"]["endpoints"].take()
        });
        Csync::named(&namespace.api, &namespace.name, "store").wait_for("InSync");
    };

    for member in MEMBERS {
        add("founder", member);
        namespace.wait_until_ready(member);
    }
    etcd.ctl("etcd-0", &["member", "remove", &etcd.id_of("founder")]);
    namespace.kubectl(&["delete", "pod", "founder"]);
    wait_until_listed(&MEMBERS);

    // The replacement finds the data of the member that was removed on its volume.
    let removed = etcd.id_of("etcd-1");
    etcd.ctl("etcd-0", &["member", "remove", &removed]);
    wait_until_listed(&["etcd-0", "etcd-2"]);
    add("etcd-0", "etcd-1");
    recreate("etcd-1");
    wait_until_listed(&MEMBERS);
    assert_ne!(etcd.id_of("etcd-1"), removed);
    assert_eq!(etcd.ctl("etcd-1", &["get", "greeting", "--print-value-only"]), "hello\n");

    // A pod that only restarts, at another address, is still the same member.
    let restarted = etcd.id_of("etcd-2");
    recreate("etcd-2");
    assert_eq!(etcd.id_of("etcd-2"), restarted);
    print!("(etcd {}) ", etcd.version_of("etcd-2"));
}
