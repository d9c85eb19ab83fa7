//! Pods, their cluster files, and the production monitor's [`Reporter`] beside each.

use std::{cell::RefCell, rc::Rc, time::Duration};

use tokio::sync::Notify;

use super::{
    site::HOME,
    state::{Fault, Hall, ModelPod, WatchEvent},
};
use crate::{
    api::{Delivery, Selector},
    model::{self, FileReport, Kind, Place, PodReport, Use},
    monitor::{ReportStep, Reporter, describe},
    simulate::scenario::{HallSetup, Mount, PodKind},
    support::clock::{Clock, Tick},
};

pub fn clients() -> Selector {
    Selector { match_labels: [("app".to_owned(), "shop".to_owned())].into(), ..Selector::default() }
}

/// A database pod, and perhaps a client.
pub fn of(hall: &HallSetup, config_map: &Place) -> Vec<ModelPod> {
    let pod = |name: &str, kind, mount: Option<Mount>| {
        let uses = mount.map(|mount| Use {
            kind: Kind::ConfigMap,
            name: config_map.name.as_str().into(),
            key: None,
            delivery: if mount == Mount::Volume { Delivery::Volume } else { Delivery::SubPath },
            taken_at: None,
        });
        let (name, uses) = ([name, &hall.name].concat().into(), uses.into_iter().collect());
        let object = model::Pod { namespace: HOME.into(), name, uses, ..model::Pod::default() };
        ModelPod {
            kind,
            mount,
            file: RefCell::default(),
            object: RefCell::new(Rc::new(object)),
            changed: Notify::new(),
        }
    };
    let client = hall.client.map(|mount| pod("shop-", PodKind::Monitored, Some(mount)));
    [pod("storage-", hall.pods, None)].into_iter().chain(client).collect()
}

/// A simulated pod has one file.
fn report_of(pod: &model::Pod) -> Option<PodReport> {
    pod.reports.first().map(|report| report.content.clone())
}

impl Hall {
    pub fn start_pods(&self, file: &Rc<str>) {
        for (index, pod) in self.pods.iter().enumerate() {
            pod.file.replace(file.clone());
            if pod.kind == PodKind::Monitored {
                self.simulation.time.spawn(self.clone().monitor(index));
            }
        }
    }

    /// Updates the database pod's file to the current string, if the old one still reaches the
    /// database.
    pub fn follow_database(&self) {
        let Some(pod) =
            self.pods.first().filter(|_| !self.suffers(&self.troubles.cut_from_database))
        else {
            return;
        };
        let databases = self.simulation.databases.borrow();
        let reached = databases.reached_by(&pod.file.borrow());
        if let Some(database) = reached {
            self.write_file(0, &databases.current(database).answer.string.text);
        }
    }

    /// The kubelet updates a mounted ConfigMap after a random delay, and never a subPath mount.
    pub fn refresh_mounts(&self) {
        let Some(index) = self.pods.iter().position(|pod| pod.mount == Some(Mount::Volume)) else {
            return;
        };
        let hall = self.clone();
        self.simulation.time.after(self.simulation.a_while(), move || {
            if let Some(text) = hall.text(&hall.sites[1]) {
                hall.write_file(index, &text);
            }
        });
    }

    pub fn write_file(&self, index: usize, text: &Rc<str>) {
        let pod = &self.pods[index];
        if pod.file.replace(text.clone()) == *text {
            return;
        }
        pod.changed.notify_one();
        if pod.kind == PodKind::Unified {
            let second = self.simulation.now().as_secs().to_string();
            self.annotate(index, |object| object.file_changed = Some(second.into()));
        }
    }

    fn annotate(&self, index: usize, edit: impl FnOnce(&mut model::Pod)) {
        let pod = &self.pods[index];
        let mut object = (**pod.object.borrow()).clone();
        edit(&mut object);
        let object = Rc::new(object);
        if pod.object.replace(object.clone()) == object {
            return;
        }
        self.log(|| match report_of(&object) {
            Some(PodReport::Holds(text)) => {
                format!("pod {} reports {}", object.name, self.simulation.name(Some(&text)))
            }
            Some(PodReport::Problem(problem)) => {
                format!("pod {} reports that its file is {problem}", object.name)
            }
            None => format!("pod {} reports that its file changed", object.name),
        });
        pod.changed.notify_one();
        self.announce(|| Some(WatchEvent::Pod(index, object.clone())));
        if pod.mount.is_none() {
            self.wake_operator();
        }
    }

    async fn monitor(self, index: usize) {
        let (simulation, pod) = (&self.simulation, &self.pods[index]);
        let mut reporter = Reporter::default();
        let mut read: Option<Rc<str>> = None;
        loop {
            let (now, file) = (simulation.now(), pod.file.borrow().clone());
            if read.replace(file.clone()).as_ref() != Some(&file) {
                // A file that is rewritten in place is empty for a moment, and the monitor may read
                // it then.
                if simulation.strikes(Fault::TornFile) {
                    reporter.file_says(describe(Ok(String::new())), now);
                    read = None;
                } else {
                    reporter.file_says(describe(Ok(file.to_string())), now);
                }
            }
            let wait = match reporter.step(now) {
                ReportStep::Write(report) => {
                    let succeeded = self.report(index, report.clone()).await;
                    reporter.wrote(report, succeeded, simulation.now());
                    Duration::ZERO
                }
                _ if read.is_none() => simulation.random_millis(1..=300),
                ReportStep::WaitUntil(at) => at.saturating_sub(now),
                ReportStep::Idle => Duration::from_hours(1),
            };
            if simulation.time.within(wait, pod.changed.notified()).await.is_some() {
                reporter.pod_says(report_of(&pod.object.borrow()));
            }
            if simulation.strikes(Fault::Crash) {
                (reporter, read) = Default::default();
            }
        }
    }

    async fn report(&self, index: usize, report: PodReport) -> bool {
        let hall = self.clone();
        let write = move || {
            let before = hall.pods[index].object.borrow().reports.clone();
            hall.annotate(index, |object| {
                let source = object.uses.first().cloned();
                object.reports =
                    [FileReport { content: report, source, first_seen: Tick::ZERO }].into();
            });
            // Upstream's monitor applies every annotation that it has cached, foreign ones included.
            if !before.is_empty() && hall.simulation.strikes(Fault::RestoredAnnotation) {
                let time = hall.simulation.time.clone();
                time.after(hall.simulation.random_millis(1..=500), move || {
                    hall.log(|| "upstream's monitor restores an old annotation".to_owned());
                    hall.annotate(index, |object| object.reports = before);
                });
            }
            Ok(())
        };
        self.send(write).await.is_ok()
    }
}
