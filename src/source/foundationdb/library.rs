//! Supervising the child processes that hold `libfdb_c`.
//!
//! The library can crash its host, it leaks, and its TLS settings are process-wide. So there is one
//! child for each identity, and it is replaced when it crashes, sticks or is spent.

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
    protocol::{LONGEST_POLL, Request, Response},
    sandbox::{Confined, Identity, Sandbox},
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
    supervisors: RefCell<HashMap<Identity, Supervisor>>,
}

struct Supervisor {
    host: Option<Host>,
    /// The last child that was spent, which answers what it had been asked and then ends.
    retired: Option<Task>,
    crashes: Vec<Instant>,
    unavailable: Option<(String, Instant)>,
    last_used: Instant,
}

struct Host {
    requests: mpsc::Sender<Request>,
    shared: Rc<Shared>,
    task: Task,
}

/// Between a host and the task that talks to its child.
#[derive(Default)]
struct Shared {
    last_id: Cell<u64>,
    /// Each request in flight, with its deadline.
    waiting: RefCell<BTreeMap<u64, (Instant, Replier)>>,
    /// Why the library could not be loaded.
    refusal: RefCell<Option<String>>,
    is_spent: Cell<bool>,
}

impl Library {
    pub async fn read(
        &self,
        way: &str,
        poll_period: Option<Duration>,
        identity: &Identity,
    ) -> Result<Keys, LibraryError> {
        let deadline =
            Instant::now() + STUCK_AFTER + poll_period.map_or(Duration::ZERO, |_| LONGEST_POLL);
        let request = |id| Request { id, way: way.to_owned(), poll_period };
        let (reply, shared) = self.submit(request, deadline, identity)?;
        match timeout_at(deadline.into(), reply).await {
            Ok(Ok(result)) => result.map_err(LibraryError::NoAnswer),
            Ok(Err(_)) if let Some(why) = shared.refusal.borrow().clone() => {
                Err(LibraryError::Unavailable(why))
            }
            Ok(Err(_)) => Err(LibraryError::NoAnswer("its process crashed".to_owned())),
            Err(_) => Err(LibraryError::NoAnswer("its process is stuck".to_owned())),
        }
    }

    fn submit(
        &self,
        request: impl FnOnce(u64) -> Request,
        deadline: Instant,
        identity: &Identity,
    ) -> Result<(Reply, Rc<Shared>), LibraryError> {
        let now = Instant::now();
        let mut supervisors = self.supervisors.borrow_mut();
        // Their children have been ended for idleness, which is no crash.
        supervisors.retain(|_, supervisor| now - supervisor.last_used < IDLE_LIFETIME);
        let supervisor = supervisors.entry(identity.clone()).or_insert_with(|| Supervisor {
            host: None,
            retired: None,
            crashes: Vec::new(),
            unavailable: None,
            last_used: now,
        });
        let host = supervisor.running_host(identity, now).map_err(LibraryError::Unavailable)?;
        let id = host.shared.last_id.replace(host.shared.last_id.get() + 1);
        let mut waiting = host.shared.waiting.borrow_mut();
        if waiting.len() >= MAX_IN_FLIGHT || host.requests.try_send(request(id)).is_err() {
            return Err(LibraryError::NoAnswer("too many reads are in flight".to_owned()));
        }
        let (sender, receiver) = oneshot::channel();
        waiting.insert(id, (deadline, sender));
        Ok((receiver, host.shared.clone()))
    }
}

type Replier = oneshot::Sender<Result<Keys, String>>;
type Reply = oneshot::Receiver<Result<Keys, String>>;

impl Supervisor {
    fn running_host(&mut self, identity: &Identity, now: Instant) -> Result<&Host, String> {
        self.last_used = now;
        if let Some(host) = self.host.take_if(|host| host.task.has_ended() || host.is_stuck(now)) {
            let refusal = host.shared.refusal.borrow().clone();
            if refusal.is_none() {
                tracing::warn!("the process that holds libfdb_c crashed or stuck");
                self.crashes.retain(|&at| now - at < COOLING_OFF);
                self.crashes.push(now);
            }
            let crashing = (self.crashes.len() > CRASHES_ALLOWED)
                .then(|| "libfdb_c keeps crashing".to_owned());
            self.unavailable = refusal.or(crashing).map(|why| (why, now + COOLING_OFF));
        }
        if self.retired.as_ref().is_none_or(Task::has_ended) {
            self.retired =
                self.host.take_if(|host| host.shared.is_spent.get()).map(|host| host.task);
        }
        match (&self.unavailable, &mut self.host) {
            (Some((why, until)), _) if now < *until => Err(why.clone()),
            (_, Some(host)) => Ok(host),
            (_, host) => Ok(host.insert(
                Host::start(identity).map_err(|error| format!("libfdb_c cannot start: {error}"))?,
            )),
        }
    }
}

impl Host {
    fn start(identity: &Identity) -> io::Result<Self> {
        let sandbox = Sandbox::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("fdb-client")
            .arg(sandbox.path())
            .args(installed::libraries())
            .stdin(Stdio::piped());
        let process = sandbox.spawn(command, identity)?;
        let (requests, queue) = mpsc::channel(MAX_IN_FLIGHT);
        let shared = Rc::<Shared>::default();
        Ok(Self { requests, task: Task::spawn(converse(process, queue, shared.clone())), shared })
    }

    fn is_stuck(&self, now: Instant) -> bool {
        self.shared.waiting.borrow().values().any(|(deadline, _)| now >= *deadline)
    }
}

async fn converse(mut process: Confined, queue: mpsc::Receiver<Request>, shared: Rc<Shared>) {
    if let (Some(stdin), Some(stdout)) = (process.child.stdin.take(), process.child.stdout.take()) {
        let send_and_wait = async {
            send_requests(queue, stdin).await;
            sleep(STUCK_AFTER + LONGEST_POLL).await;
        };
        tokio::select! {
            () = send_and_wait => {}
            () = take_responses(stdout, &shared) => {}
        }
    }
    shared.waiting.take();
}

/// Ends once nobody needs the child. After a failed write it waits, so that the child's last
/// words are still read.
async fn send_requests(mut queue: mpsc::Receiver<Request>, mut stdin: ChildStdin) {
    while let Ok(Some(request)) = timeout(IDLE_LIFETIME, queue.recv()).await {
        let line = format!("{}\n", serde_json::json!(request));
        let _ = stdin.write_all(line.as_bytes()).await;
    }
}

async fn take_responses(stdout: ChildStdout, shared: &Shared) {
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    while (&mut stdout)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|read| read > 0)
    {
        match serde_json::from_slice(&line) {
            Ok(Response::Read { id, result }) => {
                if let Some((_, reply)) = shared.waiting.borrow_mut().remove(&id) {
                    let _ = reply.send(result);
                }
            }
            Ok(Response::Spent) => shared.is_spent.set(true),
            Ok(Response::Unavailable(why)) => {
                shared.refusal.replace(Some(printable(&why, 300)));
                return;
            }
            // The library prints warnings of its own.
            Err(_) => {}
        }
        line.clear();
    }
}
