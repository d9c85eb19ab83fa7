//! Never undo a person's recovery: the checks between deciding on a repair and making it.

use std::rc::Rc;

use super::{
    ask::{Reached, Stranger},
    judge::{Finding, Hold},
    memory::{Lead, Memory},
    snapshot::Snapshot,
    world::Database,
};
use crate::{
    api::TargetState,
    planted::{Bug, Mark, mark, planted},
    support::clock::Clock,
    value::{Answer, Format, Value},
};

/// Each flip of one database's answer takes a recovery, so it cannot keep step with this many reads.
const HAND_EDIT_TURNS: usize = 5;

/// During a hand edit the database's own answer can flip back and forth. It has settled once every
/// coordinator that it names is reachable.
pub async fn hand_edit(
    database: &impl Database,
    answer: &Answer,
    findings: &[Finding],
) -> Option<Hold> {
    let is_edited = |finding: &&Finding| {
        let value = finding.other_value.as_ref().filter(|_| finding.needs_repair());
        value.is_some_and(|value| value.is_hand_edit_of(&answer.string.value))
    };
    let label = findings.iter().find(is_edited)?.target.label.clone();
    if database.reaches_every_coordinator(answer).await {
        return None;
    }
    mark(Mark::HandEditHeld);
    Some(Hold::HandEdit { label })
}

pub enum Vetted {
    Clear,
    /// Someone has pointed the hall at a second database.
    SecondDatabase(Stranger),
    /// The database changed meanwhile, so the pass starts again.
    Moved,
}

pub struct Vetting<'a, C, D> {
    pub clock: &'a C,
    pub database: &'a D,
    pub snapshot: &'a Snapshot,
    pub reached: &'a Reached,
    /// A person asked for this pass, and so vouches that a silent second database is gone for good.
    pub requested: bool,
}

