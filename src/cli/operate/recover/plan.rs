//! Building a new connection string from the present addresses of the coordinators' pods, or
//! explaining why that is not possible. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

use serde::Serialize;

use crate::{
    api::ConnectionSyncStatus,
    support::text::some_of,
    value::{Format, socket_of},
};

pub struct HallPods<'a> {
    pub hall: &'a str,
    pub status: &'a ConnectionSyncStatus,
    /// The generation in its FoundationDBCluster's status.
    pub operators: Option<String>,
    /// Each database pod's present addresses, by its name.
    pub addresses: BTreeMap<&'a str, &'a [IpAddr]>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RecoveryPlan {
    pub connection_string: String,
    pub coordinators: Vec<Move>,
}

#[derive(Debug, Serialize)]
pub struct Move {
    pub from: String,
    /// The new address. `None` if it is unknown, and the old one then stays in the string.
    pub to: Option<String>,
    pub hall: Option<String>,
    pub pod: Option<String>,
}

pub fn plan(halls: &[HallPods<'_>]) -> Result<RecoveryPlan, String> {
    let last = Format::ClusterFile.parse(last_string(halls)?).map_err(|error| error.to_string())?;
    let (key, old) = last.canonical.split_once('@').unwrap_or_default();
    if last.value.members.iter().all(|address| socket_of(address).is_none()) {
        return Err("its coordinators have names, which follow their pods by themselves".into());
    }
    let heard = || halls.iter().flat_map(|it| &it.status.history).map(|it| &it.generation_id);
    let is_unheard = |id: &&String| heard().all(|known| known != *id);
    if let Some(id) = halls.iter().filter_map(|hall| hall.operators.as_ref()).find(is_unheard) {
        return Err(format!(
            "an operator holds generation {id}, which no hall has heard and may be later"
        ));
    }
    let coordinators: Vec<_> = old.split(',').map(|address| locate(address, halls)).collect();
    let (all, mapped) =
        (coordinators.len(), coordinators.iter().filter(|it| it.to.is_some()).count());
    if mapped * 2 <= all {
        let unmapped = coordinators.iter().filter(|it| it.to.is_none()).map(|it| match &it.pod {
            Some(pod) => format!("{} (pod {pod} has no address)", it.from),
            None => format!("{} (no hall has recorded its pod)", it.from),
        });
        let unmapped = some_of(unmapped, 9);
        return Err(format!(
            "only {mapped} of {all} coordinators can be mapped, which is no quorum: {unmapped}"
        ));
    }
    let new: Vec<_> = coordinators.iter().map(|it| it.to.as_deref().unwrap_or(&it.from)).collect();
    let unmoved = coordinators.iter().filter(|it| it.to.as_ref() == Some(&it.from)).count();
    if unmoved * 2 > all {
        return Err(format!(
            "{unmoved} of {all} coordinators have not moved, so the outage has another cause"
        ));
    }
    // If another pod now has an unmapped coordinator's address, it would become a coordinator
    // without that coordinator's data.
    let present: BTreeSet<_> =
        halls.iter().flat_map(|it| it.addresses.values()).copied().flatten().collect();
    let is_taken = |it: &&Move| {
        it.to.is_none() && socket_of(&it.from).is_some_and(|it| present.contains(&it.ip()))
    };
    if let Some(Move { from, .. }) = coordinators.iter().find(is_taken) {
        return Err(format!("another pod now has the address of {from}, which cannot be mapped"));
    }
    Ok(RecoveryPlan { connection_string: format!("{key}@{}", new.join(",")), coordinators })
}

/// The newest string: that of a hall which has each other hall's generation in its history.
fn last_string<'a>(halls: &[HallPods<'a>]) -> Result<&'a str, String> {
    let statuses = || halls.iter().map(|it| it.status).filter(|it| it.connection_string.is_some());
    let is_last = |ours: &&ConnectionSyncStatus| {
        statuses().all(|theirs| {
            let mut earlier = ours.history.iter().skip(1).map(|it| &it.generation_id);
            theirs.connection_string == ours.connection_string
                || earlier.any(|id| Some(id) == theirs.generation_id.as_ref())
        })
    };
    let last = statuses().find(is_last).and_then(|status| status.connection_string.as_deref());
    last.ok_or_else(|| match statuses().next() {
        Some(_) => {
            "the halls last heard different strings, and which is later cannot be told".into()
        }
        None => "no hall has ever had an answer".to_owned(),
    })
}

fn locate(address: &str, halls: &[HallPods<'_>]) -> Move {
    let recorded = halls.iter().find_map(|hall| {
        Some((hall, &hall.status.coordinators.iter().find(|it| it.address == address)?.pod))
    });
    let moved = || {
        let ((hall, pod), old) = recorded.zip(socket_of(address))?;
        let ip = hall.addresses.get(&**pod)?.iter().find(|ip| ip.is_ipv4() == old.is_ipv4())?;
        let tls = if address.ends_with(":tls") { ":tls" } else { "" };
        Some(format!("{}{tls}", SocketAddr::new(*ip, old.port())))
    };
    let (hall, pod) = recorded.map(|(hall, pod)| (hall.hall.to_owned(), pod.clone())).unzip();
    Move { from: address.to_owned(), to: moved(), hall, pod }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The pods `0`, `1` and `2` were the coordinators, and now have these addresses.
    fn outcome(now: [&str; 3]) -> String {
        let old = ["10.0.0.1:4500:tls", "10.0.0.2:4501", "[fd00::3]:4500"];
        let names = ["0", "1", "2"];
        let recorded = [0, 1, 2].map(|it| json!({"address": old[it], "pod": names[it]}));
        let status = json!({"connectionString": format!("db:G1@{}", old.join(",")), "coordinators": recorded});
        let status = &serde_json::from_value(status).unwrap();
        let ips =
            now.map(|ips| ips.split(' ').filter_map(|ip| ip.parse().ok()).collect::<Vec<_>>());
        let addresses = names.into_iter().zip(ips.iter().map(Vec::as_slice)).collect();
        plan(&[HallPods { hall: "a", status, operators: None, addresses }])
            .map_or_else(|why| why, |it| it.connection_string)
    }

    #[test]
    fn a_quorum_is_mapped_with_its_ports_flags_and_families_or_nothing_is() {
        for (now, expected) in [
            (
                ["10.0.0.2", "10.0.0.1", "10.0.0.9 fd00::9"],
                "db:G1@10.0.0.2:4500:tls,10.0.0.1:4501,[fd00::9]:4500",
            ),
            (["10.0.0.7", "10.0.0.8", ""], "db:G1@10.0.0.7:4500:tls,10.0.0.8:4501,[fd00::3]:4500"),
            (["10.0.0.7", "", ""], "only 1 of 3 coordinators can be mapped"),
            (["10.0.0.1", "10.0.0.2", "fd00::3"], "3 of 3 coordinators have not moved"),
            (["10.0.0.1", "10.0.0.8", "fd00::3"], "2 of 3 coordinators have not moved"),
            (["10.0.0.2", "", "fd00::9"], "another pod now has the address of 10.0.0.2:4501"),
        ] {
            assert!(outcome(now).starts_with(expected), "{}", outcome(now));
        }
    }
}
