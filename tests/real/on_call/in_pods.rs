//! `hallsync recover` and `check --exec`. No kubelet runs here, so a script stands in for `kubectl exec`.

use std::{fs, net::Ipv4Addr, path::PathBuf};

use serde_json::json;

use super::{Incident, assert_shows, bare_hall, cli, text};
use crate::{
    lab::{
        Authority, Controller, FoundationDb, Hall, Kind, Lab, Ran, eventually,
        foundationdb::{Blueprint, HALLS},
        run,
        workload::{TakenBy, Workload},
        write_script,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_every_flavour = on_foundationdb![
        recover_maps_the_coordinators_to_their_pods_new_addresses,
        exec_asks_from_a_pod_that_works_and_leaves_nothing_behind,
        exec_uses_the_pods_own_certificate,
    ];
    let on_the_stand_in = tests![
        recover_follows_services_that_were_made_anew,
        recover_names_the_clients_that_must_be_restarted,
        recover_covers_a_hall_whose_controller_is_down_but_needs_one_that_runs,
    ];
    [on_the_stand_in, on_every_flavour].concat()
}

const SERVICE: Kind = Kind::Other("v1", "Service", "services");

fn labels(hall: &str) -> serde_json::Value {
    json!({"foundationdb.org/fdb-cluster-name": format!("mydb-{hall}")})
}

/// Makes the pod `server-N` for each server anew, at that server's address.
fn place_pods(lab: &Lab, database: &FoundationDb) {
    for (index, server) in database.servers.iter().enumerate() {
        let (name, pods) = (format!("server-{index}"), lab.objects(Kind::Pod));
        if pods.get(&name).is_object() {
            pods.delete(&name);
        }
        lab.pod(&name, &labels(server.hall));
        pods.patch(&format!("{name}/status"), &json!({"status": {"podIP": server.ip}}));
    }
}

/// Returns once each knows which of its pods is a coordinator.
fn recording_halls(lab: &Lab, database: &FoundationDb) -> ([Hall; 3], [Controller; 3]) {
    place_pods(lab, database);
    let halls = HALLS.map(|name| lab.hall(name, &database.string(), &json!({})));
    let controllers = HALLS.map(|hall| lab.controller(hall));
    for hall in &halls {
        eventually("the record", || {
            hall.sync.status()["coordinators"][0]["pod"].as_str().map(drop)
        });
    }
    (halls, controllers)
}

fn recover_maps_the_coordinators_to_their_pods_new_addresses(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (halls, mut controllers) = recording_halls(lab, &database);
    let refusal = || cli(lab, "recover", &["mydb"]).exited_with(1).stderr;
    assert_shows(&refusal(), &["answers hall a"]);

    database.readdress(&(0..9).collect::<Vec<_>>());
    controllers[0].restart();
    halls.iter().for_each(|hall| {
        assert!(hall.sync.wait_for("Unverified").contains("hallsync recover mydb"));
    });
    assert_shows(&refusal(), &["3 of 3 coordinators have not moved"]);
    ["server-0", "server-1"].iter().for_each(|pod| lab.objects(Kind::Pod).delete(pod));
    assert_shows(&refusal(), &["only 1 of 3", "pod server-1 has no address"]);

    place_pods(lab, &database);
    halls[2].set_status(&lab.dead_string("mydb"));
    assert_shows(&refusal(), &["which no hall has heard"]);
    halls[2].set_status(&database.string());
    let before = lab.objects(Kind::Sync).get("mydb-a")["metadata"]["generation"].take();
    let plan = cli(lab, "recover", &["mydb", "-o", "json"]).exited_with(0).json();
    assert_eq!(plan["connectionString"], database.edited_string());
    assert_eq!(lab.objects(Kind::Sync).get("mydb-a")["metadata"]["generation"], before);
    let steps = plan["steps"].as_array().unwrap();
    let commands = steps.iter().flat_map(|step| step["commands"].as_array().unwrap()).map(text);
    let (in_pods, others): (Vec<_>, Vec<_>) = commands.partition(|it| it.contains(" exec "));
    // Both checks come first, and no server restarts before all nine files are read back.
    let marks = ["getversion", "coordination-", ">fdb.cluster", "qxF", "pkill"];
    let kinds: Vec<_> =
        in_pods.iter().map(|it| marks.iter().position(|mark| it.contains(mark))).collect();
    assert!(kinds.is_sorted() && kinds[0] == Some(0), "{kinds:?}");
    assert_eq!(kinds.chunk_by(PartialEq::eq).map(<[_]>::len).collect::<Vec<_>>(), [3, 3, 9, 9, 9]);

    let current = database.edit_every_cluster_file();
    for command in others {
        match command.strip_prefix("hallsync ") {
            Some(words) => run(&mut lab.hallsync(&words.split(' ').collect::<Vec<_>>())).success(),
            None => lab.paste(command).success(),
        };
    }
    halls.iter().for_each(|hall| assert_eq!(hall.copies(), [&*current; 2]));
}

fn recover_covers_a_hall_whose_controller_is_down_but_needs_one_that_runs(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (halls, mut controllers) = recording_halls(lab, &database);
    controllers[1].kill();
    halls[1].sync.expire();
    database.readdress(&(0..9).collect::<Vec<_>>());
    place_pods(lab, &database);
    [0, 2].into_iter().for_each(|index| drop(halls[index].sync.wait_for("Unverified")));
    let crashing = json!([{"name": "foundationdb", "state": {"waiting": {}}}]);
    lab.objects(Kind::Pod)
        .patch("server-8/status", &json!({"status": {"containerStatuses": crashing}}));
    let Ran { stdout, stderr, .. } = cli(lab, "recover", &["mydb"]).exited_with(0);
    assert_shows(&stdout, &[&database.edited_string(), "exec server-1 ", "patch csync mydb-b"]);
    assert!(!stdout.contains("server-8") && stderr.contains("left out: server-8"), "{stderr}");

    for (hall, controller) in halls.iter().zip(&mut controllers) {
        controller.kill();
        hall.sync.expire();
    }
    assert_shows(&cli(lab, "recover", &["mydb"]).exited_with(3).stderr, &["no controller reports"]);
}

fn recover_names_the_clients_that_must_be_restarted(lab: &Lab) {
    let mut database = lab.foundationdb();
    let (halls, _controllers) = recording_halls(lab, &database);
    let (api, namespace) = (&lab.kubernetes.api, &lab.namespace);
    for (name, taken_by, config_map) in [
        ("backup-agents", TakenBy::InitContainer, &*halls[0].config_map),
        ("shop", TakenBy::Variable, &*halls[1].config_map),
        ("unrelated", TakenBy::Variable, "another-database"),
    ] {
        let copy = (Kind::ConfigMap, config_map, "cluster-file");
        Workload::new(api, namespace, name, taken_by, copy).run(&["1"]);
    }
    database.readdress(&(0..9).collect::<Vec<_>>());
    place_pods(lab, &database);
    halls.iter().for_each(|hall| drop(hall.sync.wait_for("Unverified")));

    let plan = cli(lab, "recover", &["mydb", "-o", "json"]).exited_with(0).json();
    let clients = plan["clients"].as_array().unwrap();
    let named: Vec<_> = clients.iter().map(|client| text(&client["workload"])).collect();
    assert_eq!(named, ["backup-agents", "shop"].map(|it| format!("{namespace}/Deployment/{it}")));
    let page = cli(lab, "recover", &["mydb"]).exited_with(0).stdout;
    assert_shows(&page, &["must be restarted", "rollout restart deployment/backup-agents"]);
}

fn recover_follows_services_that_were_made_anew(lab: &Lab) {
    let mut database = lab.small_foundationdb("mydb");
    let old: Ipv4Addr = database.servers[0].ip;
    lab.pod("storage-1", &labels("a"));
    lab.objects(Kind::Pod).annotate("storage-1", "foundationdb.org/public-ip", old.to_string());
    let hall = lab.hall("a", &database.string(), &json!({}));
    let _controller = lab.controller("a");
    eventually("the record", || hall.sync.status()["coordinators"][0]["pod"].as_str().map(drop));
    database.stop_all();
    hall.sync.wait_for("Unverified");

    let service = json!({"metadata": {"name": "storage-1"}, "spec": {"ports": [{"port": 4500}]}});
    let new = lab.objects(SERVICE).create(&service)["spec"]["clusterIP"].take();
    let output = cli(lab, "recover", &["mydb"]).success();
    let string = database.string().replace(&old.to_string(), text(&new));
    assert_shows(&output, &[&string, "3. Recreate the pods", "delete pod/storage-1"]);
}

/// A folder with a `kubectl` that runs an exec's command here, with the lab's fdbcli, after `first`.
/// As in a pod, that command outlives a kubectl that is killed.
fn stand_in_for_kubectl(lab: &Lab, first: &str) -> PathBuf {
    let [directory, pod] = ["kubectl", "pod"].map(|name| lab.site.directory(name));
    write_script(&pod.join("fdbcli"), &format!("exec '{}' \"$@\"", lab.fdbcli().display()));
    let skip = r#"while [ "$1" != -- ]; do shift; done; shift"#;
    let body = format!("{first}\n{skip}\nPATH='{}':$PATH exec setsid --wait \"$@\"", pod.display());
    write_script(&directory.join("kubectl"), &body);
    directory
}

/// With no client of its own.
fn check_from_a_laptop(lab: &Lab, first: &str, more: &[&str]) -> Ran {
    let mut command = lab.hallsync(&["check", "-n", &lab.namespace, "--no-client-library"]);
    command.env("PATH", stand_in_for_kubectl(lab, first)).env_remove("FDB_BINARY_DIR");
    run(command.args(more))
}

fn exec_uses_the_pods_own_certificate(lab: &Lab) {
    let identity = Authority::generate().issue("fdb", &[]);
    let [ca, certificate, key] = identity.save(&lab.site).map(|path| path.display().to_string());
    let blueprint = Blueprint { tls: Some(identity), is_small: true, ..Blueprint::default() };
    let database = lab.foundationdb_from(&blueprint);
    place_pods(lab, &database);
    bare_hall(lab, "a", &database.string());
    check_from_a_laptop(lab, "", &["--exec"]).exited_with(3);

    let in_the_pod = format!(
        "export FDB_TLS_CA_FILE='{ca}' FDB_TLS_CERTIFICATE_FILE='{certificate}' FDB_TLS_KEY_FILE='{key}'"
    );
    let ran = check_from_a_laptop(lab, &in_the_pod, &["--exec", "-o", "json"]).exited_with(0);
    assert_eq!(ran.json()["databases"][0]["connectionString"], database.string());
}

fn exec_asks_from_a_pod_that_works_and_leaves_nothing_behind(lab: &Lab) {
    let incident = Incident::new(lab);
    place_pods(lab, &incident.database);
    let check = |first: &str, more: &[&str]| check_from_a_laptop(lab, first, more);
    assert_shows(&check("", &[]).exited_with(3).stdout, &["add --exec"]);

    let broken = "case $4 in server-[012]) echo 'error: container not found' >&2; exit 1; esac";
    let report = check(broken, &["--exec", "-o", "json"]).exited_with(1).json();
    assert_eq!(report["databases"][0]["connectionString"], incident.current);
    let holds_ours = |entry: &fs::DirEntry| {
        let file = fs::read_to_string(entry.path().join("fdb.cluster")).unwrap_or_default();
        [&incident.stale, &incident.current].iter().any(|string| file.contains(*string))
    };
    eventually("no file to be left", || {
        (!fs::read_dir("/dev/shm").unwrap().flatten().any(|it| holds_ours(&it))).then_some(())
    });

    let forbidden =
        r#"echo 'Error from server (Forbidden): cannot create resource "pods/exec"' >&2; exit 1"#;
    assert_shows(
        &check(forbidden, &["--exec"]).exited_with(3).stdout,
        &["you lack the right to create pods/exec"],
    );
}
