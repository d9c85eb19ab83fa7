//! The few calls of FoundationDB's C API that hallsync makes, loaded at run time.

#![expect(unsafe_code, reason = "this is the one module that calls foreign code")]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr,
    sync::Mutex,
    thread::{self, JoinHandle},
    time::Duration,
};

/// The oldest release that hallsync supports, which every later library also speaks.
const API_VERSION: c_int = 710;

const NETWORK_EXTERNAL_CLIENT_LIBRARY: c_int = 62;
const PRIORITY_SYSTEM_IMMEDIATE: c_int = 200;
const READ_SYSTEM_KEYS: c_int = 302;
const TIMEOUT: c_int = 500;
const MAX_RETRY_DELAY: c_int = 502;
const READ_LOCK_AWARE: c_int = 702;
const RETRY_DELAY_MILLISECONDS: i64 = 20;

type RawHandle = *mut c_void;
type Code = c_int;

macro_rules! c_api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Api { $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)* }

        impl Api {
            /// # Safety
            /// `library` must be `libfdb_c`, and must never be unloaded.
            unsafe fn load(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type below is the declaration in `fdb_c.h`.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}

c_api! {
    fdb_select_api_version_impl(c_int, c_int) -> Code;
    fdb_get_error(Code) -> *const c_char;
    fdb_network_set_option(c_int, *const u8, c_int) -> Code;
    fdb_setup_network() -> Code;
    fdb_run_network() -> Code;
    fdb_stop_network() -> Code;
    fdb_create_database(*const c_char, *mut RawHandle) -> Code;
    fdb_database_destroy(RawHandle);
    fdb_database_create_transaction(RawHandle, *mut RawHandle) -> Code;
    fdb_transaction_destroy(RawHandle);
    fdb_transaction_set_option(RawHandle, c_int, *const u8, c_int) -> Code;
    fdb_transaction_get(RawHandle, *const u8, c_int, c_int) -> RawHandle;
    fdb_transaction_on_error(RawHandle, Code) -> RawHandle;
    fdb_future_block_until_ready(RawHandle) -> Code;
    fdb_future_get_error(RawHandle) -> Code;
    fdb_future_get_value(RawHandle, *mut c_int, *mut *const u8, *mut c_int) -> Code;
    fdb_future_destroy(RawHandle);
}

fn check(code: Code) -> Result<(), Code> {
    if code == 0 { Ok(()) } else { Err(code) }
}

fn length(bytes: &[u8]) -> c_int {
    bytes.len().try_into().unwrap_or(c_int::MAX)
}

/// A handle, and the call that frees it.
struct OwnedHandle(RawHandle, unsafe extern "C" fn(RawHandle));

// SAFETY: the C API lets any thread use any handle.
unsafe impl Send for OwnedHandle {}
// SAFETY: as above; the only shared one is a database, which is thread-safe.
unsafe impl Sync for OwnedHandle {}

impl Drop for OwnedHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and this is its only owner.
        unsafe { (self.1)(self.0) }
    }
}

pub struct LibraryApi {
    api: Api,
    network: Mutex<Option<JoinHandle<Code>>>,
}

impl LibraryApi {
    /// Loads and starts the library. Call it only once in a process. The first path is loaded here,
    /// and that library loads the others, to reach databases of other releases.
    pub fn start(libraries: &[PathBuf]) -> Result<&'static Self, String> {
        let (first, others) = libraries.split_first().ok_or("no libfdb_c was named")?;
        // SAFETY: the file is FoundationDB's client, and is leaked so that it is never unloaded.
        let api = unsafe {
            libloading::Library::new(first).and_then(|library| Api::load(Box::leak(library.into())))
        };
        let api = api.map_err(|error| match first.parent() {
            Some(directory) if directory != Path::new("") => {
                format!("libfdb_c cannot be loaded: {}", crate::support::text::error_chain(&error))
            }
            _ => "libfdb_c is not installed".to_owned(),
        })?;
        let client: &'static Self = Box::leak(Box::new(Self { api, network: Mutex::default() }));
        let api = &client.api;
        // SAFETY: these calls come in the order that the API requires, with buffers that outlive them.
        let set_up = || unsafe {
            check((api.fdb_select_api_version_impl)(API_VERSION, API_VERSION))?;
            for path in others.iter().map(|path| path.as_os_str().as_bytes()) {
                check((api.fdb_network_set_option)(
                    NETWORK_EXTERNAL_CLIENT_LIBRARY,
                    path.as_ptr(),
                    length(path),
                ))?;
            }
            check((api.fdb_setup_network)())
        };
        set_up().map_err(|code| format!("libfdb_c cannot start: {}", client.describe(code)))?;
        // SAFETY: the network has been set up, and runs on this one thread.
        let network =
            thread::Builder::new().stack_size(8 << 20).spawn(|| unsafe { (api.fdb_run_network)() });
        client
            .network
            .lock()
            .map_err(|error| error.to_string())?
            .replace(network.map_err(|error| error.to_string())?);
        Ok(client)
    }

    /// Stops the network thread. Call it before the process exits, or the library may crash.
    pub fn stop(&self) {
        // SAFETY: the network is running.
        if unsafe { (self.api.fdb_stop_network)() } == 0
            && let Some(network) = self.network.lock().ok().and_then(|mut network| network.take())
        {
            let _ = network.join();
        }
    }

    pub fn open(&'static self, cluster_file: &Path) -> Result<DatabaseHandle, String> {
        let path =
            CString::new(cluster_file.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        let mut handle = ptr::null_mut();
        // SAFETY: both pointers are valid for the call.
        check(unsafe { (self.api.fdb_create_database)(path.as_ptr(), &raw mut handle) })
            .map_err(|code| self.describe(code))?;
        Ok(DatabaseHandle {
            client: self,
            handle: OwnedHandle(handle, self.api.fdb_database_destroy),
        })
    }

    fn describe(&self, code: Code) -> String {
        // SAFETY: any code gives a static C string.
        format!(
            "{} ({code})",
            unsafe { CStr::from_ptr((self.api.fdb_get_error)(code)) }.to_string_lossy()
        )
    }
}

