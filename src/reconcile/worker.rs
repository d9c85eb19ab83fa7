//! The loop around one ConnectionSync's reconciles.

use std::{cell::Cell, rc::Rc};

use super::{
    memory::Memory,
    observe, reconcile,
    schedule::{Requeue, Scheduler, Triggers},
};
use crate::model::{ApiError, Context, Freshness, Reconciled};

/// How one round of the loop ended.
pub enum Round {
    Reconciled(Box<Reconciled>),
    /// The ConnectionSync could not be read.
    Failed(ApiError),
    Gone,
    StoodBy,
}

/// Runs until it is dropped. After changing `is_leader`, post a trigger so that the loop notices.
pub async fn work(
    context: &impl Context,
    triggers: &Triggers,
    is_leader: &Cell<bool>,
    publish: impl Fn(Round),
) {
    let (mut memory, mut scheduler) = (Memory::default(), Scheduler::default());
    loop {
        let waiting = triggers.take();
        if !is_leader.get() {
            (memory, scheduler) = Default::default();
            // A standby takes a snapshot and discards it, to start the watches that fill its
            // caches.
            let _ = Box::pin(observe::snapshot(context, &memory, Freshness::Any)).await;
            publish(Round::StoodBy);
            triggers.posted().await;
            continue;
        }
        let now = context.now().tick;
        waiting.into_iter().for_each(|trigger| scheduler.note(trigger, verified(&memory), now));
        if let Some(wait) = scheduler.next_at().checked_sub(now).filter(|wait| !wait.is_zero()) {
            context.within(wait, triggers.posted()).await;
            continue;
        }
        // Boxed, so that an idle worker does not hold the space of a whole reconcile.
        let result =
            Box::pin(reconcile(context, &mut memory, scheduler.begin(now), triggers)).await;
        scheduler.finish(Requeue::after(&result), verified(&memory), context.now().tick);
        publish(match result {
            Ok(Some(reconciled)) => Round::Reconciled(Box::new(reconciled)),
            Ok(None) => Round::Gone,
            Err(error) => Round::Failed(error),
        });
    }
}

fn verified(memory: &Memory) -> Option<&Rc<str>> {
    memory.answer().map(|answer| &answer.string.text)
}
