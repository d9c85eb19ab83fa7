//! Judging the FoundationDB strings that were found outside the operator's copies.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    applications::{self, Subscription},
    attribution::{Attribution, Owner, values_in},
    audit::{Audited, Auditor},
    commands, grouping,
    inventory::{Inventory, text_of},
    subject::Subject,
};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, FoundationDbSpec, SourceSpec, TargetState},
    cli::{
        overview::FoundCopy,
        sites::{Remarks, Sites},
    },
    model::{Entry, Place, Read},
    support::text::some_of,
    value::{Footprint, Format, Span, Value},
};

/// As many as a ConnectionSync may list.
const MAX_TARGETS: usize = 64;

pub struct Search<'a> {
    pub inventory: &'a Inventory,
    /// The user named the copies, so each is judged, whatever it holds.
    pub is_by_name: bool,
    pub installed: &'a [ConnectionSync],
    pub auditor: &'a Auditor<'a>,
    pub sites: &'a Sites,
}

type Found<'a> = (Option<&'a str>, &'a Place, &'a Read<Entry>);

/// One database, as far as a found copy is measured against it.
struct Measure<'a> {
    /// A hall that has the one answer.
    guide: Option<&'a Audited>,
    footprint: Footprint,
    /// What its halls hold.
    held: Vec<Value>,
}

