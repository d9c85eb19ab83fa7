//! A bound on the `fdbcli` processes that run at once, since each takes tens of megabytes.

use futures::future::select_all;
use tokio::sync::Semaphore;

/// Which processes a read may use. A read of a dead database keeps its process until the deadline,
/// so some processes are reserved for databases that answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// The database did not answer last time, or this is a diagnosis that no repair waits for.
    Low,
    Normal,
    /// The database has just answered, so a repair may be under way.
    High,
}

impl Priority {
    /// The priority after one more read. Once it is `High` it stays so for the reconcile, because a
    /// repair also dials stale strings that are expected to be dead.
    pub(super) fn after(self, was_answered: bool) -> Self {
        if was_answered || self == Self::High { Self::High } else { Self::Low }
    }
}

/// The number of permits for `Low`, `Normal` and `High`. A read may take one of its own priority or
/// of a lower one.
const RESERVED: [usize; 3] = [16, 4, 4];

pub struct ProcessLimit([Semaphore; 3]);

impl Default for ProcessLimit {
    fn default() -> Self {
        Self(RESERVED.map(Semaphore::new))
    }
}

impl ProcessLimit {
    /// Waits for a permit, and then runs `work`. The wait has no deadline, since giving up would
    /// make a string that was never dialled look dead. It still ends: permits are given in order,
    /// and all work has a deadline.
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
        let (limit, begun) = (ProcessLimit::default(), Cell::new(0));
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
