//! A member's data directory: finding which member it belongs to, and renaming it if it is stale.

use std::{
    fmt,
    fs::{self, File, TryLockError},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use prost::Message;

/// How much of a write-ahead log segment is read. Each begins with a checksum and then the member
/// and cluster IDs, well within this.
const HEAD_BYTES: u64 = 4096;
const METADATA_RECORD: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    Absent,
    /// There is data, but no readable log to say which member it belongs to.
    Unnamed,
    Of {
        cluster: u64,
        member: u64,
    },
}

impl fmt::Display for Data {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => formatter.write_str("no data"),
            Self::Unnamed => formatter.write_str("data of an unknown member"),
            Self::Of { cluster, member } => {
                write!(formatter, "data of member {member:x} of cluster {cluster:x}")
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Directories {
    /// etcd's --data-dir
    #[arg(long, env = "HALLSYNC_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,

    /// etcd's --wal-dir, if it has one
    #[arg(long, env = "HALLSYNC_WAL_DIR", value_name = "DIR")]
    wal_dir: Option<PathBuf>,
}

impl Directories {
    /// A directory that cannot be read is an error, never "no data".
    pub fn inspect(&self) -> anyhow::Result<Data> {
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        let log = self.wal_dir.clone().unwrap_or_else(|| self.member().join("wal"));
        if let Some(head) = head_of_log(&log).with_context(|| unreadable(&log))? {
            return Ok(owner(&head).unwrap_or(Data::Unnamed));
        }
        let snapshots = self.member().join("snap");
        let exists = snapshots.try_exists().with_context(|| unreadable(&snapshots))?;
        Ok(if exists { Data::Unnamed } else { Data::Absent })
    }

    /// Renames the subdirectory `member`, and any separate log directory, and returns the new
    /// paths. The data directory itself is usually a mount point, which cannot be renamed.
    pub fn move_aside(&self) -> anyhow::Result<Vec<PathBuf>> {
        let lock = File::open(self.member().join("snap/db")).map(|db| db.try_lock_shared());
        ensure!(
            !matches!(lock, Ok(Err(TryLockError::WouldBlock))),
            "a running etcd is using {}",
            self.data_dir.display()
        );
        let suffix = chrono::Utc::now().format("stale-%Y%m%dT%H%M%S%.3fZ").to_string();
        let mut places = Vec::new();
        // Move the log first, so that etcd cannot start from what is left if the second rename
        // fails.
        for old in self.wal_dir.iter().chain([&self.member()]).filter(|old| old.exists()) {
            let new = old.with_added_extension(&suffix);
            fs::rename(old, &new).with_context(|| format!("cannot move {}", old.display()))?;
            places.push(new);
        }
        Ok(places)
    }

    fn member(&self) -> PathBuf {
        self.data_dir.join("member")
    }
}

fn head_of_log(directory: &Path) -> io::Result<Option<Vec<u8>>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        entries => entries?,
    };
    for entry in entries {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "wal") && path.is_file() {
            let mut head = Vec::new();
            File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
            return Ok(Some(head));
        }
    }
    Ok(None)
}

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    member: u64,
    #[prost(uint64, tag = "2")]
    cluster: u64,
}

/// Reads the member and cluster IDs from the start of a log. Each frame is an eight-byte
/// little-endian header (seven bytes of length, one for the padding), a record, and its padding.
fn owner(mut log: &[u8]) -> Option<Data> {
    loop {
        let (&frame, rest) = log.split_first_chunk::<8>()?;
        let length = usize::try_from(u64::from_le_bytes(frame) << 8 >> 8).ok()?;
        let (record, rest) = rest.split_at_checked(length)?;
        let record = Record::decode(record).ok()?;
        if record.kind == METADATA_RECORD {
            let Metadata { member, cluster } = Metadata::decode(&*record.data).ok()?;
            return (member != 0 && cluster != 0).then_some(Data::Of { cluster, member });
        }
        log = rest.get(usize::from(frame[7] & 7)..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_log_is_data_of_an_unknown_member() {
        let root = tempfile::tempdir().unwrap();
        let directories = Directories { data_dir: root.path().into(), wal_dir: None };
        assert_eq!(directories.inspect().unwrap(), Data::Absent);
        fs::create_dir_all(root.path().join("member/wal")).unwrap();
        for log in [&[][..], &[0; 5000], &[0xff; 64], b"\x02\0\0\0\0\0\0\x86\x08\x01"] {
            fs::write(root.path().join("member/wal/0.wal"), log).unwrap();
            assert_eq!(directories.inspect().unwrap(), Data::Unnamed);
        }
    }

    #[test]
    fn a_log_in_its_own_directory_counts_and_is_moved_too() {
        let root = tempfile::tempdir().unwrap();
        let (data_dir, log) = (root.path().join("data"), root.path().join("log/"));
        fs::create_dir_all(data_dir.join("member/snap")).unwrap();
        fs::create_dir(&log).unwrap();
        fs::write(log.join("0.wal"), "kept").unwrap();
        let directories = Directories { data_dir, wal_dir: Some(log) };
        let places = directories.move_aside().unwrap();
        assert_eq!(fs::read_to_string(places[0].join("0.wal")).unwrap(), "kept");
        assert!(places[1].join("snap").is_dir());
        assert_eq!(directories.inspect().unwrap(), Data::Absent);
    }

    #[test]
    fn a_directory_that_cannot_be_read_is_not_taken_for_empty() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let directories = Directories { data_dir: file.path().into(), wal_dir: None };
        assert!(directories.inspect().unwrap_err().to_string().starts_with("cannot read"));
    }
}
