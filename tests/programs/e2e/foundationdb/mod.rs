//! Three halls of FoundationDB under the real operator.

mod backup;
mod halls;
pub mod health;
mod operator;
mod tls;
mod traffic;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    chart::{Chart, controllers},
    lab::{Csync, eventually, eventually_eq, eventually_within},
    namespace::Namespace,
    timing::{self, Delays},
};
use halls::{Change, Halls, PATIENCE, Setup};
use operator::Operator;
use traffic::Traffic;

/// How long the files are left alone after a change. Looking at them takes the node's CPU.
const QUIET: Duration = Duration::from_secs(4);
const PACE: Duration = Duration::from_secs(18);

pub fn as_three_clusters(namespace: &Namespace) {
    let team = namespace.team();
    let mut run = Run::start(namespace, &team, Setup::ThreeClusters(true));
    run.time_changes_around_a_rotation(namespace.options.changes);
    let report = namespace.hallsync("check --exec -o json").exited_with(0).json();
    assert_eq!(report["databases"][0]["halls"].as_array().unwrap().len(), 3);

    for mode in ["Repair", "Observe"] {
        run.syncs().for_each(|sync| sync.change_spec(&json!({"mode": mode})));
        run.outlive_every_pod(|| {
            let plan = eventually_within(PATIENCE, "a plan", || {
                sleep(Duration::from_secs(2));
                Some(namespace.hallsync("recover mydb")).filter(|ran| ran.code == Some(0))
            });
            let lines: Vec<_> =
                plan.stdout.lines().filter(|line| line.starts_with("    ")).collect();
            namespace.paste(&lines.join("\n")).success();
        });
        println!("  The printed plan recovered it in {mode}.");
    }
}

pub fn as_one_cluster(namespace: &Namespace) {
    let team = namespace.team();
    let mut run = Run::start(namespace, &team, Setup::OneCluster);
    let agent = backup::start_an_agent(namespace, "mydb-default");
    let string = run.time_changes_around_a_rotation(namespace.options.changes.div_ceil(3));
    let [written] =
        timing::written(namespace, [&agent, "foundationdb"], [backup::FILE], &string, 30);
    assert!(written.is_some(), "the backup agent's file stayed stale");
    run.outlive_every_pod(|| ());
}

struct Run<'a> {
    setup: Setup,
    halls: Halls<'a>,
    traffic: Traffic<'a>,
    operator: Operator<'a>,
}

impl<'a> Run<'a> {
    fn start(namespace: &'a Namespace, team: &'a Namespace, setup: Setup) -> Self {
        let operator = Operator::install(namespace);
        let (repository, version) = operator::release(namespace);
        let accounts =
            json!([{"name": "fdb-kubernetes"}, {"name": "shop", "namespace": team.name}]);
        tls::issue(namespace, "hallsync-tls", 2100);
        Chart::current(namespace).install(&json!({
            "halls": setup.halls().iter().map(|hall| json!({"name": hall})).collect::<Vec<_>>(),
            "serveDefaultHall": false,
            "replicas": 1,
            "disruptionBudget": {"enabled": false},
            "discover": {"mode": "Repair"},
            "foundationdb": {"repository": repository, "versions": [version], "tls": {"secretName": "hallsync-tls"}},
            "subscribers": {"enabled": true},
            "inject": {"enabled": setup == Setup::OneCluster},
            "monitor": {"serviceAccounts": accounts},
        }));
        let halls = Halls::create(namespace, setup);
        for sync in syncs(namespace, setup) {
            eventually("discovery", || sync.status().is_object().then_some(()));
            sync.change_spec(&namespace.admitting_teams());
        }
        team.subscribe("mydb", namespace);
        namespace.hallsync("wait mydb --pods --timeout 3m").success();
        Self { setup, halls, traffic: Traffic::start(team), operator }
    }

