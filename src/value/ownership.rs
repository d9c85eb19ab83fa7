//! Whether a value is plainly a copy of one database's string. A key may have been mistyped.

use std::collections::BTreeSet;

use super::{
    answer::Answer, endpoint::Endpoint, format::Format, login::is_another_services, parsed::Value,
};

const MAX_DESCRIPTIONS: usize = 8;
const MAX_FORMER_ENDPOINTS: usize = 32;
const ETCD_PORTS: [u16; 2] = [2379, 2380];
/// A member ID is 64 random bits, unpadded, and a word such as `cafe` is none.
const SHORTEST_MEMBER_ID: usize = 12;

/// What a database has been known by, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub descriptions: Vec<String>,
    pub former_endpoints: Vec<String>,
}

impl Footprint {
    pub fn add_description(&mut self, description: &str) {
        add(&mut self.descriptions, description, MAX_DESCRIPTIONS);
    }

    /// Notes the endpoints of the list `before` that `answer` no longer has.
    pub fn add_former_endpoints(&mut self, before: &str, answer: &Answer) {
        let Ok(before) = Format::Endpoints.parse(before) else { return };
        for endpoint in answer.string.value.lacking(&before.value) {
            add(&mut self.former_endpoints, endpoint, MAX_FORMER_ENDPOINTS);
        }
    }

    /// A FoundationDB string names its database. An etcd list does not, so it must resemble the
    /// present members, which `answer` gives, or earlier ones.
    pub fn owns(&self, format: Format, value: &Value, answer: Option<&Answer>) -> bool {
        if let Some(description) = &value.description {
            return self.descriptions.contains(description);
        }
        let present = answer.into_iter().flat_map(|answer| {
            let lists = answer.other_formats.iter().filter_map(|(_, list)| list.as_ref().ok());
            lists.chain([&answer.string]).flat_map(|list| &list.value.members)
        });
        let known: Vec<Entry<'_>> =
            present.chain(&self.former_endpoints).map(|it| Entry::of(it)).collect();
        let hosts: BTreeSet<_> = known.iter().map(|entry| &entry.host).collect();
        let ports: BTreeSet<_> = known.iter().filter_map(|it| it.port).chain(ETCD_PORTS).collect();
        let entries = || value.members.iter().map(|it| Entry::of(it));
        if format == Format::MemberMap {
            // A repair deletes keys, so every one must be a member's: by ID, or else by node name.
            let is_id = |entry: &Entry<'_>| {
                entry.name.len() >= SHORTEST_MEMBER_ID
                    && u64::from_str_radix(entry.name, 16).is_ok()
            };
            return entries().all(|entry| is_id(&entry))
                || entries().all(|entry| !is_id(&entry) && hosts.contains(&entry.host));
        }
        entries().any(|entry| {
            entry.port.is_some_and(|port| ports.contains(&port))
                || known.iter().any(|member| member.is_named_like(&entry))
                // A member's node may run a cache or an exporter too.
                || (hosts.contains(&entry.host) && !entry.port.is_some_and(is_another_services))
        })
    }
}

fn add(known: &mut Vec<String>, item: &str, limit: usize) {
    if !known.iter().any(|known| known == item) {
        known.push(item.to_owned());
        known.drain(..known.len().saturating_sub(limit));
    }
}

/// One entry of any etcd list: `URL`, `name=URL` or `name=IP`.
struct Entry<'a> {
    name: &'a str,
    host: String,
    port: Option<u16>,
}

impl<'a> Entry<'a> {
    fn of(member: &'a str) -> Self {
        let (name, address) = member.split_once('=').unwrap_or(("", member));
        match address.parse::<Endpoint>() {
            Ok(Endpoint { host, port, .. }) => Self { name, host, port: Some(port) },
            Err(_) => Self { name, host: address.to_owned(), port: None },
        }
    }

    fn is_named_like(&self, other: &Self) -> bool {
        !self.name.is_empty() && (self.name, &self.host) == (other.name, &other.host)
    }
}
