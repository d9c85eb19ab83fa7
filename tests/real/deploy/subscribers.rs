//! The rights that the chart grants for subscribers.

use serde_json::json;

use super::release::{Release, documents};
use crate::{
    lab::{Api, Kind, Lab, eventually, eventually_eq, random_name},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![one_value_serves_every_team_and_a_policy_confines_it_to_subscribers]
}

fn one_value_serves_every_team_and_a_policy_confines_it_to_subscribers(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (team, hall) = (lab.team(), lab.hall("a", &database.string(), &lab.admitting_teams()));
    team.subscribe("fdb");
    team.config_maps.create(&json!({"metadata": {"name": "private"}}));
    let release = Release::for_one_hall(lab, &json!({}));
    let without = release.controller("a");
    eventually("the missing right", || {
        hall.sync.status()["conditions"].to_string().contains("subscribers.enabled").then_some(())
    });
    hall.sync.wait_for("InSync");
    drop(without);

    let values = json!({"subscribers": {"enabled": true}, "refreshMounts": true});
    let objects = |values| documents(&release.template(values).success()).len();
    assert_eq!(objects(&values) - objects(&json!({"refreshMounts": true})), 4);
    let release = Release::for_one_hall(lab, &values);
    let kubeconfig = lab.kubernetes.kubeconfig_of(&lab.namespace, "hallsync-a", &[]);
    let theirs = Api::connect(&kubeconfig).objects(Kind::ConfigMap, &team.namespace);
    eventually("the policy to take effect", || {
        let (_, reply) =
            theirs.try_patch("test", "private", &json!({"data": {"a": random_name("b")}}));
        reply["message"].as_str()?.contains("is labelled hallsync.dev/subscribe").then_some(())
    });
    for (name, patch) in [
        ("private", json!({"metadata": {"labels": {"hallsync.dev/subscribe": "mydb"}}})),
        ("fdb", json!({"metadata": {"annotations": {"hallsync.dev/allow-from": "other"}}})),
        ("fdb", json!({"metadata": {"finalizers": ["example.com/hold"]}})),
        ("fdb", json!({"immutable": true})),
    ] {
        assert_eq!(theirs.try_patch("test", name, &patch).0, 403, "{patch}");
    }
    for request in ["create configmaps", "delete configmaps", "get secrets"] {
        assert!(!release.may("hallsync-a", &format!("{request} -n {}", team.namespace)));
    }

    let _controller = release.controller("a");
    eventually_eq("the subscriber", &database.string(), || team.copy("fdb"));
    let current = database.move_coordinators();
    eventually_eq("the subscriber", &current, || team.copy("fdb"));
    hall.wait_for_copies(&current);
}
