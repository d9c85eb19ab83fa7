//! Leader election. It only saves work: safety rests on conditional writes, whoever leads.

use std::time::{Duration, Instant};

use chrono::{SecondsFormat, Utc};
use futures::{Stream, StreamExt};
use kube::runtime::watcher::{Config, Event};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    kubernetes::{
        ApiServer, Collection, watch,
        wire::{Trimmed, version_of},
    },
    model::{ApiError, Version},
};

const RETRY_PERIOD: Duration = Duration::from_millis(250);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LeaseSpec {
    holder_identity: String,
    lease_duration_seconds: Option<u32>,
    lease_transitions: i32,
}

type Lease = Trimmed<LeaseSpec, IgnoredAny>;

pub struct Election {
    pub api: ApiServer,
    pub namespace: String,
    pub name: String,
    pub identity: String,
    pub duration: Duration,
}

enum LeaseState {
    Holding,
    /// Another holds the Lease, which lapses after this long unless it is renewed.
    Waiting(Duration),
}

/// The Lease's version, and since when this process has seen it.
type SeenVersion = Option<(Version, Instant)>;

impl Election {
    /// Runs until it is dropped, and calls `lead` with each change of role.
    pub async fn run(&self, lead: impl Fn(bool)) {
        let mut seen = None;
        loop {
            let acquired = self.stand_by(&mut seen).await;
            tracing::info!(lease = self.name, "leading");
            lead(true);
            self.hold(acquired, &mut seen).await;
            tracing::warn!(lease = self.name, "the Lease was lost; standing by");
            lead(false);
        }
    }

    fn renewal_period(&self) -> Duration {
        self.duration / 5
    }

    /// Ends with the time from which the Lease is held.
    async fn stand_by(&self, seen: &mut SeenVersion) -> Instant {
        let only_this = Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = watch(&self.api, Collection::LEASES, Some(&self.namespace), only_this);
        let mut last_warning = None;
        loop {
            let began = Instant::now();
            // The watch only shortens the wait, so one that is refused or silent does no harm.
            let pause = match self.try_to_hold(seen).await {
                Ok(LeaseState::Holding) => return began,
                Ok(LeaseState::Waiting(left)) => left.min(self.renewal_period()),
                Err(ApiError::Conflict) => RETRY_PERIOD,
                Err(error) => {
                    self.warn_once(error, &mut last_warning);
                    self.renewal_period()
                }
            };
            let _ = tokio::time::timeout(pause, next_change(&mut changes)).await;
        }
    }

    /// Renews until the Lease is another's, or until just before a standby may take it.
    async fn hold(&self, mut renewed: Instant, seen: &mut SeenVersion) {
        let mut pause = self.renewal_period();
        let mut last_warning = None;
        loop {
            let attempt = async {
                tokio::time::sleep(pause).await;
                (Instant::now(), self.try_to_hold(seen).await)
            };
            let patience = (self.duration * 3 / 5).saturating_sub(renewed.elapsed());
            match tokio::time::timeout(patience, attempt).await {
                Ok((began, Ok(LeaseState::Holding))) => {
                    (renewed, pause, last_warning) = (began, self.renewal_period(), None);
                }
                Ok((_, Err(error))) => {
                    self.warn_once(error, &mut last_warning);
                    pause = RETRY_PERIOD;
                }
                Ok((_, Ok(LeaseState::Waiting(_)))) | Err(_) => return,
            }
        }
    }

    fn warn_once(&self, error: ApiError, last: &mut Option<ApiError>) {
        if error != ApiError::Conflict && last.as_ref() != Some(&error) {
            tracing::warn!(lease = self.name, %error, "the Lease cannot be read or written");
            *last = Some(error);
        }
    }

    /// Expiry is judged by how long this process has seen no change, never by another machine's clock.
    async fn try_to_hold(&self, seen: &mut SeenVersion) -> Result<LeaseState, ApiError> {
        let leases = self.api.at(Collection::LEASES, &*self.namespace);
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let mut spec = json!({
            "holderIdentity": self.identity,
            "renewTime": now,
            "leaseDurationSeconds": self.duration.as_secs(),
        });
        let Some(lease) = leases.get::<Lease>(&self.name).await? else {
            spec["acquireTime"] = now.into();
            let lease = json!({"metadata": {"name": self.name}, "spec": spec});
            return leases.create::<Lease>(&lease).await.map(|_| LeaseState::Holding);
        };
        let (version, held) = (version_of(&lease.metadata)?, lease.spec.unwrap_or_default());
        seen.take_if(|(known, _)| *known != version);
        let unchanged_for =
            seen.get_or_insert_with(|| (version.clone(), Instant::now())).1.elapsed();
        if held.holder_identity != self.identity {
            // Go by the holder's duration, since that sets how often it renews. Take over after three
            // quarters of it, so that the whole handover fits within it.
            let theirs = held.lease_duration_seconds.map(|s| Duration::from_secs(s.into()));
            let left = (theirs.unwrap_or(self.duration) * 3 / 4).saturating_sub(unchanged_for);
            if !held.holder_identity.is_empty() && !left.is_zero() {
                return Ok(LeaseState::Waiting(left));
            }
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] = held.lease_transitions.saturating_add(1).into();
        }
        let written = leases.patch::<Lease>(&self.name, &version, json!({"spec": spec})).await;
        written.map(|_| LeaseState::Holding)
    }

    /// Lets the standby take over at once.
    pub async fn release(&self) {
        // A renewal that was cut short may still land, between the read and the write.
        let release = async { while self.try_to_release().await == Err(ApiError::Conflict) {} };
        let _ = tokio::time::timeout(RELEASE_DEADLINE, release).await;
    }

    async fn try_to_release(&self) -> Result<(), ApiError> {
        let leases = self.api.at(Collection::LEASES, &*self.namespace);
        let Some(lease) = leases.get::<Lease>(&self.name).await? else { return Ok(()) };
        if lease.spec.is_none_or(|spec| spec.holder_identity != self.identity) {
            return Ok(());
        }
        let patch = json!({"spec": {"holderIdentity": null}});
        leases.patch::<Lease>(&self.name, &version_of(&lease.metadata)?, patch).await.map(drop)
    }
}

async fn next_change(changes: &mut (impl Stream<Item = Result<Event<Lease>, ApiError>> + Unpin)) {
    while let Some(change) = changes.next().await {
        if matches!(change, Ok(Event::InitApply(_) | Event::Apply(_) | Event::Delete(_))) {
            return;
        }
    }
}
