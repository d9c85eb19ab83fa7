//! The walk-throughs. A page has the reader's commands, and a test here plays the world around them.

use std::{fs, path::Path, sync::Arc, thread, time::Duration};

use serde_json::json;

use super::page::{Page, is_rewriting, settle};
use crate::{
    deploy::release::Release,
    etcd::security::secure_etcd_of,
    lab::{
        Authority, Controller, Hall, Identity, Kind, Kubernetes, Lab, REPOSITORY, run,
        workload::{TakenBy, Workload, next_second},
    },
    on_call::{needing_a_terminal, on_a_terminal},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    let with_a_picture = needing_a_terminal(tests![the_owner_installs_it_and_a_team_subscribes]);
    [with_a_picture, tests![on_call_finds_three_faults]].concat()
}

const ZONES: [&str; 3] = ["az1", "az2", "az3"];

/// On an API server of its own, so that the namespaces can have the manual's names.
fn lab_in(lab: &Lab, namespace: &str) -> Lab {
    Lab::in_namespace(Arc::new(Kubernetes::start()), lab.flavour, namespace)
}

fn the_owner_installs_it_and_a_team_subscribes(lab: &Lab) {
    let lab = &lab_in(lab, "fdb");
    let (api, mut database) = (&lab.kubernetes.api, lab.foundationdb());
    let halls = ZONES.map(|name| Hall::create(api, "fdb", name, &database.string()));
    let current = database.move_coordinators();
    halls[1..].iter().for_each(|hall| hall.set_copies(&current));
    let (release, mut controllers) =
        (Release::at(lab, &lab.kubernetes, "fdb"), Vec::<Controller>::new());
    let mut roll_out = || {
        controllers.drain(..).for_each(|mut old| assert!(old.terminate().success()));
        controllers.extend(ZONES.map(|hall| release.controller(hall)));
    };

    let mut page = Page::open(lab, "docs/install.md", &lab.kubernetes.kubeconfig);
    page.step("not in sync");
    page.step("deployed");
    roll_out();
    page.step("Drifted");
    page.step("switch from Observe");
    picture_the_status(lab);
    page.step("deployed");
    roll_out();
    page.step("holds its answer");
    page.close();

    lab.kubernetes.create_namespace("shop");
    let mut page = Page::open(lab, "docs/subscribing.md", &lab.kubernetes.kubeconfig);
    page.step("patched");
    roll_out();
    page.step(&current);
    page.step("hallsync-monitor");
    next_second();
    let copy = (Kind::ConfigMap, "shop-fdb", "cluster-file");
    Workload::new(api, "shop", "reports", TakenBy::Variable, copy).run(&["5d8-k2x7q"]);
    next_second();
    database.move_coordinators();
    page.step("at risk");
    page.close();
}

/// The README's picture: `hallsync status` on a terminal.
fn picture_the_status(lab: &Lab) {
    let path = Path::new(REPOSITORY).join("docs/status.svg");
    let draw = || {
        let output = on_a_terminal(lab, lab.hallsync(&["status"]).env("TERM", "xterm")).stdout;
        // What comes before the last erasure of a line is a message about progress.
        let output = output.rsplit("\r\x1b[K").next().unwrap().replace('\r', "");
        anstyle_svg::Term::new()
            .palette(anstyle_svg::WIN10_CONSOLE)
            .render_svg(&format!("$ hallsync status\n{output}"))
    };
    // Its width follows the length of the addresses.
    let body = |svg: &str| svg.split_once('>').unwrap_or_default().1.to_owned();
    settle(&body(&fs::read_to_string(&path).unwrap_or_default()), "not in sync", || body(&draw()));
    if is_rewriting() {
        fs::write(path, draw()).unwrap();
    }
}

fn on_call_finds_three_faults(lab: &Lab) {
    let (lab, authority) = (&lab_in(lab, "store"), Authority::generate());
    let mut etcd = secure_etcd_of(lab, &authority, 5);
    let (secrets, config_maps) = (lab.objects(Kind::Secret), lab.objects(Kind::ConfigMap));
    let (good, old) = (authority.issue("hallsync", &[]), etcd.endpoints());
    let syncs = ["a", "b", "c"].map(|hall| {
        let (secret, list) = (format!("etcd-{hall}"), format!("clients-{hall}"));
        secrets.create(&json!({"metadata": {"name": secret}, "stringData": good.secret_data()}));
        config_maps.create(&json!({"metadata": {"name": list}, "data": {"endpoints": old}}));
        let source = json!({"etcd": {"endpoints": [etcd.members[1].client_url()], "secretName": secret}});
        let targets = json!([{"configMap": {"name": list, "key": "endpoints"}}]);
        lab.sync(hall, &json!({"database": "store", "hall": hall, "interval": "1s", "source": source, "targets": targets}))
    });
    let _controller =
        lab.start_controller(lab.hallsync(&["controller", "--member-probe-period=1s"]));
    let wait = || run(&mut lab.hallsync(&["wait", "store"])).success();
    wait();
    next_second();
    etcd.remove_member(4);
    wait();

    let mut page = Page::open(lab, "docs/on-call.md", &lab.kubernetes.kubeconfig);
    page.step("Left");
    thread::scope(|scope| {
        let reading = scope.spawn(|| page.step("being reverted"));
        while !reading.is_finished() {
            config_maps.try_patch(
                "argocd-controller",
                "clients-b",
                &json!({"data": {"endpoints": old}}),
            );
            thread::sleep(Duration::from_millis(200));
        }
    });
    syncs[1].check_now();
    wait();

    let foreign = Identity { ca: good.ca.clone(), ..Authority::generate().issue("hallsync", &[]) };
    secrets.patch("etcd-c", &json!({"stringData": foreign.secret_data()}));
    page.step("Hall c: TLS fails");
    secrets.patch("etcd-c", &json!({"stringData": good.secret_data()}));
    wait();

    [1, 3].into_iter().for_each(|index| etcd.members[index].process.kill());
    page.step("not verified. No quorum: 2 of 4 voters are down (m2, m4)");
    page.close();
    // How often each hall tried differs from run to run, so the manual does not show this.
    let history = run(&mut lab.hallsync(&["history", "store"])).success();
    for words in
        ["A copy was contested in b, for", "argocd-controller", "Could not verify in c", "so far"]
    {
        assert!(history.contains(words), "{words}: {history}");
    }
}
