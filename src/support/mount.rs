//! Listing the keys of a mounted Secret.

use std::{
    io,
    path::{Path, PathBuf},
};

const MAX_FILES: usize = 256;

/// Each key with its file. The kubelet's own entries, whose names begin with two dots, are left out.
pub fn files_in(directory: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        if !name.starts_with("..") && path.is_file() {
            files.push((name, path));
        }
        if files.len() > MAX_FILES {
            return Err(io::Error::other(format!("it has over {MAX_FILES} keys")));
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lists_every_key_or_fails() {
        let mount = tempfile::tempdir().unwrap();
        let add = |name: &str| std::fs::write(mount.path().join(name), "").unwrap();
        (0..MAX_FILES).for_each(|index| add(&format!("key-{index}")));
        add("..data");
        assert_eq!(files_in(mount.path()).unwrap().len(), MAX_FILES);
        add("one-more");
        assert_eq!(files_in(mount.path()).unwrap_err().to_string(), "it has over 256 keys");
    }
}
