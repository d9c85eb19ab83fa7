//! One hall's objects, all read before any database is asked.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    api::{
        ConnectionSync, ConnectionSyncSpec, DATABASE_LABEL, KeyRef, Mode, SourceSpec, TargetSpec,
        namespace_of,
    },
    kubernetes::PodObject,
    model::{ApiError, Cluster, Entry, Kind, OPERATOR_KEY, Place, Pod, Read},
    support::text::printable,
    value::{Format, Value},
};

pub struct Subject {
    /// The kubeconfig context, or the saved file, that it was found in.
    pub context: Option<String>,
    /// What a person would have written for this hall, in Observe mode.
    pub sync: ConnectionSync,
    pub cluster: Option<Rc<Cluster>>,
    pub entries: BTreeMap<Place, Read<Entry>>,
    pub pods: Result<Vec<Rc<Pod>>, ApiError>,
}

impl Subject {
    pub fn new(context: Option<&str>, namespace: &str, name: &str, source: SourceSpec) -> Self {
        let mut spec = ConnectionSyncSpec::new("", namespace, Mode::Observe, source);
        // One look cannot tell how long a pod has been behind.
        "0s".clone_into(&mut spec.pod_grace_period);
        let mut sync = ConnectionSync::new(name, spec);
        sync.metadata.namespace = Some(namespace.to_owned());
        let context = context.map(Into::into);
        Self { context, sync, cluster: None, entries: BTreeMap::new(), pods: Ok(Vec::new()) }
    }

    /// Its ConfigMaps and pods are still to be filled in.
    pub fn of_cluster(
        context: Option<&str>,
        namespace: &str,
        name: &str,
        cluster: Cluster,
    ) -> Self {
        let mut subject = Self::new(context, namespace, name, SourceSpec::for_cluster(name));
        subject.sync.spec.hall = printable(cluster.hall.as_deref().unwrap_or(name), 63);
        let place =
            |name: &String| Place::new(Kind::ConfigMap, namespace, name, Some(OPERATOR_KEY));
        subject.entries = cluster.config_maps.iter().map(|name| (place(name), Ok(None))).collect();
        let status = Place::new(Kind::Cluster, namespace, name, None);
        subject.entries.insert(status, Ok(Some(cluster.status.clone())));
        Self { cluster: Some(Rc::new(cluster)), ..subject }
    }

    /// Adds a target in its own namespace. Whoever may read a Secret needs no consent to audit it.
    pub fn list(&mut self, place: Place, format: Format, read: Read<Entry>) {
        let at = Some(KeyRef { name: place.name.clone(), key: place.key.clone(), namespace: None });
        let mut target = TargetSpec { format: Some(format), ..TargetSpec::default() };
        let read = if place.kind == Kind::Secret {
            target.secret = at;
            let allow_from = Some(place.namespace.clone());
            read.map(|entry| entry.map(|it| Rc::new(Entry { allow_from, ..(*it).clone() })))
        } else {
            target.config_map = at;
            read
        };
        self.sync.spec.targets.push(target);
        self.entries.insert(place, read);
    }

    pub fn config_maps(&mut self) -> impl Iterator<Item = (&Place, &mut Read<Entry>)> {
        self.entries.iter_mut().filter(|(place, _)| place.kind == Kind::ConfigMap)
    }

    /// Keeps those of `pods` that belong to its FoundationDBCluster.
    pub fn select_pods(&mut self, pods: Result<&[PodObject], &ApiError>) {
        let Some(cluster) = &self.cluster else { return };
        let namespace = Rc::from(self.namespace());
        let belongs = |pod: &&PodObject| {
            pod.metadata.namespace.as_deref() == Some(&namespace)
                && pod.is_selected_by(&cluster.pods)
        };
        self.pods = pods.map_err(Clone::clone).map(|pods| {
            pods.iter()
                .filter(belongs)
                .filter_map(|pod| pod.slim(&namespace))
                .map(Rc::new)
                .collect()
        });
    }

    pub fn namespace(&self) -> &str {
        namespace_of(&self.sync)
    }

    /// Its context and namespace.
    pub fn home(&self) -> (Option<&str>, &str) {
        (self.context.as_deref(), self.namespace())
    }

    pub fn label(&self) -> Option<&str> {
        let label = self.cluster.as_ref()?.labels.get(DATABASE_LABEL)?;
        (!label.is_empty()).then_some(label)
    }

    /// Each copy that has a value, the operator's status first.
    pub fn copies(&self) -> impl Iterator<Item = (&Place, &Entry, &str)> {
        self.entries.iter().filter_map(|(place, read)| {
            let entry = read.as_ref().ok()?.as_deref()?;
            Some((place, entry, entry.text.as_deref()?))
        })
    }

    pub fn format_of(&self, place: &Place) -> Format {
        let spec = &self.sync.spec;
        let is_there = |it: &&_| Place::of_target(it, self.namespace()).as_ref() == Some(place);
        let listed = spec.targets.iter().find(is_there);
        listed.and_then(|target| target.format).unwrap_or(spec.source.format())
    }

    pub fn description(&self) -> Option<String> {
        self.strings().find_map(|value| value.description)
    }

    /// Its copies' strings, and then its seeds.
    pub fn strings(&self) -> impl Iterator<Item = Value> {
        let seed = self.cluster.as_ref().and_then(|cluster| cluster.seed.as_ref());
        let seeds = seed.into_iter().chain(self.sync.spec.source.seeds()).map(String::as_str);
        let texts = self.copies().map(|(_, _, text)| text).chain(seeds);
        texts.filter_map(|text| Some(Format::ClusterFile.parse(text).ok()?.value))
    }
}
