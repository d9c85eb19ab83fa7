//! Reading a file that may be anything, and of any size.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::value::MAX_BYTES;

/// Reads one byte past the parsers' limit, so that they refuse a larger file without its being read.
pub fn read_limited(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Opening a pipe would block for ever.
pub fn read_bounded(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_limited(File::open(path)?)
}

pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
