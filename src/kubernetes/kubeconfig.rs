//! Finding the API server, and the way to it, as kubectl does.

use std::path::Path;

use anyhow::Context;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

pub async fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let options =
        KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    Ok(match (kubeconfig, context) {
        (Some(path), _) => {
            let file = Kubeconfig::read_from(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            Config::from_custom_kubeconfig(file, &options).await?
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => {
            Config::infer().await.context("found no kubeconfig and no service account")?
        }
    })
}
