//! A stand-in for `fdbcli` and the servers behind it, checked against recordings of the real ones.
//!
//! The servers are the file that `model.rs` describes. A test binary that is started under the name
//! `fdbcli` reads the file beside that name, and opens no socket.

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    process::exit,
    time::Duration,
};

use serde_json::{Value as Json, json};

pub use super::model::Database;
use super::{
    Backend, Server,
    model::{self, Databases, generated_cluster_file, read_cluster_file, split},
    random_id,
};
use crate::lab::{replace_file, wait};

const STATUS_FILE: &str = "status.json";
/// Servers rewrite their files before the database can answer again.
const RECOVERY: Duration = Duration::from_millis(300);

/// Everything that the stand-ins of one lab serve.
pub struct World {
    pub databases: Databases,
    /// Printed for `status json` while a database answers, in place of a healthy status.
    pub status: Option<Json>,
}

impl World {
    fn load(directory: &Path) -> Self {
        let status = fs::read(directory.join(STATUS_FILE)).ok();
        let status = status.and_then(|text| serde_json::from_slice(&text).unwrap());
        Self { databases: model::load(directory), status }
    }

    /// Changes what the stand-in at `fdbcli` sees, and the stand-in library beside it.
    pub fn edit(fdbcli: &Path, change: impl FnOnce(&mut Self)) {
        let mut world = Self::load(fdbcli.parent().unwrap());
        change(&mut world);
        replace_file(&fdbcli.with_file_name(STATUS_FILE), &json!(world.status).to_string());
        replace_file(&fdbcli.with_file_name(model::FILE), &model::to_text(&world.databases));
    }

    fn listens(&self, address: &str) -> bool {
        self.databases.values().any(|database| database.listening.contains_key(address))
    }

    /// The database that `way` leads to, if that answers.
    fn reach(&self, way: &str) -> Option<&Database> {
        let mut databases = self.databases.values();
        databases.find(|database| !database.is_recovering && database.is_found_through(way))
    }
}

/// Call it first in `main`. It returns only if this process was not started as `fdbcli`.
pub fn act_as_fdbcli_if_so_named() {
    let arguments: Vec<String> = std::env::args().collect();
    let name = Path::new(&arguments[0]);
    if !name.ends_with("fdbcli") {
        return;
    }
    if arguments.iter().any(|argument| argument == "--version") {
        println!("FoundationDB CLI 7.3 (v7.3.79)");
        exit(0);
    }
    let flag = |flag| arguments.iter().skip_while(|argument| *argument != flag).nth(1);
    let timeout = flag("--timeout").map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let client = Client {
        directory: name.parent().unwrap(),
        file: Path::new(flag("-C").unwrap()),
        timeout: timeout.unwrap_or(Duration::MAX),
    };
    exit(client.run(flag("--exec").unwrap()).map_or_else(
        |complaint| {
            eprintln!("{complaint}");
            1
        },
        |()| 0,
    ));
}

struct Client<'a> {
    directory: &'a Path,
    file: &'a Path,
    timeout: Duration,
}

