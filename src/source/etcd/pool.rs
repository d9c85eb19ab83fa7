//! One open connection to each member in use. New credentials make a new connection.

use std::{
    cell::RefCell,
    collections::HashMap,
    rc::Rc,
    time::{Duration, Instant},
};

use super::grpc::{CallError, Channel};
use crate::{
    source::{credentials::Credentials, deadline::READ_DEADLINE},
    value::Endpoint,
};

const IDLE_LIFETIME: Duration = Duration::from_mins(2);
/// How long a wrong password is remembered. Each check costs etcd a bcrypt hash, so the fast poll
/// must not send it again each time.
const WRONG_PASSWORD_LIFETIME: Duration = Duration::from_secs(5);

type Key = (Endpoint, Credentials);

#[derive(Clone)]
enum Cached {
    Open(Rc<Channel>),
    WrongPassword(String),
}

#[derive(Default)]
pub struct ChannelPool(RefCell<HashMap<Key, (Cached, Instant)>>);

impl ChannelPool {
    /// Runs `work` on the open connection to `endpoint`. If that fails, it runs once more on a new
    /// one, since the old connection may have died or its token expired.
    pub async fn with_channel<T>(
        &self,
        endpoint: &Endpoint,
        credentials: &Credentials,
        work: impl AsyncFn(&Channel) -> Result<T, CallError>,
    ) -> Result<T, String> {
        let key = (endpoint.clone(), credentials.clone());
        let mut channel = match self.find(&key) {
            Some(Cached::WrongPassword(why)) => return Err(why),
            Some(Cached::Open(channel)) => Some(channel),
            None => None,
        };
        let attempt = async {
            if let Some(cached) = &channel {
                match work(cached).await {
                    Err(error) if !error.is_from_a_learner() => channel = None,
                    result => return result,
                }
            }
            let fresh = Channel::open(endpoint, credentials).await?;
            work(channel.insert(Rc::new(fresh))).await
        };
        let result = tokio::time::timeout(READ_DEADLINE, attempt).await;
        let cached = match &result {
            Ok(Err(error)) if error.is_wrong_password() => {
                Some(Cached::WrongPassword(error.to_string()))
            }
            Ok(_) => channel.map(Cached::Open),
            Err(_) => None,
        };
        self.keep(key, cached);
        let timed_out =
            |_| format!("no answer within {READ_DEADLINE:?}: it has no quorum, or is out of reach");
        result.map_err(timed_out)?.map_err(|error| error.to_string())
    }

    fn find(&self, key: &Key) -> Option<Cached> {
        let (mut all, now) = (self.0.borrow_mut(), Instant::now());
        all.retain(|_, (_, expiry)| now < *expiry);
        all.get(key).map(|(cached, _)| cached.clone())
    }

    fn keep(&self, key: Key, cached: Option<Cached>) {
        let mut all = self.0.borrow_mut();
        match cached {
            Some(cached @ Cached::Open(_)) => {
                all.insert(key, (cached, Instant::now() + IDLE_LIFETIME))
            }
            Some(cached) => all.insert(key, (cached, Instant::now() + WRONG_PASSWORD_LIFETIME)),
            None => all.remove(&key),
        };
    }
}
