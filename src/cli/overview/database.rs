//! One database and its halls. These types are part of the JSON, version 1: only ever add to them.

use std::collections::BTreeSet;

use serde::Serialize;

use super::copy::FoundCopy;
use crate::{
    api::{
        ConnectionSync, FailedWay, MemberStatus, Mode, Pause, PodsStatus, StaleClients,
        SubscribersStatus, TargetState, TargetStatus, Truth, name_of, namespace_of, verdict_of,
    },
    model::Message,
    support::clock::Timestamp,
};

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    InSync,
    Drifted,
    Unverified,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Database {
    pub(super) name: String,
    pub(super) verdict: Verdict,
    /// Absent unless some hall has an answer, and all that do have the same.
    #[serde(flatten)]
    pub(super) answer: Option<Answer>,
    /// Whether the copies differ from each other, which shows even without an answer.
    pub copies_differ: bool,
    pub(super) halls: Vec<Hall>,
    /// Applications' copies, which only `check` looks for.
    pub(super) copies: Vec<FoundCopy>,
    pub stale_clients: Option<StaleClients>,
    pub members: Vec<MemberStatus>,
    pub notes: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub connection_string: String,
    #[serde(rename = "generationID")]
    pub generation_id: String,
    pub identity: String,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hall {
    #[serde(rename = "hall")]
    pub label: String,
    pub context: Option<String>,
    pub namespace: String,
    pub name: String,
    pub mode: Option<Mode>,
    pub paused: Option<Pause>,
    pub subscribers: Option<SubscribersStatus>,
    pub ready: Truth,
    pub reason: String,
    pub problem: Option<String>,
    pub advice: Option<String>,
    pub commands: Vec<String>,
    /// What the database says to this hall now; never a remembered answer.
    #[serde(flatten)]
    pub answer: Option<Answer>,
    pub reached_via: Option<String>,
    pub verified_at: Option<Timestamp>,
    pub valid_until: Option<Timestamp>,
    pub failed_ways: Vec<FailedWay>,
    pub targets: Vec<TargetStatus>,
    pub pods: Option<PodsStatus>,
    pub warnings: Vec<String>,
}

impl Hall {
    pub fn new(sync: &ConnectionSync, context: Option<&str>, now: Timestamp) -> Self {
        let status = sync.status.clone().unwrap_or_default();
        let (ready, reason) = verdict_of(sync, now);
        let message = status.ready().and_then(|ready| Message::parse(&ready.message));
        let is_answered = ready != Truth::Unknown && status.is_answered();
        let answer = || {
            Some(Answer {
                connection_string: status.connection_string.clone()?,
                generation_id: status.generation_id.clone()?,
                identity: status.identity.clone()?,
            })
        };
        Self {
            label: sync.spec.hall.clone(),
            context: context.map(Into::into),
            namespace: namespace_of(sync).to_owned(),
            name: name_of(sync).to_owned(),
            mode: Some(sync.spec.mode),
            ready,
            reason: reason.to_owned(),
            problem: message.as_ref().map(|message| message.problem.to_owned()),
            advice: message.as_ref().map(|message| message.advice.to_owned()),
            commands: message.iter().map(|message| message.command.to_owned()).collect(),
            answer: answer().filter(|_| is_answered),
            reached_via: status.reached_via.filter(|_| is_answered),
            verified_at: status.verified_at,
            valid_until: status.valid_until,
            failed_ways: status.failed_ways,
            targets: status.targets,
            pods: status.pods,
            paused: status.paused,
            subscribers: status.subscribers,
            warnings: status.warnings,
        }
    }

    pub(super) fn verdict(&self) -> Verdict {
        match self.ready {
            Truth::True => Verdict::InSync,
            Truth::False => Verdict::Drifted,
            Truth::Unknown => Verdict::Unverified,
        }
    }

    pub(super) fn generations(&self) -> BTreeSet<&str> {
        self.targets.iter().filter_map(|row| row.generation_id.as_deref()).collect()
    }
}

impl Database {
    pub fn new(name: String, mut halls: Vec<Hall>) -> Self {
        halls.sort_by_cached_key(|hall| {
            (hall.label.clone(), hall.context.clone(), hall.namespace.clone(), hall.name.clone())
        });
        let mut answers: BTreeSet<_> =
            halls.iter().filter_map(|hall| hall.answer.clone()).collect();
        let mut verdict = halls.iter().map(Hall::verdict).max().unwrap_or(Verdict::Unverified);
        let mut notes = Vec::new();
        if answers.len() > 1 {
            verdict = verdict.max(Verdict::Drifted);
            let heard = halls.iter().filter_map(|hall| {
                let Answer { generation_id, identity, .. } = hall.answer.as_ref()?;
                Some(format!("Hall {} heard {generation_id} from database {identity}.", hall.label))
            });
            notes = heard.collect();
            answers.clear();
        }
        let generations: BTreeSet<_> = halls.iter().flat_map(Hall::generations).collect();
        let mut rows = halls.iter().flat_map(|hall| &hall.targets);
        let copies_differ = generations.len() > 1
            || (rows.clone().any(|row| row.state == TargetState::InSync)
                && rows.any(|row| !(row.missing.is_empty() && row.extra.is_empty())));
        let answer = answers.pop_first();
        let (copies, stale_clients, members) = Default::default();
        Self { name, verdict, answer, copies_differ, halls, copies, stale_clients, members, notes }
    }

    pub fn set_copies(&mut self, copies: Vec<FoundCopy>) {
        for copy in copies.iter().filter(|copy| copy.state != TargetState::InSync) {
            let verdict = if copy.is_drift() { Verdict::Drifted } else { Verdict::Unverified };
            // Halls that get different answers are drift, though no copy can then be judged.
            if self.answer.is_some() {
                self.verdict = self.verdict.max(verdict);
            }
            self.copies_differ |= copy.differs || copy.state == TargetState::Stale;
        }
        self.copies = copies;
    }
}
