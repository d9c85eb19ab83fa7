//! Where a command looks: each given namespace in each given context.

use std::{collections::BTreeSet, ffi::OsString, path::PathBuf};

use futures::future::join_all;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::ConnectionSync,
    kubernetes::{ApiServer, Collection, wire::SyncObject},
    model::ApiError,
    support::{
        console::complain,
        text::{error_chain, kubernetes_name, shell_word},
    },
};

// The flags that say where to look. A doc comment here would become the commands' help.
#[derive(clap::Args)]
pub struct SiteFlags {
    /// Look in this namespace; repeatable [default: all, or the context's own if rights end there]
    #[arg(short, long = "namespace", value_delimiter = ',', value_name = "NS", value_parser = kubernetes_name)]
    pub namespaces: Vec<String>,

    /// Look in all namespaces, and fail if rights do not allow that
    #[arg(short = 'A', long, conflicts_with = "namespaces")]
    all_namespaces: bool,

    /// Look in this kubeconfig context; repeatable [default: the current one]
    #[arg(long = "context", value_name = "CONTEXT")]
    contexts: Vec<String>,

    /// The kubeconfig to use [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// One Kubernetes cluster.
#[derive(Clone)]
pub struct Site<'a> {
    /// Those that `-n` names.
    namespaces: &'a [String],
    /// Whether `-A` was given.
    must_see_all: bool,
    pub context: Option<&'a str>,
    pub api: ApiServer,
}

/// Errors and notes about a search: what could not be read, and where the command looked.
#[derive(Default, PartialEq, Serialize)]
pub struct Remarks {
    pub errors: Vec<String>,
    pub notes: Vec<String>,
    /// The namespaces that a search was confined to, if it was.
    #[serde(rename = "narrowedTo", skip_serializing_if = "BTreeSet::is_empty")]
    pub narrowed_to: BTreeSet<String>,
}

impl Remarks {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        notes.chain(self.errors.iter().map(|error| format!("error: {error}")))
    }

    pub fn complain(&self) {
        self.lines().for_each(|line| complain(&line));
    }
}

impl SiteFlags {
    /// Connects to each context. One that is unusable adds an error, and the others are still used.
    pub async fn connect(&self, remarks: &mut Remarks) -> Vec<Site<'_>> {
        let mut connected = Vec::new();
        for context in distinct_or_none(&self.contexts) {
            match ApiServer::connect(self.kubeconfig.as_deref(), context).await {
                Ok(api) => connected.push(Site {
                    namespaces: &self.namespaces,
                    must_see_all: self.all_namespaces,
                    context,
                    api,
                }),
                Err(error) => remarks.errors.push(prefix(context) + &error_chain(&*error)),
            }
        }
        connected
    }

    /// Adds `--kubeconfig` and `--context`, where they were given, to a kubectl command, so that it
    /// reaches the cluster that was read.
    pub fn with_cluster_flags(&self, context: Option<&str>, command: &str) -> String {
        match command.split_once(' ') {
            Some(("kubectl", arguments)) => format!("{} {arguments}", self.kubectl(context)),
            _ => command.to_owned(),
        }
    }

    pub fn kubectl(&self, context: Option<&str>) -> String {
        let flags = self.kubectl_flags(context).into_iter();
        flags.fold("kubectl".to_owned(), |line, word| {
            line + " " + &shell_word(&word.to_string_lossy())
        })
    }

    pub fn kubectl_flags(&self, context: Option<&str>) -> Vec<OsString> {
        let kubeconfig =
            self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".into(), path.into()]);
        kubeconfig
            .chain(context.into_iter().flat_map(|it| ["--context".into(), it.into()]))
            .collect()
    }

    /// The flags with which another command of hallsync's looks in the same places.
    pub fn flags(&self) -> String {
        let kubeconfig = self.kubeconfig.iter().map(|it| ("--kubeconfig", it.to_string_lossy()));
        let contexts = self.contexts.iter().map(|it| ("--context", it.into()));
        let namespaces = self.namespaces.iter().map(|it| ("-n", it.into()));
        let all = kubeconfig.chain(contexts).chain(namespaces);
        all.fold(String::new(), |line, (flag, value)| {
            format!("{line} {flag} {}", shell_word(&value))
        })
    }
}

