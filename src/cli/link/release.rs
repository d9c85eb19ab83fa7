//! Finding hallsync's release in one cluster.

use std::{collections::BTreeSet, path::Path};

use anyhow::bail;
use k8s_openapi::api::apps::v1::DeploymentSpec;
use kube::api::ObjectMeta;
use serde::de::IgnoredAny;

use crate::{
    cli::sites::explain,
    kubernetes::{ApiServer, Collection, wire::Trimmed},
    support::text::some_of,
};

type Deployment = Trimmed<DeploymentSpec, IgnoredAny>;

pub struct Release {
    /// What the other clusters call this one.
    pub name: String,
    pub api: ApiServer,
    /// The URL at which the other clusters reach its API server.
    pub server: String,
    pub namespace: String,
    /// The namespaces that its controllers serve. None means all.
    pub served: Vec<String>,
}

/// A context's name as a key of a Secret, which may have only letters, digits, `-`, `_` and `.`.
pub fn peer_name(context: &str) -> String {
    let name = context.replace(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it), "-");
    name.trim_start_matches('.').chars().take(253).collect()
}

/// Whether this is one of the chart's Deployments or pods.
pub fn is_hallsyncs(metadata: &ObjectMeta) -> bool {
    let name = metadata.labels.as_ref().and_then(|labels| labels.get("app.kubernetes.io/name"));
    name.is_some_and(|name| name == "hallsync")
}

impl Release {
    pub async fn find(
        kubeconfig: Option<&Path>,
        context: &str,
        namespace: Option<&str>,
        url: Option<String>,
    ) -> anyhow::Result<Self> {
        let api = ApiServer::connect(kubeconfig, Some(context)).await?;
        let listed = api.at(Collection::DEPLOYMENTS, namespace).list::<Deployment>(None).await;
        let mut deployments =
            listed.map_err(|error| anyhow::anyhow!(explain(&error)))?.unwrap_or_default();
        deployments.retain(|it| is_hallsyncs(&it.metadata));
        let homes: BTreeSet<_> =
            deployments.iter().filter_map(|it| it.metadata.namespace.as_deref()).collect();
        let namespace = match (namespace.or(homes.first().copied()), homes.len()) {
            (Some(namespace), 0 | 1) => namespace.to_owned(),
            (Some(_), _) => bail!(
                "hallsync runs in several namespaces, {}; choose one with -n",
                some_of(homes, 5)
            ),
            (None, _) => bail!(
                "hallsync is not installed; install its chart first, or name its namespace with -n"
            ),
        };
        let each: Vec<_> = deployments.iter().map(|it| served_by(it, &namespace)).collect();
        let served = match &each[..] {
            [] => vec![namespace.clone()],
            _ if each.iter().any(Vec::is_empty) => Vec::new(),
            _ => BTreeSet::from_iter(each.concat()).into_iter().collect(),
        };
        let url = url.unwrap_or_else(|| api.address.url.clone());
        Ok(Self { name: peer_name(context), api, server: url, namespace, served })
    }

    /// `None` stands for every namespace.
    pub fn served_namespaces(&self) -> Vec<Option<&str>> {
        if self.served.is_empty() {
            vec![None]
        } else {
            self.served.iter().map(|it| Some(&**it)).collect()
        }
    }
}

fn served_by(deployment: &Deployment, home: &str) -> Vec<String> {
    let pod = deployment.spec.iter().filter_map(|spec| spec.template.spec.as_ref());
    let arguments = pod.flat_map(|pod| &pod.containers).flat_map(|it| it.args.iter().flatten());
    let named = arguments.filter_map(|argument| argument.strip_prefix("--namespace="));
    named.map(|namespace| namespace.replace("$(POD_NAMESPACE)", home)).collect()
}
