//! Three halls of FoundationDB under the real operator.

mod halls;
mod operator;
mod traffic;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    chart::Chart,
    lab::{Csync, eventually, eventually_within, foundationdb::HALLS, run},
    namespace::Namespace,
    timing::{self, Delays},
};
use halls::{Change, Halls, PATIENCE, Setup};
use operator::Operator;
use traffic::Traffic;

/// How long the files are left alone after a change. Looking at them takes the node's CPU.
const QUIET: Duration = Duration::from_secs(4);
const PACE: Duration = Duration::from_secs(13);

pub fn with_addresses(namespace: &Namespace) {
    let team = namespace.team();
    let mut run = Run::start(namespace, &team, Setup::SplitWithAddresses);
    run.change_with_hallsync(namespace.options.changes);
    let report = namespace.hallsync("check --exec -o json").exited_with(0).json();
    assert_eq!(report["databases"][0]["halls"].as_array().unwrap().len(), 3);

    run.outlive_every_pod(|| {
        let plan = eventually_within(PATIENCE, "a plan", || {
            Some(namespace.hallsync("recover mydb")).filter(|ran| ran.code == Some(0))
        });
        for command in plan.stdout.lines().filter_map(|line| line.strip_prefix("    ")) {
            namespace.paste(command).success();
        }
    });
    run.change_without_hallsync();
}

pub fn with_dns(namespace: &Namespace) {
    let team = namespace.team();
    let mut run = Run::start(namespace, &team, Setup::UnifiedWithDns);
    run.change_with_hallsync(namespace.options.changes.div_ceil(3));
    run.outlive_every_pod(|| ());
}

struct Run<'a> {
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
        Chart::current(namespace).install(&json!({
            "halls": HALLS.map(|hall| json!({"name": hall})),
            "serveDefaultHall": false,
            "replicas": 1,
            "disruptionBudget": {"enabled": false},
            "discover": {"mode": "Repair"},
            "foundationdb": {"repository": repository, "versions": [version]},
            "refreshMounts": true,
            "subscribers": {"enabled": true},
            "monitor": {"serviceAccounts": accounts},
        }));
        let halls = Halls::create(namespace, setup);
        for hall in HALLS {
            let sync = Csync::named(&namespace.api, &namespace.name, &format!("mydb-{hall}"));
            eventually("discovery", || sync.status().is_object().then_some(()));
            sync.change_spec(&namespace.admitting_teams());
        }
        team.subscribe("mydb", namespace);
        namespace.hallsync("wait mydb --pods --timeout 3m").success();
        Self { halls, traffic: Traffic::start(team), operator }
    }

    /// Returns how many starts failed, or files stayed stale for `seconds` more than [`QUIET`].
    fn change(&mut self, title: &str, changes: u16, seconds: u32) -> usize {
        let namespace = self.halls.namespace;
        let [mut mount, mut copy, mut seeds, mut recovery] = [(); 4].map(|()| Delays::default());
        let logged = self.operator.log().len();
        self.traffic.account();
        for _ in 0..changes {
            // Both runs keep one pace, so that their shares of unhealthy samples can be compared.
            let next = Instant::now() + PACE + Duration::from_millis(fastrand::u64(..2000));
            let Change { string, ordered, answered } = self.halls.move_coordinators();
            recovery.record(ordered, Some(answered));
            sleep(QUIET);
            self.traffic.start_another();
            let [mounted, copied] = self.traffic.shop.written(&string, seconds);
            mount.record(answered, mounted);
            copy.record(answered, copied);
            for pod in self.halls.pods() {
                let seed = ["/var/dynamic-conf/fdb.cluster"];
                let [at] =
                    timing::written(namespace, [&pod, "foundationdb"], seed, &string, seconds);
                seeds.record(answered, at);
            }
            sleep(next.saturating_duration_since(Instant::now()));
        }
        let (traffic, failed) = self.traffic.account();
        let log = self.operator.log();
        let news = log.get(logged..).unwrap_or(&log).lines();
        let conflicts =
            news.filter(|it| it.contains("terminated early") && it.contains("has been modified"));
        println!("\n  {title}, from the database's answer, over {changes} changes:");
        println!("    to the application's mounted file: {}", mount.summary());
        println!("    to its writable copy:              {}", copy.summary());
        println!("    to each database pod's seed file:  {}", seeds.summary());
        println!("    {traffic}; the operator met {} conflicts", conflicts.count());
        println!("    from the order to that answer: {}", recovery.summary());
        mount.stale() + copy.stale() + seeds.stale() + failed
    }

    fn change_with_hallsync(&mut self, changes: u16) {
        assert_eq!(self.change("With hallsync", changes, 90), 0);
        self.halls.namespace.hallsync("wait mydb --pods --timeout 3m").success();
    }

    /// The monitors lose their rights with the chart, so they no longer wake the operator.
    fn change_without_hallsync(&mut self) {
        run(self.halls.namespace.client("helm").args(["uninstall", "hallsync", "--wait"]))
            .success();
        self.change("With the operator alone", self.halls.namespace.options.changes, 0);
    }

    fn outlive_every_pod(&self, rescue: impl FnOnce()) {
        self.halls.fdbcli("writemode on; set treasure gold");
        self.halls.lose_every_pod();
        rescue();
        self.halls.namespace.hallsync("wait mydb --timeout 3m").success();
        assert!(self.halls.fdbcli("get treasure").contains("`gold'"));
        self.halls.wait_until_reconciled(&HALLS);
    }
}
