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

#[derive(clap::Args)]
pub struct Sites {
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
    sites: &'a Sites,
    pub context: Option<&'a str>,
    pub api: ApiServer,
}

/// What could not be seen, and what the reader should know about where was looked.
#[derive(Default, PartialEq, Serialize)]
pub struct Remarks {
    pub errors: Vec<String>,
    pub notes: Vec<String>,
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

impl Sites {
    /// A context that is unusable is an error of its own, and hides no other.
    pub async fn connect(&self, remarks: &mut Remarks) -> Vec<Site<'_>> {
        let mut connected = Vec::new();
        for context in distinct_or_none(&self.contexts) {
            match ApiServer::connect(self.kubeconfig.as_deref(), context).await {
                Ok(api) => connected.push(Site { sites: self, context, api }),
                Err(error) => remarks.errors.push(prefix(context) + &error_chain(&*error)),
            }
        }
        connected
    }

    /// Aims a kubectl command at the cluster that was read, whichever is current when it is pasted.
    pub fn aim(&self, context: Option<&str>, command: &str) -> String {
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
        distinct_or_none(&self.sites.namespaces)
    }

    async fn list<T: DeserializeOwned + Clone>(&self, collection: Collection) -> (Vec<T>, Remarks) {
        let (mut objects, mut remarks) = (Vec::new(), Remarks::default());
        let (site, plural) = (prefix(self.context), collection.plural);
        for namespace in self.namespaces() {
            let mut listed = self.api.at(collection, namespace).list(None).await;
            let may_narrow = namespace.is_none() && !self.sites.all_namespaces;
            if may_narrow && matches!(listed, Err(ApiError::Forbidden { .. })) {
                let own = self.api.default_namespace();
                listed = self.api.at(collection, own).list(None).await;
                remarks.notes.push(format!(
                    "{site}you may not list {plural} in all namespaces, so only {own} was searched; name others with -n"
                ));
            }
            let error = match listed {
                Ok(Some(more)) => {
                    objects.extend(more);
                    continue;
                }
                Ok(None) if collection == Collection::SYNCS => {
                    "hallsync's CRD is not installed; `hallsync check` needs none".to_owned()
                }
                Ok(None) => format!("the CRD for {plural} is not installed"),
                Err(error) => as_yours(&error.to_string()),
            };
            remarks.errors.push(format!("{site}{error}"));
        }
        remarks.errors.dedup();
        (objects, remarks)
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
    }
    all
}

/// Each once, although two contexts may lead to one cluster.
pub async fn syncs(sites: &[Site<'_>], remarks: &mut Remarks) -> Vec<(usize, ConnectionSync)> {
    let mut objects = list::<SyncObject>(sites, Collection::SYNCS, remarks).await;
    let mut seen = BTreeSet::new();
    objects.retain(|(_, object)| seen.insert(object.metadata.uid.clone()));
    objects.into_iter().map(|(site, object)| (site, object.into())).collect()
}

/// For a search that goes only as far as rights allow.
pub async fn list_if_allowed<T: DeserializeOwned + Clone>(
    sites: &[Site<'_>],
    collection: Collection,
    remarks: &mut Remarks,
) -> Vec<(usize, T)> {
    let mut own = Remarks::default();
    let objects = list(sites, collection, &mut own).await;
    let plural = collection.plural;
    let unsearched = own.errors.iter().map(|why| format!("{plural} were not searched: {why}"));
    remarks.notes.extend(own.notes.iter().cloned().chain(unsearched));
    objects
}

/// On the command line, the rights that are missing are the user's own.
pub fn as_yours(message: &str) -> String {
    message.replace("hallsync lacks the right", "you lack the right")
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
