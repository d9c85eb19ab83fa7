//! What a database has been known by. It is the only proof that a copy is this database's: a port
//! number, a description or a name is merely a resemblance, which any namesake has too.

use super::{
    answer::Answer, endpoint::Endpoint, format::Format, kind::DatabaseKind, parsed::Value,
};

const MAX_DESCRIPTIONS: usize = 8;
const MAX_IDS: usize = 64;
const MAX_ADDRESSES: usize = 128;

/// Each list is in the order in which its items were first seen, and forgets the oldest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// FoundationDB's descriptions.
    pub descriptions: Vec<String>,
    /// FoundationDB's generation IDs, or etcd's member IDs.
    pub ids: Vec<String>,
    /// FoundationDB's coordinators, or the client URLs of etcd's members.
    pub addresses: Vec<String>,
    /// The peer URLs of etcd's members.
    pub peer_urls: Vec<String>,
    /// The etcd endpoints that the hall's owner gave. One that was never a member's is a front
    /// door, such as a Service or a load balancer.
    pub given_endpoints: Vec<Endpoint>,
}

impl Evidence {
    pub fn add_answer(&mut self, answer: &Answer) {
        match answer.kind {
            DatabaseKind::FoundationDb => self.add_string(&answer.string.value),
            DatabaseKind::Etcd => {
                let members = || answer.members.iter();
                let urls = |urls: &[Endpoint]| urls.iter().map(Endpoint::to_string).collect();
                add(&mut self.ids, members().map(|it| format!("{:x}", it.id)), MAX_IDS, &[]);
                let peers = members().flat_map::<Vec<_>, _>(|it| urls(&it.peer_urls));
                add(&mut self.peer_urls, peers, MAX_ADDRESSES, &[]);
                // A given endpoint is never forgotten, or it would turn into a front door.
                let clients = members().flat_map(|it| urls(&it.client_urls));
                add(&mut self.addresses, clients, MAX_ADDRESSES, &self.given_endpoints);
                self.addresses.retain(|url| !answer.shared.contains(url));
            }
        }
    }

    /// Adds a FoundationDB string that the database has reported, or that has led to it.
    pub fn add_string(&mut self, string: &Value) {
        add(&mut self.descriptions, string.description.clone(), MAX_DESCRIPTIONS, &[]);
        add(&mut self.ids, string.generation.clone(), MAX_IDS, &[]);
        add(&mut self.addresses, string.members.iter().cloned(), MAX_ADDRESSES, &[]);
    }

    /// Like [`Self::add_string`], for a text. Anything but a FoundationDB string is passed over.
    pub fn add_text(&mut self, text: &str) {
        if let Ok(parsed) = Format::ClusterFile.parse(text) {
            self.add_string(&parsed.value);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let lists = [
            (&mut self.descriptions, &other.descriptions, MAX_DESCRIPTIONS),
            (&mut self.ids, &other.ids, MAX_IDS),
            (&mut self.addresses, &other.addresses, MAX_ADDRESSES),
            (&mut self.peer_urls, &other.peer_urls, MAX_ADDRESSES),
        ];
        for (known, more, limit) in lists {
            let newest = more[more.len().saturating_sub(limit / 2)..].iter().cloned();
            add(known, newest, limit, &self.given_endpoints);
        }
    }

    pub fn has_description_of(&self, string: &Value) -> bool {
        string.description.as_ref().is_some_and(|it| self.descriptions.contains(it))
    }

    /// Whether a FoundationDB string has our description, and one of our IDs or coordinators too.
    pub fn vouches_for(&self, string: &Value) -> bool {
        let is_known = |coordinator: &String| {
            let socket = coordinator.trim_end_matches(":tls");
            self.addresses.iter().any(|known| known.trim_end_matches(":tls") == socket)
        };
        self.has_description_of(string)
            && (string.generation.as_ref().is_some_and(|id| self.ids.contains(id))
                || string.members.iter().any(is_known))
    }

    /// The client URLs that no member of the etcd cluster has any more.
    pub fn former_endpoints<'a>(&'a self, answer: &'a Answer) -> impl Iterator<Item = &'a String> {
        let present = || answer.members.iter().flat_map(|member| &member.client_urls);
        self.addresses.iter().filter(move |url| match answer.kind {
            DatabaseKind::FoundationDb => false,
            DatabaseKind::Etcd => !present().any(|present| present.to_string() == **url),
        })
    }
}

/// Takes at most half of `limit` at a time, so that one huge answer cannot push itself out.
fn add(
    known: &mut Vec<String>,
    items: impl IntoIterator<Item = String>,
    limit: usize,
    never_forget: &[Endpoint],
) {
    for item in items.into_iter().take(limit / 2) {
        if !known.contains(&item) {
            known.push(item);
        }
    }
    let mut excess = known.len().saturating_sub(limit);
    known.retain(|item| {
        let is_forgotten =
            excess > 0 && !never_forget.iter().any(|it| item.ends_with(&it.authority()));
        excess -= usize::from(is_forgotten);
        !is_forgotten
    });
}
