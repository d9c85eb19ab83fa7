//! The floor: a bare client that reads the string in a tight loop, and makes only the patches.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::join_all;
use http::Method;
use serde_json::{Value as Json, json};

use crate::{
    ffi,
    lab::{Api, Copies, Database, Kind, Lab, RUNTIME, foundationdb::real_library},
};

pub enum Reader {
    Library(ffi::DatabaseHandle),
    /// etcd's JSON gateway.
    Gateway(Api),
}

impl Reader {
    /// For FoundationDB, once in a process.
    pub fn open(lab: &Lab, database: &Database) -> Self {
        if let Database::Etcd(etcd) = database {
            return Self::Gateway(Api::plain(&etcd.members[0].client_url()));
        }
        let client = ffi::LibraryApi::start(&[real_library().unwrap()]).unwrap();
        Self::Library(client.open(&lab.site.file("floor.cluster", database.string())).unwrap())
    }

    /// The first answer that is not `old`, and when it came.
    pub fn next_after(&self, old: &str) -> (String, DateTime<Utc>) {
        loop {
            crate::lab::wait::unwind_if_interrupted();
            if let Some(string) = self.read().filter(|string| string != old) {
                return (string, Utc::now());
            }
        }
    }

    fn read(&self) -> Option<String> {
        match self {
            Self::Library(database) => {
                let keys: [&[u8]; 2] = [b"\xff/coordinators", b"\xff/clusterIdKey"];
                let [string, _] = database.read_system_keys(keys, Duration::from_secs(5)).ok()?;
                String::from_utf8(string?).ok()
            }
            Self::Gateway(etcd) => {
                let (_, list) = etcd.send(Method::POST, "/v3/cluster/member/list", &json!({}));
                let members = list["members"].as_array()?.iter();
                let mut urls: Vec<_> =
                    members.filter_map(|it| it["clientURLs"][0].as_str()).collect();
                urls.sort_unstable();
                Some(urls.join(","))
            }
        }
    }
}

/// The patches of every hall, made ready before the change.
pub struct Patches {
    api: Api,
    halls: Vec<Vec<Patch>>,
}

struct Patch {
    path: String,
    version: Json,
    body: fn(&str) -> Json,
}

impl Patches {
    pub fn prepare(api: &Api, namespace: &str, halls: &[Copies]) -> Self {
        let patch = |kind, name: &str, subresource, body: fn(&str) -> Json| {
            let objects = api.objects(kind, namespace);
            let version = objects.get(name)["metadata"]["resourceVersion"].clone();
            let path = format!("{}/{name}{subresource}?fieldManager=hallsync", objects.path);
            Patch { path, version, body }
        };
        let prepare = |hall: &Copies| match hall {
            Copies::Operators(hall) => vec![
                patch(
                    Kind::Cluster,
                    &hall.cluster,
                    "/status",
                    |string| json!({"status": {"connectionString": string}}),
                ),
                patch(Kind::ConfigMap, &hall.config_map, "", |string| {
                    let wake = json!({"hallsync.dev/repaired-at": Utc::now()});
                    json!({"data": {"cluster-file": string}, "metadata": {"annotations": wake}})
                }),
            ],
            Copies::Listed { config_map, .. } => {
                vec![patch(
                    Kind::ConfigMap,
                    config_map,
                    "",
                    |string| json!({"data": {"endpoints": string}}),
                )]
            }
        };
        // Reading all halls at once leaves a warm connection for each.
        let halls = std::thread::scope(|scope| {
            let threads: Vec<_> = halls.iter().map(|hall| scope.spawn(|| prepare(hall))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        Self { api: api.clone(), halls }
    }

    pub fn send(&self, string: &str) {
        let repair = async |hall: &Vec<Patch>| {
            for Patch { path, version, body } in hall {
                let mut patch = body(string);
                patch["metadata"]["resourceVersion"] = version.clone();
                assert_eq!(self.api.send_async(Method::PATCH, path, &patch).await.0, 200);
            }
        };
        RUNTIME.block_on(join_all(self.halls.iter().map(repair)));
    }
}