pub struct DatabaseHandle {
    client: &'static LibraryApi,
    handle: OwnedHandle,
}

pub type Values = [Option<Vec<u8>>; 2];

impl DatabaseHandle {
    /// Reads both keys in one transaction. It retries, as during a recovery, until `deadline`.
    pub fn read_system_keys(&self, keys: [&[u8]; 2], deadline: Duration) -> Result<Values, String> {
        self.transact(keys, deadline).map_err(|code| self.client.describe(code))
    }

    fn transact(&self, keys: [&[u8]; 2], deadline: Duration) -> Result<Values, Code> {
        let api = &self.client.api;
        let timeout = i64::try_from(deadline.as_millis()).unwrap_or(i64::MAX).to_le_bytes();
        let options: [(c_int, &[u8]); 5] = [
            (TIMEOUT, &timeout),
            (MAX_RETRY_DELAY, &RETRY_DELAY_MILLISECONDS.to_le_bytes()),
            (READ_SYSTEM_KEYS, &[]),
            (READ_LOCK_AWARE, &[]),
            (PRIORITY_SYSTEM_IMMEDIATE, &[]),
        ];
        let mut handle = ptr::null_mut();
        // SAFETY: every handle is live and owned, and every buffer outlives the call that reads it.
        unsafe {
            check((api.fdb_database_create_transaction)(self.handle.0, &raw mut handle))?;
            let transaction = OwnedHandle(handle, api.fdb_transaction_destroy);
            // The time-out spans the retries, and ends this loop with an error that is not retried.
            loop {
                for (option, value) in options {
                    check((api.fdb_transaction_set_option)(
                        transaction.0,
                        option,
                        value.as_ptr(),
                        length(value),
                    ))?;
                }
                let get = |key: &[u8]| {
                    OwnedHandle(
                        (api.fdb_transaction_get)(transaction.0, key.as_ptr(), length(key), 0),
                        api.fdb_future_destroy,
                    )
                };
                let code = match keys.map(get).map(|future| self.value_of(&future)) {
                    [Ok(first), Ok(second)] => return Ok([first, second]),
                    [Err(code), _] | [_, Err(code)] => code,
                };
                let retry = OwnedHandle(
                    (api.fdb_transaction_on_error)(transaction.0, code),
                    api.fdb_future_destroy,
                );
                check((api.fdb_future_block_until_ready)(retry.0))?;
                check((api.fdb_future_get_error)(retry.0))?;
            }
        }
    }

    /// # Safety
    /// `future` must come from `fdb_transaction_get`.
    unsafe fn value_of(&self, future: &OwnedHandle) -> Result<Option<Vec<u8>>, Code> {
        let api = &self.client.api;
        let (mut present, mut bytes, mut count) = (0, ptr::null(), 0);
        // SAFETY: the value belongs to the future, which is alive until it has been copied.
        unsafe {
            check((api.fdb_future_block_until_ready)(future.0))?;
            check((api.fdb_future_get_value)(
                future.0,
                &raw mut present,
                &raw mut bytes,
                &raw mut count,
            ))?;
            Ok((present != 0).then(|| match usize::try_from(count) {
                Ok(count) if count > 0 => std::slice::from_raw_parts(bytes, count).to_vec(),
                _ => Vec::new(),
            }))
        }
    }
}
