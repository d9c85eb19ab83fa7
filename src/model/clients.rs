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
    /// The copy's name in status, such as `configmap/app:cluster-file`.
    pub copy: Rc<str>,
    pub delivery: Delivery,
    pub state: ClientState,
    /// Since when the copy has been right. `None` while it is wrong or keeps being reverted, when a
    /// restart would not help.
    pub copy_is_right_since: Option<Timestamp>,
}

/// Whether the pod has a member's name or address. Such a pod is no client: etcd reads its list of
/// peers only until it has data.
pub fn is_an_etcd_member(pod: &Pod, answer: &Answer) -> bool {
    let is_at = |url: &Endpoint| match url.host.parse() {
        Ok(ip) => pod.addresses.contains(&ip) && !pod.is_on_host_network,
        Err(_) => url.host.split('.').next() == Some(&pod.name),
    };
    // Names such as `etcd-0` are common, and a host under `NAMESPACE.svc` shows which one is meant.
    let is_elsewhere = |url: &Endpoint| {
        let labels = url.host.split('.');
        let namespace = labels.clone().zip(labels.skip(1)).find(|(_, next)| *next == "svc");
        namespace.is_some_and(|(namespace, _)| *namespace != *pod.namespace)
    };
    answer.members.iter().any(|member| {
        let urls = || member.peer_urls.iter().chain(&member.client_urls);
        (member.name == *pod.name || urls().any(is_at)) && !urls().any(is_elsewhere)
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
    // A restart also mends a volume, so one pod that needs it decides the command.
    let shown = clients.iter().find(|it| it.delivery != Delivery::Volume).unwrap_or(&clients[0]);
    let arguments = match shown.delivery {
        // Any change to a pod makes its kubelet refresh its volumes.
        Delivery::Volume => format!(
            "annotate --overwrite pod {} {}=\"$(date +%s)\"",
            pods.iter().map(|it| shell_word(it)).collect::<Vec<_>>().join(" "),
            annotation::REPAIRED_AT
        ),
        _ => restart_arguments(workload, &shown.pod.name),
    };
    let covered = match shown.delivery {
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
        copy: shown.copy.to_string(),
        taken_by: shown.delivery,
        behind: count(ClientState::Behind),
        at_risk: count(ClientState::AtRisk),
        // A pod that nothing casts doubt on is in the hall's total, but in no workload's row.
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
        "Job" => {
            format!("get pod {}; echo 'Deleting a pod of a Job loses its work'", shell_word(pod))
        }
        _ => format!("delete pod {}", shell_word(pod)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Member, Publishing, Roster};

    fn pod(namespace: &str, name: &str, owner: &str) -> Pod {
        let (namespace, name, owner) = (namespace.into(), name.into(), Some(owner.into()));
        Pod { namespace, name, owner, ..Pod::default() }
    }

    fn command(owner: &str, uses: [(Delivery, ClientState); 2]) -> String {
        let client = |(name, (delivery, state))| Client {
            pod: pod("team", name, owner).into(),
            copy: "cm/app:cluster-file".into(),
            delivery,
            state,
            copy_is_right_since: None,
        };
        let clients: Vec<_> = ["one", "two"].into_iter().zip(uses).map(client).collect();
        count_clients(&clients).workloads.remove(0).command
    }

    #[test]
    fn a_workload_is_restarted_if_any_pod_needs_that() {
        let uses =
            [(Delivery::Volume, ClientState::AtRisk), (Delivery::Environment, ClientState::Behind)];
        assert_eq!(
            command("Deployment/app", uses),
            "kubectl -n team rollout restart deployment/app"
        );
    }

    #[test]
    fn a_jobs_command_deletes_nothing_and_counts_the_other_pods() {
        assert_eq!(
            command("Job/backup", [(Delivery::Environment, ClientState::Behind); 2]),
            "kubectl -n team get pod one; echo 'Deleting a pod of a Job loses its work'; \
             echo 'Then do the same for 1 more'"
        );
    }

    #[test]
    fn a_members_namesake_in_another_namespace_is_a_client() {
        let member = Member {
            id: 1,
            name: "etcd-0".into(),
            client_urls: vec!["http://etcd-0.etcd.db.svc:2379".into()],
            peer_urls: vec!["http://etcd-0.etcd.db.svc:2380".into()],
            is_learner: false,
        };
        let answer = Roster::new(1, vec![member]).answer(Publishing::default()).unwrap();
        assert!(is_an_etcd_member(&pod("db", "etcd-0", "StatefulSet/etcd"), &answer));
        assert!(!is_an_etcd_member(&pod("team", "etcd-0", "StatefulSet/etcd"), &answer));
    }
}
