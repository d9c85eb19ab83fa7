//! An index of the audited databases that a text might belong to, so that no copy need be judged
//! against every database. The judge still decides whose the copy is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::grouping::AuditedDatabase;
use crate::{
    model::Home,
    value::{Evidence, mentions},
};

/// The most databases that one clue may yield for one description. Only a text with no known ID or
/// coordinator can have so many. It is Foreign to them all, and is listed under the first ones.
const MAX_CANDIDATES: usize = 16;

#[derive(PartialEq, Eq, Hash)]
enum OwnerClue<'a> {
    /// A generation ID or a coordinator.
    Known(String),
    /// The Kubernetes cluster and namespace of one of its halls.
    Home(Home<'a>),
    /// Every database has this one.
    DescriptionOnly,
}

/// The indices of the databases that have each description and clue.
pub struct Attribution<'a>(HashMap<(&'a str, OwnerClue<'a>), BTreeSet<usize>>);

/// Each `description:ID` in `text` that may begin a connection string, even one that is cut short.
fn heads(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices(':').filter_map(|(at, _)| {
        // A Java properties file writes a colon as `\:`.
        let (before, after) = (text[..at].trim_end_matches('\\'), &text[at + 1..]);
        let earlier = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        // The `n` of an escaped line break is no part of the description.
        let description = before.get(earlier.len() + usize::from(earlier.ends_with('\\'))..)?;
        let rest = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        let id = &after[..after.len() - rest.len()];
        let is_a_port = id.bytes().all(|byte| byte.is_ascii_digit());
        let is_a_head = rest.starts_with('@') || (!is_a_port && rest.trim_start().is_empty());
        (is_a_head && !description.is_empty()).then_some((description, id))
    })
}

/// Whether a key's value is worth keeping until the databases have answered.
pub fn may_hold_a_string(key: Option<&str>, text: &str) -> bool {
    key.is_some() && heads(text).next().is_some()
}

impl<'a> Attribution<'a> {
    pub fn new(databases: impl Iterator<Item = (&'a AuditedDatabase, &'a Evidence)>) -> Self {
        let mut index = HashMap::<_, BTreeSet<_>>::new();
        for (position, (database, evidence)) in databases.enumerate() {
            for description in &evidence.descriptions {
                let known =
                    evidence.ids.iter().chain(&evidence.addresses).cloned().map(OwnerClue::Known);
                let homes =
                    database.halls.iter().map(|hall| OwnerClue::Home(hall.found_hall.home()));
                for clue in known.chain(homes).chain([OwnerClue::DescriptionOnly]) {
                    index.entry((&**description, clue)).or_default().insert(position);
                }
            }
        }
        Self(index)
    }

    /// For each description in `text`, which was found at `home`, the databases that it may mean.
    pub fn candidates(&self, text: &'a str, home: Home<'a>) -> Vec<BTreeSet<usize>> {
        let mut clues = BTreeMap::<&str, BTreeSet<String>>::new();
        for (description, id) in heads(text) {
            if self.0.contains_key(&(description, OwnerClue::DescriptionOnly)) {
                clues.entry(description).or_default().insert(id.to_owned());
            }
        }
        let coordinators: BTreeSet<_> = mentions(text).flat_map(|value| value.members).collect();
        let of_description = |(description, ids): (&'a str, BTreeSet<String>)| {
            let having = |clue| {
                self.0.get(&(description, clue)).into_iter().flatten().copied().take(MAX_CANDIDATES)
            };
            let known = ids.union(&coordinators).cloned().map(OwnerClue::Known).flat_map(having);
            let surest_first: [BTreeSet<_>; 3] = [
                known.collect(),
                having(OwnerClue::Home(home)).collect(),
                having(OwnerClue::DescriptionOnly).collect(),
            ];
            surest_first.into_iter().find(|found| !found.is_empty())
        };
        clues.into_iter().filter_map(of_description).collect()
    }
}
