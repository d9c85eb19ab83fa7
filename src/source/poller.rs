//! Watching a database between reconciles. A fast poll reads its connection string, and a slow
//! scan looks for stale clients (FoundationDB) or unhealthy members (etcd).
//!
//! Neither writes a copy. They only trigger a reconcile, which reads the database for itself.

use std::{cell::RefCell, rc::Rc, time::Duration};

use super::{connection::Connection, observation::Observation};
use crate::{
    support::task::{Listeners, Task},
    value::Answer,
    value::DatabaseKind,
};

/// How often to see whether the client library has become usable.
const LIBRARY_RETRY_PERIOD: Duration = Duration::from_secs(30);
/// The delay before the first search for stale clients. Clients need a moment to follow a change,
/// and the database needs one to notice those that did not.
const FIRST_CLIENT_SCAN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the names of flags")]
pub struct Periods {
    /// How often to read the database on an open connection, whatever the interval; 0 for never
    #[arg(long, env = "HALLSYNC_POLL_PERIOD", default_value = "250ms", value_parser = humantime::parse_duration)]
    poll_period: Duration,

    /// How often to ask FoundationDB for clients with a stale cluster file; 0 for never
    #[arg(long, env = "HALLSYNC_CLIENT_SCAN_PERIOD", default_value = "5m", value_parser = humantime::parse_duration)]
    client_scan_period: Duration,

    /// How often to probe the health of etcd's members; 0 for never
    #[arg(long, env = "HALLSYNC_MEMBER_PROBE_PERIOD", default_value = "10s", value_parser = humantime::parse_duration)]
    member_probe_period: Duration,
}

impl Periods {
    pub fn observations(self, connection: &Connection) -> Duration {
        match connection.kind() {
            DatabaseKind::FoundationDb => self.client_scan_period,
            DatabaseKind::Etcd => self.member_probe_period,
        }
    }
}

pub trait Listener {
    /// Called with the result of each poll, which is `None` if the database did not answer.
    fn polled(&self, answer: Option<&Rc<Answer>>);

    fn observed(self: Rc<Self>, observation: &Observation);
}

/// One poll and one scan, shared by every ConnectionSync that reaches a database through the same
/// way in and with the same credentials.
pub struct Poller {
    pub way: Rc<str>,
    state: Rc<PollerState>,
    _tasks: [Task; 2],
}

#[derive(Default)]
struct PollerState {
    listeners: Listeners<dyn Listener>,
    last_observation: RefCell<Option<Observation>>,
}

impl Poller {
    /// `verified` is the answer that `way` has led to. If another etcd cluster
    /// later answers at that address, the scan ignores it.
    pub fn start(
        connection: &Connection,
        way: &Rc<str>,
        verified: &Rc<Answer>,
        periods: Periods,
    ) -> Self {
        let state = Rc::<PollerState>::default();
        let poll = poll(connection.clone(), way.clone(), periods.poll_period, state.clone());
        let observations =
            observations(connection.clone(), way.clone(), verified.clone(), periods, state.clone());
        Self { way: way.clone(), state, _tasks: [Task::spawn(poll), Task::spawn(observations)] }
    }

    pub fn add(&self, listener: &Rc<dyn Listener>) {
        self.state.listeners.add(listener);
        if let Some(observation) = &*self.state.last_observation.borrow() {
            listener.clone().observed(observation);
        }
    }

    pub fn remove(&self, listener: &Rc<dyn Listener>) {
        self.state.listeners.remove(listener);
    }
}

/// Reads repeatedly. That is faster than a FoundationDB watch: a coordinator change causes a
/// recovery, so some read always begins during it and returns the moment it ends.
async fn poll(connection: Connection, way: Rc<str>, period: Duration, state: Rc<PollerState>) {
    let mut roster = None;
    while !period.is_zero() {
        tokio::time::sleep(period).await;
        let Some(result) = connection.poll(&way, period, &mut roster).await else {
            tokio::time::sleep(LIBRARY_RETRY_PERIOD).await;
            continue;
        };
        let answer = result.ok().map(|reply| reply.answer);
        state.listeners.all().iter().for_each(|listener| listener.polled(answer.as_ref()));
    }
}

async fn observations(
    connection: Connection,
    way: Rc<str>,
    verified: Rc<Answer>,
    periods: Periods,
    state: Rc<PollerState>,
) {
    let period = periods.observations(&connection);
    let mut pause = match connection.kind() {
        DatabaseKind::FoundationDb => FIRST_CLIENT_SCAN.min(period),
        DatabaseKind::Etcd => Duration::ZERO,
    };
    let (identity, mut roster) = (&*verified.identity, None);
    while !period.is_zero() {
        // Jitter keeps many databases from being surveyed at once.
        tokio::time::sleep((pause / 100).saturating_mul(fastrand::u32(80..120))).await;
        pause = period;
        let observed = match connection.kind() {
            DatabaseKind::FoundationDb => connection.observe(&way, identity, &mut roster).await,
            // If no member can even list the others, none is left, since their health is unknown.
            DatabaseKind::Etcd => {
                let ways = [&*way].into_iter().chain(verified.string.text.split(','));
                Some(Observation::Members(
                    connection.members_through(ways, identity, &mut roster).await,
                ))
            }
        };
        if let Some(observation) = observed {
            state.listeners.all().into_iter().for_each(|listener| listener.observed(&observation));
            state.last_observation.replace(Some(observation));
        }
    }
}
