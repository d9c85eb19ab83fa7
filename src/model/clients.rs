//! The pods that use a copy, counted and grouped by workload.

use std::{cmp::Reverse, collections::BTreeMap, rc::Rc};

use super::{
    past::ClientState,
    pods::{Pod, Workload},
};
use crate::{
    api::{ClientsStatus, Delivery, WorkloadStatus, annotation},
    support::{clock::Timestamp, text::shell_word},
    value::{Answer, Endpoint},
};

const MAX_WORKLOADS: usize = 20;
const MAX_PODS_NAMED: usize = 3;
/// The kinds whose pods kubectl can replace, one after another.
pub const ROLLED_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// One pod's use of one copy.
#[derive(Clone)]
pub struct Client {
    pub pod: Rc<Pod>,
    /// The copy's label.
    pub copy: Rc<str>,
    pub delivery: Delivery,
    pub state: ClientState,
    /// Since when the copy has been right. `None` if a new pod could not count on it.
    pub copy_is_right_since: Option<Timestamp>,
}

/// etcd reads its list of peers only until it has data, so a member is never behind.
pub fn is_an_etcd_member(pod: &Pod, answer: &Answer) -> bool {
    let is_at = |url: &Endpoint| match url.host.parse() {
        Ok(ip) => pod.addresses.contains(&ip) && !pod.is_on_host_network,
        Err(_) => url.host.split('.').next() == Some(&pod.name),
    };
    answer.members.iter().any(|member| {
        member.name == *pod.name || member.peer_urls.iter().chain(&member.client_urls).any(is_at)
    })
}

/// A pod with several uses counts once, by the worst.
pub fn count_clients<'a>(clients: impl IntoIterator<Item = &'a Client>) -> ClientsStatus {
    let mut by_pod = BTreeMap::<_, &Client>::new();
    for client in clients {
        let worst = by_pod.entry((&client.pod.namespace, &client.pod.name)).or_insert(client);
        if client.state > worst.state {
            *worst = client;
        }
    }
    let mut status = ClientsStatus::default();
    let mut by_workload = BTreeMap::<_, Vec<&Client>>::new();
    for client in by_pod.into_values() {
        *match client.state {
            ClientState::Current => &mut status.current,
            ClientState::Unknown | ClientState::PerhapsBehind => &mut status.unknown,
            ClientState::Behind => &mut status.behind,
            ClientState::AtRisk => &mut status.at_risk,
        } += 1;
        if client.state >= ClientState::PerhapsBehind {
            by_workload.entry(client.pod.workload()).or_default().push(client);
        }
    }
    let mut workloads = Vec::from_iter(by_workload);
    workloads.iter_mut().for_each(|(_, clients)| clients.sort_by_key(|it| Reverse(it.state)));
    workloads.sort_by_key(|(_, clients)| Reverse(clients[0].state));
    let named = workloads.iter().take(MAX_WORKLOADS);
    status.workloads = named.map(|(workload, clients)| row(*workload, clients)).collect();
    status
}

/// `clients` has the worst first.
fn row(workload: Workload<'_>, clients: &[&Client]) -> WorkloadStatus {
    let count = |state| clients.iter().map(|it| i32::from(it.state == state)).sum();
    let named = clients.iter().take(MAX_PODS_NAMED);
    let pods: Vec<_> = named.map(|it| it.pod.name.to_string()).collect();
    let arguments = match clients[0].delivery {
        // Any change to a pod makes its kubelet refresh its volumes.
        Delivery::Volume => format!(
            "annotate --overwrite pod {} {}=\"$(date +%s)\"",
            pods.iter().map(|it| shell_word(it)).collect::<Vec<_>>().join(" "),
            annotation::REPAIRED_AT
        ),
        _ => restart_arguments(workload, &pods[0]),
    };
    let covered = match clients[0].delivery {
        Delivery::Volume => pods.len(),
        _ if ROLLED_KINDS.contains(&workload.kind) => clients.len(),
        _ => 1,
    };
    let more = clients.len() - covered;
    let arguments = if more > 0 {
        format!("{arguments}; echo 'Then do the same for {more} more'")
    } else {
        arguments
    };
    WorkloadStatus {
        name: workload.to_string(),
        copy: clients[0].copy.to_string(),
        taken_by: clients[0].delivery,
        behind: count(ClientState::Behind),
        at_risk: count(ClientState::AtRisk),
        unknown: count(ClientState::PerhapsBehind),
        command: format!("kubectl -n {} {arguments}", shell_word(workload.namespace)),
        pods,
        restart: None,
    }
}

/// The arguments with which kubectl restarts a workload, or else its pod `pod`.
pub fn restart_arguments(Workload { kind, name, .. }: Workload<'_>, pod: &str) -> String {
    match kind {
        _ if ROLLED_KINDS.contains(&kind) => {
            format!("rollout restart {}/{}", kind.to_lowercase(), shell_word(name))
        }
        // Nothing would make this pod again, so the command must not delete it.
        "Pod" => {
            format!("get pod {} -o yaml  # it has no owner: recreate it from this", shell_word(pod))
        }
        "Job" => format!("get pod {}  # deleting a pod of a Job loses its work", shell_word(pod)),
        _ => format!("delete pod {}", shell_word(pod)),
    }
}
