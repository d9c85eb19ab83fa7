//! The audit of FoundationDBClusters.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future::join_all, stream};

use super::{
    attribution::may_hold_a_string,
    audit::{Audited, Auditor},
    found::{Applications, Search},
    found_hall::FoundHall,
    grouping::{self, AuditedDatabase},
    installed::Installed,
    inventory::Inventory,
    options::Options,
    report,
    target::TargetFlag,
};
use crate::{
    api::{DATABASE_LABEL, FoundationDbSpec, SourceSpec, StaleClient, StaleClients},
    cli::{
        overview::DatabaseView,
        sites::{self, Remarks, Site, SiteFlags, explain},
        terminal::with_progress,
    },
    kubernetes::{Collection, PodObject, wire::ClusterObject},
    model::OPERATOR_KEY,
    source::{Credentials, Observation},
    value::Basis,
};

/// How many halls are audited at once. Kept low, since each may run several `fdbcli` processes.
const AT_ONCE: usize = 6;

async fn each<T, F: Future>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Vec<F::Output> {
    stream::iter(items).map(work).buffered(AT_ONCE).collect().await
}

pub async fn audit(
    options: &Options,
    sites: &[Site<'_>],
    remarks: &mut Remarks,
) -> Vec<DatabaseView> {
    let found_halls = if options.seeds.is_empty() {
        with_progress("Reading the FoundationDBClusters", gather(sites, remarks)).await
    } else {
        vec![seeded(&options.seeds)]
    };
    if found_halls.is_empty() {
        return Vec::new();
    }
    let reading = take_inventory(sites, &options.targets, &found_halls, remarks);
    let inventory = with_progress("Looking for applications' copies", reading).await;
    let installed = Installed::list(sites).await;
    let unlisted = found_halls.iter().filter_map(|found_hall| found_hall.pods.as_ref().err());
    for error in unlisted.map(|error| format!("pods were not searched: {}", explain(error))) {
        if !remarks.errors.contains(&error) {
            remarks.errors.push(error);
        }
    }

    let auditor = Auditor::dialling(
        Credentials::default(),
        &options.clients,
        options.exec.then_some(&options.sites),
    );
    let asking = async {
        let halls = each(found_halls, |found_hall| auditor.audit(found_hall, None)).await;
        each(grouping::group(halls), |group| settle(&auditor, group, &options.sites)).await
    };
    let groups = with_progress("Asking the databases", asking).await;
    let search = Search {
        inventory: &inventory,
        is_by_name: !options.targets.is_empty(),
        basis: options.basis(),
        installed: &installed,
        auditor: &auditor,
        sites: &options.sites,
    };
    let copies = search.judge(&groups, remarks).await;
    let describing = each(groups.iter().zip(copies), async |(group, copies)| {
        let mut database = describe(group, copies, &options.sites);
        let is_unanswered = group.answered().next().is_none();
        if is_unanswered && !options.exec && options.seeds.is_empty() {
            database.notes.push(
                "With no route to it or no fdbcli, add --exec to ask from one of its pods.".into(),
            );
        }
        if !options.no_client_scan {
            match stale_clients(&auditor, &group.halls, sites).await {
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
    found_halls: Vec<FoundHall>,
    inventory: &Inventory,
    sites: &SiteFlags,
    remarks: &mut Remarks,
) -> Vec<DatabaseView> {
    let auditor = &Auditor::offline();
    let groups =
        grouping::group(each(found_halls, |found_hall| auditor.audit(found_hall, None)).await);
    let (basis, installed) = (Basis::Evidence, &Installed::default());
    let search = Search { inventory, is_by_name: false, basis, installed, auditor, sites };
    let copies = search.judge(&groups, remarks).await;
    groups.iter().zip(copies).map(|(group, copies)| describe(group, copies, sites)).collect()
}

fn seeded(seeds: &[String]) -> FoundHall {
    let spec = FoundationDbSpec { seeds: seeds.to_vec(), ..FoundationDbSpec::default() };
    FoundHall::new("seed", SourceSpec { foundation_db: Some(spec), etcd: None })
}

async fn take_inventory(
    sites: &[Site<'_>],
    targets: &[TargetFlag],
    found_halls: &[FoundHall],
    remarks: &mut Remarks,
) -> Inventory {
    if targets.is_empty() {
        return Inventory::search(sites, &may_hold_a_string, remarks).await;
    }
    let mut targets = targets.to_vec();
    for target in &mut targets {
        target.key.get_or_insert_with(|| OPERATOR_KEY.to_owned());
    }
    let homes = found_halls.iter().filter(|it| it.cluster.is_some()).map(FoundHall::namespace);
    let mut inventory = Inventory::named(sites, &targets, &homes.collect()).await;
    inventory.forget_the_absent();
    inventory
}

async fn gather(sites: &[Site<'_>], remarks: &mut Remarks) -> Vec<FoundHall> {
    let mut by_namespace = BTreeMap::<_, Vec<FoundHall>>::new();
    // Skip objects that were seen already, since two contexts may lead to one Kubernetes cluster.
    let mut seen = BTreeSet::new();
    for (site, object) in sites::list::<ClusterObject>(sites, Collection::CLUSTERS, remarks).await {
        let namespace = object.metadata.namespace.clone().unwrap_or_default();
        let name = object.metadata.name.clone().unwrap_or_default();
        if !seen.insert(object.metadata.uid.clone()) {
            continue;
        }
        match object.into_cluster(None) {
            Ok(cluster) => {
                let found_hall =
                    FoundHall::of_cluster(sites[site].context, &namespace, &name, cluster);
                by_namespace.entry((site, namespace)).or_default().push(found_hall);
            }
            Err(error) => remarks.errors.push(format!("fdb/{namespace}/{name}: {error}")),
        }
    }
    let filled = each(by_namespace, async |((site, namespace), mut found_halls)| {
        let api = &sites[site].api;
        let pods = api.at(Collection::PODS, &*namespace).list::<PodObject>(None).await;
        for found_hall in &mut found_halls {
            found_hall.select_pods(pods.as_ref().map(|pods| pods.as_deref().unwrap_or_default()));
            for (place, entry) in found_hall.config_maps() {
                *entry = api.read_entry(place).await;
            }
        }
        found_halls
    });
    filled.await.into_iter().flatten().collect()
}

/// Asks again if the halls' answers differ, since the database may have changed between their
/// reads. Then retries each hall that had no answer, with another hall's string.
async fn settle(
    auditor: &Auditor<'_>,
    mut group: AuditedDatabase,
    sites: &SiteFlags,
) -> AuditedDatabase {
    if !group.is_unanimous() {
        group.halls = each(group.halls, |hall| auditor.audit(hall.found_hall, None)).await;
    }
    let are_named = !sites.namespaces.is_empty();
    let guides: Vec<_> = (0..group.halls.len()).map(|hall| group.guide(hall, are_named)).collect();
    let led = each(group.halls.into_iter().zip(guides), async |(hall, guide)| match guide {
        Some(_) => auditor.audit(hall.found_hall, guide).await,
        None => hall,
    });
    AuditedDatabase { halls: led.await, ..group }
}

fn describe(group: &AuditedDatabase, found: Applications, sites: &SiteFlags) -> DatabaseView {
    let name = group.name();
    let mut database = report::database(name.clone(), group, sites);
    database.set_copies(found.copies);
    database.set_workloads(found.workloads);
    let mut halls = group.halls.iter().zip(&group.presumed);
    if group.answered().next().is_some()
        && halls.any(|(hall, &is_presumed)| is_presumed && hall.answer().is_none())
    {
        database.notes.push(format!(
            "A hall with no answer is listed here for its name alone. If it is part of this \
             database, label every hall's FoundationDBCluster {DATABASE_LABEL}={name}, and check \
             again with -n for each of their namespaces."
        ));
    }
    database
}

async fn stale_clients(
    auditor: &Auditor<'_>,
    group: &[Audited],
    sites: &[Site<'_>],
) -> Result<Option<StaleClients>, &'static str> {
    let reached =
        |hall: &Audited| auditor.connection(&hall.found_hall).ok().zip(hall.reached.clone().ok());
    let Some((connection, reached)) = group.iter().find_map(reached) else { return Ok(None) };
    let answer = &reached.reply.answer;
    let Some(Observation::StaleClients { count, addresses }) =
        connection.observe(&answer.string.text, &answer.identity, &mut None).await
    else {
        return Err("fdbcli gave no `status json`");
    };
    let clients = join_all(addresses.iter().map(|address| identify(address, group, sites))).await;
    Ok((count > 0).then(|| StaleClients { count: count.try_into().unwrap_or(i32::MAX), clients }))
}

/// Finds the pod at a client's address. It may be in any namespace, so this looks as widely as the
/// user's rights allow.
async fn identify(address: &str, group: &[Audited], sites: &[Site<'_>]) -> StaleClient {
    let mut client = StaleClient::default();
    for site in sites {
        let homes = group.iter().map(|hall| Some(hall.found_hall.namespace()));
        let named: BTreeSet<_> = homes.chain(site.namespaces()).flatten().collect();
        let namespaces: Vec<_> = named.into_iter().map(Some).chain([None]).collect();
        client = site.api.identify_client(address, &namespaces, None).await;
        if client.pod.is_some() {
            break;
        }
    }
    client
}
