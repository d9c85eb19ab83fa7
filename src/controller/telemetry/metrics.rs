//! Metrics, computed at each scrape from each hall's last status, so that no outdated series
//! lingers.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use chrono::Utc;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};

use super::gauges::{GAUGES, Labels, ScrapedStatus, label, labels};
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, PeerStatus, TargetStatus, name_of, namespace_of},
    model::{Pin, Progress},
};

const BUCKETS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0];
/// Buckets for the time to reach pods. A kubelet can take 90 seconds to refresh a mount by itself.
const POD_BUCKETS: [f64; 10] = [0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 90.0, 600.0, 3600.0];

#[derive(Clone, Debug)]
pub struct Metrics(Arc<Mutex<MetricsState>>);

#[derive(Debug, Default)]
struct MetricsState {
    own_hall: String,
    is_leader: bool,
    /// Whether the controller can list its ConnectionSyncs, as of the current scrape.
    has_caches: bool,
    peers: Vec<PeerStatus>,
    halls: BTreeMap<u64, HallSeries>,
    last_id: u64,
}

#[derive(Debug)]
struct HallSeries {
    labels: Labels,
    /// The label that tells apart databases of one name. It outlasts `forget_status`.
    cluster_id: Labels,
    /// Empty, which reads as Pending, until this replica's first reconcile as leader.
    status: ConnectionSyncStatus,
    repairs: BTreeMap<String, u64>,
    generation_changes: u64,
    evictions: u64,
    answered: u64,
    unanswered: u64,
    probe_seconds: Histogram,
    convergence_seconds: Histogram,
    pod_convergence_seconds: Histogram,
}

impl Metrics {
    pub fn new(own_hall: Option<&str>) -> Self {
        Self(Arc::new(Mutex::new(MetricsState {
            own_hall: label(own_hall.unwrap_or_default()),
            ..MetricsState::default()
        })))
    }

    fn state(&self) -> MutexGuard<'_, MetricsState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_leader(&self, is_leader: bool) {
        self.state().is_leader = is_leader;
    }

    pub fn set_peers(&self, peers: Vec<PeerStatus>) {
        self.state().peers = peers;
    }

    pub fn hall(&self, sync: &ConnectionSync) -> HallMetrics {
        let object = format!("{}/{}", namespace_of(sync), name_of(sync));
        let hall = HallSeries {
            labels: labels([
                ("database", &sync.spec.database),
                ("hall", &sync.spec.hall),
                ("object", &object),
            ]),
            cluster_id: cluster_id(sync.status.as_ref()),
            status: ConnectionSyncStatus::default(),
            repairs: BTreeMap::new(),
            generation_changes: 0,
            evictions: 0,
            answered: 0,
            unanswered: 0,
            probe_seconds: Histogram::new(BUCKETS),
            convergence_seconds: Histogram::new(BUCKETS),
            pod_convergence_seconds: Histogram::new(POD_BUCKETS),
        };
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        state.halls.insert(id, hall);
        HallMetrics { metrics: self.clone(), id }
    }

    pub(super) fn render(&self, has_caches: bool) -> String {
        self.state().has_caches = has_caches;
        let mut registry = Registry::with_prefix("hallsync");
        registry.register_collector(Box::new(self.clone()));
        let mut body = String::new();
        let _ = text::encode(&mut body, &registry);
        body
    }
}

/// The `cluster_id` label. It is left out if nothing is pinned, or only a description, which
/// several databases may share.
fn cluster_id(status: Option<&ConnectionSyncStatus>) -> Labels {
    match status.and_then(Pin::of) {
        Some(Pin::ClusterId(id)) => labels([("cluster_id", id)]),
        Some(Pin::Description(_)) | None => Labels::new(),
    }
}

/// One ConnectionSync's series. They end when this is dropped.
pub struct HallMetrics {
    metrics: Metrics,
    id: u64,
}

impl HallMetrics {
    fn change(&self, change: impl FnOnce(&mut HallSeries)) {
        self.metrics.state().halls.get_mut(&self.id).map(change);
    }

    pub fn record_probe(&self, was_answered: bool, took: Duration) {
        self.change(|hall| {
            *if was_answered { &mut hall.answered } else { &mut hall.unanswered } += 1;
            hall.probe_seconds.observe(took.as_secs_f64());
        });
    }

    pub fn record_eviction(&self) {
        self.change(|hall| hall.evictions += 1);
    }

