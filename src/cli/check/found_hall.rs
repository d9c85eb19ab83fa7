//! One hall's objects, all read before any database is asked.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    api::{DATABASE_LABEL, SourceSpec},
    kubernetes::PodObject,
    model::{ApiError, Cluster, Entry, Home, Kind, OPERATOR_KEY, Place, Pod, Read},
    support::text::printable,
    value::Format,
};

#[derive(Clone)]
pub struct FoundHall {
    /// The kubeconfig context, or the saved file, that it was found in.
    pub context: Option<String>,
    pub namespace: String,
    pub hall: String,
    /// Its FoundationDBCluster's name, or else the seeds or endpoints that the user gave.
    pub source: SourceSpec,
    pub cluster: Option<Rc<Cluster>>,
    /// The operator's status, and each ConfigMap that may be the operator's.
    pub entries: BTreeMap<Place, Read<Entry>>,
    pub pods: Result<Vec<Rc<Pod>>, ApiError>,
}

impl FoundHall {
    /// A hall that no operator runs.
    pub fn new(hall: &str, source: SourceSpec) -> Self {
        let (context, namespace, cluster, entries) = Default::default();
        Self {
            context,
            namespace,
            hall: hall.into(),
            source,
            cluster,
            entries,
            pods: Ok(Vec::new()),
        }
    }

    pub fn at(self, (context, namespace): Home<'_>) -> Self {
        Self { context: context.map(Into::into), namespace: namespace.into(), ..self }
    }

    /// A hall for a FoundationDBCluster. The caller must still fill in its ConfigMaps and pods.
    pub fn of_cluster(
        context: Option<&str>,
        namespace: &str,
        name: &str,
        cluster: Cluster,
    ) -> Self {
        let hall = printable(cluster.hall.as_deref().unwrap_or(name), 63);
        let mut found_hall =
            Self::new(&hall, SourceSpec::for_cluster(name)).at((context, namespace));
        let place =
            |name: &String| Place::new(Kind::ConfigMap, namespace, name, Some(OPERATOR_KEY));
        found_hall.entries =
            cluster.config_maps.iter().map(|name| (place(name), Ok(None))).collect();
        let status = Place::new(Kind::Cluster, namespace, name, None);
        found_hall.entries.insert(status, Ok(Some(cluster.status.clone())));
        Self { cluster: Some(Rc::new(cluster)), ..found_hall }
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
        &self.namespace
    }

    /// Its FoundationDBCluster's name, or empty.
    pub fn name(&self) -> &str {
        self.source.cluster().unwrap_or_default()
    }

    pub fn home(&self) -> Home<'_> {
        (self.context.as_deref(), self.namespace())
    }

    pub fn label(&self) -> Option<&str> {
        let label = self.cluster.as_ref()?.labels.get(DATABASE_LABEL)?;
        (!label.is_empty()).then_some(label)
    }

    /// The operator's status, and then its ConfigMap.
    pub fn operators_copies(&self) -> Vec<(&Place, &Read<Entry>)> {
        // The operator's ConfigMap has two possible names, and an unrelated one may have the other.
        let is_in_use = |(place, read): &(&Place, &Read<Entry>)| match read {
            Ok(Some(it)) => {
                place.kind == Kind::Cluster || it.text.is_some() || it.owned_by_operator
            }
            Ok(None) => false,
            Err(_) => true,
        };
        let mut copies: Vec<_> = self.entries.iter().filter(is_in_use).collect();
        if copies.len() == 1 {
            let usual = self.cluster.as_ref().and_then(|cluster| cluster.config_maps.first());
            copies.extend(self.entries.iter().rfind(|(place, _)| Some(&place.name) == usual));
        }
        copies
    }

    pub fn seeds(&self) -> impl Iterator<Item = &String> {
        self.source.seeds().iter().chain(self.cluster.iter().flat_map(|cluster| &cluster.seed))
    }

    /// The description in the operator's status, or else in its ConfigMap.
    pub fn own_description(&self) -> Option<String> {
        self.operators_copies().into_iter().find_map(|(_, read)| description_in(text_of(read)))
    }

    pub fn description(&self) -> Option<String> {
        self.own_description().or_else(|| self.seeds().find_map(|seed| description_in(seed)))
    }
}

fn description_in(text: &str) -> Option<String> {
    Format::ClusterFile.parse(text).ok()?.value.description
}

pub fn text_of(read: &Read<Entry>) -> &str {
    read.as_ref().ok().and_then(|entry| entry.as_ref()?.text.as_deref()).unwrap_or_default()
}
