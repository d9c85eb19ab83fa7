//! The loop around one ConnectionSync's passes.

use std::rc::Rc;

use super::{
    Outcome,
    memory::Memory,
    pacing::{Pacer, Triggers},
    snapshot::Snapshot,
    world::{Freshness, World},
};

/// What runs a worker: it supplies the triggers, and takes the outcomes.
pub trait Host: World {
    fn take_triggers(&self) -> Triggers;

    /// Ends when there may be new triggers. Dropping it loses none.
    async fn triggered(&self);

    /// Runs a pass that only the timer wants. A busy host holds it back, and drops it unbegun if
    /// there may be new triggers first.
    async fn in_turn(&self, pass: impl Future<Output = ()>) {
        pass.await;
    }

    fn is_leader(&self) -> bool;

    /// `None` withdraws whatever was published: this replica is standing by.
    fn publish(&self, outcome: Option<Outcome>);
}

/// Runs until it is dropped.
pub async fn work(host: &impl Host) {
    let (mut memory, mut pacer) = (Memory::default(), Pacer::default());
    loop {
        if !host.is_leader() {
            (memory, pacer) = Default::default();
            host.publish(None);
            host.take_triggers();
            // Reading is what keeps a standby's caches warm.
            let _ = Snapshot::take(host, &memory, Freshness::Any).await;
            host.triggered().await;
            continue;
        }
        let now = host.now().tick;
        pacer.note(host.take_triggers(), verified(&memory), now);
        if let Some(wait) = pacer.next_at().checked_sub(now).filter(|wait| !wait.is_zero()) {
            host.within(wait, host.triggered()).await;
            continue;
        }
        let can_wait = pacer.is_only_the_timer_due(now);
        let pass = async {
            let effort = pacer.begin(host.now().tick);
            // Boxed, so that an idle worker does not hold the space of a whole pass.
            let outcome = Box::pin(super::run(host, &mut memory, effort)).await;
            pacer.finish(effort, outcome.wake, verified(&memory), host.now().tick);
            host.publish(Some(outcome));
        };
        if can_wait { host.in_turn(pass).await } else { pass.await }
    }
}

fn verified(memory: &Memory) -> Option<&Rc<str>> {
    memory.answer().map(|answer| &answer.string.text)
}
