//! Creating and ending a simulation, and the helpers that all its parts use.

use std::{
    cell::{Cell, RefCell},
    fmt::Display,
    rc::Rc,
    time::Duration,
};

use fastrand::Rng;

use super::{
    api_server::ModelApiServer,
    database::Databases,
    site::CopySite,
    state::{Hall, HallState, Program, Simulation},
    workload::{ModelWorkload, REPLICAS},
};
use crate::{
    simulate::{
        executor::Time,
        promise::{Promise, Violation},
        record::Timeline,
        scenario::Scenario,
    },
    support::clock::Tick,
};

impl Simulation {
    /// `program` is what each controller process runs: the real worker, or a mutant of it.
    pub fn new(
        scenario: &Scenario,
        program: Program,
        mut rng: Rng,
        time: Time,
        timeline: Option<Timeline>,
    ) -> Result<Rc<Self>, String> {
        let databases = Databases::new(scenario, rng.fork())?;
        let setups = scenario.halls.value.iter().map(|setup| setup.value.clone());
        let simulation = Rc::new(Self {
            halls: setups.map(|setup| HallState::new(setup, scenario)).collect(),
            // The world models one workload at most.
            workload: scenario.subscribers.iter().find_map(|it| {
                ModelWorkload::of(&it.value, CopySite::subscriber(&it.value, scenario.database))
            }),
            api: RefCell::new(ModelApiServer::new(time.clone())),
            time,
            program,
            databases: RefCell::new(databases),
            rng: RefCell::new(rng),
            // No faults strike until a step of the scenario asks for them.
            rates: Cell::default(),
            calm_at: Cell::default(),
            tally: RefCell::default(),
            timeline: timeline.map(RefCell::new),
            violation: RefCell::default(),
        });
        simulation.log("database", || simulation.describe_generation(None));
        simulation.halls().for_each(|hall| hall.open(scenario));
        (0..REPLICAS).for_each(|_| simulation.add_workload_pod());
        Ok(simulation)
    }

    pub fn halls(self: &Rc<Self>) -> impl Iterator<Item = Hall> {
        (0..self.halls.len()).map(|index| Hall { simulation: self.clone(), index })
    }

    pub fn now(&self) -> Tick {
        self.time.tick()
    }

    pub fn log(&self, actor: impl Display, what: impl FnOnce() -> String) {
        if let Some(timeline) = self.timeline.as_ref().filter(|_| self.violation.borrow().is_none())
        {
            timeline.borrow_mut().add(self.now(), actor, &what());
        }
    }

    pub fn fail(&self, promise: Promise, detail: String) {
        self.violation.borrow_mut().get_or_insert(Violation { promise, at: self.now(), detail });
    }

    /// A connection string as a timeline shows it, by the name of its generation.
    pub fn name(&self, text: Option<&str>) -> String {
        self.databases.borrow().name(text)
    }

    pub fn random_millis(&self, range: std::ops::RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.rng.borrow_mut().u64(range))
    }

    /// Drops the processes, to break the reference cycle between them and their halls.
    pub fn end(&self) {
        self.halls.iter().for_each(|hall| drop(hall.processes.take()));
    }
}
