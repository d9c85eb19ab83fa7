//! Subscribers and the pods that mount their copies: many at once, and what one team costs another.

use std::{net::TcpListener, thread::sleep, time::Duration};

use chrono::{DateTime, Utc};
use http::Method;
use serde_json::json;

use crate::{
    in_parallel,
    lab::{
        Api, Controller, Copies, Database, Kind, Lab, Team, eventually, eventually_eq,
        eventually_within,
    },
    repairs,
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
    let last_write = |team: &Team| repairs(lab, &team.namespace).pop();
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
        is_own_first &= repairs(lab, &lab.namespace).pop().unwrap().ended <= span(&mut kept);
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
    let mut delays = Samples::default();
    for _ in 0..ROUNDS {
        let (string, changed) = (database.change(), Utc::now());
        hall.sync().wait_in_sync_with(&string);
        delays.record(changed, repairs(lab, &lab.namespace).pop().unwrap().ended.max(changed));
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
        delays.row("A repair meanwhile, from the change's end"),
    ]
}

/// A hall that admits the lab's teams. It is on etcd, which starts and changes quickly, and it has
/// no timer, so that only the load under test costs CPU.
fn hall_with_subscribers(lab: &Lab) -> (Database, Copies) {
    let (database, mut more) = (Database::Etcd(lab.etcd(3)), lab.admitting_teams());
    more["interval"] = "1h".into();
    let hall = database.add_hall(lab, "a", &database.string(), &more);
    (database, hall)
}

fn wait_for_subscribers(hall: &Copies, string: &str, count: usize) {
    hall.sync().wait_in_sync_with(string);
    eventually_within(Duration::from_mins(15), "the subscribers", || {
        (hall.sync().status()["subscribers"]["inSync"] == count).then_some(())
    });
}

/// The controller's CPU time so far, in milliseconds, once it has finished what it was doing.
fn cpu_at_rest(controller: &Controller) -> f64 {
    let used = || controller.cpu_times()[0].as_secs_f64() * 1000.0;
    eventually_within(Duration::from_mins(15), "the controller to come to rest", || {
        let before = used();
        sleep(Duration::from_secs(1));
        Some(used()).filter(|after| after - before < 30.0)
    })
}

pub fn new_subscriber(lab: &Lab, shrink: usize) -> Vec<Row> {
    const NEW: u8 = 20;
    let pods = 5000 / shrink;
    let (database, hall) = hall_with_subscribers(lab);
    let (team, others) = (lab.team(), [(); 10].map(|()| lab.team()));
    let mut command = lab.controller_command("a");
    command.args(["--poll-period=0s", "--member-probe-period=0s"]);
    let controller = lab.start_controller(command);
    let lists = || {
        let namespaces = others.iter().chain([&team]).map(|it| &*it.namespace);
        let all = namespaces.chain(["", &lab.namespace]).flat_map(|it| lab.kubernetes.requests(it));
        all.filter(|it| it.verb == "list" && it.resource == "pods").count()
    };
    wait_for_subscribers(&hall, &database.string(), 0);

    let mut subscribed = 0;
    // Each one's wait, the CPU time for each, and the lists of pods meanwhile.
    let mut subscribe = |of_others: usize| {
        let (cpu_before, lists_before) = (cpu_at_rest(&controller), lists());
        let mut waits = Samples::default();
        for _ in 0..NEW {
            let (name, began) = (format!("new-{subscribed}"), Utc::now());
            team.subscribe(&name);
            let write = || repairs(lab, &team.namespace).into_iter().find(|it| it.name == name);
            waits.record(began, eventually("the write", write).ended);
            subscribed += 1;
            wait_for_subscribers(&hall, &database.string(), subscribed + of_others);
            // Any faster, and the scheduler would space the reconciles out.
            sleep(Duration::from_millis(250));
        }
        (waits, (cpu_at_rest(&controller) - cpu_before) / f64::from(NEW), lists() - lists_before)
    };
    let alone = subscribe(0);
    in_parallel(pods, |index| {
        lab.mounting_pod(&others[index % others.len()].namespace, &format!("pod-{index}"), "app");
    });
    let among_pods = subscribe(0);
    others.iter().for_each(|team| team.subscribe("app"));
    wait_for_subscribers(&hall, &database.string(), 2 * usize::from(NEW) + others.len());
    let among_counted_pods = subscribe(others.len());

    let row = |measure: &str, (waits, cpu, lists): &(Samples, f64, usize)| {
        let result = format!("median {:.0} ms, {cpu:.1} ms of CPU; {lists} lists", waits.median());
        Row::new(measure, result, json!({"samplesMs": waits, "cpuMs": cpu, "podLists": lists}))
    };
    let holds = among_pods.2 == 0 && among_pods.1 <= 1.5 * alone.1;
    vec![
        row("A new subscriber, with no pods in the cluster", &alone),
        row(&format!("The same among {pods} pods of other teams"), &among_pods)
            .against("no list; 1.5 times that CPU", holds),
        row("The same when those pods mount subscribers", &among_counted_pods)
            .against("no list", among_counted_pods.2 == 0),
    ]
}

