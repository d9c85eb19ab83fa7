//! `status.subscribers` and the `SubscribersReady` condition. Subscribers never affect Ready.

use super::{facts::Facts, mounts::PodJudge};
use crate::{
    api::{SubscribersStatus, TargetState, TargetStatus, Truth},
    model::{ApiError, Finding},
    support::text::some_of,
};

const MAX_NAMED: usize = 10;

/// Builds `status.subscribers`. `row` builds the status row of one subscriber.
pub fn status(
    facts: &Facts<'_>,
    row: impl Fn(&Finding) -> TargetStatus,
) -> Option<SubscribersStatus> {
    let (snapshot, all) = (facts.snapshot, &facts.outcome.subscribers);
    snapshot.sync.spec.subscribers.as_ref()?;
    let before = snapshot.status().and_then(|status| status.subscribers.as_ref());
    let count = |count: usize| count.try_into().unwrap_or(i32::MAX);
    let behind =
        all.iter().filter(|it| !matches!(it.state, TargetState::InSync | TargetState::Unknown));
    let mounting = all.iter().flat_map(|it| snapshot.pods.mounting(&it.target.place));
    let pods = Some(PodJudge::new(facts).count(mounting)).filter(|it| it.mounting > 0);
    (snapshot.has_subscribers == Ok(true)).then(|| SubscribersStatus {
        total: count(all.len()),
        in_sync: count(all.iter().filter(|it| it.state == TargetState::InSync).count()),
        behind: behind.take(MAX_NAMED).map(row).collect(),
        pods: if snapshot.pods.loading { before.and_then(|it| it.pods) } else { pods },
    })
}

/// The status, reason and message of `SubscribersReady`.
pub fn verdict(
    facts: &Facts<'_>,
    status: Option<&SubscribersStatus>,
) -> Option<(Truth, &'static str, String)> {
    facts.snapshot.sync.spec.subscribers.as_ref()?;
    Some(match (&facts.snapshot.has_subscribers, status) {
        (Err(error @ ApiError::Forbidden { .. }), _) => {
            (Truth::False, "Forbidden", format!("{error}. Set the chart's subscribers.enabled."))
        }
        (Err(error), _) => (Truth::Unknown, "Unlisted", format!("They cannot be listed: {error}.")),
        (_, None) => (Truth::Unknown, "Unlisted", "They are being listed.".to_owned()),
        _ if facts.published().is_none() => {
            (Truth::Unknown, "Unverified", "See the Ready condition.".to_owned())
        }
        (_, Some(SubscribersStatus { total, in_sync, behind, .. })) => {
            let counts = format!("{in_sync} of {total} hold the database's string.");
            let named = behind.iter().map(|row| format!("{} is {}", row.name, row.state));
            match some_of(named, 3) {
                _ if in_sync == total => (Truth::True, "InSync", counts),
                named => (Truth::False, "Behind", format!("{counts} {named}.")),
            }
        }
    })
}
