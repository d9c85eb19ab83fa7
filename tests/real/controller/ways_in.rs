//! Reaching the database when the hall's own string no longer does.

use serde_json::json;

use super::{assert_no_copy_was_written, config_map_target};
use crate::{
    lab::{Kind, Lab, eventually, eventually_eq, foundationdb::stand_in::World},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_every_flavour = on_foundationdb![
        a_stranded_hall_gets_in_by_its_pod_or_by_another_hall,
        a_mistyped_seed_reaches_another_database_and_nothing_is_written,
    ];
    let on_the_stand_in = tests![
        a_client_pod_and_a_listed_target_are_no_way_in,
        seeds_are_enough_where_no_operator_runs,
        a_lost_quorum_is_named,
        a_database_without_an_id_is_pinned_by_description_until_it_gains_one,
    ];
    [on_every_flavour, on_the_stand_in].concat()
}

fn a_stranded_hall_gets_in_by_its_pod_or_by_another_hall(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (dead, first_coordinators) = (database.string(), database.coordinator_indices());
    database.move_coordinators();
    let current = database.move_coordinators();
    database.readdress(&first_coordinators);
    database.wait_until_it_answers();

    let a = lab.hall("a", &dead, &json!({}));
    lab.pod("storage", &a.pod_labels());
    let _monitor = lab.monitor("storage", &database.cluster_file("a"));
    let _a = lab.controller("a");
    a.sync.wait_in_sync_with(&current);
    let c = lab.hall("c", &dead, &json!({}));
    let _c = lab.controller("c");
    c.sync.wait_in_sync_with(&current);

    for (hall, way) in [(a, "pod storage"), (c, "hall a")] {
        let status = hall.sync.status();
        assert_eq!(hall.copies(), [&*current; 2]);
        assert!(status["reachedVia"].as_str().unwrap().contains(way), "{status:#}");
        assert!(status["warnings"].to_string().contains("v2 operator"), "{status:#}");
    }
}

fn a_mistyped_seed_reaches_another_database_and_nothing_is_written(lab: &Lab) {
    let (mut prod, test) = (lab.small_foundationdb("prod"), lab.small_foundationdb("test"));
    prod.stop_all();
    let source = json!({"foundationDB": {"cluster": "mydb-a", "seeds": [test.string()]}});
    let hall = lab.hall("a", &prod.string(), &json!({"source": source}));
    let _controller = lab.controller("a");

    let message = hall.sync.wait_for("IdentityMismatch");
    assert!(message.contains("`prod`") && message.contains("`test`"), "{message}");
    assert!(hall.sync.status()["identity"].is_null());

    prod.start_all();
    hall.sync.wait_in_sync_with(&prod.string());
    assert_no_copy_was_written(lab);
}

fn a_client_pod_and_a_listed_target_are_no_way_in(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let dead = format!("mydb:gone@{}:4500", lab.site.address());
    let copy = json!({"metadata": {"name": "app"}, "data": {"cluster-file": database.string()}});
    lab.objects(Kind::ConfigMap).create(&copy);
    lab.pod("shop", &json!({"app": "shop"}));
    lab.objects(Kind::Pod).annotate("shop", "hallsync.dev/connection-string", database.string());
    let pods = json!([{"selector": {"matchLabels": {"app": "shop"}}}]);
    let hall = lab.hall("a", &dead, &json!({"pods": pods, "targets": [config_map_target("app")]}));
    let controller = lab.controller("a");

    hall.sync.wait_for("Unverified");
    controller.wait_for_probes(1);
    assert_eq!(hall.sync.status()["failedWays"].as_array().unwrap().len(), 1);
    assert_no_copy_was_written(lab);
}

fn seeds_are_enough_where_no_operator_runs(lab: &Lab) {
    let mut database = lab.foundationdb();
    let source = json!({"foundationDB": {"seeds": [database.string()]}});
    let targets = [config_map_target("app")];
    let spec = json!({"database": "mydb", "hall": "a", "interval": "1s", "source": source, "targets": targets});
    let sync = lab.sync("apps", &spec);
    let _controller = lab.controller("a");
    for _ in 0..2 {
        let string = database.move_coordinators();
        sync.wait_in_sync_with(&string);
        assert_eq!(lab.objects(Kind::ConfigMap).get("app")["data"]["cluster-file"], string);
    }
}

fn a_lost_quorum_is_named(lab: &Lab) {
    let mut database = lab.foundationdb();
    database.stop(&database.coordinator_indices()[..2]);
    let hall = lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    let message = hall.sync.wait_for("Unverified");
    assert!(message.contains("no quorum: 2 of 3 coordinators are down (127."), "{message}");
}

fn a_database_without_an_id_is_pinned_by_description_until_it_gains_one(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let mut id = None;
    let mut swap_id = || {
        World::edit(&lab.fdbcli(), |world| {
            std::mem::swap(&mut world.databases.values_mut().next().unwrap().cluster_id, &mut id);
        });
    };
    swap_id();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    eventually_eq("the pin", "mydb", || hall.sync.status()["identity"].clone());

    swap_id();
    eventually("the ID", || {
        hall.sync.status()["identity"].as_str().filter(|id| id.len() == 32).map(drop)
    });
    hall.sync.wait_for("InSync");
}
