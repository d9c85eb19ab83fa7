//! What each entry of an etcd list is to the cluster, and what the list must therefore gain and lose.

use std::collections::BTreeSet;

use crate::value::{
    answer::{Answer, MemberUrls},
    endpoint::Endpoint,
    evidence::Evidence,
    format::Format,
    parsed::Value,
    scan::Address,
};

/// One cluster's addresses in one format: client URLs, or peer URLs.
pub struct Members<'a> {
    format: Format,
    /// The members that a list must have. There are none while the database does not answer.
    published: Vec<&'a MemberUrls>,
    /// The URLs of every member there has been.
    known: Vec<Endpoint>,
    /// The URLs that several members advertise beside their own.
    shared: Vec<Endpoint>,
    given: &'a [Endpoint],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryRole<'a> {
    /// It stands for this URL of a published member.
    Member(&'a Endpoint),
    /// It stands for this URL of a member that has gone, or that is not published.
    Former(&'a Endpoint),
    /// A Service or a load balancer, which never goes stale.
    FrontDoor,
    Unknown,
}

impl<'a> EntryRole<'a> {
    pub fn members_url(self) -> Option<&'a Endpoint> {
        match self {
            Self::Member(url) | Self::Former(url) => Some(url),
            Self::FrontDoor | Self::Unknown => None,
        }
    }
}

/// What one list must become.
#[derive(Default)]
pub struct ListChange {
    /// The new text of each entry, or `None` for one that goes.
    pub entries: Vec<Option<String>>,
    pub added: Vec<String>,
    pub missing: Vec<String>,
    pub extra: Vec<String>,
    /// The entries that were never a member's, and stay.
    pub unknown: Vec<String>,
}

impl<'a> Members<'a> {
    pub fn new(format: Format, evidence: &'a Evidence, answer: Option<&'a Answer>) -> Self {
        let parsed = |url: &String| url.parse().ok();
        let members = answer.into_iter().flat_map(|answer| &answer.members);
        let (known, shared, given) = if format == Format::InitialCluster {
            (&evidence.peer_urls, None, &[][..])
        } else {
            (&evidence.addresses, answer, &evidence.given_endpoints[..])
        };
        Self {
            format,
            published: members.filter(|member| member.is_published).collect(),
            known: known.iter().filter_map(parsed).collect(),
            shared: shared.iter().flat_map(|it| &it.shared).filter_map(parsed).collect(),
            given,
        }
    }

    fn urls(&self, member: &'a MemberUrls) -> &'a [Endpoint] {
        if self.format == Format::InitialCluster { &member.peer_urls } else { &member.client_urls }
    }

    fn owner(&self, url: &Endpoint) -> Option<&'a MemberUrls> {
        self.published.iter().copied().find(|member| self.urls(member).contains(url))
    }

    /// An exact match goes before a match by a shorter or longer name.
    pub fn role(&self, Address { endpoint, name, .. }: &Address<'_>) -> EntryRole<'_> {
        let present = || self.published.iter().flat_map(|member| self.urls(member));
        let is_exact = |url: &&Endpoint| (&url.host, url.port) == (&endpoint.host, endpoint.port);
        let is_alias = |url: &&Endpoint| endpoint.is_another_name_for(url);
        // A name that would fit two members names neither.
        let mut aliased = present().chain(&self.known).filter(is_alias);
        let alias = aliased.next().filter(|first| aliased.all(|other| other.host == first.host));
        // In an initial cluster, a member's name and host still stand for it after its port changed.
        let moved = self.published.iter().filter(|member| *name == Some(&member.name));
        let mut moved = moved.flat_map(|it| self.urls(it)).filter(|url| url.host == endpoint.host);

        if let Some(url) = present().filter(is_exact).min_by_key(|url| *url != endpoint) {
            EntryRole::Member(url)
        } else if self.shared.iter().any(|url| is_exact(&url)) {
            EntryRole::FrontDoor
        } else if let Some(url) = self.known.iter().find(is_exact) {
            EntryRole::Former(url)
        } else if let Some(url) = alias {
            if self.owner(url).is_some() { EntryRole::Member(url) } else { EntryRole::Former(url) }
        } else if self.shared.iter().chain(self.given).any(|it| is_exact(&it) || is_alias(&it)) {
            EntryRole::FrontDoor
        } else {
            moved.next().map_or(EntryRole::Unknown, EntryRole::Former)
        }
    }

    pub fn has_port(&self, port: u16) -> bool {
        let usual = if self.format == Format::InitialCluster { 2380 } else { 2379 };
        port == usual || self.known.iter().any(|url| url.port == port)
    }

    pub fn has_host(&self, host: &str) -> bool {
        self.known.iter().any(|url| url.host == host)
    }

    /// Whether an unknown entry could be a member that went before hallsync saw it. Where all the
    /// members use one port, an address elsewhere on another port is something else.
    fn may_have_been_a_member(&self, Endpoint { host, port, .. }: &Endpoint) -> bool {
        let has_one_port = self.known.windows(2).all(|pair| pair[0].port == pair[1].port);
        self.has_port(*port) || self.has_host(host) || !has_one_port
    }

    /// The entries in the answer's own terms, so that they can be compared with an earlier answer.
    pub fn value(&self, entries: &[Address<'_>]) -> Value {
        let mut members: BTreeSet<_> = self.shared.iter().map(Endpoint::to_string).collect();
        for entry in entries {
            let named = |url: &Endpoint| spell(entry.name, &url.to_string());
            match self.role(entry) {
                EntryRole::Member(url) => {
                    members.extend(self.owner(url).iter().flat_map(|it| self.urls(it)).map(named));
                }
                EntryRole::Former(url) => drop(members.insert(named(url))),
                EntryRole::Unknown => drop(members.insert(named(&entry.endpoint))),
                EntryRole::FrontDoor => {}
            }
        }
        Value { members, ..Value::default() }
    }

    /// A former member goes and a missing one comes, in the same place if possible. An unknown
    /// address gives way only to a missing member, unless the list names no member at all.
    pub fn change(&self, text: &str, entries: &[Address<'_>]) -> ListChange {
        let roles: Vec<_> = entries.iter().map(|entry| self.role(entry)).collect();
        let is_listed = |member: &&&MemberUrls| {
            self.urls(member).iter().any(|url| roles.contains(&EntryRole::Member(url)))
        };
        let mut missing: Vec<_> = self.published.iter().filter(|it| !is_listed(it)).collect();
        missing.sort_by_key(|member| self.urls(member));
        let models = self.models(entries, &roles);
        let mut change = ListChange::default();
        let mut added = Vec::new();
        for member in missing {
            for (url, entry) in self.new_entries(member, &models) {
                let name = (self.format == Format::InitialCluster).then_some(&*member.name);
                if !added.contains(&spell(name, &entry)) {
                    added.push(spell(name, &entry));
                    change.missing.push(spell(name, &url.to_string()));
                }
            }
        }

        let is_all_new = roles.iter().all(|role| role.members_url().is_none());
        let former = roles.iter().filter(|role| matches!(role, EntryRole::Former(_))).count();
        let mut spare = added.len().saturating_sub(former);
        let mut added = added.into_iter();
        for (entry, role) in entries.iter().zip(&roles) {
            let (old, shown) = (&text[entry.range.clone()], entry.to_string());
            let gives_way = spare > 0 && self.may_have_been_a_member(&entry.endpoint);
            change.entries.push(match *role {
                EntryRole::Member(url) => {
                    Some(self.corrected(entry, url).map_or(old.into(), |right| {
                        change.missing.push(right.clone());
                        change.extra.push(shown);
                        right
                    }))
                }
                EntryRole::FrontDoor => Some(old.into()),
                EntryRole::Unknown if !is_all_new && !gives_way => {
                    change.unknown.push(shown);
                    Some(old.into())
                }
                EntryRole::Unknown | EntryRole::Former(_) => {
                    spare = spare.saturating_sub((*role == EntryRole::Unknown).into());
                    change.extra.push(shown);
                    added.next()
                }
            });
        }
        change.added = added.collect();
        change
    }

    /// A member's entry with the right scheme and name, if it has the wrong ones.
    fn corrected(&self, entry: &Address<'_>, url: &Endpoint) -> Option<String> {
        let name = entry.name.and(self.owner(url)).map(|member| &*member.name);
        let has_wrong_scheme =
            entry.endpoint.uses_tls().is_some_and(|it| Some(it) != url.uses_tls());
        (has_wrong_scheme || name != entry.name)
            .then(|| spell(name, &url.at_host(&entry.endpoint.host).to_string()))
    }

    /// The entries that a new member's are modelled on, each with the URL that it stands for:
    /// all those of one listed member, since a list may have two for each.
    fn models<'e>(
        &self,
        entries: &'e [Address<'_>],
        roles: &[EntryRole<'e>],
    ) -> Vec<[&'e Endpoint; 2]> {
        let owner = |role: &EntryRole<'_>| {
            if let EntryRole::Member(url) = role { self.owner(url) } else { None }
        };
        let first = roles.iter().find_map(owner);
        let all = entries.iter().zip(roles).filter(|(_, role)| owner(role) == first);
        let mut all: Vec<_> = all.collect();
        if first.is_none() {
            all.sort_by_key(|(_, role)| {
                (role.members_url().is_none(), **role == EntryRole::FrontDoor)
            });
            all.truncate(1);
        }
        let model = |(entry, role): (&'e Address<'_>, &EntryRole<'e>)| {
            [&entry.endpoint, role.members_url().unwrap_or(&entry.endpoint)]
        };
        all.into_iter().map(model).collect()
    }

    /// Each URL of `member` that the list needs, and its spelling there.
    fn new_entries(
        &self,
        member: &'a MemberUrls,
        models: &[[&Endpoint; 2]],
    ) -> Vec<(&'a Endpoint, String)> {
        let urls = self.urls(member);
        // etcd refuses to start unless an initial cluster has all of a member's peer URLs.
        if self.format == Format::InitialCluster && urls.len() > 1 {
            return urls.iter().map(|url| (url, url.to_string())).collect();
        }
        let entry = |&[written, advertised]: &[&Endpoint; 2]| {
            let place = self
                .owner(advertised)
                .and_then(|it| self.urls(it).iter().position(|it| it == advertised));
            let (_, url) =
                urls.iter().enumerate().rev().max_by_key(|&(index, url)| {
                    (url.likeness_to(advertised), Some(index) == place)
                })?;
            let renamed = url.renamed_like(written, advertised);
            let has_scheme = written.uses_tls().is_some();
            Some((url, if has_scheme { renamed.to_string() } else { renamed.authority() }))
        };
        models.iter().filter_map(entry).collect()
    }

    pub fn has_answer(&self) -> bool {
        !self.published.is_empty()
    }
}

fn spell(name: Option<&str>, url: &str) -> String {
    name.map_or_else(|| url.to_owned(), |name| format!("{name}={url}"))
}
