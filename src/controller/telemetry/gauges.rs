//! The gauges that are derived from a hall's status.

use std::borrow::Cow;

use crate::{
    api::{
        ConnectionSyncStatus, HallStatus, MemberStatus, StaleClient, TargetState, TargetStatus,
        Truth,
    },
    support::clock::Timestamp,
};

pub type Labels = Vec<(&'static str, String)>;

/// Makes a value safe for a label. Values come from outside, and the encoder does not escape them.
pub fn label(value: &str) -> String {
    let safe = |c: char| if c.is_ascii_graphic() && !matches!(c, '"' | '\\') { c } else { '_' };
    value.chars().take(600).map(safe).collect()
}

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, label(value))).collect()
}

/// A hall's status at the moment of a scrape.
pub struct ScrapedStatus<'a> {
    status: Cow<'a, ConnectionSyncStatus>,
    ready: Truth,
    reason: &'a str,
}

type Samples = Vec<(Labels, i64)>;

fn one(value: impl Into<i64>) -> Samples {
    vec![(Labels::new(), value.into())]
}

fn seconds(at: Option<Timestamp>) -> Samples {
    at.map(|at| one(at.timestamp())).unwrap_or_default()
}

impl<'a> ScrapedStatus<'a> {
    pub fn new(status: &'a ConnectionSyncStatus, now: Timestamp) -> Self {
        let (ready, reason) = status.verdict_at(now);
        // Of an expired status, only its times and its pause are still true.
        let status = if reason == "Expired" {
            Cow::Owned(ConnectionSyncStatus {
                verified_at: status.verified_at,
                valid_until: status.valid_until,
                paused: status.paused.clone(),
                ..ConnectionSyncStatus::default()
            })
        } else {
            Cow::Borrowed(status)
        };
        Self { status, ready, reason }
    }

    fn generations(&self) -> Samples {
        let info = |target: &str, id: &str, is_own: bool| {
            let owner = if is_own { "database" } else { "application" };
            (labels([("target", target), ("generation_id", id), ("owner", owner)]), 1)
        };
        // Status keeps the last generation when the database stops answering. Do not export it
        // then.
        let is_verified = self.ready != Truth::Unknown && self.status.failed_ways.is_empty();
        let database = self
            .status
            .generation_id
            .as_deref()
            .filter(|_| is_verified)
            .map(|id| info("database", id, true));
        let copies =
            self.status.targets.iter().filter_map(|row| match (&row.generation_id, row.state) {
                (Some(id), _) => Some(info(&row.name, id, row.own)),
                (None, TargetState::Stale | TargetState::Contested | TargetState::Immutable) => {
                    Some(info(&row.name, "unknown", row.own))
                }
                (None, _) => None,
            });
        database.into_iter().chain(copies).collect()
    }

    fn copies(&self, counts: impl Fn(&TargetStatus) -> bool) -> Samples {
        one(self.status.targets.iter().map(|row| i64::from(counts(row))).sum::<i64>())
    }

    fn mounting_pods(&self) -> Samples {
        let rows = self.status.targets.iter().filter_map(|row| Some((&*row.name, row.pods?)));
        let subscribers =
            self.status.subscribers.as_ref().and_then(|it| Some(("subscribers", it.pods?)));
        rows.chain(subscribers)
            .flat_map(|(name, pods)| {
                [("current", pods.current), ("behind", pods.behind), ("unknown", pods.unknown)].map(
                    |(state, count)| (labels([("target", name), ("state", state)]), count.into()),
                )
            })
            .collect()
    }

    fn client_pods(&self) -> Samples {
        let it = self.status.clients.clone().unwrap_or_default();
        [
            ("current", it.current),
            ("behind", it.behind),
            ("at_risk", it.at_risk),
            ("unknown", it.unknown),
        ]
        .map(|(state, count)| (labels([("state", state)]), count.into()))
        .into()
    }

    fn pods_at_risk(&self) -> Samples {
        let workloads = self.status.clients.iter().flat_map(|clients| &clients.workloads);
        let at_risk = workloads.filter(|workload| workload.at_risk > 0);
        at_risk.map(|it| (labels([("workload", &it.name)]), it.at_risk.into())).collect()
    }

    fn members(&self, holds: fn(&MemberStatus) -> bool) -> Samples {
        let sample = |member: &MemberStatus| {
            (
                labels([("member_id", &member.id), ("member_name", &member.name)]),
                holds(member).into(),
            )
        };
        self.status.members.iter().filter(|member| !member.unknown).map(sample).collect()
    }

    fn stale_clients(&self) -> Samples {
        let clients = self.status.stale_clients.iter().flat_map(|stale| &stale.clients);
        let sample = |client: &StaleClient| {
            let (pod, owner) = (
                client.pod.as_deref().unwrap_or_default(),
                client.owner.as_deref().unwrap_or_default(),
            );
            (
                labels([
                    ("address", &client.address),
                    ("client_pod", pod),
                    ("client_owner", owner),
                ]),
                1,
            )
        };
        clients.map(sample).collect()
    }
}

