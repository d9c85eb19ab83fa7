//! Recording which pod is each coordinator. `recover` needs this after every pod's address has
//! changed, when it can no longer be worked out.

use super::facts::Facts;
use crate::{
    api::{ConnectionSyncStatus, CoordinatorPod},
    value::socket_of,
};

pub fn record(facts: &Facts<'_>, before: &ConnectionSyncStatus) -> Vec<CoordinatorPod> {
    let Some(answer) = facts.published() else { return before.coordinators.clone() };
    let is_unchanged = before.connection_string.as_deref() == Some(&answer.string.text);
    let identify = |address: &String| {
        // Keep the recorded pod while the string is unchanged: a coordinator's data stays with its
        // pod, even if another pod is given its address.
        let known = before.coordinators.iter().find(|it| it.address == *address);
        let (ip, mut pods) = (socket_of(address)?.ip(), facts.snapshot.pods.of_database.iter());
        let found = pods.find(|pod| pod.addresses.contains(&ip));
        let found =
            found.map(|pod| CoordinatorPod { address: address.clone(), pod: pod.name.to_string() });
        known.filter(|_| is_unchanged).cloned().or(found)
    };
    answer.string.value.members.iter().filter_map(identify).collect()
}
