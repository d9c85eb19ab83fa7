//! One ConnectionSync's share of the polls and surveys between its reconciles.

use std::{cell::RefCell, rc::Rc};

use super::state::Controller;
use crate::{
    api::{ConnectionSyncStatus, StaleClients},
    model::Observations,
    reconcile::schedule::{Trigger, Triggers},
    source::{Access, Connection, Listener, Observation, Poller},
    support::task::Task,
    value::{Answer, DatabaseKind},
};

pub struct Polling {
    controller: Rc<Controller>,
    triggers: Rc<Triggers>,
    home: String,
    poller: RefCell<Option<Rc<Poller>>>,
    /// What the polled connection last said, to a poll or to a reconcile. `None` if it was silent.
    polled: RefCell<Option<Rc<Answer>>>,
    observations: Rc<RefCell<Option<Observations>>>,
    /// The task that looks up which pods the stale clients are.
    naming: RefCell<Option<Task>>,
    /// The task that probes etcd's members until there is a poller, and what it dials with.
    probing: RefCell<Option<(Access, Task)>>,
}

impl Polling {
    pub fn new(controller: &Rc<Controller>, triggers: &Rc<Triggers>, home: &str) -> Rc<Self> {
        Rc::new(Self {
            controller: controller.clone(),
            triggers: triggers.clone(),
            home: home.to_owned(),
            poller: RefCell::default(),
            polled: RefCell::default(),
            observations: Rc::default(),
            naming: RefCell::default(),
            probing: RefCell::default(),
        })
    }

    pub fn observations(&self) -> Option<Observations> {
        self.observations.borrow().clone()
    }

    pub fn follow(self: &Rc<Self>, connection: &Connection, way: &Rc<str>, verified: Rc<Answer>) {
        let periods = self.controller.options.periods;
        let key = (connection.access.clone(), way.clone(), verified.identity.clone());
        let poller = self
            .controller
            .pollers
            .get_or_make(&key, || Poller::start(connection, way, &verified, periods));
        if self.poller.borrow().as_ref().is_none_or(|current| !Rc::ptr_eq(current, &poller)) {
            self.stop();
            poller.add(&(self.clone() as Rc<dyn Listener>));
            self.poller.replace(Some(poller));
            self.polled.replace(Some(verified));
        }
        if periods.observations(connection).is_zero() {
            publish(&self.observations, Observations::default(), &self.triggers);
        }
    }

    /// Records what a reconcile read, so that the next poll wakes the hall only if it differs or fails.
    pub fn answered(&self, way: &str, answer: &Rc<Answer>) {
        if self.poller.borrow().as_ref().is_some_and(|poller| *poller.way == *way) {
            self.polled.replace(Some(answer.clone()));
        }
    }

    /// For a hall that has had no answer since this process started. Only etcd's members can then
    /// say which of them are down, and status remembers where they were.
    pub fn probe_members(&self, connection: &Connection, status: &ConnectionSyncStatus) {
        let period = self.controller.options.periods.observations(connection);
        let is_running = self.probing.borrow().as_ref().is_some_and(|it| it.0 == connection.access);
        let (Some(list), Some(identity)) =
            (status.connection_string.clone(), status.identity.clone())
        else {
            return;
        };
        if is_running || period.is_zero() || connection.kind() != DatabaseKind::Etcd {
            return;
        }
        let (access, connection) = (connection.access.clone(), connection.clone());
        let (observations, triggers) = (self.observations.clone(), self.triggers.clone());
        let task = Task::spawn(async move {
            let mut roster = None;
            loop {
                let members =
                    connection.members_through(list.split(','), &identity, &mut roster).await;
                publish(&observations, Observations { members, stale_clients: None }, &triggers);
                tokio::time::sleep(period).await;
            }
        });
        self.probing.replace(Some((access, task)));
    }

    pub fn stop(self: &Rc<Self>) {
        self.probing.take();
        if let Some(poller) = self.poller.take() {
            poller.remove(&(self.clone() as Rc<dyn Listener>));
        }
    }
}

impl Listener for Polling {
    /// Wakes the hall only when the result changes. While polls keep failing, the reconcile retries
    /// by itself, and tries other ways in.
    fn polled(&self, answer: Option<&Rc<Answer>>) {
        if self.polled.replace(answer.cloned()).as_ref() != answer {
            self.triggers.post(Trigger::Changed);
        }
    }

    fn observed(self: Rc<Self>, observation: &Observation) {
        let (count, addresses) = match observation.clone() {
            Observation::Members(members) => {
                return publish(
                    &self.observations,
                    Observations { members, stale_clients: None },
                    &self.triggers,
                );
            }
            Observation::StaleClients { count, addresses } => {
                (count.try_into().unwrap_or(i32::MAX), addresses)
            }
        };
        let (controller, home) = (self.controller.clone(), self.home.clone());
        let (observations, triggers) = (self.observations.clone(), self.triggers.clone());
        self.naming.replace(Some(Task::spawn(async move {
            let namespaces = controller.options.served_namespaces();
            let mut clients = Vec::new();
            for address in addresses {
                clients
                    .push(controller.api.identify_client(&address, &namespaces, Some(&home)).await);
            }
            let stale_clients = (count > 0).then_some(StaleClients { count, clients });
            publish(&observations, Observations { stale_clients, members: Vec::new() }, &triggers);
        })));
    }
}

fn publish(
    current: &RefCell<Option<Observations>>,
    observations: Observations,
    triggers: &Triggers,
) {
    if current.borrow().as_ref() != Some(&observations) {
        current.replace(Some(observations));
        triggers.post(Trigger::Cosmetic);
    }
}
