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
/// Checking a password costs etcd a bcrypt, so a fast poll must not repeat a wrong one.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(5);

type Key = (Endpoint, Credentials);

#[derive(Clone)]
enum Kept {
    Open(Rc<Channel>),
    WrongPassword(String),
}

#[derive(Default)]
pub struct Pool(RefCell<HashMap<Key, (Kept, Instant)>>);

impl Pool {
    /// A kept connection may have died or its token expired, so a failure on one is tried once more.
    pub async fn with_channel<T>(
        &self,
        endpoint: &Endpoint,
        credentials: &Credentials,
        work: impl AsyncFn(&Channel) -> Result<T, CallError>,
    ) -> Result<T, String> {
        let key = (endpoint.clone(), credentials.clone());
        let mut channel = match self.find(&key) {
            Some(Kept::WrongPassword(why)) => return Err(why),
            Some(Kept::Open(channel)) => Some(channel),
            None => None,
        };
        let attempt = async {
            if let Some(kept) = &channel {
                match work(kept).await {
                    Err(error) if !error.is_from_a_learner() => channel = None,
                    result => return result,
                }
            }
            let fresh = Channel::open(endpoint, credentials).await?;
            work(channel.insert(Rc::new(fresh))).await
        };
        let result = tokio::time::timeout(READ_DEADLINE, attempt).await;
        let kept = match &result {
            Ok(Err(error)) if error.is_wrong_password() => {
                Some(Kept::WrongPassword(error.to_string()))
            }
            Ok(_) => channel.map(Kept::Open),
            Err(_) => None,
        };
        self.keep(key, kept);
        let silence =
            |_| format!("no answer within {READ_DEADLINE:?}: it has no quorum, or is out of reach");
        result.map_err(silence)?.map_err(|error| error.to_string())
    }

    fn find(&self, key: &Key) -> Option<Kept> {
        let (mut all, now) = (self.0.borrow_mut(), Instant::now());
        all.retain(|_, (_, expiry)| now < *expiry);
        all.get(key).map(|(kept, _)| kept.clone())
    }

    fn keep(&self, key: Key, kept: Option<Kept>) {
        let mut all = self.0.borrow_mut();
        match kept {
            Some(kept @ Kept::Open(_)) => all.insert(key, (kept, Instant::now() + IDLE_LIFETIME)),
            Some(kept) => all.insert(key, (kept, Instant::now() + REFUSAL_LIFETIME)),
            None => all.remove(&key),
        };
    }
}
