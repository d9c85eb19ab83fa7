//! One ConnectionSync's share of the polls and surveys between its reconciles.

use std::{cell::RefCell, rc::Rc};

use super::state::Controller;
use crate::{
    api::StaleClients,
    model::Survey,
    reconcile::schedule::{Trigger, Triggers},
    source::{Connection, Listener, Observation, Poller},
    support::task::Task,
    value::Answer,
};

pub struct Polling {
    controller: Rc<Controller>,
    triggers: Rc<Triggers>,
    home: String,
    poller: RefCell<Option<Rc<Poller>>>,
    /// What the polled connection last said, to a poll or to a reconcile. `None` if it was silent.
    polled: RefCell<Option<Rc<Answer>>>,
    survey: Rc<RefCell<Option<Survey>>>,
    naming: RefCell<Option<Task>>,
}

impl Polling {
    pub fn new(controller: &Rc<Controller>, triggers: &Rc<Triggers>, home: &str) -> Rc<Self> {
        Rc::new(Self {
            controller: controller.clone(),
            triggers: triggers.clone(),
            home: home.to_owned(),
            poller: RefCell::default(),
            polled: RefCell::default(),
            survey: Rc::default(),
            naming: RefCell::default(),
        })
    }

    pub fn survey(&self) -> Option<Survey> {
        self.survey.borrow().clone()
    }

    pub fn follow(self: &Rc<Self>, connection: &Connection, way: &Rc<str>, verified: Rc<Answer>) {
        let periods = self.controller.options.periods;
        let key = (connection.access.clone(), way.clone(), verified.identity.clone());
        let poller = self
            .controller
            .pollers
            .get_or_make(&key, || Poller::start(connection, way, &verified.identity, periods));
        if self.poller.borrow().as_ref().is_none_or(|current| !Rc::ptr_eq(current, &poller)) {
            self.stop();
            poller.add(&(self.clone() as Rc<dyn Listener>));
            self.poller.replace(Some(poller));
            self.polled.replace(Some(verified));
        }
        if periods.survey(connection).is_zero() {
            publish(&self.survey, Survey::default(), &self.triggers);
        }
    }

    /// A reconcile has heard `answer`. A poll that repeats it is no news then, and one that fails is.
    pub fn answered(&self, way: &str, answer: &Rc<Answer>) {
        if self.poller.borrow().as_ref().is_some_and(|poller| *poller.way == *way) {
            self.polled.replace(Some(answer.clone()));
        }
    }

    pub fn stop(self: &Rc<Self>) {
        if let Some(poller) = self.poller.take() {
            poller.remove(&(self.clone() as Rc<dyn Listener>));
        }
    }
}

impl Listener for Polling {
    /// Only a change counts: a reconcile has its own retries, and its own ways in for a stranded connection.
    fn polled(&self, answer: Option<&Rc<Answer>>) {
        if self.polled.replace(answer.cloned()).as_ref() != answer {
            self.triggers.post(Trigger::Changed);
        }
    }

    fn observed(self: Rc<Self>, observation: &Observation) {
        let (count, addresses) = match observation.clone() {
            Observation::Members(members) => {
                return publish(
                    &self.survey,
                    Survey { members, stale_clients: None },
                    &self.triggers,
                );
            }
            Observation::StaleClients { count, addresses } => {
                (count.try_into().unwrap_or(i32::MAX), addresses)
            }
        };
        let (controller, home) = (self.controller.clone(), self.home.clone());
        let (survey, triggers) = (self.survey.clone(), self.triggers.clone());
        self.naming.replace(Some(Task::spawn(async move {
            let namespaces = controller.options.served_namespaces();
            let mut clients = Vec::new();
            for address in addresses {
                clients
                    .push(controller.api.identify_client(&address, &namespaces, Some(&home)).await);
            }
            let stale_clients = (count > 0).then_some(StaleClients { count, clients });
            publish(&survey, Survey { stale_clients, members: Vec::new() }, &triggers);
        })));
    }
}

fn publish(current: &RefCell<Option<Survey>>, survey: Survey, triggers: &Triggers) {
    if current.borrow().as_ref() != Some(&survey) {
        current.replace(Some(survey));
        triggers.post(Trigger::Cosmetic);
    }
}
