//! Turning a trickle into batches.

use std::{
    iter,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

/// Each batch ends `patience` after its first item, or as soon as no sender is left.
pub fn batches<T>(items: Receiver<T>, patience: Duration) -> impl Iterator<Item = Vec<T>> {
    iter::from_fn(move || {
        let first = items.recv().ok()?;
        let began = Instant::now();
        let next = || items.recv_timeout(patience.checked_sub(began.elapsed())?).ok();
        Some(iter::once(first).chain(iter::from_fn(next)).collect())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn the_last_sender_ends_the_wait() {
        let (sender, items) = channel();
        (1..=3).for_each(|item| sender.send(item).unwrap());
        drop(sender);
        assert_eq!(batches(items, Duration::from_hours(1)).collect::<Vec<_>>(), [[1, 2, 3]]);
    }

    #[test]
    fn a_sender_that_hangs_holds_nothing_back_for_long() {
        let (sender, items) = channel();
        let mut batches = batches(items, Duration::from_millis(1));
        for item in 1..=2 {
            sender.send(item).unwrap();
            assert_eq!(batches.next(), Some(vec![item]));
        }
    }
}
