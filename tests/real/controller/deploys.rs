//! A team's own deploys work as well with hallsync as without it.

use std::{fs, time::Duration};

use serde_json::{Value as Json, json};

use super::config_map_target;
use crate::{
    lab::{Kind, Lab, Objects, eventually, eventually_eq, run, stays, tool},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        helm_upgrades_and_rolls_back_after_a_repair,
        server_side_apply_works_on_a_target_a_secret_and_a_subscriber,
        a_field_is_given_up_whoever_else_manages_the_object,
        a_deleted_target_is_left_for_its_owner_to_put_back,
        a_contest_is_told_to_the_team_and_a_check_tries_at_once,
    ]
}

fn settings(string: &str) -> String {
    format!("retries = 3\nfdb = {string}\n")
}

fn held(objects: &Objects, name: &str) -> Json {
    objects.get(name)["data"]["cluster-file"].take()
}

/// Waits until hallsync has repaired the object and owns none of its keys.
fn wait_for_release(objects: &Objects, name: &str, expected: &Json) {
    eventually("the repair and its release", || {
        let object = objects.get(name);
        let mut managers = object["metadata"]["managedFields"].as_array()?.iter();
        let is_owned = managers.any(|it| it["fieldsV1"]["f:data"].get("f:cluster-file").is_some());
        (object["data"]["cluster-file"] == *expected && !is_owned).then_some(())
    });
}

fn helm_upgrades_and_rolls_back_after_a_repair(lab: &Lab) {
    let mut database = lab.foundationdb();
    let chart = lab.site.directory("chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
    let data =
        json!({"cluster-file": settings(&database.string()), "build": "{{ .Values.build }}"});
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": data});
    fs::write(chart.join("templates/app.yaml"), object.to_string()).unwrap();
    let helm = |arguments: &[&str]| {
        let mut command = lab.site.command(tool("helm"));
        command.arg("--kubeconfig").arg(&lab.kubernetes.kubeconfig).args(["-n", &lab.namespace]);
        run(command.args(arguments).current_dir(&chart)).success();
    };
    helm(&["install", "shop", ".", "--set", "build=1"]);
    let hall = lab.hall("a", &database.string(), &json!({"targets": [config_map_target("app")]}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let current = json!(settings(&database.move_coordinators()));

    for (deploy, build) in [
        (&["upgrade", "shop", ".", "--set", "build=2"][..], "2"),
        (&["upgrade", "shop", ".", "--set", "build=3"], "3"),
        (&["rollback", "shop", "1"], "1"),
    ] {
        wait_for_release(&hall.config_maps(), "app", &current);
        helm(deploy);
        assert_eq!(hall.config_maps().get("app")["data"]["build"], build);
    }
    wait_for_release(&hall.config_maps(), "app", &current);
    assert!(lab.objects(Kind::Event).list().iter().all(|event| event["reason"] != "Contested"));
}

fn server_side_apply_works_on_a_target_a_secret_and_a_subscriber(lab: &Lab) {
    let (mut database, team) = (lab.foundationdb(), lab.team());
    let base64 = |text: &str| json!(k8s_openapi::ByteString(text.into()));
    let metadata = |namespace: &str| {
        let mut metadata = team.subscriber("app")["metadata"].take();
        metadata["namespace"] = namespace.into();
        metadata
    };
    let old = database.string();
    let items = [
        ("ConfigMap", &lab.namespace, json!(old)),
        ("Secret", &lab.namespace, base64(&old)),
        ("ConfigMap", &team.namespace, json!(old)),
    ];
    let items = items.map(|(kind, namespace, value)| {
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata(namespace), "data": {"cluster-file": value}})
    });
    let file = lab
        .site
        .file("app.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let apply = || {
        run(lab.kubernetes.kubectl().args(["apply", "--server-side", "-f"]).arg(&file)).success()
    };
    apply();
    let mut more = lab.admitting_teams();
    more["targets"] =
        json!([config_map_target("app"), {"secret": {"name": "app", "key": "cluster-file"}}]);
    let hall = lab.hall("a", &old, &more);
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let new = database.move_coordinators();

    let wait_for_all = || {
        wait_for_release(&hall.config_maps(), "app", &json!(new));
        wait_for_release(&lab.objects(Kind::Secret), "app", &base64(&new));
        wait_for_release(&team.config_maps, "app", &json!(new));
    };
    wait_for_all();
    apply();
    wait_for_all();
}

fn a_field_is_given_up_whoever_else_manages_the_object(lab: &Lab) {
    let (database, config_maps) = (lab.small_foundationdb("mydb"), lab.objects(Kind::ConfigMap));
    let names = ["written-by-an-earlier-release", "created-empty", "created-by-hallsync"];
    config_maps.create(&json!({"metadata": {"name": names[0]}, "data": {"theirs": "1"}}));
    config_maps.try_patch(
        "hallsync",
        names[0],
        &json!({"data": {"cluster-file": database.string()}}),
    );
    config_maps.create(&json!({"metadata": {"name": names[1]}}));
    lab.hall("a", &database.string(), &json!({"targets": names.map(config_map_target)}));
    let controller = lab.controller("a");
    names.iter().for_each(|name| wait_for_release(&config_maps, name, &json!(database.string())));
    controller.wait_for_probes(3);
    assert_eq!(lab.writes().iter().filter(|write| write.is_release()).count(), names.len());

    for name in names {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"cluster-file": ""}});
        let file = lab.site.file("app.json", object.to_string());
        lab.kubectl(&["apply", "--server-side", "-f", file.to_str().unwrap()]);
    }
}

