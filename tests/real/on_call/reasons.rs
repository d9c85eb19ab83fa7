//! What kubectl shows for each reason, and that each message's command does what it says.

use serde_json::{Value as Json, json};

use super::{Incident, account, assert_shows, bare_hall, next_step, text};
use crate::{
    lab::{Controller, FoundationDb, Hall, Kind, Lab, eventually, foundationdb::generation_id},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        each_event_shows_the_string_of_its_own_change,
        held_says_how_to_lift_each_hold,
        unverified_says_why_and_since_when,
        identity_mismatch_says_how_to_accept_the_new_database,
        foreign_says_how_to_adopt_that_target_and_no_other,
        blocked_says_how_to_consent_or_what_is_immutable,
        contested_names_the_other_writer,
        forbidden_names_the_right,
        etcd_messages_end_in_etcdctl,
    ];
    [on_foundationdb![get_and_describe_tell_the_whole_story], on_the_stand_in].concat()
}

/// Waits for `reason`, sees that kubectl shows it, and returns the message.
#[track_caller]
pub fn shown(lab: &Lab, hall: &Hall, reason: &str, pieces: &[&str]) -> String {
    let message = eventually(&format!("{reason} to say {pieces:?}"), || {
        let message = hall.sync.wait_for(reason);
        pieces.iter().all(|piece| message.contains(piece)).then_some(message)
    });
    let name = &*hall.cluster;
    assert_shows(&lab.kubectl(&["get", "csync", name]), &[reason]);
    let described = lab.kubectl(&["describe", "csync", name]);
    assert_shows(&described, pieces);
    message
}

fn one_hall(lab: &Lab, spec: &Json) -> (FoundationDb, Hall, Controller) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), spec);
    (database, hall, lab.controller("a"))
}

fn app_target() -> Json {
    json!({"configMap": {"name": "app", "key": "file"}})
}

fn events(lab: &Lab, reason: &str) -> Vec<String> {
    let mut events = lab.objects(Kind::Event).list();
    events.retain(|event| event["reason"] == reason);
    events.sort_by_key(|event| event["eventTime"].to_string());
    events.iter().map(|event| text(&event["note"]).to_owned()).collect()
}

fn get_and_describe_tell_the_whole_story(lab: &Lab) {
    let Incident { database, halls: [a, b, _], stale, current } = Incident::observed(lab);
    let _controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
    let [old, new] = [&stale, &current].map(|string| generation_id(string));
    b.sync.wait_for("InSync");
    let story = [
        format!("Connection String: {current}"),
        "Reached Via: the hall's own copy fdb/mydb-a".to_owned(),
        format!("Extra: {}", database.servers[0].address()),
        format!("Generation ID: {old} Missing: {}", database.servers[3].address()),
        format!("Hall: b Object: {}/mydb-b Ready: True Reason: InSync", lab.namespace),
        format!("Generation ID: {new} Observed At:"),
        "Since:".to_owned(),
        "Warning Drifted".to_owned(),
    ];
    eventually("hall b and the events to show", || {
        let has_event = lab.kubectl(&["describe", "csync", "mydb-a"]).contains("Warning  Drifted");
        (has_event && a.sync.status()["halls"][0]["reason"] == "InSync").then_some(())
    });
    let message = shown(
        lab,
        &a,
        "Drifted",
        &[&format!("fdb/mydb-a and configmap/mydb-a-config:cluster-file hold {old}")],
    );
    assert_shows(&lab.kubectl(&["describe", "csync", "mydb-a"]), &story.each_ref().map(|s| &**s));
    assert_shows(
        &lab.kubectl(&["get", "csync"]),
        &[&format!("mydb-a mydb Observe False Drifted {new}")],
    );

    let wait = format!("kubectl -n {} wait --for=condition=Ready csync/mydb-a", lab.namespace);
    lab.paste(&format!("{wait} --timeout=1s")).exited_with(1);
    lab.paste(&format!("{} && {wait} --timeout=120s", next_step(&message))).success();
    assert_eq!(a.copies(), [&*current; 2]);
    shown(lab, &a, "InSync", &["Both copies hold it."]);
}

fn each_event_shows_the_string_of_its_own_change(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&database.string());
    for _ in 0..3 {
        let string = database.move_coordinators();
        hall.sync.wait_in_sync_with(&string);
        for (reason, ending) in [("NewGeneration", &*string), ("Repaired", generation_id(&string))]
        {
            eventually(reason, || events(lab, reason).pop().filter(|note| note.ends_with(ending)));
        }
    }
    assert_eq!(events(lab, "NewGeneration").len(), 4);
    assert_eq!(hall.sync.status()["history"].as_array().unwrap().len(), 4);
}

