//! One hall: its copies, and what follows when one of them changes.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::{
    api_server::Object,
    database::{FRONT_DOOR, UNRELATED, index_of},
    operator, pods,
    site::{CopySite, HOME, SiteRole, admitted},
    state::{Hall, HallState, ModelOperator, Troubles, WatchEvent},
};
use crate::{
    api::{
        ConnectionSync, ConnectionSyncSpec, EtcdSpec, FoundationDbSpec, Mode, PodsSpec, Selector,
        SourceSpec, SubscribersSpec,
    },
    model::{Cluster, Entry, Kind, OPERATOR_KEY, Place},
    simulate::scenario::{
        CONFIG_MAP, Content, Dialect, GenerationName, HallSetup, Obstacle, STATUS, Scenario,
    },
    value::Format,
};

pub const PERSON: &str = "kubectl";

impl HallState {
    pub fn new(setup: HallSetup, scenario: &Scenario) -> Self {
        let (mut sites, dialect) = (Vec::new(), scenario.database);
        if setup.has_operator(dialect) {
            let status = Place::new(Kind::Cluster, HOME, &format!("mydb-{}", setup.name), None);
            let config_map = Place::new(
                Kind::ConfigMap,
                HOME,
                &format!("{}-config", status.name),
                Some(OPERATOR_KEY),
            );
            sites.push(CopySite::new(STATUS, status, Format::ClusterFile, SiteRole::Status));
            sites.push(CopySite::new(
                CONFIG_MAP,
                config_map,
                Format::ClusterFile,
                SiteRole::ConfigMap,
            ));
        }
        sites.extend(
            setup.targets.iter().map(|target| CopySite::listed(&setup.name, target, dialect)),
        );
        sites
            .extend(scenario.subscribers.iter().map(|it| CopySite::subscriber(&it.value, dialect)));
        Self {
            pods: sites
                .get(1)
                .filter(|site| site.is_operators())
                .map(|site| pods::of(&setup, &site.place))
                .unwrap_or_default(),
            setup,
            dialect,
            sites,
            ledger: RefCell::default(),
            is_running: Cell::new(false),
            processes: RefCell::default(),
            operator: ModelOperator::default(),
            troubles: Troubles::default(),
            stranger: RefCell::default(),
            namesake: RefCell::default(),
            seed: RefCell::default(),
        }
    }

    /// The operator's status and ConfigMap.
    pub fn operators_sites(&self) -> Option<&[CopySite; 2]> {
        self.sites.first_chunk().filter(|[first, _]| first.is_operators())
    }

    /// The subscribers, each with its index in `sites`.
    pub fn subscribers(&self) -> impl Iterator<Item = (usize, &CopySite)> {
        self.sites.iter().enumerate().filter(|(_, site)| site.role == SiteRole::Subscriber)
    }

    pub fn sites_called(&self, name: &str) -> impl Iterator<Item = &CopySite> {
        self.sites.iter().filter(move |site| site.name == name)
    }

    /// The FoundationDBCluster's `seedConnectionString`.
    pub fn seed(&self) -> Option<Rc<str>> {
        self.seed.borrow().clone()
    }
}