fn a_deleted_target_is_left_for_its_owner_to_put_back(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({"targets": [config_map_target("app")]}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"theirs": "kept"}});
    let file = lab.site.file("app.json", object.to_string());
    let whole = json!({"theirs": "kept", "cluster-file": database.string()});
    let data = || hall.config_maps().get("app")["data"].take();

    hall.config_maps().delete("app");
    assert!(hall.sync.wait_for("Drifted").contains("to put it back"));
    lab.kubectl(&["create", "-f", file.to_str().unwrap()]);
    eventually_eq("the keys", &whole, data);
    lab.kubectl(&["replace", "--force", "-f", file.to_str().unwrap()]);
    eventually_eq("the keys", &whole, data);

    // One that nobody puts back is created after all.
    hall.config_maps().delete("app");
    eventually_eq("the new object", &database.string(), || held(&hall.config_maps(), "app"));
}

fn a_contest_is_told_to_the_team_and_a_check_tries_at_once(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, new) = (database.string(), database.move_coordinators());
    let hall = lab.hall("a", &new, &json!({"targets": [config_map_target("app")]}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let config_maps = hall.config_maps();
    let revert_until_contested = || {
        eventually("the contest", || {
            config_maps.try_patch("argocd", "app", &json!({"data": {"cluster-file": old}}));
            Some(hall.sync.status()["targets"][2].take()).filter(|row| row["state"] == "Contested")
        })
    };
    let time = |it: &Json| it.as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let first = revert_until_contested();
    assert!(hall.sync.wait_for("Contested").contains(" until 20"));
    let is_on_the_copy =
        |it: &Json| it["reason"] == "Contested" && it["regarding"]["kind"] == "ConfigMap";
    let event = eventually("the event", || {
        lab.objects(Kind::Event).list().into_iter().find(is_on_the_copy)
    });
    assert!(event["note"].as_str().unwrap().contains("`argocd`"), "{event}");

    let mut row = first.clone();
    for _ in 0..3 {
        stays(Duration::from_secs(1), "the back-off", || held(&config_maps, "app") == old);
        hall.sync.check_now();
        eventually_eq("the copy", &new, || held(&config_maps, "app"));
        hall.sync.wait_for("InSync");
        let repaired = lab.copy_writes().pop().unwrap().ended;
        assert!(repaired < time(&row["retryAt"]), "the check did not end the back-off: {row}");
        row = revert_until_contested();
        assert_eq!(row["since"], first["since"]);
        assert!((time(&row["retryAt"]) - chrono::Utc::now()).num_seconds() < 60, "{row}");
    }
}
