//! An upgrade from the previous release, a rollback and an uninstall, as `docs/install.md` has them.

use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::{
    chart::{Chart, controllers},
    etcd::Etcd,
    lab::{Csync, Kind, REPOSITORY, eventually, eventually_eq, run, stays},
    namespace::{CRD, Namespace},
};

pub fn keeps_every_copy(namespace: &Namespace) {
    let options = &namespace.options;
    let (source, image) =
        options.previous_source.as_ref().zip(options.previous_image.as_ref()).unwrap();
    let previous = Chart::package(namespace, source, image);
    let values = json!({
        "refreshMounts": true,
        "secrets": [{"name": "etcd-tls"}, {"name": "peers", "write": true}],
    });
    let mut etcd = Etcd::found(namespace);
    previous.install(&values);

    // hallsync makes the ConfigMap, and is given the Secret.
    let consent = json!({"hallsync.dev/allow-from": namespace.name});
    namespace
        .objects(Kind::Secret)
        .create(&json!({"metadata": {"name": "peers", "annotations": consent}}));
    let target =
        |kind: &str| json!({kind: {"name": "peers", "key": "list"}, "format": "InitialCluster"});
    let sync = etcd.sync(&json!({"targets": [target("configMap"), target("secret")]}));
    wait_until_current(namespace, &etcd, &sync);
    let mut generations = vec![sync.status()["generationID"].take()];

    // Each release must leave current copies alone, follow a change, and keep the other's history.
    let mut switch_by = |switch: &dyn Fn()| {
        let before = copies(namespace);
        switch();
        assert_eq!(copies(namespace), before);
        etcd.change();
        wait_until_current(namespace, &etcd, &sync);
        let is_new = |generation: &Json| !generations.contains(generation);
        let latest = || Some(sync.status()["generationID"].take()).filter(is_new);
        generations.insert(0, eventually("status to show the change", latest));
        let history = sync.status()["history"].take();
        let history = history.as_array().unwrap().iter().map(|entry| entry["generationID"].clone());
        assert_eq!(history.collect::<Vec<_>>(), generations);
    };
    switch_by(&|| {
        let crd = format!("{REPOSITORY}/crds/connectionsyncs.yaml");
        namespace.kubectl(&["apply", "--server-side", "--force-conflicts", "--filename", &crd]);
        Chart::current(namespace).install(&values);
    });
    switch_by(&|| {
        run(namespace.client("helm").args(["rollback", "hallsync"])).success();
        previous.wait_until_it_alone_runs();
    });

    let before = copies(namespace);
    run(namespace.client("helm").args(["uninstall", "hallsync"])).success();
    eventually_eq("the number of controllers", &0, || controllers(namespace).len());
    namespace.kubectl(&["delete", "crd", CRD]);
    // Long enough for the garbage collector to take whatever a ConnectionSync owned.
    stays(Duration::from_secs(10), "every copy is as it was", || copies(namespace) == before);
}

/// Leaves out who owns each field, since this release gives up what the previous one owned.
fn copies(namespace: &Namespace) -> [Json; 2] {
    [Kind::ConfigMap, Kind::Secret].map(|kind| {
        let mut copy = namespace.objects(kind).get("peers");
        copy["metadata"]["managedFields"].take();
        copy["metadata"]["resourceVersion"].take();
        copy
    })
}

#[track_caller]
fn wait_until_current(namespace: &Namespace, etcd: &Etcd, sync: &Csync) {
    let template = "--output=go-template={{.data.list | base64decode}}";
    eventually_eq("the ConfigMap", &etcd.initial_cluster(), || {
        namespace.objects(Kind::ConfigMap).get("peers")["data"]["list"].take()
    });
    eventually_eq("the Secret", &etcd.initial_cluster(), || {
        run(namespace.client("kubectl").args(["get", "secret", "peers", template])).stdout
    });
    sync.wait_for("InSync");
}
