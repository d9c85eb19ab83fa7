//! Reading what `fdbcli` prints.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use serde::Deserialize;

use super::keys::Keys;
use crate::{
    source::{certificates::TlsFault, observation::Observation},
    support::text::printable,
};

const MAX_CLIENT_ADDRESSES: usize = 10;

/// Finds both keys among whatever else fdbcli printed. The cluster ID counts as absent only if
/// fdbcli says "not found": output that does not mention it is an error.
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

/// The few parts of `status json` that hallsync reads. They explain a failure; a connection string
/// is never taken from here.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    client: ClientStatus,
    cluster: ClusterSection,
    #[serde(skip)]
    pub incompatible: bool,
    #[serde(skip)]
    pub tls_fault: Option<TlsFault>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClientStatus {
    coordinators: Coordinators,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Coordinators {
    coordinators: Vec<CoordinatorSection>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CoordinatorSection {
    address: String,
    reachable: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClusterSection {
    /// Absent when the cluster controller did not answer.
    messages: Option<Vec<StatusMessage>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct StatusMessage {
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
            tls_fault: tls_fault(trace_log),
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

    pub fn unreachable_coordinators(&self) -> impl Iterator<Item = &str> {
        let all = self.client.coordinators.coordinators.iter();
        all.filter(|coordinator| !coordinator.reachable).map(|coordinator| &*coordinator.address)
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

/// A connection that is refused says nothing about TLS, and neither does the counter
/// `TLSPolicyFailures` that every `ProcessMetrics` event has.
fn tls_fault(trace_log: &str) -> Option<TlsFault> {
    let field = |line: &str, name: &str| {
        Some(line.split_once(&format!(" {name}=\""))?.1.split('"').next()?.to_owned())
    };
    let events = |kind: &'static str| {
        trace_log
            .lines()
            .filter(move |line| field(line, "Type").is_some_and(|it| it.starts_with(kind)))
    };
    let theirs =
        events("TLSPolicyFailure").find_map(|it| field(it, "VerifyError").or(field(it, "Reason")));
    // Under TLS 1.3 the server's verdict on our certificate comes after the handshake, as a read error.
    let mut errors = events("N2_").filter_map(|it| field(it, "Message").or(field(it, "ErrorMsg")));
    let alert = errors.find(|message| message.contains(" alert "));
    let alert = alert.map(|it| it.trim_end_matches(" (SSL routines)").to_owned());
    let dropped = events("N2_ConnectHandshakeError").next().map(|_| TlsFault::Dropped);
    theirs.map(TlsFault::TheirsRefused).or(alert.map(TlsFault::OursRefused)).or(dropped)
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
    fn dead_coordinators_our_certificate_and_theirs_are_told_apart() {
        let dead = r#"<Event Type="N2_ConnectError" ErrorMsg="Connection refused" />
            <Event Type="ProcessMetrics" TLSPolicyFailures="0" />"#;
        let dropped =
            r#"<Event Type="N2_ConnectHandshakeError" ErrorMsg="Connection reset by peer" />"#;
        let ours =
            r#"<Event Type="N2_ReadError" Message="tlsv1 alert unknown ca (SSL routines)" />"#;
        let theirs = r#"<Event Type="TLSPolicyFailure00" Reason="Rule.Cert.Subject" />"#;
        assert_eq!(tls_fault(dead), None);
        let fault = |more: &str| tls_fault(&format!("{dead}\n{dropped}\n{more}"));
        assert_eq!(fault(""), Some(TlsFault::Dropped));
        assert_eq!(fault(ours), Some(TlsFault::OursRefused("tlsv1 alert unknown ca".into())));
        assert_eq!(fault(theirs), Some(TlsFault::TheirsRefused("Rule.Cert.Subject".into())));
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
