//! `hallsync check` finds applications' copies.

use serde_json::json;

use super::{assert_shows, bare_hall, cli, copies, earlier_string, put, suggested, text};
use crate::{
    lab::{Kind, Lab, eventually_eq, foundationdb::generation_id, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        a_dump_names_an_applications_copy_and_an_operators_broken_one,
        an_escaped_or_wrapped_string_is_judged_and_a_login_is_not,
        a_secret_is_read_only_when_it_is_named,
        namesakes_are_told_apart_or_said_to_be_in_doubt,
    ];
    let on_every_flavour = on_foundationdb![
        each_stale_copy_is_named_with_its_users_and_its_commands_mend_it,
        a_seed_audits_a_database_that_no_operator_runs,
    ];
    [on_the_stand_in, on_every_flavour].concat()
}

fn settings(string: &str) -> String {
    format!("# café\npassword = it's \"hunter2\"\\\nfdb_cluster = {string}\r\ntimeout = 5\n")
}

/// The Deployment `shop` and one pod of it, which has `string` as a variable and mounts `settings`.
fn shop(lab: &Lab, string: &str) {
    let container = json!({
        "name": "main", "image": "none",
        "env": [{"name": "FDB", "value": string}],
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
    });
    let volume = json!({"name": "settings", "configMap": {"name": "settings"}});
    let (spec, labels) = (
        json!({"containers": [container], "volumes": [volume]}),
        json!({"pod-template-hash": "abc"}),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    lab.objects(Kind::Other("apps/v1", "Deployment", "deployments")).create(&json!({
        "metadata": {"name": "shop"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-abc", "uid": "1"});
    let metadata = json!({"name": "shop-abc-1", "labels": labels, "ownerReferences": [owner]});
    lab.objects(Kind::Pod).create(&json!({"metadata": metadata, "spec": spec}));
}

fn each_stale_copy_is_named_with_its_users_and_its_commands_mend_it(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, current) = (earlier_string(lab, &database.string()), database.string());
    let hall = bare_hall(lab, "a", &current);
    put(lab, "current", &json!({"twice": format!("a={current}\nb={current}")}));
    put(
        lab,
        "other",
        &json!({"file": lab.dead_string("other"), "sql": "mysql://mydb:hunter2@sql:3306"}),
    );
    cli(lab, "check", &[]).success();

    put(lab, "settings", &json!({"app.properties": settings(&old), "plain": old}));
    put(lab, "whole", &json!({"cluster-file": old}));
    shop(lab, &old);
    let report = cli(lab, "check", &["-o", "json"]).exited_with(1).json();
    assert_eq!(
        copies(lab, &report),
        [
            "configmap/current:twice=InSync",
            "configmap/settings:app.properties=Stale",
            "configmap/settings:plain=Stale",
            "configmap/whole:cluster-file=Stale",
            "deployment/shop:FDB=Stale",
        ]
    );
    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    assert!(!output.contains("hallsync.dev/subscribe"), "no hall admits subscribers: {output}");
    assert_shows(&output, &["Workloads Deployment/shop Pods shop-abc-1", generation_id(&old)]);
    assert!(!format!("{output}{report}").contains("hunter2"), "{output}");
    assert!(lab.writes().is_empty());

    suggested(&output).iter().for_each(|command| drop(lab.paste(command).success()));
    let data = lab.objects(Kind::ConfigMap).get("settings")["data"].take();
    assert_eq!(data, json!({"app.properties": settings(&current), "plain": current}));
    assert!(lab.kubectl(&["set", "env", "--list", "deployment/shop"]).contains(&current));
    lab.paste(suggested(&output)[0]).exited_with(1);
    lab.objects(Kind::Pod).delete("shop-abc-1");
    cli(lab, "check", &[]).success();

    // Once a hall admits subscribers, the label is advised.
    let own = json!({"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}});
    hall.add_sync(&json!({"subscribers": {"namespaceSelector": own}}));
    let _controller = lab.controller("a");
    let next = database.move_coordinators();
    hall.sync.wait_in_sync_with(&next);
    let report = cli(lab, "check", &["--target", "settings:app.properties", "-o", "json"])
        .exited_with(1)
        .json();
    for command in report["databases"][0]["copies"][0]["subscribe"].as_array().unwrap() {
        lab.paste(text(command)).success();
    }
    eventually_eq("the file", &settings(&next), || {
        lab.objects(Kind::ConfigMap).get("settings")["data"]["app.properties"].take()
    });
}

fn a_seed_audits_a_database_that_no_operator_runs(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, current) = (database.string(), database.move_coordinators());
    put(lab, "app", &json!({"cluster-file": old, "note": "no string"}));
    let check = |more: &[&str]| cli(lab, "check", &[&["--seed", &old], more].concat());
    assert_shows(&check(&["--target", "app:note"]).exited_with(1).stdout, &["Foreign"]);
    assert_shows(&check(&["--target", "absent"]).exited_with(1).stdout, &["Missing"]);
    let output = check(&[]).exited_with(1).stdout;
    let [command] = suggested(&output)[..] else { panic!("{output}") };
    lab.paste(command).success();
    assert_eq!(lab.objects(Kind::ConfigMap).get("app")["data"]["cluster-file"], current);
    check(&["--target", "app"]).success();
    cli(lab, "check", &["--seed", "mydb@nowhere"]).exited_with(2);
    cli(lab, "check", &["--seed", &lab.dead_string("mydb")]).exited_with(3);
}

fn a_dump_names_an_applications_copy_and_an_operators_broken_one(lab: &Lab) {
    let current = lab.dead_string("mydb");
    let old = earlier_string(lab, &current);
    bare_hall(lab, "a", &current).set_config_map("");
    bare_hall(lab, "b", &current).set_config_map("mydb@mangled");
    put(lab, "settings", &json!({"app.properties": settings(&old)}));
    put(lab, "unproven", &json!({"cluster-file": lab.dead_string("mydb")}));
    put(lab, "agrees", &json!({"cluster-file": current}));
    shop(lab, &old);
    let dump = lab.site.file("dump.yaml", lab.kubectl(&["get", "fdb,cm,pods", "-o", "yaml"]));
    let check =
        |more: &[&str]| run(lab.hallsync(&["check", "-f"]).arg(&dump).args(more)).exited_with(3);
    let output = check(&[]).stdout;
    assert_shows(
        &output,
        &[
            "mydb-a-config:cluster-file: it is empty",
            "mydb-b-config:cluster-file: its value does not parse",
            &format!("/settings:app.properties: Unknown Generation {}", generation_id(&old)),
            "/shop:FDB",
            "/unproven:cluster-file: Foreign",
        ],
    );
    assert!(!output.contains("agrees") && !output.contains("hunter2"), "{output}");
    assert_eq!(check(&["-o", "json"]).json()["databases"][0]["copiesDiffer"], true);
}

fn an_escaped_or_wrapped_string_is_judged_and_a_login_is_not(lab: &Lab) {
    let database = lab.foundationdb();
    let (old, current) = (earlier_string(lab, &database.string()), database.string());
    bare_hall(lab, "a", &current);
    let spellings = |string: &str| {
        json!({
            "escaped": format!("fdb={}", string.replace(':', "\\:")),
            "wrapped": format!("fdb={}", string.replace(',', ",\\\n  ")),
        })
    };
    put(lab, "current", &spellings(&current));
    put(lab, "login", &json!({"env": "DSN=mydb:hunter2@127.77.5.5:7777"}));
    cli(lab, "check", &[]).success();

    put(lab, "old", &spellings(&old));
    let report = cli(lab, "check", &["-o", "json"]).exited_with(1).json();
    assert_eq!(
        copies(lab, &report),
        [
            "configmap/current:escaped=InSync",
            "configmap/current:wrapped=InSync",
            "configmap/old:escaped=Stale",
            "configmap/old:wrapped=Stale",
        ]
    );
    assert!(!report.to_string().contains("hunter2"), "{report}");
}

fn a_secret_is_read_only_when_it_is_named(lab: &Lab) {
    let database = lab.foundationdb();
    let (old, current) = (earlier_string(lab, &database.string()), database.string());
    bare_hall(lab, "a", &current);
    let secret = json!({"metadata": {"name": "app"}, "stringData": {"file": settings(&old)}});
    lab.objects(Kind::Secret).create(&secret);
    cli(lab, "check", &[]).success();
    assert!(lab.kubernetes.requests(&lab.namespace).iter().all(|it| it.resource != "secrets"));

    let output = cli(lab, "check", &["--target", "secret/app:file"]).exited_with(1).stdout;
    assert!(!output.contains("hunter2"), "{output}");
    lab.paste(suggested(&output)[0]).success();
    let template = "go-template={{.data.file | base64decode}}";
    assert_eq!(lab.kubectl(&["get", "secret", "app", "-o", template]), settings(&current));
}

fn namesakes_are_told_apart_or_said_to_be_in_doubt(lab: &Lab) {
    let [one, other] = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    bare_hall(lab, "a", &one.string());
    bare_hall(lab, "b", &other.string());
    put(lab, "of-one", &json!({"file": one.string()}));
    put(lab, "of-other", &json!({"file": other.string()}));
    put(lab, "of-either", &json!({"file": lab.dead_string("mydb")}));
    let ran = cli(lab, "check", &[]).exited_with(1);
    assert_shows(&ran.stdout, &["of-either:file: Foreign"]);
    assert!(!ran.stdout.contains("of-one") && !ran.stdout.contains("of-other"), "{ran:?}");
    assert!(suggested(&ran.stdout).is_empty(), "{ran:?}");
}
