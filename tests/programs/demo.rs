//! The demo. Run it with `scripts/demo`.

#[path = "../lab/mod.rs"]
mod lab;

use std::{
    panic::catch_unwind,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use clap::Parser;
use serde_json::json;

use lab::{
    Copies, Database, Flavour, Kubernetes, Lab, eventually, foundationdb::HALLS, replace_file, wait,
};

/// Starts three halls on loopback, leaves two stale, and lets hallsync repair them.
#[derive(Parser)]
#[command(name = "scripts/demo", bin_name = "scripts/demo")]
struct Options {
    /// Stay up at the end, until Ctrl-C, and print the KUBECONFIG to explore with
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    wait::unwind_when_interrupted();
    let outcome = catch_unwind(|| demo(&options));
    println!("\nEverything is stopped and removed.");
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if wait::is_interrupted() => ExitCode::from(130),
        Err(_) => ExitCode::FAILURE,
    }
}

fn demo(options: &Options) {
    say("Starting a real kube-apiserver and its etcd, on loopback.");
    let lab = Lab::in_namespace(Arc::new(Kubernetes::start()), Flavour::best(), "demo");
    say(match lab.flavour {
        Flavour::StandIn => {
            "The database is a real etcd cluster of three members, since fdbserver is not on PATH."
        }
        _ => "The database is real FoundationDB: nine servers in three_data_hall mode.",
    });
    let mut database = Database::start(&lab);
    let stale = database.string();
    let mut observing = lab.admitting_teams();
    (observing["mode"], observing["interval"]) = ("Observe".into(), "10s".into());
    let halls = HALLS.map(|hall| database.add_hall(&lab, hall, &stale, &observing));

    say("Hall b changes the database and updates its own copies. Nobody tells a and c.");
    let current = database.change();
    halls[1].set(&current);
    println!("  was  {stale}\n  now  {current}");

    say("Three controllers start in Observe mode, with a monitor for one pod in each hall.");
    let pods = Pods::start(&lab, &database, &halls);
    let _controllers = HALLS.map(|hall| lab.controller(hall));
    for (hall, reason) in halls.iter().zip(["Drifted", "InSync", "Drifted"]) {
        hall.sync().wait_for(reason);
    }
    show(&lab, &["get", "csync"]);
    show_from_status_on(&lab, &["describe", "csync", "mydb-a"]);

    say("Switching to Repair.");
    for hall in &halls {
        show(
            &lab,
            &[
                "patch",
                "csync",
                &hall.sync().name,
                "--type=merge",
                "-p",
                r#"{"spec":{"mode":"Repair"}}"#,
            ],
        );
    }
    halls.iter().for_each(|hall| hall.sync().wait_in_sync_with(&current));
    pods.refresh_mounts(&halls);
    show(&lab, &["get", "csync"]);

    say("A team subscribes a settings file of its own. Only the string in it will change.");
    let team = lab.team();
    let mut settings = team.subscriber("shop");
    settings["metadata"]["annotations"]["hallsync.dev/key"] = "app.properties".into();
    settings["data"] =
        json!({"app.properties": format!("colour = red\ndatabase = {stale}\nretries = 3\n")});
    team.config_maps.create(&settings);
    let show_settings = |string: &str| {
        let file =
            || Some(team.config_maps.get("shop")["data"]["app.properties"].as_str()?.to_owned());
        let file = eventually("the team's file", || {
            file().filter(|file| file.contains(&format!("= {string}\n")))
        });
        file.lines().for_each(|line| println!("  {line}"));
    };
    show_settings(&current);

    say("The database changes again. This time nobody updates any copy.");
    let began = Instant::now();
    let next = database.change();
    let changed = began.elapsed();
    let is_repaired = |hall: &Copies| hall.held().iter().all(|copy| *copy == next);
    eventually("every copy", || halls.iter().all(is_repaired).then_some(()));
    let converged = began.elapsed();
    halls.iter().for_each(|hall| hall.sync().wait_in_sync_with(&next));
    pods.refresh_mounts(&halls);
    println!("  now  {next}");
    show(&lab, &["get", "csync"]);
    say(&format!(
        "All three halls converged {:.2} s after the change began; {} itself took {:.2} s of that.",
        converged.as_secs_f64(),
        database.name(),
        changed.as_secs_f64()
    ));

    show_settings(&next);
    for command in [&["wait", "mydb", "--pods"][..], &["history", "mydb"]] {
        print!(
            "\n$ hallsync {}\n{}",
            command.join(" "),
            lab::run(&mut lab.hallsync(command)).success()
        );
    }

    if options.keep {
        say("It stays up until Ctrl-C. To explore:");
        println!("  export KUBECONFIG={}", lab.kubernetes.kubeconfig.display());
        println!("  {} -n demo describe csync", lab::tool("kubectl").display());
        println!("  {} status", lab::binary().display());
        while !wait::is_interrupted() {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

/// One pod in each hall, with a real monitor on its file.
struct Pods {
    /// Where the database keeps no file, the pod mounts its hall's copy, and the demo is the kubelet.
    mounts: Vec<PathBuf>,
    _monitors: Vec<lab::Process>,
}

impl Pods {
    fn start(lab: &Lab, database: &Database, halls: &[Copies]) -> Self {
        let (mut mounts, mut monitors) = (Vec::new(), Vec::new());
        for (name, hall) in HALLS.into_iter().zip(halls) {
            let file = database.live_file(name).unwrap_or_else(|| {
                mounts.push_mut(lab.site.file("endpoints", &hall.held()[0])).clone()
            });
            lab.pod(&format!("mydb-{name}-1"), &Database::pod_labels(name));
            monitors.push(lab.monitor(&format!("mydb-{name}-1"), &file));
        }
        Self { mounts, _monitors: monitors }
    }

    fn refresh_mounts(&self, halls: &[Copies]) {
        self.mounts.iter().zip(halls).for_each(|(file, hall)| replace_file(file, &hall.held()[0]));
    }
}

fn say(text: &str) {
    println!("\n== {text}");
}

fn show(lab: &Lab, arguments: &[&str]) {
    let quoted =
        |word: &&str| if word.contains('"') { format!("'{word}'") } else { (*word).to_owned() };
    let words: Vec<String> = arguments.iter().map(quoted).collect();
    print!("\n$ kubectl -n demo {}\n{}", words.join(" "), lab.kubectl(arguments));
}

fn show_from_status_on(lab: &Lab, arguments: &[&str]) {
    let output = lab.kubectl(arguments);
    let status = output.find("\nStatus:").unwrap_or(0);
    print!("\n$ kubectl -n demo {}\n...{}", arguments.join(" "), &output[status..]);
}
