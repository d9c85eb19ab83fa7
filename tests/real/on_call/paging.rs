//! The grouping and inhibition, on a real Alertmanager.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    path::Path,
    time::Duration,
};

use http::Method;
use serde_json::{Value as Json, json};

use super::text;
use crate::{
    lab::{Api, Lab, REPOSITORY, eventually, foundationdb::HALLS, stays, tool},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![one_outage_pages_once_and_hides_no_other_database]
}

/// The next notification that has come in: its database, and the names of its alerts.
fn page(pager: &TcpListener) -> Option<String> {
    let mut request = BufReader::new(pager.accept().ok()?.0);
    let head = request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
    let body: Json = serde_json::from_reader(request.by_ref().take(length.unwrap())).unwrap();
    request.get_mut().write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
    let names =
        body["alerts"].as_array().unwrap().iter().map(|it| text(&it["labels"]["alertname"]));
    Some(format!(
        "{}: {}",
        text(&body["groupLabels"]["database"]),
        names.collect::<Vec<_>>().join(" ")
    ))
}

fn one_outage_pages_once_and_hides_no_other_database(lab: &Lab) {
    let pager = TcpListener::bind((lab.site.address(), 0)).unwrap();
    pager.set_nonblocking(true).unwrap();
    let shipped = Path::new(REPOSITORY).join("deploy/monitoring/alertmanager.yaml");
    let mut config: Json = serde_saphyr::from_str(&fs::read_to_string(shipped).unwrap()).unwrap();
    config["route"]["routes"][0]["group_wait"] = "5s".into();
    config["receivers"][0]["webhook_configs"] =
        json!([{"url": format!("http://{}", pager.local_addr().unwrap())}]);

    let address = SocketAddr::from((lab.site.address(), 19093));
    let mut command = lab.site.command(tool("alertmanager"));
    command.arg("--config.file").arg(lab.site.file("alertmanager.yaml", config.to_string()));
    command.arg("--storage.path").arg(lab.site.directory("alertmanager"));
    command.args([&format!("--web.listen-address={address}"), "--cluster.listen-address="]);
    let _alertmanager = lab.site.spawn("alertmanager", command);

    let alert = |database: &str, name: &str, hall: &str| json!({"labels": {"alertname": format!("Hallsync{name}"), "database": database, "hall": hall}});
    let of_halls = HALLS
        .map(|hall| ["CannotVerify", "StalePods", "Held"].map(|name| alert("mydb", name, hall)));
    let others = [alert("mydb", "GenerationMismatch", ""), alert("other", "StalePods", "a")];
    let mut namesake = alert("mydb", "StaleClients", "");
    namesake["labels"]["cluster_id"] = "staging".into();
    let alerts = json!([of_halls.concat(), others.into(), vec![namesake]].concat());
    let api = Api::plain(&format!("http://{address}"));
    eventually("Alertmanager", || {
        (api.send(Method::POST, "/api/v2/alerts", &alerts).0 == 200).then_some(())
    });

    let mut sent = [(); 3].map(|()| eventually("a page", || page(&pager)));
    sent.sort();
    let outage = format!("mydb: {}", ["HallsyncCannotVerify"; 3].join(" "));
    assert_eq!(sent, [&outage, "mydb: HallsyncStaleClients", "other: HallsyncStalePods"]);
    stays(Duration::from_secs(3), "the silence", || page(&pager).is_none());
}
