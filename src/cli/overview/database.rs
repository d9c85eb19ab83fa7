//! One database and its halls. These types are part of the JSON, version 1: only ever add to them.

use std::{cmp::Reverse, collections::BTreeSet};

use serde::Serialize;

use super::copy::FoundCopy;
use crate::{
    api::{
        ClientsStatus, ConnectionSync, FailedWay, MemberStatus, Mode, Pause, PodsStatus, Reason,
        StaleClients, SubscribersStatus, TargetState, TargetStatus, Truth, WorkloadStatus, name_of,
        namespace_of, verdict_of,
    },
    cli::sites::SiteFlags,
    support::clock::Timestamp,
    value,
};

pub const HALL: &str = "hall";

/// When verdicts are combined, the one listed last wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum OverallVerdict {
    InSync,
    Drifted,
    Unverified,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseView {
    pub(super) name: String,
    pub(super) verdict: OverallVerdict,
    /// Absent unless some hall has an answer, and all that do have the same.
    #[serde(flatten)]
    pub(super) answer: Option<AnswerView>,
    /// While no hall has an answer: the last one that any had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_verified: Option<LastVerified>,
    /// Whether the copies differ from each other, which shows even without an answer.
    pub copies_differ: bool,
    pub(super) halls: Vec<HallView>,
    /// Applications' copies, which only `check` looks for.
    pub(super) copies: Vec<FoundCopy>,
    /// The workloads with pods that hold an old string, or that may.
    pub(super) workloads: Vec<WorkloadView>,
    pub stale_clients: Option<StaleClients>,
    pub(super) members: Vec<MemberStatus>,
    pub notes: Vec<String>,
    /// A hall of the same name in one of its namespaces belongs to another database.
    #[serde(skip)]
    pub(super) is_split: bool,
    /// What the text calls the entries of `halls`. An audit of etcd has one for each namespace.
    #[serde(skip)]
    pub unit: &'static str,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct LastVerified {
    #[serde(flatten)]
    pub answer: AnswerView,
    pub at: Timestamp,
}

