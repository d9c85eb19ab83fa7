//! The etcd clusters that installed ConnectionSyncs describe, for a `check` with no endpoints.

use std::collections::BTreeMap;

use super::etcd::EtcdCluster;
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, namespace_of},
    cli::{
        namesakes::{Namesakes, object_of},
        sites::Site,
    },
    model::{Kind, Place},
    source::Credentials,
    support::text::some_of,
    value::Format,
};

type Hall<'a> = (Option<&'a str>, &'a ConnectionSync);

/// Each cluster, or why it cannot be asked.
pub async fn clusters(
    syncs: &[(usize, ConnectionSync)],
    sites: &[Site<'_>],
) -> Vec<Result<EtcdCluster, String>> {
    let mut by_name = BTreeMap::<&str, Vec<_>>::new();
    for (site, sync) in syncs.iter().filter(|(_, sync)| sync.spec.source.etcd.is_some()) {
        by_name.entry(&sync.spec.database).or_default().push((sites[*site].context, sync));
    }
    let mut clusters = Vec::new();
    for (name, halls) in by_name {
        let namesakes = Namesakes::new(halls);
        for group in &namesakes.groups {
            let halls: Vec<_> = namesakes.members(group).collect();
            let found = cluster(&halls, sites).await.map(|it| EtcdCluster {
                name: name.to_owned(),
                identity: namesakes.identity(group).map(Into::into),
                ..it
            });
            clusters.push(found.map_err(|why| {
                format!("{name} was not asked: {why}. Give --etcd-endpoints, with credentials of your own")
            }));
        }
    }
    clusters
}

/// The status of a hall whose controller got an answer with the spec as it is now.
fn answered(sync: &ConnectionSync) -> Option<&ConnectionSyncStatus> {
    sync.status
        .as_ref()
        .filter(|it| it.is_answered() && it.observed_generation == sync.metadata.generation)
}

async fn cluster(halls: &[Hall<'_>], sites: &[Site<'_>]) -> Result<EtcdCluster, String> {
    let &(context, sync) =
        halls.iter().min_by_key(|it| answered(it.1).is_none()).ok_or("it has no hall")?;
    let mut cluster = EtcdCluster {
        spec: sync.spec.source.etcd.clone().unwrap_or_default(),
        ..EtcdCluster::default()
    };
    let members =
        sync.status.iter().flat_map(|it| &it.connection_string).flat_map(|it| it.split(','));
    cluster.spec.endpoints.extend(members.map(Into::into));

    if let Some((secret, site)) =
        sync.spec.source.secret_name().zip(sites.iter().find(|it| it.context == context))
    {
        // The user may be able to read Secrets that the spec's author cannot. So present one only
        // where the controller, whose rights are confined, has presented it already.
        answered(sync).ok_or_else(|| {
            format!("{} has no answer with its Secret; `hallsync status` says why", object_of(sync))
        })?;
        let data = site.api.read_secret(namespace_of(sync), secret).await;
        let data = data
            .map_err(|_| format!("you cannot read its Secret {}/{secret}", namespace_of(sync)))?;
        cluster.credentials = Credentials::recognize(data, &format!("the Secret {secret}"));
    }

    let mut others = Vec::new();
    for &(context, sync) in halls {
        for target in &sync.spec.targets {
            let Some(place) = Place::of_target(target, namespace_of(sync)) else { continue };
            // A command for these could lack the owner's consent, or spell the list wrongly.
            if place.kind == Kind::Secret
                || *place.namespace != *namespace_of(sync)
                || target.separator.is_some()
            {
                others.push(place.full_label());
            } else {
                cluster.listed.insert(
                    (context.map(Into::into), place),
                    target.format.unwrap_or(Format::Endpoints),
                );
            }
        }
    }
    if !others.is_empty() {
        cluster.notes.push(format!(
            "Audited only if they are ConfigMaps that name a member, or with --target: {}.",
            some_of(others, 5)
        ));
    }
    Ok(cluster)
}
