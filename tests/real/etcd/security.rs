//! TLS, client certificates and users.

use std::net::Ipv4Addr;

use serde_json::{Value as Json, json};

use super::{controller, free_port, sync, wait_for_member, wait_for_words};
use crate::{
    lab::{Authority, Csync, Etcd, Kind, Lab, etcd::file_flags, eventually_eq},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_client_certificate_works_with_authentication_on,
        a_rotated_certificate_is_picked_up_without_a_restart,
        a_password_survives_rotation_and_the_loss_of_its_token,
        a_wildcard_certificate_covers_any_members_name,
        a_password_is_not_sent_in_the_clear_beside_certificates,
    ]
}

/// One member that wants client certificates from `authority`.
pub fn secure_etcd(lab: &Lab, authority: &Authority) -> Etcd {
    secure_etcd_of(lab, authority, 1)
}

/// Its members are called `m1`, `m2` and so on.
pub fn secure_etcd_of(lab: &Lab, authority: &Authority, size: usize) -> Etcd {
    let mut plans = lab.etcd_plans(size);
    for (number, plan) in (1..).zip(&mut plans) {
        plan.name = format!("m{number}");
        plan.secure(&lab.site, &authority.issue("member", &[plan.ip.to_string()]));
    }
    let mut etcd = lab.found_etcd(&plans, size);
    let root = authority.issue("root", &[]);
    etcd.etcdctl_flags = file_flags(["cacert", "cert", "key"], &lab.site, &root);
    etcd.wait_until_healthy();
    etcd
}

/// The user `watcher`, whose password is `first`, has no role at all.
pub fn enable_authentication(etcd: &mut Etcd) {
    for command in [
        "user add root:root",
        "role add root",
        "user grant-role root root",
        "user add watcher:first",
    ] {
        etcd.administer(&command.split(' ').collect::<Vec<_>>());
    }
    // Root's certificate, where there is one, works even without quorum; a password does not.
    if etcd.etcdctl_flags.is_empty() {
        etcd.etcdctl_flags.push("--user=root:root".to_owned());
    }
    etcd.administer(&["auth", "enable"]);
}

fn sync_with_secret(lab: &Lab, endpoints: &[String], data: &Json) -> Csync {
    lab.objects(Kind::Secret).create(&json!({"metadata": {"name": "access"}, "stringData": data}));
    sync(lab, "main", &json!({"endpoints": endpoints, "secretName": "access"}), &json!({}))
}

fn rotate(lab: &Lab, data: &Json) {
    lab.objects(Kind::Secret).patch("access", &json!({"stringData": data}));
}

fn a_client_certificate_works_with_authentication_on(lab: &Lab) {
    let authority = Authority::generate();
    let mut etcd = secure_etcd(lab, &authority);
    enable_authentication(&mut etcd);
    let id = etcd.id_of(&etcd.members[0]);
    let secret = authority.issue("watcher", &[]).secret_data();
    let sync = sync_with_secret(lab, &etcd.client_urls(), &secret);
    let _controller = controller(lab);
    sync.wait_in_sync_with(&etcd.endpoints());
    wait_for_member(&sync, &id, &json!({"live": true, "ready": true}));

    rotate(lab, &json!({"username": "watcher", "password": "wrong"}));
    wait_for_words(&sync, "failedWays", "authentication failed");
    rotate(lab, &json!({"password": "first"}));
    sync.wait_for("InSync");
}

