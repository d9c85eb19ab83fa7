//! A team's Deployment, whose pods take a subscriber's copy as a variable, and its Lease.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use super::site::CopySite;
use crate::{
    model::{ApiError, Eviction, Pod, Version, WorkloadLease},
    simulate::scenario::{SubscriberSetup, WorkloadKind},
    support::clock::Tick,
};

pub const REPLICAS: usize = 3;

pub struct ModelWorkload {
    pub kind: WorkloadKind,
    pub site: CopySite,
    pub pods: RefCell<Vec<WorkloadPod>>,
    pub lease: RefCell<Option<Rc<WorkloadLease>>>,
    /// How many pods it has ever had.
    pub created: Cell<usize>,
}

pub struct WorkloadPod {
    pub object: Rc<Pod>,
    /// When its container started, and what the copy held then.
    pub took: Option<(Tick, Option<Rc<str>>)>,
    pub is_ready: bool,
    pub is_a_replacement: bool,
}

impl ModelWorkload {
    pub fn of(setup: &SubscriberSetup, site: CopySite) -> Option<Self> {
        let (pods, lease, created) = Default::default();
        Some(Self { kind: setup.workload?, site, pods, lease, created })
    }

    pub fn objects(&self) -> Vec<Rc<Pod>> {
        self.pods.borrow().iter().map(|pod| pod.object.clone()).collect()
    }

    pub fn record(&self, eviction: &Eviction) -> Result<Rc<WorkloadLease>, ApiError> {
        let version = self.lease.borrow().as_ref().map(|lease| lease.version.clone());
        if version != eviction.over {
            return Err(ApiError::Conflict);
        }
        let number = version.and_then(|it| it.as_str().parse().ok()).unwrap_or(0_u64);
        let version = Version::new(&(number + 1).to_string()).ok_or(ApiError::Conflict)?;
        let lease = Rc::new(WorkloadLease { version, record: Some(eviction.record.clone()) });
        self.lease.replace(Some(lease.clone()));
        Ok(lease)
    }
}
