//! Whether the installed CRD is older than this binary.

use futures::future::join_all;

use crate::{
    api::{OLD_CRD, annotation, annotation_of},
    cli::sites::Site,
    kubernetes::{Collection, wire::MetadataOnly},
};

/// A note for each cluster whose CRD is older. For a user who may not read CRDs, the controller's
/// own warning in status says the same.
pub async fn notes(sites: &[Site<'_>]) -> impl Iterator<Item = String> {
    let note = async |site: &Site<'_>| {
        let crds = site.api.at(Collection::CRDS, None);
        let crd = crds.get::<MetadataOnly>("connectionsyncs.hallsync.dev").await.ok()??;
        let installed = annotation_of(&crd.metadata, annotation::VERSION).unwrap_or_default();
        let context = site.context.map(|it| format!("context {it}: ")).unwrap_or_default();
        (numbers(installed) < numbers(env!("CARGO_PKG_VERSION"))).then(|| context + OLD_CRD)
    };
    join_all(sites.iter().map(note)).await.into_iter().flatten()
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-']).map_while(|part| part.parse().ok()).collect()
}
