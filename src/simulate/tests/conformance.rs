//! The simulated API server against a real kube-apiserver, on random sequences of requests.
//! hallsync's go to the real one through the production client.

use std::{collections::BTreeSet, mem::discriminant, rc::Rc};

use fastrand::Rng;
use k8s_openapi::ByteString;
use serde_json::{Value as Json, json};

use crate::{
    api::{ConnectionSync, ConnectionSyncStatus, EvidenceStatus, FIELD_MANAGER, Mode, annotation},
    kubernetes,
    lab::{self, Kubernetes, Objects, RUNTIME},
    model::{ApiError, Entry, Kind, Place, Version, Write},
    simulate::world::api_server::{ModelApiServer, Object},
};

const SEQUENCES: u64 = 8;
const REQUESTS: usize = 100;
/// The field manager of the lab's own requests.
const OTHER: &str = "lab";

#[test]
fn the_simulated_api_server_answers_as_the_real_one_does() {
    let server = Kubernetes::start();
    let client =
        RUNTIME.block_on(kubernetes::ApiServer::connect(Some(&server.kubeconfig), None)).unwrap();
    let mut outcomes = BTreeSet::new();
    for seed in 0..SEQUENCES {
        let mut twins = Twins::new(&server, &client, seed);
        for _ in 0..REQUESTS {
            outcomes.insert(twins.step());
        }
    }
    let each_kind = ["a write", "a write of no change", "a conflict", "a refusal"];
    assert!(each_kind.iter().all(|outcome| outcomes.contains(outcome)), "{outcomes:?}");
}

/// The simulated one's, and the real one's.
type Pair<T> = (T, T);

struct Twins<'a> {
    server: &'a Kubernetes,
    client: &'a kubernetes::ApiServer,
    model: ModelApiServer,
    namespace: String,
    rng: Rng,
    /// Each place, with everything that was ever read there.
    places: Vec<(Place, Vec<Pair<Option<Entry>>>)>,
    syncs: Vec<Pair<Rc<ConnectionSync>>>,
}

impl<'a> Twins<'a> {
    fn new(server: &'a Kubernetes, client: &'a kubernetes::ApiServer, seed: u64) -> Self {
        let namespace = format!("seed-{seed}");
        server.create_namespace(&namespace);
        let places = [
            (Kind::Cluster, "mydb", None),
            (Kind::ConfigMap, "app", Some("first")),
            (Kind::ConfigMap, "app", Some("second")),
            (Kind::ConfigMap, "members", None),
            (Kind::Secret, "vault", Some("first")),
        ];
        let places = places
            .map(|(kind, name, key)| (Place::new(kind, &namespace, name, key), vec![(None, None)]));
        let spec = json!({"database": "mydb", "hall": "a", "source": {"foundationDB": {"cluster": "mydb"}}});
        let sync = json!({"metadata": {"name": "mydb"}, "spec": spec});
        let created = server.api.objects(lab::Kind::Sync, &namespace).create(&sync);
        let mut model = ModelApiServer::default();
        model.create_sync(serde_json::from_value(created).unwrap());
        let rng = Rng::with_seed(seed);
        let mut twins = Self {
            server,
            client,
            model,
            namespace,
            rng,
            places: places.into(),
            syncs: Vec::new(),
        };
        twins.compare_syncs();
        twins
    }

