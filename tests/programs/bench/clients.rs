//! Many pods that take their copy once, through a change that puts them all at risk.

use serde_json::json;

use crate::{
    in_parallel,
    lab::{
        Database, Kind, Lab, eventually, eventually_eq,
        workload::{TakenBy, Workload, next_second},
    },
    table::{Row, megabytes},
};

const WORKLOADS: usize = 100;
const REPLICAS: usize = 50;

pub fn measure(lab: &Lab) -> Vec<Row> {
    let database = Database::Etcd(lab.etcd(1));
    let hall = database.add_hall(lab, "a", &database.string(), &json!({"interval": "10s"}));
    let Database::Etcd(mut etcd) = database else { unreachable!() };
    let mut controller = lab.controller("a");
    hall.sync().wait_for("InSync");
    controller.terminate();
    next_second();
    let ways = [TakenBy::Variable, TakenBy::EnvFrom, TakenBy::SubPath, TakenBy::InitContainer];
    in_parallel(WORKLOADS, |index| {
        let (name, copy) =
            (format!("app-{index}"), (Kind::ConfigMap, "mydb-a-endpoints", "endpoints"));
        let workload = Workload::new(
            &lab.kubernetes.api,
            &lab.namespace,
            &name,
            ways[index % ways.len()],
            copy,
        );
        let workload = workload.asking_for_restarts();
        (0..REPLICAS).for_each(|replica| workload.run(&[&replica.to_string()]));
    });
    let mut command = lab.controller_command("a");
    command.arg("--restart-pods");
    let controller = lab.start_controller(command);
    let count = |state: &str| hall.sync().status()["clients"][state].take();
    eventually_eq("the pods", &(WORKLOADS * REPLICAS), || count("current"));
    next_second();
    etcd.add_member();
    eventually_eq("the pods", &(WORKLOADS * REPLICAS), || count("behind"));

    etcd.remove_member(0);
    // No pod is replaced here, so each workload loses one and then waits.
    let evictions = eventually("an eviction in each workload", || {
        let all = lab.writes().into_iter().filter(|write| write.resource == "pods/eviction");
        Some(all.collect::<Vec<_>>()).filter(|all| all.len() >= WORKLOADS)
    });
    let repair = crate::repairs(lab, &lab.namespace).pop().unwrap().began;
    let [first, last] =
        [0, WORKLOADS - 1].map(|at| (evictions[at].ended - repair).as_seconds_f64());
    let peak = megabytes(controller.kilobytes("VmHWM"));
    vec![
        Row::new(
            "5,000 pods that take a copy once",
            format!("peak {peak:.1} MB"),
            json!({"peakMB": peak}),
        )
        .against("60 MB", peak < 60.0),
        Row::new(
            "From their copy's repair to an eviction",
            format!("{first:.2} s in the first of 100 workloads, {last:.1} s in the last"),
            json!({"firstSeconds": first, "lastSeconds": last}),
        )
        .against("2 s to the first", first < 2.0),
    ]
}