pub fn hanging_webhook(lab: &Lab) -> Vec<Row> {
    const HANGING: usize = 40;
    let (mut database, hall) = hall_with_subscribers(lab);
    // This hall has no subscribers to hold it up, so its write shows when a change could be seen.
    let witness = database.add_hall(lab, "b", &database.string(), &json!({}));
    let mut teams = [lab.team(), lab.team()];
    // The worst case for a controller that writes in order of name.
    teams.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    let [hanging, other] = &teams;
    in_parallel(HANGING, |index| hanging.subscribe(&format!("fdb-{index}")));
    other.subscribe("fdb");
    let _controllers = ["a", "b"].map(|hall| lab.controller(hall));
    wait_for_subscribers(&hall, &database.string(), HANGING + 1);

    let mut measure = || {
        let mut waits = Samples::default();
        for _ in 0..ROUNDS {
            let earlier = [&lab.namespace, &other.namespace].map(|it| repairs(lab, it).len());
            witness.sync().wait_in_sync_with(&add_or_remove_a_spare(&mut database));
            let write = || repairs(lab, &other.namespace).into_iter().nth(earlier[1]);
            let written = eventually("the other team's write", write).ended;
            waits.record(repairs(lab, &lab.namespace)[earlier[0]].began, written);
        }
        waits
    };
    let usual = measure();
    let _webhook = hang_updates(lab, hanging, "fdb-0");
    let beside = measure();
    vec![
        usual.row("A team's wait, from a change's first write"),
        beside
            .row("The same while a webhook hangs 40 of another's")
            .against("1 s more, at worst", beside.worst() < usual.median() + 1000.0),
    ]
}

/// A hall that was connected to a removed member learns of it seconds later than the other hall.
/// That would pass for the webhook's cost, so only the newest member is ever removed.
fn add_or_remove_a_spare(database: &mut Database) -> String {
    match database {
        Database::Etcd(etcd) if etcd.members.len() > 3 => drop(etcd.remove_member(3)),
        _ => drop(database.change()),
    }
    database.string()
}

/// Sends every update of the team's ConfigMaps to an admission webhook that never answers.
fn hang_updates(lab: &Lab, team: &Team, config_map: &str) -> TcpListener {
    let listener = TcpListener::bind((lab.site.address(), 18443)).unwrap();
    let kind = Kind::Other(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    );
    lab.kubernetes.api.objects(kind, "").create(&json!({
        "metadata": {"name": team.namespace},
        "webhooks": [{
            "name": "hangs.lab.invalid",
            "clientConfig": {"url": format!("https://{}/", listener.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }],
    }));
    let trial = format!("{}/{config_map}?dryRun=All&timeout=1s", team.config_maps.path);
    eventually("the webhook to take effect", || {
        let patch = json!({"data": {"trial": "x"}});
        (lab.kubernetes.api.send(Method::PATCH, &trial, &patch).0 >= 500).then_some(())
    });
    listener
}

pub fn many_subscribers(lab: &Lab, shrink: usize) -> Vec<Row> {
    let (mut database, hall) = hall_with_subscribers(lab);
    let teams: Vec<Team> = (0..100).map(|_| lab.team()).collect();
    let mut subscribed = 0;
    // The time from a change's first write to its last, the CPU time for each change, and the memory.
    let [few, many] = [1000 / shrink, 10_000 / shrink].map(|count| {
        in_parallel(count - subscribed, |index| {
            teams[index % teams.len()].subscribe(&format!("fdb-{}", subscribed + index));
        });
        subscribed = count;
        let controller = lab.controller("a");
        wait_for_subscribers(&hall, &database.string(), count);
        let (mut spans, mut cpu) = (Samples::default(), Vec::new());
        for _ in 0..ROUNDS {
            let (cpu_before, began) = (cpu_at_rest(&controller), Utc::now());
            wait_for_subscribers(&hall, &database.change(), count);
            cpu.push(cpu_at_rest(&controller) - cpu_before);
            let (first, last) = span_of_repairs(lab, &teams, began);
            spans.record(first, last);
        }
        cpu.sort_by(f64::total_cmp);
        (count, spans.median(), cpu[ROUNDS / 2], megabytes(controller.kilobytes("VmHWM")))
    });
    let row = |(count, time, cpu, peak): (usize, f64, f64, f64)| {
        Row::new(
            &format!("{count} subscribers in 100 namespaces follow a change"),
            format!("{time:.0} ms, {cpu:.0} ms of CPU; peak {peak:.1} MB"),
            json!({"medianMs": time, "cpuMs": cpu, "peakMB": peak}),
        )
    };
    let holds = many.1 <= 12.0 * few.1 && many.2 <= 12.0 * few.2 && many.3 < 150.0;
    vec![row(few), row(many).against("12 times that time and CPU; 150 MB", holds)]
}

fn span_of_repairs(
    lab: &Lab,
    teams: &[Team],
    since: DateTime<Utc>,
) -> (DateTime<Utc>, DateTime<Utc>) {
    let all = teams.iter().flat_map(|team| repairs(lab, &team.namespace));
    let spans = all.filter(|it| it.began >= since).map(|it| (it.began, it.ended));
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap()
}
