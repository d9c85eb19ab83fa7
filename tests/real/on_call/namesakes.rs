//! Databases that share a name: each command, and each alert, keeps them apart.

use serde_json::{Value as Json, json};

use super::{alerts::Prometheus, assert_shows, cli, text};
use crate::{
    lab::{
        Controller, Csync, Etcd, Hall, Kind, Lab, Ran, eventually, eventually_eq,
        foundationdb::stand_in::World, random_name, run,
    },
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_command_refuses_two_databases_and_its_flags_choose_one,
        a_namesake_warns_and_pages_nobody,
        namesakes_in_one_namespace_with_no_cluster_id_are_chosen_by_object,
        a_hall_with_no_pin_is_changed_only_if_its_namespace_is_named,
        an_accept_that_reached_only_one_hall_can_be_finished,
        accept_is_not_done_while_only_the_other_database_answers,
    ]
}

/// Two etcd clusters of one name, each with a hall that lets the other's namespace in.
struct Twins {
    /// Other tests share the API server, so a search of all namespaces needs a name of its own.
    name: String,
    namespaces: [String; 2],
    clusters: [Etcd; 2],
    syncs: [Csync; 2],
    controller: Controller,
}

fn etcd_hall(lab: &Lab, namespace: &str, database: &str, hall: &str, endpoints: &str) -> Csync {
    let spec = json!({
        "database": database, "hall": hall, "interval": "1s",
        "source": {"etcd": {"endpoints": [endpoints]}},
        "targets": [{"configMap": {"name": "app", "key": "endpoints"}}],
    });
    Csync::create(&lab.kubernetes.api, namespace, "db", &spec)
}

impl Twins {
    fn start(lab: &Lab) -> Self {
        let (name, clusters) = (random_name("mydb"), [(); 2].map(|()| lab.etcd(1)));
        let namespaces = [lab.namespace.clone(), lab.another_namespace()];
        let syncs = [0, 1].map(|it| {
            let sync =
                etcd_hall(lab, &namespaces[it], &name, ["a", "b"][it], &clusters[it].endpoints());
            let objects = lab.kubernetes.api.objects(Kind::Sync, &namespaces[it]);
            objects.annotate("db", "hallsync.dev/allow-from", &*namespaces[1 - it]);
            sync
        });
        let command = lab.hallsync(&["controller", "-n", &namespaces[0], "-n", &namespaces[1]]);
        let controller = lab.start_controller(command);
        syncs.iter().zip(&clusters).for_each(|(sync, it)| sync.wait_in_sync_with(&it.endpoints()));
        Self { name, namespaces, clusters, syncs, controller }
    }
}

/// The flags of each choice that a refusal lists.
fn choices(refusal: &Ran) -> Vec<Vec<&str>> {
    let flags = refusal.stderr.lines().filter_map(|line| line.split('`').nth(1));
    flags.map(|flags| flags.split(' ').collect()).collect()
}

/// All that a command can change in a ConnectionSync.
fn wishes(lab: &Lab, namespace: &str) -> [Json; 2] {
    let mut object = lab.kubernetes.api.objects(Kind::Sync, namespace).get("db");
    [object["metadata"]["annotations"].take(), object["spec"].take()]
}

fn a_command_refuses_two_databases_and_its_flags_choose_one(lab: &Lab) {
    let twins = Twins::start(lab);
    let [production, staging] = twins.namespaces.each_ref().map(String::as_str);
    let go =
        |command: &[&str], flags: &[&str]| run(lab.hallsync(command).arg(&twins.name).args(flags));
    go(&["pause", "--reason=recovery"], &["-n", production]).success();
    assert!(twins.syncs[1].status()["paused"].is_null());

    let before = [production, staging].map(|it| wishes(lab, it));
    let accept = ["accept", "--identity", &twins.clusters[1].cluster_id()];
    for command in [&["pause"][..], &["resume"], &accept, &["wait"], &["history"], &["recover"]] {
        for flags in [&[][..], &["-n", production, "-n", staging]] {
            let refusal = go(command, flags).exited_with(2);
            assert_eq!(choices(&refusal), [["-n", production], ["-n", staging]]);
            assert_shows(&refusal.stderr, &[&twins.clusters[0].cluster_id()]);
        }
    }
    assert_eq!(go(&["resume", "-o=json"], &[]).exited_with(2).json()["done"], false);
    assert_shows(&go(&accept, &["-n", production]).exited_with(1).stderr, &["no hall has been"]);
    assert_eq!([production, staging].map(|it| wishes(lab, it)), before);

    go(&["resume"], &["-n", staging]).success();
    go(&["wait"], &["-n", production]).success();
    assert_eq!(twins.syncs[0].status()["paused"]["reason"], "recovery");
    assert!(twins.syncs.iter().all(|sync| sync.status()["halls"].is_null()));
}

