//! What may be an application's copy, and the pods that use it. It is read before the database is asked.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::target::Target;
use crate::{
    cli::sites::{self, Remarks, Site},
    kubernetes::{Collection, PodObject, Variable, wire::Bundle},
    model::{Entry, Kind, Place, Pod, Read},
    value::{Format, mentions},
};

/// Whether a key's value may be a copy. No key stands for a ConfigMap as a whole.
pub type Picks<'a> = &'a dyn Fn(Option<&str>, &str) -> bool;

pub fn holds_a_string(key: Option<&str>, text: &str) -> bool {
    key.is_some()
        && text.contains('@')
        && (mentions(text).next().is_some()
            || Format::ClusterFile.parse(text).is_ok_and(|it| !it.value.may_be_a_login()))
}

pub fn text_of(read: &Read<Entry>) -> &str {
    read.as_ref().ok().and_then(|entry| entry.as_ref()?.text.as_deref()).unwrap_or_default()
}

/// The kubeconfig context, or the saved file, that something was found in.
type Context = Option<String>;

#[derive(Default)]
pub struct Inventory {
    pub copies: BTreeMap<(Context, Place), Read<Entry>>,
    /// The names of the pods that have each.
    pub literals: BTreeMap<Literal, Vec<Rc<str>>>,
    /// For each object that has a copy.
    users: BTreeMap<(Context, Place), Vec<User>>,
    /// Two contexts may lead to one cluster.
    uids: BTreeSet<String>,
}

/// A variable that is written out in a workload's pods.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Literal {
    pub context: Context,
    pub namespace: Rc<str>,
    /// As kind/name. A pod that nothing owns is its own.
    pub workload: String,
    pub variable: Variable,
}

pub struct User {
    pub pod: Rc<Pod>,
    pub workload: Option<String>,
}

impl Inventory {
    /// The operator's ConfigMaps are its halls' own copies, and so are left out.
    pub async fn search(sites: &[Site<'_>], picks: Picks<'_>, remarks: &mut Remarks) -> Self {
        let mut inventory = Self::default();
        let listed = sites::list_if_allowed(sites, Collection::CONFIG_MAPS, remarks).await;
        for (site, object) in listed {
            inventory.add_config_map(sites[site].context, &object, picks);
        }
        inventory.add_pods(sites, picks, remarks).await;
        inventory
    }

    /// A target with no namespace of its own is read in each that was given; or else in the
    /// context's, and in `homes`.
    pub async fn named(sites: &[Site<'_>], targets: &[Target], homes: &BTreeSet<&str>) -> Self {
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

    /// A target that was looked for in several namespaces need only be in one.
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

    pub fn add_config_map(&mut self, context: Option<&str>, object: &Bundle, picks: Picks<'_>) {
        if !self.is_new(object.metadata.uid.as_ref()) {
            return;
        }
        let [namespace, name] = [&object.metadata.namespace, &object.metadata.name]
            .map(|name| name.as_deref().unwrap_or_default());
        for key in object.keys().map(Some).chain([None]) {
            if let Ok(entry) = object.entry(Kind::ConfigMap, key)
                && !entry.owned_by_operator
                && picks(key, entry.text.as_deref().unwrap_or_default())
            {
                let place = Place::new(Kind::ConfigMap, namespace, name, key);
                self.add(context, place, Ok(Some(Rc::new(entry))));
            }
        }
    }

    async fn add_pods(&mut self, sites: &[Site<'_>], picks: Picks<'_>, remarks: &mut Remarks) {
        for (site, object) in sites::list_if_allowed(sites, Collection::PODS, remarks).await {
            self.add_pod(sites[site].context, &object, picks);
        }
    }

    /// After the ConfigMaps.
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
                users.push(User { pod: pod.clone(), workload: workload.clone() });
            }
        }
        for variable in object.variables().filter(|it| picks(Some(&it.name), &it.value)) {
            let workload = workload.clone().unwrap_or_else(|| format!("Pod/{}", pod.name));
            let (context, namespace) = (context.clone(), namespace.clone());
            let literal = Literal { context, namespace, workload, variable };
            self.literals.entry(literal).or_default().push(pod.name.clone());
        }
    }

    pub fn users_of(&self, context: Option<&str>, place: &Place) -> Vec<&User> {
        let object = (context.map(String::from), Place { key: None, ..place.clone() });
        let users = self.users.get(&object).into_iter().flatten();
        users.filter(|user| user.pod.deliveries_of(place).next().is_some()).collect()
    }
}
