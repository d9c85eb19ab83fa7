//! Which halls are one database: by label, else by cluster ID, else by description.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::Audited;
use crate::{api::name_of, value::Answer};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Label(String),
    Answered(String),
    Description(String),
    Alone(usize),
}

/// FoundationDB 7.1 has no ID, and two such databases may share a description, but never a string.
fn fingerprint(answer: &Answer) -> &str {
    if answer.description() == Some(&answer.identity) {
        &answer.string.text
    } else {
        &answer.identity
    }
}

/// What each hall's label or its database says.
fn certain_keys(halls: &[Audited]) -> Vec<Option<Key>> {
    // Backwards, so that the first label of a database is the one that stays.
    let labels: BTreeMap<_, _> = (halls.iter().rev())
        .filter_map(|hall| Some((fingerprint(hall.answer()?), hall.subject.label()?)))
        .collect();
    let key = |hall: &Audited| {
        let ours = hall.answer().map(fingerprint);
        match hall.subject.label().or_else(|| labels.get(ours?).copied()) {
            Some(label) => Some(Key::Label(label.to_owned())),
            None => Some(Key::Answered(ours?.to_owned())),
        }
    };
    halls.iter().map(key).collect()
}

fn keys(halls: &[Audited]) -> Vec<Key> {
    let certain = certain_keys(halls);
    let descriptions: Vec<_> = halls.iter().map(|hall| hall.subject.description()).collect();
    // Beside the hall, and then anywhere.
    let surroundings = |index: usize| {
        [Some(halls[index].subject.home()), None].map(|at| (&descriptions[index], at))
    };
    let mut namesakes = BTreeMap::<_, BTreeSet<&Key>>::new();
    for (index, key) in certain.iter().enumerate() {
        for around in surroundings(index) {
            namesakes.entry(around).or_default().extend(key);
        }
    }
    let guess = |index: usize| {
        let Some(description) = &descriptions[index] else { return Key::Alone(index) };
        let only_namesake = |around| namesakes.get(&around).filter(|keys| keys.len() == 1)?.first();
        let namesake = surroundings(index).into_iter().find_map(only_namesake);
        namesake.map_or_else(|| Key::Description(description.clone()), |&key| key.clone())
    };
    (0..halls.len()).map(|index| certain[index].clone().unwrap_or_else(|| guess(index))).collect()
}

pub fn group(halls: Vec<Audited>) -> Vec<Vec<Audited>> {
    let mut groups = BTreeMap::<Key, Vec<Audited>>::new();
    for (key, hall) in keys(&halls).into_iter().zip(halls) {
        groups.entry(key).or_default().push(hall);
    }
    groups.into_values().collect()
}

pub fn name(group: &[Audited]) -> String {
    let halls = || group.iter();
    let label = halls().find_map(|hall| hall.subject.label());
    label
        .or_else(|| halls().find_map(|hall| hall.answer()?.description()))
        .map(Into::into)
        .or_else(|| halls().find_map(|hall| hall.subject.description()))
        .or_else(|| halls().map(|hall| name_of(&hall.subject.sync).to_owned()).next())
        .unwrap_or_default()
}

/// Whether the halls that have an answer all have the same.
pub fn is_unanimous(group: &[Audited]) -> bool {
    let mut answers =
        group.iter().filter_map(Audited::answer).map(|a| (&a.identity, &a.string.text));
    answers.next().is_none_or(|first| answers.all(|other| other == first))
}

/// The hall through which `stranded` may ask the database. A description alone is not enough: a
/// staging database that is down would be told to take production's string.
pub fn guide<'a>(stranded: &Audited, group: &'a [Audited]) -> Option<&'a Audited> {
    let is_kin = |other: &&Audited| {
        stranded.subject.label().is_some() || other.subject.home() == stranded.subject.home()
    };
    let mut answered = group.iter().filter(|other| other.answer().is_some());
    answered.find(is_kin).filter(|_| stranded.answer().is_none() && is_unanimous(group))
}
