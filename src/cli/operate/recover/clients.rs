//! The clients that a recovery cuts off: they hold the old addresses, and never read their copy again.

use std::{collections::BTreeMap, rc::Rc};

use serde::Serialize;

use super::addresses::PodAddresses;
use crate::{
    api::{ConnectionSync, Delivery, SUBSCRIBE_LABEL, annotation, annotation_of, namespace_of},
    cli::sites::{self, Remarks, SiteFlags},
    kubernetes::{Collection, PodObject, wire::MetadataOnly},
    model::{Kind, Place, restart_arguments},
    support::text::shell_word,
    value::mentions,
};

/// Part of the JSON, version 1: only ever add to it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CutOffClient {
    /// As namespace/Kind/name.
    pub workload: String,
    pub context: Option<String>,
    /// `None` for a string that is written out in its pods' spec.
    pub taken_by: Option<Delivery>,
    /// `None` where its owner must first edit that string.
    pub command: Option<String>,
}

/// Searches every namespace that may be listed. `remarks` gets a note on what could not be.
pub async fn find(
    halls: &[PodAddresses<'_>],
    flags: &SiteFlags,
    remarks: &mut Remarks,
) -> Vec<CutOffClient> {
    let mut by_context = BTreeMap::<_, Vec<_>>::new();
    halls.iter().for_each(|it| by_context.entry(it.hall.site.context).or_default().push(it));
    let (mut clients, mut search) = (BTreeMap::new(), Remarks::default());
    for (context, halls) in by_context {
        let everywhere = [halls[0].hall.site.in_every_namespace()];
        let mut copies: Vec<_> = halls.iter().flat_map(|it| it.copies()).collect();
        let syncs: Vec<_> = halls.iter().map(|it| &it.hall.sync).collect();
        if syncs.iter().any(|sync| sync.spec.subscribers.is_some()) {
            let listed = sites::search(&everywhere, Collection::CONFIG_MAPS, &mut search).await;
            copies.extend(listed.iter().filter_map(|(_, object)| subscriber(object, &syncs)));
        }
        let evidence = syncs[0].evidence();
        for (_, object) in
            sites::search::<PodObject>(&everywhere, Collection::PODS, &mut search).await
        {
            let namespace = Rc::from(object.metadata.namespace.as_deref().unwrap_or_default());
            let Some(pod) = object.slim(&namespace).filter(|_| !object.is_a_foundationdb_server())
            else {
                continue;
            };
            let taken_by =
                copies.iter().flat_map(|it| pod.takes_once(it)).map(|it| it.delivery).max();
            let is_written_out =
                object.settings().any(|it| mentions(&it.value).any(|it| evidence.vouches_for(&it)));
            if taken_by.is_none() && !is_written_out {
                continue;
            }
            let (taken_by, workload) = (taken_by.filter(|_| !is_written_out), pod.workload());
            let command = taken_by.map(|_| {
                let arguments = restart_arguments(workload, &pod.name);
                format!("{} -n {} {arguments}", flags.kubectl(context), shell_word(&namespace))
            });
            let (workload, context) = (workload.to_string(), context.map(String::from));
            let key = (context.clone(), workload.clone(), command.clone());
            clients.insert(key, CutOffClient { workload, context, taken_by, command });
        }
    }
    let unseen = search.errors.into_iter().chain(search.notes);
    remarks.notes.extend(unseen.map(|why| format!("there may be more clients to restart: {why}")));
    clients.into_values().collect()
}

/// The object as a whole, since a pod that takes any of its keys most likely takes this one.
fn subscriber(object: &MetadataOnly, syncs: &[&ConnectionSync]) -> Option<Place> {
    let metadata = &object.metadata;
    let (namespace, name) = metadata.namespace.as_ref().zip(metadata.name.as_ref())?;
    let database = metadata.labels.as_ref()?.get(SUBSCRIBE_LABEL)?;
    let allow_from = annotation_of(metadata, annotation::ALLOW_FROM);
    let is_served_by = |sync: &&ConnectionSync| {
        let home = namespace_of(sync);
        sync.spec.database == *database
            && (namespace == home || annotation::allows(allow_from, home))
    };
    syncs.iter().any(is_served_by).then(|| Place::new(Kind::ConfigMap, namespace, name, None))
}
