//! Reading what `kubectl get fdb,cm -o yaml` saved: a List or several documents, YAML or JSON.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, bail, ensure};
use serde_json::Value as Json;

use super::subject::Subject;
use crate::{
    kubernetes::{
        PodObject,
        wire::{Bundle, ClusterObject},
    },
    model::ApiError,
};

const MAX_MIB: usize = 64;

/// With several files, each stands for a Kubernetes cluster of its own.
pub fn read(paths: &[PathBuf], namespaces: &[String]) -> anyhow::Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    for path in paths {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let load = || {
            let text = if is_stdin { text_of(io::stdin()) } else { text_of(File::open(path)?) }?;
            let mut objects = Objects::default();
            documents(&text)?.into_iter().try_for_each(|document| objects.add(document, ""))?;
            objects.into_subjects((paths.len() > 1).then_some(&name))
        };
        subjects.extend(load().with_context(|| format!("cannot read {name}"))?);
    }
    subjects.retain(|subject| {
        namespaces.is_empty() || namespaces.iter().any(|wanted| wanted == subject.namespace())
    });
    Ok(subjects)
}

/// Decoding follows a byte-order mark: a redirection in Windows PowerShell writes UTF-16.
fn text_of(input: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    input.take((MAX_MIB << 20) as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_MIB << 20, "it is over the limit of {MAX_MIB} MiB");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn documents(text: &str) -> anyhow::Result<Vec<Json>> {
    if let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(documents);
    }
    // The file's size is the bound. A snippet in an error might quote a Secret.
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! { max_events: 1 << 24, max_nodes: 1 << 23, max_documents: 1 << 17 },
    };
    serde_saphyr::from_multiple_with_options(text, options).context("it is neither YAML nor JSON")
}

/// By namespace and name.
#[derive(Default)]
struct Objects {
    clusters: BTreeMap<(String, String), ClusterObject>,
    config_maps: BTreeMap<(String, String), Bundle>,
    pods: Vec<PodObject>,
}

impl Objects {
    /// The API server's own lists name the kind once, for all their items.
    fn add(&mut self, mut object: Json, kind_in_list: &str) -> anyhow::Result<()> {
        let kind = object["kind"].as_str().unwrap_or(kind_in_list).to_owned();
        let items = match &mut object {
            Json::Null => return Ok(()),
            Json::Array(items) => Some(std::mem::take(items)),
            Json::Object(fields) if !kind.is_empty() => match fields.remove("items") {
                Some(Json::Array(items)) => Some(items),
                _ => None,
            },
            _ => bail!("it holds something that is no Kubernetes object; save it with -o yaml"),
        };
        if let Some(items) = items {
            let kind = kind.strip_suffix("List").unwrap_or_default();
            return items.into_iter().try_for_each(|item| self.add(item, kind));
        }
        if !matches!(&*kind, "FoundationDBCluster" | "ConfigMap" | "Pod") {
            return Ok(());
        }
        let metadata = &mut object["metadata"];
        let name =
            metadata["name"].as_str().with_context(|| format!("a {kind} has no name"))?.to_owned();
        let namespace = metadata["namespace"].as_str().unwrap_or("default").to_owned();
        metadata["namespace"] = namespace.as_str().into();
        // No command is suggested from a file, so one that was tidied of versions will do.
        metadata["resourceVersion"] = "saved".into();

        let what = format!("{kind} {namespace}/{name}");
        let (key, malformed) = ((namespace, name), || format!("{what} is malformed"));
        let is_repeated = match &*kind {
            "Pod" => {
                self.pods.push(serde_json::from_value(object).with_context(malformed)?);
                false
            }
            "ConfigMap" => {
                self.config_maps
                    .insert(key, serde_json::from_value(object).with_context(malformed)?);
                false
            }
            _ => {
                let cluster = serde_json::from_value(object).with_context(malformed)?;
                self.clusters.insert(key, cluster).is_some()
            }
        };
        ensure!(
            !is_repeated,
            "{what} is in it twice; give each Kubernetes cluster its own --from-file"
        );
        Ok(())
    }

    fn into_subjects(self, file: Option<&str>) -> anyhow::Result<Vec<Subject>> {
        let mut subjects = Vec::new();
        for ((namespace, name), object) in self.clusters {
            let mut subject =
                Subject::of_cluster(file, &namespace, &name, object.into_cluster(None)?);
            subject.select_pods(Ok(&self.pods));
            for (place, entry) in subject.config_maps() {
                if let Some(found) = self.config_maps.get(&(namespace.clone(), place.name.clone()))
                {
                    *entry = found.entry(place.kind, place.key.as_deref()).map(Rc::new).map(Some);
                }
            }
            if subject.config_maps().all(|(_, entry)| *entry == Ok(None))
                && let Some((_, entry)) = subject.config_maps().next()
            {
                *entry = Err(ApiError::Failed("it is not in the file".to_owned()));
            }
            subjects.push(subject);
        }
        Ok(subjects)
    }
}
