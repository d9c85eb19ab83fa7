//! Asking with the client library or with `fdbcli`, whichever answers.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::{
    TryFutureExt,
    future::{Either, join, select, select_ok},
};

use super::{
    fdbcli::Fdbcli,
    flags::ClientFlags,
    in_pod::InPod,
    installed,
    keys::Keys,
    library::{Library, LibraryError},
    limit::{Priority, ProcessLimit},
    output::Status,
    release::Release,
    sandbox::ClientIdentity,
};
use crate::{
    model::Reply,
    source::{certificates::TlsFault, credentials::Credentials, observation::Observation},
    support::text::some_of,
    value::Format,
};

/// The value of `Reply::client` when the client library answered.
pub const LIBRARY: &str = "libfdb_c";
/// A library of the wrong version only times out, so after this long `fdbcli` is asked as well.
const LIBRARY_HEAD_START: Duration = Duration::from_millis(2500);

pub struct Client {
    library: Option<Library>,
    log_group: Rc<str>,
    limit: ProcessLimit,
    /// For each server release whose own `fdbcli` failed: the one that answered instead, and is
    /// tried first from then on.
    fallbacks: RefCell<HashMap<Option<Release>, Fdbcli>>,
}

impl Client {
    pub fn new(flags: &ClientFlags) -> Self {
        Self {
            library: (!flags.no_client_library).then(Library::default),
            log_group: flags.fdb_log_group.as_str().into(),
            limit: ProcessLimit::default(),
            fallbacks: RefCell::default(),
        }
    }

    pub fn session<'a>(
        &'a self,
        release: Option<Release>,
        credentials: &Credentials,
        priority: &'a Cell<Priority>,
        pods: &'a [InPod],
    ) -> Session<'a> {
        let identity =
            ClientIdentity { credentials: credentials.clone(), log_group: self.log_group.clone() };
        Session { client: self, release, identity, priority, pods }
    }
}

/// The shared client, with one hall's release and credentials.
pub struct Session<'a> {
    client: &'a Client,
    release: Option<Release>,
    identity: ClientIdentity,
    priority: &'a Cell<Priority>,
    /// The database's pods, for `check --exec`. If there are any, only the fdbcli inside them is
    /// used.
    pods: &'a [InPod],
}

fn reply(keys: Keys, client: &str) -> Result<Reply, String> {
    Ok(Reply { answer: Rc::new(keys.into_answer()?), client: client.into() })
}

