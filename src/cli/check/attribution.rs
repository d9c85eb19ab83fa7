//! Which of the audited databases a string that was found belongs to.

use std::collections::{BTreeSet, HashMap};

use super::audit::Audited;
use crate::value::{Format, Value, mentions};

/// What tells apart databases that share a description, the surest first.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    Generation(String),
    Coordinator(String),
    Home(Option<String>, String),
    None,
}

pub enum Owner {
    /// By its place among the groups.
    One(usize),
    Several,
    Nobody,
}

pub struct Attribution {
    /// By description and clue.
    groups: HashMap<(String, Clue), BTreeSet<usize>>,
}

/// Each string in `text`, whichever database it names.
pub fn values_in(text: &str) -> Vec<Value> {
    match Format::ClusterFile.parse(text) {
        Ok(parsed) => vec![parsed.value],
        Err(_) => mentions(text).collect(),
    }
}

fn clues(value: &Value, (context, namespace): (Option<&str>, &str)) -> Vec<(String, Clue)> {
    let generation = value.generation.iter().cloned().map(Clue::Generation);
    let coordinators = value.members.iter().cloned().map(Clue::Coordinator);
    let rest = [Clue::Home(context.map(Into::into), namespace.to_owned()), Clue::None];
    let all = generation.chain(coordinators).chain(rest);
    all.filter_map(|clue| Some((value.description.clone()?, clue))).collect()
}

impl Attribution {
    pub fn new(groups: &[Vec<Audited>]) -> Self {
        let mut by_clue = HashMap::<_, BTreeSet<_>>::new();
        for (index, group) in groups.iter().enumerate() {
            for hall in group {
                for clue in hall.strings().flat_map(|value| clues(&value, hall.subject.home())) {
                    by_clue.entry(clue).or_default().insert(index);
                }
            }
        }
        Self { groups: by_clue }
    }

    /// `home` is the context and namespace that it was found in.
    pub fn owner(&self, value: &Value, home: (Option<&str>, &str)) -> Owner {
        let mut owner = Owner::Nobody;
        for groups in clues(value, home).iter().filter_map(|clue| self.groups.get(clue)) {
            match groups.first() {
                Some(&only) if groups.len() == 1 => return Owner::One(only),
                _ => owner = Owner::Several,
            }
        }
        owner
    }
}
