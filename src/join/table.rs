//! What a member should do, given what the cluster says and what is on its disk. No I/O.

use super::{data::Data, settings};
use crate::value::{Endpoint, Member, Roster};

/// The member that is about to start.
pub struct Applicant {
    pub name: String,
    pub peer_url: Endpoint,
}

pub struct ClusterView {
    pub roster: Roster,
    /// Without quorum, the list is one member's own and may be old.
    pub has_quorum: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum JoinStep {
    /// Start for the first time, with this initial cluster.
    Join(String),
    /// Start from the data, which holds the membership. The text says why.
    Restart(String),
    /// The data belongs to another member or cluster, and is in the way.
    MoveAside(String),
    Wait(String),
    /// Waiting will not help.
    Refuse(String),
}

/// `view` is the cluster's membership, or the reason why no member answered.
pub fn decide(applicant: &Applicant, view: Result<&ClusterView, &str>, data: Data) -> JoinStep {
    let view = match (view, data) {
        (Ok(view), _) => view,
        (Err(why), Data::Absent) => {
            return JoinStep::Wait(format!("there is no data here, and no member answers ({why})"));
        }
        // After the whole cluster has stopped, some member must start without an answer.
        (Err(why), _) => return JoinStep::Restart(format!("no member answers ({why})")),
    };
    let mut matches = view.roster.members.iter().filter(|member| applicant.is(member));
    match (matches.next(), matches.next()) {
        (None, _) => unlisted(applicant, view, data),
        (Some(member), None) => listed(applicant, member, view, data),
        (Some(one), Some(other)) => JoinStep::Refuse(format!(
            "members {:x} and {:x} both have the peer URL {}; remove one",
            one.id, other.id, applicant.peer_url
        )),
    }
}

impl Applicant {
    pub fn is(&self, member: &Member) -> bool {
        member.peer_endpoints().any(|url| url == self.peer_url)
    }

    fn name_clash(&self, roster: &Roster) -> Option<String> {
        let holder = roster.members.iter().find(|m| m.name == self.name && !self.is(m))?;
        Some(format!("the name {} is taken by member {:x}", self.name, holder.id))
    }
}

fn listed(applicant: &Applicant, member: &Member, view: &ClusterView, data: Data) -> JoinStep {
    let (id, cluster) = (member.id, view.roster.cluster_id);
    // A member that crashed before it published its name may have voted, so its data counts.
    if data == (Data::Of { cluster, member: id }) {
        return JoinStep::Restart(format!("the data is that of member {id:x}"));
    }
    match data {
        Data::Absent if member.has_started() => JoinStep::Refuse(format!(
            "member {id:x} has run before, and its data is lost. Remove it with `etcdctl member \
             remove {id:x}`, and add it again"
        )),
        Data::Unnamed if !member.name.is_empty() => {
            JoinStep::Restart(format!("member {id:x} has run before"))
        }
        Data::Of { .. } if !member.name.is_empty() => JoinStep::Restart(format!(
            "member {id:x} has run before. Warning: this is {data}, and its peers may refuse it"
        )),
        _ if let Some(clash) = applicant.name_clash(&view.roster) => {
            JoinStep::Refuse(format!("{clash}; choose another, or remove that member"))
        }
        Data::Absent => settings::initial_cluster(&view.roster, id, &applicant.name)
            .map_or_else(JoinStep::Refuse, JoinStep::Join),
        _ if view.has_quorum || needs_newcomers(&view.roster) => {
            JoinStep::MoveAside(format!("member {id:x} is new, but here is {data}"))
        }
        _ => JoinStep::Wait(format!(
            "here is {data}, and only a quorum can tell whether it is stale"
        )),
    }
}

/// Whether the cluster cannot have quorum until a new voter starts, as after adding a second voter.
fn needs_newcomers(roster: &Roster) -> bool {
    let voters = || roster.members.iter().filter(|member| !member.is_learner);
    voters().filter(|member| member.has_started()).count() * 2 <= voters().count()
}

fn unlisted(applicant: &Applicant, view: &ClusterView, data: Data) -> JoinStep {
    let Applicant { name, peer_url } = applicant;
    let roster = &view.roster;
    let absence =
        format!("no member of cluster {:x} has the peer URL {peer_url}", roster.cluster_id);
    let add = format!("`etcdctl member add {name} --peer-urls={peer_url}`");
    match data {
        Data::Absent => {
            let clash = applicant.name_clash(roster).map(|clash| format!(", and {clash}"));
            JoinStep::Wait(format!("{absence}{}. Add it with {add}", clash.unwrap_or_default()))
        }
        Data::Of { cluster, .. } if cluster != roster.cluster_id => {
            let why = format!("{absence}, and here is {data}");
            if view.has_quorum { JoinStep::MoveAside(why) } else { JoinStep::Wait(why) }
        }
        Data::Of { member, .. } if roster.members.iter().any(|other| other.id == member) => {
            JoinStep::Wait(format!(
                "{absence}, but the data is that of member {member:x}. If it has moved here, run \
                 `etcdctl member update {member:x} --peer-urls={peer_url}`"
            ))
        }
        // Without quorum the list may be outdated, and lack this member although the quorum needs
        // it.
        _ if !view.has_quorum => JoinStep::Restart("the cluster has no quorum".to_owned()),
        _ => JoinStep::Wait(format!(
            "{absence}, but here is {data}, as after a removal. Clear the data, and add the \
             member with {add}"
        )),
    }
}

#[cfg(test)]
mod tests;
