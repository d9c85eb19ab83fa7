//! One run: the scenario's steps with the safety checks, and then a healed world that must converge.

use std::{
    cell::{Cell, RefCell},
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
};

use fastrand::Rng;

use super::{
    context,
    executor::Executor,
    oracle,
    promise::{Promise, Violation},
    record::{Tally, Timeline},
    scenario::{self, Scenario, Step},
    world::state::{Program, Simulation},
};
use crate::support::clock::{Clock, Tick};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub tally: Tally,
    pub timeline: Option<Timeline>,
    pub violation: Option<Violation>,
}

/// Without a scenario, the seed makes one. Keeping a timeline changes nothing of what happens.
pub fn run(scenario: Option<&Scenario>, seed: u64, timeline: Option<Timeline>) -> Run {
    run_with(context::hallsync(), scenario, seed, timeline)
}

pub fn run_with(
    program: Program,
    scenario: Option<&Scenario>,
    seed: u64,
    timeline: Option<Timeline>,
) -> Run {
    let mut rng = Rng::with_seed(seed);
    let scenario = scenario.cloned().unwrap_or_else(|| scenario::random(&mut rng));
    let mut executor = Executor::new();
    let simulation = match Simulation::new(&scenario, program, rng, executor.time.clone(), timeline)
    {
        Ok(simulation) => simulation,
        Err(detail) => {
            let violation = Violation { promise: Promise::Runs, at: Tick::ZERO, detail };
            return Run { violation: Some(violation), ..Run::default() };
        }
    };
    let is_over = Rc::new(Cell::new(false));
    executor.time.spawn(play(simulation.clone(), scenario, is_over.clone()));
    let has_ended = || is_over.get() || simulation.violation.borrow().is_some();
    if catch_unwind(AssertUnwindSafe(|| executor.run_until(has_ended))).is_err() {
        simulation.fail(Promise::Runs, "it panicked".to_owned());
    }
    simulation.end();
    Run {
        tally: Tally { simulated: simulation.now(), ..simulation.tally.take() },
        timeline: simulation.timeline.as_ref().map(RefCell::take),
        violation: simulation.violation.take(),
    }
}

async fn play(simulation: Rc<Simulation>, scenario: Scenario, is_over: Rc<Cell<bool>>) {
    for step in scenario.steps {
        match &step.value {
            Step::Wait(period) => simulation.time.sleep(period.0).await,
            Step::Expect(it) => oracle::expect(&simulation, it, step.referenced.line()).await,
            other => {
                simulation.perform(other).unwrap_or_else(|why| simulation.fail(Promise::Runs, why));
            }
        }
    }
    simulation.disarm_traps();
    oracle::converge(&simulation).await;
    is_over.set(true);
}
