//! Noticing that something else keeps undoing a repair, and backing off from it.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use crate::{
    model::{BackOff, Target, Write},
    support::{
        clock::{Now, Tick, Timestamp, doubled},
        text::printable,
    },
    value::{Answer, Evidence},
};

/// The operator itself may revert a copy once, from a reconcile that was already in flight.
const REVERTS_ALLOWED: usize = 2;
/// Each deploy puts back the value in Git, and people deploy and roll back in quick succession.
const REVERTS_ALLOWED_TO_A_DEPLOY: usize = 6;
const DEPLOY_TOOLS: [&str; 3] = ["helm", "kubectl", "kubectl-client-side-apply"];
/// Reverts are counted over this long.
const WINDOW: Duration = Duration::from_mins(5);
const FIRST_BACK_OFF: Duration = Duration::from_secs(15);
/// Once the other writer has stopped, the copy is right again within a minute.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Contest {
    /// The last repair, until something overwrites it.
    repair: Option<LastRepair>,
    reverts: VecDeque<Tick>,
    /// The first revert since the copy last stayed right for a whole window.
    first_revert: Option<Timestamp>,
    back_offs: u32,
    resume_at: Option<Now>,
    /// The field manager of the last revert.
    manager: Option<String>,
}

struct LastRepair {
    wrote: Rc<str>,
    replaced: Option<Rc<str>>,
    answer: Rc<Answer>,
}

impl Contest {
    pub fn record_repair(&mut self, write: &Write, answer: &Rc<Answer>) {
        let replaced = write.old_text().cloned();
        self.repair =
            Some(LastRepair { wrote: write.text.clone(), replaced, answer: answer.clone() });
    }

    /// Whether a copy that now holds `text` has changed since its last repair.
    pub fn was_overwritten(&self, text: Option<&Rc<str>>) -> bool {
        // A member map is written as a list with commas, and is read back as lines.
        let is_intact = |repair: &LastRepair| {
            text.is_some_and(|text| {
                *text == repair.wrote || text.split('\n').eq(repair.wrote.split(','))
            })
        };
        self.repair.as_ref().is_some_and(|repair| !is_intact(repair))
    }

    pub fn observe(&mut self, target: &Target, answer: &Answer, evidence: &Evidence, now: Now) {
        let text = target.text();
        if target.found.is_err() || !self.was_overwritten(text) {
            return;
        }
        // If the database has moved on since the repair, the other writer may merely have followed it.
        let is_undone = |it: LastRepair| {
            it.answer.spelled_as(target.format) == answer.spelled_as(target.format)
                || it.replaced.as_ref() == text
        };
        if !self.repair.take().is_some_and(is_undone)
            || text.is_some_and(|text| answer.is_held_in(target.format, text, evidence))
        {
            return;
        }
        self.manager = target.entry().and_then(|entry| entry.writer.clone());
        self.reverts.retain(|&at| now.tick < at + WINDOW);
        if self.reverts.is_empty() {
            (self.first_revert, self.back_offs) = (Some(now.stamp()), 0);
        }
        self.reverts.push_back(now.tick);
        // Who wrote last is known for certain only of one key that is there.
        let is_a_deploy = target.place.key.is_some()
            && text.is_some()
            && self.manager.as_deref().is_some_and(|it| DEPLOY_TOOLS.contains(&it));
        let allowed = if is_a_deploy { REVERTS_ALLOWED_TO_A_DEPLOY } else { REVERTS_ALLOWED };
        if self.reverts.len() > allowed || self.back_offs > 0 {
            let wait = doubled(FIRST_BACK_OFF, self.back_offs, LONGEST_BACK_OFF);
            self.resume_at = Some(Now { tick: now.tick + wait, wall: now.wall + wait });
            self.back_offs += 1;
        }
    }

    /// For a person who has asked for a try at once.
    pub fn end_back_off(&mut self) {
        self.resume_at = None;
    }

    /// Whether it has backed off, and the reverts have not ceased since.
    pub fn is_ongoing(&self, now: Tick) -> bool {
        self.back_offs > 0 && self.reverts.back().is_some_and(|&at| now < at + WINDOW)
    }

    pub fn back_off(&self, now: Tick) -> Option<BackOff> {
        let until = self.resume_at.filter(|until| now < until.tick)?;
        let rival = match &self.manager {
            Some(manager) => format!("the field manager `{}`", printable(manager, 128)),
            None => "something that deletes it".to_owned(),
        };
        Some(BackOff { rival, since: self.first_revert?, until })
    }
}
