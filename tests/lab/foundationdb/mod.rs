//! FoundationDB behind one face, whether its servers are real or stood in for.

mod model;
mod real;
pub mod stand_in;

use std::{
    fs,
    net::Ipv4Addr,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
};

use serde_json::Value as Json;

pub use self::model::read_cluster_file;
use super::{Identity, Lab, REPOSITORY, Site, find_on_path, replace_file, run};

pub const HALLS: [&str; 3] = ["a", "b", "c"];
/// Tells the lab's own clients from hallsync's.
const LOG_GROUP: &str = "lab";
const LIBRARY_FILE: &str = "libfdb_c.so";

/// What the database is, and how hallsync reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Modelled servers, through the stand-in fdbcli. `Lab::add_stand_in_library` adds the library.
    StandIn,
    /// Real servers, through real fdbcli.
    Fdbcli,
    /// Real servers, through the real client library.
    Library,
}

impl Flavour {
    /// The most real one that this machine can run.
    pub fn best() -> Self {
        let mut real = [Self::Library, Self::Fdbcli].into_iter();
        real.find(|flavour| flavour.lack().is_none()).unwrap_or(Self::StandIn)
    }

    /// What this machine lacks to run it.
    pub fn lack(self) -> Option<&'static str> {
        let has_servers = ["fdbserver", "fdbcli"].iter().all(|name| find_on_path(name).is_some());
        match self {
            Self::Fdbcli | Self::Library if !has_servers => Some("fdbserver and fdbcli on PATH"),
            Self::Library if real_library().is_none() => Some("libfdb_c.so"),
            _ => None,
        }
    }
}

/// Beside fdbcli, or in the `lib` that goes with its `bin`.
pub fn real_library() -> Option<PathBuf> {
    let fdbcli = find_on_path("fdbcli")?;
    let places = ["libfdb_c.so", "../lib/libfdb_c.so", "../lib64/libfdb_c.so"];
    places.into_iter().map(|place| fdbcli.with_file_name(place)).find(|path| path.is_file())
}

/// The contents of the stand-in `libfdb_c.so`. It is built here because `cargo test --test real`
/// builds no example, and by `rustc` because that takes a second and no lock on cargo's directory.
static STAND_IN_LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let library = directory.path().join(LIBRARY_FILE);
    let mut rustc = Command::new("rustc");
    rustc.current_dir(REPOSITORY).arg("tests/lab/foundationdb/libfdb_c/lib.rs");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--crate-name=fdb_c", "-Cstrip=symbols"]);
    run(rustc.arg("-o").arg(&library)).success();
    fs::read(library).unwrap()
});

pub const NEXT_RELEASE: &str = "HALLSYNC_TEST_NEXT_FOUNDATIONDB";

/// The `bin` and `lib` of a release that speaks a later protocol than the one on `PATH`.
pub fn next_release() -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(NEXT_RELEASE)?).ok()
}

/// Everything that one lab's clients can reach.
pub(super) struct Network {
    /// Holds `fdbcli`, and the client library if the lab has one. It is all of a client's `PATH`.
    clients: PathBuf,
}

impl Network {
    pub fn new(site: &Site, flavour: Flavour) -> Self {
        let clients = site.directory("clients");
        let fdbcli = match flavour {
            Flavour::StandIn => std::env::current_exe().ok(),
            Flavour::Fdbcli | Flavour::Library => find_on_path("fdbcli"),
        };
        symlink(fdbcli.expect("fdbcli"), clients.join("fdbcli")).unwrap();
        if flavour == Flavour::Library {
            symlink(real_library().expect("libfdb_c"), clients.join(LIBRARY_FILE)).unwrap();
        }
        Self { clients }
    }

    pub fn equip(&self, command: &mut Command) {
        command.env("PATH", &self.clients).env(model::DIRECTORY_VARIABLE, &self.clients);
        if !self.has_library() {
            command.env("HALLSYNC_NO_CLIENT_LIBRARY", "true");
        }
    }

    fn has_library(&self) -> bool {
        self.clients.join(LIBRARY_FILE).exists()
    }
}

#[derive(Clone)]
pub struct Server {
    pub hall: &'static str,
    pub ip: Ipv4Addr,
    port: u16,
    pub uses_tls: bool,
    pub directory: PathBuf,
}

impl Server {
    pub fn address(&self) -> String {
        format!("{}:{}{}", self.ip, self.port, if self.uses_tls { ":tls" } else { "" })
    }

    /// Its live cluster file, which it replaces when the coordinators change.
    pub fn cluster_file(&self) -> PathBuf {
        self.directory.join("fdb.cluster")
    }
}

