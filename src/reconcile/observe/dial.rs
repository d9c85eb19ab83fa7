//! Finding out where a string leads.

use crate::{
    api::SecondDatabase,
    model::{Database, Lead, Reached},
    support::clock::Clock,
};

/// Each flip of one database's answer takes a recovery, so it cannot keep step with this many reads.
const HAND_EDIT_READS: usize = 5;

/// `None` when the database that was `reached` has moved on, or fallen silent itself.
pub async fn dial(
    clock: &impl Clock,
    database: &impl Database,
    reached: &Reached,
    text: &str,
) -> Option<Lead> {
    let ours = &reached.reply.answer;
    let Ok(reply) = database.ask(text).await else {
        // Silence says nothing of the string if it is this hall that has been cut off.
        database.ask(&reached.way.text).await.ok()?;
        return Some(Lead::Nowhere { at: clock.now().tick });
    };
    let theirs = &reply.answer;
    let second = SecondDatabase {
        identity: theirs.identity.clone(),
        clone: theirs.identity == ours.identity,
    };
    if !second.clone {
        return Some(Lead::Elsewhere(second));
    }
    if theirs.string.value == ours.string.value {
        return Some(Lead::Here);
    }
    // A clone shares the ID. One database never returns to a string, so ours, theirs, ours is two.
    // During a hand edit it does, so then the two must go on answering in turn.
    let is_hand_edit = theirs.string.value.is_hand_edit_of(&ours.string.value);
    let both = [(&*ours.string.text, &ours.string.value), (text, &theirs.string.value)];
    for (way, expected) in
        both.into_iter().cycle().take(if is_hand_edit { HAND_EDIT_READS } else { 1 })
    {
        if database.ask(way).await.ok()?.answer.string.value != *expected {
            return None;
        }
    }
    Some(Lead::Elsewhere(second))
}