impl<C: Clock, D: Database> Vetting<'_, C, D> {
    /// Dials each string in the operator's copies that has not been seen to belong to this database.
    pub async fn run(&self, findings: &mut [Finding], memory: &mut Memory) -> Vetted {
        let mut earlier = std::mem::take(&mut memory.dialled);
        let mut verdict = Vetted::Clear;
        for finding in findings.iter_mut().filter(|finding| finding.target.is_operators()) {
            let target = finding.target.clone();
            let (Some(value), Some(text)) = (&finding.other_value, target.text()) else { continue };
            if self.is_verified(text, value, memory) {
                continue;
            }
            let now = self.clock.now().tick;
            let before =
                earlier.remove(&target.place).filter(|(old, _)| old == text).map(|(_, lead)| lead);
            let lead = match memory.dialled.values().find(|(other, _)| other == text) {
                Some((_, lead)) => lead.clone(),
                None => match before {
                    Some(lead) if lead.is_harmless(now) => lead,
                    before => match self.dial(text).await {
                        Some(Lead::Nowhere { .. })
                            if let Some(lead) = self.still_elsewhere(before, finding) =>
                        {
                            lead
                        }
                        Some(lead) => lead,
                        None => {
                            mark(Mark::MovedWhileDialling);
                            memory.dialled.append(&mut earlier);
                            return Vetted::Moved;
                        }
                    },
                },
            };
            if let Lead::Elsewhere { identity, is_clone } = &lead {
                let clone = if *is_clone { CLONE_OF } else { "" };
                verdict = Vetted::SecondDatabase(self.stranger(&target.label, identity));
                finding.mark(TargetState::OtherDatabase, format!("{LEADS_TO}{clone}{identity}"));
            }
            memory.dialled.insert(target.place.clone(), (text.clone(), lead));
        }
        verdict
    }

    fn is_verified(&self, text: &Rc<str>, value: &Value, memory: &Memory) -> bool {
        let in_status =
            self.snapshot.status().and_then(|status| status.connection_string.as_deref());
        *text == self.reached.way.text
            || in_status == Some(text)
            || memory.recall(Format::ClusterFile, value).is_some()
    }

    /// `None` when the database has moved on, or fallen silent itself.
    async fn dial(&self, text: &str) -> Option<Lead> {
        let ours = &self.reached.reply.answer;
        let Ok(reply) = self.database.ask(text).await else {
            // Silence says nothing of the string if it is this hall that has been cut off.
            self.database.ask(&self.reached.way.text).await.ok()?;
            mark(Mark::DialledADeadEnd);
            return Some(Lead::Nowhere { at: self.clock.now().tick });
        };
        let is_clone = reply.answer.identity == ours.identity;
        let elsewhere = Lead::Elsewhere { identity: reply.answer.identity.clone(), is_clone };
        if !is_clone {
            mark(Mark::DialledASecondDatabase);
            return Some(elsewhere);
        }
        if reply.answer.string.value == ours.string.value {
            return Some(Lead::Here);
        }
        // A clone shares the ID. One database never returns to a string, so ours, theirs, ours is two.
        // During a hand edit it does, so then the two must go on answering in turn.
        let theirs = &reply.answer.string.value;
        let turns = if theirs.is_hand_edit_of(&ours.string.value) { HAND_EDIT_TURNS } else { 1 };
        let both = [(&*ours.string.text, &ours.string.value), (text, theirs)];
        for (way, expected) in both.into_iter().cycle().take(turns) {
            if self.database.ask(way).await.ok()?.answer.string.value != *expected {
                return None;
            }
        }
        mark(Mark::DialledAClone);
        Some(elsewhere)
    }

    /// A second database that has fallen silent may be restarting. Status carries that knowledge
    /// across hallsync's own restarts.
    fn still_elsewhere(&self, before: Option<Lead>, finding: &Finding) -> Option<Lead> {
        let from_status = || {
            let row = self
                .snapshot
                .status()?
                .targets
                .iter()
                .find(|row| row.name == finding.target.label)?;
            let named = row.message.as_ref()?.strip_prefix(LEADS_TO)?;
            let (identity, is_clone) =
                (named.trim_start_matches(CLONE_OF).to_owned(), named.starts_with(CLONE_OF));
            (row.generation_id == finding.other_value.as_ref()?.generation)
                .then_some(Lead::Elsewhere { identity, is_clone })
        };
        let known =
            before.filter(|lead| matches!(lead, Lead::Elsewhere { .. })).or_else(from_status);
        let is_accepted = |lead: &Lead| {
            matches!(lead, Lead::Elsewhere { identity, is_clone: false } if *identity == self.reached.reply.answer.identity)
                && !planted(Bug::ShunningTheAcceptedDatabase)
        };
        known
            .filter(|lead| !self.requested && !is_accepted(lead))
            .inspect(|_| mark(Mark::SecondDatabaseFellSilent))
    }

    fn stranger(&self, label: &str, identity: &str) -> Stranger {
        let ours = &self.reached.reply.answer.identity;
        let explanation = if identity == ours {
            format!(
                "{label} leads to a clone of database {ours}: it has the same ID and another answer"
            )
        } else {
            format!(
                "This hall belongs to database {ours}, but {label} leads to database {identity}"
            )
        };
        Stranger { identity: identity.to_owned(), explanation }
    }
}

pub const LEADS_TO: &str = "it leads to a second database, ";
const CLONE_OF: &str = "a clone of ";

/// Whether the operator's own string led nowhere, so that the operator cannot have followed by itself.
pub fn is_stranded(
    findings: &[Finding],
    reached: &Reached,
    bypassed: Option<&str>,
    memory: &Memory,
) -> bool {
    let is_dead = |finding: &Finding| {
        let dialled = memory.dialled.get(&finding.target.place);
        let text = finding.target.text().map(AsRef::as_ref);
        matches!(dialled, Some((_, Lead::Nowhere { .. })))
            || (text.is_some() && text == bypassed && text != Some(&reached.way.text))
    };
    findings.first().is_some_and(|status| {
        status.target.is_operators() && status.needs_repair() && is_dead(status)
    })
}
