//! The audit of one etcd cluster's lists in ConfigMaps.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{audit::Auditor, mending, subject::Subject};
use crate::{
    api::{EtcdSpec, KeyRef, SourceSpec, TargetSpec},
    cli::{
        overview::Database,
        sites::{self, Remarks, Site, Sites},
        terminal::with_progress,
    },
    kubernetes::{Collection, wire::Bundle},
    model::{Entry, Kind, Place, Read},
    source::{Credentials, Observation, etcd::CredentialFlags, foundationdb::ClientFlags},
    support::text::kubernetes_name,
    value::{Answer, Endpoint, Format},
};

#[derive(clap::Args)]
#[group(id = "etcd")]
pub struct Options {
    /// Audit the lists of this etcd cluster in ConfigMaps, in place of FoundationDBClusters
    #[arg(long, value_delimiter = ',', value_name = "URLS")]
    etcd_endpoints: Vec<Endpoint>,

    /// Audit this copy; repeatable. Without KEY it is a member map [default: each list that names a member]
    #[arg(long = "target", value_name = "CONFIGMAP[:KEY]", value_parser = target, requires = "etcd_endpoints")]
    targets: Vec<KeyRef>,

    /// Expect learners in the lists
    #[arg(long, requires = "etcd_endpoints")]
    etcd_include_learners: bool,

    #[command(flatten)]
    credentials: CredentialFlags,
}

fn target(text: &str) -> Result<KeyRef, String> {
    let (name, key) = text.split_once(':').map_or((text, None), |(name, key)| (name, Some(key)));
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if key.is_some_and(|key| key.is_empty() || !key.bytes().all(fits)) {
        return Err("expected a key of letters, digits, -, . and _ after the colon".to_owned());
    }
    Ok(KeyRef { name: kubernetes_name(name)?, key: key.map(Into::into), namespace: None })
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
}

/// A copy, and the context that it is in.
type Found<'a> = (Option<&'a str>, Place, Read<Entry>);

pub async fn audit(
    options: &Options,
    wanted: &Sites,
    clients: &ClientFlags,
    credentials: Credentials,
    remarks: &mut Remarks,
) -> Vec<Database> {
    let auditor = Auditor::dialling(credentials, clients);
    let sites = wanted.connect(remarks).await;
    let mut bare = options.subject(None, "");
    "etcd".clone_into(&mut bare.sync.spec.hall);
    // This answer only picks out the copies. Each hall is judged by one that is asked for later.
    let bare = with_progress("Asking etcd", auditor.audit(bare, None)).await;
    let reading = async {
        if options.targets.is_empty() {
            search(&sites, &marks(options, bare.answer()), remarks).await
        } else {
            named(&sites, &options.targets).await
        }
    };
    let copies = with_progress("Reading the ConfigMaps", reading).await;
    let notes = match (copies.is_empty(), options.targets.is_empty()) {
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
            auditor.connection(&bare.subject)?.observe(way, &answer.identity, &mut None).await
        };
        let halls = subjects(options, copies).map(|subject| auditor.audit(subject, None));
        futures::join!(join_all(halls), health)
    };
    let (mut halls, health) = with_progress("Comparing", judging).await;
    if halls.is_empty() {
        halls.push(bare);
    }
    let mut database = mending::database("etcd".to_owned(), &halls, wanted);
    database.notes.extend(notes.map(Into::into));
    if let Some(Observation::Members(members)) = health {
        database.members = members;
    }
    vec![database]
}

/// A hall for each namespace that has a copy.
fn subjects(options: &Options, copies: Vec<Found<'_>>) -> impl Iterator<Item = Subject> {
    let mut subjects = BTreeMap::new();
    for (context, place, read) in copies {
        let subject = subjects
            .entry((context, place.namespace.clone()))
            .or_insert_with(|| options.subject(context, &place.namespace));
        let text = read.as_ref().ok().and_then(|entry| entry.as_ref()?.text.as_deref());
        let at = KeyRef { name: place.name.clone(), key: place.key.clone(), namespace: None };
        let format = Some(format_of(&place, text.unwrap_or_default()));
        if subject.entries.insert(place, read).is_none() {
            let target = TargetSpec { config_map: Some(at), format, ..TargetSpec::default() };
            subject.sync.spec.targets.push(target);
        }
    }
    subjects.into_values()
}

fn format_of(place: &Place, text: &str) -> Format {
    match place.key {
        None => Format::MemberMap,
        Some(_) if Format::detect(text) == Format::InitialCluster => Format::InitialCluster,
        Some(_) => Format::Endpoints,
    }
}

async fn named<'a>(sites: &'a [Site<'_>], targets: &[KeyRef]) -> Vec<Found<'a>> {
    let mut copies = Vec::new();
    for site in sites {
        for namespace in site.namespaces() {
            let namespace = namespace.unwrap_or(site.api.default_namespace());
            for KeyRef { name, key, .. } in targets {
                let place = Place::new(Kind::ConfigMap, namespace, name, key.as_deref());
                let read = site.api.read_entry(&place).await;
                copies.push((site.context, place, read));
            }
        }
    }
    copies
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

async fn search<'a>(
    sites: &'a [Site<'_>],
    marks: &BTreeSet<(String, String)>,
    remarks: &mut Remarks,
) -> Vec<Found<'a>> {
    let mut copies = Vec::new();
    for (site, object) in sites::list::<Json>(sites, Collection::CONFIG_MAPS, remarks).await {
        let Ok(bundle) = Bundle::deserialize(&object) else { continue };
        let [namespace, name] = ["namespace", "name"]
            .map(|field| object["metadata"][field].as_str().unwrap_or_default());
        let keys = object["data"].as_object().into_iter().flat_map(|data| data.keys());
        for key in keys.map(|key| Some(key.as_str())).chain([None]) {
            let place = Place::new(Kind::ConfigMap, namespace, name, key);
            let Ok(entry) = bundle.entry(Kind::ConfigMap, key) else { continue };
            let text = entry.text.as_deref().unwrap_or_default();
            let format = format_of(&place, text);
            let members = format.parse(text).map(|parsed| parsed.value.members).unwrap_or_default();
            if members.iter().any(|member| marks.contains(&mark(format, member))) {
                copies.push((sites[site].context, place, Ok(Some(Rc::new(entry)))));
            }
        }
    }
    copies
}
