//! Real `fdbserver` processes, driven by real `fdbcli`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use serde_json::Value as Json;

use super::{Backend, LOG_GROUP, Server};
use crate::lab::{Identity, Process, Ran, Site, eventually_within, find_on_path, run};

/// An unoptimised build on a loaded machine needs this.
const PATIENCE: Duration = Duration::from_mins(5);

pub struct Servers {
    running: BTreeMap<usize, Process>,
    tls: Option<[PathBuf; 3]>,
    /// Where `fdbserver` and `fdbcli` are, if not on `PATH`.
    programs: Option<PathBuf>,
    site: Arc<Site>,
}

impl Servers {
    pub fn new(site: &Arc<Site>, tls: Option<&Identity>) -> Self {
        let tls = tls.map(|tls| tls.save(site));
        Self { running: BTreeMap::new(), tls, programs: None, site: site.clone() }
    }

    pub fn of_release(self, release: &Path) -> Self {
        Self { programs: Some(release.join("bin")), ..self }
    }

    fn command(&self, name: &str) -> Command {
        let program = self.programs.as_ref().map(|programs| programs.join(name));
        let mut command = self.site.command(program.or_else(|| find_on_path(name)).unwrap());
        let variables = ["FDB_TLS_CA_FILE", "FDB_TLS_CERTIFICATE_FILE", "FDB_TLS_KEY_FILE"];
        command.envs(variables.into_iter().zip(self.tls.iter().flatten()));
        command
    }

    fn fdbcli(&self, way: &str, script: &str) -> Ran {
        let file = self.site.file("fdb.cluster", way);
        let mut command = self.command("fdbcli");
        command.env("FDB_NETWORK_OPTION_TRACE_LOG_GROUP", LOG_GROUP);
        run(command.arg("-C").arg(file).args(["--timeout", "30", "--exec", script]))
    }

    /// A command that timed out may have worked, and then says so when it is repeated.
    fn insist(&self, way: &str, script: &str, done: [&str; 2]) {
        eventually_within(PATIENCE, &format!("`{script}` to work"), || {
            let ran = self.fdbcli(way, script);
            let said = |words| ran.stdout.contains(words) || ran.stderr.contains(words);
            done.into_iter().any(said).then_some(())
        });
    }
}

impl Backend for Servers {
    fn start(&mut self, index: usize, server: &Server) {
        let mut command = self.command("fdbserver");
        command.current_dir(&server.directory).arg("-C").arg(server.cluster_file()).args([
            &format!("--public-address={}", server.address()),
            &format!("--locality-data-hall={}", server.hall),
            &format!("--locality-zoneid=zone{index}"),
            &format!("--locality-machineid=machine{index}"),
            "--datadir=data",
            "--logdir=.",
            "--maxlogssize=20MiB",
        ]);
        self.running.entry(index).or_insert_with(|| self.site.spawn("fdbserver", command));
    }

    fn stop(&mut self, index: usize) {
        self.running.remove(&index);
    }

    fn create(&mut self, string: &str, mode: &str) {
        let script = format!("configure new {mode} memory");
        self.insist(string, &script, ["Database created", "already exists"]);
    }

    fn change_coordinators(&mut self, from: &str, addresses: &[String]) {
        let script = format!("coordinators {}", addresses.join(" "));
        self.insist(from, &script, ["Coordination state changed", "No change"]);
    }

    fn lock(&mut self, way: &str) {
        self.insist(way, "lock", ["Database locked", "Database is locked"]);
    }

    fn read(&self, way: &str) -> String {
        eventually_within(PATIENCE, "the database to answer", || {
            let ran = self.fdbcli(way, r"option on READ_SYSTEM_KEYS; get \xff/coordinators");
            Some(ran.stdout.split_once("' is `")?.1.split_once('\'')?.0.to_owned())
        })
    }

    fn status(&self, way: &str) -> Json {
        serde_json::from_str(&self.fdbcli(way, "status json").stdout).unwrap_or_default()
    }

    fn wait_for_full_recovery(&self, way: &str) {
        eventually_within(PATIENCE, "the database to drop its old logs", || {
            (self.status(way)["cluster"]["recovery_state"]["active_generations"] == 1).then_some(())
        });
    }
}