impl Site<'_> {
    /// `None` stands for every namespace.
    pub fn namespaces(&self) -> Vec<Option<&str>> {
        distinct_or_none(self.namespaces)
    }

    pub fn in_every_namespace(&self) -> Self {
        Self { namespaces: &[], ..self.clone() }
    }

    async fn list<T: DeserializeOwned + Clone>(&self, collection: Collection) -> (Vec<T>, Remarks) {
        let (mut objects, mut remarks) = (Vec::new(), Remarks::default());
        let (site, plural) = (prefix(self.context), collection.plural);
        for namespace in self.namespaces() {
            let mut listed = self.api.at(collection, namespace).list(None).await;
            let may_narrow = namespace.is_none() && !self.must_see_all;
            if may_narrow && matches!(listed, Err(ApiError::Forbidden { .. })) {
                let own = self.api.default_namespace();
                listed = self.api.at(collection, own).list(None).await;
                remarks.narrowed_to.insert(own.to_owned());
                remarks.notes.push(format!(
                    "{site}you may not list {plural} in all namespaces, so only {own} was searched; name others with -n"
                ));
            }
            let error = match listed {
                Ok(Some(more)) => {
                    objects.extend(more);
                    continue;
                }
                Ok(None) => no_crd(self, collection),
                Err(error) => format!("{site}{}", explain(&error)),
            };
            remarks.errors.push(error);
        }
        remarks.errors.dedup();
        (objects, remarks)
    }
}

/// The error for a cluster that does not serve this kind of object.
pub fn no_crd(site: &Site<'_>, collection: Collection) -> String {
    let (site, plural) = (prefix(site.context), collection.plural);
    if collection == Collection::SYNCS {
        format!("{site}hallsync's CRD is not installed; `hallsync check` needs none")
    } else {
        format!("{site}the CRD for {plural} is not installed")
    }
}

/// Every object of one kind, with the index of its site. A slow cluster delays no other.
pub async fn list<T: DeserializeOwned + Clone>(
    sites: &[Site<'_>],
    collection: Collection,
    remarks: &mut Remarks,
) -> Vec<(usize, T)> {
    let lists = join_all(sites.iter().map(|site| site.list::<T>(collection))).await;
    let mut all = Vec::new();
    for (site, (objects, more)) in lists.into_iter().enumerate() {
        all.extend(objects.into_iter().map(|object| (site, object)));
        remarks.errors.extend(more.errors);
        remarks.notes.extend(more.notes);
        remarks.narrowed_to.extend(more.narrowed_to);
    }
    all
}

/// Lists the ConnectionSyncs, each only once even if two contexts lead to one cluster.
pub async fn syncs(sites: &[Site<'_>], remarks: &mut Remarks) -> Vec<(usize, ConnectionSync)> {
    let mut objects = list::<SyncObject>(sites, Collection::SYNCS, remarks).await;
    let mut seen = BTreeSet::new();
    objects.retain(|(_, object)| seen.insert(object.metadata.uid.clone()));
    objects.into_iter().map(|(site, object)| (site, object.into())).collect()
}

/// Like [`list`], with errors that say what was not searched.
pub async fn search<T: DeserializeOwned + Clone>(
    sites: &[Site<'_>],
    collection: Collection,
    remarks: &mut Remarks,
) -> Vec<(usize, T)> {
    let earlier = remarks.errors.len();
    let objects = list(sites, collection, remarks).await;
    for error in &mut remarks.errors[earlier..] {
        *error = format!("{} were not searched: {error}", collection.plural);
    }
    objects
}

/// The error's text for the command line, where a missing right is the user's and not hallsync's.
pub fn explain(error: &ApiError) -> String {
    match error {
        ApiError::Forbidden { verb, resource, namespace } => {
            format!("you lack the right to {verb} {resource} in namespace {namespace}")
        }
        other => other.to_string(),
    }
}

fn distinct_or_none(names: &[String]) -> Vec<Option<&str>> {
    let mut seen = BTreeSet::new();
    let distinct: Vec<_> =
        names.iter().filter(|name| seen.insert(*name)).map(|name| Some(&**name)).collect();
    if distinct.is_empty() { vec![None] } else { distinct }
}

fn prefix(context: Option<&str>) -> String {
    context.map(|context| format!("context {context}: ")).unwrap_or_default()
}
