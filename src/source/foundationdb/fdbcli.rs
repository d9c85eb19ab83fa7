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
    sandbox::{Confined, Identity, Sandbox},
};
use crate::source::deadline::READ_DEADLINE;

/// `\xff\xff/connection_string` would only echo the client's own file, so this reads the system key.
/// It is lock-aware, or a locked database refuses it, and takes the ID in the same transaction.
const READ: &str = "option on READ_SYSTEM_KEYS; option on READ_LOCK_AWARE; \
    option on PRIORITY_SYSTEM_IMMEDIATE; begin; get \\xff/coordinators; get \\xff/clusterIdKey";

/// With coordinators away, `status json` needs five seconds to say so.
const STATUS_DEADLINE: Duration = Duration::from_secs(10);
/// fdbcli is killed this long after its own time-out should have ended it.
const GRACE: Duration = Duration::from_secs(1);
/// The status of a cluster with thousands of processes fits.
const MAX_OUTPUT_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fdbcli {
    pub path: PathBuf,
    /// Known from its directory's name; not known for the one on `PATH`.
    pub release: Option<Release>,
    /// Where it runs, if not here.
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

struct Ended {
    status: ExitStatus,
    stdout: String,
    stderr: String,
    process: Confined,
}

impl Fdbcli {
    pub async fn read(&self, way: &str, identity: &Identity) -> Result<Keys, String> {
        let ended = self.exec(way, READ, READ_DEADLINE, identity, false).await?;
        if ended.status.success() {
            output::keys(&ended.stdout)
        } else {
            let of_kubectl = self.pod.as_ref().and_then(|pod| pod.failure(&ended.stderr));
            Err(of_kubectl
                .unwrap_or_else(|| output::failure(ended.status, &ended.stderr, READ_DEADLINE)))
        }
    }

    /// Only the trace log tells a TLS failure from dead coordinators.
    pub async fn status(
        &self,
        way: &str,
        identity: &Identity,
        trace_tls: bool,
    ) -> Result<Status, String> {
        let trace = trace_tls && way.contains(":tls") && self.pod.is_none();
        let ended = self.exec(way, "status json", STATUS_DEADLINE, identity, trace).await?;
        let log = if trace { trace_log(ended.process.sandbox.path()) } else { String::new() };
        Status::parse(&ended.stdout, &ended.stderr, &log)
    }

    pub async fn release(&self, identity: &Identity) -> Option<Release> {
        if self.release.is_some() || self.pod.is_some() {
            return self.release;
        }
        let mut command = Command::new(&self.path);
        command.arg("--version");
        let ended = self.run(Sandbox::new().ok()?, command, READ_DEADLINE, identity).await.ok()?;
        ended.stdout.split_whitespace().find_map(Release::parse)
    }

    async fn exec(
        &self,
        way: &str,
        script: &str,
        deadline: Duration,
        identity: &Identity,
        trace: bool,
    ) -> Result<Ended, String> {
        let unprepared = |error| format!("no private cluster file could be made: {error}");
        let sandbox = Sandbox::new().map_err(unprepared)?;
        let seconds = deadline.as_secs().to_string();
        let arguments = ["--timeout", &seconds, "--exec", script];
        if let Some(pod) = &self.pod {
            let mut command = pod.command(self.release, &identity.log_group, way);
            command.args(arguments);
            return self.run(sandbox, command, deadline + in_pod::OVERHEAD, identity).await;
        }
        let cluster_file = sandbox.path().join("fdb.cluster");
        fs::write(&cluster_file, way).map_err(unprepared)?;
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
        identity: &Identity,
    ) -> Result<Ended, String> {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
        let mut process = sandbox
            .spawn(command, identity)
            .map_err(|error| format!("{self} cannot start: {error}"))?;
        let child = &mut process.child;
        let finish = async {
            let (stdout, stderr) =
                futures::try_join!(drain(child.stdout.take()), drain(child.stderr.take()))?;
            io::Result::Ok((child.wait().await?, stdout, stderr))
        };
        match tokio::time::timeout(deadline + GRACE, finish).await {
            Ok(Ok((status, stdout, stderr))) => Ok(Ended { status, stdout, stderr, process }),
            Ok(Err(error)) => Err(format!("{self} was killed: {error}")),
            Err(_) => Err(format!("{self} hung past its time-out of {deadline:?}, and was killed")),
        }
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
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