fn held_says_how_to_lift_each_hold(lab: &Lab) {
    let (database, hall, _controller) = one_hall(lab, &json!({}));
    let pinned = json!({"configMap": {"data": {"cluster-file": database.string()}}});
    for (spec, cause) in [(json!({"skip": true}), "spec.skip"), (pinned, "pins cluster-file")] {
        hall.clusters().patch(&hall.cluster, &json!({"spec": spec}));
        lab.paste(next_step(&shown(lab, &hall, "Held", &[cause]))).success();
        hall.sync.wait_for("InSync");
    }
    hall.clusters().patch("mydb-a/status", &json!({"status": {"configured": false}}));
    lab.paste(next_step(&shown(lab, &hall, "Held", &["not configured yet"]))).success();
    hall.sync.change_spec(&json!({"source": {"foundationDB": {"cluster": "typo"}}}));
    let message = shown(lab, &hall, "Held", &["typo does not exist"]);
    assert_shows(&lab.paste(next_step(&message)).success(), &["mydb-a"]);
}

fn unverified_says_why_and_since_when(lab: &Lab) {
    let (mut database, hall, _controller) = one_hall(lab, &json!({}));
    lab.pod("storage", &hall.pod_labels());
    hall.sync.wait_for("InSync");
    database.stop_all();
    let pieces = ["No answer from the database since 2", "no coordinator is reachable"];
    let message = shown(lab, &hall, "Unverified", &pieces);
    assert_shows(&lab.paste(next_step(&message)).success(), &["storage"]);
}

fn identity_mismatch_says_how_to_accept_the_new_database(lab: &Lab) {
    let (mut database, hall, _controller) = one_hall(lab, &json!({}));
    hall.sync.wait_for("InSync");
    let pinned = hall.sync.status()["identity"].take();
    database.rebuild();
    lab.paste(next_step(&shown(lab, &hall, "IdentityMismatch", &[text(&pinned)]))).success();
    hall.sync.wait_for("InSync");
    assert_ne!(hall.sync.status()["identity"], pinned);
}

fn foreign_says_how_to_adopt_that_target_and_no_other(lab: &Lab) {
    let config_maps = lab.objects(Kind::ConfigMap);
    config_maps.create(&json!({"metadata": {"name": "app"}, "data": {"file": "a", "other": "b"}}));
    let (database, hall, _controller) = one_hall(lab, &json!({"targets": [app_target()]}));
    let message = shown(lab, &hall, "Foreign", &["configmap/app:file is left alone"]);
    hall.sync.change_spec(&json!({"targets": [{"configMap": {"name": "app", "key": "other"}}]}));
    lab.paste(next_step(&message)).exited_with(1);
    hall.sync.change_spec(&json!({"targets": [app_target()]}));
    lab.paste(next_step(&message)).success();
    hall.sync.wait_for("InSync");
    assert_eq!(config_maps.get("app")["data"], json!({"file": database.string(), "other": "b"}));
}

fn blocked_says_how_to_consent_or_what_is_immutable(lab: &Lab) {
    lab.objects(Kind::Secret).create(&json!({"metadata": {"name": "app"}}));
    let spec = json!({"targets": [{"secret": {"name": "app", "key": "file"}}]});
    let (_database, hall, _controller) = one_hall(lab, &spec);
    lab.paste(next_step(&shown(lab, &hall, "Blocked", &["allow-from"]))).success();
    hall.sync.wait_for("InSync");

    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": "app"}, "immutable": true}));
    hall.sync.change_spec(&json!({"targets": [app_target()]}));
    let message = shown(lab, &hall, "Blocked", &["immutable"]);
    assert_shows(
        &lab.paste(&format!("EDITOR=cat {}", next_step(&message))).success(),
        &["targets:"],
    );
}

fn contested_names_the_other_writer(lab: &Lab) {
    let (_database, hall, _controller) = one_hall(lab, &json!({}));
    eventually("the contest", || {
        let revert = json!({"data": {"cluster-file": ""}});
        hall.config_maps().try_patch("argocd", &hall.config_map, &revert);
        (hall.sync.ready()["reason"] == "Contested").then_some(())
    });
    let message = shown(lab, &hall, "Contested", &["`argocd` keeps reverting"]);
    assert_shows(&lab.paste(next_step(&message)).success(), &["argocd"]);
}

fn forbidden_names_the_right(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = bare_hall(lab, "a", &database.string());
    hall.set_config_map("");
    hall.add_sync(&json!({}));
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["hallsync.dev", "events.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]);
    let mut command = lab.controller_command("a");
    command.env("KUBECONFIG", account(lab, "hallsync-a", &rules));
    let _controller = lab.start_controller(command);
    let message = shown(lab, &hall, "Forbidden", &["lacks the right to patch configmaps"]);
    assert_shows(&lab.paste(next_step(&message)).success(), &["Role/hallsync-a"]);
}

fn etcd_messages_end_in_etcdctl(lab: &Lab) {
    let etcd = lab.etcd(1);
    let source = json!({"etcd": {"endpoints": etcd.client_urls(), "minVoters": 3}});
    let sync = lab.sync("etcd", &json!({"database": "etcd", "hall": "a", "source": source}));
    let _controller = lab.controller("a");
    let message = sync.wait_for("Held");
    let directory = crate::lab::tool("etcdctl").with_file_name("");
    let pasted = lab.paste(&format!("PATH='{}' {}", directory.display(), next_step(&message)));
    assert_shows(&pasted.success(), &["started", &etcd.endpoints()]);
}
