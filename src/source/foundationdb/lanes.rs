//! A bound on the `fdbcli` processes that run at once, since each takes tens of megabytes.

use std::{cell::RefCell, collections::HashSet};

use tokio::sync::Semaphore;

use super::Keys;

const QUICK_AT_ONCE: usize = 8;
const SLOW_AT_ONCE: usize = 16;
const MAX_REMEMBERED: usize = 4096;

/// Ways that have been answering have their own lane, so that dead databases cannot hold them up.
///
/// A wait for a turn never fails, since that would make a string that was not dialled look dead.
/// It still ends: turns are taken in order, and each has a deadline.
pub struct Lanes {
    quick: Semaphore,
    slow: Semaphore,
    answering: RefCell<HashSet<String>>,
}

impl Default for Lanes {
    fn default() -> Self {
        Self {
            quick: Semaphore::new(QUICK_AT_ONCE),
            slow: Semaphore::new(SLOW_AT_ONCE),
            answering: RefCell::default(),
        }
    }
}

impl Lanes {
    pub(super) async fn read(
        &self,
        way: &str,
        read: impl Future<Output = Result<Keys, String>>,
    ) -> Result<Keys, String> {
        let lane = if self.answering.borrow().contains(way) { &self.quick } else { &self.slow };
        let _turn = lane.acquire().await;
        let keys = read.await;
        let mut answering = self.answering.borrow_mut();
        answering.remove(way);
        if answering.len() >= MAX_REMEMBERED {
            answering.clear();
        }
        answering.extend(keys.iter().map(|keys| keys.coordinators.clone()));
        keys
    }

    pub async fn slowly<T>(&self, work: impl Future<Output = T>) -> T {
        let _turn = self.slow.acquire().await;
        work.await
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending};

    use futures::{FutureExt, future::join_all};

    use super::*;

    #[test]
    fn dead_databases_take_turns_and_hold_up_no_live_one() {
        let (lanes, running) = (Lanes::default(), Cell::new(0));
        let answer = async || Ok(Keys { coordinators: "live".to_owned(), cluster_id: None });
        let hang = async || {
            running.update(|count| count + 1);
            pending().await
        };
        assert!(lanes.read("live", answer()).now_or_never().is_some());

        let mut dead = Box::pin(join_all((0..30).map(|_| lanes.read("dead", hang()))));
        assert!((&mut dead).now_or_never().is_none());
        assert_eq!(running.get(), SLOW_AT_ONCE);
        assert!(lanes.read("live", answer()).now_or_never().is_some());
        assert!(lanes.read("unknown", answer()).now_or_never().is_none());
    }
}
