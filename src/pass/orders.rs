//! Making sure that a repair is still wanted.
//!
//! No write of a copy is conditional on the ConnectionSync, and the cache may not show yet that a
//! person has set Observe, accepted another database or deleted it. So a live read precedes every
//! repair.

use std::time::Duration;

use super::{
    Effort, Pass, Stop,
    snapshot::{Snapshot, check_now_of},
    world::{Freshness, World},
};
use crate::{
    api::{ConnectionSync, Mode},
    planted::{Bug, Mark, mark, planted},
    support::clock::Tick,
};

/// How long a live read vouches for the cache. A routine recovery takes half of this.
const CONFIRMATION_LIFETIME: Duration = Duration::from_secs(3);

impl<W: World> Pass<'_, W> {
    /// Runs `work`. A trigger makes a repair likely, so then the live read is made meanwhile.
    /// Returns when that read began, if it confirmed the snapshot's orders.
    pub(super) async fn confirming_orders<T>(
        &mut self,
        snapshot: &Snapshot,
        work: impl AsyncFnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<(T, Option<Tick>), Stop> {
        if self.effort != Effort::Triggered
            || snapshot.sync.spec.mode != Mode::Repair
            || planted(Bug::TrustingACachedSpec)
        {
            return Ok((work(self).await?, None));
        }
        let (world, began) = (self.world, self.world.now().tick);
        let (output, live) = futures::join!(work(self), world.sync(Freshness::Live));
        let Ok(live) = live else { return Ok((output?, None)) };
        self.require_same_orders(snapshot, live.as_deref())?;
        Ok((output?, Some(began)))
    }

    /// The last step before the first write.
    pub(super) async fn confirm_orders(
        &mut self,
        snapshot: &Snapshot,
        confirmed_at: Option<Tick>,
    ) -> Result<(), Stop> {
        if planted(Bug::TrustingACachedSpec) {
            return Ok(());
        }
        let is_recent = |at| self.world.now().tick < at + CONFIRMATION_LIFETIME;
        let freshness =
            if confirmed_at.is_some_and(is_recent) { Freshness::Any } else { Freshness::Live };
        let sync = self.world.sync(freshness).await.map_err(Stop::Failed)?;
        self.require_same_orders(snapshot, sync.as_deref())
    }

    fn require_same_orders(
        &mut self,
        snapshot: &Snapshot,
        sync: Option<&ConnectionSync>,
    ) -> Result<(), Stop> {
        if sync.is_some_and(|sync| orders(sync) == orders(&snapshot.sync)) {
            return Ok(());
        }
        mark(Mark::SpecChangedUnderThePass);
        self.memory.reread_sync = true;
        Err(Stop::LostRace)
    }
}

/// All that a pass obeys.
fn orders(sync: &ConnectionSync) -> impl PartialEq {
    let pinned = sync.status.as_ref().and_then(|status| status.identity.as_deref());
    (&sync.spec, pinned, check_now_of(sync))
}
