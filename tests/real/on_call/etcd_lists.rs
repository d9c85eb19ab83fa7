//! How `hallsync check --etcd-endpoints` finds and mends lists.

use serde_json::json;

use super::{assert_shows, cli, suggested};
use crate::{
    lab::{Kind, Lab},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        one_command_mends_every_stale_key_of_an_object_and_no_other,
        a_clients_variable_is_named_and_a_members_own_is_not,
    ]
}

fn one_command_mends_every_stale_key_of_an_object_and_no_other(lab: &Lab) {
    let mut etcd = lab.etcd(1);
    let (current, dead) = (etcd.endpoints(), format!("http://{}:2379", lab.site.address()));
    let check =
        |more: &[&str]| cli(lab, "check", &[&["--etcd-endpoints", &current], more].concat());
    assert_shows(&check(&[]).success(), &["No ConfigMap names a member", "HEALTH"]);

    let (config_maps, stale) = (lab.objects(Kind::ConfigMap), format!("{current},{dead}"));
    let data = json!({"one": stale, "two": stale, "dead": dead, "note": "no list"});
    config_maps.create(&json!({"metadata": {"name": "app"}, "data": data}));
    assert_shows(&check(&[]).success(), &["never a member and is left there"]);
    etcd.add_member();
    let current = etcd.endpoints();
    let mend = |more: &[&str]| {
        let output = check(more).exited_with(1).stdout;
        let [command] = suggested(&output)[..] else { panic!("{output}") };
        lab.paste(command).success();
        check(more).success();
        config_maps.get("app")["data"].take()
    };
    assert_eq!(mend(&[]), json!({"one": current, "two": current, "dead": dead, "note": "no list"}));
    for target in ["app:dead", "app:note"] {
        let output = check(&["--target", target]).exited_with(1).stdout;
        assert!(output.contains("Foreign") && suggested(&output).is_empty(), "{output}");
    }
    assert_eq!(mend(&["--target", "app:dead", "--adopt"])["dead"], current);
}

fn a_clients_variable_is_named_and_a_members_own_is_not(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    let (old, own) = (etcd.endpoints(), etcd.members[0].client_url());
    let variables = [("ETCD", &old), ("ETCD_ADVERTISE_CLIENT_URLS", &own)];
    let variables = variables.map(|(name, value)| json!({"name": name, "value": value}));
    let spec = json!({"containers": [{"name": "main", "image": "none", "env": variables}]});
    lab.objects(Kind::Pod).create(&json!({"metadata": {"name": "shop"}, "spec": spec}));
    let check = || cli(lab, "check", &["--etcd-endpoints", &own, "-o", "json"]);
    check().success();

    etcd.add_member();
    let copies = check().exited_with(1).json()["databases"][0]["copies"].take();
    let [copy] = &copies.as_array().unwrap()[..] else { panic!("{copies}") };
    assert_eq!(copy["name"], format!("pod/{}/shop:ETCD", lab.namespace));
    assert_eq!((&copy["state"], &copy["pods"]), (&json!("Stale"), &json!(["shop"])));
}
