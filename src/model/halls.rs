//! Which halls are one database. The controller and every command decide that here.
//!
//! The pinned identity decides. A name only finds the candidates for a hall that has pinned
//! nothing, because staging and production often share one.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{ConnectionSync, ConnectionSyncStatus, namespace_of};

/// A Kubernetes cluster, by its context or peer name, and a namespace in it.
pub type Home<'a> = (Option<&'a str>, &'a str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin<'a> {
    ClusterId(&'a str),
    /// FoundationDB 7.1 has no cluster ID, and its description is not unique.
    Description(&'a str),
}

impl<'a> Pin<'a> {
    pub fn of(status: &'a ConnectionSyncStatus) -> Option<Self> {
        let identity = status.identity.as_ref().filter(|it| !it.is_empty())?;
        let is_description =
            status.descriptions.contains(identity) || status.description() == Some(identity);
        Some(if is_description { Self::Description(identity) } else { Self::ClusterId(identity) })
    }

    pub fn as_str(self) -> &'a str {
        let (Self::ClusterId(text) | Self::Description(text)) = self;
        text
    }
}

/// What is known of one hall's database.
#[derive(Default)]
pub struct HallIdentity<'a> {
    /// The database's names. If nothing is pinned, the first is used to find candidates.
    pub names: Vec<&'a str>,
    pub home: Home<'a>,
    pub pin: Option<Pin<'a>>,
    /// The generation IDs that the hall has had from its database. If nothing is pinned, those that
    /// its copies hold.
    pub generations: Vec<&'a str>,
    /// The identity that `spec.identity` tells the hall to accept.
    pub accepted: Option<&'a str>,
    /// The identity of an unexpected database that has answered the hall (`status.otherIdentity`).
    pub offered: Option<&'a str>,
}

impl<'a> HallIdentity<'a> {
    pub fn of(sync: &'a ConnectionSync, cluster: Option<&'a str>) -> Self {
        let status = sync.status.as_ref();
        let pin = status.and_then(Pin::of);
        let generations = status.map(|status| match pin {
            Some(_) => {
                let earlier = status.history.iter().map(|entry| &*entry.generation_id);
                earlier.chain(status.generation_id.as_deref()).collect()
            }
            None => status.targets.iter().filter_map(|row| row.generation_id.as_deref()).collect(),
        });
        Self {
            names: vec![&sync.spec.database],
            home: (cluster, namespace_of(sync)),
            pin,
            generations: generations.unwrap_or_default(),
            accepted: Some(&*sync.spec.identity).filter(|it| !it.is_empty()),
            offered: status.and_then(|status| status.other_identity.as_deref()),
        }
    }

    /// Whether two pinned halls that have seen the same generation belong in one group.
    fn stays_with(&self, other: &Self) -> bool {
        let (Some(Pin::ClusterId(_)), Some(Pin::ClusterId(theirs))) = (self.pin, other.pin) else {
            return true;
        };
        // With different cluster IDs, they stay together only if one may have accepted a rebuilt
        // database before the other. A shared generation alone is not enough: staging may once have
        // been pointed at production by mistake.
        self.home == other.home || [self.accepted, self.offered].contains(&Some(theirs))
    }
}

/// One database's halls, as indices into the slice that was grouped.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct HallGroup {
    pub halls: Vec<usize>,
    /// Those of `halls` that have pinned nothing and are in another namespace, so that only the
    /// name puts them here. They are shown and waited for, but may belong to another database of
    /// that name.
    pub presumed: Vec<usize>,
}

/// Groups halls by database. Every hall is in exactly one group.
pub fn group_halls(halls: &[HallIdentity<'_>]) -> Vec<HallGroup> {
    let databases = join_pinned(halls);
    let mut candidates = BTreeMap::<Clue<'_>, BTreeSet<usize>>::new();
    for (hall, &database) in halls.iter().zip(&databases).filter(|(hall, _)| hall.pin.is_some()) {
        for clue in clues(hall, hall.pin.map(Pin::as_str), &hall.names) {
            candidates.entry(clue).or_default().insert(database);
        }
    }

    let mut groups = BTreeMap::<usize, HallGroup>::new();
    let mut first_undecided = BTreeMap::new();
    // A hall that is known only by its second name goes with the halls that have both.
    let aliases: BTreeMap<_, _> = halls
        .iter()
        .rev()
        .filter_map(|it| Some((it.names.get(1..2)?, it.names.get(..1)?)))
        .collect();
    for (index, hall) in halls.iter().enumerate() {
        let name = hall.names.get(..1).unwrap_or_default();
        let only_candidate = |clue| {
            let found = candidates.get(&clue).filter(|found| found.len() == 1)?;
            Some((*found.first()?, matches!(clue, Clue::Name(_))))
        };
        let (database, is_presumed) = if hall.pin.is_some() {
            (databases[index], false)
        } else if let Some(found) = clues(hall, hall.accepted, name).find_map(only_candidate) {
            found
        } else if name.is_empty() {
            (index, false)
        } else {
            let name = aliases.get(name).filter(|_| hall.names.len() == 1).map_or(name, |it| it);
            let first = *first_undecided.entry(name).or_insert(index);
            (first, halls[first].home != hall.home)
        };
        let group = groups.entry(database).or_default();
        group.halls.push(index);
        group.presumed.extend(is_presumed.then_some(index));
    }
    groups.into_values().collect()
}

/// A fact by which a hall that has pinned nothing can be matched to a database.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Clue<'a> {
    ClusterId(&'a str),
    Generation(&'a str),
    NameAt(&'a str, Home<'a>),
    Name(&'a str),
}

/// A hall's clues, the most reliable first.
fn clues<'a>(
    hall: &'a HallIdentity<'a>,
    identity: Option<&'a str>,
    names: &'a [&'a str],
) -> impl Iterator<Item = Clue<'a>> {
    let id = identity.filter(|_| !matches!(hall.pin, Some(Pin::Description(_))));
    (id.map(Clue::ClusterId).into_iter())
        .chain(hall.generations.iter().map(|it| Clue::Generation(it)))
        .chain(names.iter().map(|name| Clue::NameAt(name, hall.home)))
        .chain(names.iter().map(|name| Clue::Name(name)))
}

