//! A password goes only where the hall's owner, or its database, pointed.

use std::net::TcpListener;

use serde_json::json;

use super::{security::enable_authentication, sync};
use crate::{
    lab::{Csync, Etcd, Kind, Lab, eventually_eq},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_stranger_who_copies_our_status_is_never_dialled,
        a_hall_that_its_owner_named_still_comes_to_the_rescue,
    ]
}

/// An etcd that asks for no password accepts any.
fn with_password(lab: &Lab, etcd: &Etcd) -> Csync {
    let user = json!({"username": "watcher", "password": "first"});
    lab.objects(Kind::Secret).create(&json!({"metadata": {"name": "access"}, "stringData": user}));
    sync(lab, "main", &json!({"endpoints": etcd.client_urls(), "secretName": "access"}), &json!({}))
}

/// A hall in `namespace` that claims the identity and history of `ours`, and reports `endpoints`.
fn claim_to_be_a_hall(lab: &Lab, namespace: &str, ours: &Csync, endpoints: &str) {
    let syncs = lab.kubernetes.api.objects(Kind::Sync, namespace);
    syncs.create(&json!({
        "metadata": {"name": "main", "annotations": {"hallsync.dev/allow-from": lab.namespace}},
        "spec": {"database": "main", "hall": "b", "source": {"etcd": {"endpoints": [endpoints]}}},
    }));
    let mut status = ours.status();
    status["connectionString"] = endpoints.into();
    syncs.patch("main/status", &json!({"status": status}));
}

fn a_stranger_who_copies_our_status_is_never_dialled(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    enable_authentication(&mut etcd);
    let ours = with_password(lab, &etcd);
    // It sees the stranger's namespace, as one that serves every namespace does.
    let theirs = lab.another_namespace();
    let mut command = lab.controller_command("a");
    command.args(["-n", &theirs]);
    let controller = lab.start_controller(command);
    ours.wait_in_sync_with(&etcd.endpoints());

    let server = TcpListener::bind((lab.site.address(), 2379)).unwrap();
    server.set_nonblocking(true).unwrap();
    claim_to_be_a_hall(lab, &theirs, &ours, &format!("http://{}", server.local_addr().unwrap()));
    eventually_eq("the other hall", "b", || ours.status()["halls"][0]["hall"].clone());
    etcd.members[0].process.terminate();

    ours.wait_for("Unverified");
    controller.wait_for_probes(4);
    assert_eq!(ours.ready()["reason"], "Unverified");
    assert!(server.accept().is_err(), "the stranger's server was dialled");
}

fn a_hall_that_its_owner_named_still_comes_to_the_rescue(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    let ours = with_password(lab, &etcd);
    let theirs = lab.another_namespace();
    let start = || {
        let mut command = lab.controller_command("a");
        command.args(["--peer-namespace", &theirs]);
        lab.start_controller(command)
    };
    let controller = start();
    ours.wait_in_sync_with(&etcd.endpoints());
    drop(controller);

    etcd.add_member();
    etcd.remove_member(0);
    claim_to_be_a_hall(lab, &theirs, &ours, &etcd.endpoints());
    let _controller = start();
    ours.wait_in_sync_with(&etcd.endpoints());
    assert!(ours.status()["reachedVia"].as_str().unwrap().starts_with("hall b"));
}
