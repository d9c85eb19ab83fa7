//! The commands that status messages suggest. Every word from outside is quoted for the shell.

use serde_json::json;

use crate::{
    api::{ConnectionSyncStatus, Selector, annotation, name_of},
    model::{Kind, Place, Snapshot},
    support::text::{printable, shell_word},
};

const MAX_ENDPOINTS: usize = 5;

fn kubectl(namespace: &str, words: &[&str]) -> String {
    let words = ["kubectl", "-n", namespace].into_iter().chain(words.iter().copied());
    words.map(shell_word).collect::<Vec<_>>().join(" ")
}

pub fn get(place: &Place) -> String {
    kubectl(&place.namespace, &["get", place.kind.kubectl_name(), &place.name])
}

pub fn list_writers(place: &Place) -> String {
    let columns = r#"{range .metadata.managedFields[*]}{.time} {.manager}{"\n"}{end}"#;
    format!("{} --show-managed-fields -o jsonpath={}", get(place), shell_word(columns))
}

pub fn list_roles(namespace: &str) -> String {
    kubectl(namespace, &["get", "rolebindings", "-o", "wide"])
}

/// `pod` is namespace/name.
pub fn describe_pod(pod: &str) -> String {
    let (namespace, name) = pod.split_once('/').unwrap_or_default();
    kubectl(namespace, &["describe", "pod", name])
}

/// The commands that concern one hall's own objects.
pub struct Commands<'a>(pub &'a Snapshot);

impl Commands<'_> {
    fn at_home(&self, words: &[&str]) -> String {
        kubectl(self.0.namespace(), words)
    }

    fn on_sync(&self, verb: &str, arguments: &[&str]) -> String {
        self.at_home(&[&[verb, "csync", name_of(&self.0.sync)], arguments].concat())
    }

    fn cluster(&self) -> &str {
        self.0.sync.spec.source.cluster().unwrap_or_default()
    }

    pub fn edit(&self) -> String {
        self.on_sync("edit", &[])
    }

    pub fn check_now(&self) -> String {
        let annotate = self.on_sync("annotate", &["--overwrite"]);
        format!("{annotate} {}=\"$(date +%s)\"", annotation::CHECK_NOW)
    }

    pub fn resume(&self) -> String {
        format!("hallsync resume {}", shell_word(&self.0.sync.spec.database))
    }

    pub fn accept(&self, identity: &str) -> String {
        let words = [&self.0.sync.spec.database, "-n", self.0.namespace(), "--identity", identity];
        format!("hallsync accept {}", words.map(shell_word).join(" "))
    }

    pub fn recover(&self) -> String {
        format!("hallsync recover {}", shell_word(&self.0.sync.spec.database))
    }

    pub fn set_spec(&self, field: &str, value: &str) -> String {
        let patch = json!({"spec": {field: value}});
        self.on_sync("patch", &["--type", "merge", "-p", &patch.to_string()])
    }

    /// The patch fails if `spec.targets` has changed meanwhile, so it cannot adopt the wrong
    /// target.
    pub fn adopt(&self, index: usize, place: &Place) -> String {
        let field = if place.kind == Kind::Secret { "secret" } else { "configMap" };
        let target = json!(self.0.sync.spec.targets.get(index));
        let patch = json!([
            {"op": "test", "path": format!("/spec/targets/{index}/{field}"), "value": target[field]},
            {"op": "add", "path": format!("/spec/targets/{index}/adopt"), "value": true},
        ]);
        self.on_sync("patch", &["--type", "json", "-p", &patch.to_string()])
    }

    /// Without `--overwrite`, so that it cannot withdraw the consent given to another namespace.
    pub fn consent(&self, place: &Place) -> String {
        let consent = format!("{}={}", annotation::ALLOW_FROM, self.0.namespace());
        kubectl(&place.namespace, &["annotate", place.kind.kubectl_name(), &place.name, &consent])
    }

    pub fn patch_cluster(&self, patch: &str) -> String {
        self.at_home(&["patch", "fdb", self.cluster(), "--type", "merge", "-p", patch])
    }

    pub fn describe_cluster(&self) -> String {
        self.at_home(&["describe", "fdb", self.cluster()])
    }

    pub fn list_clusters(&self) -> String {
        self.at_home(&["get", "fdb"])
    }

    pub fn list_pods(&self, selector: &Selector) -> String {
        let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let labels = printable(&labels.collect::<Vec<_>>().join(","), 400);
        self.at_home(&["get", "pods", "-o", "wide", "-l", &labels])
    }

    pub fn etcdctl(&self, status: &ConnectionSyncStatus, command: &str) -> String {
        let seeds = self.0.sync.spec.source.seeds().join(",");
        let endpoints = status.connection_string.as_deref().unwrap_or(&seeds);
        let endpoints = endpoints.split(',').take(MAX_ENDPOINTS).collect::<Vec<_>>().join(",");
        let endpoints = printable(&endpoints, 1600);
        let has_secret = self.0.sync.spec.source.secret_name().is_some();
        // The files are the Secret's keys, saved under their usual names.
        let tls =
            match (has_secret && !endpoints.contains("http://"), status.certificate_expires_at) {
                (true, Some(_)) => " --cacert=ca.crt --cert=tls.crt --key=tls.key",
                (true, None) => " --cacert=ca.crt",
                (false, _) => "",
            };
        format!("etcdctl --endpoints={}{tls} {command} -w table", shell_word(&endpoints))
    }
}
