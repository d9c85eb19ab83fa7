//! Noticing that something else keeps undoing a repair, and backing off.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use super::{judge::Finding, memory::Memory};
use crate::{
    api::TargetState,
    planted::{Mark, mark},
    support::{
        clock::{Tick, doubled},
        text::printable,
    },
    value::Answer,
};

/// The operator itself may revert a copy once, from a pass that was already in flight.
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
    rival: Option<String>,
}

struct Repair {
    wrote: Rc<str>,
    replaced: Option<Rc<str>>,
}

impl Contest {
    pub fn record_repair(&mut self, wrote: &Rc<str>, replaced: Option<&Rc<str>>) {
        self.repair = Some(Repair { wrote: wrote.clone(), replaced: replaced.cloned() });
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

    fn observe(&mut self, finding: &Finding, wanted: &Rc<str>, now: Tick) {
        let text = finding.target.text();
        if finding.target.found.is_err() || !self.was_overwritten(text) {
            return;
        }
        // Another writer that merely follows the database is no rival.
        let is_undone =
            |repair: &Repair| repair.wrote == *wanted || repair.replaced.as_ref() == text;
        if !(self.repair.take().is_some_and(|repair| is_undone(&repair)) && finding.needs_repair())
        {
            return;
        }
        self.rival = finding.target.entry().and_then(|entry| entry.writer.clone());
        self.reverts.retain(|&at| now < at + WINDOW);
        self.reverts.push_back(now);
        if now >= self.resume_at + WINDOW {
            self.back_offs = 0;
        }
        if self.reverts.len() > REVERTS_ALLOWED || self.back_offs > 0 {
            self.resume_at = now + doubled(FIRST_BACK_OFF, self.back_offs, LONGEST_BACK_OFF);
            self.back_offs += 1;
            mark(Mark::Contested);
        }
    }
}

/// Marks the copies that are left alone for now, and says when the first may be tried again.
pub fn review(
    findings: &mut [Finding],
    answer: &Answer,
    memory: &mut Memory,
    now: Tick,
) -> Option<Tick> {
    memory
        .contests
        .retain(|place, _| findings.iter().any(|finding| finding.target.place == *place));
    let resume_at = |finding: &mut Finding| {
        let contest = memory.contests.get_mut(&finding.target.place)?;
        contest.observe(finding, &answer.spelled_as(finding.target.format).ok()?.text, now);
        (finding.needs_repair() && now < contest.resume_at).then(|| {
            let rival = contest.rival.as_ref().map_or_else(
                || "something that deletes it".to_owned(),
                |manager| format!("the field manager `{}`", printable(manager, 128)),
            );
            finding.mark(TargetState::Contested, format!("{rival} keeps reverting its repair"));
            contest.resume_at
        })
    };
    findings.iter_mut().filter_map(resume_at).min()
}
