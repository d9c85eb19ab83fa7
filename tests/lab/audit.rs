//! The API server's own record of requests: a witness that owes hallsync nothing.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use chrono::{DateTime, Utc};
use serde_json::{Value as Json, json};

/// Everything but the lab's own requests and the API server's, with the bodies of writes.
pub fn policy() -> Json {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["lab", "system:apiserver"]},
            {"level": "Request", "verbs": ["create", "update", "patch", "delete"]},
            {"level": "Metadata"},
        ],
    })
}

#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// The plural, with its subresource: `foundationdbclusters/status`.
    pub resource: String,
    pub name: String,
    pub code: u64,
    pub body: Json,
    pub began: DateTime<Utc>,
    pub ended: DateTime<Utc>,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch")
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it only gives up the ownership of fields, and changes no value.
    pub fn is_release(&self) -> bool {
        let is_of_metadata = |operation: &Json| {
            let path = operation["path"].as_str().unwrap_or_default();
            path.starts_with("/metadata/managedFields/") || path == "/metadata/resourceVersion"
        };
        self.body.as_array().is_some_and(|operations| operations.iter().all(is_of_metadata))
    }

    pub fn is_to_a_copy(&self) -> bool {
        !self.is_release()
            && (matches!(&*self.resource, "configmaps" | "secrets")
                || self.resource.starts_with("foundationdbclusters"))
    }
}

pub struct AuditLog {
    file: BufReader<File>,
    partial_line: String,
    by_namespace: HashMap<String, Vec<Request>>,
}

impl AuditLog {
    pub fn open(path: &Path) -> Self {
        let file = BufReader::new(File::open(path).unwrap());
        Self { file, partial_line: String::new(), by_namespace: HashMap::new() }
    }

    pub fn requests(&mut self, namespace: &str) -> Vec<Request> {
        while self.file.read_line(&mut self.partial_line).unwrap() > 0
            && self.partial_line.ends_with('\n')
        {
            // Killing the API server can cut a line short.
            if let Ok(event) = serde_json::from_str(&std::mem::take(&mut self.partial_line)) {
                self.record(event);
            }
        }
        self.by_namespace.get(namespace).cloned().unwrap_or_default()
    }

    fn record(&mut self, mut event: Json) {
        // A watch is logged when it starts, and again when it ends.
        if event["verb"] == "watch" && event["stage"] != "ResponseStarted" {
            return;
        }
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        let (body, object) = (event["requestObject"].take(), &event["objectRef"]);
        let resource = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
        self.by_namespace.entry(text(&object["namespace"])).or_default().push(Request {
            user: text(&event["user"]["username"]),
            verb: text(&event["verb"]),
            resource: resource.trim_end_matches('/').to_owned(),
            name: text(&object["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
            body,
            began: text(&event["requestReceivedTimestamp"]).parse().unwrap(),
            ended: text(&event["stageTimestamp"]).parse().unwrap(),
        });
    }
}
