//! What Kubernetes does for the workload: it creates, starts and evicts its pods.

use std::rc::Rc;

use super::{
    state::{Simulation, WatchEvent},
    workload::{REPLICAS, WorkloadPod},
};
use crate::{
    api::Delivery,
    model::{Kind, Pod, PodController, RestartRequest, Use},
    simulate::scenario::WorkloadKind,
    support::clock::Clock,
};

impl Simulation {
    /// Creates a pod, which starts a little later, and is ready later still.
    pub fn add_workload_pod(self: &Rc<Self>) {
        let Some(workload) = &self.workload else { return };
        let number = workload.created.replace(workload.created.get() + 1);
        let (name, place) = (Rc::<str>::from(format!("web-{number}")), &workload.site.place);
        let controller = match workload.kind {
            WorkloadKind::Job => Err("it is a Job's pod"),
            _ => Ok(PodController::default()),
        };
        let created_at = self.time.now().stamp();
        let request =
            RestartRequest { uid: (*name).into(), created_at, is_ready: false, controller };
        let (kind, delivery) = (Kind::ConfigMap, Delivery::Environment);
        let object = Rc::new(Pod {
            namespace: place.namespace.as_str().into(),
            name: name.clone(),
            uses: [Use {
                kind,
                name: place.name.as_str().into(),
                key: None,
                delivery,
                taken_at: None,
            }]
            .into(),
            owner: Some("Deployment/web".into()),
            restart: (workload.kind != WorkloadKind::Unlabelled).then(|| Box::new(request)),
            ..Pod::default()
        });
        let is_a_replacement = number >= REPLICAS;
        workload.pods.borrow_mut().push(WorkloadPod {
            object,
            took: None,
            is_ready: false,
            is_a_replacement,
        });
        self.workload_changed();

        let (simulation, place) = (self.clone(), place.clone());
        let is_broken = is_a_replacement && workload.kind == WorkloadKind::Broken;
        self.time.spawn(async move {
            simulation.time.sleep(simulation.random_millis(200..=3000)).await;
            simulation.change_workload_pod(&name, |pod| {
                pod.took = Some((simulation.now(), simulation.api.borrow().text(&place)));
                Rc::make_mut(&mut pod.object).uses[0].taken_at =
                    Some(simulation.time.now().stamp());
            });
            simulation.time.sleep(simulation.random_millis(200..=5000)).await;
            simulation.change_workload_pod(&name, |pod| {
                pod.is_ready = !is_broken;
                Rc::make_mut(&mut pod.object)
                    .restart
                    .iter_mut()
                    .for_each(|it| it.is_ready = !is_broken);
            });
        });
    }

    fn change_workload_pod(self: &Rc<Self>, name: &str, change: impl FnOnce(&mut WorkloadPod)) {
        let Some(workload) = &self.workload else { return };
        workload.pods.borrow_mut().iter_mut().find(|pod| *pod.object.name == *name).map(change);
        self.workload_changed();
    }

    /// As the Eviction API does, and the ReplicaSet controller after it.
    pub fn remove_workload_pod(self: &Rc<Self>, name: &str) {
        let Some(workload) = &self.workload else { return };
        workload.pods.borrow_mut().retain(|pod| *pod.object.name != *name);
        self.workload_changed();
        let simulation = self.clone();
        self.time.after(self.random_millis(1..=2000), move || simulation.add_workload_pod());
    }

    fn workload_changed(self: &Rc<Self>) {
        let event = || Some(WatchEvent::Workload(self.workload.as_ref()?.objects()));
        self.halls().for_each(|hall| hall.announce(event));
    }
}
