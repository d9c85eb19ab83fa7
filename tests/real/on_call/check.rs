//! `hallsync check` against a live cluster.

use std::{fs, os::unix::fs::symlink, path::Path, sync::Arc};

use serde_json::json;

use super::{
    Incident, account, assert_shows, bare_hall, before_fdbcli, cli, far_and_near,
    needing_a_terminal, on_a_terminal, reasons, suggested,
};
use crate::{
    lab::{
        Hall, Kind, Kubernetes, Lab, REPOSITORY, binary, eventually,
        foundationdb::{generation_id, stand_in::World},
        run, tool,
    },
    runner::Test,
};

const JSON: &[&str] = &["-o", "json"];

pub fn tests() -> Vec<Test> {
    let on_every_flavour = on_foundationdb![
        the_printed_commands_mend_the_incident,
        without_an_answer_it_shows_the_disagreement_and_takes_no_side,
    ];
    let on_the_stand_in = tests![
        commands_pasted_late_fail_and_change_nothing,
        a_stale_status_alone_still_wakes_the_operator,
        it_needs_no_crd_and_only_read_rights_and_spans_clusters,
        a_copy_that_may_not_be_read_is_unverified,
        a_stranded_hall_is_led_in_by_its_neighbour,
        a_namesake_elsewhere_is_led_in_only_once_it_is_labelled,
        labelled_namesakes_in_two_namespaces_are_two_databases,
        databases_of_one_description_are_told_apart,
        nothing_is_suggested_for_a_held_hall_or_between_two_databases,
        text_from_objects_reaches_neither_the_terminal_nor_the_shell,
        it_works_as_a_kubectl_plugin_and_completes_in_bash,
        an_interrupted_check_leaves_no_file,
        finding_nothing_is_not_success,
    ];
    let on_a_screen = needing_a_terminal(tests![colour_and_a_clock_appear_on_a_terminal_only]);
    [on_every_flavour, on_the_stand_in, on_a_screen].concat()
}

fn label(hall: &Hall, database: &str) {
    let patch = json!({"metadata": {"labels": {"hallsync.dev/database": database}}});
    hall.clusters().patch(&hall.cluster, &patch);
}

fn leaves_no_file(lab: &Lab) -> bool {
    fs::read_dir(lab.site.temporary_directory()).unwrap().next().is_none()
}

fn the_printed_commands_mend_the_incident(lab: &Lab) {
    let Incident { database: _database, halls, stale, current } = Incident::new(lab);
    let overview = cli(lab, "check", JSON).exited_with(1).json();
    assert_eq!(reasons(&overview), ["a=Drifted", "b=InSync", "c=Drifted"]);
    assert_eq!((&overview["version"], &overview["verdict"]), (&json!(1), &json!("Drifted")));
    assert_eq!(overview["databases"][0]["connectionString"], current);
    let copy = &overview["databases"][0]["halls"][0]["targets"][1];
    assert_eq!(copy["generationID"], generation_id(&stale));
    assert_eq!(copy["missing"].as_array().unwrap().len(), 3);

    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    let row = format!("a fdb/mydb-a Stale {}", generation_id(&stale));
    assert_shows(&output, &["Database mydb: 2 of 3 halls not in sync", &current, &row]);
    assert!(lab.writes().is_empty() && leaves_no_file(lab));

    let commands = suggested(&output);
    assert_eq!(commands.len(), 4, "{output}");
    lab.paste(&format!("set -e\n{}", commands.join("\n"))).success();
    for hall in &halls {
        assert_eq!(hall.copies(), [&*current; 2]);
    }
    assert_shows(&cli(lab, "check", &[]).success(), &["Database mydb: in sync"]);
}

