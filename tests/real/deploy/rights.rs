//! What the chart's accounts may do, and what one namespace can get of another through them.

use serde_json::{Value as Json, json};

use super::release::{ROLE, Release, items};
use crate::{
    lab::{
        Controller, Csync, Hall, Kind, Lab, eventually_eq, foundationdb::generation_id, random_name,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        the_default_rights_are_narrow,
        roles_in_two_namespaces_are_enough,
        a_missing_right_is_named_with_its_verb_and_resource,
        a_cluster_role_serves_every_namespace_and_still_no_secret,
        one_namespace_gets_nothing_of_another_without_consent,
    ]
}

fn consenting(name: &str, namespace: &str) -> Json {
    json!({"metadata": {"name": name, "annotations": {"hallsync.dev/allow-from": namespace}}})
}

fn states(sync: &Csync) -> Json {
    items(&sync.status()["targets"]).iter().map(|target| target["state"].clone()).collect()
}

fn the_default_rights_are_narrow(lab: &Lab) {
    let secrets = json!([{"name": "tls"}, {"name": "app", "write": true}]);
    let release = Release::install(lab, &json!({"secrets": secrets}));
    for granted in ["get secret/tls", "patch secret/app", "patch lease/hallsync", "patch pods"] {
        assert!(release.may("hallsync", granted), "{granted}");
    }
    for withheld in [
        "get secret/other",
        "patch secret/tls",
        "list secrets",
        "watch secrets",
        "create pods --subresource=eviction",
        "delete pods",
        "delete configmaps",
        "patch foundationdbclusters",
        "patch lease/other",
        "get configmaps -n default",
        "list connectionsyncs --all-namespaces",
    ] {
        assert!(!release.may("hallsync", withheld), "{withheld}");
    }
    assert!(!release.template(&json!({})).success().contains("ClusterRole"));
}

fn roles_in_two_namespaces_are_enough(lab: &Lab) {
    let (api, shop) = (&lab.kubernetes.api, lab.another_namespace());
    let [config_maps, secrets] =
        [Kind::ConfigMap, Kind::Secret].map(|kind| api.objects(kind, &shop));
    config_maps.create(&consenting("fdb", &lab.namespace));
    secrets.create(&consenting("fdb", &lab.namespace));
    let copy = json!({"namespace": shop, "name": "fdb", "key": "cluster-file"});
    let more = json!({
        "targets": [{"configMap": copy}, {"secret": copy}, {"configMap": {"name": "new", "key": "k"}}],
        "pods": [{"namespace": shop, "selector": {}}],
    });
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &more);
    let current = database.move_coordinators();
    let secret = json!({"namespace": shop, "name": "fdb", "write": true});
    let release =
        Release::for_one_hall(lab, &json!({"targetNamespaces": [shop], "secrets": [secret]}));
    let _controller = release.controller("a");

    hall.sync.wait_in_sync_with(&current);
    assert_eq!(states(&hall.sync), json!(vec!["InSync"; 5]));
    assert_eq!(config_maps.get("fdb")["data"]["cluster-file"], current);
    assert!(secrets.get("fdb")["data"]["cluster-file"].is_string());
    eventually_eq("an event", &false, || lab.objects(Kind::Event).list().is_empty());
    release.assert_nothing_was_refused_in(&lab.namespace);
    release.assert_nothing_was_refused_in(&shop);
    assert!(!release.may("hallsync-a", &format!("create configmaps -n {shop}")));
}

fn a_missing_right_is_named_with_its_verb_and_resource(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = lab.hall("a", &database.string(), &json!({}));
    let release = Release::for_one_hall(lab, &json!({}));
    let rules = lab.objects(ROLE).get("hallsync-a")["rules"].take();
    let withhold = |verb: &str, resource: &str| {
        let mut rules = items(&rules).to_vec();
        for rule in rules.iter_mut().filter(|rule| rule["resources"][0] == resource) {
            rule["verbs"].as_array_mut().unwrap().retain(|granted| granted != verb);
        }
        rules.retain(|rule| !items(&rule["verbs"]).is_empty());
        lab.objects(ROLE).patch("hallsync-a", &json!({"rules": rules}));
    };

    for (verb, resource) in [
        ("patch", "foundationdbclusters/status"),
        ("patch", "configmaps"),
        ("get", "configmaps"),
        ("get", "foundationdbclusters"),
        ("list", "pods"),
    ] {
        withhold(verb, resource);
        database.move_coordinators();
        let mut controller = release.controller("a");
        let words = format!("{verb} {resource} ");
        eventually_eq(&words, &true, || hall.sync.status().to_string().contains(&words));
        if resource != "pods" {
            assert!(hall.sync.wait_for("Forbidden").contains(&words));
        }
        controller.terminate();
    }

    // Without these there is no status to say it in.
    for (verb, resource) in
        [("list", "connectionsyncs"), ("patch", "connectionsyncs/status"), ("patch", "leases")]
    {
        withhold(verb, resource);
        database.move_coordinators();
        let mut controller = Controller::spawn(&lab.site, release.command("hallsync-a", &[]));
        let words = format!("{verb} {resource} ");
        eventually_eq(&words, &true, || controller.log().contains(&words));
        controller.terminate();
    }
}

