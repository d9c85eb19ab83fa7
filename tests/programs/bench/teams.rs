//! A thousand subscribers, and a thousand pods that mount one copy.

use std::{thread::sleep, time::Duration};

use chrono::Utc;
use serde_json::json;

use crate::{
    in_parallel,
    lab::{Api, Database, Kind, Lab, Request, Team, eventually, eventually_eq},
    table::{Row, Samples, megabytes},
};

const MANY: usize = 1000;
const ROUNDS: usize = 3;

pub fn subscribers(lab: &Lab) -> Vec<Row> {
    let mut database = Database::start(lab);
    let teams: Vec<Team> = (0..MANY).map(|_| lab.team()).collect();
    in_parallel(MANY, |index| teams[index].subscribe("fdb"));
    let hall = database.add_hall(lab, "a", &database.string(), &lab.admitting_teams());
    let controller = lab.controller("a");
    let settle = |string: &str, count: usize| {
        hall.sync().wait_in_sync_with(string);
        eventually_eq("the subscribers", &count, || {
            hall.sync().status()["subscribers"]["inSync"].take()
        });
        sleep(Duration::from_secs(3));
    };
    let last_write =
        |team: &Team| lab.kubernetes.requests(&team.namespace).into_iter().rfind(Request::is_write);
    let span = |samples: &mut Samples| {
        let writes: Vec<_> = teams.iter().filter_map(last_write).collect();
        let began = writes.iter().map(|write| write.began).min().unwrap();
        samples.record(began, writes.iter().map(|write| write.ended).max().unwrap());
        began
    };
    settle(&database.string(), MANY);

    let (mut bare, mut kept, mut fresh) = <(Samples, Samples, Samples)>::default();
    let (api, mut is_own_first) = (Api::connect(&lab.kubernetes.kubeconfig), true);
    for round in 0..ROUNDS {
        // On as many threads as the controller has writes under way.
        let patch = json!({"data": {"bare": format!("{round} {}", database.string())}});
        in_parallel(MANY, |index| {
            api.objects(Kind::ConfigMap, &teams[index].namespace).patch("fdb", &patch);
        });
        settle(&database.string(), MANY);
        span(&mut bare);
        settle(&database.change(), MANY);
        is_own_first &= lab.copy_writes().pop().unwrap().ended <= span(&mut kept);
    }
    for (index, team) in teams.iter().take(10).enumerate() {
        let began = Utc::now();
        team.subscribe("new");
        fresh.record(
            began,
            eventually("the write", || last_write(team).filter(|it| it.name == "new")).ended,
        );
        settle(&database.string(), MANY + index + 1);
    }
    let (peak, size) =
        (megabytes(controller.kilobytes("VmHWM")), hall.sync().status().to_string().len());
    vec![
        bare.row("1,000 bare patches, 8 at once"),
        kept.row("1,000 subscribers, first write to last").against(
            "twice that; the hall's own first",
            kept.median() <= 2.0 * bare.median() && is_own_first,
        ),
        fresh.row("One more subscriber is filled").against("1 s", fresh.worst() < 1000.0),
        Row::new(
            "That controller",
            format!("peak {peak:.1} MB; a status of {size} bytes"),
            json!({"peakMB": peak, "statusBytes": size}),
        )
        .against("80 MB", peak < 80.0),
    ]
}

pub fn mounts(lab: &Lab) -> Vec<Row> {
    let mut database = Database::start(lab);
    let target = json!({"targets": [{"configMap": {"name": "app", "key": "file"}}]});
    let hall = database.add_hall(lab, "a", &database.string(), &target);
    in_parallel(MANY, |index| lab.mounting_pod(&lab.namespace, &format!("pod-{index}"), "app"));
    let mut command = lab.controller_command("a");
    command.arg("--refresh-mounts");
    let _controller = lab.start_controller(command);
    let nudges =
        || lab.writes().into_iter().filter(|write| write.resource == "pods").collect::<Vec<_>>();
    eventually("the first refresh", || nudges().first().map(drop));

    // These repairs meet a queue that is full of pods.
    let mut repairs = Samples::default();
    for _ in 0..ROUNDS {
        let (string, changed) = (database.change(), Utc::now());
        hall.sync().wait_in_sync_with(&string);
        repairs.record(changed, lab.copy_writes().pop().unwrap().ended.max(changed));
    }
    sleep(Duration::from_secs(15));
    let earlier = nudges().len();
    database.change();
    let all =
        eventually("every pod", || Some(nudges().split_off(earlier)).filter(|it| it.len() >= MANY));
    let seconds = (all[all.len() - 1].ended - all[0].began).as_seconds_f64();
    vec![
        Row::new(
            "1,000 mounting pods are refreshed",
            format!("{} patches in {seconds:.1} s", all.len()),
            json!({"seconds": seconds}),
        ),
        repairs.row("A repair meanwhile, from the change's end"),
    ]
}
