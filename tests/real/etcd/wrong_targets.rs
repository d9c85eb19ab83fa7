//! A target that was listed by mistake loses nothing, and a repair can be undone.

use serde_json::json;

use super::{controller, data, put, states, sync, target, wait_for_words};
use crate::{
    lab::{Csync, Kind, Lab, eventually_eq},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        another_services_address_is_foreign_and_a_list_with_a_member_is_not,
        adopt_takes_neither_a_whole_file_nor_a_config_maps_other_keys,
        the_older_of_two_databases_keeps_a_key_that_both_list,
        the_older_keeps_it_where_neither_controller_sees_the_other,
        a_repair_keeps_what_it_replaced_except_in_a_secret,
    ]
}

const REPLACED: &str = "hallsync.dev/replaced";

fn another_services_address_is_foreign_and_a_list_with_a_member_is_not(lab: &Lab) {
    let etcd = lab.etcd(2);
    let dead = format!("{},http://{}:2379", etcd.members[0].client_url(), lab.site.address());
    let values = [
        ("api", "https://api.example.com:443"),
        ("cache", "cache.example.com:6379"),
        ("ours", &dead),
    ];
    values.iter().for_each(|(name, value)| put(lab, name, &json!({"list": value})));
    let targets = values.map(|(name, _)| target(name, "Endpoints"));
    let source = json!({"endpoints": etcd.client_urls()});
    let sync = sync(lab, "main", &source, &json!({"targets": targets}));
    let controller = controller(lab);

    eventually_eq("the states", &["Foreign", "Foreign", "InSync"], || states(&sync));
    controller.wait_for_probes(2);
    let held = values.map(|(name, _)| data(lab, name)["list"].clone());
    assert_eq!(held, [values[0].1, values[1].1, &etcd.endpoints()]);
    let events = json!(lab.objects(Kind::Event).list());
    let all_it_says = format!("{}{}{events}", controller.log(), sync.status());
    assert!(!all_it_says.contains("example.com"), "{all_it_says}");
}

fn adopt_takes_neither_a_whole_file_nor_a_config_maps_other_keys(lab: &Lab) {
    let etcd = lab.etcd(1);
    let settings = json!({"log-level": "debug", "8e9e05c52164694d": lab.site.address()});
    let file = json!({"list": "listen: 8080\npassword: hunter2\n"});
    put(lab, "settings", &settings);
    put(lab, "file", &file);
    put(lab, "line", &json!({"list": "to be filled in\n"}));
    let targets = [("settings", "MemberMap"), ("file", "Endpoints"), ("line", "Endpoints")];
    let targets = targets.map(|(name, format)| {
        let mut target = target(name, format);
        target["adopt"] = true.into();
        target
    });
    let source = json!({"endpoints": etcd.client_urls()});
    let sync = sync(lab, "main", &source, &json!({"targets": targets}));
    let controller = controller(lab);

    eventually_eq("the states", &["Foreign", "Foreign", "InSync"], || states(&sync));
    controller.wait_for_probes(2);
    assert_eq!([data(lab, "settings"), data(lab, "file")], [settings, file]);
    assert_eq!(data(lab, "line")["list"], etcd.endpoints());
    assert!(!format!("{}{}", controller.log(), sync.status()).contains("hunter2"));
}

fn the_older_of_two_databases_keeps_a_key_that_both_list(lab: &Lab) {
    let [first, second] = [(); 2].map(|()| lab.etcd(1));
    let shared = json!({"targets": [target("shared", "Endpoints")]});
    let older = sync(lab, "orders", &json!({"endpoints": first.client_urls()}), &shared);
    let controller = controller(lab);
    older.wait_in_sync_with(&first.endpoints());

    let younger = sync(lab, "billing", &json!({"endpoints": second.client_urls()}), &shared);
    assert!(younger.wait_for("Blocked").contains("/orders"));
    wait_for_words(&older, "warnings", "/billing");
    controller.wait_for_probes(4);
    assert_eq!(data(lab, "shared")["list"], first.endpoints());
    assert_eq!(lab.copy_writes().len(), 1);

    // The value is still the older database's, so a person must say that it may go.
    lab.objects(Kind::Sync).delete("orders");
    let message = younger.wait_for("Foreign");
    lab.paste(&message[message.rfind("kubectl ").unwrap()..]).success();
    younger.wait_in_sync_with(&second.endpoints());
}

fn the_older_keeps_it_where_neither_controller_sees_the_other(lab: &Lab) {
    let [first, second] = [(); 2].map(|()| lab.etcd(1));
    let theirs = lab.another_namespace();
    put(lab, "shared", &json!({}));
    lab.objects(Kind::ConfigMap).annotate("shared", "hallsync.dev/allow-from", theirs.as_str());
    let targets =
        json!([{"configMap": {"namespace": lab.namespace, "name": "shared", "key": "list"}}]);
    let source = json!({"endpoints": first.client_urls()});
    let older = sync(lab, "orders", &source, &json!({"targets": targets}));
    let _controller = controller(lab);
    older.wait_in_sync_with(&first.endpoints());

    let spec = json!({
        "database": "billing", "hall": "a", "interval": "1s", "targets": targets,
        "source": {"etcd": {"endpoints": second.client_urls()}},
    });
    let younger = Csync::create(&lab.kubernetes.api, &theirs, "billing", &spec);
    let other = lab.start_controller(lab.hallsync(&["controller", "-n", &theirs]));
    assert!(younger.wait_for("Blocked").contains("/orders"));
    other.wait_for_probes(3);
    assert_eq!(data(lab, "shared")["list"], first.endpoints());
    assert_eq!(lab.copy_writes().len(), 1);
}

fn a_repair_keeps_what_it_replaced_except_in_a_secret(lab: &Lab) {
    let etcd = lab.etcd(2);
    let old = etcd.members[0].client_url();
    put(lab, "main", &json!({"list": old}));
    let secrets = lab.objects(Kind::Secret);
    let consent = json!({"hallsync.dev/allow-from": lab.namespace});
    secrets.create(
        &json!({"metadata": {"name": "app", "annotations": consent}, "stringData": {"list": old}}),
    );
    let targets = json!([target("main", "Endpoints"), {"secret": {"name": "app", "key": "list"}}]);
    let source = json!({"endpoints": etcd.client_urls()});
    let sync = sync(lab, "main", &source, &json!({"targets": targets}));
    let _controller = controller(lab);
    sync.wait_in_sync_with(&etcd.endpoints());

    let kept = &lab.objects(Kind::ConfigMap).get("main")["metadata"]["annotations"][REPLACED];
    assert_eq!(*kept, json!({"list": old}).to_string());
    let mut annotations = secrets.get("app")["metadata"]["annotations"].take();
    let repairs = annotations.as_object_mut().unwrap().remove("hallsync.dev/repairs").unwrap();
    assert!(!repairs.to_string().contains("127."), "{repairs}");
    assert_eq!(annotations, consent);
}