impl Session<'_> {
    pub async fn ask(&self, way: &str) -> Result<Reply, String> {
        let reply = self.ask_either(way).await;
        self.priority.update(|priority| priority.after(reply.is_ok()));
        reply
    }

    async fn ask_either(&self, way: &str) -> Result<Reply, String> {
        Format::ClusterFile
            .parse(way)
            .map_err(|error| format!("it is not a connection string: {error}"))?;
        let mut from_library = pin!(self.ask_library(way, None));
        match tokio::time::timeout(LIBRARY_HEAD_START, &mut from_library).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => self.ask_fdbcli(way, &error.to_string()).await,
            Err(_) => {
                match select(from_library, pin!(self.ask_fdbcli(way, "libfdb_c did not answer")))
                    .await
                {
                    Either::Left((Ok(reply), _)) | Either::Right((Ok(reply), _)) => Ok(reply),
                    Either::Left((Err(_), from_fdbcli)) => from_fdbcli.await,
                    Either::Right((Err(error), from_library)) => {
                        from_library.await.map_err(|_| error)
                    }
                }
            }
        }
    }

    /// Reads every `period`, and returns when the answer is no longer `way` or some seconds have
    /// passed. `None` if there is no client library: starting fdbcli that often would cost too
    /// much.
    pub async fn poll(&self, way: &str, period: Duration) -> Option<Result<Reply, String>> {
        match self.ask_library(way, Some(period)).await {
            Err(LibraryError::Unavailable(_)) => None,
            result => Some(result.map_err(|error| error.to_string())),
        }
    }

    async fn ask_library(
        &self,
        way: &str,
        poll_period: Option<Duration>,
    ) -> Result<Reply, LibraryError> {
        let off = || LibraryError::Unavailable("libfdb_c is switched off".to_owned());
        let library =
            self.client.library.as_ref().filter(|_| self.pods.is_empty()).ok_or_else(off)?;
        let keys = library.read(way, poll_period, &self.identity).await?;
        reply(keys, LIBRARY).map_err(LibraryError::NoAnswer)
    }

    /// Tries the `fdbcli` of the servers' release, and if that fails all the others. The release
    /// comes from the FoundationDBCluster's status, which can lag behind an upgrade.
    async fn ask_fdbcli(&self, way: &str, why_not_library: &str) -> Result<Reply, String> {
        let (first, others) = self.binaries()?;
        let read = async |fdbcli: &Fdbcli| {
            self.client.limit.run(self.priority.get(), fdbcli.read(way, &self.identity)).await
        };
        let keys = match read(&first).await {
            Ok(keys) => keys,
            Err(error) if others.is_empty() => return Err(error),
            Err(error) => {
                let attempts = others
                    .iter()
                    .map(|other| Box::pin(read(other).map_ok(move |keys| (other, keys))));
                let ((fallback, keys), _) = select_ok(attempts).await.map_err(|_| error)?;
                self.client.fallbacks.borrow_mut().insert(self.release, fallback.clone());
                return reply(keys, &format!("{fallback} ({why_not_library})"));
            }
        };
        reply(keys, &format!("{first} ({why_not_library})"))
    }

    /// The `fdbcli` to try first, and the others.
    fn binaries(&self) -> Result<(Fdbcli, Vec<Fdbcli>), String> {
        let in_pod = |pod: &InPod| Fdbcli {
            path: "fdbcli".into(),
            release: self.release,
            pod: Some(pod.clone()),
        };
        let mut all = if self.pods.is_empty() {
            installed::fdbclis()
        } else {
            self.pods.iter().map(in_pod).collect()
        };
        let fallback = self.client.fallbacks.borrow().get(&self.release).cloned();
        all.sort_by_key(|binary| {
            (
                Some(binary) != fallback.as_ref(),
                binary.release != self.release,
                binary.release.is_some(),
            )
        });
        let mut all = all.into_iter();
        let missing = "there is no fdbcli: none is in $FDB_BINARY_DIR/<major.minor>/ or on PATH";
        Ok((all.next().ok_or(missing)?, all.collect()))
    }

    /// Explains why `way` gave no answer, from `status json`. The read itself cannot: dead
    /// coordinators, a lost quorum, a wrong certificate and a wrong version all just time out.
    pub async fn diagnose(&self, way: &str) -> Option<String> {
        let (fdbcli, _) = self.binaries().ok()?;
        let traced_status = || fdbcli.status(way, &self.identity, true);
        let both = join(traced_status(), fdbcli.release(&self.identity));
        let (status, client_release) = self.client.limit.run(Priority::Low, both).await;
        let mut status = status.ok()?;
        // After two failed handshakes, such as the read's, a server drops that client's connections
        // for 9 s. Only once that is over does it say again what is wrong.
        for _ in 0..2 {
            if status.tls_fault == Some(TlsFault::Dropped) {
                status = self.client.limit.run(Priority::Low, traced_status()).await.ok()?;
            }
        }
        let (reachable, total) = (status.reachable_coordinators(), status.coordinators());
        let mismatch =
            client_release.zip(self.release).filter(|(client, servers)| client != servers);
        // One coordinator with a bad certificate is not the cause while a quorum is reachable.
        Some(if let Some(fault) = status.tls_fault.as_ref().filter(|_| reachable * 2 <= total) {
            fault.explain(&self.identity.credentials)
        } else if let Some((client, servers)) = mismatch {
            format!(
                "the cluster runs version {servers}, and the only fdbcli at hand is version {client}"
            )
        } else if status.incompatible {
            "the servers run another version than fdbcli".to_owned()
        } else if reachable == 0 {
            format!("no coordinator is reachable (0 of {total})")
        } else if reachable * 2 <= total {
            let (down, names) = (total - reachable, some_of(status.unreachable_coordinators(), 9));
            format!("no quorum: {down} of {total} coordinators are down ({names})")
        } else {
            format!(
                "{reachable} of {total} coordinators are reachable, but no database answers to this string"
            )
        })
    }

    pub async fn reaches_every_coordinator(&self, string: &str) -> bool {
        self.status(string, self.priority.get()).await.is_some_and(|status| {
            status.coordinators() > 0 && status.reachable_coordinators() == status.coordinators()
        })
    }

    pub async fn stale_clients(&self, way: &str) -> Option<Observation> {
        self.status(way, Priority::Low).await?.stale_clients()
    }

    async fn status(&self, way: &str, priority: Priority) -> Option<Status> {
        let (fdbcli, _) = self.binaries().ok()?;
        self.client.limit.run(priority, fdbcli.status(way, &self.identity, false)).await.ok()
    }
}
