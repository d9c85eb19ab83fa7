//! Supervising the child processes that hold `libfdb_c`.
//!
//! The library can crash its host, and its TLS settings are process-wide, so there is one child
//! for each set of credentials.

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
    time::{timeout, timeout_at},
};

use super::{
    Keys, installed,
    library_host::{LONGEST_POLL, Request, Response},
    sandbox::{Confined, Sandbox},
};
use crate::{
    source::{Credentials, READ_DEADLINE},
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
    supervisors: RefCell<HashMap<Credentials, Supervisor>>,
}

struct Supervisor {
    host: Option<Host>,
    crashes: Vec<Instant>,
    unavailable: Option<(String, Instant)>,
    last_used: Instant,
}

struct Host {
    requests: mpsc::Sender<Request>,
    ledger: Rc<Ledger>,
    task: Task,
}

#[derive(Default)]
struct Ledger {
    last_id: Cell<u64>,
    /// Each request in flight, with its deadline.
    waiting: RefCell<BTreeMap<u64, (Instant, Replier)>>,
    /// Why the library could not be loaded.
    refusal: RefCell<Option<String>>,
}

impl Library {
    pub(super) async fn read(
        &self,
        way: &str,
        poll_period: Option<Duration>,
        credentials: &Credentials,
    ) -> Result<Keys, LibraryError> {
        let deadline =
            Instant::now() + STUCK_AFTER + poll_period.map_or(Duration::ZERO, |_| LONGEST_POLL);
        let request = |id| Request { id, way: way.to_owned(), poll_period };
        let (reply, ledger) = self.submit(request, deadline, credentials)?;
        match timeout_at(deadline.into(), reply).await {
            Ok(Ok(result)) => result.map_err(LibraryError::NoAnswer),
            Ok(Err(_)) if let Some(why) = ledger.refusal.borrow().clone() => {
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
        credentials: &Credentials,
    ) -> Result<(Reply, Rc<Ledger>), LibraryError> {
        let now = Instant::now();
        let mut supervisors = self.supervisors.borrow_mut();
        // Their children have been ended for idleness, which is no crash.
        supervisors.retain(|_, supervisor| now - supervisor.last_used < IDLE_LIFETIME);
        let supervisor = supervisors.entry(credentials.clone()).or_insert_with(|| Supervisor {
            host: None,
            crashes: Vec::new(),
            unavailable: None,
            last_used: now,
        });
        let host = supervisor.running_host(credentials, now).map_err(LibraryError::Unavailable)?;
        let id = host.ledger.last_id.replace(host.ledger.last_id.get() + 1);
        let mut waiting = host.ledger.waiting.borrow_mut();
        if waiting.len() >= MAX_IN_FLIGHT || host.requests.try_send(request(id)).is_err() {
            return Err(LibraryError::NoAnswer("too many reads are in flight".to_owned()));
        }
        let (sender, receiver) = oneshot::channel();
        waiting.insert(id, (deadline, sender));
        Ok((receiver, host.ledger.clone()))
    }
}

type Replier = oneshot::Sender<Result<Keys, String>>;
type Reply = oneshot::Receiver<Result<Keys, String>>;

impl Supervisor {
    fn running_host(&mut self, credentials: &Credentials, now: Instant) -> Result<&Host, String> {
        self.last_used = now;
        if let Some(host) = self.host.take_if(|host| host.task.has_ended() || host.is_stuck(now)) {
            let refusal = host.ledger.refusal.borrow().clone();
            if refusal.is_none() {
                tracing::warn!("the process that holds libfdb_c crashed or stuck");
                self.crashes.retain(|&at| now - at < COOLING_OFF);
                self.crashes.push(now);
            }
            let crashing = (self.crashes.len() > CRASHES_ALLOWED)
                .then(|| "libfdb_c keeps crashing".to_owned());
            self.unavailable = refusal.or(crashing).map(|why| (why, now + COOLING_OFF));
        }
        match (&self.unavailable, &mut self.host) {
            (Some((why, until)), _) if now < *until => Err(why.clone()),
            (_, Some(host)) => Ok(host),
            (_, host) => Ok(host.insert(
                Host::start(credentials)
                    .map_err(|error| format!("libfdb_c cannot start: {error}"))?,
            )),
        }
    }
}

impl Host {
    fn start(credentials: &Credentials) -> io::Result<Self> {
        let sandbox = Sandbox::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("fdb-client")
            .arg(sandbox.path())
            .args(installed::libraries())
            .stdin(Stdio::piped());
        let process = sandbox.spawn(command, credentials)?;
        let (requests, queue) = mpsc::channel(MAX_IN_FLIGHT);
        let ledger = Rc::<Ledger>::default();
        Ok(Self { requests, task: Task::spawn(converse(process, queue, ledger.clone())), ledger })
    }

    fn is_stuck(&self, now: Instant) -> bool {
        self.ledger.waiting.borrow().values().any(|(deadline, _)| now >= *deadline)
    }
}

async fn converse(mut process: Confined, queue: mpsc::Receiver<Request>, ledger: Rc<Ledger>) {
    if let (Some(stdin), Some(stdout)) = (process.child.stdin.take(), process.child.stdout.take()) {
        tokio::select! {
            () = send_requests(queue, stdin) => {}
            () = take_responses(stdout, &ledger) => {}
        }
    }
    ledger.waiting.take();
}

/// Ends once nobody needs the child. After a failed write it waits, so that the child's last
/// words are still read.
async fn send_requests(mut queue: mpsc::Receiver<Request>, mut stdin: ChildStdin) {
    let mut requests = Vec::new();
    while let Ok(1..) = timeout(IDLE_LIFETIME, queue.recv_many(&mut requests, MAX_IN_FLIGHT)).await
    {
        let line = serde_json::to_string(&requests).unwrap_or_default() + "\n";
        requests.clear();
        let _ = stdin.write_all(line.as_bytes()).await;
    }
}

async fn take_responses(stdout: ChildStdout, ledger: &Ledger) {
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    while (&mut stdout)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|read| read > 0)
    {
        match serde_json::from_slice(&line) {
            Ok(Response::Read { id, result }) => {
                if let Some((_, reply)) = ledger.waiting.borrow_mut().remove(&id) {
                    let _ = reply.send(result);
                }
            }
            Ok(Response::Unavailable(why)) => {
                ledger.refusal.replace(Some(printable(&why, 300)));
                return;
            }
            // The library prints warnings of its own.
            Err(_) => {}
        }
        line.clear();
    }
}
