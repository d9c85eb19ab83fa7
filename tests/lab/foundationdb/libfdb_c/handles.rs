//! The objects that the caller holds. A handle is a number that is never used twice, so a stale
//! one, or one of another type, is a panic here and not undefined behaviour.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

/// In C it is an opaque pointer, which is passed in the same way.
pub type Handle = usize;

static NEXT: AtomicUsize = AtomicUsize::new(1);

pub struct Handles<T>(Mutex<BTreeMap<Handle, Arc<T>>>);

impl<T> Handles<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn add(&self, object: T) -> Handle {
        let handle = NEXT.fetch_add(1, Ordering::Relaxed);
        self.0.lock().unwrap().insert(handle, Arc::new(object));
        handle
    }

    #[track_caller]
    pub fn get(&self, handle: Handle) -> Arc<T> {
        self.0.lock().unwrap().get(&handle).expect("a live handle of this type").clone()
    }

    #[track_caller]
    pub fn destroy(&self, handle: Handle) {
        self.0.lock().unwrap().remove(&handle).expect("a live handle of this type");
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}
