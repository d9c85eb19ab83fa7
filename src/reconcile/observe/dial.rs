//! Finding out where a string leads.

use crate::{
    model::{Database, Probe, Reached},
    reconcile::decide::{DialStep, next_dial_step},
    support::clock::Clock,
};

/// Finds out where `text` leads. `None` if the database that was `reached` changes its string or
/// stops answering meanwhile.
pub async fn dial(
    clock: &impl Clock,
    database: &impl Database,
    reached: &Reached,
    text: &str,
) -> Option<Probe> {
    let mut replies = Vec::new();
    loop {
        match next_dial_step(reached, text, &replies, clock.now().tick) {
            DialStep::Read(way) => replies.push(database.ask(way).await.ok().map(|it| it.answer)),
            DialStep::Done(probe) => return probe,
        }
    }
}
