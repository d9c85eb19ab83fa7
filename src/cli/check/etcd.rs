//! The audit of one etcd cluster's lists in ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    applications::{self, SubscriptionAdvice},
    audit::{Audited, Auditor},
    clients,
    etcd_lists::{format_of, may_be_a_list, names_one_member},
    found_hall::{FoundHall, text_of},
    grouping::AuditedDatabase,
    installed::{self, Installed},
    inventory::Inventory,
    judged::Reference,
    options::{EtcdFlags, Options},
    report,
    target::TargetFlag,
};
use crate::{
    api::{EtcdSpec, SourceSpec},
    cli::{
        overview::DatabaseView,
        sites::{Remarks, Site, SiteFlags},
        terminal::with_progress,
    },
    model::{Home, Place},
    source::Credentials,
    support::text::some_of,
    value::{Basis, DoubtKind, Endpoint, Evidence, Format},
};

/// An etcd cluster to audit, as the flags or its ConnectionSyncs describe it.
#[derive(Default)]
pub struct EtcdCluster {
    pub name: String,
    pub spec: EtcdSpec,
    pub credentials: Credentials,
    /// The cluster ID that its ConnectionSyncs have pinned.
    pub identity: Option<String>,
    /// The copies that they list, by context and place. Each is audited whatever it holds.
    pub listed: BTreeMap<(Option<String>, Place), Format>,
    pub notes: Vec<String>,
}

impl EtcdCluster {
    /// The cluster that the flags name, if they name one.
    pub fn named_by(flags: &EtcdFlags) -> anyhow::Result<Option<Self>> {
        if flags.etcd_endpoints.is_empty() {
            return Ok(None);
        }
        let spec = EtcdSpec {
            endpoints: flags.etcd_endpoints.iter().map(ToString::to_string).collect(),
            include_learners: flags.etcd_include_learners,
            ..EtcdSpec::default()
        };
        let (name, credentials) = ("etcd".to_owned(), flags.credentials.load()?);
        Ok(Some(Self { name, spec, credentials, ..Self::default() }))
    }

    fn found_hall(&self) -> FoundHall {
        FoundHall::new("etcd", SourceSpec { etcd: Some(self.spec.clone()), foundation_db: None })
    }

    fn evidence(&self, asked: &Audited, installed: &Installed) -> Evidence {
        let given_endpoints: Vec<Endpoint> =
            self.spec.endpoints.iter().flat_map(|it| it.parse()).collect();
        let mut evidence = Evidence::default();
        if asked.answer().is_none() {
            // Without an answer, lists can only be recognised by the endpoints that the user gave,
            // which may be members or front doors.
            evidence.addresses.extend(given_endpoints.iter().map(ToString::to_string));
        }
        evidence.given_endpoints = given_endpoints;
        installed::add_evidence(&mut evidence, &installed.serving(asked), asked.answer());
        evidence
    }
}

pub async fn audit(
    cluster: &EtcdCluster,
    options: &Options,
    sites: &[Site<'_>],
    remarks: &mut Remarks,
) -> Option<DatabaseView> {
    let auditor = Auditor::dialling(cluster.credentials.clone(), &options.clients, None);
    let (targets, basis) = (&options.targets, options.basis());
    Audit { cluster, auditor, sites: &options.sites, targets, basis }.run(sites, remarks).await
}

struct Audit<'a> {
    cluster: &'a EtcdCluster,
    auditor: Auditor<'a>,
    sites: &'a SiteFlags,
    /// The copies named with `--target`. If there are none, the audit searches the ConfigMaps.
    targets: &'a [TargetFlag],
    basis: Basis,
}

