//! The objects that link clusters: in each, a read-only account, and a Secret with the others' tokens.

use std::time::Duration;

use anyhow::{Context, anyhow};
use chrono::Utc;
use k8s_openapi::ByteString;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::release::{Release, is_hallsyncs};
use crate::{
    api::{LINK_EXTENSION, annotation},
    cli::sites::explain,
    kubernetes::{Collection, wire::MetadataOnly},
    model::ApiError,
    support::{clock::Timestamp, text::pem_certificate},
};

const ACCOUNT: &str = "hallsync-link";
const SECRET: &str = "hallsync-peers";

/// It is not `Debug`, so that it cannot be logged.
pub struct Token {
    text: String,
    pub expires_at: Timestamp,
}

/// The account through which the other clusters read this one, and its rights.
fn access(release: &Release) -> Vec<(Collection, Json)> {
    let home = &*release.namespace;
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount",
        "metadata": {"name": ACCOUNT, "namespace": home},
        "automountServiceAccountToken": false,
    });
    let grants = release.served_namespaces().into_iter().flat_map(|namespace| {
        let (kind, roles, bindings) = match namespace {
            Some(_) => ("Role", "roles", "rolebindings"),
            None => ("ClusterRole", "clusterroles", "clusterrolebindings"),
        };
        // Outside its own namespace, a release may meet another's objects.
        let name = if namespace == Some(home) { ACCOUNT.to_owned() } else { format!("{ACCOUNT}.{home}") };
        let (group, mut metadata) = ("rbac.authorization.k8s.io", json!({"name": name}));
        if let Some(namespace) = namespace {
            metadata["namespace"] = namespace.into();
        }
        let role = json!({
            "apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata,
            "rules": [{"apiGroups": ["hallsync.dev"], "resources": ["connectionsyncs"], "verbs": ["list", "watch"]}],
        });
        let binding = json!({
            "apiVersion": format!("{group}/v1"), "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": home}],
        });
        [(Collection::of_rbac(roles), role), (Collection::of_rbac(bindings), binding)]
    });
    [(Collection::SERVICE_ACCOUNTS, account)].into_iter().chain(grants).collect()
}

fn kubeconfig(peer: &Release, token: &str) -> anyhow::Result<String> {
    let (address, name) = (&peer.api.address, &peer.name);
    let mut cluster = json!({"server": peer.server});
    let authorities: String = address.authorities.iter().map(|der| pem_certificate(der)).collect();
    for (field, value) in [
        (
            "certificate-authority-data",
            (!authorities.is_empty()).then(|| json!(ByteString(authorities.into()))),
        ),
        ("tls-server-name", address.tls_server_name.clone().map(Json::from)),
        ("insecure-skip-tls-verify", address.skips_verification.then(|| true.into())),
    ] {
        value.into_iter().for_each(|value| cluster[field] = value);
    }
    let extension = json!({"name": LINK_EXTENSION, "extension": {"namespaces": peer.served}});
    let context = json!({"cluster": name, "user": name, "namespace": peer.namespace, "extensions": [extension]});
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": context}],
    }))?)
}

/// `peers` may include `release` itself, which is left out.
fn secret<'a>(
    release: &Release,
    peers: impl Iterator<Item = (&'a Release, &'a str)>,
) -> anyhow::Result<Json> {
    let others = peers.filter(|(peer, _)| peer.name != release.name);
    let files = others.map(|(peer, token)| Ok((peer.name.clone(), kubeconfig(peer, token)?)));
    Ok(json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": SECRET, "namespace": release.namespace},
        "stringData": files.collect::<anyhow::Result<Json>>()?,
    }))
}

/// Everything that would be made, as YAML.
pub fn described(releases: &[Release]) -> anyhow::Result<String> {
    let mut documents = Vec::new();
    for release in releases {
        let secret = secret(release, releases.iter().map(|peer| (peer, "(a new token)")))?;
        for object in access(release).into_iter().map(|it| it.1).chain([secret]) {
            documents.push(format!("# In {}\n{}", release.name, serde_saphyr::to_string(&object)?));
        }
    }
    Ok(documents.join("---\n"))
}

/// Creates `object`, or merges it into the one that exists. So a Secret keeps its other peers.
async fn put(release: &Release, collection: Collection, object: Json) -> anyhow::Result<()> {
    let [name, namespace] = ["name", "namespace"].map(|field| object["metadata"][field].as_str());
    let (objects, name) = (release.api.at(collection, namespace), name.unwrap_or_default());
    let result = match objects.create::<IgnoredAny>(&object).await {
        Err(ApiError::Conflict) => objects.merge(name, object.clone()).await,
        created => created,
    };
    result.map(drop).map_err(|error| anyhow!("{}/{name}: {}", collection.plural, explain(&error)))
}

pub async fn grant_access(release: &Release, lifetime: Duration) -> anyhow::Result<Token> {
    for (collection, object) in access(release) {
        put(release, collection, object).await?;
    }
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest",
        "spec": {"expirationSeconds": lifetime.as_secs()},
    });
    let accounts = release.api.at(Collection::SERVICE_ACCOUNTS, &*release.namespace);
    let reply = accounts.create_under::<Json>(ACCOUNT, "token", &request).await;
    let status = &reply.map_err(|error| anyhow!(explain(&error)))?["status"];
    let text = status["token"].as_str().context("the API server issued no token")?.to_owned();
    Ok(Token { text, expires_at: serde_json::from_value(status["expirationTimestamp"].clone())? })
}

pub async fn store_peers<'a>(
    release: &Release,
    all: impl Iterator<Item = (&'a Release, &'a Token)>,
) -> anyhow::Result<()> {
    put(release, Collection::SECRETS, secret(release, all.map(|(it, token)| (it, &*token.text)))?)
        .await?;
    // A kubelet takes over a minute to refresh a mounted Secret, unless the pod changes. It gets there
    // in the end, so a failure here only costs time.
    let (pods, now) =
        (release.api.at(Collection::PODS, &*release.namespace), Utc::now().to_rfc3339());
    let listed = pods.list::<MetadataOnly>(None).await.ok().flatten().unwrap_or_default();
    for name in listed
        .iter()
        .filter(|it| is_hallsyncs(&it.metadata))
        .filter_map(|it| it.metadata.name.as_ref())
    {
        let _ = pods.annotate::<IgnoredAny>(name, &[(annotation::REPAIRED_AT, Some(&now))]).await;
    }
    Ok(())
}
