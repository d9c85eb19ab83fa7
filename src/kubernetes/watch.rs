//! kube's watcher, with this project's page size, deadlines and back-off.

use std::{fmt::Debug, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Resource,
    api::ApiResource,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;

use super::client::{ApiServer, Collection, PAGE_SIZE};
use crate::{
    model::ApiError,
    support::{clock::doubled, text::error_chain},
};

/// A watch is reopened this often, which also ends one that has gone silent.
const WATCH_SECONDS: u32 = 60;
const PAGE_DEADLINE: Duration = Duration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
/// Retries are slower for a missing right or CRD, which is unlikely to be fixed within seconds.
const SLOWEST_RETRY_WHEN_REFUSED: Duration = Duration::from_secs(30);

/// Never ends. After an error it waits, and starts again with a list.
pub fn watch<K>(
    api: &ApiServer,
    collection: Collection,
    namespace: Option<&str>,
    config: watcher::Config,
) -> impl Stream<Item = Result<Event<K>, ApiError>> + Unpin + use<K>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    K: Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (client, resource) = (api.client.clone(), collection.resource());
    let objects = match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let open = move || watcher::watcher(objects.clone(), config.clone()).boxed();
    let watching = RetryingWatch {
        events: open(),
        open: Box::new(open),
        api: api.clone(),
        collection,
        namespace: namespace.map(Into::into),
        is_listing: false,
        failures: 0,
        pause: Duration::ZERO,
    };
    Box::pin(stream::unfold(watching, |mut watching| async {
        Some((watching.next().await, watching))
    }))
}

type Events<T> = stream::BoxStream<'static, watcher::Result<Event<T>>>;

struct RetryingWatch<T> {
    events: Events<T>,
    open: Box<dyn Fn() -> Events<T>>,
    api: ApiServer,
    collection: Collection,
    namespace: Option<String>,
    is_listing: bool,
    failures: u32,
    pause: Duration,
}

impl<T> RetryingWatch<T> {
    async fn next(&mut self) -> Result<Event<T>, ApiError> {
        if !self.pause.is_zero() {
            tokio::time::sleep(std::mem::take(&mut self.pause)).await;
        }
        let deadline = if self.is_listing { PAGE_DEADLINE } else { Duration::MAX };
        let event = match tokio::time::timeout(deadline, self.events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(error))) => return Err(self.fail(self.explain(&error))),
            Ok(None) | Err(_) => {
                return Err(self.fail(ApiError::Failed("the list did not end in time".to_owned())));
            }
        };
        self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
        if matches!(event, Event::Apply(_) | Event::Delete(_)) {
            self.failures = 0;
        }
        Ok(event)
    }

    /// Starts again from a list. A watch that merely resumed would send no event to show that it works.
    fn fail(&mut self, error: ApiError) -> ApiError {
        if self.failures == 0 {
            let (resource, namespace) = (self.collection.plural, self.namespace.as_deref());
            tracing::warn!(resource, namespace, %error, "a watch failed, and will be retried");
        }
        let is_refused = matches!(error, ApiError::Forbidden { .. } | ApiError::Refused(_));
        let slowest = if is_refused { SLOWEST_RETRY_WHEN_REFUSED } else { SLOWEST_RETRY };
        self.pause =
            doubled(FIRST_RETRY, self.failures, slowest).mul_f64(0.5 + fastrand::f64() / 2.0);
        self.failures = self.failures.saturating_add(1);
        self.events = (self.open)();
        error
    }

    fn explain(&self, error: &watcher::Error) -> ApiError {
        let scope = self.api.at(self.collection, self.namespace.as_deref());
        match error {
            watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                ApiError::Refused(format!(
                    "the CRD for {} is not installed",
                    self.collection.plural
                ))
            }
            watcher::Error::InitialListFailed(error) => scope.explain("list", error),
            watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
                scope.explain("watch", error)
            }
            other => ApiError::Failed(error_chain(other)),
        }
    }
}
