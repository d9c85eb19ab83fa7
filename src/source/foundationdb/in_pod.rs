//! Running the `fdbcli` of a database's own pod, through `kubectl exec`.

use std::{ffi::OsString, time::Duration};

use tokio::process::Command;

use super::release::Release;

/// What kubectl may take to log in and connect.
pub const OVERHEAD: Duration = Duration::from_secs(10);

/// The string and fdbcli's arguments arrive as arguments, and never as shell. The operator makes
/// the root read-only, and during an upgrade puts the running version's binaries in a volume.
const SCRIPT: &str = r#"
PATH=$(printf '%s:' /var/dynamic-conf/bin/"$1".* /var/fdb/shared-binaries/bin/"$1".*)$PATH
directory=$(mktemp -d /dev/shm/hallsync.XXXXXX) || exit
trap 'rm -rf "$directory"' EXIT
trap 'exit 1' HUP INT PIPE TERM
printf '%s\n' "$3" >"$directory/fdb.cluster"
export FDB_NETWORK_OPTION_TRACE_LOG_GROUP="$2"
shift 3
fdbcli -C "$directory/fdb.cluster" "$@"
"#;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InPod {
    /// Those that choose kubectl's cluster.
    pub flags: Vec<OsString>,
    pub namespace: String,
    pub name: String,
}

impl InPod {
    /// fdbcli's further arguments may follow. It has the pod's own `FDB_TLS_*` settings.
    pub(super) fn command(&self, release: Option<Release>, log_group: &str, way: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.flags).args(["-n", &self.namespace, "exec", &self.name]);
        command.args(["-c", "foundationdb", "--", "sh", "-c", SCRIPT, "sh"]);
        command.args([&release.map(|it| it.to_string()).unwrap_or_default(), log_group, way]);
        command
    }

    /// What went wrong, if it was not fdbcli.
    pub(super) fn failure(&self, stderr: &str) -> Option<String> {
        let Self { namespace, name, .. } = self;
        if stderr.contains("orbidden") && stderr.contains("pods/exec") {
            return Some(format!(
                "you lack the right to create pods/exec in namespace {namespace}"
            ));
        }
        let mut lines = stderr.lines();
        let line =
            lines.find(|line| line.starts_with("error: ") || line.starts_with("Error from"))?;
        Some(format!("kubectl exec in {name} failed: {line}"))
    }
}
