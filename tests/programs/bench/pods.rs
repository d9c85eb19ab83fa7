//! The monitor, and a thousand reports at once.

use std::{thread::sleep, time::Duration};

use chrono::Utc;
use serde_json::json;

use crate::{
    in_parallel, is_repair,
    lab::{Api, Database, Kind, Lab, eventually, eventually_eq, foundationdb::HALLS, replace_file},
    table::{Row, Samples, megabytes},
};

const REPORT: &str = "hallsync.dev/connection-string";

pub fn monitor(lab: &Lab) -> Vec<Row> {
    let string = |round: usize| format!("mydb:generation{round}@127.0.0.1:4500");
    let file = lab.site.file("fdb.cluster", string(0));
    ["monitored", "bare"].iter().for_each(|pod| lab.pod(pod, &json!({})));
    let monitor = lab.monitor("monitored", &file);
    let pods = Api::connect(&lab.kubernetes.kubeconfig).objects(Kind::Pod, &lab.namespace);
    let write =
        |index: usize| eventually("the patch", || lab.writes().into_iter().nth(index)).ended;
    let time = |samples: &mut Samples, act: &dyn Fn()| {
        let (index, began) = (lab.writes().len(), Utc::now());
        act();
        sleep(Duration::from_millis(100));
        samples.record(began, write(index));
    };
    write(0);

    let (mut bare, mut monitored) = (Samples::default(), Samples::default());
    for round in 1..=100 {
        time(&mut bare, &|| drop(pods.annotate("bare", REPORT, string(round))));
        time(&mut monitored, &|| replace_file(&file, &string(round)));
    }
    let [private, resident] =
        ["Anonymous", "VmRSS"].map(|field| megabytes(monitor.kilobytes(field)));
    let memory =
        format!("{private:.2} MB private, {resident:.1} MB resident with the shared binary");
    vec![
        bare.row("A bare patch of a pod"),
        monitored
            .row("From a file's change to its annotation")
            .against("2 bare patches + 5 ms", monitored.median() <= 2.0 * bare.median() + 5.0),
        Row::new(
            "The monitor's memory",
            memory,
            json!({"privateMB": private, "residentMB": resident}),
        )
        .against("2 MB private", private < 2.0),
    ]
}

pub fn burst(lab: &Lab) -> Vec<Row> {
    const PODS: usize = 1000;
    let mut database = Database::start(lab);
    let (old, pods) = (database.string(), lab.objects(Kind::Pod));
    let halls = HALLS.map(|hall| database.add_hall(lab, hall, &old, &json!({"interval": "1h"})));
    // All in one hall, which is the worst case for that hall.
    in_parallel(PODS, |index| {
        lab.pod(&format!("pod-{index}"), &Database::pod_labels("a"));
        pods.annotate(&format!("pod-{index}"), REPORT, &*old);
    });
    let controllers = HALLS.map(|hall| {
        let mut command = lab.controller_command(hall);
        command.args(["--poll-period=0s", "--client-scan-period=0s", "--member-probe-period=0s"]);
        lab.start_controller(command)
    });
    let wait_until_counted = |string: &str| {
        halls.iter().for_each(|hall| hall.sync().wait_in_sync_with(string));
        eventually_eq("the pods in sync", &PODS, || {
            halls[0].sync().status()["pods"]["inSync"].clone()
        });
        sleep(Duration::from_secs(10));
    };
    wait_until_counted(&old);
    let new = database.change();
    let probes =
        || controllers.each_ref().map(|each| each.metric("hallsync_probes_total", &[]).unwrap());
    let (probes_before, writes_before) = (probes(), lab.writes().len());

    let reporters = Api::connect(&lab.kubernetes.kubeconfig).objects(Kind::Pod, &lab.namespace);
    in_parallel(PODS, |index| drop(reporters.annotate(&format!("pod-{index}"), REPORT, &*new)));
    wait_until_counted(&new);

    let writes = lab.writes().split_off(writes_before);
    let reads = probes()
        .iter()
        .zip(probes_before)
        .map(|(after, before)| after - before)
        .fold(0.0, f64::max);
    let statuses_of = |name: &str| {
        writes
            .iter()
            .filter(|write| write.resource == "connectionsyncs/status" && write.name == name)
            .count()
    };
    let statuses = halls.iter().map(|hall| statuses_of(&hall.sync().name)).max().unwrap();
    let last_repair = writes.iter().rposition(is_repair).unwrap();
    let reported = writes[..last_repair].iter().filter(|write| write.resource == "pods").count();
    let result = format!("{reads} reads, {statuses} status writes; repaired by report {reported}");
    let figures =
        json!({"reads": reads, "statusWrites": statuses, "reportsBeforeTheRepair": reported});
    let holds = reads <= 5.0 && statuses <= 10 && reported < PODS / 2;
    vec![
        Row::new("1,000 pods report at once, busiest hall", result, figures)
            .against("5 reads, 10 writes; no waiting", holds),
    ]
}
