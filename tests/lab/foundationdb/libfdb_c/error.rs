//! The error codes that the stand-in can give. The numbers and texts are part of the C API.

use std::ffi::{CStr, c_int};

pub type Code = c_int;

pub const TRANSACTION_TOO_OLD: Code = 1007;
pub const TRANSACTION_TIMED_OUT: Code = 1031;
pub const DATABASE_LOCKED: Code = 1038;
pub const FILE_NOT_FOUND: Code = 1511;
pub const NO_CLUSTER_FILE_FOUND: Code = 1515;
pub const KEY_OUTSIDE_LEGAL_RANGE: Code = 2004;
pub const CONNECTION_STRING_INVALID: Code = 2104;
pub const API_VERSION_NOT_SUPPORTED: Code = 2203;

pub fn is_retryable(code: Code) -> bool {
    matches!(code, TRANSACTION_TOO_OLD | DATABASE_LOCKED)
}

pub fn text(code: Code) -> &'static CStr {
    match code {
        TRANSACTION_TOO_OLD => c"Transaction is too old to perform reads or be committed",
        TRANSACTION_TIMED_OUT => c"Operation aborted because the transaction timed out",
        DATABASE_LOCKED => c"Database is locked",
        FILE_NOT_FOUND => c"File not found",
        NO_CLUSTER_FILE_FOUND => c"No cluster file found in current directory or default location",
        KEY_OUTSIDE_LEGAL_RANGE => c"Key outside legal range",
        CONNECTION_STRING_INVALID => c"Connection string invalid",
        API_VERSION_NOT_SUPPORTED => c"API version not supported",
        _ => panic!("the stand-in never gives the error {code}"),
    }
}
