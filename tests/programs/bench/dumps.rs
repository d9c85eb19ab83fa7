//! `check --from-file` on dumps of several shapes, up to its limit and beyond.

use std::{
    fmt::Write,
    fs::{self, File},
    thread::sleep,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::{
    fleet::pod,
    lab::{Lab, binary, wait},
    table::{Row, megabytes},
};

const SIZES_MIB: [usize; 2] = [15, 60];
const OVERSIZE_MIB: u64 = 1024;
const CAP_KIB: usize = 2_000_000_000 / 1024;
/// For four times the size. A cost that grew with its square would be sixteen times.
const MAX_GROWTH: f64 = 8.0;
const STRING: &str = "mydb:dZiqyRWzkuM8tZ6hHx4Z3xWsFdu4BV0F@127.0.0.1:4500";
/// Stands for each object's own number.
const NUMBER: &str = "NUMBER";

#[derive(Clone, Copy)]
enum Form {
    YamlList,
    YamlDocuments,
    JsonList,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    seconds: f64,
    peak_mb: f64,
    exit_code: Option<i32>,
    #[serde(skip)]
    output: String,
}

pub fn measure(lab: &Lab) -> Vec<Row> {
    let name = format!("n{NUMBER}");
    let small = [config_map(&name, "key", "value")];
    let large = [config_map(&name, "settings", &"a line of settings\n".repeat(40_000))];
    let pods = [with_kind("Pod", pod(&name, "a", STRING))];
    let halls = [hall(&name).as_slice(), &[with_kind("Pod", pod(&name, &name, STRING))]].concat();
    let shapes: [(&str, Form, &[Json]); 6] = [
        ("small ConfigMaps, YAML", Form::YamlList, &small),
        ("small ConfigMaps, JSON", Form::JsonList, &small),
        ("small ConfigMaps, a document each", Form::YamlDocuments, &small),
        ("large ConfigMaps, YAML", Form::YamlList, &large),
        ("one hall's pods, YAML", Form::YamlList, &pods),
        ("halls with a pod each, JSON", Form::JsonList, &halls),
    ];
    let rows = shapes.map(|(shape, form, objects)| growth(lab, shape, form, objects));
    rows.into_iter().chain([refusal(lab)]).collect()
}

fn growth(lab: &Lab, shape: &str, form: Form, objects: &[Json]) -> Row {
    let costs = SIZES_MIB.map(|size| {
        let path = lab.site.file("dump", form.dump(objects, size << 20));
        let cost = check(lab, &path);
        fs::remove_file(path).unwrap();
        cost
    });
    let [small, large] = &costs;
    // Hall a comes last in the dump, and without its database no verdict can be reached.
    let is_read = |cost: &Cost| cost.exit_code == Some(3) && cost.output.contains("fdb/mydb-a ");
    let is_proportionate =
        large.seconds <= MAX_GROWTH * small.seconds && large.peak_mb <= MAX_GROWTH * small.peak_mb;
    let describe = |(cost, size): (&Cost, usize)| {
        let failure = if is_read(cost) { "" } else { "NOT READ, " };
        format!("{size} MiB: {failure}{:.2} s, {:.0} MB", cost.seconds, cost.peak_mb)
    };
    let result = costs.iter().zip(SIZES_MIB).map(describe).collect::<Vec<_>>().join("; ");
    Row::new(&format!("A dump of {shape}"), result, json!(costs))
        .against("read in 2 GB; 8 times at most", costs.iter().all(is_read) && is_proportionate)
}

fn refusal(lab: &Lab) -> Row {
    let path = lab.site.file("dump", Form::JsonList.dump(&hall("b"), 1 << 20));
    File::options().write(true).open(&path).unwrap().set_len(OVERSIZE_MIB << 20).unwrap();
    let cost = check(lab, &path);
    let is_refused = cost.exit_code == Some(2) && cost.output.contains("64 MiB");
    let outcome = if is_refused { "refused" } else { "NOT REFUSED" };
    let result = format!("{outcome} in {:.2} s", cost.seconds);
    Row::new("A file of 1 GiB", result, json!(cost))
        .against("the limit is named in 1 s", is_refused && cost.seconds < 1.0)
}

fn check(lab: &Lab, dump: &std::path::Path) -> Cost {
    let mut command = lab.site.command("/bin/sh");
    let capped = format!(r#"ulimit -v {CAP_KIB} && exec "$0" check --from-file "$1""#);
    command.args(["-c", &capped]).arg(binary()).arg(dump);
    let (began, mut process, mut peak) = (Instant::now(), lab.site.spawn("check", command), 0);
    // The kernel's high-water mark goes with the process, so it is read until the last moment.
    while process.exit_status().is_none() && began.elapsed() < wait::PATIENCE {
        wait::unwind_if_interrupted();
        peak = process.kilobytes("VmHWM").max(peak);
        sleep(Duration::from_millis(5));
    }
    Cost {
        seconds: began.elapsed().as_secs_f64(),
        peak_mb: megabytes(peak),
        exit_code: process.exit_status().and_then(|status| status.code()),
        output: process.log(),
    }
}

impl Form {
    /// `objects` again and again until there are `bytes`, and then hall a.
    fn dump(self, objects: &[Json], bytes: usize) -> String {
        let (head, tail) = match self {
            Self::YamlList => ("apiVersion: v1\nitems:\n", "kind: List\n"),
            Self::YamlDocuments => ("", ""),
            Self::JsonList => (r#"{"apiVersion":"v1","items":["#, r#"],"kind":"List"}"#),
        };
        let (pattern, mut dump) = (self.spell(objects), head.to_owned());
        let mut number = 0;
        while dump.len() < bytes {
            number += 1;
            dump += &pattern.replace(NUMBER, &number.to_string());
        }
        dump + self.spell(&hall("a")).trim_end_matches(',') + tail
    }

    fn spell(self, objects: &[Json]) -> String {
        let mut text = String::new();
        for object in objects {
            match self {
                Self::YamlList => {
                    write!(text, "{}", serde_saphyr::to_string(&vec![object]).unwrap())
                }
                Self::YamlDocuments => {
                    write!(text, "---\n{}", serde_saphyr::to_string(object).unwrap())
                }
                Self::JsonList => write!(text, "{object},"),
            }
            .unwrap();
        }
        text
    }
}

fn with_kind(kind: &str, mut object: Json) -> Json {
    (object["apiVersion"], object["kind"]) = ("v1".into(), kind.into());
    object["metadata"]["namespace"] = "fdb".into();
    object
}

fn config_map(name: &str, key: &str, value: &str) -> Json {
    with_kind("ConfigMap", json!({"metadata": {"name": name}, "data": {key: value}}))
}

/// Its FoundationDBCluster and its ConfigMap, with a database of their own.
fn hall(name: &str) -> [Json; 2] {
    let string = STRING.replace("mydb", name);
    let cluster = json!({
        "apiVersion": "apps.foundationdb.org/v1beta2",
        "kind": "FoundationDBCluster",
        "metadata": {"name": format!("mydb-{name}"), "namespace": "fdb"},
        "spec": {"version": "7.3.79", "dataHall": name},
        "status": {"configured": true, "connectionString": string},
    });
    [cluster, config_map(&format!("mydb-{name}-config"), "cluster-file", &string)]
}
