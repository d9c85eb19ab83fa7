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
    limit::{Limit, Priority},
    output::Status,
    release::Release,
    sandbox::Identity,
};
use crate::{
    model::Reply,
    source::{credentials::Credentials, observation::Observation},
    support::text::printable,
    value::Format,
};

/// How a reply names the client library.
pub const LIBRARY: &str = "libfdb_c";
/// A library of the wrong version only times out, so after this long `fdbcli` is asked as well.
const LIBRARY_HEAD_START: Duration = Duration::from_millis(2500);

pub struct Client {
    library: Option<Library>,
    log_group: Rc<str>,
    limit: Limit,
    /// For a running version: the `fdbcli` that last answered in place of that version's own.
    substitutes: RefCell<HashMap<Option<Release>, Fdbcli>>,
}

impl Client {
    pub fn new(flags: &ClientFlags) -> Self {
        Self {
            library: (!flags.no_client_library).then(Library::default),
            log_group: flags.fdb_log_group.as_str().into(),
            limit: Limit::default(),
            substitutes: RefCell::default(),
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
            Identity { credentials: credentials.clone(), log_group: self.log_group.clone() };
        Session { client: self, release, identity, priority, pods }
    }
}

pub struct Session<'a> {
    client: &'a Client,
    release: Option<Release>,
    identity: Identity,
    priority: &'a Cell<Priority>,
    /// If there are any, their fdbcli is the only client.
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

    /// The running version's `fdbcli` first. Status can lag behind an upgrade, so then all the others.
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
                let ((substitute, keys), _) = select_ok(attempts).await.map_err(|_| error)?;
                self.client.substitutes.borrow_mut().insert(self.release, substitute.clone());
                return reply(keys, &format!("{substitute} ({why_not_library})"));
            }
        };
        reply(keys, &format!("{first} ({why_not_library})"))
    }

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
        let substitute = self.client.substitutes.borrow().get(&self.release).cloned();
        all.sort_by_key(|binary| {
            (
                Some(binary) != substitute.as_ref(),
                binary.release != self.release,
                binary.release.is_some(),
            )
        });
        let mut all = all.into_iter();
        let missing = "there is no fdbcli: none is in $FDB_BINARY_DIR/<major.minor>/ or on PATH";
        Ok((all.next().ok_or(missing)?, all.collect()))
    }

    /// Dead coordinators, a lost quorum, a wrong certificate and a wrong version all just time out.
    pub async fn diagnose(&self, way: &str) -> Option<String> {
        let (fdbcli, _) = self.binaries().ok()?;
        let both = join(fdbcli.status(way, &self.identity, true), fdbcli.release(&self.identity));
        let (status, client_release) = self.client.limit.run(Priority::Low, both).await;
        let status = status.ok()?;
        let (reachable, total) = (status.reachable_coordinators(), status.coordinators());
        let mismatch =
            client_release.zip(self.release).filter(|(client, servers)| client != servers);
        Some(if let Some(failure) = &status.tls_failure {
            format!(
                "TLS fails ({}); check the CA, the certificate and verify-peers",
                printable(failure, 100)
            )
        } else if let Some((client, servers)) = mismatch {
            format!(
                "the cluster runs version {servers}, and the only fdbcli at hand is version {client}"
            )
        } else if status.incompatible {
            "the servers run another version than fdbcli".to_owned()
        } else if reachable == 0 {
            format!("no coordinator is reachable (0 of {total})")
        } else if reachable * 2 <= total {
            format!("there is no quorum: {reachable} of {total} coordinators are reachable")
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
