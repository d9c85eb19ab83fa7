//! One idle controller in a crowded namespace, and ten others with a tenth of its work each.

use std::{
    collections::HashMap,
    iter, slice,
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

/// A tenth of the fleet is one small database, and these.
const SYNCS: usize = 30;
const PODS: usize = 500;
const CONFIG_MAPS: usize = 1000;
const SETTLING: Duration = Duration::from_secs(20);
/// Long enough for a scan for stale clients. Half the cost comes with the heartbeat in status, each
/// 63 s, so the window holds a whole number of those wherever it begins.
const WINDOW: Duration = Duration::from_secs(6 * 63);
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
    // Side by side, because an idle process's time depends on what else keeps the cores busy.
    // Ten tenths, because one alone meets the others' bursts, or misses them, for the whole window.
    let databases: Vec<_> = (0..10).map(|_| small_database(lab)).collect();
    let small_labs: Vec<_> =
        databases.iter().map(|_| Lab::new(lab.kubernetes.clone(), lab.flavour)).collect();
    let shares = small_labs.iter().zip(databases.iter().map(slice::from_ref));
    let shares: Vec<_> = iter::once((lab, &databases[..])).chain(shares).collect();
    for (lab, databases) in &shares {
        databases.iter().enumerate().for_each(|(tenth, database)| grow(lab, tenth, database));
    }
    let fleets: Vec<_> =
        shares.iter().map(|(lab, databases)| Fleet::start(lab, databases)).collect();
    wait::poll(SETTLING, || None::<()>);

    let (written, began) = (lab.writes().len(), Instant::now());
    let before: Vec<_> = fleets.iter().map(|fleet| fleet.controller.cpu_times()).collect();
    while let Some(left) = WINDOW.checked_sub(began.elapsed()) {
        wait::poll(SCRAPE_PERIOD.min(left), || None::<()>);
        fleets.iter().for_each(|fleet| drop(fleet.controller.metrics()));
    }
    let mut costs = fleets.iter().zip(before).map(|(fleet, cpu)| fleet.cost(cpu, began.elapsed()));
    let (whole, tenths) = (costs.next().unwrap(), costs.collect());
    let writes = lab.writes().split_off(written);
    for mut fleet in fleets {
        fleet.controller.terminate();
    }

    iter::once(idle_writes(&writes)).chain(cost_rows(&whole, tenths)).collect()
}

fn cost_rows(whole: &Cost, mut tenths: Vec<Cost>) -> [Row; 4] {
    tenths.sort_by(|a, b| a.cpu_percent.total_cmp(&b.cpu_percent));
    // The lower median, so that the choice never flatters the growth.
    let tenth = &tenths[(tenths.len() - 1) / 2];
    let is_small = whole.resident_mb < 40.0 && whole.cpu_percent < 2.0;
    let times = |tenth: &Cost| whole.cpu_percent / tenth.cpu_percent;
    let (memory, cpu) = (whole.resident_mb / tenth.resident_mb, times(tenth));
    let each: Vec<f64> = tenths.iter().rev().map(times).collect();
    let (least, most) = (each[0], each[each.len() - 1]);
    let growth =
        format!("{memory:.1} times the memory, {cpu:.1} times the CPU ({least:.1} to {most:.1})");
    let figures = json!({"memory": memory, "cpu": cpu, "cpuAgainstEach": each});
    let children = format!(
        "{:.0} MB resident, {:.1}% of a core",
        whole.children_resident_mb, whole.children_cpu_percent
    );
    [
        whole
            .row("300 ConnectionSyncs, 5,000 pods, 10,000 ConfigMaps")
            .against("40 MB, 2%", is_small),
        tenth.row("A tenth of that"),
        Row::new("From the tenth to the whole", growth, figures)
            .against("10 times", memory.max(cpu) <= 10.0),
        Row::new("Its children, following 10 databases", children, Json::Null),
    ]
}

impl Cost {
    fn row(&self, measure: &str) -> Row {
        let Self { resident_mb, peak_mb, cpu_percent, .. } = self;
        let result = format!(
            "{resident_mb:.1} MB resident (peak {peak_mb:.1}), {cpu_percent:.2}% of a core"
        );
        Row::new(measure, result, json!(self))
    }
}

fn small_database(lab: &Lab) -> Database {
    match lab.flavour {
        Flavour::StandIn => Database::Etcd(lab.etcd(1)),
        _ => Database::FoundationDb(lab.small_foundationdb("mydb")),
    }
}

fn grow(lab: &Lab, tenth: usize, database: &Database) {
    let (string, hall) = (database.string(), |index| format!("h{}", tenth * SYNCS + index % SYNCS));
    for index in 0..SYNCS {
        let name = format!("db{}", (tenth * SYNCS + index) / 3);
        database.add_hall(
            lab,
            &hall(index),
            &string,
            &json!({"database": name, "interval": "10s"}),
        );
    }
    let (pods, config_maps) = (lab.objects(Kind::Pod), lab.objects(Kind::ConfigMap));
    in_parallel(PODS, |index| {
        pods.create(&pod(&format!("pod-{tenth}-{index}"), &hall(index), &string));
    });
    in_parallel(CONFIG_MAPS, |index| {
        let name = format!("unrelated-{tenth}-{index}");
        config_maps
            .create(&json!({"metadata": {"name": name}, "data": {"settings": "x".repeat(2000)}}));
    });
}

/// A monitored database pod, with about as much in it as the operator puts there.
fn pod(name: &str, hall: &str, string: &str) -> Json {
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
