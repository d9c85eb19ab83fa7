//! What status says of etcd's members.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::text::some_of;

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent observations")]
pub struct MemberStatus {
    /// The member's ID, in hexadecimal.
    pub id: String,
    /// Its name, which need not be unique.
    pub name: String,
    /// Its first client URL.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// Whether it is a learner.
    pub learner: bool,
    /// Whether it serves a local read.
    pub live: bool,
    /// Whether it serves a read that needs quorum.
    pub ready: bool,
    /// Whether its own view of the membership differs from the cluster's.
    pub view_differs: bool,
    /// TLS to it fails, so nothing is known of its health, and live and ready are false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// What is wrong with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl MemberStatus {
    /// Why these members have no quorum. `None` if they have, or if that cannot be told.
    pub fn lack_of_quorum(members: &[Self]) -> Option<String> {
        let voters: Vec<_> = members.iter().filter(|member| !member.learner).collect();
        if voters.is_empty() || voters.iter().any(|voter| voter.ready || voter.unknown) {
            return None;
        }
        let down = voters.iter().filter(|voter| !voter.live);
        let mut down: Vec<_> =
            down.map(|it| if it.name.is_empty() { &it.id } else { &it.name }).collect();
        down.sort();
        let (all, count, names) = (voters.len(), down.len(), some_of(down, 7));
        Some(if count == all {
            format!("no member is reachable ({names})")
        } else if count * 2 >= all {
            format!(
                "no quorum: {count} of {all} voters {} down ({names})",
                if count == 1 { "is" } else { "are" }
            )
        } else {
            format!("no quorum: {} of {all} voters run, but they have no leader", all - count)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each member: ready, live only, down, unknown, or a learner that is down.
    fn lack(states: &str) -> Option<String> {
        let member = |(at, state): (usize, char)| MemberStatus {
            name: format!("m{}", at + 1),
            live: "rl".contains(state),
            ready: state == 'r',
            unknown: state == '?',
            learner: state == 'L',
            ..MemberStatus::default()
        };
        MemberStatus::lack_of_quorum(&states.chars().enumerate().map(member).collect::<Vec<_>>())
    }

    #[test]
    fn a_lost_quorum_names_the_voters_that_are_down() {
        assert_eq!(lack("ldldL").unwrap(), "no quorum: 2 of 4 voters are down (m2, m4)");
        assert_eq!(lack("dd").unwrap(), "no member is reachable (m1, m2)");
        assert_eq!(lack("lld").unwrap(), "no quorum: 2 of 3 voters run, but they have no leader");
        assert_eq!(["", "rdd", "??d"].map(lack), [None, None, None]);
    }
}
