//! The client library's open connections. One is kept only while its cluster file holds the string
//! that the database reports, because a client with any other string makes the database report
//! itself unhealthy.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::{ffi, keys::Keys};
use crate::{source::deadline::READ_DEADLINE, value::Format};

const KEYS: [&[u8]; 2] = [b"\xff/coordinators", b"\xff/clusterIdKey"];
const IDLE_LIFETIME: Duration = Duration::from_mins(1);
/// After closing this many connections the process asks to be replaced. The library leaks a third
/// of a megabyte for each.
const MAX_CLOSED: usize = 64;

pub struct ConnectionPool<'a> {
    client: &'static ffi::LibraryApi,
    directory: &'a Path,
    state: Mutex<PoolState>,
}

#[derive(Default)]
struct PoolState {
    /// Each connection under every string that leads to it, with when that string was last used.
    open: HashMap<String, (Arc<OpenDatabase>, Instant)>,
    opened_count: usize,
}

struct OpenDatabase {
    database: ffi::DatabaseHandle,
    /// The file is kept until the process ends. The library closes a connection some time after it
    /// is told to, and if the file is gone meanwhile, the database counts a stale client and
    /// reports itself unhealthy.
    cluster_file: PathBuf,
}

impl<'a> ConnectionPool<'a> {
    pub fn new(client: &'static ffi::LibraryApi, directory: &'a Path) -> Self {
        Self { client, directory, state: Mutex::default() }
    }

    pub fn read(&self, way: &str) -> Result<Keys, String> {
        let connection = self.connection(way)?;
        let result = connection.read();
        match &result {
            Ok(keys) if keys.coordinators == way => {}
            // Old coordinators forwarded the connection, so reuse it for the new string.
            Ok(keys) if connection.holds(&keys.coordinators) => {
                self.state().merge(&connection, &keys.coordinators);
            }
            // Close it. Either it got no answer, and may know no live coordinator; or its string
            // has the current ID with other addresses, which no coordinator corrects.
            _ => self.state().open.retain(|_, (other, _)| !Arc::ptr_eq(other, &connection)),
        }
        result
    }

    pub fn needs_replacing(&self) -> bool {
        let state = self.state();
        state.opened_count >= state.open.len() + MAX_CLOSED
    }

    fn connection(&self, way: &str) -> Result<Arc<OpenDatabase>, String> {
        let (mut state, now) = (self.state(), Instant::now());
        state.open.retain(|_, (_, used)| now - *used < IDLE_LIFETIME);
        if let Some((connection, used)) = state.open.get_mut(way) {
            *used = now;
            return Ok(connection.clone());
        }
        state.opened_count += 1;
        let cluster_file = self.directory.join(format!("{}.cluster", state.opened_count));
        fs::write(&cluster_file, way)
            .map_err(|error| format!("no private cluster file could be made: {error}"))?;
        let connection =
            Arc::new(OpenDatabase { database: self.client.open(&cluster_file)?, cluster_file });
        state.open.insert(way.to_owned(), (connection.clone(), now));
        Ok(connection)
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PoolState {
    /// Makes `connection` the one for `string`, or closes it in favour of the one that already is.
    fn merge(&mut self, connection: &Arc<OpenDatabase>, string: &str) {
        let entry = self.open.entry(string.to_owned());
        let kept = entry.or_insert_with(|| (connection.clone(), Instant::now())).0.clone();
        for (other, _) in self.open.values_mut().filter(|(other, _)| Arc::ptr_eq(other, connection))
        {
            *other = kept.clone();
        }
    }
}

impl OpenDatabase {
    fn read(&self) -> Result<Keys, String> {
        let [coordinators, cluster_id] = self.database.read_system_keys(KEYS, READ_DEADLINE)?;
        let coordinators = coordinators.and_then(|bytes| String::from_utf8(bytes).ok());
        Ok(Keys {
            coordinators: coordinators.ok_or("the database has no connection string")?,
            cluster_id,
        })
    }

    /// Whether the cluster file now holds `string`. A client that is forwarded rewrites its file
    /// before it reads anything.
    fn holds(&self, string: &str) -> bool {
        let meaning = |text: &str| Format::ClusterFile.parse(text).ok().map(|parsed| parsed.value);
        fs::read_to_string(&self.cluster_file).is_ok_and(|held| meaning(&held) == meaning(string))
    }
}
