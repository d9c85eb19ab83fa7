//! It starts wherever kubectl does.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    sync::mpsc,
    thread,
};

use serde_json::json;

use super::{assert_shows, read_json};
use crate::{
    lab::{Lab, run},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    tests![a_proxy_is_used_unless_the_server_is_exempt, a_missing_file_in_kubeconfig_is_skipped]
}

/// Tunnels every CONNECT to `server`, whatever it names, and tells what it named.
fn tunnel(lab: &Lab, server: SocketAddr) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind((lab.site.address(), 13128)).unwrap();
    let (url, (tell, told)) =
        (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            tell.send(head[0].clone()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let upstream = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, told)
}

#[track_caller]
fn assert_connects(command: &mut Command) {
    assert_shows(&run(command).exited_with(3).stderr, &["found no ConnectionSync"]);
}

fn a_proxy_is_used_unless_the_server_is_exempt(lab: &Lab) {
    let server: SocketAddr = lab.kubernetes.url.trim_start_matches("https://").parse().unwrap();
    let (proxy, requests) = tunnel(lab, server);
    let status = || lab.hallsync(&["status", "-n", &lab.namespace]);

    let exempt = format!("example.com, {},", server.ip());
    assert_connects(status().envs([("HTTPS_PROXY", &proxy), ("NO_PROXY", &exempt)]));
    assert!(requests.try_recv().is_err());

    // Loopback is always exempt, so the server gets a name that only the tunnel can follow.
    let mut kubeconfig = read_json(&lab.kubernetes.kubeconfig);
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    cluster["server"] = "https://api.localhost:6443".into();
    cluster["tls-server-name"] = json!(server.ip());
    let kubeconfig = lab.site.file("kubeconfig", kubeconfig.to_string());
    assert_connects(status().env("KUBECONFIG", kubeconfig).env("HTTPS_PROXY", &proxy));
    assert_eq!(requests.try_recv().unwrap(), "CONNECT api.localhost:6443 HTTP/1.1");
}

fn a_missing_file_in_kubeconfig_is_skipped(lab: &Lab) {
    let (absent, present) = (lab.site.fresh_path("absent"), &lab.kubernetes.kubeconfig);
    for list in [[&absent, present], [present, &absent]] {
        let list = std::env::join_paths(list).unwrap();
        assert_connects(lab.hallsync(&["status", "-n", &lab.namespace]).env("KUBECONFIG", list));
    }
}
