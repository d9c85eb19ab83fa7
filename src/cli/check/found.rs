//! Judging the FoundationDB strings that were found outside the operator's copies.

use std::collections::BTreeSet;

use super::{
    applications::{self, SubscriptionAdvice},
    attribution::Attribution,
    audit::Auditor,
    clients, commands,
    found_hall::text_of,
    grouping::AuditedDatabase,
    installed::{self, Installed},
    inventory::Inventory,
    judged::{Judged, JudgedKey, Reference},
};
use crate::{
    api::{ConnectionSync, TargetState},
    cli::{
        overview::{FoundCopy, WorkloadView},
        sites::{Remarks, SiteFlags},
    },
    model::{Database as _, Home},
    support::text::some_of,
    value::{Basis, DoubtKind, Evidence, Format, Value},
};

pub struct Search<'a> {
    pub inventory: &'a Inventory,
    /// The user named the copies, so each is listed, whatever it holds.
    pub is_by_name: bool,
    pub basis: Basis,
    pub installed: &'a Installed,
    pub auditor: &'a Auditor<'a>,
    pub sites: &'a SiteFlags,
}

/// What one database's applications have.
pub struct Applications {
    pub copies: Vec<FoundCopy>,
    pub workloads: Vec<WorkloadView>,
}

/// One database that a copy may belong to.
struct Owner<'a> {
    group: &'a AuditedDatabase,
    evidence: Evidence,
    syncs: Vec<&'a ConnectionSync>,
    /// The values in its halls' copies, to compare with when the database gives no answer.
    held: Vec<&'a Value>,
}

impl Search<'_> {
    /// Returns what was found of each database, in the order of `groups`.
    pub async fn judge(
        &self,
        groups: &[AuditedDatabase],
        remarks: &mut Remarks,
    ) -> Vec<Applications> {
        let owners: Vec<_> = groups.iter().map(|group| Owner::new(group, self.installed)).collect();
        let attribution = Attribution::new(owners.iter().map(|it| (it.group, &it.evidence)));
        let halls = groups.iter().flat_map(|group| &group.halls);
        let operators: BTreeSet<_> = halls
            .flat_map(|hall| hall.copies.iter().map(|copy| (hall.found_hall.home().0, &copy.place)))
            .collect();

        let mut keys: Vec<_> = groups.iter().map(|_| Vec::new()).collect();
        let mut unclaimed = Vec::new();
        for ((context, place), read) in &self.inventory.copies {
            let home = (context.as_deref(), &*place.namespace);
            if operators.contains(&(home.0, place)) {
                continue;
            }
            let mut found = owners_of(text_of(read), home, &attribution, &owners);
            match groups.len() {
                1 if self.is_by_name => found = [0].into(),
                _ if self.is_by_name && found.len() != 1 => {
                    unclaimed.push(place.full_label());
                    continue;
                }
                _ => {}
            }
            for index in found {
                let key =
                    owners[index].reference(self.basis).judge_key(place, Format::ClusterFile, read);
                keys[index].push((home.0, key));
            }
        }
        if !unclaimed.is_empty() {
            remarks.errors.push(format!(
                "hallsync cannot tell which database {} belongs to; check one database at a time",
                some_of(unclaimed, 5)
            ));
        }

        let mut found = Vec::new();
        for (owner, keys) in owners.iter().zip(keys) {
            let workloads = self.workloads(owner, &keys);
            found.push(Applications { copies: self.describe_keys(owner, keys).await, workloads });
        }
        for literal @ (it, _) in &self.inventory.literals {
            let (text, home) = (&*it.setting.value, (it.context.as_deref(), &*it.namespace));
            for index in owners_of(text, home, &attribution, &owners) {
                let judged =
                    owners[index].reference(self.basis).judge_text(Format::ClusterFile, text);
                let copy = applications::of_literal(literal, &judged, self.sites);
                found[index].copies.push(owners[index].compared(copy, &judged));
            }
        }
        found
    }

    fn workloads(
        &self,
        owner: &Owner<'_>,
        keys: &[(Option<&str>, JudgedKey)],
    ) -> Vec<WorkloadView> {
        let operators = owner.group.halls.iter().flat_map(|hall| {
            hall.copies.iter().map(|key| (hall.found_hall.context.as_deref(), key))
        });
        let all = operators.chain(keys.iter().map(|(context, key)| (*context, key)));
        let answer = owner.reference(self.basis).answer;
        clients::workloads(all, self.inventory, answer, &owner.syncs, self.sites)
    }

    async fn describe_keys(
        &self,
        owner: &Owner<'_>,
        mut keys: Vec<(Option<&str>, JudgedKey)>,
    ) -> Vec<FoundCopy> {
        // The database's own answer can flip during a hand edit, until all its coordinators are up.
        if let Some((hall, answer)) = owner.group.spokesman()
            && keys.iter().any(|(_, key)| key.judged.is_hand_edit_of(answer))
            && let Ok(connection) = self.auditor.connection(&hall.found_hall)
            && !connection.reaches_every_coordinator(answer).await
        {
            for (_, key) in keys.iter_mut().filter(|(_, key)| key.judged.is_hand_edit_of(answer)) {
                let why = "it has the right ID and other addresses, as after a hand edit, and not \
                           every coordinator is reachable";
                key.judged.mark(TargetState::Stale, why);
            }
        }
        let (mut copies, subscription) = (Vec::new(), SubscriptionAdvice::to(&owner.syncs));
        for object in keys.chunk_by(|a, b| a.0 == b.0 && a.1.place.is_in_object_of(&b.1.place)) {
            let kubectl = self.sites.kubectl(object[0].0);
            let last_stale = object.iter().rposition(|(_, key)| key.judged.repair.is_some());
            for (index, (context, key)) in object.iter().enumerate() {
                let mut copy = applications::of_key(
                    *context,
                    key,
                    self.inventory,
                    subscription.as_ref(),
                    &kubectl,
                );
                if Some(index) == last_stale {
                    copy.commands = commands::mend(object.iter().map(|(_, key)| key), &kubectl);
                }
                copies.push(owner.compared(copy, &key.judged));
            }
        }
        copies
    }
}

