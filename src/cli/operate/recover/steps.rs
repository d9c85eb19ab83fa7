//! The commands of a recovery, in order. Each may run only if all before it have succeeded.

use serde::Serialize;
use serde_json::json;

use super::{addresses::PodAddresses, plan::RecoveryPlan};
use crate::{
    api::{name_of, namespace_of, pause_of},
    cli::operate::halls::DatabaseArguments,
    support::text::shell_word,
};

// These run in a server's container, with the new string as `$0`. A client rewrites the cluster file
// that it is given, so fdbcli gets a copy.
const CHECK_AWAY: &str = r#"cd /var/fdb/data && cp fdb.cluster fdb.probe && fdbcli -C fdb.probe --timeout 20 --exec getversion 2>&1 | grep -q "timeout reached"; away=$?; rm -f fdb.probe; [ $away = 0 ] || { echo "The database is not away." >&2; false; }"#;
// Any server acts as a coordinator, with data or without. A quorum with none reads as a database that
// was never created, and an operator may then create a new one.
const CHECK_DATA: &str = r#"find /var/fdb/data -name "coordination-*.fdq" -size +0 | grep -q . || { echo "This pod has no coordinator data." >&2; false; }"#;
const REPLACE: &str = r#"cd /var/fdb/data && { grep -qxF "$0" fdb.cluster || cp fdb.cluster fdb.cluster.before; } && echo "$0" >fdb.cluster"#;
const READ_BACK: &str = r#"grep -qxF "$0" /var/fdb/data/fdb.cluster"#;
/// The labels of the operator's pod, in its sample manifest and in its Helm chart.
const OPERATOR_LABELS: [&str; 2] =
    ["app=fdb-kubernetes-operator-controller-manager", "app.kubernetes.io/name=fdb-operator"];
/// The most seeds that the CRD allows.
const MAX_SEEDS: usize = 8;

#[derive(Serialize)]
pub struct RecoveryStep {
    pub purpose: &'static str,
    pub commands: Vec<String>,
}

pub fn to(
    plan: &RecoveryPlan,
    halls: &[PodAddresses<'_>],
    selection: &DatabaseArguments,
) -> Vec<RecoveryStep> {
    let writer = CommandWriter { string: &plan.connection_string, halls, selection };
    let is_a_coordinator = |hall: &PodAddresses<'_>, pod: &str| {
        let mut mapped = plan.coordinators.iter().filter(|it| it.to.is_some());
        mapped.any(|it| {
            it.hall.as_deref() == Some(hall.hall.name()) && it.pod.as_deref() == Some(pod)
        })
    };
    let is_the_first = |hall: &PodAddresses<'_>, pod: &str| running(hall).next() == Some(pod);
    let hallsync = |verb| format!("hallsync {verb} {}", selection.arguments());
    let is_paused = halls.iter().any(|it| pause_of(&it.hall.sync).is_some());
    let steps = [
        (
            "Check from each hall that the database is away.",
            writer.in_pods(CHECK_AWAY, is_the_first),
        ),
        (
            "Check that each coordinator still has its data.",
            writer.in_pods(CHECK_DATA, is_a_coordinator),
        ),
        ("Recreate the pods whose Service has a new address.", writer.recreate_outdated()),
        ("Back up every cluster file, and replace it.", writer.in_pods(REPLACE, |_, _| true)),
        // While the files differ, the database's answer can flip between the two strings.
        ("Read every file back.", writer.in_pods(READ_BACK, |_, _| true)),
        ("Restart every server.", writer.in_pods("pkill fdbserver", |_, _| true)),
        ("Give the new string to each operator, and to hallsync as a seed.", writer.hand_over()),
        (
            "Restart the operator, which keeps a copy of its own. Yours may be in another namespace.",
            writer.restart_operators(),
        ),
        (
            "Wait until every copy holds it. In Observe, mend those of applications by hand.",
            is_paused.then(|| hallsync("resume")).into_iter().chain([hallsync("wait")]).collect(),
        ),
    ];
    let steps = steps.into_iter().map(|(purpose, commands)| RecoveryStep { purpose, commands });
    steps.filter(|step| !step.commands.is_empty()).collect()
}

fn running<'a>(hall: &'a PodAddresses<'_>) -> impl Iterator<Item = &'a str> {
    hall.addresses.iter().filter(|(_, addresses)| !addresses.is_empty()).map(|(pod, _)| &**pod)
}

struct CommandWriter<'a> {
    string: &'a str,
    halls: &'a [PodAddresses<'a>],
    selection: &'a DatabaseArguments,
}

impl CommandWriter<'_> {
    fn kubectl(&self, PodAddresses { hall, .. }: &PodAddresses<'_>, words: &[&str]) -> String {
        let at = ["-n", namespace_of(&hall.sync)];
        let words = at.iter().chain(words).map(|word| shell_word(word)).collect::<Vec<_>>();
        format!("{} {}", self.selection.sites.kubectl(hall.site.context), words.join(" "))
    }

    fn in_pods(
        &self,
        script: &str,
        is_wanted: impl Fn(&PodAddresses<'_>, &str) -> bool,
    ) -> Vec<String> {
        let argument = script.contains("$0").then_some(self.string);
        let mut commands = Vec::new();
        for hall in self.halls {
            for pod in running(hall).filter(|pod| is_wanted(hall, pod)) {
                let exec = ["exec", pod, "-c", "foundationdb", "--", "sh", "-c", script];
                commands.push(self.kubectl(hall, &[&exec, argument.as_slice()].concat()));
            }
        }
        commands
    }

    fn recreate_outdated(&self) -> Vec<String> {
        let verbs: [&[&str]; 3] = [
            &["delete"],
            &["wait", "--timeout=10m", "--for=create"],
            &["wait", "--timeout=10m", "--for=condition=Ready"],
        ];
        let pods =
            || self.halls.iter().flat_map(|hall| hall.outdated.iter().map(move |pod| (hall, pod)));
        let commands = verbs.into_iter().flat_map(|verb| {
            pods().map(move |(hall, pod)| {
                self.kubectl(hall, &[verb, &[&format!("pod/{pod}")]].concat())
            })
        });
        commands.collect()
    }

    /// The operator's status is set here and not left to a repair, which a hall in Observe or in a
    /// pause would not make. The operator rebuilds its ConfigMap from that.
    fn hand_over(&self) -> Vec<String> {
        let commands = self.halls.iter().flat_map(|hall| {
            let (sync, string) = (&hall.hall.sync, self.string);
            let others =
                sync.spec.source.seeds().iter().map(String::as_str).filter(|it| *it != string);
            let seeds: Vec<_> = [string].into_iter().chain(others).take(MAX_SEEDS).collect();
            let seeds = json!({"spec": {"source": {"foundationDB": {"seeds": seeds}}}}).to_string();
            let status = json!({"status": {"connectionString": string}}).to_string();
            let cluster = sync.spec.source.cluster().unwrap_or_default();
            [
                self.kubectl(
                    hall,
                    &[
                        "patch",
                        "fdb",
                        cluster,
                        "--subresource",
                        "status",
                        "--type",
                        "merge",
                        "-p",
                        &status,
                    ],
                ),
                self.kubectl(
                    hall,
                    &["patch", "csync", name_of(sync), "--type", "merge", "-p", &seeds],
                ),
            ]
        });
        commands.collect()
    }

    fn restart_operators(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for hall in self.halls {
            for command in
                OPERATOR_LABELS.map(|it| self.kubectl(hall, &["delete", "pod", "-l", it]))
            {
                if !commands.contains(&command) {
                    commands.push(command);
                }
            }
        }
        commands
    }
}
