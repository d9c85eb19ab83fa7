//! The CRD refuses a wrong object at apply, and explains a right one.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::{
    lab::{Kind, Kubernetes, Lab, eventually, eventually_eq, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_wrong_object_is_refused_with_its_cause,
        an_old_crd_is_named_with_the_command_that_upgrades_it,
        kubectl_shows_the_columns_and_explains_each_field
    ]
}

fn a_wrong_object_is_refused_with_its_cause(lab: &Lab) {
    let etcd = json!({"endpoints": ["http://127.0.0.1:2379"]});
    let copy = json!({"name": "app", "key": "k"});
    let rule = json!({"key": "app", "operator": "In"});
    let cases = [
        (json!({"source": {}}), "exactly one of foundationDB and etcd"),
        (json!({"source": {"etcd": etcd, "foundationDB": {"cluster": "x"}}}), "exactly one of"),
        (json!({"source": {"foundationDB": {}}}), "a cluster or at least one seed"),
        (json!({"source": {"foundationDB": {"seeds": ["127.0.0.1:4500"]}}}), "a seed must be"),
        (json!({"source": {"etcd": {"endpoints": ["etcd-0"]}}}), "one URL with a port"),
        (json!({"interval": "10"}), "such as 10s"),
        (json!({"interval": "1ms"}), "between 100ms and 24h"),
        (json!({"podGracePeriod": "-1m"}), "such as 2m"),
        (json!({"mode": "repair"}), r#"supported values: "Repair", "Observe""#),
        (json!({"hall": "a b"}), "spec.hall"),
        (json!({"database": ""}), "spec.database"),
        (json!({"targets": [{"configMap": copy, "secret": copy}]}), "exactly one of configMap"),
        (json!({"targets": [{"configMap": {"name": "app"}}]}), "a target needs a key"),
        (json!({"targets": [{"configMap": copy, "format": "Endpoints"}]}), "suit the source"),
        (json!({"pods": [{"selector": {"matchExpressions": [rule]}}]}), "need values"),
    ];
    let create = |change: &Json| {
        let source = json!({"foundationDB": {"cluster": "mydb-a"}});
        let mut spec = json!({"database": "mydb", "hall": "a", "source": source});
        spec.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        lab.objects(Kind::Sync).try_create(&json!({"metadata": {"name": "x"}, "spec": spec}))
    };
    for (change, cause) in cases {
        let (code, reply) = create(&change);
        let message = reply["message"].as_str().unwrap_or_default();
        assert!(code == 422 && message.contains(cause), "{change}: {code} {message}");
    }
    let (code, created) = create(&json!({"identity": "", "targets": [{"configMap": copy}]}));
    assert_eq!(code, 201, "{created}");
    assert_eq!(
        (&created["spec"]["mode"], &created["spec"]["interval"]),
        (&json!("Repair"), &json!("10s"))
    );
}

fn kubectl_shows_the_columns_and_explains_each_field(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "csync/mydb-a"]);

    let table = lab.kubectl(&["get", "csync"]);
    let rows: Vec<Vec<&str>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0].join(" "), "NAME DATABASE MODE READY REASON GENERATION");
    assert!(table.lines().all(|row| row.len() <= 100), "{table}");
    let wide = lab.kubectl(&["get", "csync", "-o", "wide"]);
    assert!(["HALL", "LAST VERIFIED", "VALID UNTIL"].iter().all(|it| wide.contains(it)), "{wide}");
    let string = database.string();
    let generation = crate::lab::foundationdb::generation_id(&string);
    assert_eq!(rows[1], ["mydb-a", "mydb", "Repair", "True", "InSync", generation]);

    let explanation = eventually("the schema to be published", || {
        let ran = run(lab.kubernetes.kubectl().args(["explain", "csync.spec.targets.adopt"]));
        (ran.code == Some(0)).then_some(ran.stdout)
    });
    assert!(explanation.contains("Overwrite a Foreign value"), "{explanation}");

    let crd: Json = serde_saphyr::from_str(&run(&mut lab.hallsync(&["crd"])).success()).unwrap();
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!(undescribed("", root), [""; 0]);
}

fn undescribed(path: &str, schema: &Json) -> Vec<String> {
    let fields = [&schema["properties"], &schema["items"]["properties"]];
    let fields = fields.into_iter().filter_map(Json::as_object).flatten();
    let check = |(name, field): (&String, &Json)| {
        let path = format!("{path}.{name}");
        let below = undescribed(&path, field);
        field["description"].is_null().then_some(path).into_iter().chain(below)
    };
    fields.flat_map(check).collect()
}

fn an_old_crd_is_named_with_the_command_that_upgrades_it(lab: &Lab) {
    let lab = &Lab::new(Arc::new(Kubernetes::start()), lab.flavour);
    let older = json!([
        {"op": "remove", "path": "/metadata/annotations/hallsync.dev~1version"},
        {"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/evidence"},
    ]);
    lab.kubectl(&[
        "patch",
        "crd",
        "connectionsyncs.hallsync.dev",
        "--type=json",
        "-p",
        &older.to_string(),
    ]);
    let database = lab.small_foundationdb("mydb");
    let (hall, _controller) = (lab.hall("a", &database.string(), &json!({})), lab.controller("a"));
    let is_warned = || hall.sync.status()["warnings"].to_string().contains("CRD is older");
    eventually_eq("the controller's warning", &true, is_warned);
    let note = run(&mut lab.hallsync(&["status"])).stderr;
    let command = note.trim().split_once("Upgrade it: hallsync ").unwrap().1;
    lab.paste(&format!("'{}' {command}", crate::lab::binary().display())).success();
    eventually_eq("the controller's warning", &false, is_warned);
    assert_eq!(run(&mut lab.hallsync(&["status"])).stderr, "");
}
