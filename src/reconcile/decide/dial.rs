//! Whether a string leads to this database, to a clone of it, or to another one.

use std::rc::Rc;

use crate::{
    api::SecondDatabase,
    model::{Probe, Reached},
    support::clock::Tick,
    value::Answer,
};

/// During a hand edit one database's answer can flip. Each flip takes a recovery, so it cannot keep
/// step with this many reads.
const HAND_EDIT_READS: usize = 5;

pub enum DialStep<'a> {
    /// Ask through this string, and decide again.
    Read(&'a str),
    /// `None` if the database that was reached has moved on, or fallen silent itself.
    Done(Option<Probe>),
}

/// `replies` has the answer to each [`DialStep::Read`] so far, or `None` where there was none.
pub fn next_dial_step<'a>(
    reached: &'a Reached,
    text: &'a str,
    replies: &[Option<Rc<Answer>>],
    now: Tick,
) -> DialStep<'a> {
    let ours = &reached.reply.answer;
    let (theirs, rereads) = match replies {
        [] => return DialStep::Read(text),
        // Silence says nothing of the string if it is this hall that has been cut off.
        [None] => return DialStep::Read(&reached.way.text),
        [None, again, ..] => {
            return DialStep::Done(again.as_ref().map(|_| Probe::Unreachable { at: now }));
        }
        [Some(theirs), rereads @ ..] => (theirs, rereads),
    };
    let clone = theirs.identity == ours.identity;
    if clone && theirs.string.value == ours.string.value {
        return DialStep::Done(Some(Probe::SameDatabase));
    }

    // The same ID with another string is a clone, or our database after a change. One database never
    // returns to a string, so if the two go on answering in turn, they are two.
    let turns = [(&*ours.string.text, &ours.string.value), (text, &theirs.string.value)];
    let is_as_before = |(turn, reply): (usize, &Option<Rc<Answer>>)| {
        reply.as_ref().is_some_and(|it| it.string.value == *turns[turn % 2].1)
    };
    let is_hand_edit = theirs.string.value.is_hand_edit_of(&ours.string.value);
    let needed = if is_hand_edit { HAND_EDIT_READS } else { 1 };
    if !rereads.iter().enumerate().all(is_as_before) {
        DialStep::Done(None)
    } else if clone && rereads.len() < needed {
        DialStep::Read(turns[rereads.len() % 2].0)
    } else {
        let identity = theirs.identity.clone();
        DialStep::Done(Some(Probe::OtherDatabase(SecondDatabase { identity, clone })))
    }
}