fn without_an_answer_it_shows_the_disagreement_and_takes_no_side(lab: &Lab) {
    let mut incident = Incident::new(lab);
    incident.database.stop_all();
    // Another version than the client's would be given as the cause.
    let version = lab.fdbcli_version();
    for hall in &incident.halls {
        hall.set_running_version(&version);
    }
    let ran = cli(lab, "check", &[]).exited_with(3);
    let [stale, current] = [&incident.stale, &incident.current].map(|text| generation_id(text));
    assert_shows(
        &ran.stdout,
        &["the copies disagree", "no coordinator is reachable", stale, current],
    );
    assert!(suggested(&ran.stdout).is_empty() && !ran.stdout.contains("Stale"), "{}", ran.stdout);
    assert_shows(&ran.stderr, &["Asking the databases..."]);
}

fn commands_pasted_late_fail_and_change_nothing(lab: &Lab) {
    let mut incident = Incident::new(lab);
    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    let newer = incident.database.move_coordinators();
    incident.halls.iter().for_each(|hall| hall.set_copies(&newer));
    assert_eq!(suggested(&output).len(), 4);
    for command in suggested(&output) {
        assert_shows(&lab.paste(command).exited_with(1).stderr, &["the object has been modified"]);
    }
    incident.halls.iter().for_each(|hall| assert_eq!(hall.copies(), [&*newer; 2]));
}

fn a_stale_status_alone_still_wakes_the_operator(lab: &Lab) {
    let mut database = lab.foundationdb();
    let hall = bare_hall(lab, "a", &database.string());
    hall.set_config_map(&database.move_coordinators());
    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    lab.paste(&format!("set -e\n{}", suggested(&output).join("\n"))).success();
    let config_map = hall.config_maps().get(&hall.config_map);
    assert!(config_map["metadata"]["annotations"]["hallsync.dev/repaired-at"].is_string());
    assert_eq!(hall.copies(), [&*database.string(); 2]);
}

