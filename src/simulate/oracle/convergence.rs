//! Liveness: once the faults have passed, every hall comes to rest where the truth says it should.

use std::{rc::Rc, time::Duration};

use super::ownership::Ownership;
use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, TargetState, Truth},
    model::PodReport,
    monitor::describe,
    simulate::{
        promise::Promise,
        scenario::{PodKind, TriggerSet},
        world::{
            api_server::Object,
            database::{Generation, UNRELATED},
            ledger::{expected_identity, only_observes},
            state::{Hall, ModelPod, Simulation},
        },
    },
    support::clock::Clock,
    value::Format,
};

/// With two intervals, enough for a cache entry to age, a retry, a kubelet and a slow operator.
const PATIENCE: Duration = Duration::from_mins(3);
const LONGEST_CONTEST: Duration = Duration::from_mins(1);
/// With one interval, enough for every hall to read all its copies again.
const SILENCE: Duration = Duration::from_secs(35);
const LOOK_EVERY: Duration = Duration::from_secs(3);

pub async fn converge(simulation: &Rc<Simulation>) {
    while simulation.now() < simulation.calm_at.get() {
        simulation.time.until(simulation.calm_at.get()).await;
    }
    let halls: Vec<Hall> = simulation.halls().filter(|hall| hall.is_running.get()).collect();
    let interval = halls.iter().map(|hall| hall.setup.interval.0).max().unwrap_or_default();
    let (calm_at, window) = (simulation.now(), SILENCE + interval);
    let mut patience = PATIENCE + interval * 2;
    let mut was_contested = false;
    simulation.log("note", || "every fault has passed".to_owned());
    loop {
        let mut outcome =
            halls.iter().try_for_each(|hall| hall.is_at_rest().map_err(|why| (hall, why)));
        if outcome.is_ok() {
            outcome = stay_silent(simulation, &halls, window).await;
        }
        let Err((hall, why)) = outcome else {
            return simulation.log("note", || {
                format!("every hall is at rest, and no copy was written for {window:?}")
            });
        };
        if !was_contested && halls.iter().any(Hall::is_contested) {
            (was_contested, patience) = (true, patience + LONGEST_CONTEST);
        }
        if simulation.now() > calm_at + patience + window {
            return hall.fail(
                Promise::Converges,
                &format!(
                    "{}s after the last fault, {why}",
                    simulation.now().saturating_sub(calm_at).as_secs()
                ),
            );
        }
        simulation.time.sleep(LOOK_EVERY).await;
    }
}

async fn stay_silent<'a>(
    simulation: &Simulation,
    halls: &'a [Hall],
    window: Duration,
) -> Result<(), (&'a Hall, &'static str)> {
    let counts = |hall: &Hall| {
        let ledger = hall.ledger.borrow();
        (ledger.writes + ledger.releases, ledger.reports)
    };
    let before: Vec<_> = halls.iter().map(counts).collect();
    simulation.time.sleep(window).await;
    // A clock that runs minutes ahead sees another hall's verdict expire before each heartbeat.
    let expiries = |hall: &Hall| {
        let is_behind = |other: &&Hall| (hall.wall_clock() - other.wall_clock()).num_minutes() > 0;
        2 * halls.iter().filter(is_behind).count() as u64
    };
    let heartbeats = |hall| (1 + window.as_secs().div_ceil(60)) * (1 + expiries(hall));
    halls.iter().zip(before).try_for_each(|(hall, (writes, reports))| {
        let verdict = match counts(hall) {
            (now, _) if now > writes => Err("hallsync keeps writing copies"),
            (_, now) if now > reports + heartbeats(hall) => {
                Err("hallsync keeps writing its status")
            }
            _ => hall.is_at_rest(),
        };
        verdict.map_err(|why| (hall, why))
    })
}

fn ensure(holds: bool, why: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(why) }
}

/// A field that hallsync still owns would fail its team's next server-side apply.
fn check_released(sync: &ConnectionSync, object: Option<&Object>) -> Result<(), &'static str> {
    let is_released = object.is_none_or(|object| object.owned_by_hallsync.is_empty());
    ensure(is_released || only_observes(sync), "hallsync still owns a team's field")
}

impl Hall {
    fn is_contested(&self) -> bool {
        self.sync()
            .status
            .iter()
            .flat_map(|it| it.targets.iter().chain(it.subscribers.iter().flat_map(|it| &it.behind)))
            .any(|row| row.state == TargetState::Contested)
    }