    fn syncs(&self) -> impl Iterator<Item = Csync> {
        syncs(self.halls.namespace, self.setup)
    }

    /// Rotates hallsync's certificate half way. Returns the last string.
    fn time_changes_around_a_rotation(&mut self, changes: u16) -> String {
        let namespace = self.halls.namespace;
        let processes = || {
            controllers(namespace)
                .iter()
                .map(|it| it["status"]["containerStatuses"][0]["containerID"].clone())
                .collect::<Vec<_>>()
        };
        let before = processes();
        self.time_changes("Before a rotation", changes.div_ceil(2));
        tls::issue(namespace, "hallsync-tls", 2200);
        for sync in self.syncs() {
            eventually_eq("the new certificate", "2200-01-01T00:00:00Z", || {
                sync.status()["certificateExpiresAt"].take()
            });
        }
        let string = self.time_changes("After it", changes.div_ceil(2));
        assert!(self.syncs().all(|sync| sync.status()["reachedWith"] == "libfdb_c"));
        assert_eq!(processes(), before);
        string
    }

    fn time_changes(&mut self, title: &str, changes: u16) -> String {
        const PATIENCE_SECONDS: u32 = 90;
        let namespace = self.halls.namespace;
        let [mut mount, mut copy, mut seeds, mut recovery] = [(); 4].map(|()| Delays::default());
        let (logged, mut last) = (self.operator.log().len(), String::new());
        self.traffic.account();
        for _ in 0..changes {
            let next = next_change();
            let Change { string, ordered, answered } = self.halls.move_coordinators();
            recovery.record(ordered, Some(answered));
            sleep(QUIET);
            self.traffic.start_another();
            let [mounted, copied] = self.traffic.shop.written(&string, PATIENCE_SECONDS);
            mount.record(answered, mounted);
            copy.record(answered, copied);
            for pod in self.halls.pods() {
                let seed = ["/var/dynamic-conf/fdb.cluster"];
                let [at] = timing::written(
                    namespace,
                    [&pod, "foundationdb"],
                    seed,
                    &string,
                    PATIENCE_SECONDS,
                );
                seeds.record(answered, at);
            }
            sleep(next.saturating_duration_since(Instant::now()));
            last = string;
        }
        let traffic = self.traffic.account();
        let log = self.operator.log();
        let news = log.get(logged..).unwrap_or(&log).lines();
        let conflicts =
            news.filter(|it| it.contains("terminated early") && it.contains("has been modified"));
        println!("\n  {title}, from the database's answer, over {changes} changes:");
        println!("    to the application's mounted file: {}", mount.summary());
        println!("    to its writable copy:              {}", copy.summary());
        println!("    to each database pod's seed file:  {}", seeds.summary());
        println!("    {}; the operator met {} conflicts", traffic.summary(), conflicts.count());
        println!("    from the order to that answer: {}", recovery.summary());
        assert_eq!(mount.stale() + copy.stale() + seeds.stale() + traffic.failed_starts, 0);
        namespace.hallsync("wait mydb --pods --timeout 3m").success();
        last
    }

    fn outlive_every_pod(&self, rescue: impl FnOnce()) {
        self.halls.fdbcli("writemode on; set treasure gold");
        self.halls.lose_every_pod();
        rescue();
        self.halls.namespace.hallsync("wait mydb --timeout 3m").success();
        assert!(self.halls.fdbcli("get treasure").contains("`gold'"));
        self.halls.wait_until_reconciled(self.setup.halls());
    }
}

fn syncs(namespace: &Namespace, setup: Setup) -> impl Iterator<Item = Csync> {
    setup
        .halls()
        .iter()
        .map(|hall| Csync::named(&namespace.api, &namespace.name, &format!("mydb-{hall}")))
}

/// With some jitter, so that changes come at no fixed point of anyone's polling.
fn next_change() -> Instant {
    Instant::now() + PACE + Duration::from_millis(fastrand::u64(..2000))
}