impl Audit<'_> {
    async fn run(&self, sites: &[Site<'_>], remarks: &mut Remarks) -> Option<DatabaseView> {
        let cluster = self.cluster;
        let ask = || with_progress("Asking etcd", self.auditor.audit(cluster.found_hall(), None));
        let installed = Installed::list(sites).await;
        let inventory = if self.targets.is_empty() {
            // This answer only picks out the copies. They are judged by one that is read after them.
            let asked = ask().await;
            let evidence = &cluster.evidence(&asked, &installed);
            let reference =
                Reference { evidence, answer: asked.published(), basis: Basis::Evidence };
            let picks = |key: Option<&str>, text: &str| may_be_a_list(key, text, reference);
            let search = Inventory::search_beside(cluster.listed.keys(), sites, &picks, remarks);
            with_progress("Reading the ConfigMaps", search).await
        } else {
            Inventory::named(sites, self.targets, &BTreeSet::new()).await
        };
        let asked = ask().await;
        let heard = asked.answer().map(|answer| &answer.identity);
        if let Some((heard, pinned)) = heard.zip(cluster.identity.as_ref()).filter(|(a, b)| a != b)
        {
            let name = &cluster.name;
            remarks.errors.push(format!(
                "{name} is the etcd cluster {pinned}, but from here its endpoints lead to {heard}"
            ));
            return None;
        }
        let mut database = self.describe(&asked, &inventory, &installed, remarks);
        if let Ok(connection) = self.auditor.connection(&asked.found_hall) {
            let ways = asked
                .reached
                .iter()
                .map(|it| &*it.way.text)
                .chain(cluster.spec.endpoints.iter().map(|it| &**it));
            let identity = heard.or(cluster.identity.as_ref()).map_or("", String::as_str);
            let mut roster = None;
            let probing = connection.members_through(ways, identity, &mut roster);
            database.set_members(with_progress("Probing the members", probing).await);
        }
        database.notes.extend(cluster.notes.iter().cloned());
        Some(database)
    }

    fn describe(
        &self,
        asked: &Audited,
        inventory: &Inventory,
        installed: &Installed,
        remarks: &Remarks,
    ) -> DatabaseView {
        let evidence = &self.cluster.evidence(asked, installed);
        let reference = Reference { evidence, answer: asked.published(), basis: self.basis };
        let is_search = self.targets.is_empty();

        // The JSON has an entry in `halls` for each namespace that has a copy.
        let (mut by_home, mut unproven) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (at @ (context, place), read) in &inventory.copies {
            let listed = self.cluster.listed.get(at).copied();
            let format =
                listed.unwrap_or_else(|| format_of(place.key.as_deref(), text_of(read), reference));
            let key = reference.judge_key(place, format, read);
            if is_search && listed.is_none() && !key.judged.is_ours() {
                unproven.push(place.full_label());
            } else {
                by_home.entry((context.as_deref(), &*place.namespace)).or_default().push(key);
            }
        }
        let hall = |(home, copies): (Home<'_>, _)| {
            let found_hall = FoundHall { hall: home.1.to_owned(), ..asked.found_hall.clone() };
            asked.sharing_its_answer(found_hall.at(home), copies)
        };
        let has_lists = !by_home.is_empty();
        let mut halls: Vec<_> = by_home.into_iter().map(hall).collect();
        halls.extend(
            (!has_lists).then(|| asked.sharing_its_answer(asked.found_hall.clone(), Vec::new())),
        );
        let group = AuditedDatabase::of(halls);

        let syncs = installed.serving(asked);
        let subscription = SubscriptionAdvice::to(&syncs);
        let mut copies = Vec::new();
        for Audited { found_hall, copies: keys, .. } in &group.halls {
            let context = found_hall.context.as_deref();
            let kubectl = self.sites.kubectl(context);
            let found = |key| {
                applications::of_key(context, key, inventory, subscription.as_ref(), &kubectl)
            };
            copies.extend(keys.iter().map(found));
        }
        for literal @ (it, _) in &inventory.literals {
            let judged = reference.judge_text(Format::Endpoints, &it.setting.value);
            if !judged.is_ours() {
                unproven.extend(
                    judged
                        .doubt
                        .filter(|it| *it == DoubtKind::NoEvidence)
                        .map(|_| it.workload.clone()),
                );
            } else if !names_one_member(&judged, reference) {
                copies.push(applications::of_literal(literal, &judged, self.sites));
            }
        }

        let mut database = report::database(self.cluster.name.clone(), &group, self.sites);
        database.unit = "namespace";
        database.set_copies(copies);
        let keys = group.halls.iter().flat_map(|hall| {
            hall.copies.iter().map(|key| (hall.found_hall.context.as_deref(), key))
        });
        database.set_workloads(clients::workloads(
            keys,
            inventory,
            reference.answer,
            &syncs,
            self.sites,
        ));
        if is_search && !has_lists && remarks.errors.is_empty() {
            database.notes.push("No ConfigMap names a member.".into());
        }
        unproven.dedup();
        if !unproven.is_empty() {
            database.notes.push(format!(
                "Left out, because they name no present or known former member and may be another \
                 cluster's: {}. To mend one that is this cluster's, use --target with --adopt.",
                some_of(unproven, 5)
            ));
        }
        database
    }
}