impl Hall {
    /// Creates the hall's objects, and starts its operator and pods, but not hallsync.
    pub fn open(&self, scenario: &Scenario) {
        let databases = self.simulation.databases.borrow();
        let holds = self.setup.holds.unwrap_or(GenerationName(databases.generations.len() - 2));
        let string = |name| databases.generations[index_of(name)].answer.string.text.clone();
        let mut api = self.simulation.api.borrow_mut();
        let subscribers = scenario.subscribers.iter().map(|it| it.value.holds);
        let listed = self.setup.targets.iter().map(|target| target.holds).chain(subscribers);
        let listed = listed.rev().chain(std::iter::repeat(None));
        for (site, content) in self.sites.iter().rev().zip(listed) {
            let Some(text) =
                databases.spell(content.unwrap_or(Content::Generation(holds)), site.format)
            else {
                continue;
            };
            let mut object = api.object(&site.place).cloned().unwrap_or_else(|| site.blank());
            object.set(
                &site.place,
                &text,
                if site.is_operators() { operator::MANAGER } else { PERSON },
            );
            object.immutable = site.obstacle == Some(Obstacle::Immutable);
            api.delete(&site.place);
            let _ = api.put(&site.place, object);
        }
        self.seed.replace(self.setup.seed.map(string));
        let mistyped = self
            .setup
            .mistyped_seed
            .then(|| databases.generations[UNRELATED].answer.string.text.to_string());
        let mut sync = self.new_sync(&string(self.setup.seed.unwrap_or(holds)), mistyped);
        if let Some(etcd) = sync.spec.source.etcd.as_mut().filter(|_| scenario.front_door) {
            etcd.endpoints.push(FRONT_DOOR.to_owned());
        }
        api.create_sync(sync);
        drop(api);
        self.sites.iter().for_each(|site| self.note_contents(site));
        self.log(|| self.describe());
        if self.operators_sites().is_some() {
            self.start_operator(string(holds));
            self.start_pods(&string(holds));
        }
        self.take_stock();
    }

    fn new_sync(&self, seed: &str, mistyped: Option<String>) -> ConnectionSync {
        let cluster = self.operators_sites().map(|[status, _]| status.place.name.clone());
        let mut source = SourceSpec::default();
        let secret_name = self.setup.credentials.then(|| "credentials".to_owned());
        if self.dialect == Dialect::Etcd {
            source.etcd = Some(EtcdSpec {
                endpoints: seed.split(',').map(Into::into).collect(),
                secret_name,
                ..EtcdSpec::default()
            });
        } else {
            let seeds =
                mistyped.into_iter().chain(cluster.is_none().then(|| seed.to_owned())).collect();
            source.foundation_db = Some(FoundationDbSpec { cluster, seeds, secret_name });
        }
        let spec = ConnectionSyncSpec {
            interval: self.setup.interval.to_string(),
            targets: self.sites.iter().filter_map(CopySite::spec).collect(),
            pods: self
                .setup
                .client
                .iter()
                .map(|_| PodsSpec { selector: pods::clients(), namespace: None })
                .collect(),
            subscribers: self
                .subscribers()
                .next()
                .map(|_| SubscribersSpec { namespace_selector: admitted() }),
            ..ConnectionSyncSpec::new("mydb", &self.setup.name, Mode::Repair, source)
        };
        let mut sync = ConnectionSync::new(&format!("mydb-{}", self.setup.name), spec);
        sync.metadata.namespace = Some(HOME.to_owned());
        sync
    }

    fn describe(&self) -> String {
        let copies = self.sites.iter().map(|site| {
            format!("{} holds {}", site.label, self.simulation.name(self.text(site).as_deref()))
        });
        Some(copies.collect::<Vec<_>>().join(", "))
            .filter(|list| !list.is_empty())
            .unwrap_or_else(|| "has no copies".to_owned())
    }

    pub fn log(&self, what: impl FnOnce() -> String) {
        self.simulation.log(format_args!("hall {}", self.setup.name), what);
    }

    pub fn text(&self, site: &CopySite) -> Option<Rc<str>> {
        self.simulation.api.borrow().text(&site.place)
    }

    pub fn sync(&self) -> Rc<ConnectionSync> {
        self.simulation.api.borrow().sync(self.index)
    }

    pub fn entry(&self, place: &Place) -> Option<Rc<Entry>> {
        self.simulation.api.borrow().entry(place).map(Rc::new)
    }

    pub fn is_skipped(&self) -> bool {
        let api = self.simulation.api.borrow();
        self.operators_sites()
            .and_then(|[status, _]| api.object(&status.place))
            .is_some_and(|object| object.skip)
    }

