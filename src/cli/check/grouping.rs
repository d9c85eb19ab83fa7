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

/// What the hall's label or its database says.
fn certain_key(hall: &Audited, all: &[Audited]) -> Option<Key> {
    if let Some(label) = hall.subject.label() {
        return Some(Key::Label(label.to_owned()));
    }
    let ours = fingerprint(hall.answer()?);
    let mut same = all.iter().filter(|other| other.answer().map(fingerprint) == Some(ours));
    Some(match same.find_map(|other| other.subject.label()) {
        Some(label) => Key::Label(label.to_owned()),
        None => Key::Answered(ours.to_owned()),
    })
}

fn keys(halls: &[Audited]) -> Vec<Key> {
    let certain: Vec<_> = halls.iter().map(|hall| certain_key(hall, halls)).collect();
    let descriptions: Vec<_> = halls.iter().map(|hall| hall.subject.description()).collect();
    let guess = |index: usize| {
        let Some(description) = &descriptions[index] else { return Key::Alone(index) };
        let only_namesake = |must_be_beside: bool| {
            let namesakes = (0..halls.len()).filter(|&other| {
                descriptions[other] == descriptions[index]
                    && (!must_be_beside || halls[other].subject.is_beside(&halls[index].subject))
            });
            let mut keys: BTreeSet<_> =
                namesakes.filter_map(|other| certain[other].clone()).collect();
            keys.pop_first().filter(|_| keys.is_empty())
        };
        let namesake = only_namesake(true).or_else(|| only_namesake(false));
        namesake.unwrap_or_else(|| Key::Description(description.clone()))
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
        stranded.subject.label().is_some() || other.subject.is_beside(&stranded.subject)
    };
    let mut answered = group.iter().filter(|other| other.answer().is_some());
    answered.find(is_kin).filter(|_| stranded.answer().is_none() && is_unanimous(group))
}