/// What real servers and the stand-in do differently. A server is known by its index.
trait Backend {
    /// It reads its cluster file, and keeps the data in its directory.
    fn start(&mut self, index: usize, server: &Server);
    fn stop(&mut self, index: usize);
    fn create(&mut self, string: &str, mode: &str);

    fn change_coordinators(&mut self, from: &str, addresses: &[String]);
    fn lock(&mut self, way: &str);
    /// Waits until the database answers through `way`.
    fn read(&self, way: &str) -> String;
    fn wait_for_full_recovery(&self, _way: &str) {}
    /// `Null` when there is none to be had.
    fn status(&self, _way: &str) -> Json {
        Json::Null
    }
}

#[derive(Clone, Default)]
pub struct Blueprint {
    /// By default `mydb`.
    pub description: Option<&'static str>,
    /// One server, in place of three in each of three halls.
    pub is_small: bool,
    /// By default 4500.
    pub port: Option<u16>,
    pub tls: Option<Identity>,
    /// The halls whose servers do not use `tls` yet.
    pub plain_halls: &'static [&'static str],
}

/// The coordinators are one *row* of servers: the first of each hall, the second, or the third.
pub struct FoundationDb {
    backend: Box<dyn Backend>,
    pub servers: Vec<Server>,
    string: String,
    row: usize,
    site: Arc<Site>,
}

impl Lab {
    /// Nine servers in `three_data_hall` mode.
    pub fn foundationdb(&self) -> FoundationDb {
        self.foundationdb_from(&Blueprint::default())
    }

    /// One server: for a second database, or where the coordinators never move.
    pub fn small_foundationdb(&self, description: &'static str) -> FoundationDb {
        let description = Some(description);
        self.foundationdb_from(&Blueprint { description, is_small: true, ..Blueprint::default() })
    }

    pub fn foundationdb_from(&self, blueprint: &Blueprint) -> FoundationDb {
        let server = |index: usize| Server {
            hall: HALLS[index % 3],
            ip: self.site.address(),
            port: blueprint.port.unwrap_or(4500),
            uses_tls: blueprint.tls.is_some() && !blueprint.plain_halls.contains(&HALLS[index % 3]),
            directory: self.site.directory("fdbserver"),
        };
        let servers = (0..if blueprint.is_small { 1 } else { 9 }).map(server).collect();
        let backend: Box<dyn Backend> = match self.flavour {
            Flavour::StandIn => Box::new(stand_in::Servers::new(&self.network.clients)),
            _ => Box::new(real::Servers::new(&self.site, blueprint.tls.as_ref())),
        };
        let mut database = FoundationDb {
            backend,
            servers,
            string: String::new(),
            row: 0,
            site: self.site.clone(),
        };
        let description = blueprint.description.unwrap_or("mydb");
        database.string =
            format!("{description}:{}@{}", random_id(), database.coordinators().join(","));
        database.create();
        database
    }

    /// A string with three coordinators at which nothing listens.
    pub fn dead_string(&self, description: &str) -> String {
        let addresses = [(); 3].map(|()| format!("{}:4500", self.site.address()));
        format!("{description}:{}@{}", random_id(), addresses.join(","))
    }

    pub fn fdbcli_version(&self) -> String {
        version_of(&self.fdbcli())
    }

    /// The `fdbcli` that hallsync finds in this lab.
    pub fn fdbcli(&self) -> PathBuf {
        self.network.clients.join("fdbcli")
    }

    /// From now on, hallsync reaches this lab's modelled databases through the stand-in library.
    pub fn add_stand_in_library(&self) {
        assert_eq!(self.flavour, Flavour::StandIn);
        fs::write(self.network.clients.join(LIBRARY_FILE), &*STAND_IN_LIBRARY).unwrap();
    }

    /// The `libfdb_c.so` that hallsync finds in this lab: the real one, or the stand-in.
    pub fn library(&self) -> PathBuf {
        assert!(self.has_library(), "this lab has no client library");
        self.network.clients.join(LIBRARY_FILE)
    }

    pub fn has_library(&self) -> bool {
        self.network.has_library()
    }

    /// A command with the variables that this lab's FoundationDB clients need.
    pub fn client_command(&self, program: &Path) -> Command {
        let mut command = self.site.command(program);
        self.network.equip(&mut command);
        command
    }
}

impl FoundationDb {
    /// What the database last answered.
    pub fn string(&self) -> String {
        self.string.clone()
    }

    /// The live cluster file of the last server in `hall`.
    pub fn cluster_file(&self, hall: &str) -> PathBuf {
        self.servers.iter().rfind(|server| server.hall == hall).unwrap().cluster_file()
    }

