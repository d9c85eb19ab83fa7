//! A Deployment for each way of taking a copy, while every member of etcd is replaced.

use std::{collections::BTreeSet, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::{Value as Json, json};

use crate::{
    chart::Chart,
    etcd::Etcd,
    lab::{Csync, Kind, eventually, eventually_eq, run, stays, workload::next_second},
    namespace::{Namespace, is_ready},
};

/// These take the list once, and ask to be restarted.
const RESTARTED: [&str; 4] = ["variable", "env-from", "sub-path", "init-container"];
/// These read a file that follows the list.
const FOLLOWING: [&str; 2] = ["mount", "injected"];
const UNLABELLED: &str = "unlabelled";
const REPLICAS: usize = 2;

/// A client's one request. It leaves a key in etcd with the time of each that succeeds.
const BEAT: &str = r#"etcdctl --command-timeout=5s --endpoints="${endpoints:-$(cat "${FDB_CLUSTER_FILE:-/list/endpoints}")}" put "beat/$APP/$(date +%s)" 1"#;

fn pod(namespace: &Namespace, name: &str, script: &str) -> Json {
    let mut objects = namespace.example("injected.yaml");
    let mut pod = objects[0]["spec"]["template"].take();
    let mut main = pod["spec"]["containers"][0].take();
    (main["image"], main["command"]) =
        (json!(namespace.options.etcd_image), json!(["sh", "-c", script]));
    let files = [("CACERT", "ca.crt"), ("CERT", "tls.crt"), ("KEY", "tls.key")];
    let mut env = Vec::from(files.map(
        |(flag, file)| json!({"name": format!("ETCDCTL_{flag}"), "value": format!("/tls/{file}")}),
    ));
    env.push(json!({"name": "APP", "value": name}));
    let mut mounts = vec![json!({"name": "tls", "mountPath": "/tls"})];
    let mut labels = json!({"app": name});
    match name {
        "variable" | UNLABELLED => {
            let from = json!({"configMapKeyRef": {"name": "store-clients", "key": "endpoints"}});
            env.push(json!({"name": "endpoints", "valueFrom": from}));
        }
        "env-from" => main["envFrom"] = json!([{"configMapRef": {"name": "store-clients"}}]),
        "sub-path" => mounts
            .push(json!({"name": "list", "mountPath": "/list/endpoints", "subPath": "endpoints"})),
        "mount" => mounts.push(json!({"name": "list", "mountPath": "/list"})),
        "init-container" => {
            mounts.push(json!({"name": "own", "mountPath": "/list"}));
            let mut copier = main.clone();
            (copier["name"], copier["command"]) =
                ("copy".into(), json!(["cp", "/from/endpoints", "/list/"]));
            copier["volumeMounts"] = json!([{"name": "list", "mountPath": "/from"}, mounts[1]]);
            pod["spec"]["initContainers"] = json!([copier]);
        }
        _ => labels["hallsync.dev/inject"] = "store-clients".into(),
    }
    if RESTARTED.contains(&name) {
        labels["hallsync.dev/restart"] = "when-needed".into();
    }
    (main["env"], main["volumeMounts"]) = (env.into(), mounts.into());
    pod["metadata"] = json!({"labels": labels, "annotations": {"hallsync.dev/key": "endpoints"}});
    pod["spec"]["containers"] = json!([main]);
    pod["spec"]["terminationGracePeriodSeconds"] = 1.into();
    pod["spec"]["volumes"] = json!([
        {"name": "tls", "secret": {"secretName": "etcd-tls"}},
        {"name": "list", "configMap": {"name": "store-clients"}},
        {"name": "own", "emptyDir": {}},
    ]);
    pod
}

fn deploy(namespace: &Namespace, name: &str) {
    let (metadata, selector) = (json!({"name": name}), json!({"matchLabels": {"app": name}}));
    let template = pod(namespace, name, &format!("while :; do {BEAT}; sleep 4; done"));
    namespace.apply(&[
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
            "spec": {"replicas": REPLICAS, "selector": selector, "template": template}}),
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata,
            "spec": {"minAvailable": 1, "selector": selector}}),
    ]);
}

/// The names of its pods, once all are ready.
fn pods_of(namespace: &Namespace, app: &str) -> BTreeSet<String> {
    eventually(&format!("the pods of {app}"), || {
        let pods = namespace.pods_labelled("app", app);
        let names = pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned());
        (pods.len() == REPLICAS && pods.iter().all(is_ready)).then(|| names.collect())
    })
}

