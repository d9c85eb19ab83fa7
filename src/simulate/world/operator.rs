//! fdb-kubernetes-operator, as far as it concerns connection strings.
//!
//! It has no timer, and a change of status or data does not wake it. A reconcile derives the ConfigMap
//! from the status that it read when it began, so a slow one reverts a repair.

use std::{rc::Rc, time::Duration};

use super::state::{Fault, Hall};
use crate::{simulate::scenario::OperatorKind, support::clock::Clock};

pub const MANAGER: &str = "fdb-operator";
const REQUEUE: Duration = Duration::from_secs(30);

impl Hall {
    pub fn start_operator(&self, file: Rc<str>) {
        self.operator.file.replace(file);
        let hall = self.clone();
        self.simulation.time.spawn(async move {
            loop {
                hall.operator.bell.notified().await;
                while !hall.reconcile().await {
                    hall.simulation.time.within(REQUEUE, hall.operator.bell.notified()).await;
                }
            }
        });
    }

    pub fn wake_operator(&self) {
        self.operator.bell.notify_one();
    }

    /// Replaces the operator's pod: its current reconcile ends, and its private cluster file is
    /// reset.
    pub fn restart_operator(&self, file: Rc<str>) {
        self.operator.restarts.update(|count| count + 1);
        self.operator.file.replace(file);
        self.wake_operator();
    }

    /// One reconcile of the operator. Returns `false` if it must be retried. It writes the
    /// ConfigMap even if it cannot reach the database.
    async fn reconcile(&self) -> bool {
        let (simulation, troubles) = (&self.simulation, &self.troubles);
        let Some([status, config_map]) = self.operators_sites() else { return true };
        if self.suffers(&troubles.cut_from_api_server) || self.is_skipped() {
            return self.is_skipped();
        }
        let life = self.operator.restarts.get();
        let version = simulation.api.borrow().version(&status.place);
        let filled = |text: Option<Rc<str>>| text.filter(|text| !text.is_empty());
        let was_empty = filled(self.text(status)).is_none();
        let Some(read) = filled(self.text(status))
            .or_else(|| filled(self.text(config_map)))
            .or_else(|| self.seed())
        else {
            return true;
        };
        let answer = self.ask_as_operator(&read).await;

        if simulation.strikes(Fault::SlowOperator) {
            troubles
                .operator_stalled
                .update(|until| until.max(simulation.lasting(simulation.a_while())));
        }
        simulation.time.until(troubles.operator_stalled.get()).await;
        let text = answer.as_ref().unwrap_or(&read);
        if life != self.operator.restarts.get() {
            return true;
        }
        if answer.is_some() || was_empty {
            // Server-side apply sends no resourceVersion.
            if self.setup.server_side_apply
                || version == simulation.api.borrow().version(&status.place)
            {
                self.overwrite(status, text, MANAGER);
            } else {
                self.wake_operator();
            }
        }
        simulation.time.sleep(simulation.random_millis(5..=100)).await;
        if life == self.operator.restarts.get() {
            self.overwrite(config_map, text, MANAGER);
        }
        answer.is_some()
    }

    async fn ask_as_operator(&self, status: &Rc<str>) -> Option<Rc<str>> {
        let file = self.operator.file.borrow().clone();
        let ways = match self.setup.operator {
            OperatorKind::V1 => [Some(status.clone()), self.seed(), Some(file.clone())],
            _ => [Some(file.clone()), None, None],
        };
        for way in ways.into_iter().flatten() {
            if let Some(generation) = self.read_database(&way).await {
                let text = self.simulation.databases.borrow().generations[generation]
                    .answer
                    .string
                    .text
                    .clone();
                // An operator that was restarted meanwhile has another file.
                if *self.operator.file.borrow() == file {
                    self.operator.file.replace(text.clone());
                }
                return Some(text);
            }
        }
        None
    }
}
