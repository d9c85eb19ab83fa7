//! An application that commits throughout, new ones that start, and a watch on the database's health.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::tls;
use crate::{
    application::Shop,
    lab::{Kind, eventually, random_name},
    namespace::Namespace,
};

/// One client for its whole life.
const COMMIT: &str = "(echo writemode on; while sleep 0.5; do echo set shop 1; done) | stdbuf -oL fdbcli --no-status";
const START: &str = "fdbcli --timeout 20 --exec 'writemode on; set start 1'";
/// A line for each sample: the verdict, and the name of every state and message. No sample waits
/// for the last, since a recovery holds one up, and would so set the beat of those that follow.
const HEALTH: &str = r#"while sleep 1.7; do
    echo $(fdbcli --timeout 10 --exec 'status json' | tr -d ' \n"' |
        grep -oE '[{,]name:[a-z_]+|up_to_date:false|database_status:[^}]*|reasons:[^]]*' |
        sed 's/^.name://' | sort -u) &
done"#;

pub struct Traffic<'a> {
    team: &'a Namespace,
    pub shop: Shop<'a>,
    template: Json,
    /// How much of each log is already accounted for.
    seen: [usize; 2],
}

impl<'a> Traffic<'a> {
    /// The example's application, with fdbcli as its program.
    pub fn start(team: &'a Namespace) -> Self {
        let mut objects = team.example("application.yaml");
        let pod = &mut objects[1]["spec"]["template"]["spec"];
        pod["terminationGracePeriodSeconds"] = 1.into();
        pod["containers"][0]["image"] = json!(team.options.fdb_image);
        tls::issue(team, "fdb-tls", 2100);
        tls::equip(pod, "shop");
        let template = pod.clone();
        let container = |name: &str, script: &str| {
            let mut container = template["containers"][0].clone();
            (container["name"], container["command"]) = (name.into(), json!(["sh", "-c", script]));
            container
        };
        pod["containers"] = json!([container("shop", COMMIT), container("health", HEALTH)]);
        let mut template = template.clone();
        template["containers"] = json!([container("shop", START)]);
        template["restartPolicy"] = "Never".into();
        Self { team, shop: Shop::start(team, &objects), template, seen: [0; 2] }
    }

    pub fn start_another(&self) {
        let metadata = json!({"name": random_name("start"), "labels": {"app": "start"}});
        self.team.objects(Kind::Pod).create(&json!({"metadata": metadata, "spec": self.template}));
    }

    /// What has happened since the last account.
    pub fn account(&mut self) -> Account {
        let phases = eventually("the new applications to end", || {
            let pods = self.team.pods_labelled("app", "start").into_iter();
            let phases: Vec<_> = pods.map(|mut pod| pod["status"]["phase"].take()).collect();
            phases.iter().all(|it| it == "Succeeded" || it == "Failed").then_some(phases)
        });
        self.team.kubectl(&["delete", "pods", "--selector=app=start"]);
        let failed = phases.iter().filter(|phase| *phase == "Failed").count();
        let [commits, health] = [(0, "shop"), (1, "health")].map(|(index, container)| {
            let mut log = self.team.kubectl(&["logs", &self.shop.pod, "-c", container]);
            let seen = std::mem::replace(&mut self.seen[index], log.len());
            log.split_off(seen)
        });
        Account { commits, health, starts: phases.len(), failed_starts: failed }
    }
}

#[derive(Default)]
pub struct Account {
    commits: String,
    health: String,
    starts: usize,
    pub failed_starts: usize,
}

impl Account {
    pub fn add(&mut self, more: &Self) {
        self.commits += &more.commits;
        self.health += &more.health;
        self.starts += more.starts;
        self.failed_starts += more.failed_starts;
    }

    pub fn summary(&self) -> String {
        format!(
            "{} commits, {} errors; {} of {} starts failed; {}",
            self.commits.matches("Committed").count(),
            self.commits.matches("ERROR").count(),
            self.failed_starts,
            self.starts,
            summary_of_health(&self.health),
        )
    }
}

/// A cause is what no healthy sample shows.
fn summary_of_health(log: &str) -> String {
    let (healthy, unhealthy): (Vec<_>, Vec<_>) =
        log.lines().partition(|sample| sample.contains("healthy:true"));
    let usual: BTreeSet<_> = healthy.iter().flat_map(|sample| sample.split(' ')).collect();
    let marks = unhealthy.iter().flat_map(|sample| sample.split(' '));
    let mut causes = BTreeMap::<_, usize>::new();
    for mark in marks.filter(|mark| !usual.contains(mark)) {
        *causes.entry(mark).or_default() += 1;
    }
    format!("not healthy in {} of {} samples: {causes:?}", unhealthy.len(), log.lines().count())
}
