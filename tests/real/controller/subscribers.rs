//! Teams that subscribe by themselves.

use serde_json::{Value as Json, json};

use crate::{
    lab::{Hall, Kind, Lab, Team, eventually, eventually_eq, foundationdb::HALLS},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        a_teams_mistake_is_its_own_and_it_is_told,
        who_is_not_admitted_learns_nothing_and_who_leaves_is_left_alone,
        a_subscriber_that_is_reverted_is_contested_and_delays_no_other,
        pods_that_mount_a_subscriber_are_refreshed_and_counted,
    ];
    [on_the_stand_in, on_foundationdb![any_live_hall_keeps_the_subscribers]].concat()
}

fn condition(hall: &Hall) -> Json {
    let conditions = hall.sync.status()["conditions"].take();
    let mut all = conditions.as_array().into_iter().flatten();
    all.find(|it| it["type"] == "SubscribersReady").cloned().unwrap_or_default()
}

fn events(lab: &Lab, team: &Team) -> Vec<String> {
    let events = lab.kubernetes.api.objects(Kind::Event, &team.namespace).list();
    let about =
        |it: &Json| format!("{} {}", it["regarding"]["name"], it["reason"]).replace('"', "");
    let mut events: Vec<_> = events.iter().map(about).collect();
    events.sort();
    events
}

fn any_live_hall_keeps_the_subscribers(lab: &Lab) {
    let mut database = lab.foundationdb();
    let halls = HALLS.map(|name| lab.hall(name, &database.string(), &lab.admitting_teams()));
    let mut controllers = HALLS.map(|hall| lab.controller(hall));
    let teams = [(); 4].map(|()| lab.team());
    teams.iter().for_each(|team| team.subscribe("fdb"));
    let file = |string: &str| format!("password = hunter2\nfdb_cluster = {string}\n");
    let mut embedded = teams[0].subscriber("settings");
    embedded["metadata"]["annotations"]["hallsync.dev/key"] = "app.properties".into();
    embedded["data"] = json!({"app.properties": file(&database.string())});
    teams[0].config_maps.create(&embedded);
    let wait_for = |string: &str| {
        teams.iter().for_each(|team| eventually_eq("a subscriber", string, || team.copy("fdb")));
        let data = json!({"app.properties": file(string)});
        eventually_eq("the file", &data, || teams[0].config_maps.get("settings")["data"].take());
    };
    wait_for(&database.string());

    for controller in &mut controllers {
        controller.kill();
        wait_for(&database.move_coordinators());
        controller.restart();
    }
    wait_for(&database.move_coordinators());
    for hall in &halls {
        hall.sync.wait_in_sync_with(&database.string());
        let expected = json!({"total": 5, "inSync": 5, "behind": []});
        eventually_eq("the counts", &expected, || hall.sync.status()["subscribers"].take());
        assert_eq!(condition(hall)["status"], "True");
    }
    // However the halls raced, each of the five strings was written once.
    let requests = lab.kubernetes.requests(&teams[1].namespace);
    assert_eq!(
        requests.iter().filter(|it| it.is_write() && it.is_to_a_copy() && it.succeeded()).count(),
        5
    );
}

fn a_teams_mistake_is_its_own_and_it_is_told(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, team) = (database.string(), lab.team());
    let mut objects = ["foreign", "immutable", "unconsenting"].map(|name| team.subscriber(name));
    objects[0]["data"] = json!({"cluster-file": "password: hunter2\nport: 80\n"});
    (objects[1]["data"], objects[1]["immutable"]) = (json!({"cluster-file": old}), true.into());
    objects[2]["metadata"]["annotations"] = json!({});
    let before = objects.map(|object| team.config_maps.create(&object));
    team.subscribe("right");
    let current = database.move_coordinators();
    let hall = lab.hall("a", &old, &lab.admitting_teams());
    let controller = lab.controller("a");

    eventually_eq("the right one", &current, || team.copy("right"));
    let told = ["foreign Foreign", "immutable Immutable"];
    eventually_eq("the team's events", &told, || events(lab, &team));
    hall.sync.wait_in_sync_with(&current);
    controller.wait_for_probes(3);
    let counts = hall.sync.status()["subscribers"].take();
    assert_eq!((&counts["total"], &counts["inSync"]), (&json!(3), &json!(1)));
    assert_eq!(counts["behind"].as_array().unwrap().len(), 2);
    assert_eq!(condition(&hall)["status"], "False");
    assert_eq!(controller.metric("hallsync_subscribers", &["behind"]), Some(2.0));
    assert_eq!(controller.metric("hallsync_subscribers_ready", &[]), Some(0.0));
    assert_eq!(events(lab, &team), told);
    for object in before {
        assert_eq!(team.config_maps.get(object["metadata"]["name"].as_str().unwrap()), object);
    }
    assert!(!format!("{}{}", hall.sync.status(), controller.log()).contains("hunter2"));
}

