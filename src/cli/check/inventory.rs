//! The values that may be applications' copies, and the pods that use them. They are read before
//! the answer that they are judged against.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::target::TargetFlag;
use crate::{
    cli::sites::{self, Remarks, Site},
    kubernetes::{Collection, PodObject, Setting, wire::DataObject},
    model::{Entry, Kind, Place, Pod, Read},
};

/// Decides from a key and its value whether that may be a copy. The key is `None` for a ConfigMap
/// as a whole.
pub type Picks<'a> = &'a dyn Fn(Option<&str>, &str) -> bool;

/// The kubeconfig context, or the saved file, that something was found in.
type ContextName = Option<String>;

#[derive(Default)]
pub struct Inventory {
    pub copies: BTreeMap<(ContextName, Place), Read<Entry>>,
    /// Values written directly in pod specs, each with the names of the pods that have it.
    pub literals: BTreeMap<Literal, Vec<Rc<str>>>,
    /// The pods that use each object that has a copy.
    users: BTreeMap<(ContextName, Place), Vec<User>>,
    /// The objects seen so far, since two contexts may lead to one Kubernetes cluster.
    uids: BTreeSet<String>,
}

/// A variable, a command or arguments that are written out in a workload's pods.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Literal {
    pub context: ContextName,
    pub namespace: Rc<str>,
    /// The pods' owner as kind/name, or `Pod/NAME` for a pod with no owner.
    pub workload: String,
    pub setting: Setting,
}

pub struct User {
    pub pod: Rc<Pod>,
    pub is_a_server: bool,
}

impl Inventory {
    /// Searches ConfigMaps and pods for copies. The operator's ConfigMaps are left out, because
    /// they are audited with their halls.
    pub async fn search(sites: &[Site<'_>], picks: Picks<'_>, remarks: &mut Remarks) -> Self {
        Self::search_beside([], sites, picks, remarks).await
    }

    /// Searches, and also reads the `known` copies, whatever they hold.
    pub async fn search_beside(
        known: impl IntoIterator<Item = &(ContextName, Place)>,
        sites: &[Site<'_>],
        picks: Picks<'_>,
        remarks: &mut Remarks,
    ) -> Self {
        let mut inventory = Self::default();
        for (context, place) in known {
            for site in sites.iter().filter(|site| site.context == context.as_deref()) {
                inventory.add(site.context, place.clone(), site.api.read_entry(place).await);
            }
        }
        let listed = sites::search(sites, Collection::CONFIG_MAPS, remarks).await;
        for (site, object) in listed {
            inventory.add_config_map(sites[site].context, &object, picks);
        }
        inventory.add_pods(sites, picks, remarks).await;
        inventory
    }

    /// Reads the copies named with `--target`. One with no namespace is read in each namespace
    /// given with `-n`, or without `-n`, in the context's default namespace and in `homes`.
    pub async fn named(sites: &[Site<'_>], targets: &[TargetFlag], homes: &BTreeSet<&str>) -> Self {
        let mut inventory = Self::default();
        for (site, target) in sites.iter().flat_map(|it| targets.iter().map(move |t| (it, t))) {
            let namespaces: BTreeSet<_> = match (&target.namespace, &site.namespaces()[..]) {
                (Some(own), _) => [&**own].into(),
                (None, [None]) => homes | &[site.api.default_namespace()].into(),
                (None, given) => given.iter().flatten().copied().collect(),
            };
            for place in namespaces.into_iter().map(|namespace| target.place(namespace)) {
                let read = site.api.read_entry(&place).await;
                inventory.add(site.context, place, read);
            }
        }
        inventory.add_pods(sites, &|_, _| false, &mut Remarks::default()).await;
        inventory
    }

    /// Drops the entries for a target that is missing from one namespace but was found in another.
    pub fn forget_the_absent(&mut self) {
        let present = self.copies.iter().filter(|(_, read)| matches!(read, Ok(Some(_))));
        let present: BTreeSet<_> = present.map(|((_, it), _)| (it.kind, it.name.clone())).collect();
        self.copies.retain(|(_, it), read| {
            *read != Ok(None) || !present.contains(&(it.kind, it.name.clone()))
        });
    }

    fn add(&mut self, context: Option<&str>, place: Place, read: Read<Entry>) {
        let context = context.map(String::from);
        self.users.entry((context.clone(), Place { key: None, ..place.clone() })).or_default();
        self.copies.insert((context, place), read);
    }

    fn is_new(&mut self, uid: Option<&String>) -> bool {
        uid.is_none_or(|uid| self.uids.insert(uid.clone()))
    }

    pub fn add_config_map(&mut self, context: Option<&str>, object: &DataObject, picks: Picks<'_>) {
        if !self.is_new(object.metadata.uid.as_ref()) {
            return;
        }
        let [namespace, name] = [&object.metadata.namespace, &object.metadata.name]
            .map(|name| name.as_deref().unwrap_or_default());
        for key in object.keys().map(Some).chain([None]) {
            let Ok(mut entry) = object.entry(Kind::ConfigMap, key) else { continue };
            // A copy far down a long file must be named too.
            entry.text = key.and_then(|key| object.whole_value(key)).map(Rc::from).or(entry.text);
            if entry.owned_by_operator {
                // It is audited with its hall, but pods such as backup agents use it too.
                let place = Place::new(Kind::ConfigMap, namespace, name, None);
                self.users.entry((context.map(String::from), place)).or_default();
            } else if picks(key, entry.text.as_deref().unwrap_or_default()) {
                let place = Place::new(Kind::ConfigMap, namespace, name, key);
                self.add(context, place, Ok(Some(Rc::new(entry))));
            }
        }
    }

    async fn add_pods(&mut self, sites: &[Site<'_>], picks: Picks<'_>, remarks: &mut Remarks) {
        for (site, object) in sites::search(sites, Collection::PODS, remarks).await {
            self.add_pod(sites[site].context, &object, picks);
        }
    }

    /// Call this after adding the ConfigMaps: a pod is recorded as a user only of known copies.
    pub fn add_pod(&mut self, context: Option<&str>, object: &PodObject, picks: Picks<'_>) {
        let namespace = Rc::from(object.metadata.namespace.as_deref().unwrap_or_default());
        let Some(pod) = object.slim(&namespace).map(Rc::new) else { return };
        if !self.is_new(object.metadata.uid.as_ref()) {
            return;
        }
        let (context, workload) = (context.map(String::from), object.owner());
        let objects = pod.uses.iter().map(|it| Place::new(it.kind, &namespace, &it.name, None));
        for place in objects.collect::<BTreeSet<_>>() {
            if let Some(users) = self.users.get_mut(&(context.clone(), place)) {
                users.push(User {
                    pod: pod.clone(),
                    is_a_server: object.is_a_foundationdb_server(),
                });
            }
        }
        for setting in object.settings().filter(|it| picks(Some(&it.name), &it.value)) {
            let workload = workload.clone().unwrap_or_else(|| format!("Pod/{}", pod.name));
            let (context, namespace) = (context.clone(), namespace.clone());
            let literal = Literal { context, namespace, workload, setting };
            self.literals.entry(literal).or_default().push(pod.name.clone());
        }
    }

    pub fn users_of(&self, context: Option<&str>, place: &Place) -> Vec<&User> {
        let object = (context.map(String::from), Place { key: None, ..place.clone() });
        let users = self.users.get(&object).into_iter().flatten();
        users.filter(|user| user.pod.deliveries_of(place).next().is_some()).collect()
    }
}
