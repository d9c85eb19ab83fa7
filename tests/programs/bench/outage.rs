//! What unreachable databases cost: the one that is healthy, and the controller's memory.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use serde_json::json;

use crate::{
    lab::{
        Controller, Csync, Flavour, Hall, Lab, eventually_within,
        foundationdb::real_library,
        process::{descriptors, kilobytes},
        wait,
    },
    repairs,
    table::{Row, Samples, megabytes},
};

const UNREACHABLE: usize = 100;
const REPAIRS: usize = 3;
const MAX_OPEN_FILES: usize = 1024;
/// Each of the hundred must wait its turn for fdbcli.
const PATIENCE: Duration = Duration::from_mins(5);

fn unreachable_halls(lab: &Lab, count: usize) -> Vec<Csync> {
    let hall = |name: String| {
        let spec = json!({"database": name, "interval": "10s"});
        lab.hall(&name, &lab.dead_string(&name), &spec).sync
    };
    (0..count).map(|index| hall(format!("dead{index}"))).collect()
}

pub fn one_healthy(lab: &Lab) -> Vec<Row> {
    const MEASURE: &str = "One healthy database";
    if let Some(lack) = Flavour::Library.lack() {
        return vec![Row::not_measured(&format!("{MEASURE} among 100 unreachable"), lack)];
    }
    let database = lab.small_foundationdb("mydb");
    let mut healthy = Healthy {
        lab,
        hall: lab.hall("a", &database.string(), &json!({"interval": "10s"})),
        controller: lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace])),
        string: database.string(),
        most_files: 0,
    };
    let alone = healthy.time_repairs(Healthy::spoil);

    // Another hall, since one whose copy is spoilt a fourth time backs off.
    healthy.hall = lab.hall("b", &healthy.string, &json!({"interval": "10s"}));
    healthy.hall.sync.wait_for("InSync");
    let unreachable = unreachable_halls(lab, UNREACHABLE);
    let among = healthy.time_repairs(Healthy::spoil);
    for sync in &unreachable {
        healthy.wait_for("a verdict", || sync.ready()["reason"] == "Unverified");
    }
    let restarted = healthy.time_repairs(Healthy::spoil_and_restart);
    healthy.controller.terminate();

    let beside_alone = |samples: &Samples, measure| {
        samples.row(measure).against("twice that", samples.worst() <= 2.0 * alone.median())
    };
    let files = healthy.most_files;
    vec![
        alone.row(&format!("{MEASURE}, alone: a dead string is repaired")),
        beside_alone(&among, "The same among 100 unreachable databases"),
        beside_alone(&restarted, "The same from a restart among them"),
        Row::new("Open files of one process meanwhile", format!("{files} at most"), json!(files))
            .against("under 1,024", files < MAX_OPEN_FILES),
    ]
}

struct Healthy<'a> {
    lab: &'a Lab,
    hall: Hall,
    string: String,
    controller: Controller,
    most_files: usize,
}

impl Healthy<'_> {
    fn time_repairs(&mut self, provoke: fn(&mut Self) -> DateTime<Utc>) -> Samples {
        let (lab, mut samples) = (self.lab, Samples::default());
        for _ in 0..REPAIRS {
            self.hall.sync.wait_in_sync_with(&self.string);
            let written = repairs(lab, &lab.namespace).len();
            let began = provoke(self);
            self.wait_for("the repair", || repairs(lab, &lab.namespace).len() > written);
            samples.record(began, repairs(lab, &lab.namespace)[written].ended);
            self.hall.wait_for_copies(&self.string);
        }
        samples
    }

    /// The repair that needs most of the clients: an unknown string is dialled before it is replaced.
    fn spoil(&mut self) -> DateTime<Utc> {
        self.hall.set_config_map(&self.lab.dead_string("mydb"));
        Utc::now()
    }

    fn spoil_and_restart(&mut self) -> DateTime<Utc> {
        self.controller.terminate();
        let began = self.spoil();
        self.controller.restart();
        began
    }

    fn wait_for(&mut self, what: &str, is_done: impl Fn() -> bool) {
        eventually_within(PATIENCE, what, || {
            let processes = self.controller.children().into_iter().chain([self.controller.id()]);
            self.most_files = processes.map(descriptors).fold(self.most_files, usize::max);
            is_done().then_some(())
        });
    }
}

/// The library keeps a little of each failed dial, so the later peak must be no higher than the earlier.
pub fn memory(lab: &Lab, duration: Duration) -> Vec<Row> {
    let measure = format!("Ten databases unreachable for {}", humantime::format_duration(duration));
    let Some(library) = real_library() else {
        return vec![Row::not_measured(&measure, "libfdb_c.so")];
    };
    unreachable_halls(lab, 10);
    let mut command = lab.hallsync(&["controller", "-n", &lab.namespace]);
    // With no fdbcli, each child is one that holds the library.
    command.env("PATH", "/nonexistent").env("LD_LIBRARY_PATH", library.parent().unwrap());
    command.env_remove("HALLSYNC_NO_CLIENT_LIBRARY");
    let mut controller = lab.start_controller(command);

    let mut children = HashSet::new();
    let halves = [(); 2].map(|()| {
        let (began, mut peaks) = (Instant::now(), [0; 2]);
        while began.elapsed() < duration / 2 {
            wait::poll(Duration::from_secs(1), || None::<()>);
            let resident = controller.children().into_iter().map(|child| {
                children.insert(child);
                kilobytes(child, "VmRSS")
            });
            let largest = resident.max().unwrap_or(0);
            peaks = [peaks[0].max(largest), peaks[1].max(controller.kilobytes("VmRSS"))];
        }
        peaks.map(megabytes)
    });
    let dials = controller.metric("hallsync_probes_total", &[]).unwrap();
    controller.terminate();

    let [[first, own_first], [second, own_second]] = halves;
    let result = format!(
        "the library's child peaks at {first:.1} MB in the first half and {second:.1} in the second"
    );
    let figures = json!({
        "childPeakMB": [first, second],
        "controllerPeakMB": [own_first, own_second],
        "failedDials": dials,
        "children": children.len(),
    });
    vec![Row::new(&measure, result, figures).against("10% more at most", second <= 1.1 * first)]
}
