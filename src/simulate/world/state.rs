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
    api_server::ApiServer,
    database::Databases,
    evidence::{Ledger, Witness},
    site::Site,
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
    pub api: RefCell<ApiServer>,
    pub databases: RefCell<Databases>,
    pub halls: Vec<HallState>,
    pub rng: RefCell<Rng>,
    /// How often faults strike at random, and until when.
    pub rates: Cell<(Rates, Tick)>,
    /// When the last fault so far will have passed.
    pub calm_at: Cell<Tick>,
    pub tally: RefCell<Tally>,
    /// `None` when nobody will read it.
    pub timeline: Option<RefCell<Timeline>>,
    /// The first, which ends the run.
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
    pub sites: Vec<Site>,
    pub pods: Vec<Pod>,
    pub ledger: RefCell<Ledger>,
    pub is_running: Cell<bool>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    pub operator: Operator,
    pub troubles: Troubles,
    /// Someone in another namespace who claims to be one of its database's halls.
    pub stranger: RefCell<Option<Rc<ConnectionSync>>>,
    pub seed: RefCell<Option<Rc<str>>>,
}

impl Deref for Hall {
    type Target = HallState;

    fn deref(&self) -> &HallState {
        &self.simulation.halls[self.index]
    }
}

pub enum Event {
    Sync(usize, Rc<ConnectionSync>),
    Cluster(Rc<Cluster>),
    /// `None` once it is deleted.
    ConfigMap(usize, Option<Version>),
    Subscriber(usize, Option<Rc<Entry>>),
    Pod(usize, Rc<model::Pod>),
    /// A watch that missed events begins again.
    Relist,
}

pub struct Process {
    pub hall: Hall,
    pub triggers: Rc<Triggers>,
    pub is_leader: Cell<bool>,
    pub is_alive: Cell<bool>,
    pub paused_until: Cell<Tick>,
    pub events: RefCell<VecDeque<(Tick, Event)>>,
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
    /// The way that its poll reads through.
    pub following: RefCell<Option<Rc<str>>>,
    pub witness: RefCell<Witness>,
}

#[derive(Default)]
pub struct Operator {
    pub bell: Notify,
    /// Its own cluster file. v2 fills it once, and then only a forward changes it.
    pub file: RefCell<Rc<str>>,
    pub restarts: Cell<u32>,
}

pub struct Pod {
    pub kind: PodKind,
    /// `None` for a database pod, whose server rewrites its own file.
    pub mount: Option<Mount>,
    pub file: RefCell<Rc<str>>,
    /// As the API server has it.
    pub object: RefCell<Rc<model::Pod>>,
    /// Its file or its object has changed.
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
    /// The next controller to come here pauses, or else crashes.
    pub trap: Cell<Option<(Boundary, Option<Period>)>>,
    pub clock_skew: Cell<chrono::TimeDelta>,
}
