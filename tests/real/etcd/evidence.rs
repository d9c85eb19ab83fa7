//! A list is written only on evidence that it is this cluster's.

use k8s_openapi::ByteString;
use serde_json::json;

use super::{controller, data, put, states, sync, target, wait_for_words};
use crate::{
    lab::{Csync, Etcd, Kind, Lab, etcd::Plan, eventually, eventually_eq},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_front_door_stays_through_a_change_of_members,
        another_clusters_list_on_the_same_port_is_foreign_everywhere,
        a_second_port_or_a_longer_name_changes_no_list,
        the_record_of_an_adoption_outlasts_routine_repairs,
        a_key_stays_kept_across_a_restart_and_an_upgrade,
        a_namesake_learns_nothing_of_productions_subscribers_and_overwrites_none,
    ]
}

fn nobodys_url(lab: &Lab) -> String {
    format!("http://{}:2379", lab.site.address())
}

fn a_front_door_stays_through_a_change_of_members(lab: &Lab) {
    // The member also listens on two addresses that it does not advertise, as if behind balancers.
    let (mut plan, doors) = (Plan::new(&lab.site), [nobodys_url(lab), nobodys_url(lab)]);
    let member = plan.client_url();
    plan.client[0] = format!("{member},{}", doors.join(","));
    let mut etcd = lab.found_etcd(&[plan], 1);
    etcd.members[0].plan.client[0].clone_from(&member);
    etcd.wait_until_healthy();
    let unknown = nobodys_url(lab);
    let service = json!({"list": doors[0]});
    let balancers =
        json!({"list": format!("storage \"etcd\" {{\n  address = \"{}\"\n}}\n", doors.join(","))});
    put(lab, "service", &service);
    put(lab, "balancers", &balancers);
    put(lab, "both", &json!({"list": format!("{},{member}", doors[0])}));
    put(lab, "unknown", &json!({"list": format!("{unknown},{member}")}));
    let targets = ["service", "balancers", "both", "unknown"].map(|it| target(it, "Endpoints"));
    let sync = sync(lab, "main", &json!({"endpoints": doors}), &json!({"targets": targets}));
    let _controller = controller(lab);
    sync.wait_in_sync_with(&member);
    wait_for_words(&sync, "warnings", &unknown);
    assert!(lab.copy_writes().is_empty());

    etcd.add_member();
    sync.wait_in_sync_with(&etcd.endpoints());
    assert_eq!([data(lab, "service"), data(lab, "balancers")], [service, balancers]);
    let both = data(lab, "both")["list"].to_string();
    assert!(etcd.client_urls().iter().chain(&doors[..1]).all(|url| both.contains(url)), "{both}");
}

fn another_clusters_list_on_the_same_port_is_foreign_everywhere(lab: &Lab) {
    let (mut ours, theirs, team) = (lab.etcd(1), lab.etcd(1).endpoints(), lab.team());
    put(lab, "whole", &json!({"list": theirs}));
    put(lab, "file", &json!({"list": format!("retries: 3\nendpoints:\n  - {theirs}\n")}));
    put(lab, "ours", &json!({"list": ours.endpoints()}));
    let consent = json!({"hallsync.dev/allow-from": lab.namespace});
    let secret = json!({"metadata": {"name": "app", "annotations": consent}, "stringData": {"list": theirs}});
    lab.objects(Kind::Secret).create(&secret);
    let mut subscriber = team.subscriber("app");
    subscriber["data"] = json!({"endpoints": theirs});
    let subscriber = team.config_maps.create(&subscriber);
    let mut more = lab.admitting_teams();
    let [whole, file, own] = ["whole", "file", "ours"].map(|name| target(name, "Endpoints"));
    more["targets"] = json!([whole, file, {"secret": {"name": "app", "key": "list"}}, own]);
    let sync = sync(lab, "mydb", &json!({"endpoints": ours.client_urls()}), &more);
    let _controller = controller(lab);
    let message = sync.wait_for("Foreign");
    assert!(message.contains("present or former member") && message.contains("adopt"), "{message}");

    ours.add_member();
    eventually_eq("our own list", &ours.endpoints(), || data(lab, "ours")["list"].take());
    eventually_eq("the states", &["Foreign", "Foreign", "Foreign", "InSync"], || states(&sync));
    eventually_eq("the subscriber", "Foreign", || {
        sync.status()["subscribers"]["behind"][0]["state"].take()
    });
    assert!(lab.copy_writes().iter().all(|write| write.name == "ours"));
    assert_eq!(
        lab.objects(Kind::Secret).get("app")["data"]["list"],
        json!(ByteString(theirs.clone().into()))
    );
    assert_eq!(team.config_maps.get("app"), subscriber);
    assert!(!sync.status().to_string().contains(&theirs));
}

/// It advertises its address on two ports, and a long name that nothing dials.
fn with_many_urls(lab: &Lab) -> Plan {
    let mut plan = Plan::new(&lab.site);
    plan.client[1] = format!(
        "{0},http://{1}:4001,http://{2}.etcd.localhost:2379",
        plan.client[0], plan.ip, plan.name
    );
    plan.flags.push(format!("--listen-client-urls={},http://{}:4001", plan.client[0], plan.ip));
    plan
}