    fn is_at_rest(&self) -> Result<(), &'static str> {
        let (sync, databases) = (self.sync(), self.simulation.databases.borrow());
        let status = sync.status.as_ref().ok_or("there is no status")?;
        let (ready, reason) = status.verdict_at(self.wall_clock());
        ensure(reason != "Expired", "the verdict has expired")?;
        ensure(
            status.observed_generation == sync.metadata.generation,
            "the status describes an old spec",
        )?;
        self.check_monitors()?;
        if self.is_held() {
            return ensure(reason == "Held", "the hall is held, and does not say so");
        }
        let is_excused = ready == Truth::Unknown || reason == "IdentityMismatch";
        let own: Vec<Rc<str>> = self
            .operators_sites()
            .into_iter()
            .flatten()
            .filter_map(|site| self.text(site))
            .collect();
        let mut reached: Vec<usize> =
            self.ways_in(&sync, &own).iter().filter_map(|way| databases.reached_by(way)).collect();
        let Some(database) =
            expected_identity(&sync).and_then(|identity| databases.with_identity(identity))
        else {
            reached.dedup();
            let is_described = self.operators_sites().is_none()
                || (!self.is_astray() && own.iter().any(|text| databases.find(text).is_some()));
            let all_name = |only| {
                own.iter().filter_map(|text| databases.find(text)).all(|it| it.database == only)
            };
            // With silent watches, it may still be hearing another hall's old string.
            let may_disagree = self.setup.triggers == TriggerSet::None
                && own.is_empty()
                && reason == "IdentityMismatch";
            let awaits_a_person = reason == "IdentityMismatch"
                && own.iter().any(|text| self.may_be_the_second_databases(text));
            let is_plain = is_described
                && !may_disagree
                && !awaits_a_person
                && matches!(reached[..], [only] if only != UNRELATED && all_name(only));
            return ensure(is_excused && !is_plain, "nothing is pinned");
        };
        if !reached.contains(&database) && is_excused {
            return Ok(());
        }
        let current = databases.current(database);
        ensure(
            databases.all[database].exists,
            "the database is gone, and the verdict is not Unknown",
        )?;
        let may_be_anothers = |text: &Rc<str>| {
            databases.find(text).is_some_and(|it| it.database != database)
                || self.may_be_the_second_databases(text)
        };
        if reason == "IdentityMismatch" && own.iter().any(may_be_anothers) {
            return Ok(());
        }
        ensure(
            status.connection_string.as_deref() == Some(&current.answer.string.text),
            "the status lacks the database's string",
        )?;
        let is_edited = |text: Rc<str>| {
            databases
                .find(&text)
                .is_some_and(|it| it.order == current.order && !current.is_spelled(&text))
        };
        if reason == "Held"
            && current.moved_since.is_some()
            && self.sites.iter().filter_map(|site| self.text(site)).any(is_edited)
        {
            return Ok(());
        }
        let are_in_sync = self.check_copies(&sync, status, current)?;
        let are_pods_in_sync = self.check_pods(status, current)?;
        match reason {
            "InSync" => ensure(are_in_sync, "it says InSync, and is not"),
            "PodsLagging" => ensure(
                are_in_sync && !are_pods_in_sync,
                "it says PodsLagging, which is not the trouble",
            ),
            _ => ensure(!are_in_sync && ready == Truth::False, "its verdict is wrong"),
        }
    }

    /// A second database that has fallen silent may be restarting, so only a person ends that hold.
    /// It may also have changed its coordinators, so a dead string that is new here could be its.
    fn may_be_the_second_databases(&self, text: &Rc<str>) -> bool {
        self.ledger.borrow().second_database.is_some()
            && self.simulation.databases.borrow().reached_by(text).is_none()
            && !self.has_recorded_some_of(text, Format::ClusterFile)
    }

    /// The strings that the controller can know of.
    fn ways_in(&self, sync: &ConnectionSync, own: &[Rc<str>]) -> Vec<Rc<str>> {
        let mut ways = own.to_vec();
        ways.extend(
            self.seed()
                .into_iter()
                .chain(sync.spec.source.seeds().iter().map(|seed| seed.as_str().into())),
        );
        let has_watches = self.setup.triggers != TriggerSet::None;
        for hall in self.simulation.halls().filter(|hall| has_watches || hall.index == self.index) {
            ways.extend(
                hall.sync()
                    .status
                    .as_ref()
                    .and_then(|status| status.connection_string.as_deref())
                    .map(Rc::from),
            );
        }
        let reports = |pod: &&ModelPod| has_watches && pod.kind == PodKind::Monitored;
        ways.extend(self.pods.first().filter(reports).map(|pod| pod.file.borrow().clone()));
        ways
    }

    /// Whether all are in sync. Any that is not must be one that hallsync may not write, and says why.
    fn check_copies(
        &self,
        sync: &ConnectionSync,
        status: &ConnectionSyncStatus,
        current: &Generation,
    ) -> Result<bool, &'static str> {
        use TargetState as State;
        self.check_subscribers(sync, status, current)?;
        ensure(
            status.targets.len() == self.sites.len() - self.subscribers().count(),
            "the status does not list every copy",
        )?;
        let api = self.simulation.api.borrow();
        for (site, row) in self.sites.iter().zip(&status.targets) {
            let object = api.object(&site.place);
            let text = self.text(site).unwrap_or_default();
            let is_right = current.is_spelled(&text)
                || (row.state == State::InSync && self.may_pass_for(current, &text, site.format));
            let is_unproven = self.ownership(site, object) == Ownership::Unproven;
            let truth = match self.off_limits(site, object) {
                Some(state @ (State::Forbidden | State::NoConsent)) => state,
                _ if is_right => State::InSync,
                _ if is_unproven && row.state == State::Foreign => State::Foreign,
                Some(state) => state,
                None if object.is_none() && (site.is_operators() || only_observes(sync)) => {
                    State::Missing
                }
                None if only_observes(sync) => State::Stale,
                None => return Err("a copy that hallsync may write is still stale"),
            };
            ensure(
                row.name == site.label && row.state == truth,
                "the status is wrong about a copy",
            )?;
            if is_right && truth == State::InSync && !site.is_operators() {
                check_released(sync, object)?;
            }
        }
        Ok(status.targets.iter().all(|row| row.state == State::InSync))
    }

    /// Only a watch tells of subscribers, and halls of different databases cannot all have them.
    fn check_subscribers(
        &self,
        sync: &ConnectionSync,
        status: &ConnectionSyncStatus,
        current: &Generation,
    ) -> Result<(), &'static str> {
        let is_with_us = |hall: Hall| {
            expected_identity(&hall.sync()).is_none_or(|it| it == current.answer.identity)
        };
        if self.setup.triggers == TriggerSet::None || !self.simulation.halls().all(is_with_us) {
            return Ok(());
        }
        let (api, mut total, mut in_sync) = (self.simulation.api.borrow(), 0, 0..0);
        for (_, site) in self.subscribers().filter(|(_, site)| site.is_admitted()) {
            let Some(object) = api.object(&site.place) else { continue };
            let (text, obstacle) =
                (self.text(site).unwrap_or_default(), self.off_limits(site, Some(object)));
            let is_right = current.is_spelled(&text) || obstacle == Some(TargetState::InSync);
            let may_pass = is_right || self.may_pass_for(current, &text, site.format);
            let is_edited = current.moved_since.is_some()
                && self
                    .simulation
                    .databases
                    .borrow()
                    .find(&text)
                    .is_some_and(|it| it.order == current.order);
            let is_unproven = self.ownership(site, Some(object)) == Ownership::Unproven;
            let is_excused = obstacle.is_some() || is_edited || is_unproven || only_observes(sync);
            ensure(may_pass || is_excused, "a subscriber that hallsync may write is still stale")?;
            if current.is_spelled(&text) {
                check_released(sync, Some(object))?;
            }
            total += 1;
            in_sync = in_sync.start + i32::from(is_right)..in_sync.end + i32::from(may_pass);
        }
        let reported = status.subscribers.as_ref().map_or((0, 0), |it| (it.total, it.in_sync));
        let is_true = reported.0 == total && (in_sync.start..=in_sync.end).contains(&reported.1);
        ensure(is_true, "the status is wrong about the subscribers")
    }

    fn check_monitors(&self) -> Result<(), &'static str> {
        let mut monitored = self.pods.iter().filter(|pod| pod.kind == PodKind::Monitored);
        let is_truthful =
            |file: &str, report: Option<&PodReport>| report == Some(&describe(Ok(file.to_owned())));
        ensure(
            monitored.all(|pod| {
                is_truthful(
                    &pod.file.borrow(),
                    pod.object.borrow().reports.first().map(|it| &it.content),
                )
            }),
            "a pod's annotation does not match its file",
        )
    }

    /// Whether all are in sync. A hall whose watches are silent cannot know.
    fn check_pods(
        &self,
        status: &ConnectionSyncStatus,
        current: &Generation,
    ) -> Result<bool, &'static str> {
        if self.setup.triggers == TriggerSet::None {
            return Ok(false);
        }
        let monitored = self.pods.iter().filter(|pod| pod.kind == PodKind::Monitored);
        let behind = monitored.filter(|pod| !current.is_spelled(&pod.file.borrow())).count();
        let counted = status.pods.as_ref().map_or(0, |pods| pods.lagging + pods.stale);
        ensure(usize::try_from(counted) == Ok(behind), "the status is wrong about the pods")
            .map(|()| behind == 0)
    }
}
