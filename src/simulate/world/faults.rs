//! What goes wrong between a hall and its servers, by a scenario's steps or at random.

use std::{cell::Cell, time::Duration};

use super::state::{Fault, Hall, Rates, Simulation};
use crate::{
    model::ApiError,
    support::clock::{Clock, Tick},
};

/// The deadlines that production gives a request to the API server, and a read of the database.
const API_DEADLINE: Duration = Duration::from_secs(10);
const READ_DEADLINE: Duration = Duration::from_secs(5);

impl Simulation {
    pub fn start_random_faults(&self, period: Duration) {
        let highest = [15, 30, 50, 50, 50, 300, 100, 300, 300, 200];
        let mut rng = self.rng.borrow_mut();
        let rates = Rates(highest.map(|rate| if rng.bool() { rng.u16(..=rate) } else { 0 }));
        self.rates.set((rates, self.lasting(period)));
    }

    pub fn disarm_traps(&self) {
        self.halls.iter().for_each(|hall| hall.troubles.trap.set(None));
    }

    pub fn strikes(&self, fault: Fault) -> bool {
        let (Rates(rates), until) = self.rates.get();
        self.now() < until && self.rng.borrow_mut().u16(..1000) < rates[fault as usize]
    }

    /// When a fault that begins now will end. Also moves `calm_at` to no earlier than that.
    pub fn lasting(&self, period: Duration) -> Tick {
        let until = self.now() + period;
        self.calm_at.update(|calm_at| calm_at.max(until));
        until
    }

    /// A random duration, often about as short as a recovery, and sometimes longer than any
    /// deadline.
    pub fn a_while(&self) -> Duration {
        let longest = if self.rng.borrow_mut().bool() { 2_000 } else { 30_000 };
        self.random_millis(1..=longest)
    }
}

impl Hall {
    pub fn suffers(&self, trouble: &Cell<Tick>) -> bool {
        self.simulation.now() < trouble.get()
    }

    async fn time_out<T>(&self, what: &str) -> Result<T, ApiError> {
        self.log(|| what.to_owned());
        self.simulation.time.until(self.simulation.lasting(API_DEADLINE)).await;
        Err(ApiError::Failed(format!("the API server did not answer within {API_DEADLINE:?}")))
    }

    fn loses_a_request(&self) -> bool {
        self.suffers(&self.troubles.cut_from_api_server)
            || self.simulation.strikes(Fault::LostRequest)
    }

    pub async fn get<T>(&self, read: impl FnOnce() -> Result<T, ApiError>) -> Result<T, ApiError> {
        if self.loses_a_request() {
            return self.time_out("a read is lost on its way to the API server").await;
        }
        let reply = read();
        self.simulation.time.sleep(self.simulation.random_millis(1..=6)).await;
        reply
    }

    /// Sends a write, which may be lost or delayed. A delayed one lands even if its sender has
    /// died.
    pub async fn send<T>(
        &self,
        write: impl FnOnce() -> Result<T, ApiError> + 'static,
    ) -> Result<T, ApiError> {
        let simulation = &self.simulation;
        if self.loses_a_request() {
            return self.time_out("a write is lost on its way to the API server").await;
        }
        if simulation.strikes(Fault::LateRequest) {
            let delay = simulation.a_while();
            simulation.lasting(delay);
            let hall = self.clone();
            simulation.time.after(delay, move || {
                if write().is_ok() {
                    hall.log(|| "that was the write that had been held up".to_owned());
                }
            });
            return self.time_out("a write is held up on its way to the API server").await;
        }
        simulation.time.sleep(simulation.random_millis(1..=4)).await;
        let reply = write();
        if simulation.strikes(Fault::LostReply) {
            return self.time_out("the reply to a write is lost").await;
        }
        simulation.time.sleep(simulation.random_millis(1..=4)).await;
        reply
    }

    /// The generation that the database behind `way` reports. A read waits out a recovery, and
    /// every kind of failure looks like a time-out.
    pub async fn read_database(&self, way: &str) -> Option<usize> {
        let simulation = &self.simulation;
        let deadline = simulation.now() + READ_DEADLINE;
        let reached = simulation.databases.borrow().reached_by(way);
        let mut ready_at = simulation.now() + simulation.random_millis(2..=150);
        if let Some(database) = reached.filter(|_| !simulation.strikes(Fault::LostRead)) {
            while ready_at < deadline {
                simulation.time.until(ready_at).await;
                let databases = simulation.databases.borrow();
                let database = &databases.all[database];
                ready_at = database
                    .recovered_at
                    .max(databases.silent_until)
                    .max(self.troubles.cut_from_database.get());
                if ready_at <= simulation.now() {
                    return Some(database.current);
                }
            }
        }
        simulation.time.until(deadline).await;
        None
    }
}
