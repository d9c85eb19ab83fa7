//! etcd's membership, and which parts of it may be published.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use sha2::{Digest, Sha256};

use super::{
    answer::{Answer, MemberUrls, Spelling},
    endpoint::Endpoint,
    error::quoted,
    format::Format,
    kind::DatabaseKind,
    member_list::is_listable_name,
};
use crate::support::text::{counted, some_of};

/// OpenShift leaves its installer's member out of the member map.
const BOOTSTRAP_MEMBER: &str = "etcd-bootstrap";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub id: u64,
    pub name: String,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
    pub is_learner: bool,
}

impl Member {
    /// A member publishes its name and client URLs when it first runs. The members of a static
    /// bootstrap have names before that, so the name alone proves nothing.
    pub fn has_started(&self) -> bool {
        !self.name.is_empty() && !self.client_urls.is_empty()
    }

    pub fn client_endpoints(&self) -> impl Iterator<Item = Endpoint> {
        dialable(&self.client_urls)
    }

    /// A loopback URL is published only by a member that has no better one.
    fn published_endpoints(&self) -> impl Iterator<Item = Endpoint> {
        let best = self.client_endpoints().map(|url| url.locality()).min();
        self.client_endpoints().filter(move |url| Some(url.locality()) == best)
    }

    pub fn peer_endpoints(&self) -> impl Iterator<Item = Endpoint> {
        dialable(&self.peer_urls)
    }

    /// The URLs that identify this member: not the `shared` ones, and not `localhost`, which is the
    /// same on every machine, unless the member has no better URL.
    fn own_urls(&self, shared: &BTreeSet<Endpoint>, is_published: bool) -> MemberUrls {
        let is_own = |url: &Endpoint| {
            let is_localhost = ["localhost", "127.0.0.1", "::1"].contains(&&*url.host);
            !shared.contains(url)
                && (!is_localhost || self.published_endpoints().any(|it| it == *url))
        };
        MemberUrls {
            id: self.id,
            name: self.name.clone(),
            client_urls: self.client_endpoints().filter(is_own).collect(),
            peer_urls: self.peer_endpoints().collect(),
            is_published,
        }
    }
}

