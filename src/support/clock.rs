//! Time as the deciding code sees it: passed in, so that a simulation can supply its own.

use std::{
    future::Future,
    pin::pin,
    sync::LazyLock,
    time::{Duration, Instant},
};

use chrono::{DateTime, SubsecRound, Utc};
use futures::future::{Either, select};

pub type Timestamp = DateTime<Utc>;

/// Monotonic time since an arbitrary start. Timers use it, since the wall clock can jump.
pub type Tick = Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub tick: Tick,
    pub wall: Timestamp,
}

impl Now {
    /// The wall-clock time in whole seconds, as status stores it.
    pub fn stamp(self) -> Timestamp {
        self.wall.trunc_subsecs(0)
    }
}

pub trait Clock {
    fn now(&self) -> Now;

    async fn sleep(&self, duration: Duration);

    /// `work`'s output, unless `limit` passes first.
    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.sleep(limit))).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Now {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Now { tick: START.elapsed(), wall: Utc::now() }
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// `first`, doubled `doublings` times, and never more than `limit`.
pub fn doubled(first: Duration, doublings: u32, limit: Duration) -> Duration {
    first.saturating_mul(1 << doublings.min(20)).min(limit)
}