    /// `repaired` names rows of `status.targets`. Subscribers have no series of their own.
    pub fn record<'a>(
        &self,
        status: Option<ConnectionSyncStatus>,
        repaired: impl Iterator<Item = &'a str>,
        progress: Progress,
    ) {
        self.change(|hall| {
            for target in repaired {
                *hall.repairs.entry(target.to_owned()).or_default() += 1;
            }
            if let Some(took) = progress.in_pods {
                hall.pod_convergence_seconds.observe(took.as_secs_f64());
            }
            if let Some(took) = progress.in_copies {
                hall.convergence_seconds.observe(took.as_secs_f64());
            }
            let Some(status) = status else { return };
            hall.cluster_id = cluster_id(Some(&status));
            let before = hall.status.generation_id.as_ref();
            hall.generation_changes +=
                u64::from(before.is_some() && before != status.generation_id.as_ref());
            // Counters start at zero, so that the first repair shows as an increase.
            let count = |row: &TargetStatus| {
                (row.name.clone(), hall.repairs.get(&row.name).copied().unwrap_or(0))
            };
            hall.repairs = status.targets.iter().map(count).collect();
            // No gauge reads these, so they need not take memory.
            hall.status = ConnectionSyncStatus {
                connection_string: None,
                seed_connection_string: None,
                history: Vec::new(),
                interventions: Vec::new(),
                ..status
            };
        });
    }

    /// For a replica that stands by: if it leads again, it must not export the verdict of back then.
    pub fn forget_status(&self) {
        self.change(|hall| hall.status = ConnectionSyncStatus::default());
    }
}

impl Drop for HallMetrics {
    fn drop(&mut self) {
        self.metrics.state().halls.remove(&self.id);
    }
}

struct Families<'a, 'b> {
    encoder: DescriptorEncoder<'b>,
    halls: Vec<(&'a HallSeries, ScrapedStatus<'a>)>,
}

impl<'a> Families<'a, '_> {
    fn add<M: EncodeMetric, S: IntoIterator<Item = (Labels, M)>>(
        &mut self,
        (name, help, kind): (&str, &str, MetricType),
        samples: impl Fn(&'a HallSeries, &ScrapedStatus<'a>) -> S,
    ) -> fmt::Result {
        let mut family = self.encoder.encode_descriptor(name, help, None, kind)?;
        for (hall, view) in &self.halls {
            for (own, metric) in samples(hall, view) {
                let all = [&*hall.labels, &own, &hall.cluster_id].concat();
                metric.encode(family.encode_family(&all)?)?;
            }
        }
        Ok(())
    }
}

impl MetricsState {
    /// The series of the process itself, which belong to no ConnectionSync.
    fn encode_own(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let hall = ("hall", &*self.own_hall);
        let once = |holds: bool| vec![(labels([hall]), i64::from(holds))];
        let by_peer = |value: fn(&PeerStatus) -> Option<i64>| {
            let sample =
                |peer: &PeerStatus| Some((labels([hall, ("peer", &peer.name)]), value(peer)?));
            self.peers.iter().filter_map(sample).collect()
        };
        for (name, help, samples) in [
            ("leader", "1 on the replica that does the work.", once(self.is_leader)),
            (
                "serving",
                "1 on the leader, while it can list its ConnectionSyncs.",
                once(self.is_leader && self.has_caches),
            ),
            (
                "peer_up",
                "0 while another Kubernetes cluster cannot be read.",
                by_peer(|it| Some(it.up.into())),
            ),
            (
                "peer_token_expiry_timestamp_seconds",
                "When the token for another Kubernetes cluster expires.",
                by_peer(|it| Some(it.token_expires_at?.timestamp())),
            ),
        ] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in samples {
                ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        use MetricType::{Counter, Gauge, Histogram};
        let (state, now) = (self.state(), Utc::now());
        state.encode_own(&mut encoder)?;
        let halls = state.halls.values().filter(|_| state.is_leader);
        let halls = halls.map(|hall| (hall, ScrapedStatus::new(&hall.status, now)));
        let mut families = Families { encoder, halls: halls.collect() };
        for (name, help, samples) in GAUGES {
            families.add((name, help, Gauge), |_, view| {
                samples(view).into_iter().map(|(own, value)| (own, ConstGauge::new(value)))
            })?;
        }
        families.add(("repairs", "Copies written.", Counter), |hall, _| {
            hall.repairs
                .iter()
                .map(|(target, &count)| (labels([("target", target)]), ConstCounter::new(count)))
        })?;
        families
            .add(("evictions", "Pods evicted because they were at risk.", Counter), |hall, _| {
                [(Labels::new(), ConstCounter::new(hall.evictions))]
            })?;
        families.add(("probes", "Reads of the database by reconciles.", Counter), |hall, _| {
            [("answered", hall.answered), ("unanswered", hall.unanswered)]
                .map(|(outcome, count)| (labels([("outcome", outcome)]), ConstCounter::new(count)))
        })?;
        families.add(
            ("generation_changes", "Changes of the database's generation.", Counter),
            |hall, _| [(Labels::new(), ConstCounter::new(hall.generation_changes))],
        )?;
        families.add(
            ("probe_duration_seconds", "How long a read of the database took.", Histogram),
            |hall, _| [(Labels::new(), hall.probe_seconds.clone())],
        )?;
        families.add(
            (
                "convergence_seconds",
                "From when the database first reported a new generation until every copy held it.",
                Histogram,
            ),
            |hall, _| [(Labels::new(), hall.convergence_seconds.clone())],
        )?;
        families.add(
            (
                "pod_convergence_seconds",
                "From when the database first reported a new generation until the last pod reported it.",
                Histogram,
            ),
            |hall, _| [(Labels::new(), hall.pod_convergence_seconds.clone())],
        )
    }
}
