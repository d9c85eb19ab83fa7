//! Small tools for tasks that share one thread.

use std::{
    cell::RefCell,
    collections::HashMap,
    hash::Hash,
    rc::{Rc, Weak},
};

use tokio::task::JoinHandle;

/// A task that ends when this is dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + 'static) -> Self {
        Self(tokio::task::spawn_local(work))
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// One shared value for each key, alive for as long as someone holds it.
pub struct Shared<K, V>(RefCell<HashMap<K, Weak<V>>>);

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash + Clone, V> Shared<K, V> {
    pub fn get_or_make(&self, key: &K, make: impl FnOnce() -> V) -> Rc<V> {
        let existing = self.0.borrow().get(key).and_then(Weak::upgrade);
        existing.unwrap_or_else(|| {
            let value = Rc::new(make());
            let mut values = self.0.borrow_mut();
            values.retain(|_, value| value.strong_count() > 0);
            values.insert(key.clone(), Rc::downgrade(&value));
            value
        })
    }

    pub fn get(&self, key: &K) -> Option<Rc<V>> {
        self.0.borrow().get(key)?.upgrade()
    }

    pub fn keys(&self) -> Vec<K> {
        self.0.borrow().keys().cloned().collect()
    }

    pub fn values(&self) -> Vec<Rc<V>> {
        self.0.borrow().values().filter_map(Weak::upgrade).collect()
    }
}

/// Those who want to hear of something, without keeping them alive.
pub struct Listeners<T: ?Sized>(RefCell<Vec<Weak<T>>>);

impl<T: ?Sized> Default for Listeners<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: ?Sized> Listeners<T> {
    pub fn add(&self, listener: &Rc<T>) {
        let listener = Rc::downgrade(listener);
        let mut listeners = self.0.borrow_mut();
        if !listeners.iter().any(|known| known.ptr_eq(&listener)) {
            listeners.retain(|known| known.strong_count() > 0);
            listeners.push(listener);
        }
    }

    pub fn remove(&self, listener: &Rc<T>) {
        self.0.borrow_mut().retain(|known| !known.ptr_eq(&Rc::downgrade(listener)));
    }

    pub fn all(&self) -> Vec<Rc<T>> {
        self.0.borrow().iter().filter_map(Weak::upgrade).collect()
    }
}

/// Ends at SIGTERM or Ctrl-C. The handlers are in place as soon as this returns.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