fn who_is_not_admitted_learns_nothing_and_who_leaves_is_left_alone(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, [stays, outside, expelled]) = (database.string(), [(); 3].map(|()| lab.team()));
    outside.expel();
    [&stays, &outside, &expelled].iter().for_each(|team| team.subscribe("fdb"));
    stays.subscribe("unlabelled");
    let hall = lab.hall("a", &old, &json!({}));
    let controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&old);
    assert_eq!((stays.copy("fdb"), condition(&hall)), (Json::Null, Json::Null));

    hall.sync.change_spec(&lab.admitting_teams());
    eventually_eq("the subscribers", &3, || hall.sync.status()["subscribers"]["inSync"].take());
    expelled.expel();
    let unlabel = json!({"metadata": {"labels": {"hallsync.dev/subscribe": null}}});
    stays.config_maps.patch("unlabelled", &unlabel);
    eventually_eq("the subscribers", &1, || hall.sync.status()["subscribers"]["total"].take());
    let current = database.move_coordinators();
    eventually_eq("the one that stays", &current, || stays.copy("fdb"));
    controller.wait_for_probes(2);
    assert_eq!([stays.copy("unlabelled"), expelled.copy("fdb")], [&*old; 2]);
    assert!(lab.kubernetes.requests(&outside.namespace).is_empty());
    assert!(!hall.sync.status().to_string().contains(&outside.namespace));
}

fn a_subscriber_that_is_reverted_is_contested_and_delays_no_other(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, team) = (database.string(), lab.team());
    ["in-git", "other"].iter().for_each(|name| team.subscribe(name));
    let hall = lab.hall("a", &old, &lab.admitting_teams());
    let _controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&database.move_coordinators());
    let row = eventually("the contest", || {
        team.config_maps.try_patch("argocd", "in-git", &json!({"data": {"cluster-file": old}}));
        let row = hall.sync.status()["subscribers"]["behind"][0].clone();
        (row["state"] == "Contested").then_some(row)
    });
    assert!(row["message"].as_str().unwrap().contains("argocd"), "{row}");
    eventually("the event", || {
        events(lab, &team).contains(&"in-git Contested".into()).then_some(())
    });
    let current = database.move_coordinators();
    eventually_eq("the other", &current, || team.copy("other"));
    hall.sync.wait_in_sync_with(&current);
}

fn pods_that_mount_a_subscriber_are_refreshed_and_counted(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (team, hall) = (lab.team(), lab.hall("a", &database.string(), &lab.admitting_teams()));
    team.subscribe("fdb");
    lab.mounting_pod(&team.namespace, "shop", "fdb");
    lab.mounting_pod(&team.namespace, "blog", "other");
    let pods = lab.kubernetes.api.objects(Kind::Pod, &team.namespace);
    pods.annotate("shop", "hallsync.dev/connection-string", database.string());
    let mut command = lab.controller_command("a");
    command.arg("--refresh-mounts");
    let _controller = lab.start_controller(command);
    let stamp = |pod| pods.get(pod)["metadata"]["annotations"]["hallsync.dev/repaired-at"].take();
    let first = eventually("a refresh", || Some(stamp("shop")).filter(Json::is_string));

    database.move_coordinators();
    eventually("another", || (stamp("shop") != first).then_some(()));
    let behind = json!({"mounting": 1, "current": 0, "behind": 1, "unknown": 0});
    eventually_eq("the pods", &behind, || hall.sync.status()["subscribers"]["pods"].take());
    assert_eq!(stamp("blog"), Json::Null);
}