    /// The indices of the servers that are the coordinators now.
    pub fn coordinator_indices(&self) -> Vec<usize> {
        (self.row * 3..self.servers.len()).take(3).collect()
    }

    fn coordinators(&self) -> Vec<String> {
        self.coordinator_indices().into_iter().map(|index| self.servers[index].address()).collect()
    }

    /// Moves the coordinators to the next row, and returns the new string. The old ones forward.
    pub fn move_coordinators(&mut self) -> String {
        self.order_a_move();
        self.wait_until_it_answers();
        self.string()
    }

    /// The first half of `move_coordinators`, after which `string` is out of date.
    pub fn order_a_move(&mut self) {
        assert!(self.servers.len() > 1, "a small database has nowhere to move to");
        self.row = (self.row + 1) % 3;
        self.backend.change_coordinators(&self.string, &self.coordinators());
    }

    /// From then on only a lock-aware client can read, which the lab's own is not.
    pub fn lock(&mut self) {
        self.backend.lock(&self.string);
    }

    pub fn stop(&mut self, indices: &[usize]) {
        indices.iter().for_each(|&index| self.backend.stop(index));
    }

    pub fn stop_all(&mut self) {
        self.stop(&(0..self.servers.len()).collect::<Vec<_>>());
    }

    pub fn start_all(&mut self) {
        for (index, server) in self.servers.iter().enumerate() {
            self.backend.start(index, server);
        }
        self.wait_until_it_answers();
    }

    /// Restarts every server of a database without TLS as `release`, all at once, as the operator does.
    pub fn upgrade(&mut self, release: &Path) {
        self.stop_all();
        self.backend = Box::new(real::Servers::new(&self.site, None).of_release(release));
        self.start_all();
    }

    pub fn wait_until_it_answers(&mut self) {
        self.string = self.backend.read(&self.string);
    }

    /// Changes in quick succession pile up generations of logs. Each slows the next recovery, and
    /// from seventy on the database delays it by minutes.
    pub fn wait_for_full_recovery(&self) {
        self.backend.wait_for_full_recovery(&self.string);
    }

    /// What real servers say to `status json`.
    pub fn status(&self) -> Json {
        self.backend.status(&self.string)
    }

    /// The log group of each client but the lab's, from where the operator looks before an upgrade.
    pub fn log_groups(&self) -> Vec<String> {
        let status = self.status();
        let versions = status["cluster"]["clients"]["supported_versions"].as_array();
        let clients = versions
            .into_iter()
            .flatten()
            .filter_map(|version| version["max_protocol_clients"].as_array());
        let groups = clients.flatten().filter_map(|client| client["log_group"].as_str());
        groups.filter(|group| *group != LOG_GROUP).map(str::to_owned).collect()
    }

    /// Restarts these servers at new addresses, with their data, as happens to recreated pods.
    pub fn readdress(&mut self, indices: &[usize]) {
        self.stop(indices);
        for &index in indices {
            self.servers[index].ip = self.site.address();
            self.backend.start(index, &self.servers[index]);
        }
    }

    /// The current generation ID with the coordinators' present addresses.
    pub fn edited_string(&self) -> String {
        format!("{}@{}", self.string.split_once('@').unwrap().0, self.coordinators().join(","))
    }

    /// What a person does after every coordinator has moved: edits every file, and restarts.
    pub fn edit_every_cluster_file(&mut self) -> String {
        self.stop_all();
        self.string = self.edited_string();
        self.servers.iter().for_each(|server| replace_file(&server.cluster_file(), &self.string));
        self.start_all();
        self.string()
    }

    /// Deletes the database, and makes another with the very same string.
    pub fn rebuild(&mut self) {
        self.stop_all();
        for server in &self.servers {
            fs::remove_dir_all(&server.directory).unwrap();
            fs::create_dir(&server.directory).unwrap();
        }
        self.create();
    }

    fn create(&mut self) {
        for (index, server) in self.servers.iter().enumerate() {
            replace_file(&server.cluster_file(), &self.string);
            self.backend.start(index, server);
        }
        let mode = if self.servers.len() == 1 { "single" } else { "three_data_hall" };
        self.backend.create(&self.string, mode);
        self.wait_until_it_answers();
    }
}

pub fn version_of(program: &Path) -> String {
    let said = run(Command::new(program).arg("--version")).success();
    said.split_once("(v").unwrap().1.split([')', '-']).next().unwrap().to_owned()
}

pub fn generation_id(string: &str) -> &str {
    string.split([':', '@']).nth(1).unwrap()
}

fn random_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(32).collect()
}
