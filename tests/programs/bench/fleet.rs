//! One idle controller in a crowded namespace.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::{
    in_parallel,
    lab::{
        Controller, Database, Flavour, Kind, Lab, Process, Request, eventually, process::kilobytes,
        wait,
    },
    table::{Row, megabytes},
};

const DATABASES: usize = 10;
/// Each small database has these.
const SYNCS: usize = 30;
const PODS: usize = 500;
const CONFIG_MAPS: usize = 1000;
const SETTLING: Duration = Duration::from_secs(20);
/// Half the cost comes with the heartbeat in status, each 63 s, so the window holds a whole number
/// of those wherever it begins.
const WINDOW: Duration = Duration::from_secs(2 * 63);
const SCRAPE_PERIOD: Duration = Duration::from_secs(30);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    resident_mb: f64,
    peak_mb: f64,
    cpu_percent: f64,
    children_resident_mb: f64,
    children_cpu_percent: f64,
}

pub fn measure(lab: &Lab) -> Vec<Row> {
    let databases: Vec<_> = (0..DATABASES).map(|_| small_database(lab)).collect();
    databases.iter().enumerate().for_each(|(share, database)| grow(lab, share, database));
    let mut fleet = Fleet::start(lab, &databases);
    wait::poll(SETTLING, || None::<()>);

    let (written, began) = (lab.writes().len(), Instant::now());
    let before = fleet.controller.cpu_times();
    while let Some(left) = WINDOW.checked_sub(began.elapsed()) {
        wait::poll(SCRAPE_PERIOD.min(left), || None::<()>);
        fleet.controller.metrics();
    }
    let cost = fleet.cost(before, began.elapsed());
    let writes = lab.writes().split_off(written);
    fleet.controller.terminate();

    cost.rows().into_iter().chain([idle_writes(&writes)]).collect()
}

impl Cost {
    fn rows(&self) -> [Row; 2] {
        let Self { resident_mb, peak_mb, cpu_percent, children_resident_mb, children_cpu_percent } =
            self;
        let own = format!(
            "{resident_mb:.1} MB resident (peak {peak_mb:.1}), {cpu_percent:.2}% of a core"
        );
        let children =
            format!("{children_resident_mb:.0} MB resident, {children_cpu_percent:.1}% of a core");
        [
            Row::new("300 ConnectionSyncs, 5,000 pods, 10,000 ConfigMaps", own, json!(self))
                .against("50 MB, 3%", *peak_mb < 50.0 && *cpu_percent < 3.0),
            Row::new("Its children, following 10 databases", children, Json::Null),
        ]
    }
}

fn small_database(lab: &Lab) -> Database {
    match lab.flavour {
        Flavour::StandIn => Database::Etcd(lab.etcd(1)),
        _ => Database::FoundationDb(lab.small_foundationdb("mydb")),
    }
}

fn grow(lab: &Lab, share: usize, database: &Database) {
    let (string, hall) = (database.string(), |index| format!("h{}", share * SYNCS + index % SYNCS));
    for index in 0..SYNCS {
        let name = format!("db{}", (share * SYNCS + index) / 3);
        database.add_hall(
            lab,
            &hall(index),
            &string,
            &json!({"database": name, "interval": "10s"}),
        );
    }
    let (pods, config_maps) = (lab.objects(Kind::Pod), lab.objects(Kind::ConfigMap));
    in_parallel(PODS, |index| {
        pods.create(&pod(&format!("pod-{share}-{index}"), &hall(index), &string));
    });
    in_parallel(CONFIG_MAPS, |index| {
        let name = format!("unrelated-{share}-{index}");
        config_maps
            .create(&json!({"metadata": {"name": name}, "data": {"settings": "x".repeat(2000)}}));
    });
}

/// A monitored database pod, with about as much in it as the operator puts there.
pub fn pod(name: &str, hall: &str, string: &str) -> Json {
    let variables: Vec<Json> = (0..12)
        .map(|index| json!({"name": format!("FDB_SETTING_{index}"), "value": "x".repeat(24)}))
        .collect();
    let volumes = ["data", "dynamic-conf", "trace-logs", "config-map"];
    let container = |name: &str| {
        json!({
            "name": name,
            "image": "registry.invalid/foundationdb/foundationdb:7.3.79",
            "env": variables,
            "resources": {"requests": {"cpu": "1", "memory": "8Gi"}, "limits": {"memory": "8Gi"}},
            "volumeMounts": volumes.map(|name| json!({"name": name, "mountPath": format!("/var/{name}")})),
        })
    };
    let mut volumes = volumes.map(|name| json!({"name": name, "emptyDir": {}}));
    volumes[3] =
        json!({"name": "config-map", "configMap": {"name": format!("mydb-{hall}-config")}});
    let annotations = json!({
        "hallsync.dev/connection-string": string,
        "foundationdb.org/last-applied-spec": "x".repeat(64),
        "foundationdb.org/launcher-current-configuration": "x".repeat(1500),
    });
    json!({
        "metadata": {"name": name, "labels": Database::pod_labels(hall), "annotations": annotations},
        "spec": {"containers": [container("foundationdb"), container("sidecar")], "volumes": volumes},
    })
}

/// One namespace, and its controller, with every setting at the default.
struct Fleet {
    controller: Controller,
    _monitor: Process,
}

impl Fleet {
    fn start(lab: &Lab, databases: &[Database]) -> Self {
        let controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
        let monitor = lab.monitor("pod-0-0", &lab.site.file("fdb.cluster", databases[0].string()));
        eventually("every pod to be counted", || {
            let syncs = lab.objects(Kind::Sync).list();
            let counted = syncs.iter().filter_map(|sync| sync["status"]["pods"]["inSync"].as_u64());
            (counted.sum::<u64>() == (databases.len() * PODS) as u64).then_some(())
        });
        Self { controller, _monitor: monitor }
    }

    fn cost(&self, cpu_before: [Duration; 2], window: Duration) -> Cost {
        let (controller, cpu) = (&self.controller, self.controller.cpu_times());
        let percent = |index: usize| {
            100.0 * cpu[index].saturating_sub(cpu_before[index]).div_duration_f64(window)
        };
        let children = controller.children().into_iter().map(|child| kilobytes(child, "VmRSS"));
        Cost {
            cpu_percent: percent(0),
            children_cpu_percent: percent(1),
            resident_mb: megabytes(controller.kilobytes("VmRSS")),
            peak_mb: megabytes(controller.kilobytes("VmHWM")),
            children_resident_mb: megabytes(children.sum()),
        }
    }
}

fn idle_writes(writes: &[Request]) -> Row {
    let (statuses, others): (Vec<_>, Vec<_>) =
        writes.iter().partition(|write| write.resource == "connectionsyncs/status");
    let mut last = HashMap::new();
    let gaps = statuses
        .iter()
        .filter_map(|write| Some(write.ended - last.insert(&write.name, write.ended)?));
    let gap = gaps.min().map_or(WINDOW.as_secs_f64(), chrono::TimeDelta::as_seconds_f64);
    let result = format!("status at most every {gap:.0} s; {} other writes", others.len());
    let figures = json!({"shortestGapSeconds": gap, "statusWrites": statuses.len(), "otherWrites": others.len()});
    Row::new("Idle writes in that fleet", result, figures)
        .against("every 60 s; none", gap >= 60.0 && others.is_empty())
}
