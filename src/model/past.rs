//! Which string a running container took from a copy, worked out from when it started.
//!
//! Nothing here comes from a controller's memory, so a restart changes no verdict and `check` can
//! give the same ones. There are three sources: when the API server last saw the key written, the
//! repairs that are recorded on the copy, and the database's history in status.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    api::{ConnectionSyncStatus, Delivery, HistoryEntry},
    support::clock::Timestamp,
    value::{Answer, DatabaseKind},
};

const MAX_ADDRESSES: usize = 32;
/// A repair's time is taken before the write is sent, and so is a little early.
const WRITE_DELAY: TimeDelta = TimeDelta::seconds(2);

/// The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientState {
    Current,
    /// Nothing shows which string it holds, and nothing casts doubt on it.
    Unknown,
    /// Unknown too, but it started before the copy was last written.
    PerhapsBehind,
    /// It holds an old string, of whose addresses a majority are still the database's.
    Behind,
    /// It holds an old string that has lost that majority.
    AtRisk,
}

/// One entry of the annotation `hallsync.dev/repairs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepairRecord {
    pub at: Timestamp,
    /// When the replaced value came. `None` if the copy may always have held it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Hashes of the replaced addresses. They are short, and copy nothing out of a Secret.
    pub addresses: Vec<String>,
}

impl RepairRecord {
    pub fn new(at: Timestamp, since: Option<Timestamp>, addresses: &BTreeSet<String>) -> Self {
        Self { at, since, addresses: addresses.iter().take(MAX_ADDRESSES).map(hash).collect() }
    }
}

fn hash(address: impl AsRef<str>) -> String {
    let digest = Sha256::digest(address.as_ref());
    format!("{:08x}", digest.iter().take(4).fold(0, |all, &byte| all << 8 | u32::from(byte)))
}

/// What is known of one copy's values over time.
#[derive(Default)]
pub struct CopyPast {
    pub is_right: bool,
    /// The copy has not changed after this time.
    pub unchanged_since: Option<Timestamp>,
    /// Oldest first. A stale copy ends with the repair that it still needs, at the end of time.
    pub repairs: Vec<RepairRecord>,
    /// It changes whenever the database does, which a list of front doors does not.
    pub follows_the_database: bool,
}

/// The database's present answer, and the generations before it.
pub struct DatabasePast<'a> {
    answer: &'a Answer,
    /// Newest first. Empty if no controller has watched the database.
    history: Vec<&'a HistoryEntry>,
    /// The hashes of the answer's addresses, in every format.
    present: BTreeSet<String>,
}

impl<'a> DatabasePast<'a> {
    pub fn new(answer: &'a Answer, history: impl IntoIterator<Item = &'a HistoryEntry>) -> Self {
        let others = answer.other_formats.iter().filter_map(|(_, it)| it.as_ref().ok());
        let present = others.chain([&answer.string]).flat_map(|it| &it.value.members).map(hash);
        Self { answer, history: history.into_iter().collect(), present: present.collect() }
    }

    /// Times are in whole seconds. Within one second, the container is taken to have come first.
    pub fn judge(&self, copy: &CopyPast, delivery: Delivery, started: Timestamp) -> ClientState {
        let has_present_value = copy.unchanged_since.is_some_and(|since| started > since);
        if has_present_value && copy.is_right {
            let is_older = self.history.last().is_some_and(|first| started < first.observed_at);
            return if is_older { ClientState::Unknown } else { ClientState::Current };
        }
        let was_in_the_copy =
            |it: &&RepairRecord| it.since < Some(started) && started - WRITE_DELAY <= it.at;
        let taken =
            match copy.repairs.iter().rev().filter(was_in_the_copy).max_by_key(|it| it.since) {
                Some(repair) => repair.addresses.clone(),
                None if has_present_value => return ClientState::Unknown,
                None => match self.earlier_generation_at(started) {
                    Some(then) if copy.follows_the_database => {
                        then.addresses.iter().map(hash).collect()
                    }
                    _ => return ClientState::PerhapsBehind,
                },
            };
        // An init container leaves a writable file, which FoundationDB's client keeps current for as
        // long as it stays connected. Only a recovery cuts it off.
        if delivery == Delivery::InitContainer && self.answer.kind == DatabaseKind::FoundationDb {
            let is_cut_off =
                |pair: &&[&HistoryEntry]| pair[0].recovery && started <= pair[0].observed_at;
            let before = self.history.windows(2).rfind(is_cut_off).map(|pair| &pair[1].addresses);
            return before.map_or(ClientState::Unknown, |it| self.judge_addresses(it));
        }
        self.judge_hashes(&taken)
    }

    /// The state of a pod that holds an old string with these addresses.
    pub fn judge_addresses<'s>(
        &self,
        addresses: impl IntoIterator<Item = &'s String>,
    ) -> ClientState {
        self.judge_hashes(&addresses.into_iter().map(hash).collect::<Vec<_>>())
    }

    fn judge_hashes(&self, taken: &[String]) -> ClientState {
        let remaining = taken.iter().filter(|it| self.present.contains(*it)).count();
        // A generation that was recorded by release 0.1.0 has no addresses.
        if remaining * 2 > taken.len() || taken.is_empty() {
            ClientState::Behind
        } else {
            ClientState::AtRisk
        }
    }

    /// The generation at `time`, or the oldest known, unless its string is the present one.
    fn earlier_generation_at(&self, time: Timestamp) -> Option<&'a HistoryEntry> {
        let then = self.history.iter().find(|it| it.observed_at < time).or(self.history.last())?;
        let has_the_same_addresses = then.addresses.iter().eq(addresses_of(self.answer));
        let is_present = match self.answer.kind {
            DatabaseKind::FoundationDb => is_entry_of(then, self.answer),
            // etcd's generation also changes with what no client's list shows, such as a peer URL.
            DatabaseKind::Etcd => has_the_same_addresses || is_entry_of(then, self.answer),
        };
        (!is_present).then_some(then)
    }
}

