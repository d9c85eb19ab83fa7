//! `hallsync check` finds applications' copies.

use serde_json::{Value as Json, json};

use super::{account, assert_shows, bare_hall, cli, suggested, text};
use crate::{
    lab::{Kind, Lab, eventually_eq, foundationdb::generation_id, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        a_dump_names_an_applications_copy_and_an_operators_broken_one,
        a_stale_string_that_cannot_be_mended_is_named_and_a_login_is_not,
        a_secret_is_read_only_when_it_is_named,
        namesakes_are_told_apart_or_said_to_be_in_doubt,
        without_the_right_to_list_it_says_what_it_did_not_search,
    ];
    let on_every_flavour = on_foundationdb![
        each_stale_copy_is_named_with_its_users_and_its_commands_mend_it,
        a_seed_audits_a_database_that_no_operator_runs,
    ];
    [on_the_stand_in, on_every_flavour].concat()
}

fn put(lab: &Lab, name: &str, data: &Json) {
    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": name}, "data": data}));
}

fn settings(string: &str) -> String {
    format!("# café\npassword = it's \"hunter2\"\\\nfdb_cluster = {string}\r\ntimeout = 5\n")
}

/// Each copy of the first database, as `name=state` without its namespace.
fn copies(lab: &Lab, report: &Json) -> Vec<String> {
    let copies = report["databases"][0]["copies"].as_array().unwrap().iter();
    let row = |it: &Json| format!("{}={}", text(&it["name"]), text(&it["state"]));
    copies.map(|it| row(it).replace(&format!("{}/", lab.namespace), "")).collect()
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
    let (old, current) = (database.string(), database.move_coordinators());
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
    let label = format!("hallsync.dev/subscribe={}.mydb", lab.namespace);
    assert_shows(
        &output,
        &["Workloads Deployment/shop Pods shop-abc-1", generation_id(&old), &label],
    );
    assert!(!format!("{output}{report}").contains("hunter2"), "{output}");
    assert!(lab.writes().is_empty());

    suggested(&output).iter().for_each(|command| drop(lab.paste(command).success()));
    let data = lab.objects(Kind::ConfigMap).get("settings")["data"].take();
    assert_eq!(data, json!({"app.properties": settings(&current), "plain": current}));
    assert!(lab.kubectl(&["set", "env", "--list", "deployment/shop"]).contains(&current));
    lab.paste(suggested(&output)[0]).exited_with(1);
    lab.objects(Kind::Pod).delete("shop-abc-1");
    cli(lab, "check", &[]).success();

    // Once a controller runs, the label is that of its ConnectionSync.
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
    let (old, current) = (lab.dead_string("mydb"), lab.dead_string("mydb"));
    bare_hall(lab, "a", &current).set_config_map("");
    bare_hall(lab, "b", &current).set_config_map("mydb@mangled");
    put(lab, "settings", &json!({"app.properties": settings(&old)}));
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
        ],
    );
    assert!(!output.contains("agrees") && !output.contains("hunter2"), "{output}");
    assert_eq!(check(&["-o", "json"]).json()["databases"][0]["copiesDiffer"], true);
}

fn a_stale_string_that_cannot_be_mended_is_named_and_a_login_is_not(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, current) = (database.string(), database.move_coordinators());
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
            "configmap/old:escaped=Foreign",
            "configmap/old:wrapped=Foreign",
        ]
    );
    assert!(!report.to_string().contains("hunter2"), "{report}");
}

fn a_secret_is_read_only_when_it_is_named(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, current) = (database.string(), database.move_coordinators());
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
    let ran = cli(lab, "check", &[]).exited_with(0);
    assert!(ran.stderr.contains("cannot be told") && ran.stderr.contains("of-either"), "{ran:?}");
    assert!(suggested(&ran.stdout).is_empty(), "{ran:?}");
}

fn without_the_right_to_list_it_says_what_it_did_not_search(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    bare_hall(lab, "a", &database.string());
    let rules = json!([
        {"apiGroups": ["apps.foundationdb.org"], "resources": ["foundationdbclusters"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
    ]);
    let kubeconfig = account(lab, "auditor", &rules);
    let ran = cli(lab, "check", &["--kubeconfig", kubeconfig.to_str().unwrap()]).exited_with(0);
    assert!(ran.stderr.contains("configmaps were not searched: you lack the right"), "{ran:?}");
}
