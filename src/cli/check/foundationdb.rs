//! The audit of FoundationDBClusters.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future::join_all, stream};

use super::{
    applications,
    audit::{Audited, Auditor},
    found::Search,
    grouping,
    inventory::{Inventory, holds_a_string},
    mending,
    options::Options,
    subject::Subject,
    target::Target,
};
use crate::{
    api::{
        ConnectionSync, DATABASE_LABEL, FoundationDbSpec, SourceSpec, StaleClient, StaleClients,
    },
    cli::{
        overview::{Database, FoundCopy},
        sites::{self, Remarks, Site, Sites},
        terminal::with_progress,
    },
    kubernetes::{Collection, PodObject, wire::ClusterObject},
    model::OPERATOR_KEY,
    source::{Credentials, Observation},
};

/// Each hall may run several `fdbcli` processes.
const AT_ONCE: usize = 6;

async fn each<T, F: Future>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Vec<F::Output> {
    stream::iter(items).map(work).buffered(AT_ONCE).collect().await
}

pub async fn audit(options: &Options, remarks: &mut Remarks) -> Vec<Database> {
    let sites = options.sites.connect(remarks).await;
    let subjects = if options.seeds.is_empty() {
        with_progress("Reading the FoundationDBClusters", gather(&sites, remarks)).await
    } else {
        vec![seeded(&options.seeds)]
    };
    if subjects.is_empty() {
        return Vec::new();
    }
    let reading = take_inventory(&sites, &options.targets, &subjects, remarks);
    let inventory = with_progress("Looking for applications' copies", reading).await;
    let installed = applications::installed(&sites, &inventory).await;

    let auditor = Auditor::dialling(
        Credentials::default(),
        &options.clients,
        options.exec.then_some(&options.sites),
    );
    let asking = async {
        let halls = each(subjects, |subject| auditor.audit(subject, None)).await;
        each(grouping::group(halls), |group| settle(&auditor, group)).await
    };
    let groups = with_progress("Asking the databases", asking).await;
    let search = Search {
        inventory: &inventory,
        is_by_name: !options.targets.is_empty(),
        installed: &installed,
        auditor: &auditor,
        sites: &options.sites,
    };
    let copies = search.judge(&groups, remarks).await;
    let describing = each(groups.iter().zip(copies), async |(group, copies)| {
        let mut database = describe(group, copies, &options.sites);
        let is_unanswered = group.iter().all(|hall| hall.answer().is_none());
        if is_unanswered && !options.exec && options.seeds.is_empty() {
            database.notes.push(
                "With no route to it or no fdbcli, add --exec to ask from one of its pods.".into(),
            );
        }
        if !options.no_client_scan {
            match stale_clients(&auditor, group, &sites).await {
                Ok(clients) => database.stale_clients = clients,
                Err(why) => database.notes.push(format!("Stale clients are not known: {why}.")),
            }
        }
        database
    });
    with_progress("Looking for stale clients", describing).await
}

/// Compares the copies with each other, and dials nothing.
pub async fn compare(
    subjects: Vec<Subject>,
    inventory: &Inventory,
    sites: &Sites,
    remarks: &mut Remarks,
) -> Vec<Database> {
    let auditor = &Auditor::offline();
    let groups = grouping::group(each(subjects, |subject| auditor.audit(subject, None)).await);
    let search = Search { inventory, is_by_name: false, installed: &[], auditor, sites };
    let copies = search.judge(&groups, remarks).await;
    groups.iter().zip(copies).map(|(group, copies)| describe(group, copies, sites)).collect()
}

fn seeded(seeds: &[String]) -> Subject {
    let spec = FoundationDbSpec { seeds: seeds.to_vec(), ..FoundationDbSpec::default() };
    let mut subject =
        Subject::new(None, "", "", SourceSpec { foundation_db: Some(spec), etcd: None });
    "seed".clone_into(&mut subject.sync.spec.hall);
    subject
}

