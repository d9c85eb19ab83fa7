//! A controller process: how it starts, pauses and dies, and what its watches tell it.
//!
//! Its cached objects, and the triggers that an event raises, are the production ones.

use std::{
    cell::{Cell, RefCell},
    future::{pending, poll_fn},
    pin::pin,
    rc::Rc,
    task::Poll,
    time::Duration,
};

use tokio::sync::Notify;

use super::{
    state::{Fault, Hall, Process, WatchEvent},
    workload::ModelWorkload,
};
use crate::{
    controller::peer_news,
    kubernetes::cache::{CachedObject, Update, pod_news},
    model::Entry,
    reconcile::schedule::Trigger,
    simulate::scenario::{Boundary, Period, TriggerSet},
    support::clock::{Clock, Tick},
};

/// How long a leader that has lost its Lease stands by before its pod goes.
const STANDBY: Duration = Duration::from_secs(2);

impl Hall {
    pub fn start_controller(&self) {
        let time = &self.simulation.time;
        let process = Rc::new(Process {
            hall: self.clone(),
            triggers: Rc::default(),
            is_leader: Cell::new(true),
            is_alive: Cell::new(true),
            paused_until: Cell::default(),
            events: RefCell::default(),
            event_came: Notify::new(),
            sync: CachedObject::new(time.clone()),
            cluster: CachedObject::new(time.clone()),
            entries: self.sites.iter().map(|_| CachedObject::new(time.clone())).collect(),
            subscribers: RefCell::default(),
            peers: RefCell::default(),
            pods: RefCell::default(),
            workload_pods: RefCell::default(),
            following: RefCell::default(),
            witness: RefCell::default(),
        });
        process.sync.listeners.add(&process.triggers);
        process.cluster.listeners.add(&process.triggers);
        process.entries.iter().for_each(|entry| entry.listeners.add(&process.triggers));
        self.processes.borrow_mut().push(process.clone());
        time.spawn(async move { process.while_it_runs(process.main()).await });
    }

    pub fn controllers(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().clone()
    }

    /// Starts another controller. Both act as leader for `period`, until the older ones step down.
    pub fn start_second_leader(&self, period: Duration) {
        let (older, time) = (self.controllers(), self.simulation.time.clone());
        let until = self.simulation.lasting(period + STANDBY).saturating_sub(STANDBY);
        self.start_controller();
        self.simulation.time.spawn(async move {
            time.until(until).await;
            for process in &older {
                process.is_leader.set(false);
                process.triggers.post(Trigger::Changed);
            }
            time.sleep(STANDBY).await;
            older.iter().for_each(|process| process.exit());
        });
    }

    pub fn announce(&self, event: impl Fn() -> Option<WatchEvent>) {
        if self.setup.triggers == TriggerSet::None {
            return;
        }
        let (simulation, troubles) = (&self.simulation, &self.troubles);
        let deaf_until = troubles.events_dropped.get().max(troubles.cut_from_api_server.get());
        for process in self.processes.borrow().iter() {
            let Some(event) = event() else { return };
            if simulation.now() < deaf_until {
                process.queue(deaf_until, WatchEvent::Relist);
            } else if simulation.strikes(Fault::LateEvent) {
                process.queue(simulation.lasting(simulation.a_while()), event);
            } else {
                process.queue(
                    troubles
                        .events_delayed
                        .get()
                        .max(simulation.now() + simulation.random_millis(1..=8)),
                    event,
                );
            }
        }
    }
}

impl Process {
    async fn main(self: &Rc<Self>) {
        let hall = &self.hall;
        while hall.get(|| Ok(())).await.is_err() {}
        // Drop the events so far, since the initial list includes their effects.
        self.events.take();
        self.peers.replace(hall.simulation.halls().map(|hall| hall.sync()).collect());
        self.sync.update(Update::Is(hall.sync()));
        hall.subscribers()
            .for_each(|(index, site)| self.note_subscriber(index, hall.entry(&site.place)));
        let watches = async {
            hall.simulation.time.sleep(hall.simulation.random_millis(50..=200)).await;
            self.pods
                .replace(Some(hall.pods.iter().map(|pod| pod.object.borrow().clone()).collect()));
            self.workload_pods.replace(
                hall.simulation.workload.iter().flat_map(ModelWorkload::objects).collect(),
            );
            // The events so far are older than that list.
            self.events.borrow_mut().retain(|(_, it)| !matches!(it, WatchEvent::Workload(_)));
            if hall.setup.triggers != TriggerSet::None {
                self.triggers.post(Trigger::Cosmetic);
            }
            self.deliver_events().await;
        };
        futures::future::join(watches, (hall.simulation.program)(self.clone())).await;
    }

    /// Nothing of `work` runs during a pause, and it is dropped once the process has died.
    async fn while_it_runs(&self, work: impl Future<Output = impl Sized>) {
        let (mut work, time) = (pin!(work), &self.hall.simulation.time);
        while self.is_alive.get() {
            let is_stopped = || !self.is_alive.get() || time.tick() < self.paused_until.get();
            poll_fn(|context| {
                if is_stopped() { Poll::Ready(()) } else { work.as_mut().poll(context).map(drop) }
            })
            .await;
            time.until(self.paused_until.get()).await;
        }
    }

    fn queue(&self, at: Tick, event: WatchEvent) {
        self.events.borrow_mut().push_back((at, event));
        self.event_came.notify_one();
    }

