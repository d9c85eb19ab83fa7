//! Finding the API server, and the way to it, as kubectl does.

use std::{
    env,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use kube::{
    Config,
    config::{ExecAuthCluster, Kubeconfig, KubeconfigError},
};
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};

use super::proxy;
use crate::support::text::{printable, some_of};

pub async fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let (kubeconfig, context) = (kubeconfig.map(Path::to_owned), context.map(str::to_owned));
    // Load on another thread: the kubeconfig may be a pipe, and a blocked read must not delay a
    // signal.
    tokio::task::spawn_blocking(move || load(kubeconfig.as_deref(), context.as_deref())).await?
}

fn load(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let paths = kubeconfig.map_or_else(usual_paths, |path| vec![path.to_owned()]);
    let mut merged = Kubeconfig::default();
    for path in &paths {
        match Kubeconfig::read_from(path) {
            Ok(mut file) => {
                file.current_context.take_if(|name| name.is_empty());
                merged = merged.merge(file)?;
            }
            Err(KubeconfigError::ReadConfig(error, _))
                if kubeconfig.is_none() && error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(unreadable(path, error)),
        }
    }
    match context.or(merged.current_context.as_deref()) {
        Some(context) => select(&merged, context),
        None if !merged.contexts.is_empty()
            && (kubeconfig.is_some() || Config::incluster().is_err()) =>
        {
            let names = some_of(merged.contexts.iter().map(|it| printable(&it.name, 100)), 10);
            Err(anyhow!("the kubeconfig has no current context; add --context with one of {names}"))
        }
        None if kubeconfig.is_some() => Err(KubeconfigError::CurrentContextNotSet.into()),
        None => Config::incluster().with_context(|| {
            let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            let paths = paths.join(" or ");
            format!("found no kubeconfig and no service account: no current context in {paths}")
        }),
    }
}

fn usual_paths() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).filter(|path| path != Path::new("")).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    }
}

/// The error for an unreadable kubeconfig. It leaves out the parser's own message, which quotes
/// nearby lines and so might show a token.
fn unreadable(path: &Path, error: KubeconfigError) -> anyhow::Error {
    let cause = match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => anyhow!("line {}, column {}: it is no kubeconfig", at.line(), at.column()),
            None => anyhow!("it is no kubeconfig"),
        },
        KubeconfigError::ReadConfig(error, _) => error.into(),
        other => other.into(),
    };
    cause.context(format!("cannot read {}", path.display()))
}

/// In place of `Config::from_custom_kubeconfig`, which fails on proxy variables that kubectl
/// accepts, such as a `NO_PROXY` that ends in a comma.
fn select(file: &Kubeconfig, name: &str) -> anyhow::Result<Config> {
    let context = (file.contexts.iter().find(|context| context.name == name))
        .and_then(|named| named.context.as_ref())
        .ok_or_else(|| KubeconfigError::LoadContext(name.to_owned()))?;
    let cluster = (file.clusters.iter().find(|cluster| cluster.name == context.cluster))
        .and_then(|named| named.cluster.as_ref())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(context.cluster.clone()))?;
    let user = file.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref());
    let server = cluster.server.as_ref().ok_or(KubeconfigError::MissingClusterUrl)?;
    let loaded = ExecAuthCluster::try_from(cluster)?;

    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| {
        env::var(name).ok()
    })?;
    config.root_cert = (loaded.certificate_authority_data.as_deref())
        .map(|pem| CertificateDer::pem_slice_iter(pem).map(|der| Ok(der?.to_vec())).collect())
        .transpose()
        .map_err(|error: anyhow::Error| error.context("the certificate authority is not PEM"))?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.auth_info = user.and_then(|user| user.auth_info.clone()).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    if let Some(namespace) = context.namespace.clone().filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    Ok(config)
}
