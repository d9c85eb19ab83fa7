//! The health of the members and of their lists, in status, metrics and alerts.

use serde_json::json;

use super::{controller, data, put, sync, sync_through, wait_for_member};
use crate::{
    lab::{Etcd, Kind, Lab, eventually, eventually_eq, run},
    on_call::alerts::Prometheus,
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let mut all = tests![
        status_and_metrics_follow_members_as_they_freeze_and_thaw,
        a_restarted_controller_does_not_vouch_for_members_that_died_meanwhile,
        a_stale_list_and_a_silent_cluster_raise_the_usual_alerts,
        a_full_disk_does_not_stop_verification,
    ];
    let newer = tests![a_member_whose_port_speaks_only_grpc_is_ready];
    let is_named = std::env::var_os("HALLSYNC_TEST_ETCD").is_some();
    let can_split_ports = is_named && {
        let help = run(std::process::Command::new(Etcd::binary()).arg("--help"));
        (help.stdout + &help.stderr).contains("--listen-client-http-urls")
    };
    all.extend(newer.into_iter().map(|test| test.needing("a newer etcd", can_split_ports)));
    all
}

fn status_and_metrics_follow_members_as_they_freeze_and_thaw(lab: &Lab) {
    let mut etcd = lab.etcd(3);
    let ids = [0, 1, 2].map(|index| etcd.id_of(&etcd.members[index]));
    let sync = sync_through(lab, &[etcd.members[0].client_url()]);
    let controller = controller(lab);
    let expect = |index: usize, live: bool, ready: bool| {
        let id = &ids[index];
        wait_for_member(&sync, id, &json!({"live": live, "ready": ready, "viewDiffers": false}));
        let wanted = [live, ready, false].map(|is_so| Some(f64::from(u8::from(is_so))));
        eventually_eq("the member's metrics", &wanted, || {
            ["live", "ready", "view_differs"].map(|what| {
                let name = format!("hallsync_etcd_member_{what}");
                controller.metric(&name, &[&format!("member_id=\"{id}\""), "database=\"main\""])
            })
        });
    };
    (0..3).for_each(|index| expect(index, true, true));
    sync.wait_for("InSync");
    let generation = format!("generation_id={}", sync.status()["generationID"]);
    eventually_eq("the database's and the copy's generation", &Some(2.0), || {
        controller.metric("hallsync_generation_info", &[&generation])
    });
    assert_eq!(controller.metric("hallsync_repairs_total", &[]), Some(1.0));

    etcd.members[2].process.freeze();
    expect(2, false, false);
    sync.wait_in_sync_with(&etcd.endpoints());

    etcd.members[1].process.freeze();
    expect(0, true, false);
    sync.wait_for("Unverified");
    assert_ne!(controller.metric("hallsync_in_sync", &[]), Some(1.0));

    etcd.members[1].process.thaw();
    etcd.members[2].process.thaw();
    (0..3).for_each(|index| expect(index, true, true));
    eventually_eq("the verdict", &Some(1.0), || controller.metric("hallsync_in_sync", &[]));
    assert_eq!(lab.copy_writes().len(), 1);
}

fn a_restarted_controller_does_not_vouch_for_members_that_died_meanwhile(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    let sync = sync_through(lab, &etcd.client_urls());
    let mut controller = controller(lab);
    wait_for_member(&sync, &etcd.id_of(&etcd.members[0]), &json!({"ready": true}));
    controller.kill();
    etcd.members[0].process.kill();
    controller.restart();
    sync.wait_for("Unverified");
    assert_ne!(sync.status()["members"][0]["ready"], true);
    assert_ne!(controller.metric("hallsync_etcd_member_ready", &[]), Some(1.0));
}

fn a_stale_list_and_a_silent_cluster_raise_the_usual_alerts(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    put(lab, "main", &json!({"list": etcd.members[0].client_url()}));
    let sync =
        sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &json!({"mode": "Observe"}));
    let controllers = [controller(lab)];
    let prometheus = Prometheus::start(lab, &controllers);
    eventually_eq("the alerts", &["HallsyncGenerationMismatch a"], || prometheus.firing());
    let alert = prometheus.query("ALERTS")[0]["metric"].take();
    assert_eq!([&alert["severity"], &alert["target"]], ["warning", "configmap/main:list"]);
    sync.change_spec(&json!({"mode": "Repair"}));
    eventually_eq("the alerts", &[""; 0], || prometheus.firing());
    etcd.members.iter_mut().for_each(|member| member.process.kill());
    eventually_eq("the alerts", &["HallsyncCannotVerify a"], || prometheus.firing());
}

fn a_full_disk_does_not_stop_verification(lab: &Lab) {
    let mut plans = lab.etcd_plans(1);
    plans[0].flags.push("--quota-backend-bytes=200000".to_owned());
    let etcd = lab.found_etcd(&plans, 1);
    eventually("the quota to run out", || {
        let ran = etcd.etcdctl(&["put", "filler", &"x".repeat(100_000)]);
        ran.stderr.contains("database space exceeded").then_some(())
    });
    assert!(etcd.administer(&["alarm", "list"]).contains("NOSPACE"));

    let sync = sync_through(lab, &etcd.client_urls());
    let _controller = controller(lab);
    sync.wait_in_sync_with(&etcd.endpoints());
    wait_for_member(&sync, &etcd.id_of(&plans[0]), &json!({"live": true, "ready": true}));
    lab.objects(Kind::ConfigMap).patch("main", &json!({"data": {"list": ""}}));
    eventually_eq("the copy", &etcd.endpoints(), || data(lab, "main")["list"].clone());
}

fn a_member_whose_port_speaks_only_grpc_is_ready(lab: &Lab) {
    let mut plans = lab.etcd_plans(1);
    let flag = format!("--listen-client-http-urls=http://{}:2381", plans[0].ip);
    plans[0].flags.push(flag);
    let etcd = lab.found_etcd(&plans, 1);
    let sync = sync_through(lab, &etcd.client_urls());
    let _controller = controller(lab);
    wait_for_member(&sync, &etcd.id_of(&plans[0]), &json!({"live": true, "ready": true}));
}
