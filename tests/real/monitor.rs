//! `hallsync monitor` reports a pod's cluster file on the pod.

use std::{fs, os::unix::fs::symlink, time::Duration};

use serde_json::{Value as Json, json};

use crate::{
    lab::{Kind, Lab, Process, Proxy, eventually, eventually_eq, replace_file, stays},
    runner::Test,
};

const REPORT: &str = "hallsync.dev/connection-string";
const PROBLEM: &str = "hallsync.dev/file-problem";

pub fn tests() -> Vec<Test> {
    tests![
        every_way_of_changing_the_file_is_reported,
        each_swap_of_a_mounts_data_link_is_reported,
        a_malformed_file_is_reported_as_such_and_left_alone,
        it_outlasts_the_api_server_and_a_missing_pod,
        it_waits_for_its_kubeconfig_and_its_rights,
        no_byte_of_a_wrong_file_or_target_is_published,
        an_overwritten_report_is_restored_and_an_idle_monitor_writes_nothing,
        two_monitors_in_one_pod_report_apart_and_fall_silent,
    ]
}

fn string(id: &str) -> String {
    format!("mydb:{id}@127.0.0.1:4500")
}

fn annotation(lab: &Lab, key: &str) -> Json {
    lab.objects(Kind::Pod).get("pod")["metadata"]["annotations"][key].clone()
}

#[track_caller]
fn wait_for_report(lab: &Lab, expected: &str) {
    eventually_eq("the report", expected, || annotation(lab, REPORT));
    assert!(annotation(lab, PROBLEM).is_null());
}

#[track_caller]
fn wait_for_problem(lab: &Lab, words: &str) {
    eventually(words, || annotation(lab, PROBLEM).as_str()?.contains(words).then_some(()));
    assert!(annotation(lab, REPORT).is_null());
}

fn every_way_of_changing_the_file_is_reported(lab: &Lab) {
    lab.pod("pod", &json!({}));
    let directory = lab.site.fresh_path("data");
    let file = directory.join("fdb.cluster");
    let _monitor = lab.monitor("pod", &file);
    wait_for_problem(lab, "missing");

    fs::create_dir(&directory).unwrap();
    fs::write(&file, string("created")).unwrap();
    wait_for_report(lab, &string("created"));
    for id in ["renamed", "renamedAgain"] {
        replace_file(&file, &format!("# two\n# comments\n{}\n", string(id)));
        wait_for_report(lab, &string(id));
    }
    fs::write(&file, string("inPlace")).unwrap();
    wait_for_report(lab, &string("inPlace"));
    fs::write(&file, "http://127.0.0.2:2379/,\nhttp://127.0.0.1:2379\n").unwrap();
    wait_for_report(lab, "http://127.0.0.1:2379,http://127.0.0.2:2379");
    fs::remove_dir_all(&directory).unwrap();
    wait_for_problem(lab, "missing");
}

