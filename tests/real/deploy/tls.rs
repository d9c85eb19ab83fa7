//! The chart's `foundationdb.tls`.

use serde_json::json;

use super::release::Release;
use crate::{
    clients::{wait_until_reached_with, wait_until_unverified_because},
    lab::{Authority, Hall, Lab, eventually_eq, foundationdb::Blueprint},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    on_each_library![the_certificate_is_rotated_without_a_restart_and_serves_no_tenant]
}

fn the_certificate_is_rotated_without_a_restart_and_serves_no_tenant(lab: &Lab) {
    let authority = Authority::generate();
    let tls = Some(authority.issue("fdb", &[]));
    let database =
        lab.foundationdb_from(&Blueprint { tls, is_small: true, ..Blueprint::default() });
    let name = crate::lab::random_name("hall");
    let hall = lab.hall(&name, &database.string(), &json!({}));
    let tenant =
        Hall::create(&lab.kubernetes.api, &lab.another_namespace(), &name, &database.string());
    tenant.add_sync(&json!({}));
    let release = Release::for_one_hall(
        lab,
        &json!({
            "halls": [{"name": name}],
            "rbac": {"clusterWide": true},
            "foundationdb": {"tls": {"secretName": "fdb-tls"}},
        }),
    );
    let volume = lab.site.directory("tls");
    let controller =
        lab.start_controller(release.command(&format!("hallsync-{name}"), &[("tls", &volume)]));
    wait_until_unverified_because(&hall, "it needs TLS, but the controller's Secret");

    for year in [2100, 2200] {
        authority.issue_until("hallsync", year).mount(&volume);
        eventually_eq("the expiry", &format!("{year}-01-01T00:00:00Z"), || {
            hall.sync.status()["certificateExpiresAt"].take()
        });
        hall.sync.wait_for("InSync");
        wait_until_reached_with(&hall, "libfdb_c");
    }
    let expiry = controller.metric("hallsync_certificate_expiry_timestamp_seconds", &[]);
    assert_eq!(expiry, Some(7_258_118_400.0));
    wait_until_unverified_because(&tenant, "is not presented for namespace");
}
