//! The pods that took a copy once, as they started, and may hold an old string since.

use std::collections::BTreeMap;

use super::{inventory::Inventory, judged::JudgedKey};
use crate::{
    api::{ConnectionSync, TargetState},
    cli::{overview::WorkloadView, sites::SiteFlags},
    model::{Client, CopyPast, DatabasePast, RepairRecord, count_clients, is_an_etcd_member},
    support::clock::Timestamp,
    value::Answer,
};

/// `keys` are one database's copies, each with its kubeconfig context. Without `syncs`, nothing is
/// known of the database's past, and a pod of a copy that is right is at most perhaps behind.
pub fn workloads<'a>(
    keys: impl Iterator<Item = (Option<&'a str>, &'a JudgedKey)>,
    inventory: &Inventory,
    answer: Option<&Answer>,
    syncs: &[&ConnectionSync],
    sites: &SiteFlags,
) -> Vec<WorkloadView> {
    let Some(answer) = answer else { return Vec::new() };
    let histories = syncs.iter().filter_map(|sync| Some(&sync.status.as_ref()?.history));
    let longest = histories.max_by_key(|history| history.len());
    let database = DatabasePast::new(answer, longest.into_iter().flatten());

    let mut by_context = BTreeMap::<_, Vec<_>>::new();
    for (context, key) in keys {
        let Some(past) = past_of(key) else { continue };
        // The database's own pods are no clients.
        for user in inventory
            .users_of(context, &key.place)
            .iter()
            .filter(|it| !it.is_a_server && !is_an_etcd_member(&it.pod, answer))
        {
            let clients = user.pod.takes_once(&key.place).filter_map(|used| {
                Some(Client {
                    pod: user.pod.clone(),
                    copy: key.place.label(&user.pod.namespace).into(),
                    delivery: used.delivery,
                    state: database.judge(&past, used.delivery, used.taken_at?),
                    copy_is_right_since: None,
                })
            });
            by_context.entry(context).or_default().extend(clients);
        }
    }
    let views = by_context.iter().flat_map(|(context, clients)| {
        count_clients(clients)
            .workloads
            .into_iter()
            .map(|it| WorkloadView::new(it, *context, sites))
    });
    views.collect()
}

fn past_of(JudgedKey { place, entry, judged, .. }: &JudgedKey) -> Option<CopyPast> {
    let entry = entry.as_ref().filter(|_| judged.is_ours())?;
    let mut repairs = entry.repairs_of(place);
    // With no earlier repair on record, the stale value is the only one that is known of.
    let since = entry.written_at.filter(|_| !repairs.is_empty());
    let stale = judged.stale_value.iter();
    repairs.extend(stale.map(|it| RepairRecord::new(Timestamp::MAX_UTC, since, &it.members)));
    Some(CopyPast {
        is_right: judged.row.state == TargetState::InSync,
        unchanged_since: entry.written_at,
        repairs,
        follows_the_database: judged.follows_the_database,
    })
}
