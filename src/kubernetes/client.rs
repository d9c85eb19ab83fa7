//! Requests to one API server. Each has a deadline, and none is retried behind the caller's back.

use std::{path::Path, sync::Arc, time::Duration};

use kube::{
    Client,
    api::{
        ApiResource, DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams,
        Preconditions,
    },
    core::{ObjectList, Request},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use super::kubeconfig;
use crate::{
    api::FIELD_MANAGER,
    model::{ApiError, Kind, Version},
    support::text::{error_chain, printable},
};

const DEADLINE: Duration = Duration::from_secs(10);
/// Each request in flight takes a connection, and so an open file.
const MAX_IN_FLIGHT: usize = 16;
/// Writes to subscribers have a queue of their own, since a team's admission webhook may hang.
const MAX_IN_FLIGHT_TO_SUBSCRIBERS: usize = 64;
pub const PAGE_SIZE: u32 = 100;
const MAX_LISTED: usize = 20_000;

/// A kind of object, as URLs and Roles name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection {
    group: &'static str,
    version: &'static str,
    pub plural: &'static str,
}

impl Collection {
    pub const SYNCS: Self =
        Self { group: "hallsync.dev", version: "v1alpha1", plural: "connectionsyncs" };
    pub const CLUSTERS: Self =
        Self { group: "apps.foundationdb.org", version: "v1beta2", plural: "foundationdbclusters" };
    pub const CONFIG_MAPS: Self = Self { group: "", version: "v1", plural: "configmaps" };
    pub const SECRETS: Self = Self { group: "", version: "v1", plural: "secrets" };
    pub const NAMESPACES: Self = Self { group: "", version: "v1", plural: "namespaces" };
    pub const PODS: Self = Self { group: "", version: "v1", plural: "pods" };
    pub const SERVICES: Self = Self { group: "", version: "v1", plural: "services" };
    pub const EVENTS: Self = Self { group: "events.k8s.io", version: "v1", plural: "events" };
    pub const LEASES: Self = Self { group: "coordination.k8s.io", version: "v1", plural: "leases" };

    pub const SERVICE_ACCOUNTS: Self = Self { group: "", version: "v1", plural: "serviceaccounts" };
    pub const DEPLOYMENTS: Self = Self { group: "apps", version: "v1", plural: "deployments" };
    pub const CRDS: Self =
        Self { group: "apiextensions.k8s.io", version: "v1", plural: "customresourcedefinitions" };

    pub const fn of_rbac(plural: &'static str) -> Self {
        Self { group: "rbac.authorization.k8s.io", version: "v1", plural }
    }

    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Cluster => Self::CLUSTERS,
            Kind::ConfigMap => Self::CONFIG_MAPS,
            Kind::Secret => Self::SECRETS,
        }
    }

    pub fn resource(self) -> ApiResource {
        let slash = if self.group.is_empty() { "" } else { "/" };
        ApiResource {
            group: self.group.to_owned(),
            version: self.version.to_owned(),
            api_version: [self.group, slash, self.version].concat(),
            kind: String::new(),
            plural: self.plural.to_owned(),
        }
    }
}

/// Where an API server is, and how it is recognised.
pub struct Address {
    pub url: String,
    /// In DER.
    pub authorities: Vec<Vec<u8>>,
    pub tls_server_name: Option<String>,
    pub skips_verification: bool,
}

#[derive(Clone)]
pub struct ApiServer {
    pub address: Arc<Address>,
    pub(super) client: Client,
    in_flight: Arc<Semaphore>,
    in_flight_to_subscribers: Arc<Semaphore>,
}

/// The objects of one collection in one namespace, or in all.
pub struct Scope<'a> {
    api: &'a ApiServer,
    collection: Collection,
    namespace: Option<&'a str>,
    subresource: Option<&'static str>,
}

impl ApiServer {
    /// Finds Kubernetes as kubectl does.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let mut config = kubeconfig::find(kubeconfig, context).await?;
        config.default_retry = false;
        config.connect_timeout = Some(DEADLINE);
        let address = Address {
            url: config.cluster_url.to_string().trim_end_matches('/').to_owned(),
            authorities: config.root_cert.clone().unwrap_or_default(),
            tls_server_name: config.tls_server_name.clone(),
            skips_verification: config.accept_invalid_certs,
        };
        Ok(Self::new(config.try_into()?, address.into()))
    }

    fn new(client: Client, address: Arc<Address>) -> Self {
        let [in_flight, in_flight_to_subscribers] =
            [MAX_IN_FLIGHT, MAX_IN_FLIGHT_TO_SUBSCRIBERS].map(|it| Arc::new(Semaphore::new(it)));
        Self { address, client, in_flight, in_flight_to_subscribers }
    }

    /// The same client on a queue of its own, so that subscribers never delay a hall's repairs.
    pub(super) fn for_subscribers(&self) -> Self {
        Self { in_flight: self.in_flight_to_subscribers.clone(), ..self.clone() }
    }

    /// A handle whose requests never wait behind this one's.
    pub fn with_own_queue(&self) -> Self {
        Self::new(self.client.clone(), self.address.clone())
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn at<'a>(
        &'a self,
        collection: Collection,
        namespace: impl Into<Option<&'a str>>,
    ) -> Scope<'a> {
        Scope { api: self, collection, namespace: namespace.into(), subresource: None }
    }
}

