//! The chart, the manifests and the image's recipe.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::{Value as Json, json};

use super::release::{DEPLOYMENT, Release, documents, example, in_deploy, items, named, restrict};
use crate::{
    lab::{Hall, Kind, Lab, REPOSITORY, binary, eventually, run, tool, write_script},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let anywhere = tests![
        every_generated_file_is_current,
        each_hall_gets_a_restricted_deployment_in_its_zone,
        with_no_values_one_deployment_serves_every_hall,
        the_kustomize_manifests_work_in_a_namespace_of_ones_choice,
        mistakes_in_the_values_are_named,
        the_log_group_is_a_value,
        prometheus_is_given_every_replica_and_the_alert_rules,
        the_image_and_the_chart_go_with_this_crate,
        uninstalling_leaves_every_copy_as_it_is,
    ];
    let fast = on_each_library![the_init_containers_supply_both_clients];
    [anywhere, fast].concat()
}

fn every_generated_file_is_current(lab: &Lab) {
    let (copy, repository) = (lab.site.directory("repository"), Path::new(REPOSITORY));
    let folders = ["crds", "deploy", "scripts"];
    run(Command::new("cp").current_dir(repository).arg("-R").args(folders).arg(&copy)).success();
    let mut generate = Command::new(copy.join("scripts/generate"));
    run(generate.env("HALLSYNC", binary()).env("HELM", tool("helm"))).success();
    for folder in folders {
        let ran = run(Command::new("diff")
            .arg("-ru")
            .args([repository, &copy].map(|root| root.join(folder))));
        assert_eq!(ran.code, Some(0), "run scripts/generate\n{}", ran.stdout);
    }
}

fn selects(selector: &Json, labels: &Json) -> bool {
    let selector = selector.as_object().unwrap();
    !selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == *value)
}