    fn step(&mut self) -> &'static str {
        let index = self.rng.usize(..self.places.len());
        let outcome = match self.rng.u8(..10) {
            0 => self.edit_spec(),
            1 | 2 => self.write_status(),
            3..=5 => self.interfere(&self.places[index].0.clone()),
            _ => self.write(index),
        };
        // Two keys of one object move together.
        let touched = self.places[index].0.clone();
        for index in 0..self.places.len() {
            if self.places[index].0.is_in_object_of(&touched) {
                self.compare(index);
            }
        }
        outcome
    }

    /// Mostly the newest.
    fn age(&mut self, count: usize) -> usize {
        if self.rng.u8(..3) == 0 { self.rng.usize(..count) } else { count - 1 }
    }

    fn text(&mut self, place: &Place) -> Rc<str> {
        let is_whole = place.kind == Kind::ConfigMap && place.key.is_none();
        let texts = if is_whole { ["a=1,b=2", "b=2,c=3", "b=4"] } else { ["one", "two", ""] };
        texts[self.rng.usize(..3)].into()
    }

    fn write(&mut self, index: usize) -> &'static str {
        let place = &self.places[index].0.clone();
        let (text, age) = (&self.text(place), self.age(self.places[index].1.len()));
        let (modelled, real) = self.places[index].1[age].clone();
        let wake_operator = place.kind == Kind::ConfigMap && self.rng.u8(..4) == 0;
        let is_owned = real.as_ref().is_some_and(|it| it.our_managed_fields_index.is_some());
        let is_release = is_owned && self.rng.bool();
        let before = self.model.version(place);
        let [modelled, write] = [modelled, real].map(|over| Write {
            is_release,
            wake_operator,
            ..Write::new(place.clone(), over.map(Rc::new), text.clone())
        });
        let modelled = self.model.write(&modelled);
        let real = match place.kind {
            Kind::Cluster => RUNTIME.block_on(self.client.write_cluster(&write)).map(drop),
            _ => RUNTIME.block_on(self.client.write_entry(&write)).map(drop),
        };
        same_outcome(&modelled, &real, before == self.model.version(place))
    }

    fn write_status(&mut self) -> &'static str {
        let age = self.age(self.syncs.len());
        let (modelled, real) = self.syncs[age].clone();
        let status = ConnectionSyncStatus {
            connection_string: Some("one".to_owned()).filter(|_| self.rng.bool()),
            warnings: vec!["careful".to_owned(); self.rng.usize(..2)],
            identity: Some("id".to_owned()),
            evidence: Some(EvidenceStatus::default()),
            ..ConnectionSyncStatus::default()
        };
        let modelled = self.model.write_status(0, Version::of(&modelled).as_ref(), status.clone());
        let real = RUNTIME.block_on(self.client.write_status(&real, &status));
        self.compare_syncs();
        same_outcome(&modelled.map(drop), &real.map(drop), false)
    }

    fn edit_spec(&mut self) -> &'static str {
        let mode = if self.rng.bool() { Mode::Observe } else { Mode::Repair };
        self.model.edit_sync(0, |sync| sync.spec.mode = mode);
        self.server
            .api
            .objects(lab::Kind::Sync, &self.namespace)
            .patch("mydb", &json!({"spec": {"mode": mode}}));
        self.compare_syncs();
        "another's change"
    }

    fn objects(&self, place: &Place) -> Objects {
        let kind = match place.kind {
            Kind::Cluster => lab::Kind::Cluster,
            Kind::ConfigMap => lab::Kind::ConfigMap,
            Kind::Secret => lab::Kind::Secret,
        };
        self.server.api.objects(kind, &self.namespace)
    }

    /// Someone else creates, changes or deletes the object.
    fn interfere(&mut self, place: &Place) -> &'static str {
        let (objects, text) = (self.objects(place), self.text(place));
        let before = self.model.object(place).cloned();
        if before.as_ref().is_some_and(|object| object.immutable || self.rng.u8(..5) == 0) {
            self.model.delete(place);
            objects.delete(&place.name);
            return "another's change";
        }
        if before.is_none() {
            // The server never tracks the field managers of an object that was created with no field.
            objects.create(&json!({"metadata": {"name": place.name, "labels": {"by": OTHER}}}));
        }
        let mut object = before.clone().unwrap_or_default();
        object.set(place, &text, OTHER);
        if place.kind == Kind::Cluster {
            object.skip = self.rng.u8(..4) == 0;
            let status = json!({"connectionString": text, "configured": true});
            objects.patch(&place.name, &json!({"spec": {"skip": object.skip}}));
            objects.patch(&format!("{}/status", place.name), &json!({"status": status}));
        } else {
            (object.immutable, object.allow_from) =
                (self.rng.u8(..4) == 0, self.rng.bool().then_some("fdb"));
            objects.patch(
                &place.name,
                &patch_between(&before.unwrap_or_default(), &object, place.kind),
            );
        }
        self.model.put(place, object).unwrap();
        "another's change"
    }

    fn compare(&mut self, index: usize) {
        let (place, seen) = &mut self.places[index];
        let real = if place.kind == Kind::Cluster {
            let cluster = RUNTIME.block_on(self.client.read_cluster(place)).unwrap();
            assert_eq!(
                self.model.object(place).map(Object::hold),
                cluster.as_ref().map(|it| it.hold)
            );
            cluster.map(|cluster| cluster.status.clone())
        } else {
            RUNTIME.block_on(self.client.read_entry(place)).unwrap()
        };
        let now = (self.model.entry(place), real.as_deref().cloned());
        // Who wrote last is well defined only for one key that is there, and that has an owner.
        let is_released = self.model.object(place).is_some_and(|object| {
            let is_ours = now.0.as_ref().and_then(|it| it.writer.as_deref()) == Some(FIELD_MANAGER);
            is_ours
                && place.key.as_ref().is_some_and(|key| !object.owned_by_hallsync.contains(&**key))
        });
        let has_writer =
            |entry: &Entry| entry.text.is_some() && entry.keys.is_empty() && !is_released;
        let plain = |entry: &Option<Entry>| {
            entry.clone().map(|it| Entry {
                version: Version::new("any").unwrap(),
                uid: None,
                written_at: None,
                is_untracked: false,
                our_managed_fields_index: it.our_managed_fields_index.map(|_| 0),
                writer: it.writer.clone().filter(|_| has_writer(&it)),
                ..it
            })
        };
        assert_eq!(plain(&now.0), plain(&now.1), "{place:?}");
        let version = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.version.clone());
        for earlier in &*seen {
            let is_unchanged =
                (version(&earlier.0) == version(&now.0), version(&earlier.1) == version(&now.1));
            assert_eq!(is_unchanged.0, is_unchanged.1, "{place:?}: {earlier:?} then {now:?}");
        }
        seen.push(now);
    }

    fn compare_syncs(&mut self) {
        let real =
            RUNTIME.block_on(self.client.read_sync(&self.namespace, "mydb")).unwrap().unwrap();
        let modelled = self.model.sync(0);
        assert_eq!((&modelled.spec, &modelled.status), (&real.spec, &real.status));
        assert_eq!(modelled.metadata.generation, real.metadata.generation);
        for earlier in &self.syncs {
            assert_eq!(
                Version::of(&earlier.0) == Version::of(&modelled),
                Version::of(&earlier.1) == Version::of(&real)
            );
        }
        self.syncs.push((modelled, real));
    }
}

fn patch_between(before: &Object, after: &Object, kind: Kind) -> Json {
    let value = |text: &str| {
        if kind == Kind::Secret { json!(ByteString(text.into())) } else { json!(text) }
    };
    let gone = before.fields.keys().map(|key| (key.to_string(), Json::Null));
    let data =
        gone.chain(after.fields.iter().map(|(key, (text, _))| (key.to_string(), value(text))));
    json!({
        "metadata": {"annotations": {annotation::ALLOW_FROM: after.allow_from}},
        "data": data.collect::<serde_json::Map<_, _>>(),
        "immutable": after.immutable.then_some(true),
    })
}

#[track_caller]
fn same_outcome(
    modelled: &Result<(), ApiError>,
    real: &Result<(), ApiError>,
    is_unchanged: bool,
) -> &'static str {
    let kind = |result: &Result<(), ApiError>| result.as_ref().err().map(discriminant);
    assert_eq!(kind(modelled), kind(real), "simulated: {modelled:?}; real: {real:?}");
    match real {
        Ok(()) if is_unchanged => "a write of no change",
        Ok(()) => "a write",
        Err(ApiError::Conflict) => "a conflict",
        Err(_) => "a refusal",
    }
}
