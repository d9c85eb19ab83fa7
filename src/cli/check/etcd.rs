//! The audit of one etcd cluster's lists in ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::{
    applications::{self, Subscription},
    audit::{Audited, Auditor},
    inventory::{Inventory, text_of},
    mending,
    subject::Subject,
    target::Target,
};
use crate::{
    api::{EtcdSpec, SourceSpec},
    cli::{
        overview::{Database, FoundCopy},
        sites::{Remarks, Sites},
        terminal::with_progress,
    },
    source::{Credentials, Observation, etcd::CredentialFlags, foundationdb::ClientFlags},
    value::{Answer, Endpoint, Footprint, Format, Span},
};

#[derive(clap::Args)]
#[group(id = "etcd")]
pub struct Options {
    /// Audit the lists of this etcd cluster in ConfigMaps, in place of FoundationDBClusters
    #[arg(long, value_delimiter = ',', value_name = "URLS")]
    etcd_endpoints: Vec<Endpoint>,

    /// Expect learners in the lists
    #[arg(long, requires = "etcd_endpoints")]
    etcd_include_learners: bool,

    #[command(flatten)]
    credentials: CredentialFlags,
}

impl Options {
    /// `None` unless etcd is to be audited.
    pub fn credentials(&self) -> anyhow::Result<Option<Credentials>> {
        (!self.etcd_endpoints.is_empty()).then(|| self.credentials.load()).transpose()
    }

    fn subject(&self, context: Option<&str>, namespace: &str) -> Subject {
        let etcd = EtcdSpec {
            endpoints: self.etcd_endpoints.iter().map(ToString::to_string).collect(),
            include_learners: self.etcd_include_learners,
            ..EtcdSpec::default()
        };
        Subject::new(context, namespace, "", SourceSpec { etcd: Some(etcd), foundation_db: None })
    }

    /// A hall with no copy.
    fn bare_subject(&self) -> Subject {
        let mut subject = self.subject(None, "");
        "etcd".clone_into(&mut subject.sync.spec.hall);
        subject
    }
}

pub async fn audit(
    options: &Options,
    wanted: &Sites,
    targets: &[Target],
    clients: &ClientFlags,
    credentials: Credentials,
    remarks: &mut Remarks,
) -> Vec<Database> {
    let auditor = Auditor::dialling(credentials, clients, None);
    let sites = wanted.connect(remarks).await;
    // This answer only picks out the copies. They are judged by one that is asked for after them.
    let bare = with_progress("Asking etcd", auditor.audit(options.bare_subject(), None)).await;
    let reading = async {
        if targets.is_empty() {
            let marks = marks(options, bare.answer());
            let picks = |key: Option<&str>, text: &str| is_marked(key, text, &marks, bare.answer());
            Inventory::search(&sites, &picks, remarks).await
        } else {
            Inventory::named(&sites, targets, &BTreeSet::new()).await
        }
    };
    let inventory = with_progress("Reading the ConfigMaps", reading).await;
    let installed = applications::installed(&sites, &inventory).await;
    let notes = match (inventory.copies.is_empty(), targets.is_empty()) {
        (true, _) => {
            Some("No ConfigMap names a member. Name a list of dead addresses with --target.")
        }
        (false, true) => {
            Some("These lists were found by the members that they name. To choose, use --target.")
        }
        (false, false) => None,
    };
    let judging = async {
        let health = async {
            let (way, answer) = bare.reached.as_ref()?;
            auditor.connection(&bare.subject).ok()?.observe(way, &answer.identity, &mut None).await
        };
        let halls = subjects(options, &inventory, bare.answer())
            .map(|subject| auditor.audit(subject, None));
        futures::join!(join_all(halls), health)
    };
    let (halls, health) = with_progress("Comparing", judging).await;
    let subscription = Subscription::to(&halls, &installed);
    let listed = |hall| applications::of_targets(hall, &inventory, &subscription, wanted);
    let literals = literals(&inventory, halls.iter().find_map(Audited::answer), wanted);
    let copies = halls.iter().flat_map(listed).chain(literals).collect();
    let mut database = mending::database("etcd".to_owned(), &halls, wanted);
    database.set_copies(copies);
    database.notes.extend(notes.map(Into::into));
    if let Some(Observation::Members(members)) = health {
        database.members = members;
    }
    vec![database]
}

