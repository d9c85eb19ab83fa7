//! Virtual time: tasks run until all of them wait, and then the clock jumps to the next timer.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures::{
    executor::{LocalPool, LocalSpawner},
    task::LocalSpawnExt,
};

use crate::support::clock::{Clock, Now, Tick, Timestamp};

/// Every run begins at 2026-01-01T00:00:00Z.
const EPOCH: Duration = Duration::from_hours(490_896);

/// Dropping it drops every task.
pub struct Executor {
    tasks: LocalPool,
    pub time: Time,
}

#[derive(Clone)]
pub struct Time(Rc<Timers>);

struct Timers {
    now: Cell<Tick>,
    /// By deadline, and then in the order that they were set.
    waiting: RefCell<BTreeMap<(Tick, u64), Waker>>,
    set: Cell<u64>,
    spawner: LocalSpawner,
}

impl Executor {
    pub fn new() -> Self {
        let tasks = LocalPool::new();
        let timers = Timers {
            now: Cell::default(),
            waiting: RefCell::default(),
            set: Cell::default(),
            spawner: tasks.spawner(),
        };
        Self { tasks, time: Time(Rc::new(timers)) }
    }

    /// Runs tasks until `is_over`, or until no timer is left to wake any.
    pub fn run_until(&mut self, is_over: impl Fn() -> bool) {
        self.tasks.run_until_stalled();
        while !is_over() {
            let Some(((at, _), waker)) = self.time.0.waiting.borrow_mut().pop_first() else {
                return;
            };
            self.time.0.now.set(at);
            waker.wake();
            self.tasks.run_until_stalled();
        }
    }
}

impl Time {
    pub fn tick(&self) -> Tick {
        self.0.now.get()
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) {
        // This fails only once the executor is gone, when nothing would run anyway.
        let _ = self.0.spawner.spawn_local(work);
    }

    pub fn after(&self, delay: Duration, action: impl FnOnce() + 'static) {
        let due = self.until(self.tick() + delay);
        self.spawn(async {
            due.await;
            action();
        });
    }

    pub fn until(&self, at: Tick) -> Sleep {
        self.0.set.update(|count| count + 1);
        Sleep { time: self.clone(), key: (at, self.0.set.get()) }
    }
}

impl Clock for Time {
    fn now(&self) -> Now {
        let since_1970 = EPOCH + self.tick();
        let wall = Timestamp::from_timestamp(
            since_1970.as_secs().cast_signed(),
            since_1970.subsec_nanos(),
        );
        Now { tick: self.tick(), wall: wall.unwrap_or_default() }
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        self.until(self.tick() + duration)
    }
}

pub struct Sleep {
    time: Time,
    key: (Tick, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.time.tick() >= self.key.0 {
            return Poll::Ready(());
        }
        self.time.0.waiting.borrow_mut().insert(self.key, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.time.0.waiting.borrow_mut().remove(&self.key);
    }
}
