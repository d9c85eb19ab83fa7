//! Databases that share a name, and the flags that choose one of them.

use std::collections::BTreeSet;

use crate::{
    api::{ConnectionSync, name_of, namespace_of},
    model::{HallGroup, HallIdentity, Home, Pin, group_halls},
    support::text::{printable, shell_word, some_of},
};

/// The ConnectionSyncs with the same `spec.database`, each with the context that it was found in.
pub struct Namesakes<'a> {
    syncs: Vec<(Option<&'a str>, &'a ConnectionSync)>,
    pub groups: Vec<HallGroup>,
}

/// `namespace/name`, as in the flag `--object` and the column CONNECTIONSYNC.
pub fn object_of(sync: &ConnectionSync) -> String {
    format!("{}/{}", namespace_of(sync), name_of(sync))
}

impl<'a> Namesakes<'a> {
    pub fn new(syncs: Vec<(Option<&'a str>, &'a ConnectionSync)>) -> Self {
        let halls: Vec<_> = syncs.iter().map(|&(at, sync)| HallIdentity::of(sync, at)).collect();
        Self { groups: group_halls(&halls), syncs }
    }

    /// Moves the halls that were grouped by name alone into groups of their own, one per namespace.
    pub fn presume_nothing(&mut self) {
        for HallGroup { mut halls, mut presumed } in std::mem::take(&mut self.groups) {
            halls.retain(|hall| !presumed.contains(hall));
            presumed.sort_by_key(|&hall| self.home(hall));
            let apart = presumed.chunk_by(|&a, &b| self.home(a) == self.home(b));
            let all: Vec<_> = [halls].into_iter().chain(apart.map(Vec::from)).collect();
            self.groups.extend(all.into_iter().map(|halls| HallGroup { halls, presumed: vec![] }));
        }
    }

    pub fn members(
        &self,
        group: &HallGroup,
    ) -> impl Iterator<Item = (Option<&'a str>, &'a ConnectionSync)> {
        group.halls.iter().map(|&hall| self.syncs[hall])
    }

    /// The identity that the group has pinned. `None` while none of its halls has had an answer.
    pub fn identity(&self, group: &HallGroup) -> Option<&'a str> {
        self.members(group).find_map(|(_, sync)| Pin::of(sync.status.as_ref()?)).map(Pin::as_str)
    }

    /// Whether another database of this name has a hall in a namespace where this one has.
    pub fn shares_a_namespace(&self, group: &HallGroup) -> bool {
        let homes: BTreeSet<_> = group.halls.iter().map(|&hall| self.home(hall)).collect();
        let others = self.groups.iter().filter(|it| *it != group && self.identity(it).is_some());
        others.flat_map(|it| &it.halls).any(|&hall| homes.contains(&self.home(hall)))
    }

    /// Describes a group in a list of choices: the flags that select it, its identity and its
    /// halls.
    pub fn describe(&self, group: &HallGroup) -> String {
        let identity = self.identity(group).map(|it| format!("ID {}", printable(it, 100)));
        let identity = identity.unwrap_or_else(|| "no ID pinned yet".to_owned());
        let halls = some_of(self.members(group).map(|(_, sync)| &sync.spec.hall), 8);
        format!("`{}` ({identity}; hall {halls})", self.flags(group))
    }

    fn flags(&self, group: &HallGroup) -> String {
        let (contexts, namespaces): (BTreeSet<_>, BTreeSet<_>) =
            group.halls.iter().map(|&hall| self.home(hall)).unzip();
        let is_in_reach =
            |(at, namespace)| contexts.contains(&at) && namespaces.contains(namespace);
        let mut others = (0..self.syncs.len()).filter(|hall| !group.halls.contains(hall));
        let needs_object = others.any(|hall| is_in_reach(self.home(hall)));
        let object = self.members(group).next().filter(|_| needs_object).map(|it| object_of(it.1));
        let flags = (contexts.iter().flatten().map(|it| ("--context", *it)))
            .chain(namespaces.iter().map(|it| ("-n", *it)))
            .chain(object.as_deref().map(|it| ("--object", it)));
        let flags = flags.map(|(flag, value)| format!("{flag} {}", shell_word(value)));
        flags.collect::<Vec<_>>().join(" ")
    }

    fn home(&self, hall: usize) -> Home<'a> {
        let (context, sync) = self.syncs[hall];
        (context, namespace_of(sync))
    }
}
