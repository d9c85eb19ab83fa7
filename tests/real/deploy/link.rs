//! `hallsync link`, on three API servers. It begins as `docs/layouts.md` does.

use std::{fs, path::PathBuf, sync::Arc, thread, time::Duration};

use k8s_openapi::ByteString;
use serde_json::{Value as Json, json};

use super::{
    layouts::{repairing, wait_until_it_sees},
    release::Release,
};
use crate::{
    lab::{
        Controller, FoundationDb, Hall, Kind, Kubernetes, Lab, Ran, eventually_eq,
        join_kubeconfigs, replace_file, run,
        workload::{TakenBy, Workload},
    },
    manual::Page,
    on_call::assert_shows,
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![three_clusters_are_linked_as_the_manual_shows_and_outlive_each_fault]
}

const NAMES: [&str; 3] = ["dc1", "dc2", "dc3"];

/// A default install, with its controller running.
struct Cluster {
    kubernetes: Arc<Kubernetes>,
    hall: Hall,
    controller: Controller,
    /// Where its pod has the Secret `hallsync-peers`.
    mount: PathBuf,
}

struct Clusters<'a> {
    lab: &'a Lab,
    all: [Cluster; 3],
    kubeconfig: PathBuf,
}

impl Cluster {
    fn install(lab: &Lab, name: &str, string: &str) -> Self {
        let kubernetes = Arc::new(Kubernetes::start());
        kubernetes.create_namespace("fdb");
        let hall = Hall::create(&kubernetes.api, "fdb", name, string);
        let (release, mut values) =
            (Release::at(lab, &kubernetes, "fdb"), repairing("three-clusters.values.yaml"));
        values["halls"][0]["name"] = name.into();
        release.upgrade(&values);
        let mount = lab.site.directory("linked");
        let controller = lab
            .start_controller(release.command(&format!("hallsync-{name}"), &[("linked", &mount)]));
        hall.sync.wait_for("InSync");
        Self { kubernetes, hall, controller, mount }
    }

    fn secret(&self) -> Json {
        self.kubernetes.api.objects(Kind::Secret, "fdb").get("hallsync-peers")["data"].take()
    }

    fn refresh_mount(&self) {
        for (name, value) in self.secret().as_object().into_iter().flatten() {
            let ByteString(bytes) = serde_json::from_value(value.clone()).unwrap();
            if fs::read(self.mount.join(name)).ok().as_ref() != Some(&bytes) {
                replace_file(&self.mount.join(name), &String::from_utf8(bytes).unwrap());
            }
        }
    }
}

impl Clusters<'_> {
    /// Does the kubelets' part for as long as `work` takes.
    fn with_kubelets<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let working = scope.spawn(work);
            while !working.is_finished() {
                self.all.iter().for_each(Cluster::refresh_mount);
                thread::sleep(Duration::from_millis(250));
            }
            working.join().unwrap()
        })
    }

    fn cli(&self, words: &str) -> Ran {
        let mut command = self.lab.hallsync(&[]);
        command.args(words.split(' ')).env("KUBECONFIG", &self.kubeconfig);
        self.with_kubelets(|| run(&mut command))
    }

    fn link(&self, more: &str) -> Ran {
        self.cli(format!("link --context dc1 --context dc2 --context dc3 {more}").trim())
    }

    fn wait_until_the_first_sees_the_others(&self) {
        wait_until_it_sees(
            &self.all[0].hall,
            &["dc2", "dc3"].map(|it| format!("{it}:fdb/mydb-{it}")),
        );
    }
}

fn three_clusters_are_linked_as_the_manual_shows_and_outlive_each_fault(lab: &Lab) {
    let mut database = lab.foundationdb();
    let all = NAMES.map(|name| Cluster::install(lab, name, &database.string()));
    let paths = all.iter().map(|it| it.kubernetes.kubeconfig.clone());
    let kubeconfig = join_kubeconfigs(&lab.site, NAMES.into_iter().zip(paths));
    let mut clusters = Clusters { lab, all, kubeconfig };

    let planned = clusters.link("--dry-run").success();
    assert_shows(&planned, &["kind: ServiceAccount", "hallsync-peers", "(a new token)"]);
    assert_eq!(clusters.all[0].secret(), Json::Null);

    let mut page = Page::open(lab, "docs/layouts.md", &clusters.kubeconfig);
    clusters.with_kubelets(|| page.step("Linked"));
    page.step("in sync");
    page.close();
    let release = Release::at(lab, &clusters.all[1].kubernetes, "fdb");
    assert!(
        !release.may("hallsync-link", "get configmaps")
            && !release.may("hallsync-link", "patch csync")
    );

    another_halls_trouble_shows_from_here(&clusters);
    another_halls_subscribers_and_diagnosis_show_from_here(&mut clusters);
    another_halls_pods_at_risk_show_from_here(&clusters);
    a_revoked_token_is_named_and_a_new_one_needs_no_restart(&clusters);
    a_hall_that_was_cut_off_through_a_turnover_is_rescued(&mut clusters, &mut database);
    a_recreated_connection_sync_with_a_dead_seed_is_led_back(&clusters);

    let unreachable = format!("--server dc3=https://{}:1 --timeout 15s", lab.site.address());
    assert_shows(
        &clusters.link(&unreachable).exited_with(3).stderr,
        &["cannot read dc3", "pass --server"],
    );
}