fn evictions(namespace: &Namespace) -> Vec<DateTime<Utc>> {
    let events = namespace
        .objects(Kind::Event)
        .list()
        .into_iter()
        .filter(|it| it["reason"] == "Evicted" && it["regarding"]["kind"] == "Pod");
    events.map(|mut it| serde_json::from_value(it["eventTime"].take()).unwrap()).collect()
}

fn a_job_with_the_monitor_finishes(namespace: &Namespace) {
    let mut template = pod(namespace, "job", &format!(r#"test -w "$FDB_CLUSTER_FILE" && {BEAT}"#));
    template["spec"]["restartPolicy"] = "Never".into();
    namespace.apply(&[json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": template}})]);
    namespace.kubectl(&["wait", "--for=condition=Complete", "--timeout=2m", "job/job"]);
}

/// Adds `etcd-<old + 3>`, and then removes `etcd-<old>`. Returns when that was.
fn replace(namespace: &Namespace, etcd: &Etcd<'_>, old: usize) -> DateTime<Utc> {
    let [gone, first, second, new] = [0, 1, 2, 3].map(|offset| format!("etcd-{}", old + offset));
    let members = namespace.objects(Kind::Other("apps/v1", "StatefulSet", "statefulsets"));
    members.patch("etcd", &json!({"spec": {"replicas": 4}}));
    etcd.add_member(&second, &new);
    namespace.wait_until_ready(&new);
    etcd.ctl(&second, &["member", "remove", &etcd.id_of(&gone)]);
    members.patch("etcd", &json!({"spec": {"replicas": 3, "ordinals": {"start": old + 1}}}));
    etcd.wait_until_listed(&[&first, &second, &new]);
    etcd.removed_at(&second)
}

pub fn outlive_a_whole_turnover(namespace: &Namespace) {
    let etcd = Etcd::found(namespace);
    etcd.enable_authentication();
    Chart::current(namespace)
        .install(&json!({"restarts": {"enabled": true}, "inject": {"enabled": true}}));
    etcd.grow(&namespace.example("etcd.yaml"));
    next_second();
    let labelled = [&RESTARTED[..], &FOLLOWING].concat();
    let all = [&labelled[..], &[UNLABELLED]].concat();
    all.iter().for_each(|app| deploy(namespace, app));
    let pods = |apps: &[&str]| {
        apps.iter().flat_map(|app| pods_of(namespace, app)).collect::<BTreeSet<_>>()
    };
    let (at_first, following) = (pods(&all), pods(&FOLLOWING));
    a_job_with_the_monitor_finishes(namespace);
    let sync = Csync::named(&namespace.api, &namespace.name, "store");
    let count = |state: &str| sync.status()["clients"][state].take();
    let restarted = RESTARTED.len() * REPLICAS;

    replace(namespace, &etcd, 0);
    eventually_eq("the pods behind", &(restarted + REPLICAS), || count("behind"));
    stays(Duration::from_secs(5), "no restart for one address of three", || pods(&all) == at_first);

    let at_risk_since = replace(namespace, &etcd, 1);
    eventually_eq("the pods at risk", &REPLICAS, || count("atRisk"));
    eventually_eq("the restarted pods", &restarted, || count("current"));
    replace(namespace, &etcd, 2);

    let has_a_way = |pod: &&String| {
        let exec = ["exec", pod, "-c", "shop", "--", "sh", "-c", BEAT];
        run(namespace.client("kubectl").args(exec)).code == Some(0)
    };
    let without_a_way: BTreeSet<_> =
        pods(&all).iter().filter(|pod| !has_a_way(pod)).cloned().collect();
    assert_eq!(without_a_way, pods(&[UNLABELLED]));
    assert_eq!(pods(&FOLLOWING), following);
    let status = namespace.hallsync("status").exited_with(1).stdout;
    assert!(without_a_way.iter().all(|pod| status.contains(pod)), "{status}");
    let evictions = evictions(namespace);
    assert_eq!(evictions.len(), restarted);

    let silence = labelled.iter().map(|app| longest_silence(&etcd, app)).max().unwrap();
    let delay = (*evictions.iter().min().unwrap() - at_risk_since).as_seconds_f64();
    println!(
        "\n  No restart for the first member, and {restarted} for the second, the first after {delay:.2} s."
    );
    println!("  {} pods with no label lost etcd, and status names them.", without_a_way.len());
    println!("  No other Deployment, asking every 4 s, went over {silence} s without an answer.");
}

fn longest_silence(etcd: &Etcd<'_>, app: &str) -> u64 {
    let keys = etcd.ctl("etcd-5", &["get", "--prefix", "--keys-only", &format!("beat/{app}/")]);
    let times: Vec<u64> = keys
        .split_whitespace()
        .map(|key| key.rsplit('/').next().unwrap().parse().unwrap())
        .collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap()
}
