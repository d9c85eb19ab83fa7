//! A stand-in for `libfdb_c`: the calls that hallsync makes, served from the lab's model.
//!
//! `tests/real/clients/c_api` compares it with the real library. It is stricter than that one: a
//! call out of order, a handle that is stale or leaked, and an unknown option all abort the process.
//! It opens no socket, has no versions of the protocol, and does not verify certificates.

#![expect(unsafe_code, reason = "it exports C functions")]

mod client;
mod error;
mod handles;
#[expect(dead_code, reason = "the library only reads the model")]
#[path = "../model.rs"]
mod model;

use std::{
    ffi::{CStr, OsStr, c_char, c_int},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{Condvar, Mutex, OnceLock},
};

use client::{Connection, Transaction};
use error::Code;
use handles::{Handle, Handles};

/// That of FoundationDB 7.1, the oldest release that hallsync supports.
const NEWEST_API_VERSION: c_int = 710;
const EXTERNAL_CLIENT_LIBRARY: c_int = 62;

static CONNECTIONS: Handles<Connection> = Handles::new();
static TRANSACTIONS: Handles<Mutex<Transaction>> = Handles::new();
static FUTURES: Handles<Future> = Handles::new();

/// The stages of a process's use of the library, in the order that the API requires.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Stage {
    Loaded,
    VersionSelected,
    NetworkSetUp,
    NetworkRunning,
    NetworkStopped,
}

static STAGE: Mutex<Stage> = Mutex::new(Stage::Loaded);
static STAGE_CHANGED: Condvar = Condvar::new();

#[track_caller]
fn advance(from: Stage, to: Stage) {
    assert_eq!(std::mem::replace(&mut *STAGE.lock().unwrap(), to), from, "a call is out of order");
    STAGE_CHANGED.notify_all();
}

fn wait_until(goal: Stage) -> Stage {
    *STAGE_CHANGED.wait_while(STAGE.lock().unwrap(), |stage| *stage < goal).unwrap()
}

type Outcome = Result<Option<Vec<u8>>, Code>;

/// Its work is done on the thread that waits for it.
struct Future {
    work: Box<dyn Fn() -> Outcome + Send + Sync>,
    outcome: OnceLock<Outcome>,
}

impl Future {
    fn handle_for(work: impl Fn() -> Outcome + Send + Sync + 'static) -> Handle {
        FUTURES.add(Self { work: Box::new(work), outcome: OnceLock::new() })
    }

    fn outcome(&self) -> &Outcome {
        self.outcome.get().expect("a future that has been waited for")
    }
}

impl Drop for Future {
    /// A caller that reads a value after destroying its future must not get the right bytes.
    fn drop(&mut self) {
        if let Some(Ok(Some(value))) = self.outcome.get_mut() {
            value.fill(0xdd);
        }
    }
}

/// # Safety
/// Unless `length` is 0, `start` must point at that many bytes.
unsafe fn copy_of(start: *const u8, length: c_int) -> Vec<u8> {
    match usize::try_from(length).unwrap() {
        0 => Vec::new(),
        // SAFETY: the caller's promise.
        length => unsafe { std::slice::from_raw_parts(start, length) }.to_vec(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn fdb_select_api_version_impl(version: c_int, header_version: c_int) -> Code {
    assert!(version <= header_version, "the version is newer than the header");
    if header_version > NEWEST_API_VERSION {
        return error::API_VERSION_NOT_SUPPORTED;
    }
    advance(Stage::Loaded, Stage::VersionSelected);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_get_error(code: Code) -> *const c_char {
    error::text(code).as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdb_network_set_option(option: c_int, value: *const u8, size: c_int) -> Code {
    assert_eq!((option, *STAGE.lock().unwrap()), (EXTERNAL_CLIENT_LIBRARY, Stage::VersionSelected));
    // SAFETY: the C API's contract.
    let path = unsafe { copy_of(value, size) };
    if Path::new(OsStr::from_bytes(&path)).exists() { 0 } else { error::FILE_NOT_FOUND }
}

#[unsafe(no_mangle)]
extern "C" fn fdb_setup_network() -> Code {
    advance(Stage::VersionSelected, Stage::NetworkSetUp);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_run_network() -> Code {
    advance(Stage::NetworkSetUp, Stage::NetworkRunning);
    wait_until(Stage::NetworkStopped);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_stop_network() -> Code {
    let live = [CONNECTIONS.count(), TRANSACTIONS.count(), FUTURES.count()];
    assert_eq!(live, [0; 3], "connections, transactions or futures were never destroyed");
    // The caller's network thread may not have started yet.
    wait_until(Stage::NetworkRunning);
    advance(Stage::NetworkRunning, Stage::NetworkStopped);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdb_create_database(cluster_file: *const c_char, out: &mut Handle) -> Code {
    assert!(*STAGE.lock().unwrap() >= Stage::NetworkSetUp, "the network has not been set up");
    // SAFETY: the C API's contract.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(cluster_file) }.to_bytes());
    *out = CONNECTIONS.add(Connection::open(Path::new(path)));
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_database_destroy(database: Handle) {
    CONNECTIONS.destroy(database);
}

#[unsafe(no_mangle)]
extern "C" fn fdb_database_create_transaction(database: Handle, out: &mut Handle) -> Code {
    *out = TRANSACTIONS.add(Mutex::new(Transaction::begin(CONNECTIONS.get(database))));
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_transaction_destroy(transaction: Handle) {
    TRANSACTIONS.destroy(transaction);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdb_transaction_set_option(
    transaction: Handle,
    option: c_int,
    value: *const u8,
    size: c_int,
) -> Code {
    // SAFETY: the C API's contract.
    let value = unsafe { copy_of(value, size) };
    TRANSACTIONS.get(transaction).lock().unwrap().set_option(option, &value);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdb_transaction_get(
    transaction: Handle,
    key: *const u8,
    size: c_int,
    _is_snapshot: c_int,
) -> Handle {
    // SAFETY: the C API's contract.
    let key = unsafe { copy_of(key, size) };
    let transaction = TRANSACTIONS.get(transaction).lock().unwrap().clone();
    Future::handle_for(move || transaction.get(&key))
}

#[unsafe(no_mangle)]
extern "C" fn fdb_transaction_on_error(transaction: Handle, code: Code) -> Handle {
    let transaction = TRANSACTIONS.get(transaction);
    Future::handle_for(move || transaction.lock().unwrap().on_error(code).map(|()| None))
}

/// Like the real one, it blocks for ever unless some thread runs the network.
#[unsafe(no_mangle)]
extern "C" fn fdb_future_block_until_ready(future: Handle) -> Code {
    assert_eq!(wait_until(Stage::NetworkRunning), Stage::NetworkRunning);
    let future = FUTURES.get(future);
    future.outcome.get_or_init(&future.work);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_future_get_error(future: Handle) -> Code {
    FUTURES.get(future).outcome().as_ref().err().copied().unwrap_or(0)
}

/// The value stays where it is until its future is destroyed.
#[unsafe(no_mangle)]
extern "C" fn fdb_future_get_value(
    future: Handle,
    is_present: &mut c_int,
    start: &mut *const u8,
    size: &mut c_int,
) -> Code {
    match FUTURES.get(future).outcome() {
        Err(code) => return *code,
        Ok(None) => *is_present = 0,
        Ok(Some(value)) => {
            (*is_present, *start, *size) = (1, value.as_ptr(), value.len().try_into().unwrap());
        }
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdb_future_destroy(future: Handle) {
    FUTURES.destroy(future);
}
