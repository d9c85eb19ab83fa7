//! Plain requests to an API server, with objects as JSON.

use std::{path::Path, time::Duration};

use http::Method;
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value as Json, json};

use super::RUNTIME;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ConfigMap,
    Secret,
    Pod,
    Event,
    Lease,
    Cluster,
    Sync,
    /// Its apiVersion, kind and plural.
    Other(&'static str, &'static str, &'static str),
}

impl Kind {
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::ConfigMap => ("v1", "ConfigMap", "configmaps"),
            Self::Secret => ("v1", "Secret", "secrets"),
            Self::Pod => ("v1", "Pod", "pods"),
            Self::Event => ("events.k8s.io/v1", "Event", "events"),
            Self::Lease => ("coordination.k8s.io/v1", "Lease", "leases"),
            Self::Cluster => {
                ("apps.foundationdb.org/v1beta2", "FoundationDBCluster", "foundationdbclusters")
            }
            Self::Sync => ("hallsync.dev/v1alpha1", "ConnectionSync", "connectionsyncs"),
            Self::Other(version, kind, plural) => (version, kind, plural),
        }
    }
}

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        RUNTIME.block_on(async {
            let (file, options) =
                (Kubeconfig::read_from(kubeconfig).unwrap(), KubeConfigOptions::default());
            let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.unwrap();
            (config.proxy_url, config.default_retry) = (None, false);
            Self { client: config.try_into().unwrap() }
        })
    }

    /// For another server that speaks JSON over plain HTTP.
    pub fn plain(url: &str) -> Self {
        let _entered = RUNTIME.enter();
        Self { client: kube::Config::new(url.parse().unwrap()).try_into().unwrap() }
    }

    /// The status code, which is 0 when there was no reply, and the body. PATCH is a merge patch.
    pub fn send(&self, method: Method, path: &str, body: &Json) -> (u16, Json) {
        RUNTIME.block_on(self.send_async(method, path, body))
    }

    pub async fn send_async(&self, method: Method, path: &str, body: &Json) -> (u16, Json) {
        let form = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", format!("application/{form}"));
        let exchange = async {
            let response = self.client.send(request.body(body.into()).unwrap()).await?;
            let code = response.status().as_u16();
            let bytes = response.into_body().collect().await?.to_bytes();
            let text = || String::from_utf8_lossy(&bytes).into();
            Ok::<_, kube::Error>((code, serde_json::from_slice(&bytes).unwrap_or_else(|_| text())))
        };
        match tokio::time::timeout(Duration::from_mins(1), exchange).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) => (0, error.to_string().into()),
            Err(error) => (0, error.to_string().into()),
        }
    }

    /// An empty `namespace` is for kinds that have none.
    pub fn objects(&self, kind: Kind, namespace: &str) -> Objects {
        let (version, _, plural) = kind.names();
        let root = if version == "v1" { "api" } else { "apis" };
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        Objects { api: self.clone(), kind, path: format!("/{root}/{version}{scope}/{plural}") }
    }
}

/// The objects of one kind in one namespace. Every request but the `try_` ones must succeed.
#[derive(Clone)]
pub struct Objects {
    pub api: Api,
    kind: Kind,
    pub path: String,
}

impl Objects {
    /// `Null` for an object that does not exist, so that any field of it is `Null` too.
    #[track_caller]
    pub fn get(&self, name: &str) -> Json {
        match self.api.send(Method::GET, &format!("{}/{name}", self.path), &Json::Null) {
            (404, _) => Json::Null,
            reply => accepted(reply),
        }
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Json> {
        let mut list = accepted(self.api.send(Method::GET, &self.path, &Json::Null));
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Adds `apiVersion` and `kind`.
    #[track_caller]
    pub fn create(&self, object: &Json) -> Json {
        accepted(self.try_create(object))
    }

    pub fn try_create(&self, object: &Json) -> (u16, Json) {
        let (version, kind, _) = self.kind.names();
        let mut object = object.clone();
        (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
        self.api.send(Method::POST, &format!("{}?fieldManager=lab", self.path), &object)
    }

    /// `name` may end in `/status`.
    #[track_caller]
    pub fn patch(&self, name: &str, patch: &Json) -> Json {
        accepted(self.try_patch("lab", name, patch))
    }

    pub fn try_patch(&self, manager: &str, name: &str, patch: &Json) -> (u16, Json) {
        self.api.send(Method::PATCH, &format!("{}/{name}?fieldManager={manager}", self.path), patch)
    }

    #[track_caller]
    pub fn annotate(&self, name: &str, key: &str, value: impl Into<Json>) -> Json {
        self.patch(name, &json!({"metadata": {"annotations": {key: value.into()}}}))
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        accepted(self.api.send(Method::DELETE, &format!("{}/{name}", self.path), &Json::Null));
    }
}

#[track_caller]
fn accepted((code, body): (u16, Json)) -> Json {
    assert!((200..300).contains(&code), "the API server answered {code}: {body}");
    body
}
