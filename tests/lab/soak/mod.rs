//! A real database changes again and again while things break, and an observer checks every write.

mod observer;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value as Json, json};

use super::{
    Controller, Database, Flavour, Kubernetes, Lab, Proxy, eventually_eq, foundationdb::HALLS,
    process::processes_in, stays, wait,
};
pub use observer::Observer;

/// Connections in pools come and go, so only growth beyond this counts as a leak.
const POOLED_DESCRIPTORS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KilledBetweenWrites,
    FrozenBeforeAWrite,
    Frozen,
    WatchesExpired,
    WatchesSilent,
    HallCutOff,
    ApiServerRestarted,
}

/// Two controllers serve each hall at once, with no election between them.
struct Replica {
    controller: Controller,
    proxy: Proxy,
}

/// Panics unless every promise held. With the stand-in's flavour, the database is a real etcd.
pub fn run(flavour: Flavour, changes: usize, seed: u64, progress: impl Fn(&str)) -> Json {
    let lab = Lab::new(Arc::new(Kubernetes::start()), flavour);
    let observer = Observer::start(&lab);
    let mut database = Database::start(&lab);
    let mut truth = vec![database.string()];
    let halls =
        HALLS.map(|hall| database.add_hall(&lab, hall, &truth[0], &json!({"interval": "5s"})));
    let mut replicas = HALLS.map(|hall| [(); 2].map(|()| Replica::start(&lab, hall)));
    halls.iter().for_each(|hall| hall.sync().wait_in_sync_with(&truth[0]));
    let descriptors_before = survivors_descriptors(&replicas);

    let mut random = fastrand::Rng::with_seed(seed);
    let (mut deck, mut faults) = (Vec::new(), BTreeMap::<String, usize>::new());
    while truth.len() <= changes {
        if deck.is_empty() {
            deck = Fault::ALL.to_vec();
            random.shuffle(&mut deck);
            database.wait_for_full_recovery();
        }
        let (fault, hall) = (deck.swap_remove(0), random.usize(..3));
        progress(&format!(
            "generation {} of {changes}: {fault:?} in hall {}",
            truth.len(),
            HALLS[hall]
        ));
        *faults.entry(format!("{fault:?}")).or_default() += 1;
        let mut change = |has_operator: bool| {
            let string = truth.push_mut(database.change());
            // As in real life, the hall that made the change updates its own copies, and races.
            if has_operator && random.bool() {
                halls[(hall + 1) % 3].set(string);
            }
        };
        fault.inflict(&lab, &mut replicas[hall], &mut change);
    }

    progress("healed: waiting for every hall to converge and fall silent");
    let last = truth.last().unwrap();
    for hall in &halls {
        eventually_eq("the copies", &vec![last.clone(); hall.held().len()], || hall.held());
        hall.sync().wait_in_sync_with(last);
    }
    replicas.iter().flatten().for_each(|replica| replica.controller.wait_for_probes(2));
    let written = lab.copy_writes().len();
    stays(Duration::from_secs(15), "silence", || lab.copy_writes().len() == written);

    let findings = observer.check(&lab, &truth);
    assert!(findings.wrong_writes.is_empty() && findings.steps_back.is_empty(), "{findings:#?}");
    let descriptors = [descriptors_before, survivors_descriptors(&replicas)];
    assert!(descriptors[1] <= descriptors[0] + POOLED_DESCRIPTORS, "descriptors: {descriptors:?}");
    let (processes, files) = leftovers(&lab, &mut replicas);
    assert_eq!((processes, files), (0, 0), "processes and files that were left");
    let requests = lab.kubernetes.requests(&lab.namespace);
    json!({
        "database": database.name(),
        "seed": seed,
        "generationChanges": truth.len() - 1,
        "faults": faults,
        "writesChecked": findings.writes,
        "writesByHallsync": written,
        "lateWritesRefused": requests.iter().filter(|request| request.code == 409).count(),
        "wrongWrites": findings.wrong_writes.len(),
        "stepsBack": findings.steps_back.len(),
        "leakedProcesses": processes,
        "leakedFiles": files,
        "descriptorsBeforeAndAfter": descriptors,
    })
}

impl Replica {
    fn start(lab: &Lab, hall: &str) -> Self {
        let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
        let mut command = lab.controller_command(hall);
        command.env("KUBECONFIG", &proxy.kubeconfig);
        Self { controller: lab.start_controller(command), proxy }
    }

    /// Makes a change, and catches this replica just before it writes `path` about it.
    fn catch_before_writing(&mut self, path: &str, rival: &mut Self, change: &mut dyn FnMut(bool)) {
        rival.controller.freeze();
        self.proxy.hold_writes(path);
        change(false);
        // It may still be backing off from an earlier fault, and then escapes.
        wait::poll(Duration::from_secs(15), || (self.proxy.held_writes() > 0).then_some(()));
        self.controller.freeze();
        rival.controller.thaw();
    }
}

impl Fault {
    const ALL: [Self; 7] = [
        Self::KilledBetweenWrites,
        Self::FrozenBeforeAWrite,
        Self::Frozen,
        Self::WatchesExpired,
        Self::WatchesSilent,
        Self::HallCutOff,
        Self::ApiServerRestarted,
    ];

    /// The database changes twice under each fault, so that whatever was held up is out of date.
    fn inflict(self, lab: &Lab, hall: &mut [Replica; 2], change: &mut dyn FnMut(bool)) {
        let [survivor, victim] = hall;
        match self {
            Self::KilledBetweenWrites => {
                victim.catch_before_writing("/configmaps/", survivor, change);
                victim.controller.restart();
            }
            Self::FrozenBeforeAWrite => survivor.catch_before_writing("/status", victim, change),
            Self::Frozen => {
                change(true);
                survivor.controller.freeze();
            }
            Self::WatchesExpired => {
                change(true);
                hall.iter().for_each(|replica| replica.proxy.expire_watches());
            }
            Self::WatchesSilent => {
                hall.iter().for_each(|replica| replica.proxy.silence_watches(""));
                change(true);
            }
            Self::HallCutOff => {
                hall.iter().for_each(|replica| replica.proxy.cut());
                change(true);
            }
            Self::ApiServerRestarted => {
                lab.kubernetes.server().kill();
                change(false);
                lab.kubernetes.restart();
            }
        }
        change(true);
        for replica in hall {
            replica.proxy.heal();
            replica.controller.thaw();
        }
    }
}

/// The most that any controller which is never killed holds at rest.
fn survivors_descriptors(replicas: &[[Replica; 2]]) -> usize {
    let at_rest = |[survivor, _]: &[Replica; 2]| {
        let sample = |_| {
            std::thread::sleep(Duration::from_millis(50));
            survivor.controller.descriptors()
        };
        (0..20).map(sample).min().unwrap()
    };
    replicas.iter().map(at_rest).max().unwrap()
}

/// Stops the controllers, and counts the processes and files that they leave.
fn leftovers(lab: &Lab, replicas: &mut [[Replica; 2]]) -> (usize, usize) {
    for replica in replicas.iter_mut().flatten() {
        assert_eq!(replica.controller.terminate().code(), Some(0));
    }
    let processes = || processes_in(&lab.site, "HALLSYNC_LISTEN").len();
    wait::poll(Duration::from_secs(15), || (processes() == 0).then_some(()));
    (processes(), lab.site.temporary_directory().read_dir().unwrap().count())
}
