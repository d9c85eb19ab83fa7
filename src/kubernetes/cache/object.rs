//! One cached object, filled by requests and kept current by a watch.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use crate::{
    api::{ConnectionSync, requests_of},
    model::{ApiError, Cluster, Entry, Freshness, Read},
    reconcile::schedule::{Trigger, Triggers},
    support::{
        clock::{Clock, SystemClock, Tick},
        task::Listeners,
    },
};

pub trait Cacheable {
    /// A watch can stay open and deliver nothing, so a timed reconcile reads anything older again.
    const MAX_AGE: Duration = Duration::from_secs(55);

    fn version(&self) -> Option<&str>;

    /// Whether the change from `before` calls for a reconcile.
    fn is_news(&self, _before: &Self) -> bool {
        true
    }
}

/// What a watch says of an object.
#[derive(Clone)]
pub enum Update<T> {
    Is(Rc<T>),
    /// Only its resourceVersion is known. If that is new, the next read fetches the object.
    HasVersion(String),
    Gone,
}

pub struct CachedObject<T, C = SystemClock> {
    clock: C,
    /// The object (`None` if it does not exist), and when that was learnt. `None` if it must be read.
    held: RefCell<Option<(Option<Rc<T>>, Tick)>>,
    requests: Cell<usize>,
    /// A watch event is held back while a request is in flight. It may be the echo of hallsync's
    /// own write, which must not start another reconcile.
    waiting: RefCell<Option<Update<T>>>,
    pub listeners: Listeners<Triggers>,
}

impl<T> Default for CachedObject<T> {
    fn default() -> Self {
        Self::new(SystemClock)
    }
}

impl<T, C> CachedObject<T, C> {
    pub fn new(clock: C) -> Self {
        Self {
            clock,
            held: RefCell::default(),
            requests: Cell::new(0),
            waiting: RefCell::default(),
            listeners: Listeners::default(),
        }
    }
}

impl<T: Cacheable, C: Clock> CachedObject<T, C> {
    /// Calls `fetch` unless the cached value is fresh enough. `is_watched` says whether a working
    /// watch covers the object.
    pub async fn read(
        &self,
        freshness: Freshness,
        is_watched: bool,
        fetch: impl Future<Output = Read<T>>,
    ) -> Read<T> {
        let held = self.held.borrow().clone();
        let before = match (held, freshness) {
            (Some((value, _)), Freshness::Any) => return Ok(value),
            (Some((value, at)), Freshness::Recent)
                if is_watched && self.clock.now().tick < at + T::MAX_AGE =>
            {
                return Ok(value);
            }
            (held, _) => held.and_then(|(value, _)| value),
        };
        let after = self.request(fetch).await?;
        // This read saw a change before the watch did. The watch's event will be ignored as already
        // known, so the listeners are told here.
        if let Some((before, after)) = before.as_deref().zip(after.as_deref())
            && before.version() != after.version()
        {
            self.announce(Some(before), Some(after));
        }
        Ok(after)
    }

    pub async fn write(
        &self,
        write: impl Future<Output = Result<Rc<T>, ApiError>>,
    ) -> Result<Rc<T>, ApiError> {
        self.request(async { write.await.map(Some) }).await?.ok_or(ApiError::Conflict)
    }

    async fn request(&self, request: impl Future<Output = Read<T>>) -> Read<T> {
        let _in_flight = InFlight::begin(self);
        let result = request.await;
        self.held.replace(result.clone().ok().map(|value| (value, self.clock.now().tick)));
        result
    }

    pub fn update(&self, update: Update<T>) {
        if self.requests.get() > 0 {
            self.waiting.replace(Some(update));
            return;
        }
        let held = self.held.borrow().as_ref().map(|(value, _)| value.clone());
        let before = held.clone().flatten();
        let is_old_news =
            |version| before.as_ref().is_some_and(|before| is_at_least(before.version(), version));
        let after = match update {
            Update::Is(value) if is_old_news(value.version()) => return,
            Update::HasVersion(version) if is_old_news(Some(&version)) => return,
            Update::Gone if matches!(held, Some(None)) => return,
            Update::Is(value) => Some(value),
            Update::HasVersion(_) | Update::Gone => None,
        };
        self.held.replace(after.clone().map(|value| (Some(value), self.clock.now().tick)));
        self.announce(before.as_deref(), after.as_deref());
    }

    fn announce(&self, before: Option<&T>, after: Option<&T>) {
        if before.zip(after).is_none_or(|(before, after)| after.is_news(before)) {
            self.listeners.all().iter().for_each(|triggers| triggers.post(Trigger::Changed));
        }
    }
}

