//! Running `fdbcli`.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use super::{
    in_pod::{self, InPod},
    keys::Keys,
    output::{self, Status},
    release::Release,
    sandbox::{ClientIdentity, Sandbox, SandboxedProcess},
};
use crate::source::deadline::READ_DEADLINE;

/// The script that reads the connection string and the cluster ID, in one transaction. It reads a
/// system key, because `\xff\xff/connection_string` only echoes the client's own file. It is
/// lock-aware, because a locked database would refuse it otherwise.
const READ: &str = "option on READ_SYSTEM_KEYS; option on READ_LOCK_AWARE; \
    option on PRIORITY_SYSTEM_IMMEDIATE; begin; get \\xff/coordinators; get \\xff/clusterIdKey";

/// When coordinators are unreachable, `status json` takes five seconds to report that.
const STATUS_DEADLINE: Duration = Duration::from_secs(10);
/// fdbcli is killed this long after its own time-out should have ended it.
const GRACE: Duration = Duration::from_secs(1);
/// Enough for the `status json` of a cluster with thousands of processes.
const MAX_OUTPUT_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fdbcli {
    pub path: PathBuf,
    /// Known from its directory's name; not known for the one on `PATH`.
    pub release: Option<Release>,
    /// The pod in which it runs, or `None` for a local process.
    pub pod: Option<InPod>,
}

impl fmt::Display for Fdbcli {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.pod, self.release) {
            (Some(pod), _) => write!(formatter, "kubectl exec in {}", pod.name),
            (None, Some(release)) => write!(formatter, "fdbcli {release}"),
            (None, None) => formatter.write_str("fdbcli"),
        }
    }
}

struct FinishedRun {
    status: ExitStatus,
    stdout: String,
    stderr: String,
    process: SandboxedProcess,
}

impl Fdbcli {
    pub async fn read(&self, way: &str, identity: &ClientIdentity) -> Result<Keys, String> {
        let finished = self.exec(way, READ, READ_DEADLINE, identity, false).await?;
        if finished.status.success() {
            output::keys(&finished.stdout)
        } else {
            let kubectl_failure = self.pod.as_ref().and_then(|pod| pod.failure(&finished.stderr));
            Err(kubectl_failure.unwrap_or_else(|| {
                output::failure(finished.status, &finished.stderr, READ_DEADLINE)
            }))
        }
    }

    /// Runs `status json`. With `trace_tls` it also reads fdbcli's trace log, which is the only
    /// place where a TLS failure looks different from dead coordinators.
    pub async fn status(
        &self,
        way: &str,
        identity: &ClientIdentity,
        trace_tls: bool,
    ) -> Result<Status, String> {
        let trace = trace_tls && way.contains(":tls") && self.pod.is_none();
        let finished = self.exec(way, "status json", STATUS_DEADLINE, identity, trace).await?;
        let log = if trace { trace_log(finished.process.sandbox.path()) } else { String::new() };
        Status::parse(&finished.stdout, &finished.stderr, &log)
    }

    pub async fn release(&self, identity: &ClientIdentity) -> Option<Release> {
        if self.release.is_some() || self.pod.is_some() {
            return self.release;
        }
        let mut command = Command::new(&self.path);
        command.arg("--version");
        let finished =
            self.run(Sandbox::new().ok()?, command, READ_DEADLINE, identity).await.ok()?;
        finished.stdout.split_whitespace().find_map(Release::parse)
    }

    async fn exec(
        &self,
        way: &str,
        script: &str,
        deadline: Duration,
        identity: &ClientIdentity,
        trace: bool,
    ) -> Result<FinishedRun, String> {
        let no_cluster_file = |error| format!("no private cluster file could be made: {error}");
        let sandbox = Sandbox::new().map_err(no_cluster_file)?;
        let seconds = deadline.as_secs().to_string();
        let arguments = ["--timeout", &seconds, "--exec", script];
        if let Some(pod) = &self.pod {
            let mut command = pod.command(self.release, &identity.log_group, way);
            command.args(arguments);
            return self.run(sandbox, command, deadline + in_pod::OVERHEAD, identity).await;
        }
        let cluster_file = sandbox.path().join("fdb.cluster");
        fs::write(&cluster_file, way).map_err(no_cluster_file)?;
        let mut command = Command::new(&self.path);
        command.arg("-C").arg(&cluster_file).args(arguments);
        if trace {
            command.args(["--log", "--log-dir"]).arg(sandbox.path());
        }
        self.run(sandbox, command, deadline, identity).await
    }

    async fn run(
        &self,
        sandbox: Sandbox,
        mut command: Command,
        deadline: Duration,
        identity: &ClientIdentity,
    ) -> Result<FinishedRun, String> {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
        let mut process = sandbox
            .spawn(command, identity)
            .map_err(|error| format!("{self} cannot start: {error}"))?;
        let child = &mut process.child;
        let finish = async {
            let (stdout, stderr) = futures::try_join!(
                read_bounded(child.stdout.take()),
                read_bounded(child.stderr.take())
            )?;
            io::Result::Ok((child.wait().await?, stdout, stderr))
        };
        match tokio::time::timeout(deadline + GRACE, finish).await {
            Ok(Ok((status, stdout, stderr))) => Ok(FinishedRun { status, stdout, stderr, process }),
            Ok(Err(error)) => Err(format!("{self} was killed: {error}")),
            Err(_) => Err(format!("{self} hung past its time-out of {deadline:?}, and was killed")),
        }
    }
}

async fn read_bounded(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 == MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed over {} MiB", MAX_OUTPUT_BYTES >> 20)));
    }
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

fn trace_log(directory: &Path) -> String {
    let mut files = directory.read_dir().into_iter().flatten().flatten();
    let log = files.find(|file| file.file_name().as_encoded_bytes().starts_with(b"trace."));
    let log = log.and_then(|log| fs::File::open(log.path()).ok());
    log.and_then(|log| io::read_to_string(io::Read::take(log, MAX_OUTPUT_BYTES)).ok())
        .unwrap_or_default()
}