fn a_second_port_or_a_longer_name_changes_no_list(lab: &Lab) {
    let mut etcd = lab.found_etcd(&[with_many_urls(lab), with_many_urls(lab)], 2);
    etcd.wait_until_healthy();
    let lists = |etcd: &Etcd| {
        let list = |entry: fn(&Plan) -> String| {
            let mut entries: Vec<_> = etcd.members.iter().map(|it| entry(it)).collect();
            entries.sort();
            entries.join(",")
        };
        json!({
            "first": list(Plan::client_url),
            "second": list(|it| format!("{}:4001", it.ip)),
            "short": list(|it| format!("http://{}.etcd:2379", it.name)),
        })
    };
    put(lab, "app", &lists(&etcd));
    let targets =
        ["first", "second", "short"].map(|key| json!({"configMap": {"name": "app", "key": key}}));
    let sync =
        sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &json!({"targets": targets}));
    let _controller = controller(lab);
    sync.wait_for("InSync");
    assert!(lab.copy_writes().is_empty());

    etcd.add(&with_many_urls(lab));
    eventually_eq("the lists", &lists(&etcd), || data(lab, "app"));
    etcd.remove_member(1);
    eventually_eq("the lists", &lists(&etcd), || data(lab, "app"));
}

fn the_record_of_an_adoption_outlasts_routine_repairs(lab: &Lab) {
    let (mut etcd, old) = (lab.etcd(1), nobodys_url(lab));
    let file = |urls: &[String]| format!("retries: 3\nendpoints:\n  - {}\n", urls.join("\n  - "));
    put(lab, "main", &json!({"list": file(std::slice::from_ref(&old))}));
    let sync = sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &json!({}));
    let _controller = controller(lab);
    let message = sync.wait_for("Foreign");
    lab.paste(&message[message.rfind("kubectl ").unwrap()..]).success();
    let first = etcd.endpoints();
    sync.wait_in_sync_with(&first);

    etcd.add_member();
    sync.wait_in_sync_with(&etcd.endpoints());
    let object = lab.objects(Kind::ConfigMap).get("main");
    assert_eq!(object["data"]["list"], file(&etcd.client_urls()));
    let annotations = &object["metadata"]["annotations"];
    assert_eq!(annotations["hallsync.dev/adopted"], json!({"list": old}).to_string());
    assert_eq!(annotations["hallsync.dev/replaced"], json!({"list": first}).to_string());
}

fn a_key_stays_kept_across_a_restart_and_an_upgrade(lab: &Lab) {
    let etcd = lab.etcd(1);
    put(lab, "main", &json!({"list": etcd.endpoints()}));
    let sync = sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &json!({}));
    let mut controller = controller(lab);
    for is_upgrade in [false, true] {
        sync.wait_in_sync_with(&etcd.endpoints());
        controller.kill();
        if is_upgrade {
            let mut rows = sync.status()["targets"].take();
            rows[0].as_object_mut().unwrap().remove("kept").unwrap();
            let status = json!({"status": {"evidence": null, "targets": rows}});
            lab.objects(Kind::Sync).patch("main/status", &status);
        }
        let ancient =
            json!({"data": {"list": format!("{},{}", nobodys_url(lab), nobodys_url(lab))}});
        lab.objects(Kind::ConfigMap).patch("main", &ancient);
        controller.restart();
        eventually_eq("the list", &etcd.endpoints(), || data(lab, "main")["list"].take());
    }
}

fn a_namesake_learns_nothing_of_productions_subscribers_and_overwrites_none(lab: &Lab) {
    let (mut production, staging, team) = (lab.etcd(1), lab.etcd(1), lab.team());
    let namespace = lab.another_namespace();
    let mut spec = lab.admitting_teams();
    (spec["database"], spec["hall"], spec["interval"]) = ("mydb".into(), "a".into(), "1s".into());
    spec["source"] = json!({"etcd": {"endpoints": staging.client_urls()}});
    // It is the older one, and so would win a tie.
    let namesake = Csync::create(&lab.kubernetes.api, &namespace, "mydb", &spec);
    let other = lab.start_controller(lab.hallsync(&["controller", "-n", &namespace]));
    team.subscribe("orders");
    let _sync =
        sync(lab, "mydb", &json!({"endpoints": production.client_urls()}), &lab.admitting_teams());
    let _controller = controller(lab);
    let held = || team.config_maps.get("orders")["data"]["endpoints"].take();
    eventually_eq("the subscriber", &production.endpoints(), held);
    namesake.wait_in_sync_with(&staging.endpoints());
    other.wait_for_probes(3);
    assert_eq!(namesake.status()["subscribers"]["total"], 0);
    assert!(!namesake.status().to_string().contains(&team.namespace));
    assert!(lab.kubernetes.api.objects(Kind::Event, &team.namespace).list().is_empty());

    let both = format!("{},{namespace}", lab.namespace);
    team.config_maps.annotate("orders", "hallsync.dev/allow-from", both);
    let state =
        || namesake.status()["subscribers"]["behind"][0]["state"].as_str().map(String::from);
    assert!(["Foreign", "Refused"].contains(&&*eventually("its verdict", state)));
    assert_eq!(held(), production.endpoints());
    production.add_member();
    eventually_eq("the subscriber", &production.endpoints(), held);
}
