//! A bound on the `fdbcli` processes that run at once, since each takes tens of megabytes.

use futures::future::select_all;
use tokio::sync::Semaphore;

/// A dead database holds each process until its deadline, so it must not hold them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// The database was silent when it was last asked, or no repair waits for this.
    Low,
    Normal,
    /// The database has just answered, so a repair may be under way.
    High,
}

impl Priority {
    /// A repair also dials strings that are dead, so an answer counts for the whole reconcile.
    pub(super) fn after(self, was_answered: bool) -> Self {
        if was_answered || self == Self::High { Self::High } else { Self::Low }
    }
}

/// For each priority, the processes that no lower one may use.
const RESERVED: [usize; 3] = [16, 4, 4];

pub struct Limit([Semaphore; 3]);

impl Default for Limit {
    fn default() -> Self {
        Self(RESERVED.map(Semaphore::new))
    }
}

impl Limit {
    /// The wait never fails, since that would make a string that was not dialled look dead.
    /// It still ends: permits are given in order, and all work has a deadline.
    pub async fn run<T>(&self, priority: Priority, work: impl Future<Output = T>) -> T {
        let usable = self.0.iter().take(priority as usize + 1);
        let (_permit, _, waits) = select_all(usable.map(|pool| Box::pin(pool.acquire()))).await;
        drop(waits);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending};

    use futures::{FutureExt, future::join_all};

    use super::*;

    #[test]
    fn work_that_hangs_is_bounded_and_holds_up_no_higher_priority() {
        let (limit, begun) = (Limit::default(), Cell::new(0));
        let hang = async || {
            begun.update(|count| count + 1);
            pending::<()>().await;
        };
        let mut crowds = [Priority::Low, Priority::Normal, Priority::High]
            .map(|priority| join_all((0..30).map(|_| limit.run(priority, hang()))));
        let admitted = crowds.each_mut().map(|crowd| {
            assert!(crowd.now_or_never().is_none());
            begun.take()
        });
        assert_eq!(admitted, RESERVED);
    }
}
