//! Grouping the audited halls by database.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::Audited;
use crate::{
    model::{Origin, Way, group_halls},
    value::{Answer, Evidence},
};

/// The halls of one database.
pub struct AuditedDatabase {
    pub halls: Vec<Audited>,
    /// For each hall, whether it was put in this group by its name alone.
    pub presumed: Vec<bool>,
    /// How many databases that answered have the same database label, including this one.
    pub namesakes: usize,
    /// Another database with that label has a hall in one of this database's namespaces.
    pub is_split: bool,
}

pub fn group(halls: Vec<Audited>) -> Vec<AuditedDatabase> {
    let descriptions: Vec<_> = halls.iter().map(|hall| hall.found_hall.description()).collect();
    let identities = halls.iter().zip(&descriptions).map(|(hall, it)| hall.identity(it.as_deref()));
    let found = group_halls(&identities.collect::<Vec<_>>());

    // The databases that have answered under each label, anywhere and in each namespace.
    let labels = |hall: usize| {
        let found_hall = &halls[hall].found_hall;
        let label = found_hall.label().filter(|_| halls[hall].answer().is_some())?;
        Some([(label, None), (label, Some(found_hall.home()))])
    };
    let mut labelled = BTreeMap::<_, BTreeSet<usize>>::new();
    for (database, group) in found.iter().enumerate() {
        for key in group.halls.iter().copied().filter_map(labels).flatten() {
            labelled.entry(key).or_default().insert(database);
        }
    }
    let most = |halls: &[usize], scope: usize| {
        let keys = halls.iter().copied().filter_map(labels);
        keys.filter_map(|keys| Some(labelled.get(&keys[scope])?.len())).max().unwrap_or(1)
    };
    let counts: Vec<_> =
        found.iter().map(|it| [0, 1].map(|scope| most(&it.halls, scope))).collect();

    let mut halls: Vec<_> = halls.into_iter().map(Some).collect();
    let groups = found.into_iter().zip(counts).map(|(group, [anywhere, beside])| AuditedDatabase {
        presumed: group.halls.iter().map(|it| group.presumed.binary_search(it).is_ok()).collect(),
        halls: group.halls.iter().filter_map(|&hall| halls[hall].take()).collect(),
        namesakes: anywhere,
        is_split: beside > 1,
    });
    groups.collect()
}

impl AuditedDatabase {
    pub fn of(halls: Vec<Audited>) -> Self {
        Self { presumed: vec![false; halls.len()], halls, namesakes: 1, is_split: false }
    }

    pub fn name(&self) -> String {
        let halls = || self.halls.iter();
        let label = halls().find_map(|hall| hall.found_hall.label());
        label
            .or_else(|| halls().find_map(|hall| hall.answer()?.description()))
            .map(Into::into)
            .or_else(|| halls().find_map(|hall| hall.found_hall.description()))
            .or_else(|| halls().map(|hall| hall.found_hall.name().to_owned()).next())
            .unwrap_or_default()
    }

    pub fn answered(&self) -> impl Iterator<Item = (&Audited, &Answer)> {
        self.halls.iter().filter_map(|hall| Some((hall, hall.answer()?)))
    }

    /// Whether the halls that have an answer all have the same.
    pub fn is_unanimous(&self) -> bool {
        let mut answers = self.answered().map(|(_, it)| (&it.identity, &it.string.text));
        answers.next().is_none_or(|first| answers.all(|other| other == first))
    }

    /// A hall and the answer that copies should be mended to. `None` if no hall has an answer, or
    /// if a person must choose between answers or databases.
    pub fn spokesman(&self) -> Option<(&Audited, &Answer)> {
        self.answered().next().filter(|_| self.is_unanimous() && !self.is_split)
    }

    /// The halls' evidence, merged. If any hall has an answer, those without one are left out.
    pub fn evidence(&self) -> Evidence {
        let has_answer = self.answered().next().is_some();
        let witnesses = self.halls.iter().filter(|hall| hall.answer().is_some() == has_answer);
        let mut all = Evidence::default();
        for Audited { evidence, .. } in witnesses {
            all.descriptions.extend_from_slice(&evidence.descriptions);
            all.ids.extend_from_slice(&evidence.ids);
            all.addresses.extend_from_slice(&evidence.addresses);
        }
        for list in [&mut all.descriptions, &mut all.ids, &mut all.addresses] {
            list.sort_unstable();
            list.dedup();
        }
        all
    }

    /// Another hall's string, with which a hall that had no answer may ask again. A name alone is
    /// not enough: a staging database that is down would be told to take production's string. So
    /// across namespaces the halls must share a label, and the user must have named the namespaces.
    pub fn guide(&self, hall: usize, are_namespaces_named: bool) -> Option<Way> {
        let stranded = Some(&self.halls[hall]).filter(|it| it.answer().is_none())?;
        let (Audited { found_hall, .. }, answer) = self.spokesman()?;
        let label = stranded.found_hall.label().filter(|_| are_namespaces_named);
        let shares_label =
            label.is_some() && self.answered().any(|it| it.0.found_hall.label() == label);
        let object = format!("{}/{}", found_hall.namespace, found_hall.name());
        let origin = Origin::Hall { hall: found_hall.hall.clone(), object, is_neighbour: true };
        (!self.presumed[hall] || shares_label)
            .then(|| Way { origin, text: answer.string.text.clone() })
    }
}