async fn take_inventory(
    sites: &[Site<'_>],
    targets: &[Target],
    subjects: &[Subject],
    remarks: &mut Remarks,
) -> Inventory {
    if targets.is_empty() {
        return Inventory::search(sites, &holds_a_string, remarks).await;
    }
    let mut targets = targets.to_vec();
    for target in &mut targets {
        target.key.get_or_insert_with(|| OPERATOR_KEY.to_owned());
    }
    let homes = subjects.iter().filter(|it| it.cluster.is_some()).map(Subject::namespace);
    let mut inventory = Inventory::named(sites, &targets, &homes.collect()).await;
    inventory.forget_the_absent();
    inventory
}

async fn gather(sites: &[Site<'_>], remarks: &mut Remarks) -> Vec<Subject> {
    let mut by_namespace = BTreeMap::<_, Vec<Subject>>::new();
    // Two contexts may lead to one cluster.
    let mut seen = BTreeSet::new();
    for (site, object) in sites::list::<ClusterObject>(sites, Collection::CLUSTERS, remarks).await {
        let namespace = object.metadata.namespace.clone().unwrap_or_default();
        let name = object.metadata.name.clone().unwrap_or_default();
        if !seen.insert(object.metadata.uid.clone()) {
            continue;
        }
        match object.into_cluster(None) {
            Ok(cluster) => {
                let subject = Subject::of_cluster(sites[site].context, &namespace, &name, cluster);
                by_namespace.entry((site, namespace)).or_default().push(subject);
            }
            Err(error) => remarks.errors.push(format!("fdb/{namespace}/{name}: {error}")),
        }
    }
    let filled = each(by_namespace, async |((site, namespace), mut subjects)| {
        let api = &sites[site].api;
        let pods = api.at(Collection::PODS, &*namespace).list::<PodObject>(None).await;
        for subject in &mut subjects {
            subject.select_pods(pods.as_ref().map(|pods| pods.as_deref().unwrap_or_default()));
            for (place, entry) in subject.config_maps() {
                *entry = api.read_entry(place).await;
            }
        }
        subjects
    });
    filled.await.into_iter().flatten().collect()
}

/// Asks again if the database may have moved between two halls' reads, and leads stranded halls in.
async fn settle(auditor: &Auditor<'_>, mut group: Vec<Audited>) -> Vec<Audited> {
    if !grouping::is_unanimous(&group) {
        group = each(group, |hall| auditor.audit(hall.subject, None)).await;
    }
    let as_peer = |guide: &Audited| ConnectionSync {
        status: Some(guide.status.clone()),
        ..guide.subject.sync.clone()
    };
    let guides: Vec<_> =
        group.iter().map(|hall| grouping::guide(hall, &group).map(as_peer)).collect();
    let led = each(group.into_iter().zip(guides), async |(hall, guide)| match guide {
        Some(_) => auditor.audit(hall.subject, guide).await,
        None => hall,
    });
    led.await
}

fn describe(group: &[Audited], copies: Vec<FoundCopy>, sites: &Sites) -> Database {
    let name = grouping::name(group);
    let mut database = mending::database(name.clone(), group, sites);
    database.set_copies(copies);
    let is_unconfirmed = |hall: &Audited| {
        hall.answer().is_none()
            && grouping::guide(hall, group).is_none()
            && hall.subject.label().is_none()
    };
    if group.iter().any(|hall| hall.answer().is_some()) && group.iter().any(is_unconfirmed) {
        database.notes.push(format!(
            "A hall with no answer is listed here for its description alone. If it is part of this \
             database, label every hall's FoundationDBCluster {DATABASE_LABEL}={name} and check again."
        ));
    }
    database
}

async fn stale_clients(
    auditor: &Auditor<'_>,
    group: &[Audited],
    sites: &[Site<'_>],
) -> Result<Option<StaleClients>, &'static str> {
    let reached = |hall: &Audited| auditor.connection(&hall.subject).ok().zip(hall.reached.clone());
    let Some((connection, (way, answer))) = group.iter().find_map(reached) else { return Ok(None) };
    let Some(Observation::StaleClients { count, addresses }) =
        connection.observe(&way, &answer.identity, &mut None).await
    else {
        return Err("fdbcli gave no `status json`");
    };
    let clients = join_all(addresses.iter().map(|address| identify(address, group, sites))).await;
    Ok((count > 0).then(|| StaleClients { count: count.try_into().unwrap_or(i32::MAX), clients }))
}

/// A client may run in any namespace, so this looks as widely as rights allow.
async fn identify(address: &str, group: &[Audited], sites: &[Site<'_>]) -> StaleClient {
    let mut client = StaleClient::default();
    for site in sites {
        let homes = group.iter().map(|hall| Some(hall.subject.namespace()));
        let named: BTreeSet<_> = homes.chain(site.namespaces()).flatten().collect();
        let namespaces: Vec<_> = named.into_iter().map(Some).chain([None]).collect();
        client = site.api.identify_client(address, &namespaces, None).await;
        if client.pod.is_some() {
            break;
        }
    }
    client
}
