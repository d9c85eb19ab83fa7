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
pub struct Shared<K, V: ?Sized>(RefCell<HashMap<K, Weak<V>>>);

impl<K, V: ?Sized> Default for Shared<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash + Clone, V: ?Sized> Shared<K, V> {
    pub fn get_or_make(&self, key: &K, make: impl FnOnce() -> V) -> Rc<V>
    where
        V: Sized,
    {
        self.get(key).unwrap_or_else(|| {
            let value = Rc::new(make());
            self.insert(key.clone(), &value);
            value
        })
    }

    /// Dead entries are swept only when the table is full, and the sweep leaves it half empty, so
    /// an insertion takes constant time on average.
    fn insert(&self, key: K, value: &Rc<V>) {
        let mut values = self.0.borrow_mut();
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            let alive = values.len();
            values.reserve(alive);
        }
        values.insert(key, Rc::downgrade(value));
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<Rc<V>>
    where
        K: std::borrow::Borrow<Q>,
    {
        self.0.borrow().get(key)?.upgrade()
    }

    /// May include keys whose values have been dropped.
    pub fn keys(&self) -> Vec<K> {
        self.0.borrow().keys().cloned().collect()
    }

    pub fn values(&self) -> Vec<Rc<V>> {
        self.0.borrow().values().filter_map(Weak::upgrade).collect()
    }
}

/// A set of listeners, in no order. Being in it does not keep one alive.
pub struct Listeners<T: ?Sized> {
    by_address: Shared<usize, T>,
}

impl<T: ?Sized> Default for Listeners<T> {
    fn default() -> Self {
        Self { by_address: Shared::default() }
    }
}

impl<T: ?Sized> Listeners<T> {
    pub fn add(&self, listener: &Rc<T>) {
        self.by_address.insert(Rc::as_ptr(listener).addr(), listener);
    }

    pub fn remove(&self, listener: &Rc<T>) {
        self.by_address.0.borrow_mut().remove(&Rc::as_ptr(listener).addr());
    }

    pub fn all(&self) -> Vec<Rc<T>> {
        self.by_address.values()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropped_values_do_not_pile_up_and_held_ones_stay() {
        let shared = Shared::default();
        let held: Vec<_> = (0..100).map(|key| shared.get_or_make(&key, || key)).collect();
        (100..100_000).for_each(|key| drop(shared.get_or_make(&key, || key)));
        assert!(shared.keys().len() < 1000);
        assert!(held.iter().all(|value| shared.get(&**value).as_ref() == Some(value)));
    }
}
