//! Safety: the checks on each eviction, at the moment that it lands.

use std::time::Duration;

use crate::{
    model::ApiError,
    simulate::{
        promise::{Checked, Promise, require},
        scenario::WorkloadKind,
        world::{
            database::entries,
            evidence::Witness,
            state::Hall,
            workload::{ModelWorkload, REPLICAS, WorkloadPod},
        },
    },
    support::clock::Clock,
};

/// A pod that starts this close to a change cannot be told from one that started before it.
const SAME_MOMENT: Duration = Duration::from_secs(3);
/// A little under the calm that a second round of restarts needs.
const CALM: Duration = Duration::from_mins(4);

impl Hall {
    pub fn land_eviction(&self, name: &str, witness: &Witness) -> Result<(), ApiError> {
        let workload = self.simulation.workload.as_ref().ok_or(ApiError::Conflict)?;
        let pods = workload.pods.borrow();
        let pod = pods.iter().find(|pod| *pod.object.name == *name).ok_or(ApiError::Conflict)?;
        let verdict =
            self.check_holds(witness).and_then(|()| self.check_eviction(workload, pod, witness));
        drop(pods);
        self.log(|| format!("hallsync evicts pod {name}"));
        self.simulation.tally.borrow_mut().evictions += 1;
        if let Err((promise, why)) = verdict {
            self.fail(promise, &format!("hallsync evicts pod {name}, but {why}"));
        }
        self.simulation.remove_workload_pod(name);
        Ok(())
    }

    fn check_eviction(
        &self,
        workload: &ModelWorkload,
        pod: &WorkloadPod,
        witness: &Witness,
    ) -> Checked {
        let check = |holds, why| require(holds, Promise::OnlyNeededRestarts, why);
        require(!witness.heard.is_empty(), Promise::NoAnswerNoVerdict, "no database answered")?;
        check(workload.kind != WorkloadKind::Unlabelled, "it did not ask for that")?;
        check(workload.kind != WorkloadKind::Job, "it is a Job's pod")?;
        let pods = workload.pods.borrow();
        let is_whole =
            pods.len() == REPLICAS && pods.iter().all(|it| it.is_ready || !it.is_a_replacement);
        check(is_whole || !pod.is_ready, "the last pod's replacement is not ready")?;

        // What follows rests on times, which a wrong clock may confuse.
        let now = self.simulation.time.now();
        if self.simulation.halls().any(|hall| hall.wall_clock() != now.wall) {
            return Ok(());
        }
        let (started, took) =
            pod.took.as_ref().ok_or((Promise::OnlyNeededRestarts, "it has not started"))?;
        let changes = &self.ledger.borrow().workloads_copy_changed_at;
        let was_near_a_change = changes.iter().any(|at| at.abs_diff(*started) < SAME_MOMENT);
        let databases = self.simulation.databases.borrow();
        let took = took.as_deref().and_then(|text| databases.find(text));
        let is_safe = |&heard: &usize| {
            let (present, taken) =
                (&databases.generations[heard], took.map(|it| &it.answer.string.text));
            let taken: Vec<_> = taken.iter().flat_map(|text| entries(text)).collect();
            let remaining =
                taken.iter().filter(|it| entries(&present.answer.string.text).any(|is| is == **it));
            remaining.count() * 2 > taken.len()
        };
        check(
            was_near_a_change || !witness.heard.iter().all(is_safe),
            "most of its addresses are still good",
        )?;
        let changed_at = changes.iter().rfind(|at| **at < witness.reconcile_began);
        let is_calm = changed_at.is_none_or(|at| now.tick >= *at + CALM);
        check(
            is_calm || !pod.is_a_replacement,
            "it is a replacement itself, and its copy keeps changing",
        )
    }
}