/// The databases to list `text` under: those that evidence ties it to. If there are none for a
/// description in it, the candidates that have that description.
fn owners_of<'a>(
    text: &'a str,
    home: Home<'a>,
    attribution: &Attribution<'a>,
    owners: &[Owner<'_>],
) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for namesakes in attribution.candidates(text, home) {
        let judge = |it: usize| {
            (it, owners[it].reference(Basis::Evidence).judge_text(Format::ClusterFile, text))
        };
        let (proven, unproven): (Vec<_>, Vec<_>) =
            namesakes.into_iter().map(judge).partition(|(_, judged)| judged.is_ours());
        let listed = if proven.is_empty() { unproven } else { proven };
        found.extend(
            listed.iter().filter(|it| it.1.doubt != Some(DoubtKind::Unrelated)).map(|it| it.0),
        );
    }
    found
}

impl<'a> Owner<'a> {
    fn new(group: &'a AuditedDatabase, installed: &'a Installed) -> Self {
        let first = group.answered().next();
        let syncs = first.map(|(hall, _)| installed.serving(hall)).unwrap_or_default();
        let mut evidence = group.evidence();
        installed::add_evidence(&mut evidence, &syncs, first.map(|(_, answer)| answer));
        let copies = group.halls.iter().flat_map(|hall| &hall.copies);
        let mut held: Vec<_> = copies.filter_map(|copy| copy.judged.stale_value.as_ref()).collect();
        held.dedup();
        Self { group, evidence, syncs, held }
    }

    fn reference(&self, basis: Basis) -> Reference<'_> {
        let answer = self.group.spokesman().map(|(_, answer)| answer);
        Reference { evidence: &self.evidence, answer, basis }
    }

    /// With no answer, all that can be said of a copy is that it differs from a hall's.
    fn compared(&self, mut copy: FoundCopy, judged: &Judged) -> FoundCopy {
        if self.group.spokesman().is_none() {
            let differs = |value| self.held.iter().any(|held| *held != value);
            copy.differs =
                judged.doubt.is_some() || judged.stale_value.as_ref().is_some_and(differs);
            if copy.differs {
                copy.message.get_or_insert_with(|| "it differs from a hall's copy".to_owned());
            }
        }
        copy
    }
}
