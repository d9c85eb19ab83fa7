//! Supervising the child processes that hold `libfdb_c`.
//!
//! The library can crash the process that loads it, it leaks memory, and its TLS settings hold for
//! a whole process. So there is one child for each set of credentials, and a child is replaced when
//! it crashes, hangs or has leaked too much.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    io,
    process::Stdio,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout, Command},
    sync::{mpsc, oneshot},
    time::{sleep, timeout, timeout_at},
};

use super::{
    installed,
    keys::Keys,
    protocol::{ChildRequest, LONGEST_POLL, Response},
    sandbox::{ClientIdentity, Sandbox, SandboxedProcess},
};
use crate::{
    source::deadline::READ_DEADLINE,
    support::{task::Task, text::printable},
};

/// The child times a read out by itself. One that says nothing for this long is stuck.
const STUCK_AFTER: Duration = READ_DEADLINE.saturating_add(Duration::from_secs(3));
const CRASHES_ALLOWED: usize = 2;
/// How long crashes are remembered, and how long the library is then left alone.
const COOLING_OFF: Duration = Duration::from_mins(5);
const IDLE_LIFETIME: Duration = Duration::from_mins(2);
const MAX_IN_FLIGHT: usize = 1024;
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error("{0}")]
    Unavailable(String),
    #[error("libfdb_c: {0}")]
    NoAnswer(String),
}

#[derive(Default)]
pub struct Library {
    supervisors: RefCell<HashMap<ClientIdentity, Supervisor>>,
}

struct Supervisor {
    child: Option<ChildHandle>,
    /// The previous child, replaced for its leak. It answers the requests that it has, and then
    /// ends.
    retired: Option<Task>,
    crashes: Vec<Instant>,
    /// Why the library is not being used, and until when.
    unavailable: Option<(String, Instant)>,
    last_used: Instant,
}

struct ChildHandle {
    requests: mpsc::Sender<ChildRequest>,
    state: Rc<ChildState>,
    task: Task,
}

/// State that a `ChildHandle` shares with the task that talks to its process.
#[derive(Default)]
struct ChildState {
    last_id: Cell<u64>,
    /// Each request in flight, with its deadline.
    waiting: RefCell<BTreeMap<u64, (Instant, ResultSender)>>,
    /// Why the library could not be loaded.
    load_error: RefCell<Option<String>>,
    needs_replacing: Cell<bool>,
}

impl Library {
    pub async fn read(
        &self,
        way: &str,
        poll_period: Option<Duration>,
        identity: &ClientIdentity,
    ) -> Result<Keys, LibraryError> {
        let deadline =
            Instant::now() + STUCK_AFTER + poll_period.map_or(Duration::ZERO, |_| LONGEST_POLL);
        let request = |id| ChildRequest { id, way: way.to_owned(), poll_period };
        let (reply, state) = self.submit(request, deadline, identity)?;
        match timeout_at(deadline.into(), reply).await {
            Ok(Ok(result)) => result.map_err(LibraryError::NoAnswer),
            Ok(Err(_)) if let Some(why) = state.load_error.borrow().clone() => {
                Err(LibraryError::Unavailable(why))
            }
            Ok(Err(_)) => Err(LibraryError::NoAnswer("its process crashed".to_owned())),
            Err(_) => Err(LibraryError::NoAnswer("its process is stuck".to_owned())),
        }
    }

    fn submit(
        &self,
        request: impl FnOnce(u64) -> ChildRequest,
        deadline: Instant,
        identity: &ClientIdentity,
    ) -> Result<(ResultReceiver, Rc<ChildState>), LibraryError> {
        let now = Instant::now();
        let mut supervisors = self.supervisors.borrow_mut();
        // An idle child ends by itself. Forget its supervisor, which would count that as a crash.
        supervisors.retain(|_, supervisor| now - supervisor.last_used < IDLE_LIFETIME);
        let supervisor = supervisors.entry(identity.clone()).or_insert_with(|| Supervisor {
            child: None,
            retired: None,
            crashes: Vec::new(),
            unavailable: None,
            last_used: now,
        });
        let child = supervisor.running_child(identity, now).map_err(LibraryError::Unavailable)?;
        let id = child.state.last_id.replace(child.state.last_id.get() + 1);
        let mut waiting = child.state.waiting.borrow_mut();
        if waiting.len() >= MAX_IN_FLIGHT || child.requests.try_send(request(id)).is_err() {
            return Err(LibraryError::NoAnswer("too many reads are in flight".to_owned()));
        }
        let (sender, receiver) = oneshot::channel();
        waiting.insert(id, (deadline, sender));
        Ok((receiver, child.state.clone()))
    }
}

