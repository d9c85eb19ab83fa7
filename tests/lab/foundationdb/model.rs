//! The modelled databases that both stand-ins serve: `fdbcli` and `libfdb_c`.
//!
//! A test saves them in a file, and each client reads that file in place of opening a socket. This
//! module uses only the standard library, because the stand-in library is built by `rustc` alone.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

/// Tells the stand-in library which directory holds `FILE`.
pub const DIRECTORY_VARIABLE: &str = "HALLSYNC_TEST_MODEL_DIRECTORY";
pub const FILE: &str = "databases.tsv";

/// Every database that one lab's clients can reach. The keys only tell them apart.
pub type Databases = BTreeMap<String, Database>;

#[derive(Clone, Default)]
pub struct Database {
    pub string: String,
    /// `\xff/clusterIdKey`, as fdbcli prints it. FoundationDB 7.1 has none.
    pub cluster_id: Option<String>,
    pub is_locked: bool,
    pub is_recovering: bool,
    /// For each address that listens, the `description:ID`s that it is or was a coordinator of.
    pub listening: BTreeMap<String, Vec<String>>,
}

impl Database {
    /// Whether a client that holds `way` finds a quorum of this database's coordinators.
    pub fn is_found_through(&self, way: &str) -> bool {
        let is_forwarded = self.has_left(way) && self.coordinators_that_know(way) > 0;
        let way = if is_forwarded { &self.string } else { way };
        self.coordinators_that_know(way) * 2 > split(way).1.len()
    }

    /// Whether `way` has another description or ID than the database has now.
    pub fn has_left(&self, way: &str) -> bool {
        split(way).0 != split(&self.string).0
    }

    /// How many of the coordinators in `way` listen, and know its ID.
    fn coordinators_that_know(&self, way: &str) -> usize {
        let (head, addresses) = split(way);
        let known = addresses.into_iter().filter_map(|address| self.listening.get(address));
        known.filter(|heads| heads.iter().any(|known| known == head)).count()
    }
}

/// A connection string's `description:ID`, and its addresses.
pub fn split(string: &str) -> (&str, Vec<&str>) {
    let (head, addresses) = string.split_once('@').unwrap_or_default();
    (head, addresses.split(',').collect())
}

/// The stand-ins check no more than this, since hallsync parses a string before it dials it.
pub fn is_well_formed(way: &str) -> bool {
    split(way).0.contains(':')
}

/// Whether every coordinator in `way` wants TLS, and this process has no certificate.
pub fn lacks_a_certificate_for(way: &str) -> bool {
    std::env::var_os("FDB_TLS_CERTIFICATE_FILE").is_none_or(|path| path.is_empty())
        && split(way).1.iter().all(|address| address.ends_with(":tls"))
}

/// The string in a cluster file, without the comments that FoundationDB writes.
pub fn read_cluster_file(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().filter(|line| !line.starts_with('#')).collect()
}

/// A cluster file as FoundationDB's clients and servers write it.
pub fn generated_cluster_file(string: &str) -> String {
    format!(
        "# DO NOT EDIT!\n# This file is auto-generated, it is not to be edited by hand\n{string}\n"
    )
}

/// The contents of `FILE`: a line for each database, which ends with a field for each listener.
pub fn to_text(databases: &Databases) -> String {
    let mut text = String::new();
    for (name, Database { string, cluster_id, is_locked, is_recovering, listening }) in databases {
        let cluster_id = cluster_id.as_deref().unwrap_or_default();
        write!(text, "{name}\t{string}\t{cluster_id}\t{is_locked}\t{is_recovering}").unwrap();
        for (address, heads) in listening {
            write!(text, "\t{address} {}", heads.join(" ")).unwrap();
        }
        text.push('\n');
    }
    text
}

pub fn load(directory: &Path) -> Databases {
    let listener = |field: &&str| {
        let mut words = field.split_whitespace().map(str::to_owned);
        (words.next().unwrap(), words.collect())
    };
    let database = |line: &str| {
        let fields: Vec<&str> = line.split('\t').collect();
        let [name, string, cluster_id, is_locked, is_recovering, listening @ ..] = &fields[..]
        else {
            panic!("{FILE} has a short line: {line}");
        };
        let database = Database {
            string: (*string).to_owned(),
            cluster_id: (!cluster_id.is_empty()).then(|| (*cluster_id).to_owned()),
            is_locked: is_locked.parse().unwrap(),
            is_recovering: is_recovering.parse().unwrap(),
            listening: listening.iter().map(listener).collect(),
        };
        ((*name).to_owned(), database)
    };
    fs::read_to_string(directory.join(FILE)).unwrap_or_default().lines().map(database).collect()
}