impl Search<'_> {
    /// The copies of each group.
    pub async fn judge(
        &self,
        groups: &[Vec<Audited>],
        remarks: &mut Remarks,
    ) -> Vec<Vec<FoundCopy>> {
        let attribution = Attribution::new(groups);
        let operators = groups.iter().flatten().map(|hall| &hall.subject);
        let operators: BTreeSet<_> =
            operators.flat_map(|it| it.entries.keys().map(|place| (it.home().0, place))).collect();
        let mut unclaimed = Vec::new();
        let mut owners = |label: String, home, text: &str| {
            let found =
                values_in(text).iter().map(|it| attribution.owner(it, home)).collect::<Vec<_>>();
            let sure = found
                .iter()
                .filter_map(|it| if let Owner::One(it) = it { Some(*it) } else { None });
            let mut owners: BTreeSet<_> = sure.collect();
            if self.is_by_name && groups.len() == 1 {
                owners.insert(0);
            }
            if owners.is_empty()
                && (self.is_by_name || found.iter().any(|it| matches!(it, Owner::Several)))
            {
                unclaimed.push(label);
            }
            owners
        };

        let mut by_group = BTreeMap::<usize, (Vec<Found<'_>>, Vec<_>)>::new();
        for ((context, place), read) in &self.inventory.copies {
            let context = context.as_deref();
            if !operators.contains(&(context, place)) {
                for owner in owners(place.label(""), (context, &place.namespace), text_of(read)) {
                    by_group.entry(owner).or_default().0.push((context, place, read));
                }
            }
        }
        for literal @ (it, _) in &self.inventory.literals {
            let label = format!("{} in {}", it.variable.name, it.workload);
            for owner in owners(label, (it.context.as_deref(), &it.namespace), &it.variable.value) {
                by_group.entry(owner).or_default().1.push(literal);
            }
        }
        if !unclaimed.is_empty() {
            let list = if self.is_by_name { &mut remarks.errors } else { &mut remarks.notes };
            list.push(format!(
                "it cannot be told which database {} belongs to; check one database at a time",
                some_of(unclaimed, 5)
            ));
        }

        let mut copies: Vec<_> = groups.iter().map(|_| Vec::new()).collect();
        for (index, (mut found, mut literals)) in by_group {
            let (measure, copies) = (Measure::of(&groups[index]), &mut copies[index]);
            found.retain(|it| self.is_by_name || !measure.has_only_logins(text_of(it.2)));
            literals.retain(|it| !measure.has_only_logins(&it.0.variable.value));
            let subscription = Subscription::to(&groups[index], self.installed);
            let objects = found.chunk_by(|a, b| a.0 == b.0 && a.1.is_in_object_of(b.1));
            for keys in objects.flat_map(|keys| keys.chunks(MAX_TARGETS)) {
                copies.extend(self.judge_object(keys, &measure, &subscription).await);
            }
            copies.extend(literals.into_iter().filter_map(|literal| {
                let text = &literal.0.variable.value;
                let answer = measure.guide.and_then(Audited::answer);
                let span = Span::find(Format::ClusterFile, text, &measure.footprint, answer).ok();
                let copy = applications::of_literal(literal, span.as_ref(), answer, self.sites);
                measure.ours_in(text).first().map(|_| measure.compared(copy, text))
            }));
        }
        copies
    }

    /// By the controller's rule, as if a ConnectionSync beside the object listed its keys.
    async fn judge_object(
        &self,
        keys: &[Found<'_>],
        measure: &Measure<'_>,
        subscription: &Subscription<'_>,
    ) -> Vec<FoundCopy> {
        let (context, object, _) = keys[0];
        let mut subject = measure.subject(context, &object.namespace);
        for &(_, place, read) in keys {
            subject.list(place.clone(), Format::ClusterFile, read.clone());
        }
        let audited = self.auditor.audit_by(measure.guide, subject).await;
        let copies = applications::of_targets(&audited, self.inventory, subscription, self.sites);
        let mut copies: Vec<_> = copies
            .into_iter()
            .zip(keys)
            .map(|(it, key)| measure.compared(it, text_of(key.2)))
            .collect();
        if let Some(last) = copies.iter_mut().rfind(|copy| copy.state == TargetState::Stale) {
            last.commands = commands::mend(&audited.suggested, &self.sites.kubectl(context));
        }
        copies
    }
}

impl<'a> Measure<'a> {
    fn of(group: &'a [Audited]) -> Self {
        let guide = group.iter().find(|it| it.answer().is_some());
        let mut footprint = Footprint::default();
        let mut held = Vec::new();
        for hall in group {
            // With an answer, only a description that has led to the database is its own.
            match guide {
                Some(_) => {
                    hall.status.descriptions.iter().for_each(|it| footprint.add_description(it));
                }
                None => {
                    hall.subject.description().iter().for_each(|it| footprint.add_description(it));
                }
            }
            held.extend(hall.subject.copies().flat_map(|(_, _, text)| values_in(text)));
        }
        held.dedup();
        Self { guide: guide.filter(|_| grouping::is_unanimous(group)), footprint, held }
    }

    fn subject(&self, context: Option<&str>, namespace: &str) -> Subject {
        let source = SourceSpec { foundation_db: Some(FoundationDbSpec::default()), etcd: None };
        let mut subject = Subject::new(context, namespace, "", source);
        let answer = self.guide.and_then(Audited::answer);
        subject.sync.status = Some(ConnectionSyncStatus {
            identity: answer
                .map(|it| &it.identity)
                .or(self.footprint.descriptions.first())
                .cloned(),
            connection_string: answer.map(|answer| answer.string.text.to_string()),
            descriptions: self.footprint.descriptions.clone(),
            ..ConnectionSyncStatus::default()
        });
        subject
    }

    fn has_only_logins(&self, text: &str) -> bool {
        let live = self.guide.and_then(Audited::answer).map(|answer| &answer.string.value);
        Format::ClusterFile.parse(text).is_err()
            && !values_in(text).iter().any(|it| it.is_plainly_a_string(live.or(self.held.first())))
    }

    fn ours_in(&self, text: &str) -> Vec<Value> {
        let mut ours = values_in(text);
        ours.retain(|value| self.footprint.owns(Format::ClusterFile, value, None));
        ours
    }

    /// Adds what a controller has no need to say of a copy that holds `text`.
    fn compared(&self, mut copy: FoundCopy, text: &str) -> FoundCopy {
        let ours = self.ours_in(text);
        // Of a string that is wrapped, only the beginning is read.
        let is_current = |it: &Value, answer: &Value| {
            it == answer
                || (copy.generation_id.is_none()
                    && it.generation == answer.generation
                    && it.members.is_subset(&answer.members))
        };
        match self.guide.and_then(Audited::answer).map(|answer| &answer.string.value) {
            // No controller could keep a file that has the string twice or wrapped, but it is not stale.
            Some(answer) if !ours.is_empty() && ours.iter().all(|it| is_current(it, answer)) => {
                (copy.state, copy.message) = (TargetState::InSync, None);
            }
            None if ours
                .iter()
                .any(|value| self.held.iter().any(|held| !is_current(value, held))) =>
            {
                copy.message = Some("it differs from a hall's copy".to_owned());
                copy.differs = true;
            }
            _ => {}
        }
        copy
    }
}