#[derive(PartialEq, Serialize)]
pub struct WorkloadView {
    pub context: Option<String>,
    #[serde(flatten)]
    pub status: WorkloadStatus,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AnswerView {
    pub connection_string: String,
    #[serde(rename = "generationID")]
    pub generation_id: String,
    pub identity: String,
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HallView {
    #[serde(rename = "hall")]
    pub label: String,
    pub context: Option<String>,
    pub namespace: String,
    pub name: String,
    pub mode: Option<Mode>,
    pub paused: Option<Pause>,
    pub subscribers: Option<SubscribersStatus>,
    /// Known of a hall in a linked cluster too, unlike `subscribers`.
    #[serde(skip)]
    pub subscribers_behind: i32,
    pub ready: Truth,
    pub reason: String,
    /// Why the database gives it no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<String>,
    pub problem: Option<String>,
    pub advice: Option<String>,
    pub commands: Vec<String>,
    /// What the database says to this hall now; never a remembered answer.
    #[serde(flatten)]
    pub answer: Option<AnswerView>,
    #[serde(skip)]
    pub last_verified: Option<LastVerified>,
    /// For a hall in a linked cluster: the hall through whose status it was read, and the generation
    /// that it has verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_verified_generation: Option<String>,
    pub reached_via: Option<String>,
    pub verified_at: Option<Timestamp>,
    pub valid_until: Option<Timestamp>,
    pub failed_ways: Vec<FailedWay>,
    pub targets: Vec<TargetStatus>,
    pub pods: Option<PodsStatus>,
    pub clients: Option<ClientsStatus>,
    pub warnings: Vec<String>,
}

impl From<&value::Answer> for AnswerView {
    fn from(answer: &value::Answer) -> Self {
        Self {
            connection_string: answer.string.text.to_string(),
            generation_id: answer.generation.clone(),
            identity: answer.identity.clone(),
        }
    }
}

impl WorkloadView {
    pub fn new(status: WorkloadStatus, context: Option<&str>, sites: &SiteFlags) -> Self {
        let command = sites.with_cluster_flags(context, &status.command);
        Self { context: context.map(Into::into), status: WorkloadStatus { command, ..status } }
    }
}

impl HallView {
    pub fn new(sync: &ConnectionSync, context: Option<&str>, now: Timestamp) -> Self {
        let status = sync.status.clone().unwrap_or_default();
        let (ready, reason) = verdict_of(sync, now);
        let next_step = status.next_step.as_ref();
        let is_answered = ready != Truth::Unknown && status.is_answered();
        let subscribers_behind = if is_answered { status.subscribers_behind() } else { 0 };
        let answer = || {
            Some(AnswerView {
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
            problem: next_step.map(|it| it.problem.clone()),
            advice: next_step.map(|it| it.advice.clone()),
            commands: next_step.iter().map(|it| it.command.clone()).collect(),
            answer: answer().filter(|_| is_answered),
            last_verified: answer()
                .zip(status.verified_at)
                .map(|(answer, at)| LastVerified { answer, at }),
            diagnosis: status.diagnosis.filter(|_| reason == "Unverified"),
            reached_via: status.reached_via.filter(|_| is_answered),
            verified_at: status.verified_at,
            valid_until: status.valid_until,
            failed_ways: status.failed_ways,
            targets: status.targets,
            pods: status.pods,
            clients: status.clients,
            paused: status.paused,
            subscribers: status.subscribers,
            warnings: status.warnings,
            seen_by: None,
            subscribers_behind,
            last_verified_generation: None,
        }
    }

    pub(super) fn verdict(&self) -> OverallVerdict {
        match self.ready {
            Truth::True => OverallVerdict::InSync,
            Truth::False => OverallVerdict::Drifted,
            Truth::Unknown => OverallVerdict::Unverified,
        }
    }

    pub(super) fn generations(&self) -> BTreeSet<&str> {
        let of_linked =
            self.last_verified_generation.as_deref().filter(|_| self.ready == Truth::True);
        self.targets
            .iter()
            .filter_map(|row| row.generation_id.as_deref())
            .chain(of_linked)
            .collect()
    }
}

impl DatabaseView {
    pub fn new(name: String, mut halls: Vec<HallView>) -> Self {
        halls.sort_by_cached_key(|hall| {
            (hall.label.clone(), hall.context.clone(), hall.namespace.clone(), hall.name.clone())
        });
        let mut answers: BTreeSet<_> =
            halls.iter().filter_map(|hall| hall.answer.clone()).collect();
        let mut verdict =
            halls.iter().map(HallView::verdict).max().unwrap_or(OverallVerdict::Unverified);
        let mut notes = Vec::new();
        if answers.len() > 1 {
            verdict = verdict.max(OverallVerdict::Drifted);
            let heard = halls.iter().filter_map(|hall| {
                let AnswerView { generation_id, identity, .. } = hall.answer.as_ref()?;
                Some(format!("Hall {} heard {generation_id} from database {identity}.", hall.label))
            });
            notes = heard.collect();
            answers.clear();
        }
        for hall in &halls {
            let ours = answers.first().map(|answer| &answer.generation_id);
            if let Some((theirs, _)) =
                hall.last_verified_generation.as_ref().zip(ours).filter(|(a, b)| a != b)
            {
                verdict = verdict.max(OverallVerdict::Drifted);
                notes.push(format!("Hall {} has heard another generation, {theirs}.", hall.label));
            }
        }
        let generations: BTreeSet<_> = halls.iter().flat_map(HallView::generations).collect();
        let mut rows = halls.iter().flat_map(|hall| &hall.targets);
        let copies_differ = generations.len() > 1
            || (rows.clone().any(|row| row.state == TargetState::InSync)
                && rows.any(|row| !(row.missing.is_empty() && row.extra.is_empty())));
        let answer = answers.pop_first();
        let (copies, workloads, stale_clients, members) = Default::default();
        let is_answered = halls.iter().any(|hall| hall.answer.is_some());
        let last_verified =
            halls.iter().filter_map(|hall| hall.last_verified.clone()).max_by_key(|it| it.at);
        Self {
            name,
            verdict,
            answer,
            copies_differ,
            halls,
            copies,
            workloads,
            stale_clients,
            members,
            notes,
            last_verified: last_verified.filter(|_| !is_answered),
            is_split: false,
            unit: HALL,
        }
    }

    /// `count` databases have this name. In different namespaces that may be staging and
    /// production, and is only a warning. In one namespace the halls were meant to be one database.
    pub fn note_namesakes(&mut self, count: usize, is_split: bool) {
        self.notes.push(format!(
            "Warning: halls with this name belong to {count} different databases. If they should \
             be one, a hall has been pointed at the wrong database. If not, give each its own name."
        ));
        if is_split {
            (self.is_split, self.verdict) = (true, self.verdict.max(OverallVerdict::Drifted));
        }
    }

    /// Shows the health of etcd's members, and names a lost quorum as the cause in every hall that has
    /// no answer. A hall whose only way in is down cannot see that by itself.
    pub fn set_members(&mut self, mut members: Vec<MemberStatus>) {
        members.sort_by(|a, b| a.name.cmp(&b.name));
        let lack = MemberStatus::lack_of_quorum(&members).filter(|_| self.answer.is_none());
        for diagnosis in self.halls.iter_mut().filter_map(|hall| hall.diagnosis.as_mut()) {
            lack.iter().for_each(|lack| diagnosis.clone_from(lack));
        }
        self.members = members;
    }

    /// Hides the answer, for when a person must first say which database is the right one.
    pub fn withhold_answer(&mut self) {
        self.answer = None;
    }

    /// After an incomplete search, turns "in sync" into "unverified": an unseen copy may be wrong.
    pub(super) fn note_failed_search(&mut self) {
        if self.verdict == OverallVerdict::InSync {
            self.verdict = OverallVerdict::Unverified;
        }
        // `check` adds a placeholder hall, with no object and no copy, just to show the answer.
        let is_empty = |hall: &&mut HallView| hall.name.is_empty() && hall.targets.is_empty();
        for hall in self.halls.iter_mut().filter(is_empty).filter(|it| it.ready == Truth::True) {
            (hall.ready, hall.reason) = (Truth::Unknown, Reason::Unverified.to_string());
        }
    }

    /// Several halls may serve one workload. It is listed once, as the hall that knows most sees it.
    pub fn set_workloads(&mut self, mut workloads: Vec<WorkloadView>) {
        workloads.sort_by_key(|it| {
            Reverse((it.status.at_risk, it.status.behind, it.status.restart.is_some()))
        });
        let mut seen = BTreeSet::new();
        workloads.retain(|it| seen.insert((it.context.clone(), it.status.name.clone())));
        // Of a hall in a linked cluster, only the count is known.
        let mut counts = self.halls.iter().filter_map(|hall| hall.clients.as_ref());
        if workloads.iter().any(|it| it.status.at_risk > 0) || counts.any(|it| it.at_risk > 0) {
            self.verdict = self.verdict.max(OverallVerdict::Drifted);
        }
        self.workloads = workloads;
    }

    pub fn set_copies(&mut self, copies: Vec<FoundCopy>) {
        for copy in copies.iter().filter(|copy| copy.state != TargetState::InSync) {
            let verdict =
                if copy.is_drift() { OverallVerdict::Drifted } else { OverallVerdict::Unverified };
            // If the halls' answers differ, no copy can be judged, and the verdict must stay
            // Drifted.
            if self.answer.is_some() {
                self.verdict = self.verdict.max(verdict);
            }
            self.copies_differ |= copy.differs || copy.state == TargetState::Stale;
        }
        self.copies = copies;
    }
}
