//! `hallsync check --etcd-endpoints`, and `hallsync wait` on etcd.

use serde_json::json;

use super::{
    controller, put,
    security::{enable_authentication, secure_etcd, secure_etcd_of},
    sync, wait_for_words,
};
use crate::{
    lab::{Authority, Kind, Lab, etcd::file_flags, run},
    on_call::assert_shows,
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        check_finds_stale_lists_with_nothing_installed,
        check_passes_client_certificates_and_a_password,
        a_bare_check_uses_the_connection_syncs_that_it_finds,
        check_and_a_restarted_controller_name_the_voters_that_are_down,
        wait_fails_just_after_an_expired_certificate_is_put_in_the_secret,
    ]
}

fn check_finds_stale_lists_with_nothing_installed(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    let map: serde_json::Value =
        etcd.members.iter().map(|m| (etcd.id_of(m), m.ip.to_string())).collect();
    put(
        lab,
        "app",
        &json!({"clients": etcd.endpoints(), "peers": etcd.initial_cluster(), "colour": "red"}),
    );
    put(lab, "map", &map);
    put(lab, "unrelated", &json!({"url": format!("http://{}:8080", lab.site.address())}));
    let seed = etcd.members[0].client_url();
    let check = |output: &str| {
        run(&mut lab.hallsync(&[
            "check",
            "-n",
            &lab.namespace,
            "--etcd-endpoints",
            &seed,
            "-o",
            output,
        ]))
    };
    let database = check("json").exited_with(0).json()["databases"][0].clone();
    assert_eq!(database["connectionString"], etcd.endpoints());
    assert_eq!(database["identity"], etcd.cluster_id());
    assert_eq!(database["halls"][0]["targets"].as_array().unwrap().len(), 3);
    assert_eq!(database["members"].as_array().unwrap().len(), 2);

    etcd.add_member();
    let report = check("json").exited_with(1).json();
    let targets = report["databases"][0]["halls"][0]["targets"].as_array().unwrap();
    assert_eq!(targets.len(), 3);
    for target in targets {
        assert_eq!(target["state"], "Stale");
        assert!(target["missing"][0].as_str().unwrap().contains(&etcd.members[2].ip.to_string()));
    }
    assert!(check("text").exited_with(1).stdout.contains(&etcd.members[2].client_url()));
    assert!(lab.writes().is_empty());

    for command in report["databases"][0]["halls"][0]["commands"].as_array().unwrap() {
        lab.paste(command.as_str().unwrap()).success();
    }
    check("text").exited_with(0);

    etcd.members.truncate(1);
    check("json").exited_with(3);
}

fn check_passes_client_certificates_and_a_password(lab: &Lab) {
    let authority = Authority::generate();
    let mut etcd = secure_etcd(lab, &authority);
    enable_authentication(&mut etcd);
    put(lab, "app", &json!({"clients": etcd.endpoints()}));
    let names = ["etcd-cacert", "etcd-cert", "etcd-key"];
    let files = file_flags(names, &lab.site, &authority.issue("nobody", &[]));
    let check = |password: &str| {
        let mut command = lab.hallsync(&["check", "-n", &lab.namespace, "--etcd-user=watcher"]);
        command.args(["--etcd-endpoints", &etcd.endpoints()]).args(&files);
        run(command.env("HALLSYNC_ETCD_PASSWORD", password))
    };
    check("first").exited_with(0);
    let refused = check("wrong").exited_with(3);
    assert!((refused.stdout + &refused.stderr).contains("authentication failed"));
}

fn wait_fails_just_after_an_expired_certificate_is_put_in_the_secret(lab: &Lab) {
    let authority = Authority::generate();
    let etcd = secure_etcd(lab, &authority);
    let (secrets, valid) =
        (lab.objects(Kind::Secret), authority.issue("watcher", &[]).secret_data());
    secrets.create(&json!({"metadata": {"name": "access"}, "stringData": valid}));
    let source = json!({"endpoints": etcd.client_urls(), "secretName": "access"});
    let hall = sync(lab, "main", &source, &json!({"database": "store", "interval": "1h"}));
    let _controller = controller(lab);
    hall.wait_in_sync_with(&etcd.endpoints());
    let wait = |timeout| run(&mut lab.hallsync(&["wait", "store", "-n", &lab.namespace, timeout]));
    wait("--timeout=2m").success();

    let expired = authority.issue_expired("watcher").secret_data();
    secrets.patch("access", &json!({"stringData": expired}));
    let output = wait("--timeout=8s").exited_with(3).stdout;
    assert!(output.contains("Unverified") && output.contains("certificate"), "{output}");
    secrets.patch("access", &json!({"stringData": valid}));
    wait("--timeout=2m").success();
}

fn a_bare_check_uses_the_connection_syncs_that_it_finds(lab: &Lab) {
    let authority = Authority::generate();
    let etcd = secure_etcd_of(lab, &authority, 2);
    let data = authority.issue("watcher", &[]).secret_data();
    lab.objects(Kind::Secret).create(&json!({"metadata": {"name": "access"}, "stringData": data}));
    put(lab, "main", &json!({"list": etcd.members[0].client_url()}));
    let source = json!({"endpoints": [etcd.members[0].client_url()], "secretName": "access"});
    let hall = sync(lab, "main", &source, &json!({"database": "store", "mode": "Observe"}));
    let check = || run(&mut lab.hallsync(&["check", "-n", &lab.namespace]));
    // No controller has shown that the spec's author may use this Secret.
    assert_shows(&check().exited_with(3).stderr, &["store was not asked"]);

    let _controller = controller(lab);
    hall.wait_for("Drifted");
    let output = check().exited_with(1).stdout;
    assert_shows(
        &output,
        &[
            "Database store: 1 application's copy is wrong",
            "configmap/main:list is stale",
            "an old list",
        ],
    );
    assert!(!output.to_lowercase().contains("hall "), "{output}");
    lab.paste(output.lines().find(|line| line.starts_with("    kubectl")).unwrap()).success();
    check().success();

    // A copy of either cluster's list must not be mended with the other's.
    sync(lab, "other", &json!({"endpoints": lab.etcd(1).client_urls()}), &json!({}));
    let ran =
        run(&mut lab.hallsync(&["check", "-n", &lab.namespace, "--target=main:list", "--adopt"]));
    assert_shows(&ran.exited_with(3).stderr, &["--target needs one etcd cluster"]);
}

fn check_and_a_restarted_controller_name_the_voters_that_are_down(lab: &Lab) {
    let mut plans = lab.etcd_plans(3);
    (1..).zip(&mut plans).for_each(|(number, plan)| plan.name = format!("m{number}"));
    let mut etcd = lab.found_etcd(&plans, 3);
    let hall = sync(lab, "main", &json!({"endpoints": [plans[0].client_url()]}), &json!({}));
    let mut controller = controller(lab);
    hall.wait_in_sync_with(&etcd.endpoints());
    controller.kill();
    etcd.members.drain(..2);
    controller.restart();
    wait_for_words(&hall, "diagnosis", "no quorum: 2 of 3 voters are down (m1, m2)");
    for command in ["status", "check"] {
        let output = run(&mut lab.hallsync(&[command, "-n", &lab.namespace])).exited_with(3).stdout;
        assert_shows(
            output.lines().next().unwrap(),
            &["No quorum: 2 of 3 voters are down (m1, m2)"],
        );
    }
}
