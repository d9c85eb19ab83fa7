//! Reading a mounted Secret.

use std::{
    io,
    path::{Path, PathBuf},
};

const MAX_FILES: usize = 32;

/// Each key with its file. A kubelet keeps its own bookkeeping there, under names that begin with two dots.
pub fn files_in(directory: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let entries = directory.read_dir()?.flatten();
    let files = entries.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path()));
    Ok(files
        .filter(|(name, path)| !name.starts_with("..") && path.is_file())
        .take(MAX_FILES)
        .collect())
}