type ResultSender = oneshot::Sender<Result<Keys, String>>;
type ResultReceiver = oneshot::Receiver<Result<Keys, String>>;

impl Supervisor {
    /// The child to send a request to. It is started or replaced here if need be.
    fn running_child(
        &mut self,
        identity: &ClientIdentity,
        now: Instant,
    ) -> Result<&ChildHandle, String> {
        self.last_used = now;
        if let Some(child) =
            self.child.take_if(|child| child.task.has_ended() || child.is_stuck(now))
        {
            let load_error = child.state.load_error.borrow().clone();
            if load_error.is_none() {
                tracing::warn!("the process that holds libfdb_c crashed or stuck");
                self.crashes.retain(|&at| now - at < COOLING_OFF);
                self.crashes.push(now);
            }
            let crashing = (self.crashes.len() > CRASHES_ALLOWED)
                .then(|| "libfdb_c keeps crashing".to_owned());
            self.unavailable = load_error.or(crashing).map(|why| (why, now + COOLING_OFF));
        }
        if self.retired.as_ref().is_none_or(Task::has_ended) {
            self.retired = self
                .child
                .take_if(|child| child.state.needs_replacing.get())
                .map(|child| child.task);
        }
        match (&self.unavailable, &mut self.child) {
            (Some((why, until)), _) if now < *until => Err(why.clone()),
            (_, Some(child)) => Ok(child),
            (_, child) => Ok(child.insert(
                ChildHandle::start(identity)
                    .map_err(|error| format!("libfdb_c cannot start: {error}"))?,
            )),
        }
    }
}

impl ChildHandle {
    fn start(identity: &ClientIdentity) -> io::Result<Self> {
        let sandbox = Sandbox::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("fdb-client")
            .arg(sandbox.path())
            .args(installed::libraries())
            .stdin(Stdio::piped());
        let process = sandbox.spawn(command, identity)?;
        let (requests, queue) = mpsc::channel(MAX_IN_FLIGHT);
        let state = Rc::<ChildState>::default();
        Ok(Self {
            requests,
            task: Task::spawn(talk_to_child(process, queue, state.clone())),
            state,
        })
    }

    fn is_stuck(&self, now: Instant) -> bool {
        self.state.waiting.borrow().values().any(|(deadline, _)| now >= *deadline)
    }
}

async fn talk_to_child(
    mut process: SandboxedProcess,
    queue: mpsc::Receiver<ChildRequest>,
    state: Rc<ChildState>,
) {
    if let (Some(stdin), Some(stdout)) = (process.child.stdin.take(), process.child.stdout.take()) {
        let send_and_wait = async {
            send_requests(queue, stdin).await;
            sleep(STUCK_AFTER + LONGEST_POLL).await;
        };
        tokio::select! {
            () = send_and_wait => {}
            () = receive_responses(stdout, &state) => {}
        }
    }
    state.waiting.take();
}

/// Returns when the queue is closed or has been idle for `IDLE_LIFETIME`. A failed write does not
/// end it, so that the reason that the child printed before it exited is still read.
async fn send_requests(mut queue: mpsc::Receiver<ChildRequest>, mut stdin: ChildStdin) {
    while let Ok(Some(request)) = timeout(IDLE_LIFETIME, queue.recv()).await {
        let line = format!("{}\n", serde_json::json!(request));
        let _ = stdin.write_all(line.as_bytes()).await;
    }
}

async fn receive_responses(stdout: ChildStdout, state: &ChildState) {
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    while (&mut stdout)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|read| read > 0)
    {
        match serde_json::from_slice(&line) {
            Ok(Response::Read { id, result }) => {
                if let Some((_, reply)) = state.waiting.borrow_mut().remove(&id) {
                    let _ = reply.send(result);
                }
            }
            Ok(Response::NeedsReplacing) => state.needs_replacing.set(true),
            Ok(Response::Unavailable(why)) => {
                state.load_error.replace(Some(printable(&why, 300)));
                return;
            }
            // Not a response: the library prints warnings of its own on standard output.
            Err(_) => {}
        }
        line.clear();
    }
}