/// As the history records them.
pub fn addresses_of(answer: &Answer) -> impl Iterator<Item = &String> {
    answer.string.value.members.iter().take(MAX_ADDRESSES)
}

fn is_entry_of(entry: &HistoryEntry, answer: &Answer) -> bool {
    entry.generation_id == answer.generation
        && (entry.addresses.is_empty() || entry.addresses.iter().eq(addresses_of(answer)))
}

/// The entry that the history in `status` lacks, if `answer` is new to it.
pub fn new_history_entry(
    status: Option<&ConnectionSyncStatus>,
    answer: &Answer,
    observed_at: Timestamp,
) -> Option<HistoryEntry> {
    let last = status.and_then(|status| status.history.first());
    if last.is_some_and(|last| is_entry_of(last, answer)) {
        return None;
    }
    let pinned = status.and_then(|status| status.identity.as_deref());
    Some(HistoryEntry {
        generation_id: answer.generation.clone(),
        observed_at,
        addresses: addresses_of(answer).cloned().collect(),
        // Only a hand edit keeps the ID and changes the addresses.
        recovery: last.is_some_and(|last| last.generation_id == answer.generation)
            || pinned.is_some_and(|pinned| !answer.has_identity(pinned)),
        converged_in: None,
        reached_pods_in: None,
        stranded: false,
        stale_copies: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use ClientState::{AtRisk, Behind, Current, PerhapsBehind, Unknown};

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_timestamp(seconds, 0).unwrap()
    }

    /// Each digit of `hosts` is a coordinator.
    fn answer(id: &str, hosts: &str) -> Answer {
        let hosts: Vec<_> = hosts.chars().map(|it| format!("10.0.0.{it}:4500")).collect();
        Answer::from_foundationdb(&format!("db:{id}@{}", hosts.join(",")), None).unwrap()
    }

    /// The generations were first seen at 100, 200 and so on.
    fn states(
        generations: &[(&str, &str)],
        copy: &CopyPast,
        how: Delivery,
        starts: &[i64],
    ) -> Vec<ClientState> {
        let mut status = ConnectionSyncStatus::default();
        let answers: Vec<_> = generations.iter().map(|(id, hosts)| answer(id, hosts)).collect();
        for (number, answer) in (1..).zip(&answers) {
            status
                .history
                .insert(0, new_history_entry(Some(&status), answer, at(number * 100)).unwrap());
        }
        let past = DatabasePast::new(answers.last().unwrap(), &status.history);
        starts.iter().map(|&start| past.judge(copy, how, at(start))).collect()
    }

    fn right_since(seconds: i64, repairs: &[(Option<i64>, i64, &str)]) -> CopyPast {
        let record = |&(since, until, hosts): &(Option<i64>, i64, &str)| {
            RepairRecord::new(at(until), since.map(at), &answer("old", hosts).string.value.members)
        };
        CopyPast {
            is_right: true,
            unchanged_since: Some(at(seconds)),
            repairs: repairs.iter().map(record).collect(),
            follows_the_database: true,
        }
    }

    const TURNOVER: [(&str, &str); 3] = [("a", "123"), ("b", "234"), ("c", "345")];

    #[test]
    fn a_pod_is_at_risk_once_its_addresses_have_lost_their_majority() {
        assert_eq!(
            states(
                &TURNOVER,
                &right_since(300, &[]),
                Delivery::Environment,
                &[50, 150, 250, 300, 301]
            ),
            [AtRisk, AtRisk, Behind, Behind, Current]
        );
    }

    #[test]
    fn a_pod_that_is_older_than_the_history_is_not_current() {
        assert_eq!(
            states(&TURNOVER[..1], &right_since(10, &[]), Delivery::SubPath, &[5, 50, 100]),
            [PerhapsBehind, Unknown, Current]
        );
    }

    #[test]
    fn a_pod_took_what_the_copy_held_and_not_what_the_database_had() {
        let long_stale = right_since(400, &[(None, 400, "789")]);
        assert_eq!(states(&TURNOVER, &long_stale, Delivery::Environment, &[250, 350]), [AtRisk; 2]);
    }

    #[test]
    fn a_brief_revert_puts_at_risk_only_the_pods_that_started_during_it() {
        let reverted = right_since(510, &[(Some(200), 300, "234"), (Some(500), 510, "789")]);
        assert_eq!(
            states(&TURNOVER, &reverted, Delivery::Environment, &[250, 400, 505, 511]),
            [Behind, PerhapsBehind, AtRisk, Current]
        );
    }

    #[test]
    fn a_front_door_puts_no_pod_at_risk() {
        let front_door = CopyPast { follows_the_database: false, ..right_since(400, &[]) };
        assert_eq!(states(&TURNOVER, &front_door, Delivery::Environment, &[150]), [PerhapsBehind]);
    }

    #[test]
    fn a_client_with_a_writable_file_is_unknown_until_a_recovery_cuts_it_off() {
        let (copy, how) = (right_since(300, &[]), Delivery::InitContainer);
        assert_eq!(states(&TURNOVER, &copy, how, &[150, 301]), [Unknown, Current]);
        let recovered = [("a", "123"), ("b", "234"), ("b", "789")];
        assert_eq!(states(&recovered, &copy, how, &[150, 250, 301]), [AtRisk, AtRisk, Current]);
    }
}