fn a_rotated_certificate_is_picked_up_without_a_restart(lab: &Lab) {
    let authority = Authority::generate();
    let etcd = secure_etcd(lab, &authority);
    let [ours, foreign] = [&authority, &Authority::generate()].map(|by| by.issue("watcher", &[]));
    let sync = sync_with_secret(lab, &etcd.client_urls(), &ours.secret_data());
    let controller = controller(lab);
    for (change, cause) in [
        (json!({"ca.crt": foreign.ca}), "UnknownIssuer"),
        (json!({"tls.crt": foreign.certificate, "tls.key": foreign.key}), "the Secret access"),
        (authority.issue_expired("watcher").secret_data(), "the Secret access expired at 2020"),
        (json!({"tls.crt": "", "tls.key": ""}), "wants a client certificate"),
        (json!({"tls.key": "garbage"}), "tls.key holds no PEM private key"),
    ] {
        sync.wait_in_sync_with(&etcd.endpoints());
        rotate(lab, &change);
        sync.wait_for("Unverified");
        wait_for_words(&sync, "diagnosis", cause);
        wait_for_words(&sync, "nextStep", " --cacert=ca.crt");
        // Nothing is known of the member, so it is called neither healthy nor down.
        eventually_eq("its health", &None, || controller.metric("hallsync_etcd_member_live", &[]));
        rotate(lab, &authority.issue("watcher", &[]).secret_data());
    }
    sync.wait_for("InSync");
}

fn a_password_survives_rotation_and_the_loss_of_its_token(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    let secret = json!({"username": "watcher\n", "password": "first\n"});
    let sync = sync_with_secret(lab, &etcd.client_urls(), &secret);
    let controller = controller(lab);
    sync.wait_for("InSync");

    enable_authentication(&mut etcd);
    controller.wait_for_probes(2);
    sync.wait_for("InSync");

    // Deleting a user ends its tokens.
    etcd.administer(&["user", "delete", "watcher"]);
    etcd.administer(&["user", "add", "watcher:second"]);
    wait_for_words(&sync, "failedWays", "authentication failed");
    rotate(lab, &json!({"password": "second"}));
    sync.wait_for("InSync");

    etcd.members[0].process.terminate();
    sync.wait_for("Unverified");
    etcd.members[0].process.restart();
    sync.wait_for("InSync");
    let all_it_says = format!("{}{}{}", controller.log(), controller.metrics(), sync.status());
    assert!(!all_it_says.contains("watcher:") && !all_it_says.contains("\"second\""));
}

fn a_wildcard_certificate_covers_any_members_name(lab: &Lab) {
    let authority = Authority::generate();
    let wildcard = authority.issue("member", &["*.etcd.localhost".to_owned()]);
    let mut plans = lab.etcd_plans(2);
    for plan in &mut plans {
        let port = free_port(Ipv4Addr::LOCALHOST);
        let hosts = ["127.0.0.1".to_owned(), format!("{}.etcd.localhost", plan.name)];
        plan.client = hosts.map(|host| format!("http://{host}:{port}"));
        plan.secure(&lab.site, &wildcard);
    }
    let etcd = lab.found_etcd(&plans, 2);
    let secret = authority.issue("watcher", &[]).secret_data();
    let sync = sync_with_secret(lab, &etcd.client_urls(), &secret);
    let _controller = controller(lab);
    wait_for_words(&sync, "failedWays", "not valid for name");

    let mut urls: Vec<_> = plans.iter().map(|plan| plan.client[1].clone()).collect();
    urls.sort();
    sync.change_spec(&json!({"source": {"etcd": {"endpoints": [urls[0]]}}}));
    sync.wait_in_sync_with(&urls.join(","));
    eventually_eq("the members' readiness", &[true, true], || {
        let members = &sync.status()["members"];
        [0, 1].map(|index| members[index]["ready"] == true)
    });
}

fn a_password_is_not_sent_in_the_clear_beside_certificates(lab: &Lab) {
    let etcd = lab.etcd(1);
    let ca = Authority::generate().issue("watcher", &[]).ca;
    let secret = json!({"ca.crt": ca, "username": "watcher", "password": "first"});
    let sync = sync_with_secret(lab, &etcd.client_urls(), &secret);
    let _controller = controller(lab);
    assert!(sync.wait_for("Unverified").contains("not sent over plain http"));
}