    pub fn cluster(&self) -> Option<Rc<Cluster>> {
        let ([status, config_map], api) = (self.operators_sites()?, self.simulation.api.borrow());
        Some(Rc::new(Cluster {
            status: Rc::new(api.entry(&status.place)?),
            hold: api.object(&status.place)?.hold(),
            running_version: None,
            seed: self.seed().as_deref().map(Into::into),
            config_maps: vec![config_map.place.name.clone()],
            pods: Selector::default(),
            hall: None,
            labels: BTreeMap::new(),
        }))
    }

    /// A change by anyone but hallsync. It creates a missing object.
    pub fn edit(&self, site: &CopySite, edit: impl FnOnce(&mut Object)) -> bool {
        let mut api = self.simulation.api.borrow_mut();
        let mut object = api.object(&site.place).cloned().unwrap_or_else(|| site.blank());
        edit(&mut object);
        let has_changed = api.put(&site.place, object) == Ok(true);
        drop(api);
        if has_changed {
            self.changed(site);
        }
        has_changed
    }

    pub fn overwrite(&self, site: &CopySite, text: &Rc<str>, manager: &'static str) {
        let before = self.text(site);
        if before.as_ref() != Some(text)
            && self.edit(site, |object| object.set(&site.place, text, manager))
        {
            self.log(|| {
                format!("{manager} {}", self.describe_write(site, before.as_deref(), text))
            });
        }
    }

    pub fn describe_write(&self, site: &CopySite, before: Option<&str>, after: &str) -> String {
        let [before, after] = [before, Some(after)].map(|text| self.simulation.name(text));
        format!("writes {after} over {before} in {}", site.label)
    }

    pub fn delete(&self, site: &CopySite) {
        self.log(|| format!("{PERSON} deletes {}", site.label));
        self.simulation.api.borrow_mut().delete(&site.place);
        self.changed(site);
        if site.role == SiteRole::ConfigMap {
            self.wake_operator();
        }
    }

    pub fn edit_sync(&self, edit: impl FnOnce(&mut ConnectionSync)) {
        self.simulation.api.borrow_mut().edit_sync(self.index, edit);
        self.sync_changed();
    }

    /// Sets an annotation on the ConnectionSync, or with `None` removes it.
    pub fn annotate_sync(&self, key: &str, value: Option<String>) {
        self.edit_sync(|sync| {
            let annotations = sync.metadata.annotations.get_or_insert_default();
            annotations.remove(key);
            annotations.extend(value.map(|value| (key.to_owned(), value)));
        });
    }

    pub fn sync_changed(&self) {
        self.take_stock();
        let sync = self.sync();
        self.simulation
            .halls()
            .for_each(|hall| hall.announce(|| Some(WatchEvent::Sync(self.index, sync.clone()))));
    }

    pub fn changed(&self, site: &CopySite) {
        self.take_stock();
        if site.role == SiteRole::ConfigMap {
            self.refresh_mounts();
        }
        for hall in self.simulation.halls() {
            for (index, other) in hall.sites.iter().enumerate() {
                if other.place.is_in_object_of(&site.place) {
                    hall.note_contents(other);
                    hall.announce(|| hall.event_for(index));
                }
            }
        }
    }

    /// The watch event for a site's current state. Secrets are not watched, so they have none.
    pub fn event_for(&self, index: usize) -> Option<WatchEvent> {
        let place = &self.sites[index].place;
        match place.kind {
            Kind::Cluster => self.cluster().map(WatchEvent::Cluster),
            Kind::ConfigMap if self.sites[index].role == SiteRole::Subscriber => {
                Some(WatchEvent::Subscriber(index, self.entry(place)))
            }
            Kind::ConfigMap => {
                Some(WatchEvent::ConfigMap(index, self.simulation.api.borrow().version(place)))
            }
            Kind::Secret => None,
        }
    }
}
