//! Reading what `fdbcli` prints.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use serde::Deserialize;

use super::keys::Keys;
use crate::{source::observation::Observation, support::text::printable};

const MAX_CLIENT_ADDRESSES: usize = 10;

/// Finds both keys among whatever else was printed. An ID that is not mentioned is not "not found".
pub fn keys(stdout: &str) -> Result<Keys, String> {
    let line = |key: &str| {
        stdout
            .lines()
            .find_map(|line| line.strip_prefix("`\\xff/")?.strip_prefix(key)?.strip_prefix('\''))
    };
    let value = |rest: &str| unescape(rest.strip_prefix(" is `")?.strip_suffix('\'')?);
    let coordinators =
        line("coordinators").and_then(value).and_then(|bytes| String::from_utf8(bytes).ok());
    let cluster_id = line("clusterIdKey")
        .and_then(|rest| if rest == ": not found" { Some(None) } else { value(rest).map(Some) });
    match (coordinators, cluster_id) {
        (Some(coordinators), Some(cluster_id)) => Ok(Keys { coordinators, cluster_id }),
        _ => Err(format!("fdbcli printed no answer; it ended with: {}", last_line(stdout))),
    }
}

/// fdbcli writes `\\` for a backslash and `\xHH` for any byte that is not printable.
fn unescape(text: &str) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    loop {
        let (byte, after) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', after @ ..] => (b'\\', after),
            [b'\\', b'x', high, low, after @ ..] => {
                (u8::from_str_radix(str::from_utf8(&[*high, *low]).ok()?, 16).ok()?, after)
            }
            [b'\\', ..] => return None,
            [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

pub fn failure(status: ExitStatus, stderr: &str, deadline: Duration) -> String {
    let error = stderr.lines().find(|line| line.starts_with("ERROR")).unwrap_or(stderr);
    match (status.signal(), status.code()) {
        (Some(signal), _) => format!("fdbcli crashed with signal {signal}: {}", last_line(error)),
        _ if stderr.contains("Specified timeout reached") => {
            format!("timed out after {deadline:?}")
        }
        (_, code) => {
            format!("fdbcli exited with {}: {}", code.unwrap_or_default(), last_line(error))
        }
    }
}

fn last_line(text: &str) -> String {
    printable(text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no output").trim(), 200)
}

/// The few parts of `status json` that hallsync reads. It is a diagnosis, never an answer.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    client: ClientStatus,
    cluster: ClusterStatus,
    #[serde(skip)]
    pub incompatible: bool,
    #[serde(skip)]
    pub tls_failure: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClientStatus {
    coordinators: Coordinators,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Coordinators {
    coordinators: Vec<Coordinator>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Coordinator {
    reachable: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClusterStatus {
    /// Absent when the cluster controller did not answer.
    messages: Option<Vec<Message>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Message {
    issues: Vec<Issue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Issue {
    name: String,
    count: usize,
    addresses: Vec<String>,
}

impl Status {
    pub fn parse(stdout: &str, stderr: &str, trace_log: &str) -> Result<Self, String> {
        let start = if stdout.starts_with('{') { Some(0) } else { stdout.find("\n{") };
        let (warnings, json) = stdout.split_at(start.ok_or("fdbcli printed no status")?);
        let status = Self::deserialize(&mut serde_json::Deserializer::from_str(json));
        let status = status.map_err(|error| format!("fdbcli's status is unreadable: {error}"))?;
        Ok(Self {
            incompatible: [warnings, stderr].iter().any(|text| text.contains("incompatible")),
            tls_failure: tls_failure(trace_log),
            ..status
        })
    }

    pub fn coordinators(&self) -> usize {
        self.client.coordinators.coordinators.len()
    }

    pub fn reachable_coordinators(&self) -> usize {
        self.client
            .coordinators
            .coordinators
            .iter()
            .filter(|coordinator| coordinator.reachable)
            .count()
    }

    pub fn stale_clients(self) -> Option<Observation> {
        let mut issues = self.cluster.messages?.into_iter().flat_map(|message| message.issues);
        let Issue { count, mut addresses, .. } = issues
            .find(|issue| issue.name == "incorrect_cluster_file_contents")
            .unwrap_or_default();
        addresses.sort();
        addresses.truncate(MAX_CLIENT_ADDRESSES);
        Some(Observation::StaleClients { count, addresses })
    }
}

fn tls_failure(trace_log: &str) -> Option<String> {
    let find =
        |event| trace_log.lines().find(|line| line.contains(event)).map(|line| (event, line));
    let (event, line) = find("TLSPolicyFailure").or_else(|| find("N2_ConnectHandshakeError"))?;
    let field = |name: &str| line.split_once(&format!(" {name}=\""))?.1.split('"').next();
    let detail = ["VerifyError", "Reason", "ErrorMsg"].into_iter().find_map(field);
    Some(detail.unwrap_or(event).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recording(name: &str) -> serde_json::Value {
        let all: Vec<serde_json::Value> =
            serde_json::from_str(include_str!("../../../tests/data/fdbcli-7.3.79.json")).unwrap();
        all.into_iter().find(|case| case["name"] == name).unwrap()
    }

    fn stdout(name: &str) -> String {
        recording(name)["stdout"].as_str().unwrap().to_owned()
    }

    #[test]
    fn the_string_and_the_cluster_id_are_read_past_a_warning() {
        let printed = format!("WARNING: something `odd'\n{}", stdout("current"));
        let answer = keys(&printed).unwrap().into_answer().unwrap();
        assert_eq!(*answer.string.text, *recording("current")["cluster_file"].as_str().unwrap());
        assert_eq!(answer.identity, "588b0ac2d2480039bdaf53697d0385a9");
    }

    #[test]
    fn a_database_without_an_id_is_known_by_its_description() {
        let printed =
            "`\\xff/coordinators' is `db:x@127.0.0.1:1'\n`\\xff/clusterIdKey': not found\n";
        assert_eq!(keys(printed).unwrap().into_answer().unwrap().identity, "db");
    }

    #[test]
    fn an_echo_or_half_an_answer_is_no_answer() {
        assert!(keys(&stdout("all-gone-echo")).is_err());
        assert!(
            keys(stdout("current").split(">>> get \\xff/clusterIdKey").next().unwrap()).is_err()
        );
    }

    #[test]
    fn quotes_and_backslashes_in_a_value_survive() {
        assert_eq!(unescape(r"a'\\x00\x00`").unwrap(), b"a'\\x00\0`");
        assert_eq!(unescape(r"\x0"), None);
    }

    #[test]
    fn status_counts_reachable_coordinators_and_names_stale_clients() {
        let status = Status::parse(&stdout("no-quorum-status"), "", "").unwrap();
        assert_eq!((status.reachable_coordinators(), status.coordinators()), (1, 3));
        assert_eq!(status.stale_clients(), None);

        let json = include_str!("../../../tests/data/status-with-stale-client.json");
        let expected =
            Observation::StaleClients { count: 1, addresses: vec!["127.0.0.1:58158".into()] };
        assert_eq!(Status::parse(json, "", "").unwrap().stale_clients(), Some(expected));
    }
}
