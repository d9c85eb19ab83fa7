//! Noticing that something else keeps undoing a repair.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use crate::{
    model::{Target, Write},
    support::{
        clock::{Tick, doubled},
        text::printable,
    },
    value::Answer,
};

/// The operator itself may revert a copy once, from a reconcile that was already in flight.
const REVERTS_ALLOWED: usize = 2;
const WINDOW: Duration = Duration::from_mins(5);
const FIRST_BACK_OFF: Duration = Duration::from_mins(1);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Contest {
    /// The last repair, until something overwrites it.
    repair: Option<Repair>,
    reverts: VecDeque<Tick>,
    back_offs: u32,
    resume_at: Tick,
    /// The field manager of the last revert.
    manager: Option<String>,
}

struct Repair {
    wrote: Rc<str>,
    replaced: Option<Rc<str>>,
    /// The answer that it spelled out.
    answer: Rc<Answer>,
}

impl Contest {
    pub fn record_repair(&mut self, write: &Write, answer: &Rc<Answer>) {
        let replaced = write.old_text().cloned();
        self.repair = Some(Repair { wrote: write.text.clone(), replaced, answer: answer.clone() });
    }

    pub fn was_overwritten(&self, text: Option<&Rc<str>>) -> bool {
        // A ConfigMap that is one copy as a whole is written as a list, and reads as lines.
        let is_intact = |repair: &Repair| {
            text.is_some_and(|text| {
                *text == repair.wrote || text.split('\n').eq(repair.wrote.split(','))
            })
        };
        self.repair.as_ref().is_some_and(|repair| !is_intact(repair))
    }

    pub fn observe(&mut self, target: &Target, answer: &Answer, now: Tick) {
        let text = target.text();
        if target.found.is_err() || !self.was_overwritten(text) {
            return;
        }
        // Another writer that merely follows the database is no rival.
        let is_undone = |it: Repair| {
            it.answer.spelled_as(target.format) == answer.spelled_as(target.format)
                || it.replaced.as_ref() == text
        };
        if !self.repair.take().is_some_and(is_undone)
            || text.is_some_and(|text| answer.is_held_in(target.format, text))
        {
            return;
        }
        self.manager = target.entry().and_then(|entry| entry.writer.clone());
        self.reverts.retain(|&at| now < at + WINDOW);
        self.reverts.push_back(now);
        if now >= self.resume_at + WINDOW {
            self.back_offs = 0;
        }
        if self.reverts.len() > REVERTS_ALLOWED || self.back_offs > 0 {
            self.resume_at = now + doubled(FIRST_BACK_OFF, self.back_offs, LONGEST_BACK_OFF);
            self.back_offs += 1;
        }
    }

    /// Until when the copy is left alone, and to whom.
    pub fn back_off(&self, now: Tick) -> Option<(Tick, String)> {
        let rival = || match &self.manager {
            Some(manager) => format!("the field manager `{}`", printable(manager, 128)),
            None => "something that deletes it".to_owned(),
        };
        (now < self.resume_at).then(|| (self.resume_at, rival()))
    }
}