type Gauge = (&'static str, &'static str, fn(&ScrapedStatus<'_>) -> Samples);

pub const GAUGES: &[Gauge] = &[
    ("generation_info", "The generation ID of each copy, and of the database itself.", |view| {
        view.generations()
    }),
    ("in_sync", "1 while the hall is verified and Ready.", |view| one(view.ready == Truth::True)),
    ("ready_info", "The status and reason of the Ready condition.", |view| {
        vec![(labels([("status", &view.ready.to_string()), ("reason", view.reason)]), 1)]
    }),
    ("last_verified_timestamp_seconds", "When the database last answered.", |view| {
        seconds(view.status.verified_at)
    }),
    ("valid_until_timestamp_seconds", "When the last verified verdict expires.", |view| {
        // Alerts read this as "verified until". `validUntil` is renewed even when the verdict is
        // Unknown, so export the time of the last answer in that case.
        let is_unknown = view.ready == Truth::Unknown && view.reason != "Expired";
        seconds(if is_unknown { view.status.verified_at } else { view.status.valid_until })
    }),
    ("peer_info", "The verdict of each other hall, as this one sees it.", |view| {
        let info = |peer: &HallStatus| {
            let (hall, object) = (("peer_hall", &*peer.hall), ("peer_object", &*peer.object));
            (labels([hall, object, ("reason", &peer.reason)]), 1)
        };
        view.status.halls.iter().map(info).collect()
    }),
    ("copy_info", "The state of each copy.", |view| {
        let info = |row: &TargetStatus| {
            (labels([("target", &row.name), ("state", &row.state.to_string())]), 1)
        };
        view.status.targets.iter().map(info).collect()
    }),
    ("contested_copies", "Copies that another writer keeps reverting.", |view| {
        view.copies(|row| row.state == TargetState::Contested)
    }),
    (
        "same_id_drift_copies",
        "Copies with the database's generation ID and other addresses.",
        |view| {
            view.copies(|row| {
                row.generation_id == view.status.generation_id
                    && !(row.missing.is_empty() && row.extra.is_empty())
            })
        },
    ),
    ("stale_pods", "Pods behind for longer than their grace period.", |view| {
        one(view.status.pods.as_ref().map_or(0, |pods| pods.stale))
    }),
    ("unmonitored_pods", "Selected pods with no monitor.", |view| {
        one(view.status.pods.as_ref().map_or(0, |pods| pods.not_monitored))
    }),
    ("mounting_pods", "Pods that mount each copy, by what is known of their files.", |view| {
        view.mounting_pods()
    }),
    ("client_pods", "Pods that use a copy in any way, by the string that they hold.", |view| {
        view.client_pods()
    }),
    (
        "workload_pods_at_risk",
        "Pods at risk, in each of the first 20 workloads that have any.",
        |view| view.pods_at_risk(),
    ),
    (
        "certificate_expiry_timestamp_seconds",
        "When the certificate that the hall presents expires.",
        |view| seconds(view.status.certificate_expires_at),
    ),
    ("paused", "1 while the hall is paused.", |view| one(view.status.paused.is_some())),
    ("subscribers", "Subscribers, by whether they hold the database's string.", |view| {
        let known = view.status.subscribers.as_ref().filter(|_| view.ready != Truth::Unknown);
        let counts = known
            .into_iter()
            .flat_map(|it| [("current", it.in_sync), ("behind", it.total - it.in_sync)]);
        counts.map(|(state, count)| (labels([("state", state)]), count.into())).collect()
    }),
    ("subscribers_ready", "0 while the condition SubscribersReady is False.", |view| {
        let condition = view.status.conditions.iter().find(|it| it.kind == "SubscribersReady");
        condition.map(|it| one(it.status != Truth::False)).unwrap_or_default()
    }),
    ("stale_clients", "Clients whose cluster file FoundationDB reports as wrong.", |view| {
        one(view.status.stale_clients.as_ref().map_or(0, |stale| stale.count))
    }),
    ("stale_client_info", "The first ten stale clients, with pod and owner where known.", |view| {
        view.stale_clients()
    }),
    ("etcd_member_live", "1 if the member serves a local read.", |view| {
        view.members(|member| member.live)
    }),
    ("etcd_member_ready", "1 if the member serves a read that needs quorum.", |view| {
        view.members(|member| member.ready)
    }),
    ("etcd_member_learner", "1 if the member is a learner, which is never ready.", |view| {
        view.members(|member| member.learner)
    }),
    ("etcd_member_view_differs", "1 if the member's own view of the membership differs.", |view| {
        view.members(|member| member.view_differs)
    }),
];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn samples(name: &str, at: &str) -> Samples {
        let status = serde_json::from_value(json!({
            "generationID": "new",
            "validUntil": "2030-01-01T00:03:00Z",
            "conditions": [{"type": "Ready", "status": "True", "reason": "InSync"}],
            "targets": [{"name": "a\"} 1\n\\", "state": "InSync", "generationID": "new"}],
        }));
        let (status, now) = (status.unwrap(), at.parse().unwrap());
        GAUGES.iter().find(|gauge| gauge.0 == name).unwrap().2(&ScrapedStatus::new(&status, now))
    }

    #[test]
    fn an_expired_verdict_is_not_in_sync_and_shows_no_generation() {
        assert_eq!(samples("in_sync", "2030-01-01T00:02:59Z"), one(1));
        assert_eq!(samples("in_sync", "2030-01-01T00:03:00Z"), one(0));
        assert_eq!(samples("generation_info", "2030-01-01T00:03:00Z"), []);
    }

    #[test]
    fn outside_text_cannot_leave_its_label() {
        assert_eq!(samples("copy_info", "2030-01-01T00:00:00Z")[0].0[0].1, "a_}_1__");
    }
}
