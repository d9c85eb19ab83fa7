//! `hallsync check --from-file`.

use std::fs::File;

use serde_json::{Value as Json, json};

use super::{Incident, assert_shows, before_fdbcli, reasons, suggested};
use crate::{
    lab::{Lab, Ran, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        every_form_that_kubectl_saves_reads_alike,
        the_published_incident_shows_its_disagreement_and_no_winner,
        the_same_id_with_other_addresses_is_a_disagreement,
        a_bad_file_is_refused_with_its_cause,
        a_dump_of_many_small_objects_is_read_and_one_over_the_limit_is_refused,
    ]
}

/// Fails if `fdbcli` is so much as started.
fn check(lab: &Lab, contents: impl AsRef<[u8]>, more: &[&str]) -> Ran {
    let dialled = lab.site.fresh_path("dialled");
    let mut command = lab.hallsync(&["check", "--from-file", "-"]);
    before_fdbcli(lab, &mut command, &format!("touch '{}'; exit 1", dialled.display()));
    command.env_remove("KUBECONFIG").stdin(File::open(lab.site.file("saved", contents)).unwrap());
    let ran = run(command.args(more));
    assert!(!dialled.exists());
    ran
}

fn cluster(hall: &str, string: &Json) -> Json {
    json!({
        "kind": "FoundationDBCluster",
        "metadata": {"name": format!("mydb-{hall}")},
        "spec": {"dataHall": hall},
        "status": {"configured": true, "connectionString": string},
    })
}

fn every_form_that_kubectl_saves_reads_alike(lab: &Lab) {
    let incident = Incident::new(lab);
    let get = |what: &str, form: &str| lab.kubectl(&["get", what, "-o", form]);
    let yaml = get("fdb,cm", "yaml");
    let one_by_one = incident
        .halls
        .iter()
        .flat_map(|hall| [format!("fdb/{}", hall.cluster), format!("cm/{}", hall.config_map)]);
    let documents: Vec<String> = one_by_one.map(|object| get(&object, "yaml")).collect();
    let raw = |path: &str| lab.kubectl(&["get", "--raw", path]);
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let blank = |line: &str| match line.split_once("creationTimestamp:") {
        Some((indent, _)) => format!("{indent}creationTimestamp: \"\""),
        None => line.to_owned(),
    };
    let blanked: Vec<String> = yaml.lines().map(blank).collect();
    let forms = [
        get("fdb,cm", "json").into_bytes(),
        format!("# saved\n---\n{}---\n", documents.join("---\n")).into_bytes(),
        (raw(&incident.halls[0].clusters().path) + &raw(&incident.halls[0].config_maps().path))
            .into_bytes(),
        (get("fdb", "yaml") + &get("cm", "yaml")).into_bytes(),
        documents.concat().into_bytes(),
        blanked.join("\n").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ];
    let expected = check(lab, yaml, &["-o", "json"]).exited_with(3).json();
    assert_eq!(reasons(&expected), ["a=Unverified", "b=Unverified", "c=Unverified"]);
    assert_eq!(expected["databases"][0]["copiesDiffer"], true);
    assert!(expected["databases"][0]["halls"][0]["targets"][1]["generationID"].is_string());
    for form in forms {
        assert_eq!(check(lab, form, &["-o", "json"]).exited_with(3).json(), expected);
    }
}

fn the_published_incident_shows_its_disagreement_and_no_winner(lab: &Lab) {
    let incident: Json = serde_json::from_str(include_str!("../../data/incident.json")).unwrap();
    let halls = incident["halls"].as_object().unwrap().iter();
    let items: Json = halls.map(|(name, hall)| cluster(name, &hall["connectionString"])).collect();
    let list = json!({"kind": "List", "items": items}).to_string();
    let output = check(lab, &list, &[]).exited_with(3).stdout;
    assert_shows(
        &output,
        &[
            "the copies disagree, and only the database can say which is right",
            "mydb-a-config:cluster-file: it could not be read: it is not in the file",
            "dZiqyRWzkuM8tZ6hHx4Z3xWsFdu4BV0F, with 10.10.2.18:4501, 10.20.240.122:4501, is in \
             fdb/mydb-a (hall a), fdb/mydb-c (hall c).",
        ],
    );
    assert!(suggested(&output).is_empty() && !output.contains("Stale"), "{output}");
    assert_shows(&check(lab, &list, &["-n", "other"]).exited_with(3).stderr, &["found no"]);
}

fn the_same_id_with_other_addresses_is_a_disagreement(lab: &Lab) {
    let differ = |other: &str| {
        let halls = [("a", "db:x@127.0.0.1:1,127.0.0.2:1"), ("b", other)];
        let saved = halls.map(|(hall, string)| cluster(hall, &json!(string)).to_string()).concat();
        check(lab, saved, &["-o", "json"]).exited_with(3).json()["databases"][0]["copiesDiffer"]
            .take()
    };
    assert_eq!(differ("db:x@127.0.0.1:1,127.0.0.3:1"), true);
    assert_eq!(differ("db:x@127.0.0.2:1, 127.0.0.1:1\n"), false);
}

fn a_bad_file_is_refused_with_its_cause(lab: &Lab) {
    let hall = cluster("a", &json!("db:x@127.0.0.1:1")).to_string();
    let config_map = |string| {
        let data = json!({"cluster-file": string});
        json!({"kind": "ConfigMap", "metadata": {"name": "mydb-a-config"}, "data": data})
    };
    let [old, new] = ["db:w@127.0.0.1:1", "db:x@127.0.0.1:1"].map(config_map);
    for (contents, cause) in [
        ("kind: Secret\ndata: {password: hunter2\n", "neither YAML nor JSON"),
        ("NAME     AGE\nmydb-a   3d\n", "save it with -o yaml"),
        (r#"{"kind": "ConfigMap", "metadata": 7}"#, "a ConfigMap has no name"),
        (&hall.replace("true", "[]"), "FoundationDBCluster default/mydb-a is malformed"),
        (&hall.repeat(2), "is in it twice"),
        (&format!("{hall}{old}{new}"), "default/mydb-a-config is in it twice, with two values"),
        (&"[".repeat(100_000), "neither YAML nor JSON"),
    ] {
        let stderr = check(lab, contents, &[]).exited_with(2).stderr;
        assert_shows(&stderr, &["cannot read standard input", cause]);
        assert!(!stderr.contains("hunter2"));
    }
    let missing = run(&mut lab.hallsync(&["check", "--from-file", "absent.yaml"])).exited_with(2);
    assert_shows(&missing.stderr, &["cannot read absent.yaml"]);
}

fn a_dump_of_many_small_objects_is_read_and_one_over_the_limit_is_refused(lab: &Lab) {
    let hall = cluster("a", &json!("db:x@127.0.0.1:1"));
    let small = |n| format!("- kind: ConfigMap\n  metadata: {{name: c{n}}}\n  data: {{k: v}}\n");
    let items: String = (0..30_000).map(small).collect();
    let overview = check(lab, format!("kind: List\nitems:\n{items}- {hall}\n"), &["-o", "json"]);
    assert_eq!(reasons(&overview.exited_with(3).json()), ["a=Unverified"]);
    let refusal = check(lab, vec![b' '; (64 << 20) + 1], &[]).exited_with(2).stderr;
    assert_shows(&refusal, &["over the limit of 64 MiB"]);
}
