//! `--seed`: keeping a writable cluster file from a read-only mount.
//!
//! The mount lags, and the client rewrites its own file when it is forwarded. Strings cannot be
//! ordered, so a change of the mount is copied only over a file that is known to be no newer: one
//! that holds a string which the mount itself has shown.

use std::{
    collections::VecDeque,
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use sha2::{Digest, Sha256};

use super::file::{directory_of, read_bounded};
use crate::value::{Format, ParseError, Value};

const REMEMBERED: usize = 64;
/// A journal of another version is started afresh, which can only make the seeder more careful.
const JOURNAL_VERSION: u32 = 1;

/// A hash of a connection string, which is short and safe to store.
type Fingerprint = String;

struct Fingerprinted {
    format: Format,
    fingerprint: Fingerprint,
}

impl Fingerprinted {
    fn of(text: &str) -> Result<Self, ParseError> {
        let format = Format::detect(text);
        let Value { description, generation, members } = format.parse(text)?.value;
        let parts: Vec<String> = description.into_iter().chain(generation).chain(members).collect();
        let digest = Sha256::digest(parts.join(" "));
        let number = digest
            .iter()
            .take(16)
            .fold(0, |fingerprint, &byte| fingerprint << 8 | u128::from(byte));
        Ok(Self { format, fingerprint: format!("{number:032x}") })
    }
}

/// The strings that the mount has shown, newest first. They are kept beside the file, for the sidecar
/// that follows the init container, and for a restart.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct MountHistory {
    version: u32,
    in_mount: VecDeque<Fingerprint>,
}

impl Default for MountHistory {
    fn default() -> Self {
        Self { version: JOURNAL_VERSION, in_mount: VecDeque::new() }
    }
}

impl MountHistory {
    /// Whether to copy the mount over the file. `None` is a file with no valid string.
    fn should_copy(&mut self, mount: &Fingerprint, file: Option<&Fingerprint>) -> bool {
        // A string that comes back, as after a revert, keeps its old place in the order.
        if !self.in_mount.contains(mount) {
            self.in_mount.push_front(mount.clone());
            self.in_mount.truncate(REMEMBERED);
        }
        let age =
            |fingerprint: &Fingerprint| self.in_mount.iter().position(|known| known == fingerprint);
        file.is_none_or(|file| age(file) > age(mount))
    }
}

pub struct Seeder {
    mount: PathBuf,
    file: PathBuf,
    journal: PathBuf,
    history: MountHistory,
}

impl Seeder {
    pub fn new(mount: &Path, file: &Path) -> Self {
        let journal = file.with_file_name(format!(
            ".{}.hallsync",
            file.file_name().unwrap_or_default().display()
        ));
        let history = read_bounded(&journal).ok().and_then(|text| serde_json::from_str(&text).ok());
        let history = history
            .filter(|history: &MountHistory| history.version == JOURNAL_VERSION)
            .unwrap_or_default();
        Self { mount: mount.to_owned(), file: file.to_owned(), journal, history }
    }

    /// Fails if the file is left without a valid string.
    pub fn step(&mut self) -> anyhow::Result<()> {
        let current = match read_bounded(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.with_context(|| format!("cannot read {}", self.file.display()))?),
        };
        let held = current.as_deref().and_then(|text| Fingerprinted::of(text).ok());
        let (text, mounted) = match self.read_mount(held.as_ref()) {
            Ok(mounted) => mounted,
            Err(_) if held.is_some() => return Ok(()),
            Err(error) => return Err(error),
        };
        let mut history = self.history.clone();
        let held = held.map(|held| held.fingerprint);
        let should_copy = history.should_copy(&mounted.fingerprint, held.as_ref());
        if history != self.history {
            replace(&self.journal, &serde_json::to_string(&history)?, || true)
                .with_context(|| format!("cannot write beside {}", self.file.display()))?;
            self.history = history;
            if !should_copy && held != Some(mounted.fingerprint) {
                tracing::info!(
                    "kept the file: its string never came from the seed, and may be newer"
                );
            }
        }
        let is_unchanged = || read_bounded(&self.file).ok() == current;
        if should_copy
            && replace(&self.file, &text, is_unchanged)
                .with_context(|| format!("cannot write {}", self.file.display()))?
        {
            tracing::info!(file = %self.file.display(), "copied the seed");
        }
        Ok(())
    }

    fn read_mount(&self, held: Option<&Fingerprinted>) -> anyhow::Result<(String, Fingerprinted)> {
        let path = self.mount.display();
        let text =
            read_bounded(&self.mount).with_context(|| format!("cannot read the seed {path}"))?;
        let mounted =
            Fingerprinted::of(&text).with_context(|| format!("the seed {path} is malformed"))?;
        // A stray URL parses as a list of etcd endpoints, and is still no cluster file.
        anyhow::ensure!(
            held.is_none_or(|held| held.format == mounted.format),
            "the seed {path} is of another kind than the file"
        );
        Ok((text, mounted))
    }
}

/// Atomically, unless `is_unchanged` finds at the last moment that the client has written the file.
fn replace(path: &Path, contents: &str, is_unchanged: impl FnOnce() -> bool) -> io::Result<bool> {
    let mut new = tempfile::NamedTempFile::new_in(directory_of(path))?;
    new.write_all(contents.as_bytes())?;
    // The client may run as another user. The directory decides who can reach the file.
    new.as_file().set_permissions(fs::Permissions::from_mode(0o666))?;
    new.as_file().sync_all()?;
    let proceed = is_unchanged();
    if proceed {
        new.persist(path)?;
    }
    Ok(proceed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the mount and the file, with `-` for no valid string.
    fn copies(steps: &[&str]) -> Vec<bool> {
        let mut history = MountHistory::default();
        let valid = |fingerprint: &str| (fingerprint != "-").then(|| fingerprint.to_owned());
        steps
            .iter()
            .map(|step| history.should_copy(&step[..1].to_owned(), valid(&step[1..]).as_ref()))
            .collect()
    }

    #[test]
    fn a_file_follows_the_mount() {
        assert_eq!(copies(&["1-", "11", "21", "2-"]), [true, false, true, true]);
    }

    #[test]
    fn a_lagging_mount_never_undoes_what_the_client_wrote() {
        assert_eq!(copies(&["11", "13", "23", "33", "43"]), [false, false, false, false, true]);
    }

    #[test]
    fn a_reverted_mount_is_not_followed_back() {
        assert_eq!(copies(&["11", "21", "12", "32"]), [false, true, false, true]);
    }
}
