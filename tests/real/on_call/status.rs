//! `hallsync status`.

use serde_json::{Value as Json, json};

use super::{Incident, assert_shows, cli, read_json, reasons, suggested};
use crate::{
    lab::{Kind, Lab, Proxy, eventually, eventually_eq, foundationdb::generation_id, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        it_shows_the_halls_side_by_side_and_its_commands_repair_them,
        an_expired_or_absent_verdict_is_unknown,
        halls_in_sync_with_different_answers_are_not_in_sync,
        a_watch_follows_a_repair_and_outlives_an_outage,
    ]
}

fn it_shows_the_halls_side_by_side_and_its_commands_repair_them(lab: &Lab) {
    let Incident { database: _database, halls, stale, current } = Incident::observed(lab);
    let _controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
    for (hall, reason) in halls.iter().zip(["Drifted", "InSync", "Drifted"]) {
        hall.sync.wait_for(reason);
    }
    let mut kubeconfig = read_json(&lab.kubernetes.kubeconfig);
    let alias = json!({"name": "alias", "context": kubeconfig["contexts"][0]["context"]});
    kubeconfig["contexts"].as_array_mut().unwrap().push(alias);
    let kubeconfig = lab.site.file("kubeconfig", kubeconfig.to_string());
    let flags =
        ["--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "alias", "--context", "lab"];

    let output = cli(lab, "status", &flags).exited_with(1).stdout;
    let row = format!(
        "a alias {}/mydb-a (Observe) False Drifted {}",
        lab.namespace,
        generation_id(&stale)
    );
    assert_shows(
        &output,
        &["2 of 3 halls not in sync", &current, &row, "GENERATION FOR", "missing 127."],
    );
    let column =
        |start: &str, cell: &str| output.lines().find(|line| line.starts_with(start))?.find(cell);
    assert_eq!(column("HALL", "REASON").unwrap(), column("b ", "InSync").unwrap());

    for command in suggested(&output) {
        assert_shows(command, &["--context alias"]);
        lab.paste(command).success();
    }
    halls.iter().for_each(|hall| hall.sync.wait_in_sync_with(&current));
    let overview = cli(lab, "status", &["-o", "json"]).exited_with(0).json();
    assert_eq!(reasons(&overview), ["a=InSync", "b=InSync", "c=InSync"]);
}

fn an_expired_or_absent_verdict_is_unknown(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let [a, b, _] = ["a", "b", "c"].map(|name| lab.hall(name, &database.string(), &json!({})));
    let (mut dead, alive) = (lab.controller("a"), lab.controller("b"));
    for hall in [&a, &b] {
        hall.sync.wait_for("InSync");
    }
    dead.kill();
    let expire = json!({"status": {"validUntil": "2020-01-01T00:00:00Z"}});
    eventually("a write of the dead controller's to have landed", || {
        lab.objects(Kind::Sync).patch("mydb-a/status", &expire);
        alive.metric("hallsync_peer_info", &["peer_hall=\"a\"", "reason=\"Expired\""])
    });

    assert_eq!(a.sync.ready()["status"], "True");
    let overview = cli(lab, "status", &["-o", "json"]).exited_with(3).json();
    assert_eq!(reasons(&overview), ["a=Expired", "b=InSync", "c=Pending"]);
    let expired = &overview["databases"][0]["halls"][0];
    assert_eq!([&expired["ready"], &expired["targets"][0]["state"]], ["Unknown"; 2]);
    assert!(expired["connectionString"].is_null());
    let output = cli(lab, "status", &[]).exited_with(3).stdout;
    assert_shows(&output, &["Unknown Expired", "expired at 2020-01-01T00:00:00Z"]);
    lab.paste(suggested(&output)[0]).success();
}

fn halls_in_sync_with_different_answers_are_not_in_sync(lab: &Lab) {
    let databases = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    let _controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
    for (name, database) in ["a", "b"].into_iter().zip(&databases) {
        lab.hall(name, &database.string(), &json!({})).sync.wait_in_sync_with(&database.string());
    }
    let output = cli(lab, "status", &[]).exited_with(1).stdout;
    assert_shows(&output, &["the halls get different answers", "2 different databases"]);
    assert_shows(&output, &[&databases[0].string(), &databases[1].string()]);
}

fn a_watch_follows_a_repair_and_outlives_an_outage(lab: &Lab) {
    let incident = Incident::observed(lab);
    let _controller = lab.start_controller(lab.hallsync(&["controller", "-n", &lab.namespace]));
    let proxy = Proxy::start(&lab.site, &lab.kubernetes.kubeconfig);
    let [mut watch, text] = ["json", "text"].map(|output| {
        let mut command = lab.hallsync(&["status", "--watch", "-o", output, "-n", &lab.namespace]);
        command.env("KUBECONFIG", &proxy.kubeconfig);
        lab.site.spawn("status", command)
    });
    let latest = || {
        let log = watch.log();
        log.lines()
            .rev()
            .find_map(|line| serde_json::from_str::<Json>(line).ok())
            .unwrap_or_default()
    };
    eventually_eq("the watch", &["a=Drifted", "b=InSync", "c=Drifted"], || reasons(&latest()));
    proxy.cut();
    eventually("the watch to report the outage", || latest()["errors"][0].as_str().map(drop));
    proxy.heal();
    for hall in &incident.halls {
        hall.sync.change_spec(&json!({"mode": "Repair"}));
    }
    eventually_eq("the watch's verdict", "InSync", || latest()["verdict"].take());
    eventually("the text to follow", || {
        text.log().contains("Database mydb: in sync").then_some(())
    });
    assert!(!text.log().contains('\x1b'));
    assert_eq!(watch.terminate().code(), Some(0));
    run(&mut lab.hallsync(&["status", "-A", "-n", "x"])).exited_with(2);
}
