//! Keeping an eye on a database between reconciles: a fast poll, and a slow survey.
//!
//! Both only raise triggers. What is written always comes from a reconcile's own read.

use std::{cell::RefCell, rc::Rc, time::Duration};

use super::{connection::Connection, observation::Observation};
use crate::{
    support::task::{Listeners, Task},
    value::Answer,
};

/// How often to see whether the client library has become usable.
const WITHOUT_A_LIBRARY: Duration = Duration::from_secs(30);
/// Clients need a moment to follow a change, and the database to notice those that did not.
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
    pub fn survey(self, connection: &Connection) -> Duration {
        if connection.is_etcd() { self.member_probe_period } else { self.client_scan_period }
    }
}

pub trait Listener {
    /// `None` when the database did not answer.
    fn polled(&self, answer: Option<&Rc<Answer>>);

    fn observed(self: Rc<Self>, observation: &Observation);
}

/// Serves every ConnectionSync that reaches one database in one way.
pub struct Poller {
    pub way: Rc<str>,
    audience: Rc<Audience>,
    _tasks: [Task; 2],
}

#[derive(Default)]
struct Audience {
    listeners: Listeners<dyn Listener>,
    last_observation: RefCell<Option<Observation>>,
}

impl Poller {
    /// `way` has led to the database `identity`, and no other is surveyed.
    pub fn start(connection: &Connection, way: &Rc<str>, identity: &str, periods: Periods) -> Self {
        let audience = Rc::<Audience>::default();
        let poll = poll(connection.clone(), way.clone(), periods.poll_period, audience.clone());
        let survey =
            survey(connection.clone(), way.clone(), identity.to_owned(), periods, audience.clone());
        Self { way: way.clone(), audience, _tasks: [Task::spawn(poll), Task::spawn(survey)] }
    }

    pub fn add(&self, listener: &Rc<dyn Listener>) {
        self.audience.listeners.add(listener);
        if let Some(observation) = &*self.audience.last_observation.borrow() {
            listener.clone().observed(observation);
        }
    }

    pub fn remove(&self, listener: &Rc<dyn Listener>) {
        self.audience.listeners.remove(listener);
    }
}

/// A plain read beats a watch: one always begins during a recovery, and returns as that ends.
async fn poll(connection: Connection, way: Rc<str>, period: Duration, audience: Rc<Audience>) {
    let mut roster = None;
    while !period.is_zero() {
        tokio::time::sleep(period).await;
        let Some(result) = connection.poll(&way, period, &mut roster).await else {
            tokio::time::sleep(WITHOUT_A_LIBRARY).await;
            continue;
        };
        let answer = result.ok().map(|reply| reply.answer);
        audience.listeners.all().iter().for_each(|listener| listener.polled(answer.as_ref()));
    }
}

async fn survey(
    connection: Connection,
    way: Rc<str>,
    identity: String,
    periods: Periods,
    audience: Rc<Audience>,
) {
    let period = periods.survey(&connection);
    let mut pause =
        if connection.is_etcd() { Duration::ZERO } else { FIRST_CLIENT_SCAN.min(period) };
    let mut roster = None;
    while !period.is_zero() {
        // Jitter keeps many databases from being surveyed at once.
        tokio::time::sleep((pause / 100).saturating_mul(fastrand::u32(80..120))).await;
        pause = period;
        if let Some(observation) = connection.observe(&way, &identity, &mut roster).await {
            audience
                .listeners
                .all()
                .into_iter()
                .for_each(|listener| listener.observed(&observation));
            audience.last_observation.replace(Some(observation));
        }
    }
}