fn each_hall_gets_a_restricted_deployment_in_its_zone(lab: &Lab) {
    restrict(lab);
    let mut values = example("one-namespace.values.yaml").remove(0);
    values["peers"] = json!([{"name": "east", "secretName": "east"}]);
    values["foundationdb"] = json!({"tls": {"secretName": "tls", "verifyPeers": "S.CN=a,S.O=b"}});
    Release::install(lab, &values);

    let deployments = lab.objects(DEPLOYMENT).list();
    let budgets = Kind::Other("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
    let budgets = lab.objects(budgets).list();
    let mut zones = Vec::new();
    for deployment in &deployments {
        let (name, mut pod) =
            (&deployment["metadata"]["name"], deployment["spec"]["template"].clone());
        zones.push(json!([name, pod["spec"]["nodeSelector"]["topology.kubernetes.io/zone"]]));
        assert_eq!(deployment["spec"]["replicas"], 2);
        let covers = |budget: &&Json| {
            selects(&budget["spec"]["selector"]["matchLabels"], &pod["metadata"]["labels"])
        };
        let own = budgets.iter().filter(covers).map(|budget| &budget["spec"]["maxUnavailable"]);
        assert_eq!(own.collect::<Vec<_>>(), [1]);
        pod["metadata"]["name"] = name.clone();
        lab.objects(Kind::Pod).create(&pod);
    }
    let expected = json!([
        ["hallsync-az1", "us-east-1a"],
        ["hallsync-az2", "us-east-1b"],
        ["hallsync-az3", "us-east-1c"],
        ["hallsync-default", null],
    ]);
    assert_eq!(json!(zones), expected);
}

fn with_no_values_one_deployment_serves_every_hall(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let create = |name| Hall::create(&lab.kubernetes.api, &lab.namespace, name, &database.string());
    let halls = ["a", "b"].map(create);
    let release = Release::install(lab, &json!({}));
    let controller = lab.start_controller(release.command("hallsync", &[]));

    for hall in &halls {
        hall.sync.wait_in_sync_with(&database.string());
    }
    let container = &release.pod_template("hallsync")["spec"]["containers"][0];
    for probe in ["livenessProbe", "readinessProbe"].map(|probe| &container[probe]["httpGet"]) {
        assert_eq!(controller.get(probe["path"].as_str().unwrap()).unwrap().0, 200);
        let port = &named(&container["ports"], probe["port"].as_str().unwrap())["containerPort"];
        assert!(items(&container["args"]).contains(&json!(format!("--listen=0.0.0.0:{port}"))));
    }
    release.assert_nothing_was_refused_in(&lab.namespace);
}

fn the_kustomize_manifests_work_in_a_namespace_of_ones_choice(lab: &Lab) {
    let overlay = lab.site.directory("overlay");
    symlink(in_deploy("kustomize"), overlay.join("base")).unwrap();
    let kustomization = json!({"namespace": lab.namespace, "resources": ["base", "base/monitor"]});
    fs::write(overlay.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    lab.kubectl(&["apply", "--server-side", "-k", overlay.to_str().unwrap()]);

    let database = lab.small_foundationdb("mydb");
    let hall = Hall::create(&lab.kubernetes.api, &lab.namespace, "az1", &database.string());
    let release = Release::at(lab, &lab.kubernetes, &lab.namespace);
    let _controller = release.controller("az1");
    hall.sync.wait_in_sync_with(&database.string());
    release.assert_nothing_was_refused_in(&lab.namespace);

    // The right to patch pods must not move without the policy that confines it.
    assert!(release.may("fdb-kubernetes", "patch pods"));
    let binding = "validatingadmissionpolicybinding/hallsync.monitor.fdb-kubernetes.fdb.fdb";
    let selector = lab.kubectl(&["get", binding, "-o=jsonpath={..namespaceSelector.matchLabels}"]);
    assert_eq!(selector, json!({"kubernetes.io/metadata.name": lab.namespace}).to_string());
}

fn mistakes_in_the_values_are_named(lab: &Lab) {
    let release = Release::at(lab, &lab.kubernetes, &lab.namespace);
    for (values, words) in [
        (json!({"hall": "a"}), "hall"),
        (json!({"halls": [{"zone": "a"}]}), "name"),
        (json!({"halls": [{"name": "a\n- --refresh-mounts"}]}), "pattern"),
        (json!({"halls": [{"name": "AZ_1"}, {"name": "az-1"}]}), "would share one Deployment"),
        (json!({"namespaces": "fdb"}), "array"),
        (json!({"discover": {"mode": "repair"}}), "Repair"),
        (json!({"discover": null}), "missing property 'discover'"),
        (json!({"subscribers": null}), "missing property 'subscribers'"),
        (json!({"leaseDuration": "1s"}), "leaseDuration"),
        (json!({"foundationdb": {"versions": [7.3]}}), "string"),
        (json!({"foundationdb": {"versions": ["7.3.1", "7.3.2"]}}), "lists 7.3 twice"),
        (json!({"foundationdb": {"logGroup": "one:two"}}), "logGroup"),
        (json!({"secrets": [{"name": "*"}]}), "pattern"),
    ] {
        let refusal = release.template(&values).exited_with(1).stderr;
        assert!(refusal.contains(words), "{values} gave {refusal}");
    }
}

fn the_log_group_is_a_value(lab: &Lab) {
    let release = Release::for_one_hall(lab, &json!({"foundationdb": {"logGroup": "platform"}}));
    let container = &release.pod_template("hallsync-a")["spec"]["containers"][0];
    assert!(items(&container["args"]).contains(&json!("--fdb-log-group=platform")));
    assert!(release.controller("a").terminate().success());
    assert!(!release.template(&json!({})).success().contains("--fdb-log-group"));
}

fn prometheus_is_given_every_replica_and_the_alert_rules(lab: &Lab) {
    let release = Release::at(lab, &lab.kubernetes, &lab.namespace);
    assert!(!release.template(&json!({})).success().contains("monitoring.coreos.com"));
    let runbook = "https://wiki.example.com/hallsync";
    let values = json!({
        "halls": [{"name": "a"}],
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
        "prometheusRule": {"enabled": true, "runbookURL": runbook},
    });
    let objects = documents(&release.template(&values).success());
    let all = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let [monitor, service, rule] =
        ["ServiceMonitor", "Service", "PrometheusRule"].map(|kind| all(kind).next().unwrap());

    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    assert!(selects(&monitor["spec"]["selector"]["matchLabels"], &service["metadata"]["labels"]));
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    let is_scraped = |deployment: &&Json| {
        selects(&service["spec"]["selector"], &deployment["spec"]["template"]["metadata"]["labels"])
    };
    assert_eq!(all("Deployment").filter(is_scraped).count(), 2);
    let source = fs::read_to_string(in_deploy("monitoring/rules.yaml")).unwrap();
    assert!(source.contains("docs/runbook.md#"));
    assert_eq!(rule["spec"], documents(&source.replace("docs/runbook.md", runbook))[0]);
}

fn the_image_and_the_chart_go_with_this_crate(_: &Lab) {
    let dockerfile = fs::read_to_string(Path::new(REPOSITORY).join("Dockerfile")).unwrap();
    assert!(dockerfile.contains(&format!("_IMAGE=rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
    let read = |name| documents(&fs::read_to_string(in_deploy(name)).unwrap()).remove(0);
    let user = &read("chart/values.yaml")["podSecurityContext"]["runAsUser"];
    assert!(dockerfile.contains(&format!("\nUSER {user}:{user}\n")));
    assert_eq!(read("chart/Chart.yaml")["appVersion"], env!("CARGO_PKG_VERSION"));
}

fn uninstalling_leaves_every_copy_as_it_is(lab: &Lab) {
    let mut database = lab.foundationdb();
    let targets = json!({"targets": [{"configMap": {"name": "app", "key": "cluster-file"}}]});
    let hall = lab.hall("a", &database.string(), &targets);
    let current = database.move_coordinators();
    let release = Release::for_one_hall(lab, &json!({}));
    let mut controller = release.controller("a");
    hall.sync.wait_in_sync_with(&current);
    let copies = || (hall.clusters().list(), hall.config_maps().list());
    let before = copies();

    assert!(controller.terminate().success());
    release.uninstall();
    lab.kubectl(&["delete", "csync", "--all"]);

    assert_eq!(lab.objects(DEPLOYMENT).list(), [Json::Null; 0]);
    assert_eq!(copies(), before);
    // No garbage collector runs here, so look for what would let one in.
    let app = hall.config_maps().get("app");
    assert_eq!(app["data"]["cluster-file"], current);
    assert_eq!(app["metadata"]["ownerReferences"], Json::Null);
}

/// The volume is filled as `fdb-kubernetes-monitor --mode=init` fills it for these arguments.
fn the_init_containers_supply_both_clients(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = lab.hall("a", &database.string(), &json!({}));
    let release = Release::for_one_hall(lab, &json!({"foundationdb": {"versions": ["7.3.79"]}}));
    let init = &release.pod_template("hallsync-a")["spec"]["initContainers"][0];
    let value_of = |flag| {
        items(&init["args"]).iter().find_map(|word| word.as_str()?.strip_prefix(flag)).unwrap()
    };
    let output = named(&init["volumeMounts"], "fdb-binaries");
    assert_eq!(output["mountPath"], value_of("--output-dir="));
    let (volume, version) = (lab.site.directory("fdb-binaries"), value_of("--copy-library="));
    let program = value_of("--copy-binary=");
    fs::create_dir(volume.join(version)).unwrap();
    assert_eq!(program, "fdbcli");
    // The stand-in looks for its databases beside the path that it was started by.
    let fdbcli = format!(r#"exec '{}' "$@""#, lab.fdbcli().display());
    write_script(&volume.join(version).join(program), &fdbcli);
    symlink(lab.library(), volume.join(format!("libfdb_c_{version}.so"))).unwrap();

    for (flags, client) in [(&[][..], "libfdb_c"), (&["--no-client-library"], "fdbcli")] {
        let mut command = release.command("hallsync-a", &[("fdb-binaries", &volume)]);
        command.args(flags).env_remove("PATH");
        let mut controller = lab.start_controller(command);
        eventually(client, || {
            hall.sync.status()["reachedWith"].as_str()?.starts_with(client).then_some(())
        });
        controller.terminate();
    }
}