fn each_swap_of_a_mounts_data_link_is_reported(lab: &Lab) {
    lab.pod("pod", &json!({}));
    let mount = lab.site.directory("mount");
    symlink("..data/fdb.cluster", mount.join("fdb.cluster")).unwrap();
    let swap = |id: &str| {
        let (version, old) = (format!("..{id}"), fs::read_link(mount.join("..data")));
        fs::create_dir(mount.join(&version)).unwrap();
        fs::write(mount.join(&version).join("fdb.cluster"), string(id)).unwrap();
        symlink(&version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
        old.into_iter().for_each(|old| fs::remove_dir_all(mount.join(old)).unwrap());
    };
    swap("first");
    let _monitor = lab.monitor("pod", &mount.join("fdb.cluster"));
    wait_for_report(lab, &string("first"));
    for id in ["second", "third"] {
        swap(id);
        wait_for_report(lab, &string(id));
    }
}

fn a_malformed_file_is_reported_as_such_and_left_alone(lab: &Lab) {
    lab.pod("pod", &json!({}));
    let file = lab.site.file("fdb.cluster", string("good"));
    let _monitor = lab.monitor("pod", &file);
    wait_for_report(lab, &string("good"));
    for (text, cause) in [(string("x") + ",", "comma"), ("x".repeat(1 << 20), "limit")] {
        replace_file(&file, &text);
        wait_for_problem(lab, cause);
        assert!(fs::read_to_string(&file).unwrap() == text);
    }
}

fn it_outlasts_the_api_server_and_a_missing_pod(lab: &Lab) {
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    proxy.cut();
    let file = lab.site.file("fdb.cluster", string("first"));
    let mut command = lab.hallsync(&["monitor"]);
    command.envs([("HALLSYNC_POD", "pod"), ("HALLSYNC_NAMESPACE", &lab.namespace)]);
    command.env("HALLSYNC_FILE", &file).env("KUBECONFIG", &proxy.kubeconfig);
    let mut monitor = lab.site.spawn("monitor", command);
    let wait_for_log = |words| eventually(words, || monitor.log().contains(words).then_some(()));
    wait_for_log("cannot be annotated");

    replace_file(&file, &string("second"));
    proxy.heal();
    wait_for_log("does not exist");
    lab.pod("pod", &json!({}));
    wait_for_report(lab, &string("second"));
    assert_eq!(monitor.terminate().code(), Some(0));
}

fn an_overwritten_report_is_restored_and_an_idle_monitor_writes_nothing(lab: &Lab) {
    lab.pod("pod", &json!({}));
    let (pods, file) = (lab.objects(Kind::Pod), lab.site.file("fdb.cluster", string("right")));
    let mut monitor = lab.monitor("pod", &file);
    wait_for_report(lab, &string("right"));
    for overwritten in [json!(string("older")), Json::Null] {
        pods.annotate("pod", REPORT, overwritten);
        wait_for_report(lab, &string("right"));
    }
    eventually_eq("the writes", &3, || lab.writes().len());

    replace_file(&file, &format!("# only a comment is new\n{}\n", string("right")));
    pods.annotate("pod", "unrelated", "change");
    stays(Duration::from_secs(3), "no write", || lab.writes().len() == 3);
    monitor.restart();
    stays(Duration::from_secs(4), "no write after a restart", || lab.writes().len() == 3);
}

fn two_monitors_in_one_pod_report_apart_and_fall_silent(lab: &Lab) {
    lab.pod("pod", &json!({}));
    let files = ["one", "two"].map(|id| lab.site.file("fdb.cluster", string(id)));
    let mut monitors = files.each_ref().map(|file| lab.monitor("pod", file));
    let wait_for_reports = |ids: [&str; 2]| {
        let expected =
            [0, 1].map(|it| json!({"file": files[it], "connectionString": string(ids[it])}));
        eventually("both reports, and the first in the shared annotation", || {
            let annotations = lab.objects(Kind::Pod).get("pod")["metadata"]["annotations"].take();
            let mut of_files: Vec<_> = annotations.as_object()?.iter().collect();
            of_files.retain(|(key, _)| key.starts_with("hallsync.dev/file-report."));
            of_files.sort_by_key(|(key, _)| *key);
            let parse =
                |(_, text): (_, &Json)| serde_json::from_str(text.as_str().unwrap()).unwrap();
            let reports: Vec<Json> = of_files.into_iter().map(parse).collect();
            let has_both = reports.len() == 2 && expected.iter().all(|it| reports.contains(it));
            (has_both && annotations[REPORT] == reports[0]["connectionString"]).then_some(())
        });
    };
    wait_for_reports(["one", "two"]);
    replace_file(&files[0], &string("three"));
    wait_for_reports(["three", "two"]);
    replace_file(&files[1], &string("four"));
    wait_for_reports(["three", "four"]);

    // One each at the start, one if they raced for the shared annotation, and one for each change.
    monitors.iter_mut().for_each(Process::restart);
    stays(Duration::from_secs(6), "silence", || lab.writes().len() <= 5);
}

fn it_waits_for_its_kubeconfig_and_its_rights(lab: &Lab) {
    lab.pod("pod", &json!({}));
    lab.kubectl(&["create", "serviceaccount", "monitor"]);
    let (kubeconfig, file) = (lab.site.fresh_path("late"), lab.site.file("file", string("held")));
    let mut command = lab.hallsync(&["monitor", "--pod", "pod", "-n", &lab.namespace, "--file"]);
    command.arg(file).env("KUBECONFIG", &kubeconfig);
    let mut monitor = lab.site.spawn("monitor", command);
    let wait_for_log = |words| eventually(words, || monitor.log().contains(words).then_some(()));
    wait_for_log("no way to the API server");

    fs::rename(lab.kubernetes.kubeconfig_of(&lab.namespace, "monitor", &[]), kubeconfig).unwrap();
    wait_for_log("lacks the right to patch pods");
    lab.kubectl(&["create", "role", "monitor", "--verb=list,watch,patch", "--resource=pods"]);
    let account = format!("--serviceaccount={}:monitor", lab.namespace);
    lab.kubectl(&["create", "rolebinding", "monitor", "--role=monitor", &account]);
    wait_for_report(lab, &string("held"));
    assert_eq!(monitor.exit_status(), None);
}

fn no_byte_of_a_wrong_file_or_target_is_published(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let target = json!({"configMap": {"name": "settings", "key": "env"}});
    let more = json!({"targets": [target], "podGracePeriod": "0s"});
    let (hall, settings) = (lab.hall("a", &database.string(), &more), lab.objects(Kind::ConfigMap));
    settings.create(&json!({"metadata": {"name": "settings"}, "data": {"env": "x"}}));
    lab.pod("pod", &hall.pod_labels());
    let file = lab.site.file("env", "");
    let (monitor, controller) = (lab.monitor("pod", &file), lab.controller("a"));

    for (line, wrong) in [
        "DB_PASSWORD=hunter2",
        "DB_URL=postgres://DB_PASSWORD:hunter2@db/shop",
        "DB_PASSWORD:hunter2@db",
        "DB_PASSWORD:hunter2@db.localhost:5432",
        "https://hunter2/DB_PASSWORD",
    ]
    .into_iter()
    .enumerate()
    {
        let text = "\n".repeat(line + 1) + wrong;
        replace_file(&file, &text);
        settings.patch("settings", &json!({"data": {"env": text}}));
        let place = format!("line {}, column", line + 2);
        wait_for_problem(lab, &format!("malformed: {place}"));
        let status = eventually("status to name the line", || {
            let status = hall.sync.status();
            let pod = status["pods"]["stalePods"][0]["message"].as_str()?;
            pod.contains(&place).then(|| status.to_string())
        });
        assert_eq!(hall.sync.status()["targets"][2]["state"], "Foreign");
        let published = [
            status,
            lab.objects(Kind::Pod).get("pod").to_string(),
            json!(lab.objects(Kind::Event).list()).to_string(),
            monitor.log(),
            controller.log(),
        ];
        for text in published.map(|text| text.to_lowercase()) {
            assert!(!text.contains("hunter2") && !text.contains("db_password"), "{text}");
        }
    }
}
