//! `hallsync recover` and `check --exec`. No kubelet runs here, so a script stands in for `kubectl exec`.

use std::{fs, net::Ipv4Addr, path::PathBuf};

use serde_json::json;

use super::{Incident, assert_shows, cli, text};
use crate::{
    lab::{FoundationDb, Kind, Lab, eventually, foundationdb::HALLS, run, write_script},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let on_every_flavour = on_foundationdb![
        recover_maps_the_coordinators_to_their_pods_new_addresses,
        exec_asks_from_a_pod_that_works_and_leaves_nothing_behind,
    ];
    [tests![recover_follows_services_that_were_made_anew], on_every_flavour].concat()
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

fn recover_maps_the_coordinators_to_their_pods_new_addresses(lab: &Lab) {
    let mut database = lab.foundationdb();
    place_pods(lab, &database);
    let halls = HALLS.map(|name| lab.hall(name, &database.string(), &json!({})));
    let mut controllers = HALLS.map(|hall| lab.controller(hall));
    for hall in &halls {
        eventually("the record", || {
            hall.sync.status()["coordinators"][0]["pod"].as_str().map(drop)
        });
    }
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
    let commands =
        |step: usize| plan["steps"][step]["commands"].as_array().unwrap().iter().map(text);
    assert_eq!(commands(0).filter(|it| it.ends_with(&database.edited_string())).count(), 9);

    let current = database.edit_every_cluster_file();
    for command in commands(1).chain(commands(2)) {
        match command.strip_prefix("hallsync ") {
            Some(words) => run(&mut lab.hallsync(&words.split(' ').collect::<Vec<_>>())).success(),
            None => lab.paste(command).success(),
        };
    }
    halls.iter().for_each(|hall| assert_eq!(hall.copies(), [&*current; 2]));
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
    assert_shows(&output, &[&string, "1. Recreate the pods", "delete pod/storage-1"]);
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

fn exec_asks_from_a_pod_that_works_and_leaves_nothing_behind(lab: &Lab) {
    let incident = Incident::new(lab);
    place_pods(lab, &incident.database);
    let check = |first: &str, more: &[&str]| {
        let mut command = lab.hallsync(&["check", "-n", &lab.namespace, "--no-client-library"]);
        run(command
            .args(more)
            .env("PATH", stand_in_for_kubectl(lab, first))
            .env_remove("FDB_BINARY_DIR"))
    };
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