/// Counts one request. The object can outlive the worker that made the request, so the count must
/// go down even when the request is dropped half-way.
struct InFlight<'a, T: Cacheable, C: Clock>(&'a CachedObject<T, C>);

impl<'a, T: Cacheable, C: Clock> InFlight<'a, T, C> {
    fn begin(object: &'a CachedObject<T, C>) -> Self {
        object.requests.update(|count| count + 1);
        Self(object)
    }
}

impl<T: Cacheable, C: Clock> Drop for InFlight<'_, T, C> {
    fn drop(&mut self) {
        self.0.requests.update(|count| count - 1);
        if let Some(update) = self.0.waiting.take() {
            self.0.update(update);
        }
    }
}

/// Versions are compared only to spare work. A wrong guess is mended within `MAX_AGE`.
pub(super) fn is_at_least(held: Option<&str>, announced: Option<&str>) -> bool {
    let number = |version: Option<&str>| version?.parse::<u64>().ok();
    held == announced
        || number(held).zip(number(announced)).is_some_and(|(held, announced)| held > announced)
}

impl Cacheable for Entry {
    fn version(&self) -> Option<&str> {
        Some(self.version.as_str())
    }
}

impl Cacheable for Cluster {
    fn version(&self) -> Option<&str> {
        self.status.version()
    }

    /// The operator rewrites its status often, and mostly for reasons of its own.
    fn is_news(&self, before: &Self) -> bool {
        let apart_from_status = Self { status: before.status.clone(), ..self.clone() };
        self.status.text != before.status.text || apart_from_status != *before
    }
}

impl Cacheable for ConnectionSync {
    /// Longer than the period of the status write, which fails if the watch has missed a change and
    /// so makes another read needless.
    const MAX_AGE: Duration = Duration::from_secs(75);

    fn version(&self) -> Option<&str> {
        self.metadata.resource_version.as_deref()
    }

    fn is_news(&self, before: &Self) -> bool {
        self.spec != before.spec || requests_of(self) != requests_of(before)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;

    use super::*;
    use crate::{api::ConnectionSyncSpec, model::Version, support::clock::Now};

    #[derive(Default)]
    struct ManualClock(Cell<Tick>);

    impl Clock for ManualClock {
        fn now(&self) -> Now {
            Now { tick: self.0.get(), ..SystemClock.now() }
        }

        async fn sleep(&self, duration: Duration) {
            self.0.update(|tick| tick + duration);
        }
    }

    fn at(version: &str) -> Rc<Entry> {
        Rc::new(Entry::new(Version::new(version).unwrap(), None))
    }

    /// Whether a timed reconcile asks the API server after 50, 63 and 80 s of silence.
    fn is_read_again<T: Cacheable>(value: Rc<T>) -> [bool; 3] {
        let object = CachedObject::new(ManualClock::default());
        object.update(Update::Is(value));
        [50, 63, 80].map(|seconds| {
            object.clock.0.set(Duration::from_secs(seconds));
            object.read(Freshness::Recent, true, pending()).now_or_never().is_none()
        })
    }

    #[test]
    fn silence_is_doubted_after_a_minute_unless_a_heartbeat_will_test_it() {
        let sync = ConnectionSync::new("a", ConnectionSyncSpec::default());
        assert_eq!(is_read_again(at("1")), [false, true, true]);
        assert_eq!(is_read_again(Rc::new(sync)), [false, false, true]);
    }

    #[test]
    fn a_read_that_overtakes_the_watch_raises_its_trigger() {
        let (object, triggers) = (CachedObject::<Entry>::default(), Rc::<Triggers>::default());
        object.listeners.add(&triggers);
        let triggers_at = |version| {
            let read = object.read(Freshness::Live, true, async { Ok(Some(at(version))) });
            assert_eq!(read.now_or_never(), Some(Ok(Some(at(version)))));
            !triggers.take().is_empty()
        };
        assert_eq!(["1", "1", "2"].map(triggers_at), [false, false, true]);
    }

    #[test]
    fn a_dropped_request_holds_back_no_update() {
        let object = CachedObject::<Entry>::default();
        let cached = || object.read(Freshness::Any, true, pending()).now_or_never();

        let mut request = Box::pin(object.read(Freshness::Live, true, pending()));
        assert_eq!((&mut request).now_or_never(), None);
        object.update(Update::Is(at("1")));
        drop(request);
        assert_eq!(cached(), Some(Ok(Some(at("1")))));

        object.update(Update::Is(at("2")));
        assert_eq!(cached(), Some(Ok(Some(at("2")))));
    }
}
