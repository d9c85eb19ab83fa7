//! Stale clients, of which FoundationDB knows only the address.

use std::{fs, path::Path};

use serde_json::{Value as Json, json};

use super::{assert_shows, before_fdbcli, cli, reasons::shown};
use crate::{
    lab::{
        Controller, Flavour, Hall, Kind, Lab, eventually, eventually_eq,
        foundationdb::stand_in::World,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        a_stale_client_is_named_until_it_is_gone,
        the_scan_can_be_switched_off,
        a_scan_that_hangs_delays_no_repair,
    ];
    let real_only = tests![a_real_stale_client_is_named];
    let on_real_servers = Test::on_each(real_only, &[Flavour::Fdbcli]);
    [on_the_stand_in, on_real_servers].concat()
}

fn scanning(lab: &Lab, period: &str) -> std::process::Command {
    let mut command = lab.controller_command("a");
    command.args(["--client-scan-period", period]);
    command
}

pub fn serve_the_recording(lab: &Lab) {
    let recording = include_str!("../../data/status-with-stale-client.json");
    World::edit(&lab.fdbcli(), |world| world.status = serde_json::from_str(recording).ok());
}

/// A Deployment's pod at the address from which local clients connect.
fn client_pod(lab: &Lab) {
    lab.pod("shop-5d9c7-x2x4q", &json!({"pod-template-hash": "5d9c7"}));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-5d9c7", "uid": "1"});
    let pods = lab.objects(Kind::Pod);
    pods.patch("shop-5d9c7-x2x4q", &json!({"metadata": {"ownerReferences": [owner]}}));
    pods.patch("shop-5d9c7-x2x4q/status", &json!({"status": {"podIP": "127.0.0.1"}}));
}

fn assert_named_everywhere(lab: &Lab, hall: &Hall, controller: &Controller) {
    let pod = format!("{}/shop-5d9c7-x2x4q", lab.namespace);
    let client = || hall.sync.status()["staleClients"]["clients"][0].clone();
    eventually_eq("the client's pod", &pod, || client()["pod"].take());
    assert_eq!(client()["owner"], "Deployment/shop");
    // A real client that has changed coordinators is counted at each.
    shown(lab, hall, "InSync", &["an old cluster file."]);
    let labels = [&*format!("client_pod=\"{pod}\""), "client_owner=\"Deployment/shop\""];
    eventually("the metric", || controller.metric("hallsync_stale_client_info", &labels));
    assert!(controller.metric("hallsync_stale_clients", &[]) >= Some(1.0));
    for command in ["status", "check"] {
        assert_shows(&cli(lab, command, &[]).success(), &[&format!("{pod} Deployment/shop")]);
    }
}

fn assert_forgotten(hall: &Hall, controller: &Controller) {
    eventually_eq("the clients", &Json::Null, || hall.sync.status()["staleClients"].take());
    eventually_eq("the series", &None, || controller.metric("hallsync_stale_client_info", &[]));
}

fn a_stale_client_is_named_until_it_is_gone(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    serve_the_recording(lab);
    client_pod(lab);
    let controller = lab.start_controller(scanning(lab, "1s"));
    assert_named_everywhere(lab, &hall, &controller);
    let has_event =
        || lab.objects(Kind::Event).list().iter().any(|e| e["reason"] == "StaleClients");
    eventually_eq("the event", &true, has_event);
    World::edit(&lab.fdbcli(), |world| world.status = None);
    assert_forgotten(&hall, &controller);
}

fn a_real_stale_client_is_named(lab: &Lab) {
    let mut database = lab.foundationdb();
    let file = lab.site.file("fdb.cluster", database.string());
    // Not even root can rename a new file over a descriptor.
    let script = r#"exec "$0" -C /dev/fd/3 --exec 'get key; sleep 900' 3<"$1""#;
    let mut command = lab.site.command("/bin/sh");
    command.args(["-c", script]).arg(lab.fdbcli()).arg(file);
    let hall = lab.hall("a", &database.move_coordinators(), &json!({}));
    let mut client = lab.site.spawn("client", command);
    client_pod(lab);
    let controller = lab.start_controller(scanning(lab, "2s"));
    assert_named_everywhere(lab, &hall, &controller);
    client.kill();
    // A coordinator keeps a client's last report for ten minutes, or until the next recovery.
    database.move_coordinators();
    assert_forgotten(&hall, &controller);
}

fn the_scan_can_be_switched_off(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    serve_the_recording(lab);
    let mut controller = lab.start_controller(scanning(lab, "1s"));
    eventually_eq("the count", &1, || hall.sync.status()["staleClients"]["count"].take());
    controller.kill();
    let controller = lab.start_controller(scanning(lab, "0s"));
    assert_forgotten(&hall, &controller);
    controller.wait_for_probes(7);
    assert!(hall.sync.status()["staleClients"].is_null());
    assert!(!cli(lab, "check", &["--no-client-scan"]).success().contains("STALE CLIENT"));
}

fn a_scan_that_hangs_delays_no_repair(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    let (mut command, scan) = (scanning(lab, "100ms"), lab.site.file("scan", ""));
    let hang =
        format!("case $* in *status*) printf $$ >'{}'; exec sleep 600; esac", scan.display());
    before_fdbcli(lab, &mut command, &hang);
    let _controller = lab.start_controller(command);
    let running_scan = || {
        let id = fs::read_to_string(&scan).unwrap();
        (!id.is_empty() && Path::new("/proc").join(&id).exists()).then_some(id)
    };
    // A scan is killed at its deadline, so a loaded machine may need another go.
    eventually("a whole repair within one scan", || {
        let before = running_scan()?;
        hall.set_config_map("");
        hall.wait_for_copies(&database.string());
        (running_scan()? == before).then_some(())
    });
}
