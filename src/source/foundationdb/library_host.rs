//! The child process that holds `libfdb_c`: each line of its standard input is a JSON list of requests.

use std::{
    collections::HashMap,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering},
        mpsc,
    },
    thread::{self, Builder, Scope},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::{Keys, ffi, gather};
use crate::source::READ_DEADLINE;

const KEYS: [&[u8]; 2] = [b"\xff/coordinators", b"\xff/clusterIdKey"];
const IDLE_LIFETIME: Duration = Duration::from_mins(1);
/// A poll that finds nothing new is answered after this long, which shows that the child is alive.
pub(super) const LONGEST_POLL: Duration = Duration::from_secs(10);

/// A poll gives up this soon, or at a multiple of the last read's time if that is longer. A stalled
/// read is most likely a recovery, and giving up starts a pass whose own read ends as that does.
const LEAST_PATIENCE: Duration = Duration::from_millis(150);
const PATIENCE_IN_READS: u32 = 4;
/// How long an answer with no news waits for the others of its batch.
const GATHERING: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub id: u64,
    pub way: String,
    /// Read again at this period while the answer is still `way`, so that the parent can sleep.
    pub poll_period: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Response {
    Read { id: u64, result: Result<Keys, String> },
    Unavailable(String),
}

/// Serves until standard input ends, which it does however the parent dies.
pub fn serve(directory: &Path, libraries: &[PathBuf]) {
    let client = match ffi::Client::start(libraries) {
        Ok(client) => client,
        Err(why) => return respond(&[Response::Unavailable(why)]),
    };
    let pool = Pool { client, directory, open: Mutex::default(), is_closing: false.into() };
    thread::scope(|scope| {
        for line in io::stdin().lines().map_while(Result::ok) {
            if let Ok(requests) = serde_json::from_str(&line) {
                start(requests, &pool, scope);
            }
        }
        pool.is_closing.store(true, Ordering::Relaxed);
    });
    drop(pool);
    client.stop();
}

/// Reads that came together and found no news are answered together, since each waking costs the
/// parent more than the pass that it resumes. News never waits.
fn start<'a>(requests: Vec<Request>, pool: &'a Pool<'_>, scope: &'a Scope<'a, '_>) {
    let (sender, unhurried) = mpsc::channel();
    let gather = || gather::batches(unhurried, GATHERING).for_each(|batch| respond(&batch));
    let is_gathering = requests.len() > 1 && Builder::new().spawn_scoped(scope, gather).is_ok();
    // The parent bounds how many are in flight.
    for Request { id, way, poll_period } in requests {
        let sender = (is_gathering && poll_period.is_none()).then(|| sender.clone());
        let read = move || {
            let result = pool.answer(&way, poll_period);
            let can_wait = result.as_ref().is_ok_and(|keys| keys.coordinators == way);
            let response = Response::Read { id, result };
            match sender {
                Some(sender) if can_wait => drop(sender.send(response)),
                _ => respond(&[response]),
            }
        };
        if let Err(error) = Builder::new().spawn_scoped(scope, read) {
            respond(&[Response::Read { id, result: Err(error.to_string()) }]);
        }
    }
}

fn respond(responses: &[Response]) {
    // They start on a line of their own, whatever the library has printed.
    let lines = responses.iter().fold(String::from("\n"), |lines, response| {
        lines + &serde_json::json!(response).to_string() + "\n"
    });
    let _ = io::stdout().write_all(lines.as_bytes());
}

struct Pool<'a> {
    client: &'static ffi::Client,
    directory: &'a Path,
    open: Mutex<Connections>,
    is_closing: AtomicBool,
}

/// By the string that leads to each, with when it was last used.
type Connections = HashMap<String, (Arc<Connection>, Instant)>;

struct Connection {
    database: ffi::Database,
    /// The deadline of the next poll. `None` until a read has been answered, and after one that was not.
    patience: Mutex<Option<Duration>>,
    reads_in_flight: AtomicUsize,
    _cluster_file: TempPath,
}

impl Connection {
    /// A pass is waiting out a recovery. A poll would only add to the rush when that ends.
    fn is_awaited(&self) -> bool {
        lock(&self.patience).is_none() && self.reads_in_flight.load(Ordering::Relaxed) > 0
    }

    fn read(&self, deadline: Duration) -> Result<ffi::Values, String> {
        let began = Instant::now();
        self.reads_in_flight.fetch_add(1, Ordering::Relaxed);
        let values = self.database.read_system_keys(KEYS, deadline);
        self.reads_in_flight.fetch_sub(1, Ordering::Relaxed);
        let patience = (began.elapsed() * PATIENCE_IN_READS).clamp(LEAST_PATIENCE, READ_DEADLINE);
        *lock(&self.patience) = values.is_ok().then_some(patience);
        values
    }
}

impl Pool<'_> {
    fn answer(&self, way: &str, poll_period: Option<Duration>) -> Result<Keys, String> {
        match poll_period {
            Some(period) => self.poll(way, period),
            None => self.read(self.connection(way)?, READ_DEADLINE),
        }
    }

    fn poll(&self, way: &str, period: Duration) -> Result<Keys, String> {
        let began = Instant::now();
        let may_go_on = || {
            began.elapsed().saturating_add(period) < LONGEST_POLL
                && !self.is_closing.load(Ordering::Relaxed)
        };
        loop {
            let connection = self.connection(way)?;
            if !(connection.is_awaited() && may_go_on()) {
                let deadline = lock(&connection.patience).unwrap_or(READ_DEADLINE);
                let keys = self.read(connection, deadline)?;
                if keys.coordinators != way || !may_go_on() {
                    return Ok(keys);
                }
            }
            thread::sleep(period);
        }
    }

    fn read(&self, connection: Arc<Connection>, deadline: Duration) -> Result<Keys, String> {
        let read = connection.read(deadline);
        if read.is_err() && deadline == READ_DEADLINE {
            // It may be stranded, so the next read starts afresh from its string.
            lock(&self.open).retain(|_, (other, _)| !Arc::ptr_eq(other, &connection));
        }
        let [coordinators, cluster_id] = read?;
        let coordinators = coordinators.and_then(|bytes| String::from_utf8(bytes).ok());
        let coordinators = coordinators.ok_or("the database has no connection string")?;
        // It has followed the coordinators, and so serves the new string without another handshake.
        lock(&self.open)
            .entry(coordinators.clone())
            .or_insert_with(|| (connection, Instant::now()));
        Ok(Keys { coordinators, cluster_id })
    }

    fn connection(&self, way: &str) -> Result<Arc<Connection>, String> {
        let (mut open, now) = (lock(&self.open), Instant::now());
        open.retain(|_, (_, used)| now - *used < IDLE_LIFETIME);
        let connection = if let Some((connection, _)) = open.remove(way) {
            connection
        } else {
            let file = tempfile::NamedTempFile::new_in(self.directory)
                .and_then(|mut file| file.write_all(way.as_bytes()).map(|()| file.into_temp_path()))
                .map_err(|error| format!("no private cluster file could be made: {error}"))?;
            Arc::new(Connection {
                database: self.client.open(&file)?,
                patience: Mutex::default(),
                reads_in_flight: AtomicUsize::default(),
                _cluster_file: file,
            })
        };
        open.insert(way.to_owned(), (connection.clone(), now));
        Ok(connection)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
