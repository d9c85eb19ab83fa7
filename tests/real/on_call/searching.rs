//! "In sync" means that `check` and `wait` saw everything, and that all of it is right.

use std::path::Path;

use serde_json::json;

use super::{
    account, assert_shows, bare_hall, cli, copies, earlier_string, put, read_json, suggested, text,
};
use crate::{
    lab::{Kind, Lab, Proxy, Ran, eventually, foundationdb::generation_id, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_search_that_failed_is_never_in_sync,
        a_narrowed_search_says_so_in_its_verdict,
        each_corrupt_cluster_file_is_named_with_its_fault,
        a_string_in_a_command_or_its_arguments_is_found_live_and_in_a_dump,
        a_list_in_a_command_or_its_arguments_is_found_and_a_members_own_is_not,
        a_string_with_only_our_description_is_foreign_until_it_is_adopted,
        an_installed_controller_vouches_for_a_string_that_it_once_heard,
        a_front_door_is_in_sync_and_a_list_that_is_there_twice_is_mended,
    ]
}

fn check_as(lab: &Lab, kubeconfig: &Path, flags: &[&str]) -> Ran {
    run(lab.hallsync(&["check"]).args(flags).env("KUBECONFIG", kubeconfig))
}

fn reader(lab: &Lab, name: &str, core_resources: &[&str]) -> std::path::PathBuf {
    let rules = json!([
        {"apiGroups": ["apps.foundationdb.org"], "resources": ["foundationdbclusters"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": core_resources, "verbs": ["list"]},
    ]);
    account(lab, name, &rules)
}

fn a_search_that_failed_is_never_in_sync(lab: &Lab) {
    let (database, etcd) = (lab.small_foundationdb("mydb"), lab.etcd(1));
    let (string, endpoints) = (database.string(), etcd.endpoints());
    bare_hall(lab, "a", &string);
    let down = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    down.cut();
    let mut expired = read_json(&lab.kubernetes.kubeconfig);
    expired["users"][0]["user"] = json!({"token": "no-longer-valid"});
    let kubeconfigs = [
        down.kubeconfig.clone(),
        lab.site.file("kubeconfig", expired.to_string()),
        reader(lab, "no-config-maps", &["pods"]),
        reader(lab, "no-pods", &["configmaps"]),
    ];
    for flags in [&[][..], &["--seed", &string], &["--etcd-endpoints", &endpoints]] {
        cli(lab, "check", flags).success();
        for kubeconfig in &kubeconfigs {
            let ran = check_as(lab, kubeconfig, flags).exited_with(3);
            assert!(!ran.stdout.contains("in sync") && ran.stderr.contains("error:"), "{ran:?}");
            let was_listing = !flags.is_empty() || kubeconfig == &kubeconfigs[2];
            assert!(!was_listing || ran.stderr.contains("were not searched"), "{ran:?}");
            let report =
                check_as(lab, kubeconfig, &[flags, &["-o=json"]].concat()).exited_with(3).json();
            assert_eq!(report["verdict"], "Unverified");
            assert_ne!(report["databases"][0]["verdict"], "InSync");
        }
    }
}

fn a_narrowed_search_says_so_in_its_verdict(lab: &Lab) {
    let (database, etcd) = (lab.small_foundationdb("mydb"), lab.etcd(1));
    bare_hall(lab, "a", &database.string());
    let kubeconfig = reader(lab, "local", &["configmaps", "pods"]);
    let verdict = format!("in sync (only namespace {} was searched)", lab.namespace);
    for flags in [&[][..], &["--etcd-endpoints", &etcd.endpoints()]] {
        let ran = eventually("the rights to apply", || {
            Some(check_as(lab, &kubeconfig, flags)).filter(|ran| ran.code != Some(3))
        });
        for output in [ran.success(), cli(lab, "check", flags).success()] {
            assert!(output.lines().next().unwrap().ends_with(&verdict), "{output}");
        }
        check_as(lab, &kubeconfig, &[flags, &["-A"]].concat()).exited_with(3);
    }
}

fn each_corrupt_cluster_file_is_named_with_its_fault(lab: &Lab) {
    let database = lab.foundationdb();
    let string = database.string();
    bare_hall(lab, "a", &string);
    let at = string.find('@').unwrap();
    let corrupt = json!({
        "trailing-comma": format!("{string},"),
        "trailing-semicolon": format!("{string};"),
        "semicolons": string.replace(',', ";"),
        "quoted": format!("\"{string}\""),
        "byte-order-mark": format!("\u{feff}{string}"),
        "cut-in-an-address": string[..string.rfind(':').unwrap()],
        "cut-after-the-at": string[..=at],
        "cut-before-the-at": string[..at],
        "twice": format!("{string}{string}"),
        "on-two-lines": format!("{string}\n{string}\n"),
    });
    put(lab, "app", &corrupt);
    let report = cli(lab, "check", &["-o", "json"]).exited_with(1).json();
    let found = report["databases"][0]["copies"].as_array().unwrap();
    for (key, value) in corrupt.as_object().unwrap() {
        let file = lab.site.file("fdb.cluster", text(value));
        let parsed = run(lab.hallsync(&["parse", "--format=ClusterFile", "-o=json"]).arg(file));
        let error = parsed.exited_with(1).json()["error"].take();
        let copy = found.iter().find(|it| text(&it["name"]).ends_with(&format!(":{key}")));
        let copy = copy.unwrap_or_else(|| panic!("{key} is missing from {report:#}"));
        assert_eq!(copy["state"], "Foreign", "{key}");
        assert_shows(
            text(&copy["message"]),
            &["does not parse", &format!("line {}", error["line"])],
        );
    }
}

fn pod(lab: &Lab, name: &str, init_command: &[&str], arguments: &[&str]) {
    let spec = json!({
        "initContainers": [{"name": "setup", "image": "none", "command": init_command}],
        "containers": [{"name": "main", "image": "none", "args": arguments}],
    });
    lab.objects(Kind::Pod).create(&json!({"metadata": {"name": name}, "spec": spec}));
}

fn a_string_in_a_command_or_its_arguments_is_found_live_and_in_a_dump(lab: &Lab) {
    let database = lab.foundationdb();
    let (current, old) = (database.string(), earlier_string(lab, &database.string()));
    bare_hall(lab, "a", &current);
    for (name, string) in [("current", &current), ("old", &old)] {
        let script = format!("echo '{string}' > /etc/fdb.cluster");
        pod(lab, name, &["sh", "-c", &script], &[string, "--password=hunter2"]);
    }
    let report = cli(lab, "check", &["-o", "json"]).exited_with(1).json();
    assert_eq!(
        copies(lab, &report),
        [
            "pod/current:main.args=InSync",
            "pod/current:setup.command=InSync",
            "pod/old:main.args=Stale",
            "pod/old:setup.command=Stale",
        ]
    );

    let dump = lab.site.file("dump.yaml", lab.kubectl(&["get", "fdb,cm,pods", "-o", "yaml"]));
    let output = run(lab.hallsync(&["check", "-f"]).arg(dump)).exited_with(3).stdout;
    let named = ["/old:main.args", "the command of container setup", generation_id(&old)];
    assert_shows(&output, &named);
    assert!(!output.contains("/current:") && !format!("{output}{report}").contains("hunter2"));
}

fn a_list_in_a_command_or_its_arguments_is_found_and_a_members_own_is_not(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    let (own, servers) =
        (etcd.members[0].client_url(), format!("--etcd-servers={}", etcd.endpoints()));
    let repeated: Vec<_> =
        etcd.client_urls().iter().map(|url| format!("--endpoint={url}")).collect();
    pod(lab, "client", &["migrate", &repeated[0], &repeated[1]], &["--v=2", &servers]);
    let peers = format!("--initial-cluster={}", etcd.initial_cluster());
    pod(lab, "member", &["true"], &[&format!("--advertise-client-urls={own}"), &peers]);
    let check = || cli(lab, "check", &["--etcd-endpoints", &own, "-o", "json"]);
    check().success();

    etcd.add_member();
    assert_eq!(
        copies(lab, &check().exited_with(1).json()),
        ["pod/client:main.args=Stale", "pod/client:setup.command=Stale"]
    );
}

fn a_string_with_only_our_description_is_foreign_until_it_is_adopted(lab: &Lab) {
    let [production, staging] = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    bare_hall(lab, "a", &production.string());
    put(lab, "app", &json!({"file": staging.string(), "unrelated": lab.dead_string("other")}));
    for flags in [&[][..], &["--target", "app:file"]] {
        let output = cli(lab, "check", flags).exited_with(1).stdout;
        assert_shows(
            &output,
            &["app:file: Foreign", "another database of the same name", "--adopt"],
        );
        assert!(suggested(&output).is_empty() && !output.contains("unrelated"), "{output}");
    }
    let adopting = cli(lab, "check", &["--target", "app:file", "--adopt"]).exited_with(1).stdout;
    assert_eq!(suggested(&adopting).len(), 1, "{adopting}");

    // Once staging is audited too, the string is known to be its own.
    bare_hall(lab, "b", &staging.string());
    cli(lab, "check", &[]).success();
}

fn an_installed_controller_vouches_for_a_string_that_it_once_heard(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (old, _controller) = (database.string(), lab.controller("a"));
    let hall = lab.hall("a", &old, &json!({}));
    hall.sync.wait_in_sync_with(&old);
    hall.sync.wait_in_sync_with(&database.move_coordinators());
    put(lab, "app", &json!({"file": old}));
    let found = || copies(lab, &cli(lab, "check", &["-o", "json"]).exited_with(1).json());
    assert_eq!(found(), ["configmap/app:file=Stale"]);
    lab.objects(Kind::Sync).delete(&hall.sync.name);
    assert_eq!(found(), ["configmap/app:file=Foreign"]);
}

fn a_front_door_is_in_sync_and_a_list_that_is_there_twice_is_mended(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    let file =
        |endpoints: &str| format!("read: {endpoints}\npassword: hunter2\nwrite: {endpoints}\n");
    let (service, other) = [(); 2].map(|()| format!("http://{}:2379", lab.site.address())).into();
    put(lab, "app", &json!({"service": service, "other": other, "twice": file(&etcd.endpoints())}));
    let given = format!("{},{service}", etcd.members[0].client_url());
    let check = || cli(lab, "check", &["--etcd-endpoints", &given]);
    assert_shows(&check().success(), &["may be another cluster's", "app:other"]);

    etcd.add_member();
    let output = check().exited_with(1).stdout;
    let [command] = suggested(&output)[..] else { panic!("{output}") };
    assert!(!output.contains("hunter2"), "{output}");
    lab.paste(command).success();
    assert_eq!(
        lab.objects(Kind::ConfigMap).get("app")["data"],
        json!({"service": service, "other": other, "twice": file(&etcd.endpoints())})
    );
}
