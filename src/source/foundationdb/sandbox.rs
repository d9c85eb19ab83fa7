//! A child process with a private directory. Neither outlives its owner.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Stdio,
    rc::Rc,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::source::credentials::Credentials;

const PREFIX: &str = "hallsync-probe-";
const TLS_OPTION: &str = "FDB_NETWORK_OPTION_TLS_";

/// The credentials and log group of a FoundationDB client. Both are set for a whole process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClientIdentity {
    /// If empty, the client inherits hallsync's own `FDB_TLS_*` settings.
    pub credentials: Credentials,
    pub log_group: Rc<str>,
}

/// A client rewrites its cluster file when it is forwarded, so each gets a directory of its own.
pub struct Sandbox {
    directory: TempDir,
    /// A lock on the directory, which tells `sweep_abandoned` that its owner is still running.
    _lock: File,
}

impl Sandbox {
    pub fn new() -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir()?;
        let lock = File::open(directory.path())?;
        lock.lock()?;
        Ok(Self { directory, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn spawn(
        self,
        mut command: Command,
        identity: &ClientIdentity,
    ) -> io::Result<SandboxedProcess> {
        // Inherited network options could make the client load other libraries, or write files
        // outside its directory.
        remove_variables(&mut command, |name| {
            name.starts_with("FDB_NETWORK_OPTION_") && !name.starts_with(TLS_OPTION)
        });
        // Both fdbcli and the library obey this variable. fdbcli's --log-group flag works only
        // while it writes a trace log.
        command.env("FDB_NETWORK_OPTION_TRACE_LOG_GROUP", &*identity.log_group);
        if identity.credentials != Credentials::default() {
            self.supply_tls(&mut command, &identity.credentials)?;
        }
        let child = command.stdout(Stdio::piped()).process_group(0).kill_on_drop(true).spawn()?;
        Ok(SandboxedProcess { child, sandbox: self })
    }

    /// Gives the child the Secret's TLS files in place of all of hallsync's own, so that a key from
    /// one is never paired with a certificate from the other.
    fn supply_tls(&self, command: &mut Command, credentials: &Credentials) -> io::Result<()> {
        let verify_peers = credentials.text(Credentials::VERIFY_PEERS);
        // Keep hallsync's own rules for verifying servers, unless the Secret has its own.
        remove_variables(command, |name| {
            match name.strip_prefix("FDB_TLS_").or_else(|| name.strip_prefix(TLS_OPTION)) {
                None | Some("DISABLE_PLAINTEXT_CONNECTION") => false,
                Some("VERIFY_PEERS") => verify_peers.is_some(),
                Some(_) => true,
            }
        });
        let files = [
            (Credentials::CERTIFICATE, "FDB_TLS_CERTIFICATE_FILE"),
            (Credentials::KEY, "FDB_TLS_KEY_FILE"),
            (Credentials::CA, "FDB_TLS_CA_FILE"),
        ];
        for (key, variable) in files {
            if let Some(contents) = credentials.get(key) {
                fs::write(self.path().join(key), contents)?;
                command.env(variable, self.path().join(key));
            } else {
                // Were it unset, the client would fall back on a file in /etc/foundationdb.
                command.env(variable, "");
            }
        }
        let password = credentials.text(Credentials::KEY_PASSWORD);
        command.envs(password.map(|password| ("FDB_TLS_PASSWORD", password)));
        command.envs(verify_peers.map(|rules| ("FDB_TLS_VERIFY_PEERS", rules)));
        Ok(())
    }
}

fn remove_variables(command: &mut Command, is_unwanted: impl Fn(&str) -> bool) {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(&is_unwanted) {
            command.env_remove(name);
        }
    }
}

pub struct SandboxedProcess {
    pub child: Child,
    pub sandbox: Sandbox,
}

impl Drop for SandboxedProcess {
    /// Kills the whole process group, in case the child is a wrapper script with children.
    fn drop(&mut self) {
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Removes the directories of a hallsync that was killed outright. They may hold a private key.
pub fn sweep_abandoned() {
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_ours && File::open(entry.path()).is_ok_and(|directory| directory.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
