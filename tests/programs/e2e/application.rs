//! `deploy/examples/application.yaml`: how long a change takes to reach the files in its pod.

use std::{thread::sleep, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::json;

use crate::{
    chart::Chart,
    etcd::Etcd,
    lab::{Kind, eventually, eventually_eq},
    namespace::{Namespace, is_ready},
};

pub fn files_follow_each_change(namespace: &Namespace) {
    let mut etcd = Etcd::found(namespace);
    let monitor = json!({"serviceAccounts": [{"name": "shop"}]});
    Chart::current(namespace).install(&json!({"refreshMounts": true, "monitor": monitor}));
    let copy = json!({"name": "shop-fdb", "key": "cluster-file"});
    let sync = etcd.sync(&json!({
        "targets": [{"configMap": copy, "format": "InitialCluster"}],
        "pods": [{"selector": {"matchLabels": {"app": "shop"}}}],
    }));
    sync.wait_for("InSync");
    let shop = Shop::start(namespace);
    shop.wait_for(&etcd.initial_cluster());

    let (mut to_mount, mut to_copy) = (Vec::new(), Vec::new());
    for _ in 0..namespace.options.changes {
        // So that a change meets an idle pod, at no fixed point of anyone's polling.
        sleep(Duration::from_millis(fastrand::u64(1000..2000)));
        etcd.change();
        let Written { mount, copy } = shop.wait_for(&etcd.initial_cluster());
        let changed = etcd.changed_at();
        to_mount.push((mount - changed).as_seconds_f64());
        to_copy.push((copy - changed).as_seconds_f64());
    }
    eventually_eq("the pods in sync", &1, || sync.status()["pods"]["inSync"].take());

    println!("\n  From etcd's applying a change, over {} changes:", to_mount.len());
    println!("    to the mounted file:  {}", summary(to_mount));
    println!("    to the writable copy: {}", summary(to_copy));
}

/// The example's pod.
struct Shop<'a> {
    namespace: &'a Namespace,
    pod: String,
}

/// By the node's clock, so that the test's own polling adds nothing.
struct Written {
    mount: DateTime<Utc>,
    copy: DateTime<Utc>,
}

impl<'a> Shop<'a> {
    fn start(namespace: &'a Namespace) -> Self {
        namespace.apply(&namespace.example("application.yaml"));
        let pod = eventually("the application to be ready", || {
            namespace.pods_labelled("app", "shop").into_iter().find(is_ready)
        });
        Self { namespace, pod: pod["metadata"]["name"].as_str().unwrap().to_owned() }
    }

    /// Waits until the monitor reports `list`, and then checks that both files hold it.
    fn wait_for(&self, list: &str) -> Written {
        eventually_eq("the monitor's report", list, || {
            let mut pod = self.namespace.objects(Kind::Pod).get(&self.pod);
            pod["metadata"]["annotations"]["hallsync.dev/connection-string"].take()
        });
        // The kubelet makes the link ..data last, and the monitor renames the copy into place.
        let script = r#"set -e
            echo "$(cat /var/fdb-seed/cluster-file)"; stat --format=%.9Y /var/fdb-seed/..data
            echo "$(cat /var/fdb/fdb.cluster)"; stat --format=%.9Z /var/fdb/fdb.cluster"#;
        let exec = ["exec", &self.pod, "--container=hallsync-monitor", "--", "sh", "-c", script];
        let output = self.namespace.kubectl(&exec);
        let [mounted, mount, copied, copy] = output.lines().collect::<Vec<_>>()[..] else {
            panic!("the pod's files are not one line each:\n{output}")
        };
        assert_eq!([mounted, copied], [list; 2]);
        let time = |text| DateTime::parse_from_str(text, "%s%.9f").unwrap().to_utc();
        Written { mount: time(mount), copy: time(copy) }
    }
}

fn summary(mut seconds: Vec<f64>) -> String {
    seconds.sort_by(f64::total_cmp);
    let last = seconds.len() - 1;
    let median = seconds[last / 2].midpoint(seconds[last.div_ceil(2)]);
    format!("median {median:.2} s, worst {:.2} s", seconds[last])
}