impl Scope<'_> {
    pub fn status(self) -> Self {
        Self { subresource: Some("status"), ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.send("get", self.request().get(name, &GetParams::default())).await
    }

    /// `None` when the server does not know this kind.
    pub async fn list<T: DeserializeOwned + Clone>(
        &self,
        fields: Option<&str>,
    ) -> Result<Option<Vec<T>>, ApiError> {
        let mut params =
            ListParams { field_selector: fields.map(Into::into), ..ListParams::default() }
                .limit(PAGE_SIZE);
        let mut items = Vec::new();
        while items.len() < MAX_LISTED {
            let Some(page) =
                self.send::<ObjectList<T>>("list", self.request().list(&params)).await?
            else {
                return Ok(None);
            };
            items.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Some(items));
            }
        }
        Err(ApiError::Failed(format!("there are over {MAX_LISTED} {}", self.collection.plural)))
    }

    /// A merge patch that fails unless the object is still at `version`.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        name: &str,
        version: &Version,
        mut patch: Json,
    ) -> Result<T, ApiError> {
        patch["metadata"]["resourceVersion"] = version.as_str().into();
        self.merge(name, patch).await
    }

    /// A JSON patch that fails unless the object is still at `version`.
    pub async fn edit<T: DeserializeOwned>(
        &self,
        name: &str,
        version: &Version,
        mut operations: Vec<Json>,
    ) -> Result<T, ApiError> {
        let path = "/metadata/resourceVersion";
        operations
            .push(serde_json::json!({"op": "replace", "path": path, "value": version.as_str()}));
        let request = self.request().patch(name, &patch_params(), &Patch::Merge(operations));
        let content_type = http::HeaderValue::from_static("application/json-patch+json");
        let request = request.map(|mut request| {
            request.headers_mut().insert(http::header::CONTENT_TYPE, content_type);
            request
        });
        self.send("patch", request).await?.ok_or(ApiError::Conflict)
    }

    /// Sets annotations whatever the object's version. `None` removes one.
    pub async fn annotate<T: DeserializeOwned>(
        &self,
        name: &str,
        values: &[(&str, Option<&str>)],
    ) -> Result<T, ApiError> {
        let annotations: Json = values.iter().copied().collect();
        self.merge(name, serde_json::json!({"metadata": {"annotations": annotations}})).await
    }

    /// A merge patch, whatever the object's version.
    pub async fn merge<T: DeserializeOwned>(&self, name: &str, patch: Json) -> Result<T, ApiError> {
        let params = patch_params();
        let request = match self.subresource {
            Some(subresource) => {
                self.request().patch_subresource(subresource, name, &params, &Patch::Merge(patch))
            }
            None => self.request().patch(name, &params, &Patch::Merge(patch)),
        };
        self.send("patch", request).await?.ok_or(ApiError::Conflict)
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        object: &impl std::fmt::Display,
    ) -> Result<T, ApiError> {
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        let created = self
            .send("create", self.request().create(&params, object.to_string().into_bytes()))
            .await?;
        created
            .ok_or_else(|| ApiError::Failed("its namespace or its kind does not exist".to_owned()))
    }

    /// Creates a subresource of the object `name`, such as a pod's eviction.
    pub async fn create_under<T: DeserializeOwned>(
        self,
        name: &str,
        subresource: &'static str,
        body: &Json,
    ) -> Result<T, ApiError> {
        let body = body.to_string().into_bytes();
        let request =
            self.request().create_subresource(subresource, name, &PostParams::default(), body);
        let scope = Self { subresource: Some(subresource), ..self };
        scope.send("create", request).await?.ok_or(ApiError::Conflict)
    }

    pub async fn delete(&self, name: &str, version: &Version) -> Result<(), ApiError> {
        let unchanged =
            Preconditions { resource_version: Some(version.as_str().to_owned()), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        self.send::<IgnoredAny>("delete", self.request().delete(name, &params)).await.map(drop)
    }

    fn request(&self) -> Request {
        use kube::{Resource, api::DynamicObject};
        Request::new(DynamicObject::url_path(&self.collection.resource(), self.namespace))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Option<T>, ApiError> {
        let request = request.map_err(|error| ApiError::Failed(error_chain(&error)))?;
        // Decoded here, because kube logs the whole body, Secrets included, when decoding fails.
        // Boxed, because every future that awaits this one would else hold its size several times.
        let exchange = Box::pin(async {
            let _permit = self.api.in_flight.acquire().await;
            self.api.client.request_text(request).await
        });
        match tokio::time::timeout(DEADLINE, exchange).await {
            Ok(Ok(body)) => serde_json::from_str(&body).map(Some).map_err(|error| {
                ApiError::Failed(format!(
                    "the API server's reply is unreadable: {}",
                    error_chain(&error)
                ))
            }),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(None),
            Ok(Err(error)) => Err(self.explain(verb, &error)),
            Err(_) => {
                Err(ApiError::Failed(format!("the API server did not answer within {DEADLINE:?}")))
            }
        }
    }

    pub(super) fn explain(&self, verb: &'static str, error: &kube::Error) -> ApiError {
        match error {
            kube::Error::Api(status) if status.code == 409 => ApiError::Conflict,
            // Admission webhooks and quotas also answer 403, so check for the wording that RBAC
            // uses.
            kube::Error::Api(status)
                if status.code == 403 && status.message.contains(&format!("cannot {verb} ")) =>
            {
                let subresource =
                    self.subresource.map(|name| format!("/{name}")).unwrap_or_default();
                ApiError::Forbidden {
                    verb,
                    resource: format!("{}{subresource}", self.collection.plural),
                    namespace: self.namespace.unwrap_or("*").to_owned(),
                }
            }
            kube::Error::Api(status) if status.code == 401 => ApiError::Failed(
                "the API server does not accept the token (Unauthorized); it may have expired or been revoked".into(),
            ),
            kube::Error::Api(status) => ApiError::Failed(printable(&status.message, 400)),
            other => ApiError::Failed(format!(
                "the API server cannot be reached: {}",
                error_chain(other)
            )),
        }
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}