fn reader(lab: &Lab, core_resources: &[&str]) -> std::path::PathBuf {
    let rules = json!([
        {"apiGroups": ["apps.foundationdb.org"], "resources": ["foundationdbclusters"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": core_resources, "verbs": ["get", "list"]},
    ]);
    account(lab, "reader", &rules)
}

fn it_needs_no_crd_and_only_read_rights_and_spans_clusters(lab: &Lab) {
    let far = Lab::new(Arc::new(Kubernetes::start_bare()), lab.flavour);
    far.kubernetes.install_crd(&Path::new(REPOSITORY).join("tests/data/foundationdbclusters.yaml"));
    let mut database = lab.foundationdb();
    let stale = bare_hall(&far, "a", &database.string());
    bare_hall(lab, "b", &database.move_coordinators());
    let join = |paths| far_and_near(lab, paths);
    let readers = join([&far, lab].map(|lab| reader(lab, &["configmaps", "pods"])));
    let hallsync = |command: &str, more: &[&str]| {
        let mut command = lab.hallsync(&[command, "--context", "far away", "--context", "near"]);
        run(command.args(more).env("KUBECONFIG", &readers))
    };

    let ran = eventually("the rights to apply", || {
        Some(hallsync("check", &[])).filter(|ran| ran.code != Some(3))
    });
    let ran = ran.exited_with(1);
    assert_shows(&ran.stdout, &["1 of 2 halls not in sync"]);
    assert_shows(&ran.stderr, &[&format!("only {} was searched", far.namespace)]);
    let admins = join([&far, lab].map(|lab| lab.kubernetes.kubeconfig.clone()));
    for command in suggested(&ran.stdout) {
        run(lab.kubernetes.shell().env("KUBECONFIG", &admins).arg(command)).success();
    }
    assert_eq!(stale.copies(), [&*database.string(); 2]);
    hallsync("check", &[]).success();

    let ran = hallsync("check", &["--context", "typo"]).exited_with(3);
    assert_shows(&ran.stdout, &["Database mydb: not verified (the search is incomplete"]);
    assert_shows(&ran.stderr, &["error: context typo:"]);
    assert_shows(
        &run(&mut far.hallsync(&["status"])).exited_with(3).stderr,
        &["CRD is not installed"],
    );
}

fn a_copy_that_may_not_be_read_is_unverified(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    bare_hall(lab, "a", &database.string());
    let kubeconfig = reader(lab, &["services"]);
    let ran = eventually("the rights to apply", || {
        let ran = cli(lab, "check", &["--kubeconfig", kubeconfig.to_str().unwrap()]);
        (!ran.stdout.is_empty()).then_some(ran)
    });
    assert_shows(&ran.exited_with(3).stdout, &["you lack the right to get configmaps"]);
}

fn a_stranded_hall_is_led_in_by_its_neighbour(lab: &Lab) {
    let mut incident = Incident::new(lab);
    incident.database.stop(&[0, 1, 2]);
    let overview = cli(lab, "check", JSON).exited_with(1).json();
    assert_eq!(reasons(&overview), ["a=Drifted", "b=InSync", "c=Drifted"]);
    let hall = &overview["databases"][0]["halls"][0];
    assert_shows(&hall.to_string(), &["\"reachedVia\":\"hall b", "recreate the operator's pod"]);
}

fn a_namesake_elsewhere_is_led_in_only_once_it_is_labelled(lab: &Lab) {
    let (mut database, elsewhere) = (lab.foundationdb(), lab.another_namespace());
    let stranded = Hall::create(&lab.kubernetes.api, &elsewhere, "a", &database.string());
    let current = bare_hall(lab, "b", &database.move_coordinators());
    database.stop(&[0, 1, 2]);
    let output = cli(lab, "check", &["-n", &elsewhere]).exited_with(3).stdout;
    assert_shows(&output, &["the copies disagree", "hallsync.dev/database=mydb"]);
    assert!(suggested(&output).is_empty(), "{output}");

    for hall in [&stranded, &current] {
        label(hall, "orders");
    }
    let output = cli(lab, "check", &["-n", &elsewhere]).exited_with(1).stdout;
    assert_shows(&output, &["Database orders: 1 of 2 halls not in sync"]);
    assert_eq!(suggested(&output).len(), 2);
}

fn labelled_namesakes_in_two_namespaces_are_two_databases(lab: &Lab) {
    let databases = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    let elsewhere = lab.another_namespace();
    for (namespace, database) in [&lab.namespace, &elsewhere].into_iter().zip(&databases) {
        label(&Hall::create(&lab.kubernetes.api, namespace, "a", &database.string()), "orders");
    }
    let output = cli(lab, "check", &["-n", &elsewhere]).success();
    assert_eq!(output.matches("Database orders: in sync").count(), 2, "{output}");
    assert_shows(&output, &["2 different databases"]);
}

fn databases_of_one_description_are_told_apart(lab: &Lab) {
    let databases = [(); 2].map(|()| lab.small_foundationdb("mydb"));
    for (name, database) in ["a", "b"].into_iter().zip(&databases) {
        bare_hall(lab, name, &database.string());
    }
    let count =
        || cli(lab, "check", JSON).exited_with(0).json()["databases"].as_array().unwrap().len();
    assert_eq!(count(), 2);
    World::edit(&lab.fdbcli(), |world| {
        world.databases.values_mut().for_each(|version_7_1| version_7_1.cluster_id = None);
    });
    assert_eq!(count(), 2);
}

fn nothing_is_suggested_for_a_held_hall_or_between_two_databases(lab: &Lab) {
    let Incident { database: _database, halls: [a, b, c], .. } = Incident::new(lab);
    a.clusters().patch(&a.cluster, &json!({"spec": {"skip": true}}));
    let other = lab.small_foundationdb("mydb");
    c.set_config_map(&other.string());
    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    assert_shows(&output, &["False Held", "spec.skip", "False IdentityMismatch"]);
    assert!(suggested(&output).is_empty(), "{output}");

    a.clusters().patch(&a.cluster, &json!({"spec": {"skip": false}}));
    c.set_copies(&other.string());
    for hall in [&a, &b, &c] {
        label(hall, "mydb");
    }
    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    assert_shows(&output, &["the halls get different answers"]);
    assert!(suggested(&output).is_empty() && !output.contains("It reports"), "{output}");
}

fn text_from_objects_reaches_neither_the_terminal_nor_the_shell(lab: &Lab) {
    let database = lab.small_foundationdb("mydb");
    let hall = bare_hall(lab, "a", &database.string());
    let marker = lab.site.fresh_path("marker");
    let odd =
        format!("\x1b[2J\u{202e}'\nkubectl ;touch {} #{}", marker.display(), "x".repeat(50_000));
    hall.set_config_map(&odd);
    hall.clusters().patch(&hall.cluster, &json!({"spec": {"dataHall": odd}}));
    lab.pod("storage", &hall.pod_labels());
    lab.objects(Kind::Pod).annotate("storage", "hallsync.dev/file-problem", odd);

    let output = cli(lab, "check", &[]).exited_with(1).stdout;
    assert!(output.len() < 4000 && !output.contains(['\x1b', '\u{202e}']), "{output:?}");
    assert_shows(&output, &[r"its monitor reports: \u{1b}[2J"]);
    let [command] = suggested(&output)[..] else { panic!("{output}") };
    lab.paste(command).success();
    assert_eq!(hall.copies(), [&*database.string(); 2]);
    assert!(!marker.exists());
}

fn it_works_as_a_kubectl_plugin_and_completes_in_bash(lab: &Lab) {
    let _incident = Incident::new(lab);
    symlink(binary(), lab.fdbcli().with_file_name("kubectl-hallsync")).unwrap();
    let kubectl = |arguments: &[&str]| run(&mut lab.hallsync_at(&tool("kubectl"), arguments));
    let output = kubectl(&["hallsync", "check", "-n", &lab.namespace]).exited_with(1).stdout;
    assert_shows(&output, &["2 of 3 halls not in sync"]);
    assert_shows(
        &kubectl(&["hallsync", "status", "-h"]).success(),
        &["Usage: kubectl hallsync status"],
    );
    kubectl(&["hallsync", "check", "-n", "Not A Name"]).exited_with(2);

    let completions = run(&mut lab.hallsync(&["completions", "bash"])).success();
    let script = completions
        + "COMP_WORDS=(hallsync check --from); COMP_CWORD=2\n\
           _hallsync hallsync --from check; echo \"${COMPREPLY[*]}\"";
    let completed = run(lab.site.command("/bin/bash").arg(lab.site.file("complete", script)));
    assert_eq!(completed.success(), "--from-file\n");
}

fn an_interrupted_check_leaves_no_file(lab: &Lab) {
    let _incident = Incident::new(lab);
    let mut command = lab.hallsync(&["check", "-n", &lab.namespace]);
    before_fdbcli(lab, &mut command, "exec sleep 60");
    let mut check = lab.site.spawn("check", command);
    eventually("fdbcli to start", || (!leaves_no_file(lab)).then_some(()));
    assert_eq!(check.terminate().code(), Some(3));
    assert!(leaves_no_file(lab));
}

fn finding_nothing_is_not_success(lab: &Lab) {
    assert_shows(&cli(lab, "check", &[]).exited_with(3).stderr, &["found no FoundationDBCluster"]);
    assert_eq!(cli(lab, "status", JSON).exited_with(3).json()["verdict"], "Unverified");
}

fn colour_and_a_clock_appear_on_a_terminal_only(lab: &Lab) {
    const RED: &str = "\x1b[31m";
    let _incident = Incident::new(lab);
    let mut command = lab.hallsync(&["check", "-n", &lab.namespace, "--no-client-scan"]);
    before_fdbcli(lab, &mut command, "sleep 0.5");
    let output = on_a_terminal(lab, &command).exited_with(1).stdout;
    assert_shows(&output, &[RED, "Asking the databases... 0s"]);
    let output = on_a_terminal(lab, command.env("NO_COLOR", "1")).exited_with(1).stdout;
    assert!(!output.replace("\x1b[K", "").contains('\x1b'), "{output:?}");
    let piped = run(command.env_remove("NO_COLOR")).exited_with(1);
    assert!(!(piped.stdout + &piped.stderr).contains('\x1b'));
}
