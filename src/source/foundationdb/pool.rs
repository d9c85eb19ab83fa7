//! The library's connections. One stays open only while it holds the string that its database reports.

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
/// The library keeps a third of a megabyte of each closed connection until the process ends.
const MAX_CLOSED: usize = 64;

pub struct Pool<'a> {
    client: &'static ffi::Client,
    directory: &'a Path,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By each string that leads to it, with when that was last used.
    open: HashMap<String, (Arc<Connection>, Instant)>,
    dials: usize,
}

struct Connection {
    database: ffi::Database,
    /// It goes only with the process. The library closes a connection in its own time, and one that
    /// misses its file meanwhile is a stale client, which makes the whole database unhealthy.
    cluster_file: PathBuf,
}

impl<'a> Pool<'a> {
    pub fn new(client: &'static ffi::Client, directory: &'a Path) -> Self {
        Self { client, directory, state: Mutex::default() }
    }

    pub fn read(&self, way: &str) -> Result<Keys, String> {
        let connection = self.connection(way)?;
        let result = connection.read();
        match &result {
            Ok(keys) if keys.coordinators == way => {}
            // It was forwarded, and so serves the new string without another handshake.
            Ok(keys) if connection.holds(&keys.coordinators) => {
                self.state().merge(&connection, &keys.coordinators);
            }
            // It may be stranded. Or its addresses were edited, which no coordinator corrects.
            _ => self.state().open.retain(|_, (other, _)| !Arc::ptr_eq(other, &connection)),
        }
        result
    }

    pub fn is_spent(&self) -> bool {
        let state = self.state();
        state.dials >= state.open.len() + MAX_CLOSED
    }

    fn connection(&self, way: &str) -> Result<Arc<Connection>, String> {
        let (mut state, now) = (self.state(), Instant::now());
        state.open.retain(|_, (_, used)| now - *used < IDLE_LIFETIME);
        if let Some((connection, used)) = state.open.get_mut(way) {
            *used = now;
            return Ok(connection.clone());
        }
        state.dials += 1;
        let cluster_file = self.directory.join(format!("{}.cluster", state.dials));
        fs::write(&cluster_file, way)
            .map_err(|error| format!("no private cluster file could be made: {error}"))?;
        let connection =
            Arc::new(Connection { database: self.client.open(&cluster_file)?, cluster_file });
        state.open.insert(way.to_owned(), (connection.clone(), now));
        Ok(connection)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Makes `connection` the one for `string`, or closes it in favour of the one that already is.
    fn merge(&mut self, connection: &Arc<Connection>, string: &str) {
        let entry = self.open.entry(string.to_owned());
        let kept = entry.or_insert_with(|| (connection.clone(), Instant::now())).0.clone();
        for (other, _) in self.open.values_mut().filter(|(other, _)| Arc::ptr_eq(other, connection))
        {
            *other = kept.clone();
        }
    }
}

impl Connection {
    fn read(&self) -> Result<Keys, String> {
        let [coordinators, cluster_id] = self.database.read_system_keys(KEYS, READ_DEADLINE)?;
        let coordinators = coordinators.and_then(|bytes| String::from_utf8(bytes).ok());
        Ok(Keys {
            coordinators: coordinators.ok_or("the database has no connection string")?,
            cluster_id,
        })
    }

    /// A client that is forwarded rewrites its file before it reads anything.
    fn holds(&self, string: &str) -> bool {
        let meaning = |text: &str| Format::ClusterFile.parse(text).ok().map(|parsed| parsed.value);
        fs::read_to_string(&self.cluster_file).is_ok_and(|held| meaning(&held) == meaning(string))
    }
}
