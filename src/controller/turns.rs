//! How much of each kind of work goes on at once.
//!
//! Hundreds of timed passes at once stall the polls, and each stalled poll starts another pass, with
//! a live read. Each request in flight takes a connection of its own, and hundreds of handshakes are
//! load enough to stall the polls again.

use std::{pin::pin, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

const TIMED_PASSES: usize = 64;
/// A pass that lasts longer is waiting for something, and gives its turn to the next.
const LONGEST_TURN: Duration = Duration::from_millis(250);
const ROUTINE_REQUESTS: usize = 8;
const URGENT_READS: usize = 16;

/// The writes of a repair take no turn.
pub struct Turns {
    timed_passes: Semaphore,
    routine_requests: Semaphore,
    urgent_reads: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            timed_passes: Semaphore::new(TIMED_PASSES),
            routine_requests: Semaphore::new(ROUTINE_REQUESTS),
            urgent_reads: Semaphore::new(URGENT_READS),
        }
    }
}

impl Turns {
    /// Runs `pass` once there is room for it, unless `news` comes first.
    pub async fn timed_pass(&self, pass: impl Future<Output = ()>, news: impl Future<Output = ()>) {
        let turn = tokio::select! {
            biased;
            turn = self.timed_passes.acquire() => turn,
            () = news => return,
        };
        let mut pass = pin!(pass);
        if timeout(LONGEST_TURN, &mut pass).await.is_err() {
            drop(turn);
            pass.await;
        }
    }

    /// A read that a repair may be waiting for.
    pub async fn urgent<T>(&self, read: impl Future<Output = T>) -> T {
        let _turn = self.urgent_reads.acquire().await;
        read.await
    }

    /// A status write, or a read that only the timer wants.
    pub async fn routine<T>(&self, request: impl Future<Output = T>) -> T {
        let _turn = self.routine_requests.acquire().await;
        request.await
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending, pin::Pin};

    use futures::{
        FutureExt,
        future::{join_all, select},
    };
    use tokio::task::unconstrained;

    use super::*;

    const FLEET: usize = 100;

    async fn hang(begun: &Cell<usize>) {
        begun.update(|count| count + 1);
        pending::<()>().await;
    }

    /// Polls each until it waits, and keeps it so.
    fn start<F: Future>(work: impl Fn() -> F) -> Vec<Pin<Box<F>>> {
        let mut all: Vec<_> = (0..FLEET).map(|_| Box::pin(work())).collect();
        assert!(all.iter_mut().all(|one| one.now_or_never().is_none()));
        all
    }

    #[test]
    fn requests_are_bounded_and_routine_ones_leave_room_for_a_repair() {
        let (turns, begun) = (Turns::default(), Cell::new(0));
        let _routine = start(|| turns.routine(hang(&begun)));
        assert_eq!(begun.take(), ROUTINE_REQUESTS);
        let _urgent = start(|| turns.urgent(hang(&begun)));
        assert_eq!(begun.take(), URGENT_READS);
    }

    #[tokio::test]
    async fn timed_passes_are_bounded_and_news_ends_the_wait() {
        let (turns, begun) = (Turns::default(), Cell::new(0));
        let _passes = start(|| unconstrained(turns.timed_pass(hang(&begun), pending())));
        assert_eq!(turns.timed_pass(hang(&begun), async {}).now_or_never(), Some(()));
        assert_eq!(begun.get(), TIMED_PASSES);
    }

    #[tokio::test]
    async fn passes_that_hang_give_up_their_turns() {
        let (turns, begun) = (Turns::default(), Cell::new(0));
        let hung = start(|| unconstrained(turns.timed_pass(hang(&begun), pending())));
        let last = pin!(turns.timed_pass(async {}, pending()));
        let both = select(last, join_all(hung));
        assert!(timeout(Duration::from_mins(1), both).await.is_ok());
        assert!(begun.get() > FLEET - TIMED_PASSES);
    }
}
