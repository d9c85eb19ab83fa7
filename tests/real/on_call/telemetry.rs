//! `/metrics`, `/livez` and `/readyz`.

use std::collections::BTreeSet;

use serde_json::json;

use super::assert_shows;
use crate::{
    lab::{
        Controller, Kind, Lab, Proxy, eventually, eventually_eq, foundationdb::generation_id, run,
        tool,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        the_metrics_are_those_documented_and_pass_promtool,
        series_end_with_their_generation_and_their_object,
        an_unverified_hall_is_not_in_sync_and_still_live,
        a_standby_exports_no_verdict_until_it_leads,
        readiness_waits_for_the_caches_and_liveness_for_nothing,
    ]
}

fn in_sync(controller: &Controller) -> Option<f64> {
    controller.metric("hallsync_in_sync", &[])
}

fn the_metrics_are_those_documented_and_pass_promtool(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    lab.hall("a", &database.string(), &json!({})).set_config_map("");
    let controller = lab.controller("a");
    eventually("a repair", || {
        controller.metric("hallsync_repairs_total", &[]).filter(|&n| n > 0.0)
    });
    eventually_eq("hallsync_in_sync", &Some(1.0), || in_sync(&controller));
    for name in [
        "generation_info",
        "last_verified_timestamp_seconds",
        "stale_pods",
        "probes_total",
        "probe_duration_seconds_count",
        "convergence_seconds_count",
        "contested_copies",
    ] {
        let value =
            controller.metric(&format!("hallsync_{name}"), &["database=\"mydb\",hall=\"a\""]);
        assert!(value.is_some(), "{name} is missing from {}", controller.metrics());
    }

    let metrics = controller.metrics();
    let types = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let rows = include_str!("../../../docs/monitoring.md").lines();
    let documented = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let documented = documented.filter(|name| name.starts_with("hallsync_"));
    assert_eq!(
        types.collect::<BTreeSet<_>>(),
        documented.map(|name| name.trim_end_matches("_total")).collect()
    );
    // promtool reads the older text format, in which a counter's family has the suffix too.
    let older = ["repairs", "probes", "generation_changes", "evictions"].iter().fold(
        metrics,
        |text, name| {
            text.replace(&format!(" hallsync_{name} "), &format!(" hallsync_{name}_total "))
        },
    );
    let file = std::fs::File::open(lab.site.file("metrics", older)).unwrap();
    run(lab.site.command(tool("promtool")).args(["check", "metrics"]).stdin(file)).success();
}

fn series_end_with_their_generation_and_their_object(lab: &Lab) {
    let mut database = lab.foundationdb();
    let old = database.string();
    let hall =
        lab.hall("a", &old, &json!({"targets": [{"configMap": {"name": "app", "key": "file"}}]}));
    let controller = lab.controller("a");
    let holders =
        |string: &str| controller.metric("hallsync_generation_info", &[generation_id(string)]);
    eventually_eq("the database and three copies", &Some(4.0), || holders(&old));
    let new = database.move_coordinators();
    eventually_eq("the database and three copies", &Some(4.0), || holders(&new));
    assert_eq!(holders(&old), None);
    assert_eq!(controller.metric("hallsync_generation_changes_total", &[]), Some(1.0));

    let mentions = |what: &str| controller.metrics().contains(what);
    hall.sync.change_spec(&json!({"targets": []}));
    eventually_eq("the removed target's series", &false, || mentions("configmap/app"));
    lab.objects(Kind::Sync).delete(&hall.sync.name);
    eventually_eq("the deleted object's series", &false, || mentions("mydb"));
    assert_eq!(controller.metric("hallsync_serving", &["hall=\"a\""]), Some(1.0));
}

fn an_unverified_hall_is_not_in_sync_and_still_live(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    lab.hall("a", &database.string(), &json!({}));
    let controller = lab.controller("a");
    eventually_eq("hallsync_in_sync", &Some(1.0), || in_sync(&controller));
    database.stop_all();
    eventually_eq("hallsync_in_sync", &Some(0.0), || in_sync(&controller));
    assert_eq!(controller.metric("hallsync_generation_info", &["target=\"database\""]), None);
    assert!(controller.metric("hallsync_probes_total", &["\"unanswered\""]) > Some(0.0));
    for path in ["/livez", "/readyz"] {
        assert_eq!(controller.get(path), Some((200, "ok".to_owned())));
    }
}

fn a_standby_exports_no_verdict_until_it_leads(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    lab.hall("a", &database.string(), &json!({}));
    let replica = || {
        let mut command = lab.controller_command("a");
        command.args(["--leader-elect", "--lease-duration", "10m"]);
        lab.start_controller(command)
    };
    let mut leader = replica();
    eventually_eq("the leader's hallsync_in_sync", &Some(1.0), || in_sync(&leader));
    let standby = replica();
    assert!(!standby.metrics().contains("mydb"), "{}", standby.metrics());
    assert_eq!(standby.metric("hallsync_leader", &[]), Some(0.0));
    assert_eq!(standby.metric("hallsync_serving", &[]), Some(0.0));
    leader.terminate();
    eventually_eq("the standby's hallsync_in_sync", &Some(1.0), || in_sync(&standby));
}

fn readiness_waits_for_the_caches_and_liveness_for_nothing(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    lab.hall("a", &database.string(), &json!({}));
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    proxy.cut();
    let mut command = lab.controller_command("a");
    command.env("KUBECONFIG", &proxy.kubeconfig);
    let controller = Controller::spawn(&lab.site, command);
    let get = |path: &str| eventually("an answer", || controller.get(path));
    eventually("a failed list", || controller.log().contains("a watch failed").then_some(()));
    assert_eq!(get("/readyz"), (503, "[+]ping ok\n[-]caches failed\nreadyz check failed\n".into()));
    assert_eq!(
        get("/livez?verbose"),
        (200, "[+]ping ok\n[+]workers ok\nlivez check passed\n".into())
    );
    assert_eq!(controller.metric("hallsync_serving", &[]), Some(0.0));

    proxy.heal();
    controller.wait_until_ready();
    assert_shows(&get("/readyz?verbose=1").1, &["[+]caches ok readyz check passed"]);
    eventually_eq("hallsync_in_sync", &Some(1.0), || in_sync(&controller));
    proxy.cut();
    eventually("a failed reconcile", || {
        controller.log().contains("could not finish").then_some(())
    });
    assert_eq!(get("/livez"), (200, "ok".into()));
}
