//! The state of the world.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, VecDeque},
    ops::Deref,
    rc::Rc,
};

use fastrand::Rng;
use futures::future::LocalBoxFuture;
use tokio::sync::Notify;

use super::{
    api_server::ModelApiServer,
    database::Databases,
    evidence::{Ledger, Witness},
    site::CopySite,
    workload::ModelWorkload,
};
use crate::{
    api::ConnectionSync,
    kubernetes::cache::CachedObject,
    model::{self, Cluster, Entry, Version},
    reconcile::schedule::Triggers,
    simulate::{
        executor::Time,
        promise::Violation,
        record::{Tally, Timeline},
        scenario::{Boundary, Dialect, HallSetup, Mount, Period, PodKind},
    },
    support::clock::Tick,
};

/// What each controller process runs.
pub type Program = Rc<dyn Fn(Rc<Process>) -> LocalBoxFuture<'static, ()>>;

pub struct Simulation {
    pub time: Time,
    pub program: Program,
    pub api: RefCell<ModelApiServer>,
    pub databases: RefCell<Databases>,
    pub halls: Vec<HallState>,
    pub workload: Option<ModelWorkload>,
    pub rng: RefCell<Rng>,
    /// How often faults strike at random, and until when.
    pub rates: Cell<(Rates, Tick)>,
    /// When the last fault so far will have passed.
    pub calm_at: Cell<Tick>,
    pub tally: RefCell<Tally>,
    /// `None` when no timeline will be printed.
    pub timeline: Option<RefCell<Timeline>>,
    /// The first broken promise, which ends the run.
    pub violation: RefCell<Option<Violation>>,
}

#[derive(Clone)]
pub struct Hall {
    pub simulation: Rc<Simulation>,
    pub index: usize,
}

pub struct HallState {
    pub setup: HallSetup,
    pub dialect: Dialect,
    /// The operator's status and ConfigMap, if it has an operator, then the listed targets and the subscribers.
    pub sites: Vec<CopySite>,
    pub pods: Vec<ModelPod>,
    pub ledger: RefCell<Ledger>,
    pub is_running: Cell<bool>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    pub operator: ModelOperator,
    pub troubles: Troubles,
    /// A hostile ConnectionSync in another namespace that claims to be a hall of this database.
    pub stranger: RefCell<Option<Rc<ConnectionSync>>>,
    /// A hall of another database that has the same name.
    pub namesake: RefCell<Option<Rc<ConnectionSync>>>,
    pub seed: RefCell<Option<Rc<str>>>,
}

impl Deref for Hall {
    type Target = HallState;

    fn deref(&self) -> &HallState {
        &self.simulation.halls[self.index]
    }
}

pub enum WatchEvent {
    Sync(usize, Rc<ConnectionSync>),
    Cluster(Rc<Cluster>),
    /// A site's index and its ConfigMap's new version, which is `None` once it is deleted.
    ConfigMap(usize, Option<Version>),
    Subscriber(usize, Option<Rc<Entry>>),
    Pod(usize, Rc<model::Pod>),
    /// All the pods of the workload.
    Workload(Vec<Rc<model::Pod>>),
    /// A watch that missed events begins again.
    Relist,
}

pub struct Process {
    pub hall: Hall,
    pub triggers: Rc<Triggers>,
    pub is_leader: Cell<bool>,
    pub is_alive: Cell<bool>,
    pub paused_until: Cell<Tick>,
    pub events: RefCell<VecDeque<(Tick, WatchEvent)>>,
    pub event_came: Notify,
    pub sync: CachedObject<ConnectionSync, Time>,
    pub cluster: CachedObject<Cluster, Time>,
    /// One for each site.
    pub entries: Vec<CachedObject<Entry, Time>>,
    /// By the index of the site.
    pub subscribers: RefCell<BTreeMap<usize, Rc<Entry>>>,
    /// One for each hall.
    pub peers: RefCell<Vec<Rc<ConnectionSync>>>,
    pub pods: RefCell<Option<Vec<Rc<model::Pod>>>>,
    pub workload_pods: RefCell<Vec<Rc<model::Pod>>>,
    /// The way in that the process's poller would read through.
    pub following: RefCell<Option<Rc<str>>>,
    pub witness: RefCell<Witness>,
}

#[derive(Default)]
pub struct ModelOperator {
    pub bell: Notify,
    /// The operator's private cluster file. v2 fills it once, and after that it changes only when
    /// the database forwards it to a new string.
    pub file: RefCell<Rc<str>>,
    pub restarts: Cell<u32>,
}

pub struct ModelPod {
    pub kind: PodKind,
    /// `None` for a database pod, whose server rewrites its own file.
    pub mount: Option<Mount>,
    pub file: RefCell<Rc<str>>,
    /// As the API server has it.
    pub object: RefCell<Rc<model::Pod>>,
    /// Notified when the pod's file or its object changes.
    pub changed: Notify,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Crash,
    Pause,
    LostRequest,
    LostReply,
    LateRequest,
    LateEvent,
    LostRead,
    SlowOperator,
    TornFile,
    RestoredAnnotation,
}

/// For each fault, its chance in a thousand. Each seed has its own, and lacks some faults altogether.
#[derive(Clone, Copy, Default)]
pub struct Rates(pub [u16; Fault::RestoredAnnotation as usize + 1]);

/// Until when each trouble lasts.
#[derive(Default)]
pub struct Troubles {
    pub cut_from_database: Cell<Tick>,
    pub cut_from_api_server: Cell<Tick>,
    pub events_dropped: Cell<Tick>,
    pub events_delayed: Cell<Tick>,
    pub operator_stalled: Cell<Tick>,
    /// The next controller to reach this boundary pauses for the period, or with `None` crashes.
    pub trap: Cell<Option<(Boundary, Option<Period>)>>,
    pub clock_skew: Cell<chrono::TimeDelta>,
}
