//! hallsync never undoes a person's recovery, and never takes another database for its own.

use std::time::Duration;

use serde_json::json;

use super::{assert_no_copy_was_written, config_map_target, next_step, settled_halls};
use crate::{
    lab::{Kind, Lab, eventually, eventually_eq, run, stays},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_every_flavour = on_foundationdb![
        after_every_coordinator_moves_the_same_id_with_old_addresses_is_drift,
        one_halls_hand_edit_is_held_and_not_reverted,
        a_hall_pointed_at_a_restored_database_is_left_there,
        only_accept_ends_an_identity_hold,
        a_rebuilt_database_is_a_mismatch_until_a_person_accepts_it,
        a_cluster_that_is_being_created_is_held,
    ];
    let on_the_stand_in = tests![
        skip_a_pinned_key_and_deletion_each_hold_the_hall,
        a_copy_that_is_reverted_three_times_is_contested,
    ];
    [on_every_flavour, on_the_stand_in].concat()
}

fn after_every_coordinator_moves_the_same_id_with_old_addresses_is_drift(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (halls, _controllers) = settled_halls(lab, &database.string(), "1s");

    database.readdress(&database.coordinator_indices());
    halls[0].set_copies(&database.edited_string());
    halls[1].sync.wait_for("Unverified");
    assert_no_copy_was_written(lab);

    let edited = database.edit_every_cluster_file();
    halls.iter().for_each(|hall| hall.wait_for_copies(&edited));
    assert!(lab.copy_writes().iter().all(|write| !write.name.starts_with("mydb-a")));
}

fn one_halls_hand_edit_is_held_and_not_reverted(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let controller = lab.controller("a");
    hall.sync.wait_for("InSync");

    database.readdress(&database.coordinator_indices()[..1]);
    database.wait_until_it_answers();
    hall.set_copies(&database.edited_string());
    eventually("the hold", || hall.sync.wait_for("Held").contains("hand edit").then_some(()));
    controller.wait_for_probes(2);
    assert_eq!(hall.sync.status()["connectionString"], database.string());
    assert_no_copy_was_written(lab);
}

fn a_hall_pointed_at_a_restored_database_is_left_there(lab: &Lab) {
    let (old, restored) = (lab.small_foundationdb("mydb"), lab.small_foundationdb("mydb"));
    let hall = lab.hall("a", &old.string(), &json!({}));
    let controller = lab.controller("a");
    hall.sync.wait_for("InSync");

    hall.set_copies(&restored.string());
    hall.sync.wait_for("IdentityMismatch");
    drop(controller);
    let controller = lab.controller("a");
    controller.wait_for_probes(4);
    let message = hall.sync.wait_for("IdentityMismatch");
    assert_no_copy_was_written(lab);

    lab.paste(next_step(&message)).success();
    hall.sync.wait_in_sync_with(&restored.string());
    assert_no_copy_was_written(lab);
}

fn only_accept_ends_an_identity_hold(lab: &Lab) {
    let (old, mut restored) = (lab.small_foundationdb("mydb"), lab.small_foundationdb("mydb"));
    let hall = lab.hall("a", &old.string(), &json!({}));
    let controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    // An identity that was set before the hold is no decision about it.
    let identity = hall.sync.status()["identity"].take();
    hall.sync.change_spec(&json!({"identity": identity}));
    hall.set_copies(&restored.string());
    hall.sync.wait_for("IdentityMismatch");

    restored.stop_all();
    hall.sync.check_now();
    controller.wait_for_probes(6);
    assert!(hall.sync.wait_for("IdentityMismatch").contains("hallsync accept mydb"));
    assert_no_copy_was_written(lab);

    let accept = ["accept", "mydb", "-n", &lab.namespace, "--timeout=2m", "--identity"];
    run(lab.hallsync(&accept).arg(identity.as_str().unwrap())).success();
    hall.wait_for_copies(&old.string());
}

fn a_rebuilt_database_is_a_mismatch_until_a_person_accepts_it(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    let first = hall.sync.status()["identity"].clone();

    database.rebuild();
    hall.sync.wait_for("IdentityMismatch");
    hall.sync.change_spec(&json!({"targets": [config_map_target("app")]}));
    let message = hall.sync.wait_for("IdentityMismatch");
    assert_eq!(hall.sync.status()["identity"], first);
    assert_no_copy_was_written(lab);

    lab.paste(next_step(&message)).success();
    hall.sync.wait_for("InSync");
    assert_ne!(hall.sync.status()["identity"], first);
    assert_eq!(hall.config_maps().get("app")["data"]["cluster-file"], database.string());
}

fn a_cluster_that_is_being_created_is_held(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let source = json!({"foundationDB": {"cluster": "mydb-a", "seeds": [database.string()]}});
    let hall = lab.hall("a", "", &json!({"source": source, "targets": [config_map_target("app")]}));
    let _controller = lab.controller("a");
    hall.sync.wait_for("Held");
    stays(Duration::from_secs(3), "no write of a copy", || lab.copy_writes().is_empty());

    hall.set_status(&database.string());
    hall.sync.wait_for("InSync");
    assert_eq!(hall.config_maps().get("app")["data"]["cluster-file"], database.string());
}

fn skip_a_pinned_key_and_deletion_each_hold_the_hall(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let controller = lab.controller("a");
    let pin = json!({"configMap": {"data": {"cluster-file": database.string()}}});
    for spec in [json!({"skip": true}), pin] {
        hall.sync.wait_in_sync_with(&database.string());
        hall.clusters().patch(&hall.cluster, &json!({"spec": spec}));
        let message = hall.sync.wait_for("Held");
        let (old, new) = (database.string(), database.move_coordinators());
        controller.wait_for_probes(3);
        assert_eq!(hall.copies(), [&*old; 2]);

        lab.paste(next_step(&message)).success();
        hall.wait_for_copies(&new);
    }

    hall.clusters()
        .patch(&hall.cluster, &json!({"metadata": {"finalizers": ["lab.invalid/keep"]}}));
    hall.clusters().delete(&hall.cluster);
    eventually("the hold", || hall.sync.wait_for("Held").contains("being deleted").then_some(()));
    let old = database.string();
    database.move_coordinators();
    controller.wait_for_probes(3);
    assert_eq!(hall.copies(), [&*old; 2]);
}

fn a_copy_that_is_reverted_three_times_is_contested(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, new) = (database.string(), database.move_coordinators());
    let hall = lab.hall("a", &new, &json!({"targets": [config_map_target("app")]}));
    let controller = lab.controller("a");
    let config_maps = lab.objects(Kind::ConfigMap);
    let held = || config_maps.get("app")["data"]["cluster-file"].clone();

    for _ in 0..3 {
        eventually_eq("the repaired copy", &new, held);
        config_maps.try_patch("argocd-controller", "app", &json!({"data": {"cluster-file": old}}));
    }
    assert!(hall.sync.wait_for("Contested").contains("argocd-controller"));
    controller.wait_for_probes(3);
    assert_eq!(held(), old);

    // It holds up no other copy.
    hall.wait_for_copies(&database.move_coordinators());
}
