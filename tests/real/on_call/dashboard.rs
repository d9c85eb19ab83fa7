//! Every query of the dashboard, on a real Prometheus, while two databases drift.

use std::fs;

use serde_json::{Value as Json, json};

use super::{
    alerts::{Prometheus, monitoring},
    clients::serve_the_recording,
    read_json, text,
};
use crate::{
    lab::{
        Authority, Controller, Kind, Lab, eventually, eventually_eq,
        workload::{TakenBy, Workload, next_second},
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![every_panel_shows_what_happened]
}

/// With a certificate, the right to restart pods, and a peer whose account may read nothing.
fn controller(lab: &Lab) -> Controller {
    let (tls, peers) = (lab.site.directory("tls"), lab.site.directory("peers"));
    Authority::generate().issue("hallsync", &[]).mount(&tls);
    lab.kubectl(&["create", "serviceaccount", "nobody"]);
    fs::copy(lab.kubernetes.kubeconfig_of(&lab.namespace, "nobody", &[]), peers.join("east"))
        .unwrap();
    let mut command = lab.controller_command("a");
    command.args(["--restart-pods", "--client-scan-period=1s", "--member-probe-period=1s"]);
    command.arg("--fdb-tls-directory").arg(tls).arg("--peer-directory").arg(peers);
    lab.start_controller(command)
}

/// `mydb` only observes a change. `store` follows one, after which two workloads are at risk.
fn every_panel_shows_what_happened(lab: &Lab) {
    let (mut foundationdb, mut etcd) = (lab.foundationdb(), lab.etcd(1));
    let hall = lab.hall("a", &foundationdb.string(), &json!({"mode": "Observe"}));
    serve_the_recording(lab);
    let target = json!({"configMap": {"name": "app", "key": "list"}});
    let source = json!({"etcd": {"endpoints": etcd.client_urls()}});
    let store = lab.sync("store", &json!({"database": "store", "hall": "a", "interval": "1s", "source": source, "targets": [target]}));
    let prometheus_targets = [controller(lab)];
    let prometheus = Prometheus::start(lab, &prometheus_targets);
    store.wait_for("InSync");
    next_second();
    let copy = (Kind::ConfigMap, "app", "list");
    let workload =
        |name| Workload::new(&lab.kubernetes.api, &lab.namespace, name, TakenBy::Variable, copy);
    workload("web").asking_for_restarts().run(&["1"]);
    workload("batch").run(&["1"]);
    lab.mounting_pod(&lab.namespace, "shop", "app");
    let report = |list: String| {
        lab.objects(Kind::Pod).annotate("shop", "hallsync.dev/connection-string", list)
    };
    report(etcd.endpoints());
    eventually_eq("the first scrapes", &2, || prometheus.query("hallsync_in_sync == 1").len());
    next_second();

    foundationdb.move_coordinators();
    etcd.add_member();
    // The only member is about to go, so the hall must first have learned of its successor.
    store.wait_in_sync_with(&etcd.endpoints());
    etcd.remove_member(0);
    store.wait_in_sync_with(&etcd.endpoints());
    report(etcd.endpoints());

    let dashboard = read_json(&monitoring("dashboard.json"));
    let values = |target: &Json, database: &str| -> Vec<String> {
        let sync = if database == "store" { &store } else { &hall.sync };
        let query = (text(&target["expr"]).replace("$database", database))
            .replace("$cluster", text(&sync.status()["identity"]))
            .replace("$__rate_interval", "5m");
        let mut all: Vec<_> =
            prometheus.query(&query).iter().map(|it| text(&it["value"][1]).to_owned()).collect();
        all.sort();
        all
    };
    let panels = dashboard["panels"].as_array().unwrap();
    for (title, database, expected) in [
        ("Halls", "mydb", "0"),
        ("Halls", "store", "1"),
        ("Generations in use", "mydb", "2"),
        ("Generations per hall", "mydb", "0"),
        ("Copies that are not in sync", "mydb", "1 1"),
        ("Copies that are not in sync", "store", ""),
        ("Pods that hold an old string", "store", "0 1"),
        ("Workloads at risk", "store", "1"),
        ("Restarts", "store", "1"),
        ("Linked clusters", "store", "0"),
        ("etcd members", "store", "2"),
    ] {
        let panel = panels.iter().find(|panel| panel["title"] == title).unwrap();
        eventually_eq(title, expected, || values(&panel["targets"][0], database).join(" "));
    }
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        eventually(&format!("a number for {}", target["expr"]), || {
            let mut all =
                ["mydb", "store"].into_iter().flat_map(|database| values(target, database));
            all.any(|value| value != "NaN").then_some(())
        });
    }
    for variable in &dashboard["templating"]["list"].as_array().unwrap()[1..] {
        let arguments = text(&variable["query"]).strip_prefix("label_values(").unwrap();
        let (series, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        assert!(
            prometheus.query(&series.replace("$database", "mydb"))[0]["metric"][label].is_string()
        );
    }
}
