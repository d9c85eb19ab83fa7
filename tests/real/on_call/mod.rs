//! What someone on call sees: kubectl, the CLI, metrics and alerts.

pub mod alerts;
mod audit;
mod check;
mod clients;
mod connecting;
mod dashboard;
mod etcd_lists;
mod in_pods;
mod namesakes;
mod operating;
mod paging;
mod pods;
mod reasons;
mod saved;
mod searching;
mod status;
mod telemetry;

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value as Json, json};

use crate::{
    lab::{
        FoundationDb, Hall, Kind, Lab, Ran, foundationdb::HALLS, join_kubeconfigs, run,
        write_script,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    [
        alerts::tests(),
        audit::tests(),
        check::tests(),
        clients::tests(),
        connecting::tests(),
        dashboard::tests(),
        etcd_lists::tests(),
        in_pods::tests(),
        namesakes::tests(),
        operating::tests(),
        paging::tests(),
        pods::tests(),
        reasons::tests(),
        saved::tests(),
        searching::tests(),
        status::tests(),
        telemetry::tests(),
    ]
    .concat()
}

/// Hall b has moved the coordinators, and nobody has told a and c. No ConnectionSync exists yet.
struct Incident {
    database: FoundationDb,
    halls: [Hall; 3],
    stale: String,
    current: String,
}

impl Incident {
    fn new(lab: &Lab) -> Self {
        let mut database = lab.foundationdb();
        let (stale, current) = (database.string(), database.move_coordinators());
        let halls =
            HALLS.map(|name| bare_hall(lab, name, if name == "b" { &current } else { &stale }));
        Self { database, halls, stale, current }
    }

    fn observed(lab: &Lab) -> Self {
        let incident = Self::new(lab);
        for hall in &incident.halls {
            hall.add_sync(&json!({"mode": "Observe"}));
        }
        incident
    }
}

fn bare_hall(lab: &Lab, name: &str, string: &str) -> Hall {
    Hall::create(&lab.kubernetes.api, &lab.namespace, name, string)
}

fn put(lab: &Lab, name: &str, data: &Json) {
    lab.objects(Kind::ConfigMap).create(&json!({"metadata": {"name": name}, "data": data}));
}

/// Each copy of the first database, as `name=state` without its namespace.
fn copies(lab: &Lab, report: &Json) -> Vec<String> {
    let copies = report["databases"][0]["copies"].as_array().unwrap().iter();
    let row = |it: &Json| format!("{}={}", text(&it["name"]), text(&it["state"]));
    copies.map(|it| row(it).replace(&format!("{}/", lab.namespace), "")).collect()
}

/// What the database's string might have been before some of its coordinators were replaced.
fn earlier_string(lab: &Lab, current: &str) -> String {
    let survivor = current.rsplit(['@', ',']).next().unwrap();
    format!("{},{survivor}", lab.dead_string("mydb"))
}

/// `hallsync COMMAND` in the lab's namespace.
fn cli(lab: &Lab, command: &str, more: &[&str]) -> Ran {
    run(lab.hallsync(&[command, "-n", &lab.namespace]).args(more))
}

/// Each hall of the first database, as `hall=reason`.
fn reasons(overview: &Json) -> Vec<String> {
    let halls = overview["databases"][0]["halls"].as_array().into_iter().flatten();
    halls.map(|hall| format!("{}={}", text(&hall["hall"]), text(&hall["reason"]))).collect()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// The lines that a person would paste.
fn suggested(output: &str) -> Vec<&str> {
    output.lines().map(str::trim).filter(|line| line.starts_with("kubectl ")).collect()
}

/// The command that a message ends in.
fn next_step(message: &str) -> &str {
    let start = message.rfind(": kubectl ").or_else(|| message.rfind(": etcdctl "));
    &message[start.unwrap_or_else(|| panic!("no command ends {message:?}")) + 2..]
}

#[track_caller]
pub fn assert_shows(output: &str, pieces: &[&str]) {
    let squeezed = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for piece in pieces {
        assert!(squeezed.contains(piece), "{piece:?} is missing from:\n{output}");
    }
}

/// The kubeconfig of an account with these rules in the lab's namespace, which is its default.
fn account(lab: &Lab, name: &str, rules: &Json) -> PathBuf {
    lab.kubectl(&["create", "serviceaccount", name]);
    let objects = lab.objects(Kind::Other("rbac.authorization.k8s.io/v1", "Role", "roles"));
    objects.create(&json!({"metadata": {"name": name}, "rules": rules}));
    let subject = format!("--serviceaccount={}:{name}", lab.namespace);
    lab.kubectl(&["create", "rolebinding", name, "--role", name, &subject]);
    let mut kubeconfig = read_json(&lab.kubernetes.kubeconfig_of(&lab.namespace, name, &[]));
    kubeconfig["contexts"][0]["context"]["namespace"] = lab.namespace.as_str().into();
    lab.site.file("kubeconfig", kubeconfig.to_string())
}

/// One kubeconfig out of two, with the contexts `far away` and `near`.
fn far_and_near(lab: &Lab, paths: [PathBuf; 2]) -> PathBuf {
    join_kubeconfigs(&lab.site, ["far away", "near"].into_iter().zip(paths))
}

fn read_json(path: &std::path::Path) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Makes `command` run `script` before each `fdbcli`.
fn before_fdbcli(lab: &Lab, command: &mut Command, script: &str) {
    let directory = lab.site.directory("wrapper");
    let body = format!("{script}\nexec '{}' \"$@\"", lab.fdbcli().display());
    write_script(&directory.join("fdbcli"), &body);
    command.env("PATH", directory);
}

/// Runs `command` with a pseudo-terminal for all its output.
pub fn on_a_terminal(lab: &Lab, command: &Command) -> Ran {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line: Vec<String> = words.map(|word| format!("'{}'", word.display())).collect();
    let mut script = lab.site.command(crate::lab::find_on_path("script").unwrap());
    script.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.stdin(std::process::Stdio::null());
    run(script.args(["--quiet", "--return", "--command", &line.join(" "), "/dev/null"]))
}

pub fn needing_a_terminal(tests: Vec<Test>) -> Vec<Test> {
    let is_there = crate::lab::find_on_path("script").is_some();
    tests.into_iter().map(|test| test.needing("util-linux's script", is_there)).collect()
}