fn a_namesake_warns_and_pages_nobody(lab: &Lab) {
    let twins = Twins::start(lab);
    let status = cli(lab, "status", &["-n", &twins.namespaces[1], "-o", "json"]);
    let databases = status.exited_with(0).json()["databases"].take();
    for (index, cluster) in twins.clusters.iter().enumerate() {
        assert_eq!(databases[index]["identity"], cluster.cluster_id());
        let choice = format!("`-n {}`", twins.namespaces[index]);
        assert_shows(&databases[index]["notes"].to_string(), &["2 different databases", &choice]);
    }
    let prometheus = Prometheus::start(lab, std::slice::from_ref(&twins.controller));
    eventually_eq("the alerts", &["HallsyncNameShared"], || prometheus.firing());
    assert!(prometheus.query("ALERTS{alertname='HallsyncGenerationMismatch'}").is_empty());
}

fn namesakes_in_one_namespace_with_no_cluster_id_are_chosen_by_object(lab: &Lab) {
    let databases = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    World::edit(&lab.fdbcli(), |world| {
        world.databases.values_mut().for_each(|version_7_1| version_7_1.cluster_id = None);
    });
    let _controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
    let halls = [("a", 0), ("b", 1), ("c", 1)].map(|(name, database)| {
        let hall = lab.hall(name, &databases[database].string(), &json!({}));
        hall.sync.wait_in_sync_with(&databases[database].string());
        hall
    });
    let refusal = cli(lab, "pause", &["mydb"]).exited_with(2);
    run(lab.hallsync(&["pause", "mydb"]).args(&choices(&refusal)[1])).success();
    assert_eq!(halls.map(|hall| hall.sync.status()["paused"].is_object()), [false, true, true]);
    run(lab.hallsync(&["wait", "mydb"]).args(&choices(&refusal)[0])).success();
    cli(lab, "pause", &["mydb", "--object", "no/such"]).exited_with(2);
}

fn a_hall_with_no_pin_is_changed_only_if_its_namespace_is_named(lab: &Lab) {
    let (etcd, name, elsewhere) = (lab.etcd(1), random_name("mydb"), lab.another_namespace());
    let pinned = etcd_hall(lab, &lab.namespace, &name, "a", &etcd.endpoints());
    let dead = format!("http://{}:2379", lab.site.address());
    let unpinned = etcd_hall(lab, &elsewhere, &name, "b", &dead);
    let command = lab.hallsync(&["controller", "-n", &lab.namespace, "-n", &elsewhere]);
    let _controller = lab.start_controller(command);
    pinned.wait_for("InSync");
    unpinned.wait_for("Unverified");

    let accept = ["accept", &name, "--identity", &etcd.cluster_id()];
    assert_shows(&run(&mut lab.hallsync(&accept)).exited_with(2).stderr, &["no ID pinned yet"]);
    assert!(wishes(lab, &elsewhere)[1]["identity"].is_null());
    cli(lab, "wait", &[&name]).success();
    cli(lab, "pause", &[&name, "-n", &elsewhere]).success();
    assert!([pinned, unpinned].iter().all(|sync| sync.status()["paused"].is_object()));
}

fn an_accept_that_reached_only_one_hall_can_be_finished(lab: &Lab) {
    let (mut database, elsewhere) = (lab.small_foundationdb("mydb"), lab.another_namespace());
    let halls = [("a", &lab.namespace), ("b", &elsewhere)].map(|(name, namespace)| {
        let hall = Hall::create(&lab.kubernetes.api, namespace, name, &database.string());
        hall.add_sync(&json!({}));
        hall
    });
    let command = lab.hallsync(&["controller", "-n", &lab.namespace, "-n", &elsewhere]);
    let _controller = lab.start_controller(command);
    halls.iter().for_each(|hall| hall.sync.wait_in_sync_with(&database.string()));
    database.rebuild();
    let offered = |hall: &Hall| hall.sync.status()["otherIdentity"].as_str().map(str::to_owned);
    let [new, _] = halls.each_ref().map(|hall| eventually("the new ID", || offered(hall)));
    halls[0].sync.change_spec(&json!({"identity": new}));
    eventually_eq("hall a's pin", &new, || halls[0].sync.status()["identity"].take());

    cli(lab, "pause", &["mydb", "-n", &elsewhere]).success();
    cli(lab, "accept", &["mydb", "-n", &elsewhere, "--identity", &new]).success();
    assert_eq!(halls[1].sync.status()["identity"], new);
}

fn accept_is_not_done_while_only_the_other_database_answers(lab: &Lab) {
    let [mut old, other] = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    let hall = lab.hall("a", &old.string(), &json!({}));
    let _controller = lab.controller("a");
    hall.sync.wait_in_sync_with(&old.string());
    let pinned = hall.sync.status()["identity"].take();
    hall.set_copies(&other.string());
    hall.sync.wait_for("IdentityMismatch");

    let accept = |timeout| cli(lab, "accept", &["mydb", "--identity", text(&pinned), timeout]);
    let word = || {
        let mut object = lab.objects(Kind::Sync).get(&hall.sync.name);
        text(&object["metadata"]["annotations"]["hallsync.dev/accepted"].take()).to_owned()
    };
    old.stop_all();
    let output = accept("--timeout=12s").exited_with(1).stdout;
    assert_shows(&output, &["not done", "still leads to another database"]);
    let first = word();

    old.start_all();
    accept("--timeout=2m").success();
    assert_ne!(word(), first);
    hall.wait_for_copies(&old.string());
}