impl Client<'_> {
    fn run(&self, script: &str) -> Result<(), String> {
        let way = read_cluster_file(self.file);
        if !model::is_well_formed(&way) {
            let file = self.file.display();
            return Err(format!("Invalid cluster file `{file}': 2104 Connection string invalid"));
        }
        if model::lacks_a_certificate_for(&way) {
            return Err("ERROR: fdbcli is not configured with TLS, but all of the coordinators \
                have TLS addresses."
                .to_owned());
        }
        for command in script.split(';').map(str::trim) {
            if script.contains(';') {
                println!(">>> {command}");
            }
            println!("{}", self.execute(command, script)?);
        }
        Ok(())
    }

    fn execute(&self, command: &str, script: &str) -> Result<String, String> {
        let key = match command.split_once(' ') {
            Some(("option", _)) => return Ok("Option enabled for all transactions".to_owned()),
            None if command == "begin" => return Ok("Transaction started".to_owned()),
            Some(("status", "json")) => return Ok(format!("{:#}", self.status())),
            Some(("get", key)) => key,
            _ => return Err(format!("ERROR: the stand-in does not know `{command}'")),
        };
        if key == r"\xff\xff/connection_string" {
            self.connect(Duration::ZERO);
            return Ok(format!("`{key}' is `{}'", read_cluster_file(self.file)));
        }
        let database =
            self.connect(self.timeout).ok_or("Specified timeout reached -- exiting...")?;
        if database.is_locked && !script.contains("READ_LOCK_AWARE") {
            return Err("ERROR: Database is locked (1038)".to_owned());
        }
        let value = match key {
            r"\xff/coordinators" => Some(database.string),
            r"\xff/clusterIdKey" => database.cluster_id,
            _ => None,
        };
        Ok(value.map_or(format!("`{key}': not found"), |value| format!("`{key}' is `{value}'")))
    }

    /// A client that is forwarded rewrites its cluster file.
    fn connect(&self, patience: Duration) -> Option<Database> {
        let way = read_cluster_file(self.file);
        let database = wait::poll(patience, || World::load(self.directory).reach(&way).cloned())?;
        if database.has_left(&way) {
            replace_file(self.file, &generated_cluster_file(&database.string));
        }
        Some(database)
    }

    fn status(&self) -> Json {
        let is_available = self.connect(Duration::ZERO).is_some();
        let (world, way) = (World::load(self.directory), read_cluster_file(self.file));
        let describe = |address| json!({"address": address, "reachable": world.listens(address)});
        let coordinators: Vec<Json> = split(&way).1.into_iter().map(describe).collect();
        let reachable = coordinators.iter().filter(|each| each["reachable"] == true).count();
        let client = json!({
            "coordinators": {"quorum_reachable": reachable * 2 > coordinators.len(), "coordinators": coordinators},
            "database_status": {"available": is_available, "healthy": is_available},
        });
        let cluster = if is_available {
            json!({"messages": []})
        } else {
            json!({"layers": {"_valid": false}})
        };
        world
            .status
            .filter(|_| is_available)
            .unwrap_or(json!({"client": client, "cluster": cluster}))
    }
}

/// One database's side of the file.
pub(super) struct Servers {
    fdbcli: PathBuf,
    name: String,
    database: Database,
    running: BTreeMap<usize, Server>,
    /// What each server's disk remembers of being a coordinator.
    disks: BTreeMap<usize, Vec<String>>,
}

impl Servers {
    pub fn new(clients: &Path) -> Self {
        let (database, running, disks) = Default::default();
        Self { fdbcli: clients.join("fdbcli"), name: random_id(), database, running, disks }
    }

    fn appoint(&mut self, string: &str) {
        let (head, addresses) = split(string);
        for (index, server) in &self.running {
            if addresses.contains(&&*server.address()) {
                self.disks.entry(*index).or_default().push(head.to_owned());
            }
        }
        string.clone_into(&mut self.database.string);
    }

    fn save(&mut self) {
        let disk = |index| self.disks.get(index).cloned().unwrap_or_default();
        self.database.listening =
            self.running.iter().map(|(index, server)| (server.address(), disk(index))).collect();
        World::edit(&self.fdbcli, |world| {
            world.databases.insert(self.name.clone(), self.database.clone());
        });
    }
}

impl Backend for Servers {
    fn start(&mut self, index: usize, server: &Server) {
        self.running.insert(index, server.clone());
        // Each recovery sets the key from a server's own file.
        self.database.string = read_cluster_file(&server.cluster_file());
        self.save();
    }

    fn stop(&mut self, index: usize) {
        self.running.remove(&index);
        self.save();
    }

    fn create(&mut self, string: &str, _: &str) {
        let mut id = String::from(r"\x00\x00\x00s\xb0\x00\xdb\x0f");
        (0..16).for_each(|_| write!(id, r"\x{:02x}", fastrand::u8(128..)).unwrap());
        self.database.cluster_id = Some(id);
        self.database.is_locked = false;
        self.disks.clear();
        self.appoint(string);
        self.save();
    }

    fn change_coordinators(&mut self, from: &str, addresses: &[String]) {
        let description = from.split(':').next().unwrap();
        let string = format!("{description}:{}@{}", random_id(), addresses.join(","));
        self.appoint(&string);
        self.database.is_recovering = true;
        self.save();
        for server in self.running.values() {
            replace_file(&server.cluster_file(), &generated_cluster_file(&string));
        }
        std::thread::sleep(RECOVERY);
        self.database.is_recovering = false;
        self.save();
    }

    fn lock(&mut self, _: &str) {
        self.database.is_locked = true;
        self.save();
    }

    fn read(&self, way: &str) -> String {
        let world = World::load(self.fdbcli.parent().unwrap());
        world.reach(way).expect("the stand-in to answer").string.clone()
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        World::edit(&self.fdbcli, |world| drop(world.databases.remove(&self.name)));
    }
}