fn another_halls_trouble_shows_from_here(clusters: &Clusters<'_>) {
    let second = &clusters.all[1].hall;
    let skip =
        |is_on: bool| second.clusters().patch(&second.cluster, &json!({"spec": {"skip": is_on}}));
    skip(true);
    eventually_eq("the exit code", &Some(1), || clusters.cli("status -A --context dc1").code);
    assert_shows(
        &clusters.cli("status --context dc1").stdout,
        &["Hall dc2: repairs are held", "spec.skip"],
    );
    skip(false);
    clusters.wait_until_the_first_sees_the_others();
}

fn another_halls_pods_at_risk_show_from_here(clusters: &Clusters<'_>) {
    let second = &clusters.all[1];
    let copy = (Kind::ConfigMap, &*second.hall.config_map, "cluster-file");
    let web = Workload::new(&second.kubernetes.api, "fdb", "web", TakenBy::Mount, copy);
    web.run(&["1"]);
    web.pods.annotate("web-1", "hallsync.dev/connection-string", clusters.lab.dead_string("mydb"));
    eventually_eq("the exit code", &Some(1), || clusters.cli("status --context dc1").code);
    assert_shows(&clusters.cli("status --context dc1").stdout, &["1 pod is at risk", "Hall dc2"]);
    web.pods.delete("web-1");
}

/// The second hall's controller is frozen, so that the test can write that hall's status.
fn another_halls_subscribers_and_diagnosis_show_from_here(clusters: &mut Clusters<'_>) {
    clusters.all[1].controller.freeze();
    let syncs = clusters.all[1].kubernetes.api.objects(Kind::Sync, "fdb");
    let report = |status: Json, headline: &str| {
        syncs.patch("mydb-dc2/status", &json!({"status": status}));
        eventually_eq("the first line", headline, || {
            let shown = clusters.cli("status -A --context dc1").stdout;
            shown.lines().next().unwrap().split_once(": ").unwrap().1.to_owned()
        });
    };
    report(
        json!({"subscribers": {"total": 2, "inSync": 1, "behind": []}}),
        "in sync, apart from subscribers. Hall dc2: 1 subscriber is not current",
    );
    let mut ready = syncs.get("mydb-dc2")["status"]["conditions"][0].take();
    (ready["status"], ready["reason"]) = ("Unknown".into(), "Unverified".into());
    report(
        json!({"conditions": [ready], "diagnosis": "no quorum"}),
        "1 of 3 halls not verified. Hall dc2: no quorum",
    );
    clusters.all[1].controller.thaw();
    syncs.annotate("mydb-dc2", "hallsync.dev/check-now", "1");
    clusters.wait_until_the_first_sees_the_others();
}

fn a_revoked_token_is_named_and_a_new_one_needs_no_restart(clusters: &Clusters<'_>) {
    let [first, second, _] = &clusters.all;
    let is_up = || first.controller.metric("hallsync_peer_up", &["peer=\"dc2\""]);
    second
        .kubernetes
        .api
        .objects(Kind::Other("v1", "ServiceAccount", "serviceaccounts"), "fdb")
        .delete("hallsync-link");
    eventually_eq("hallsync_peer_up", &Some(0.0), is_up);
    eventually_eq("hall dc2", "PeerUnreadable", || {
        first.hall.sync.status()["halls"][0]["reason"].take()
    });
    let shown = clusters.cli("status --context dc1").exited_with(3).stdout;
    assert_shows(
        &shown,
        &["Hall dc2: its Kubernetes cluster cannot be read", "expired or been revoked"],
    );

    assert_shows(&clusters.link("--token-lifetime 1h").exited_with(0).stderr, &["short-lived"]);
    assert_eq!(is_up(), Some(1.0));
    assert_shows(
        &clusters.cli("status --context dc1").success(),
        &["The token for the peer dc2 expires"],
    );
}

fn a_hall_that_was_cut_off_through_a_turnover_is_rescued(
    clusters: &mut Clusters<'_>,
    database: &mut FoundationDb,
) {
    let [first, others @ ..] = &mut clusters.all;
    first.controller.freeze();
    let gone = database.coordinator_indices();
    let current = database.move_coordinators();
    others.iter().for_each(|it| it.hall.sync.wait_in_sync_with(&current));
    database.stop(&gone);
    first.controller.thaw();
    first.hall.wait_for_copies(&current);
    first.hall.sync.wait_in_sync_with(&current);
    assert_shows(&first.hall.sync.status()["reachedVia"].to_string(), &["hall dc"]);
}

fn a_recreated_connection_sync_with_a_dead_seed_is_led_back(clusters: &Clusters<'_>) {
    let [first, second, _] = &clusters.all;
    let source = json!({"foundationDB": {"seeds": [clusters.lab.dead_string("mydb")]}});
    let spec = json!({"database": "fdb.mydb", "hall": "dc1", "source": source});
    let sync = crate::lab::Csync::create(&first.kubernetes.api, "fdb", "from-git", &spec);
    sync.wait_in_sync_with(&second.hall.copies()[0]);
    eventually_eq("the warning", &true, || {
        sync.status()["warnings"].to_string().contains("No address in the spec leads")
    });
}