fn dialable(urls: &[String]) -> impl Iterator<Item = Endpoint> {
    urls.iter().filter_map(|url| url.parse().ok()).filter(|url: &Endpoint| !url.is_wildcard())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Publishing {
    /// How many voters must have started before the list is published. `None` waits for every voter
    /// that the cluster was founded with.
    pub min_voters: Option<usize>,
    pub learners: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    pub cluster_id: u64,
    /// In order of ID.
    pub members: Vec<Member>,
}

impl Roster {
    pub fn new(cluster_id: u64, mut members: Vec<Member>) -> Self {
        members.sort_by_key(|member| member.id);
        Self { cluster_id, members }
    }

    pub fn identity(&self) -> String {
        format!("{:x}", self.cluster_id)
    }

    /// Fails when no member has an address that a client could dial.
    pub fn answer(&self, publishing: Publishing) -> Result<Answer, String> {
        let eligible = || self.members.iter().filter(|m| publishing.learners || !m.is_learner);
        let published: Vec<&Member> = eligible().filter(|member| member.has_started()).collect();
        let shared = shared(&published);
        let warnings = self.warnings(&shared);
        let endpoints = published.iter().flat_map(|member| member.published_endpoints());
        let string = spell(Format::Endpoints, endpoints.map(|url| url.to_string()))
            .map_err(|_| format!("no member can be published: {}", some_of(&warnings, 3)))?;
        let members = self.members.iter().map(|member| {
            let is_published =
                published.contains(&member) && member.published_endpoints().next().is_some();
            member.own_urls(&shared, is_published)
        });
        Ok(Answer {
            kind: DatabaseKind::Etcd,
            members: members.collect(),
            identity: self.identity(),
            generation: self.generation(&published),
            string,
            other_formats: vec![
                (Format::InitialCluster, initial_cluster(&published)),
                (Format::MemberMap, member_map(eligible())),
            ],
            shared: shared.iter().map(ToString::to_string).collect(),
            awaiting: self.awaiting(publishing.min_voters),
            warnings,
        })
    }

    /// The generation ID: a hash of the published members. `docs/etcd.md` documents how it is
    /// computed, so that must never change.
    fn generation(&self, published: &[&Member]) -> String {
        let mut text = format!("{:x}\n", self.cluster_id);
        for member in published {
            let peers = sorted_list(member.peer_endpoints().map(|url| url.to_string()));
            let clients = sorted_list(member.client_endpoints().map(|url| url.to_string()));
            let _ = writeln!(text, "{:x} {} {peers} {clients}", member.id, member.name);
        }
        let digest = Sha256::digest(text);
        format!("{:012x}", digest.iter().take(6).fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }

    fn awaiting(&self, min_voters: Option<usize>) -> Option<String> {
        let voters = || self.members.iter().filter(|member| !member.is_learner);
        let started = voters().filter(|member| member.has_started()).count();
        // Founders are named from the start; a member added later has no name until it runs.
        let wanted = min_voters.unwrap_or_else(|| voters().filter(|m| !m.name.is_empty()).count());
        (started < wanted).then(|| {
            let more = counted(wanted - started, "more voter", "more voters");
            format!("waiting for {more}: {started} of {wanted} have started")
        })
    }

    fn warnings(&self, shared: &BTreeSet<Endpoint>) -> Vec<String> {
        let mut warnings = Vec::new();
        for member in &self.members {
            for url in member.client_urls.iter().chain(&member.peer_urls) {
                let why = match url.parse::<Endpoint>() {
                    Ok(endpoint) if endpoint.is_wildcard() => "nobody can dial a wildcard address",
                    Ok(endpoint)
                        if member.client_urls.contains(url)
                            && !member.published_endpoints().any(|it| it == endpoint) =>
                    {
                        "a loopback address leads a client to itself"
                    }
                    Ok(_) => continue,
                    Err(_) => "it is not an http or https URL with a port",
                };
                let (id, url) = (member.id, quoted(url));
                warnings
                    .push(format!("member {id:x} advertises {url}, which is not published: {why}"));
            }
        }
        let names = self.members.iter().filter(|member| !member.name.is_empty());
        let addresses = self.members.iter().flat_map(|member| {
            member
                .published_endpoints()
                .filter(|url| !shared.contains(url))
                .chain(member.peer_endpoints())
                .map(|url| (url.authority(), member.id))
        });
        warnings.extend(duplicates("name", names.map(|member| (member.name.clone(), member.id))));
        warnings.extend(duplicates("address", addresses));
        warnings
    }
}

/// The client URLs that belong to no one member, such as a Service's: several members advertise
/// them, and each of those also has a URL of its own. In a cluster of one, a URL is the member's
/// own if it has the host of a peer URL.
fn shared(members: &[&Member]) -> BTreeSet<Endpoint> {
    if let [alone] = members {
        let is_own = |url: &Endpoint| alone.peer_endpoints().any(|peer| peer.host == url.host);
        let (own, others): (BTreeSet<_>, _) = alone.published_endpoints().partition(is_own);
        return if own.is_empty() { own } else { others };
    }
    let urls: Vec<BTreeSet<_>> =
        members.iter().map(|it| it.published_endpoints().collect()).collect();
    let holders = |url: &Endpoint| urls.iter().filter(|own| own.contains(url)).collect::<Vec<_>>();
    let has_its_own = |own: &&BTreeSet<_>| own.iter().any(|url| holders(url).len() == 1);
    let is_shared =
        |url: &&Endpoint| holders(url).len() > 1 && holders(url).iter().all(has_its_own);
    urls.iter().flatten().filter(is_shared).cloned().collect()
}

/// One sentence for each thing that several member IDs claim.
fn duplicates(
    what: &str,
    claims: impl Iterator<Item = (String, u64)>,
) -> impl Iterator<Item = String> {
    let mut owners = BTreeMap::<String, BTreeSet<u64>>::new();
    for (thing, id) in claims {
        owners.entry(thing).or_default().insert(id);
    }
    owners.into_iter().filter(|(_, ids)| ids.len() > 1).map(move |(thing, ids)| {
        let ids = some_of(ids.iter().map(|id| format!("{id:x}")), 5);
        format!("duplicate {what} {}: members {ids} share it", quoted(&thing))
    })
}

fn initial_cluster(members: &[&Member]) -> Result<Spelling, String> {
    if let Some(clash) = duplicates("name", members.iter().map(|m| (m.name.clone(), m.id))).next() {
        return Err(clash);
    }
    let mut entries = Vec::new();
    for member in members {
        if !is_listable_name(&member.name) {
            return Err(format!("the name {} cannot stand in a list", quoted(&member.name)));
        }
        if member.peer_endpoints().next().is_none() {
            return Err(format!("member {:x} has no peer URL that can be dialled", member.id));
        }
        entries.extend(member.peer_endpoints().map(|url| format!("{}={url}", member.name)));
    }
    spell(Format::InitialCluster, entries.into_iter())
}

/// The member map as OpenShift writes it, which includes members that have not started.
fn member_map<'a>(members: impl Iterator<Item = &'a Member>) -> Result<Spelling, String> {
    let entries = members.filter(|member| member.name != BOOTSTRAP_MEMBER).map(|member| {
        let ip = member.peer_endpoints().next().and_then(|url| url.ip());
        ip.map(|ip| format!("{:x}={ip}", member.id))
            .ok_or_else(|| format!("the first peer URL of member {:x} is not an IP", member.id))
    });
    spell(Format::MemberMap, entries.collect::<Result<Vec<_>, _>>()?.into_iter())
}

fn spell(format: Format, entries: impl Iterator<Item = String>) -> Result<Spelling, String> {
    Spelling::new(format, &sorted_list(entries)).map_err(|error| error.cause.into())
}

fn sorted_list(entries: impl Iterator<Item = String>) -> String {
    entries.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(",")
}