/// For each hall, the index of the first hall of its database. An unpinned hall gets its own index.
fn join_pinned(halls: &[HallIdentity<'_>]) -> Vec<usize> {
    fn first_of(links: &[usize], mut hall: usize) -> usize {
        while links[hall] != hall {
            hall = links[hall];
        }
        hall
    }
    let mut links: Vec<usize> = (0..halls.len()).collect();
    let mut join = |one, other| {
        let (one, other) = (first_of(&links, one), first_of(&links, other));
        links[one.max(other)] = one.min(other);
    };
    let mut by_id = BTreeMap::new();
    let mut by_generation = BTreeMap::<&str, BTreeSet<usize>>::new();
    for (index, hall) in halls.iter().enumerate().filter(|(_, hall)| hall.pin.is_some()) {
        if let Some(Pin::ClusterId(id)) = hall.pin {
            join(*by_id.entry(id).or_insert(index), index);
        }
        for generation in &hall.generations {
            let earlier = by_generation.entry(generation).or_default();
            let is_kin =
                |&&other: &&usize| hall.stays_with(&halls[other]) || halls[other].stays_with(hall);
            earlier.iter().filter(is_kin).for_each(|&other| join(other, index));
            earlier.insert(index);
        }
    }
    (0..halls.len()).map(|hall| first_of(&links, hall)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `NAMESPACE PIN WORD...`. The pin `-` is none, and `mydb` a description. A word is a
    /// generation, `+ID` for an accepted identity, or `?ID` for an offered one.
    fn hall(words: &str) -> HallIdentity<'_> {
        let words: Vec<_> = words.split(' ').collect();
        let marked = |mark| words.iter().find_map(|word| word.strip_prefix(mark));
        HallIdentity {
            names: vec!["mydb"],
            home: (None, words[0]),
            pin: match words[1] {
                "-" => None,
                "mydb" => Some(Pin::Description("mydb")),
                id => Some(Pin::ClusterId(id)),
            },
            generations: words.iter().copied().filter(|word| word.starts_with('G')).collect(),
            accepted: marked('+'),
            offered: marked('?'),
        }
    }

    /// In `expected`, `|` separates groups, and `~` marks a presumed hall.
    #[track_caller]
    fn assert_groups(halls: &[&str], expected: &str) {
        let halls: Vec<_> = halls.iter().copied().map(hall).collect();
        let spell = |group: HallGroup| {
            let mark = |it| if group.presumed.contains(it) { "~" } else { "" };
            group.halls.iter().map(|it| format!("{it}{}", mark(it))).collect::<Vec<_>>().join(" ")
        };
        let groups: Vec<_> = group_halls(&halls).into_iter().map(spell).collect();
        assert_eq!(groups.join("|"), expected);
    }

    #[test]
    fn the_cluster_id_decides_whatever_the_namespace() {
        assert_groups(&["a x G1", "b y G2", "c x G3", "a z G4"], "0 2|1|3");
    }

    #[test]
    fn a_pinned_description_needs_a_generation_in_common() {
        assert_groups(&["a mydb G1", "b mydb G1 G2", "c x G2", "d mydb G9"], "0 1 2|3");
    }

    #[test]
    fn halls_stay_together_half_way_through_an_accept() {
        assert_groups(&["a new G1 G2", "b old G1 ?new", "c old G1"], "0 1 2");
        assert_groups(&["a new G1 G2", "b old G1 +new"], "0 1");
        assert_groups(&["a new G1 G2", "a old G1"], "0 1");
    }

    #[test]
    fn a_wrong_seed_a_wrong_accept_or_a_common_past_joins_no_two_databases() {
        assert_groups(&["prod x G1", "staging y G2 ?x"], "0|1");
        assert_groups(&["prod x G1 +y", "staging y G2"], "0|1");
        assert_groups(&["prod x G1", "staging y G1 G2"], "0|1");
    }

    #[test]
    fn a_hall_with_no_pin_goes_by_its_spec_then_its_copies_then_its_namespace() {
        assert_groups(&["a x G1", "b y G2", "a - G1 +y", "a - G2", "a -"], "0 4|1 2 3");
    }

    #[test]
    fn the_name_alone_is_a_presumption_and_never_chooses_between_two() {
        assert_groups(&["a x G1", "b -"], "0 1~");
        assert_groups(&["a mydb G1", "b - +mydb"], "0 1~");
        assert_groups(&["a x G1", "b y G2", "c -"], "0|1|2");
        assert_groups(&["a -", "a -", "b -"], "0 1 2~");
    }
}
