//! What an earlier or a later version has stored, and what a dead controller has left behind.

use std::{fs, path::Path, sync::Arc};

use serde_json::json;

use super::assert_no_copy_was_written;
use crate::{
    lab::{Kind, Kubernetes, Lab, Proxy, REPOSITORY, eventually, eventually_eq, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        an_object_of_a_later_version_costs_only_itself,
        a_controller_that_cannot_list_is_not_ready,
        an_unverified_verdict_expires_too,
        a_second_database_that_the_first_release_noted_is_still_held,
    ]
}

/// As after a rollback: the CRD allows a mode that this version does not know.
fn an_object_of_a_later_version_costs_only_itself(lab: &Lab) {
    let repository = Path::new(REPOSITORY);
    let crd = fs::read_to_string(repository.join("crds/connectionsyncs.yaml")).unwrap();
    let line = crd.lines().find(|line| line.trim() == "- Observe").unwrap();
    let later = crd.replace(line, &format!("{line}\n{}", line.replace("Observe", "Rehearse")));
    let kubernetes = Kubernetes::start_bare();
    kubernetes.install_crd(&lab.site.file("crd.yaml", later));
    kubernetes.install_crd(&repository.join("tests/data/foundationdbclusters.yaml"));
    let lab = &Lab::new(Arc::new(kubernetes), lab.flavour);

    let mut database = lab.foundationdb();
    let old = database.string();
    let known = lab.hall("a", &old, &json!({}));
    let unknown = lab.hall("b", &old, &json!({"mode": "Rehearse"}));
    let _controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
    let new = database.move_coordinators();
    known.wait_for_copies(&new);
    assert!(unknown.sync.wait_for("Unverified").contains("Rehearse"));
    assert_eq!(unknown.copies(), [old.as_str(); 2]);

    let peer = || known.sync.status()["halls"][0]["reason"].clone();
    eventually_eq("the other hall", "Unreadable", peer);
    let shown = run(&mut lab.hallsync(&["status", "-n", &lab.namespace]));
    assert!(
        shown.stdout.contains("InSync") && shown.stdout.contains("Unreadable"),
        "{}",
        shown.stdout
    );
    assert_eq!(shown.code, Some(3));

    unknown.sync.change_spec(&json!({"mode": "Repair"}));
    unknown.wait_for_copies(&new);
}

fn a_controller_that_cannot_list_is_not_ready(lab: &Lab) {
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    let mut command = lab.controller_command("a");
    command.env("KUBECONFIG", &proxy.kubeconfig);
    let controller = lab.start_controller(command);
    proxy.cut();
    eventually("it to be unready", || controller.get("/readyz").filter(|reply| reply.0 == 503));
    assert_eq!(controller.get("/livez").unwrap().0, 200);
    proxy.heal();
    controller.wait_until_ready();
}

fn an_unverified_verdict_expires_too(lab: &Lab) {
    let source = json!({"etcd": {"endpoints": [format!("http://{}:2379", lab.site.address())]}});
    let sync = lab.sync("main", &json!({"database": "main", "hall": "a", "source": source}));
    let controller = lab.controller("a");
    sync.wait_for("Unverified");
    drop(controller);
    assert!(sync.status()["validUntil"].is_string());
    let shown = || run(&mut lab.hallsync(&["status", "-n", &lab.namespace])).stdout;
    assert!(shown().contains("Unverified"));

    // The first release stored no expiry with this verdict.
    for until in [json!("2020-01-01T00:00:00Z"), json!(null)] {
        lab.objects(Kind::Sync).patch("main/status", &json!({"status": {"validUntil": until}}));
        assert!(shown().contains("Expired"), "{}", shown());
    }
}

/// That release kept the fact only in the row's message.
fn a_second_database_that_the_first_release_noted_is_still_held(lab: &Lab) {
    let (ours, restored) = (lab.small_foundationdb("mydb"), lab.small_foundationdb("mydb"));
    let hall = lab.hall("a", &ours.string(), &json!({}));
    let controller = lab.controller("a");
    hall.sync.wait_for("InSync");
    hall.set_copies(&restored.string());
    hall.sync.wait_for("IdentityMismatch");
    let rows = || hall.sync.status()["targets"].take();
    eventually("both copies to be dialled", || rows()[1]["leadsTo"].is_object().then_some(()));
    drop((controller, restored));

    let mut stored = rows();
    let second = stored[0]["leadsTo"]["identity"].as_str().unwrap().to_owned();
    for row in stored.as_array_mut().unwrap() {
        row.as_object_mut().unwrap().remove("leadsTo");
        row["message"] = format!("it leads to a second database, {second}").into();
    }
    let status = json!({
        "targets": stored, "conditions": null, "evidence": null, "observedAcceptance": null, "nextStep": null,
    });
    lab.objects(Kind::Sync).patch("mydb-a/status", &json!({"status": status}));

    let _controller = lab.controller("a");
    assert!(hall.sync.wait_for("IdentityMismatch").contains(&second));
    assert_eq!(rows()[0]["leadsTo"], json!({"identity": second}));
    assert_no_copy_was_written(lab);
}
