//! What a connection and a transaction do, in safe Rust.

use std::{
    ffi::c_int,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    error::{self, Code},
    model::{self, Database},
};

const PRIORITY_SYSTEM_IMMEDIATE: c_int = 200;
const READ_SYSTEM_KEYS: c_int = 302;
const TIMEOUT: c_int = 500;
const MAX_RETRY_DELAY: c_int = 502;
const READ_LOCK_AWARE: c_int = 702;

/// Between two tries to reach a database.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Connection {
    cluster_file: PathBuf,
    /// Read from the file once. The real library opens any file, and reports a bad one on each read.
    string: Mutex<Result<String, Code>>,
}

impl Connection {
    pub fn open(cluster_file: &Path) -> Self {
        let string = model::read_cluster_file(cluster_file);
        let string = if !cluster_file.exists() {
            Err(error::NO_CLUSTER_FILE_FOUND)
        } else if model::is_well_formed(&string) {
            Ok(string)
        } else {
            Err(error::CONNECTION_STRING_INVALID)
        };
        Self { cluster_file: cluster_file.to_owned(), string: Mutex::new(string) }
    }

    /// The database as it is now. A connection that is forwarded takes the new string, and
    /// rewrites its cluster file.
    fn find_database(&self) -> Result<Option<Database>, Code> {
        let mut string = self.string.lock().unwrap();
        let way = string.clone()?;
        if model::lacks_a_certificate_for(&way) {
            return Ok(None);
        }
        let directory = std::env::var_os(model::DIRECTORY_VARIABLE).expect("a lab's variables");
        let mut databases = model::load(Path::new(&directory)).into_values();
        let found = databases.find(|database| database.is_found_through(&way));
        if let Some(database) = found.as_ref().filter(|database| database.has_left(&way)) {
            let new_file = self.cluster_file.with_extension("new");
            // A client that cannot write its file works on.
            let _ = fs::write(&new_file, model::generated_cluster_file(&database.string))
                .and_then(|()| fs::rename(&new_file, &self.cluster_file));
            *string = Ok(database.string.clone());
        }
        Ok(found)
    }
}

/// A clone has the options that were set so far, and reads the same snapshot.
#[derive(Clone)]
pub struct Transaction {
    connection: Arc<Connection>,
    began: Instant,
    timeout: Option<Duration>,
    may_read_system_keys: bool,
    is_lock_aware: bool,
    snapshot: Arc<Mutex<Option<Database>>>,
}

impl Transaction {
    pub fn begin(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            began: Instant::now(),
            timeout: None,
            may_read_system_keys: false,
            is_lock_aware: false,
            snapshot: Arc::default(),
        }
    }

    pub fn set_option(&mut self, option: c_int, value: &[u8]) {
        match (option, value.try_into().map(u64::from_le_bytes)) {
            (TIMEOUT, Ok(0)) => self.timeout = None,
            (TIMEOUT, Ok(milliseconds)) => {
                assert!(i32::try_from(milliseconds).is_ok(), "the time-out is out of range");
                self.timeout = Some(Duration::from_millis(milliseconds));
            }
            (MAX_RETRY_DELAY, Ok(_)) => {}
            (READ_SYSTEM_KEYS, _) if value.is_empty() => self.may_read_system_keys = true,
            (READ_LOCK_AWARE, _) if value.is_empty() => self.is_lock_aware = true,
            (PRIORITY_SYSTEM_IMMEDIATE, _) if value.is_empty() => {}
            _ => panic!("the stand-in does not know the option {option} with the value {value:?}"),
        }
    }

    /// Blocks until the database answers or the transaction times out.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Code> {
        if key.starts_with(b"\xff") && !self.may_read_system_keys {
            return Err(error::KEY_OUTSIDE_LEGAL_RANGE);
        }
        let mut snapshot = self.snapshot.lock().unwrap();
        let database = match &mut *snapshot {
            Some(database) => database,
            None => snapshot.insert(self.wait_for_database()?),
        };
        if database.is_locked && !self.is_lock_aware {
            return Err(error::DATABASE_LOCKED);
        }
        Ok(match key {
            b"\xff/coordinators" => Some(database.string.clone().into_bytes()),
            b"\xff/clusterIdKey" => database.cluster_id.as_deref().map(unescape),
            _ => None,
        })
    }

    fn wait_for_database(&self) -> Result<Database, Code> {
        loop {
            match self.connection.find_database()? {
                // A real read usually waits for the end of a recovery, and sometimes fails like
                // this. Here it always fails, so that the tests run the caller's retry loop.
                Some(database) if database.is_recovering => return Err(error::TRANSACTION_TOO_OLD),
                Some(database) => return Ok(database),
                None if self.has_timed_out() => return Err(error::TRANSACTION_TIMED_OUT),
                None => sleep(PAUSE),
            }
        }
    }

    /// Prepares a retry, which keeps the time-out and loses the snapshot and the other options.
    pub fn on_error(&mut self, code: Code) -> Result<(), Code> {
        if !error::is_retryable(code) {
            return Err(code);
        }
        if self.has_timed_out() {
            return Err(error::TRANSACTION_TIMED_OUT);
        }
        sleep(PAUSE);
        let fresh = Self::begin(self.connection.clone());
        *self = Self { began: self.began, timeout: self.timeout, ..fresh };
        Ok(())
    }

    fn has_timed_out(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.began.elapsed() >= timeout)
    }
}

/// The bytes of a value that fdbcli prints with `\xNN` escapes.
fn unescape(printed: &str) -> Vec<u8> {
    let mut pieces = printed.split(r"\x");
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for (digits, plain) in pieces.map(|piece| piece.split_at(2)) {
        bytes.push(u8::from_str_radix(digits, 16).unwrap());
        bytes.extend(plain.bytes());
    }
    bytes
}
