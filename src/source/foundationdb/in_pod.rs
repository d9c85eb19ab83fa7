//! Running the `fdbcli` of a database's own pod, through `kubectl exec`.

use std::{ffi::OsString, time::Duration};

use tokio::process::Command;

use super::release::Release;

/// Extra time for kubectl to log in and connect, on top of fdbcli's own deadline.
pub const OVERHEAD: Duration = Duration::from_secs(10);

/// Runs in the pod, with the release, the log group, the connection string and fdbcli's arguments
/// as its own arguments, so that none is read as shell code. It writes to /dev/shm because the
/// operator makes the root read-only. It extends PATH because, during an upgrade, the operator puts
/// the running version's binaries in a volume.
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
    /// The kubectl flags that select the Kubernetes cluster, such as `--context`.
    pub flags: Vec<OsString>,
    pub namespace: String,
    pub name: String,
}

impl InPod {
    /// A command to which the caller appends fdbcli's arguments. That fdbcli uses the pod's own
    /// `FDB_TLS_*` settings.
    pub(super) fn command(&self, release: Option<Release>, log_group: &str, way: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.flags).args(["-n", &self.namespace, "exec", &self.name]);
        command.args(["-c", "foundationdb", "--", "sh", "-c", SCRIPT, "sh"]);
        command.args([&release.map(|it| it.to_string()).unwrap_or_default(), log_group, way]);
        command
    }

    /// kubectl's own error in `stderr`, or `None` if it was fdbcli that failed.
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