    async fn deliver_events(&self) {
        loop {
            let next = self.events.borrow_mut().pop_front();
            let Some((at, event)) = next else {
                self.event_came.notified().await;
                continue;
            };
            self.hall.simulation.time.until(at).await;
            self.deliver(event);
        }
    }

    fn deliver(&self, event: WatchEvent) {
        let hall = &self.hall;
        let trigger = match event {
            WatchEvent::Sync(index, sync) => {
                let before = std::mem::replace(&mut self.peers.borrow_mut()[index], sync.clone());
                if index == hall.index {
                    return self.sync.update(Update::Is(sync));
                }
                peer_news(&hall.sync(), Some(&before), Some(&sync), hall.wall_clock())
            }
            WatchEvent::Cluster(cluster) => return self.cluster.update(Update::Is(cluster)),
            WatchEvent::ConfigMap(index, version) => {
                let update =
                    version.map_or(Update::Gone, |at| Update::HasVersion(at.as_str().to_owned()));
                return self.entries[index].update(update);
            }
            WatchEvent::Subscriber(index, entry) => return self.note_subscriber(index, entry),
            WatchEvent::Pod(index, pod) => self.pods.borrow_mut().as_mut().and_then(|pods| {
                let before = std::mem::replace(&mut pods[index], pod);
                pod_news(Some(&before), Some(&pods[index]))
            }),
            WatchEvent::Workload(pods) => {
                self.workload_pods.replace(pods);
                Some(Trigger::Cosmetic)
            }
            WatchEvent::Relist => {
                self.events.take();
                let syncs =
                    hall.simulation.halls().map(|hall| WatchEvent::Sync(hall.index, hall.sync()));
                let sites = (0..hall.sites.len()).filter_map(|index| hall.event_for(index));
                let pods = hall
                    .pods
                    .iter()
                    .enumerate()
                    .map(|(index, pod)| WatchEvent::Pod(index, pod.object.borrow().clone()));
                let workload =
                    hall.simulation.workload.iter().map(|it| WatchEvent::Workload(it.objects()));
                return syncs
                    .chain(sites)
                    .chain(pods)
                    .chain(workload)
                    .for_each(|event| self.deliver(event));
            }
        };
        trigger.into_iter().for_each(|trigger| self.triggers.post(trigger));
    }

    /// Caches a subscriber from a watch event or a reply, unless the cached version is as new or
    /// newer.
    pub fn note_subscriber(&self, index: usize, entry: Option<Rc<Entry>>) {
        let mut held = self.subscribers.borrow_mut();
        let number = |entry: &Rc<Entry>| entry.version.as_str().parse::<u64>().ok();
        match entry {
            Some(entry) if held.get(&index).and_then(number) >= number(&entry) => return,
            Some(entry) => held.insert(index, entry),
            None => held.remove(&index),
        };
        self.triggers.post(Trigger::Changed);
    }

    /// Marks a point between two steps of a reconcile, where the process may crash or pause.
    pub async fn cross(&self, boundary: Boundary) {
        let (hall, simulation) = (&self.hall, &self.hall.simulation);
        let fault = match hall.troubles.trap.get() {
            _ if !self.is_alive.get() => None,
            Some((at, _)) if at == boundary => hall.troubles.trap.take().map(|(_, pause)| pause),
            _ if simulation.strikes(Fault::Crash) => Some(None),
            _ => simulation.strikes(Fault::Pause).then(|| Some(Period(simulation.a_while()))),
        };
        match fault {
            Some(Some(period)) => self.pause(period, boundary.in_words()),
            Some(None) => self.crash(boundary.in_words()),
            None => {}
        }
        if !self.is_alive.get() {
            pending::<()>().await;
        } else if simulation.now() < self.paused_until.get() {
            simulation.time.until(self.paused_until.get()).await;
        }
    }

    pub fn pause(&self, period: Period, place: &str) {
        self.hall.log(|| format!("hallsync freezes for {period}{place}"));
        self.hall.simulation.tally.borrow_mut().pauses += 1;
        self.paused_until.update(|until| until.max(self.hall.simulation.lasting(period.0)));
    }

    pub fn crash(&self, place: &str) {
        self.hall.log(|| format!("hallsync crashes{place}"));
        self.hall.simulation.tally.borrow_mut().crashes += 1;
        self.exit();
    }

    /// Ends this process. Like Kubernetes, the simulator then starts another unless one is running.
    pub fn exit(&self) {
        let (hall, simulation) = (self.hall.clone(), &self.hall.simulation);
        self.is_alive.set(false);
        hall.processes.borrow_mut().retain(|process| process.is_alive.get());
        let delay = simulation.random_millis(200..=3000);
        simulation.lasting(delay);
        simulation.time.after(delay, move || {
            if hall.is_running.get() && hall.processes.borrow().is_empty() {
                hall.log(|| "hallsync starts again".to_owned());
                hall.start_controller();
            }
        });
    }
}

impl Boundary {
    fn in_words(self) -> &'static str {
        match self {
            Self::BeforeRead => " before a read",
            Self::AfterRead => " after a read",
            Self::BeforeAsking => " before asking the database",
            Self::AfterAnswer => " with the database's answer in hand",
            Self::BeforeStatusWrite => " before writing the operator's status",
            Self::BeforeConfigMapWrite => " before writing the operator's ConfigMap",
            Self::BeforeTargetWrite => " before writing a listed target",
            Self::AfterWrite => " after a write",
            Self::BeforeReport => " before writing its own status",
        }
    }
}
