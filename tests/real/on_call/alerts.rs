//! The rules, on promtool and on a real Prometheus.

use std::{
    fmt::Write,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use serde_json::{Value as Json, json};

use super::{Incident, text};
use crate::{
    lab::{
        Controller, Lab, Process, REPOSITORY, eventually, eventually_eq, foundationdb::HALLS,
        http_get, run, tool,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        every_alert_has_a_promtool_case_and_a_runbook_section,
        a_dead_controller_fires_and_a_deleted_object_does_not,
    ];
    let on_every_flavour = on_foundationdb![the_mismatch_fires_in_observe_and_clears_in_repair];
    [on_the_stand_in, on_every_flavour].concat()
}

pub fn monitoring(file: &str) -> PathBuf {
    Path::new(REPOSITORY).join("deploy/monitoring").join(file)
}

fn rules() -> Json {
    serde_saphyr::from_str(&fs::read_to_string(monitoring("rules.yaml")).unwrap()).unwrap()
}

pub struct Prometheus {
    address: SocketAddr,
    _process: Process,
}

impl Prometheus {
    /// With the real rules, except that none waits for minutes: promtool's cases cover that.
    pub fn start(lab: &Lab, controllers: &[Controller]) -> Self {
        let mut rules = rules();
        for rule in rules["groups"][0]["rules"].as_array_mut().unwrap() {
            rule["for"] = "2s".into();
        }
        let targets: Vec<_> = controllers.iter().map(|each| each.address).collect();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [lab.site.file("rules.yaml", rules.to_string())],
            "scrape_configs": [{"job_name": "hallsync", "static_configs": [{"targets": targets}]}],
        });
        let address = SocketAddr::from((lab.site.address(), 19090));
        let mut command = lab.site.command(tool("prometheus"));
        command.arg("--config.file").arg(lab.site.file("prometheus.yaml", config.to_string()));
        command.arg("--storage.tsdb.path").arg(lab.site.directory("tsdb"));
        command.arg(format!("--web.listen-address={address}"));
        Self { address, _process: lab.site.spawn("prometheus", command) }
    }

    fn get(&self, path: &str) -> Json {
        let is_up = |(code, _): &(u16, String)| *code != 503;
        let (code, body) = eventually("Prometheus", || http_get(self.address, path).filter(is_up));
        assert_eq!(code, 200, "{path}: {body}");
        serde_json::from_str::<Json>(&body).unwrap()["data"].take()
    }

    pub fn query(&self, query: &str) -> Vec<Json> {
        let mut path = String::from("/api/v1/query?query=");
        query.bytes().for_each(|byte| write!(path, "%{byte:02x}").unwrap());
        serde_json::from_value(self.get(&path)["result"].take()).unwrap()
    }

    /// Each as its name and its hall.
    pub fn firing(&self) -> Vec<String> {
        let describe = |alert: &Json| {
            let hall = alert["metric"]["hall"].as_str().unwrap_or_default();
            format!("{} {hall}", text(&alert["metric"]["alertname"])).trim_end().to_owned()
        };
        let mut firing: Vec<_> =
            self.query("ALERTS{alertstate='firing'}").iter().map(describe).collect();
        firing.sort();
        firing
    }
}

fn every_alert_has_a_promtool_case_and_a_runbook_section(lab: &Lab) {
    let cases = monitoring("rules.test.yaml");
    run(lab.site.command(tool("promtool")).args(["test", "rules"]).arg(&cases)).success();
    let cases = fs::read_to_string(cases).unwrap();
    for rule in rules()["groups"][0]["rules"].as_array().unwrap() {
        let name = text(&rule["alert"]);
        assert!(cases.contains(&format!("alertname=\"{name}\"")), "{name} has no case");
        let link = format!("runbook.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/{link}"));
        assert!(
            include_str!("../../../docs/runbook.md").contains(&format!("\n### {name}\n")),
            "{name}"
        );
        let ending = format!("| {} | {} |", text(&rule["for"]), text(&rule["labels"]["severity"]));
        let mut rows = include_str!("../../../docs/monitoring.md").lines();
        assert!(rows.any(|row| row.contains(&link) && row.ends_with(&ending)), "{name}");
    }
}

fn the_mismatch_fires_in_observe_and_clears_in_repair(lab: &Lab) {
    let incident = Incident::observed(lab);
    let controllers = HALLS.map(|hall| lab.controller(hall));
    let prometheus = Prometheus::start(lab, &controllers);
    eventually_eq("the halls", &3, || {
        prometheus.query("hallsync_generation_info{target='database'}").len()
    });
    // Each stale hall has two copies.
    let stale = ["a", "a", "c", "c"].map(|hall| format!("HallsyncGenerationMismatch {hall}"));
    eventually_eq("the alerts", &stale, || prometheus.firing());
    let alerts = prometheus.get("/api/v1/alerts")["alerts"].to_string();
    assert!(alerts.contains("In hall c of mydb, fdb/mydb-c holds another generation"), "{alerts}");
    assert!(!alerts.contains("warning"), "{alerts}");

    for hall in &incident.halls {
        hall.sync.change_spec(&json!({"mode": "Repair"}));
    }
    eventually_eq("the halls in sync", &3, || prometheus.query("hallsync_in_sync == 1").len());
    eventually_eq("the alerts", &[""; 0], || prometheus.firing());
    for rule in prometheus.get("/api/v1/rules")["groups"][0]["rules"].as_array().unwrap() {
        assert_eq!(rule["health"], "ok", "{rule}");
    }
}

fn a_dead_controller_fires_and_a_deleted_object_does_not(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    for hall in ["a", "b"] {
        lab.hall(hall, &database.string(), &json!({}));
    }
    let mut controllers = ["a", "b"].map(|hall| lab.controller(hall));
    let prometheus = Prometheus::start(lab, &controllers);
    eventually_eq("the halls in sync", &2, || prometheus.query("hallsync_in_sync == 1").len());
    lab.kubectl(&["delete", "csync", "mydb-b"]);
    eventually_eq("the halls", &1, || prometheus.query("hallsync_in_sync").len());
    controllers[0].kill();
    eventually_eq("the alerts", &["HallsyncHallSilent a"], || prometheus.firing());
}
