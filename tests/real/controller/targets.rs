//! Listed ConfigMaps and Secrets.

use k8s_openapi::ByteString;
use serde_json::json;

use super::{assert_no_copy_was_written, config_map_target, next_step};
use crate::{
    lab::{Hall, Kind, Lab, eventually_eq, foundationdb::Blueprint},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_the_stand_in = tests![
        a_secret_is_written_only_once_it_consents,
        a_foreign_value_is_left_alone_until_it_is_adopted,
        a_mangled_cluster_file_is_not_in_sync,
        a_copy_that_only_looks_different_is_not_rewritten,
        an_operators_config_map_is_refused_as_a_target,
        two_keys_of_one_config_map_are_both_kept,
    ];
    [
        on_foundationdb![
            a_consenting_target_in_another_namespace_is_kept_in_step,
            a_namesakes_string_is_foreign,
            a_database_on_port_4000_works_everywhere
        ],
        on_the_stand_in,
    ]
    .concat()
}

fn a_consenting_target_in_another_namespace_is_kept_in_step(lab: &Lab) {
    let mut database = lab.foundationdb();
    let namespace = lab.another_namespace();
    let theirs = lab.kubernetes.api.objects(Kind::ConfigMap, &namespace);
    let target =
        json!({"configMap": {"name": "app", "key": "cluster-file", "namespace": namespace}});
    let hall = lab.hall("a", &database.string(), &json!({"targets": [target]}));
    let controller = lab.controller("a");
    let message = hall.sync.wait_for("Blocked");
    assert!(theirs.get("app").is_null());

    theirs.create(&json!({"metadata": {"name": "app"}}));
    controller.wait_for_probes(2);
    assert!(theirs.get("app")["data"].is_null());

    lab.paste(next_step(&message)).success();
    hall.sync.wait_for("InSync");
    hall.sync.wait_in_sync_with(&database.move_coordinators());
    let copy = theirs.get("app");
    assert_eq!(copy["data"], json!({"cluster-file": database.string()}));
    assert!(copy["metadata"]["labels"].is_null() && copy["metadata"]["ownerReferences"].is_null());
}

fn a_secret_is_written_only_once_it_consents(lab: &Lab) {
    let mut database = lab.foundationdb();
    let secrets = lab.objects(Kind::Secret);
    secrets.create(&json!({"metadata": {"name": "app"}, "stringData": {"password": "kept"}}));
    let targets = json!([{"secret": {"name": "app", "key": "fdb.cluster"}}]);
    let hall = lab.hall("a", &database.string(), &json!({"targets": targets}));
    let _controller = lab.controller("a");
    let message = hall.sync.wait_for("Blocked");
    assert_no_copy_was_written(lab);

    lab.paste(next_step(&message)).success();
    hall.sync.wait_for("InSync");
    hall.sync.wait_in_sync_with(&database.move_coordinators());
    let [password, file] = ["kept", &database.string()].map(|text| ByteString(text.into()));
    assert_eq!(secrets.get("app")["data"], json!({"password": password, "fdb.cluster": file}));
}

fn a_foreign_value_is_left_alone_until_it_is_adopted(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let config_maps = lab.objects(Kind::ConfigMap);
    let other = format!("billing:x@{}:4500", lab.site.address());
    config_maps.create(&json!({"metadata": {"name": "app"}, "data": {"cluster-file": other}}));
    let hall = lab.hall("a", &database.string(), &json!({"targets": [config_map_target("app")]}));
    let _controller = lab.controller("a");
    let message = hall.sync.wait_for("Foreign");
    assert!(message.contains("`billing`"), "{message}");
    assert_no_copy_was_written(lab);

    lab.paste(next_step(&message)).success();
    hall.sync.wait_for("InSync");
    assert_eq!(config_maps.get("app")["data"]["cluster-file"], database.string());
}

fn a_copy_that_only_looks_different_is_not_rewritten(lab: &Lab) {
    let database = lab.foundationdb();
    let string = database.string();
    let (head, coordinators) = string.split_once('@').unwrap();
    let reordered: Vec<&str> = coordinators.rsplit(',').collect();
    let respelled = format!("# a comment\r\n{head}@{}(fromHostname)\n", reordered.join(", "));
    let hall = lab.hall("a", &respelled, &json!({}));
    let _controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&string);
    assert_no_copy_was_written(lab);
}

fn an_operators_config_map_is_refused_as_a_target(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let other = Hall::create(&lab.kubernetes.api, &lab.namespace, "b", "");
    let targets = [config_map_target(&other.config_map)];
    let hall = lab.hall("a", &database.string(), &json!({"targets": targets}));
    let controller = lab.controller("a");
    assert!(hall.sync.wait_for("Blocked").contains("operator's own ConfigMap"));

    // Nor may it be created ahead of its operator.
    other.config_maps().delete(&other.config_map);
    controller.wait_for_probes(3);
    assert!(hall.sync.wait_for("Blocked").contains("operator's own ConfigMap"));
    assert_no_copy_was_written(lab);
}

fn two_keys_of_one_config_map_are_both_kept(lab: &Lab) {
    let mut database = lab.foundationdb();
    let targets = ["one", "two"].map(|key| json!({"configMap": {"name": "app", "key": key}}));
    let hall = lab.hall("a", &database.string(), &json!({"targets": targets}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let string = database.move_coordinators();
    hall.sync.wait_in_sync_with(&string);

    let copy = hall.config_maps().get("app");
    assert_eq!(copy["data"], json!({"one": string, "two": string}));
    assert!(copy["metadata"]["ownerReferences"].is_null());
}

fn a_namesakes_string_is_foreign(lab: &Lab) {
    let [production, staging] = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    let data = json!({"cluster-file": staging.string()});
    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": "app"}, "data": data}));
    let hall = lab.hall("a", &production.string(), &json!({"targets": [config_map_target("app")]}));
    let controller = lab.controller("a");
    let message = hall.sync.wait_for("Foreign");
    assert!(message.contains("neither a generation ID nor a coordinator"), "{message}");
    controller.wait_for_probes(3);
    assert_no_copy_was_written(lab);
}

fn a_mangled_cluster_file_is_not_in_sync(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let data = json!({"cluster-file": format!("{};", database.string())});
    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": "app"}, "data": data}));
    let hall = lab.hall("a", &database.string(), &json!({"targets": [config_map_target("app")]}));
    let _controller = lab.controller("a");
    assert!(hall.sync.wait_for("Foreign").contains("semicolon"));
}

fn a_database_on_port_4000_works_everywhere(lab: &Lab) {
    let database = lab.foundationdb_from(&Blueprint {
        is_small: true,
        port: Some(4000),
        ..Blueprint::default()
    });
    let string = database.string();
    let (_, coordinator) = string.split_once('@').unwrap();
    assert!(coordinator.ends_with(":4000"), "{string}");
    let data = json!({"cluster-file": format!("fdb = mydb:old@{coordinator}\n")});
    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": "app"}, "data": data}));
    let hall = lab.hall("a", &string, &json!({"targets": [config_map_target("app")]}));
    lab.pod("server", &hall.pod_labels());
    let _monitor = lab.monitor("server", &lab.site.file("fdb.cluster", &string));
    let _controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&string);
    assert_eq!(hall.config_maps().get("app")["data"]["cluster-file"], format!("fdb = {string}\n"));
    eventually_eq("the pods in sync", &1, || hall.sync.status()["pods"]["inSync"].take());
}