/// A hall for each namespace that has a copy, and at least one.
fn subjects(
    options: &Options,
    inventory: &Inventory,
    answer: Option<&Answer>,
) -> impl Iterator<Item = Subject> {
    let mut subjects = BTreeMap::new();
    for ((context, place), read) in &inventory.copies {
        let format = format_of(place.key.as_deref(), text_of(read), answer);
        subjects
            .entry((context, &place.namespace))
            .or_insert_with(|| options.subject(context.as_deref(), &place.namespace))
            .list(place.clone(), format, read.clone());
    }
    let bare = subjects.is_empty().then(|| options.bare_subject());
    subjects.into_values().chain(bare)
}

fn literals(inventory: &Inventory, answer: Option<&Answer>, sites: &Sites) -> Vec<FoundCopy> {
    let judged = inventory.literals.iter().filter_map(|literal| {
        let span = clients_list(&literal.0.variable.value, answer)?;
        Some(applications::of_literal(literal, Some(&span), answer, sites))
    });
    judged.collect()
}

/// A member's own settings rightly name it alone, with its loopback or a Service, or the peers that
/// it was founded with.
fn clients_list<'a>(text: &'a str, answer: Option<&Answer>) -> Option<Span<'a>> {
    let span = span(Format::Endpoints, text, answer)?;
    let is_own = |url: &&String| answer.is_none_or(|answer| !answer.shared.contains(*url));
    let urls = span.value.members.iter().filter(is_own).filter_map(|url| url.parse().ok());
    let localities: Vec<_> = urls.map(|url: Endpoint| url.locality()).collect();
    (localities.len() > 1 && localities.iter().min() == localities.iter().max()).then_some(span)
}

fn span<'a>(format: Format, text: &'a str, answer: Option<&Answer>) -> Option<Span<'a>> {
    Span::find(format, text, &Footprint::default(), answer).ok()
}

fn format_of(key: Option<&str>, text: &str, answer: Option<&Answer>) -> Format {
    let has = |format| span(format, text, answer).is_some();
    match key {
        None => Format::MemberMap,
        Some(_) if has(Format::Endpoints) => Format::Endpoints,
        Some(_)
            if has(Format::InitialCluster) || Format::detect(text) == Format::InitialCluster =>
        {
            Format::InitialCluster
        }
        Some(_) => Format::Endpoints,
    }
}

/// What makes a list this cluster's: an address or an ID of a member. The given endpoints count only
/// for want of an answer, since one may be a Service, which rightly stands alone in a ConfigMap.
fn marks(options: &Options, answer: Option<&Answer>) -> BTreeSet<(String, String)> {
    let Some(answer) = answer else {
        let marks =
            options.etcd_endpoints.iter().map(|url| mark(Format::Endpoints, &url.to_string()));
        return marks.collect();
    };
    let of_format = |format| {
        let members = answer.spelled_as(format).into_iter().flat_map(|list| &list.value.members);
        members.map(move |member| mark(format, member))
    };
    [Format::Endpoints, Format::InitialCluster, Format::MemberMap]
        .into_iter()
        .flat_map(of_format)
        .collect()
}

fn mark(format: Format, member: &str) -> (String, String) {
    let (name, address) = member.split_once('=').unwrap_or(("", member));
    let endpoint = address.parse::<Endpoint>().ok().filter(|_| format != Format::MemberMap);
    (format.to_string(), endpoint.map_or_else(|| name.to_owned(), |url| url.authority()))
}

fn is_marked(
    key: Option<&str>,
    text: &str,
    marks: &BTreeSet<(String, String)>,
    answer: Option<&Answer>,
) -> bool {
    let format = format_of(key, text, answer);
    let value = format
        .parse(text)
        .map(|parsed| parsed.value)
        .ok()
        .or_else(|| clients_list(text, answer).map(|span| span.value));
    value.is_some_and(|it| it.members.iter().any(|member| marks.contains(&mark(format, member))))
}