/// Its hall's name is its own, so that it serves no other test's objects.
fn cluster_wide(lab: &Lab) -> (Release<'_>, String) {
    let hall = random_name("hall");
    let values = json!({"halls": [{"name": hall}], "rbac": {"clusterWide": true}});
    (Release::for_one_hall(lab, &values), hall)
}

fn a_cluster_role_serves_every_namespace_and_still_no_secret(lab: &Lab) {
    let (release, name) = cluster_wide(lab);
    let _controller = release.controller(&name);
    let mut database = lab.foundationdb();
    let later = lab.another_namespace();
    let hall = Hall::create(&lab.kubernetes.api, &later, &name, &database.string());
    let current = database.move_coordinators();
    hall.add_sync(&json!({}));

    hall.wait_for_copies(&current);
    release.assert_nothing_was_refused_in(&later);
    assert!(!release.may(&format!("hallsync-{name}"), &format!("get secret/any -n {later}")));
}

fn one_namespace_gets_nothing_of_another_without_consent(lab: &Lab) {
    let (release, name) = cluster_wide(lab);
    let _controller = release.controller(&name);
    let (api, other) = (&lab.kubernetes.api, lab.another_namespace());
    let [ours, theirs] = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    let their_hall = Hall::create(api, &other, &name, &theirs.string());
    their_hall.add_sync(&json!({}));
    their_hall.sync.wait_in_sync_with(&theirs.string());
    let their_maps = their_hall.config_maps();
    their_maps.create(&json!({"metadata": {"name": "app"}, "data": {"k": theirs.string()}}));
    their_maps.create(&consenting("for-a-third", "third"));
    let report = json!({"hallsync.dev/connection-string": theirs.string()});
    api.objects(Kind::Pod, &other).create(&json!({
        "metadata": {"name": "their-pod", "annotations": report},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    }));
    let before = their_maps.list();

    let target = |name: &str| json!({"configMap": {"namespace": other, "name": name, "key": "k"}, "adopt": true});
    let more = json!({
        "targets": (["app", "for-a-third", "absent", &their_hall.config_map].map(target)),
        "pods": [{"namespace": other, "selector": {}}],
    });
    let hall = lab.hall(&name, &ours.string(), &more);
    hall.sync.wait_for("Blocked");
    eventually_eq("the count of pods", &0, || hall.sync.status()["pods"]["total"].clone());

    // An object that exists cannot even be told from one that does not.
    let rows = items(&hall.sync.status()["targets"])[2..].to_vec();
    assert!(rows.iter().all(|row| row["state"] == "NoConsent"), "{rows:?}");
    assert!(rows.iter().all(|row| row["message"] == rows[0]["message"]), "{rows:?}");
    let shown = json!([hall.sync.status(), lab.objects(Kind::Event).list()]).to_string();
    let their_id = their_hall.sync.status()["identity"].as_str().unwrap().to_owned();
    for secret in [generation_id(&theirs.string()), &their_id, "their-pod"] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
    assert_eq!(their_maps.list(), before);

    // Knowing their database's name and ID does not make their hall a way in.
    hall.sync.change_spec(&json!({"identity": their_id}));
    hall.sync.wait_for("IdentityMismatch");
    assert!(!hall.sync.status().to_string().contains(generation_id(&theirs.string())));

    hall.sync.change_spec(&json!({"identity": null}));
    their_maps.annotate("app", "hallsync.dev/allow-from", &*lab.namespace);
    eventually_eq("the consenting copy", &ours.string(), || {
        their_maps.get("app")["data"]["k"].clone()
    });
}
