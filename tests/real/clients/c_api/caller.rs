//! A process that reads one key through a `libfdb_c`, and prints what each step gave.
//!
//! It declares the C API anew and shares no code with hallsync, so that it can also make the calls
//! that hallsync avoids. It is a process of its own because the library starts only once in each.

#![expect(unsafe_code, reason = "it calls the C API")]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::PathBuf,
    process::{Command, exit},
    ptr, thread,
};

use libloading::Library;
use serde::{Deserialize, Serialize};

use crate::lab::Lab;

/// The test binary is the caller when it is started under this name.
const NAME: &str = "libfdb_c-caller";
const EXTERNAL_CLIENT_LIBRARY: c_int = 62;
const TIMEOUT: c_int = 500;

#[derive(Clone, Serialize, Deserialize)]
pub struct Read {
    pub api_version: c_int,
    pub external_library: Option<PathBuf>,
    pub cluster_file: PathBuf,
    /// Transaction options that take no value. They are set once, and not again for the retry.
    pub options: Vec<c_int>,
    pub timeout_milliseconds: i64,
    pub key: Vec<u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The library did not start. An error is its code and the library's text for that.
    NotStarted(String),
    Value(Option<Vec<u8>>),
    /// The read failed, and `fdb_transaction_on_error` allowed no retry.
    Failed(String),
    /// The read failed with this error, and the retry then had this outcome.
    Retried(String, Box<Self>),
}

pub fn command(lab: &Lab, read: &Read) -> Command {
    let mut command = lab.client_command(&std::env::current_exe().unwrap());
    command.arg0(NAME).arg(lab.library()).arg(serde_json::to_string(read).unwrap());
    command
}

/// Call it first in `main`. It returns only if `command` did not start this process.
pub fn act_as_caller_if_so_named() {
    if let [name, library, read] = &std::env::args().collect::<Vec<_>>()[..]
        && name == NAME
    {
        // SAFETY: the file is a `libfdb_c`, and stays loaded until the process ends.
        let library = unsafe { Library::new(library) }.unwrap();
        let outcome = start_and_read(&library, &serde_json::from_str(read).unwrap());
        println!("{}", serde_json::to_string(&outcome).unwrap());
        exit(0);
    }
}

type Handle = *mut c_void;

/// Calls a function by its name, with the types of its arguments and result as `fdb_c.h` has them.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: each use gives the function's declaration, live handles and live buffers.
        unsafe {
            let function = $library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name));
            function.unwrap()($($argument),*)
        }
    };
}

fn size(bytes: &[u8]) -> c_int {
    bytes.len().try_into().unwrap()
}

fn describe(library: &Library, code: c_int) -> String {
    let text = call!(library, fdb_get_error(code => c_int) -> *const c_char);
    // SAFETY: the text is a static C string.
    format!("{code} {}", unsafe { CStr::from_ptr(text) }.to_str().unwrap())
}

fn start_and_read(library: &Library, read: &Read) -> Outcome {
    let version = read.api_version;
    let mut code =
        call!(library, fdb_select_api_version_impl(version => c_int, version => c_int) -> c_int);
    if let (0, Some(path)) = (code, &read.external_library) {
        let path = path.as_os_str().as_bytes();
        code = call!(library, fdb_network_set_option(
            EXTERNAL_CLIENT_LIBRARY => c_int, path.as_ptr() => *const u8, size(path) => c_int
        ) -> c_int);
    }
    if code != 0 {
        return Outcome::NotStarted(describe(library, code));
    }
    assert_eq!(call!(library, fdb_setup_network() -> c_int), 0);
    // Not a scoped thread, which would make a failed assertion below wait for ever.
    let run_network = {
        // SAFETY: this is the function's declaration.
        *unsafe { library.get::<extern "C" fn() -> c_int>("fdb_run_network") }.unwrap()
    };
    let network = thread::Builder::new().stack_size(8 << 20).spawn(move || run_network()).unwrap();
    let outcome = open_and_read(library, read);
    assert_eq!(call!(library, fdb_stop_network() -> c_int), 0);
    assert_eq!(network.join().unwrap(), 0);
    outcome
}

fn open_and_read(library: &Library, read: &Read) -> Outcome {
    let path = CString::new(read.cluster_file.as_os_str().as_bytes()).unwrap();
    let (mut database, mut transaction) = (ptr::null_mut(), ptr::null_mut());
    let code = call!(library, fdb_create_database(
        path.as_ptr() => *const c_char, &raw mut database => *mut Handle
    ) -> c_int);
    assert_eq!(code, 0, "fdb_create_database");
    let code = call!(library, fdb_database_create_transaction(
        database => Handle, &raw mut transaction => *mut Handle
    ) -> c_int);
    assert_eq!(code, 0, "fdb_database_create_transaction");

    let set_option = |option: c_int, value: &[u8]| {
        let code = call!(library, fdb_transaction_set_option(
            transaction => Handle, option => c_int, value.as_ptr() => *const u8, size(value) => c_int
        ) -> c_int);
        assert_eq!(code, 0, "the option {option}");
    };
    set_option(TIMEOUT, &read.timeout_milliseconds.to_le_bytes());
    read.options.iter().for_each(|&option| set_option(option, &[]));

    let failed = |code| Outcome::Failed(describe(library, code));
    let outcome = match get(library, transaction, &read.key) {
        Ok(value) => Outcome::Value(value),
        Err(code) => match on_error(library, transaction, code) {
            0 => {
                let retry =
                    get(library, transaction, &read.key).map_or_else(failed, Outcome::Value);
                Outcome::Retried(describe(library, code), retry.into())
            }
            last_code => {
                assert_eq!(last_code, code, "fdb_transaction_on_error");
                failed(code)
            }
        },
    };
    call!(library, fdb_transaction_destroy(transaction => Handle) -> ());
    call!(library, fdb_database_destroy(database => Handle) -> ());
    outcome
}

fn get(library: &Library, transaction: Handle, key: &[u8]) -> Result<Option<Vec<u8>>, c_int> {
    let future = call!(library, fdb_transaction_get(
        transaction => Handle, key.as_ptr() => *const u8, size(key) => c_int, 0 => c_int
    ) -> Handle);
    let error = wait_for(library, future);
    let (mut is_present, mut start, mut length) = (0, ptr::null(), 0);
    let code = call!(library, fdb_future_get_value(
        future => Handle,
        &raw mut is_present => *mut c_int,
        &raw mut start => *mut *const u8,
        &raw mut length => *mut c_int
    ) -> c_int);
    assert_eq!(code, error, "fdb_future_get_value and fdb_future_get_error");
    // SAFETY: a value that is present belongs to the future, which is still alive.
    let copy = || unsafe { std::slice::from_raw_parts(start, length.try_into().unwrap()) }.to_vec();
    let result = if code == 0 { Ok((is_present != 0).then(copy)) } else { Err(code) };
    call!(library, fdb_future_destroy(future => Handle) -> ());
    result
}

fn on_error(library: &Library, transaction: Handle, code: c_int) -> c_int {
    let future =
        call!(library, fdb_transaction_on_error(transaction => Handle, code => c_int) -> Handle);
    let code = wait_for(library, future);
    call!(library, fdb_future_destroy(future => Handle) -> ());
    code
}

/// The future's error code, or 0.
fn wait_for(library: &Library, future: Handle) -> c_int {
    assert_eq!(call!(library, fdb_future_block_until_ready(future => Handle) -> c_int), 0);
    call!(library, fdb_future_get_error(future => Handle) -> c_int)
}
