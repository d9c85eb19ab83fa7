//! Lists as applications write them.

use serde_json::{Value as Json, json};

use super::{controller, data, put, sync};
use crate::{
    lab::{Etcd, Lab, eventually_eq, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_list_grows_and_shrinks_to_one_and_back_in_every_spelling,
        check_finds_a_list_in_a_file_and_mends_it_without_quoting_the_file,
        a_comment_on_each_line_stays,
        one_address_in_xml_waits_for_a_separator,
    ]
}

fn spellings(etcd: &Etcd) -> Json {
    let urls = etcd.client_urls();
    json!({
        "bare": urls.join(",").replace("http://", ""),
        "spaces": urls.join(" "),
        "quoted": format!("\"{}\"", urls.join(";")),
        "array": format!("[\"{}\"]", urls.join("\", \"")),
        "twice": format!("reads: [{0}]\nlocks: [{0}]\n", urls.join(", ")),
        "prefixed": format!("[\n  \"etcd:{}\"\n]", urls.join("\",\n  \"etcd:")),
        "file": format!("password: \"hunter2é\"\nendpoints:\n  - {}\nretries: 3\n", urls.join("\n  - ")),
    })
}

fn targets(data: &Json) -> Json {
    let keys = data.as_object().unwrap().keys();
    json!({"targets": keys.map(|key| json!({"configMap": {"name": "app", "key": key}})).collect::<Json>()})
}

fn a_list_grows_and_shrinks_to_one_and_back_in_every_spelling(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    put(lab, "app", &spellings(&etcd));
    let sync =
        sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &targets(&spellings(&etcd)));
    let _controller = controller(lab);
    sync.wait_in_sync_with(&etcd.endpoints());
    assert!(lab.copy_writes().is_empty());

    etcd.remove_member(1);
    eventually_eq("the lists", &spellings(&etcd), || data(lab, "app"));
    for _ in 0..2 {
        etcd.add_member();
        eventually_eq("the lists", &spellings(&etcd), || data(lab, "app"));
    }
    sync.wait_in_sync_with(&etcd.endpoints());
}

fn check_finds_a_list_in_a_file_and_mends_it_without_quoting_the_file(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    put(lab, "app", &spellings(&etcd));
    let seed = etcd.members[0].client_url();
    put(lab, "member", &json!({"etcd.yaml": format!("name: a\nadvertise-client-urls: {seed}\n")}));
    let check = || {
        run(&mut lab.hallsync(&[
            "check",
            "-n",
            &lab.namespace,
            "--etcd-endpoints",
            &seed,
            "-o",
            "json",
        ]))
    };
    check().success();

    etcd.add_member();
    let report = check().exited_with(1);
    assert!(!report.stdout.contains("hunter2"), "{}", report.stdout);
    lab.paste(report.json()["databases"][0]["halls"][0]["commands"][0].as_str().unwrap()).success();
    assert_eq!(data(lab, "app"), spellings(&etcd));
    check().success();
}

fn one_address_in_xml_waits_for_a_separator(lab: &Lab) {
    let etcd = lab.etcd(2);
    let before = json!({"xml": format!("<url>{}</url>", etcd.members[0].client_url())});
    put(lab, "app", &before);
    let mut more = targets(&before);
    let sync = sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &more);
    let _controller = controller(lab);
    assert!(sync.wait_for("Blocked").contains("`separator`"));
    assert_eq!(data(lab, "app"), before);

    more["targets"][0]["separator"] = "</url><url>".into();
    sync.change_spec(&more);
    eventually_eq(
        "the list",
        &format!("<url>{}</url>", etcd.client_urls().join("</url><url>")),
        || data(lab, "app")["xml"].take(),
    );
}

fn a_comment_on_each_line_stays(lab: &Lab) {
    let mut etcd = lab.etcd(2);
    let file = |etcd: &Etcd| {
        let lines =
            etcd.members.iter().map(|it| format!("  - \"{}\"   # a member\n", it.client_url()));
        json!({"list": format!("host:\n{}timeout: 30\n", lines.collect::<String>())})
    };
    put(lab, "main", &file(&etcd));
    let sync = sync(lab, "main", &json!({"endpoints": etcd.client_urls()}), &json!({}));
    let _controller = controller(lab);
    sync.wait_in_sync_with(&etcd.endpoints());
    etcd.add_member();
    eventually_eq("the file", &file(&etcd), || data(lab, "main"));
    etcd.remove_member(1);
    eventually_eq("the file", &file(&etcd), || data(lab, "main"));
}
