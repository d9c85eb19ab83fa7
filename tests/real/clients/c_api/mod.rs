//! The stand-in library and the real one give the same results through the C API.
//!
//! Every expectation here holds for both. A failure of `real_library` alone means that the
//! expectation is wrong, and the stand-in with it.

pub mod caller;

use std::{ffi::c_int, fs, path::PathBuf};

use caller::{Outcome, Read};

use crate::{
    lab::{Authority, Lab, foundationdb::Blueprint, run},
    runner::Test,
};

const PRIORITY_SYSTEM_IMMEDIATE: c_int = 200;
const READ_SYSTEM_KEYS: c_int = 302;
const READ_LOCK_AWARE: c_int = 702;
const TIMED_OUT: &str = "1031 Operation aborted because the transaction timed out";
const OUTSIDE_LEGAL_RANGE: &str = "2004 Key outside legal range";

pub fn tests() -> Vec<Test> {
    on_each_library![each_read_has_its_known_outcome]
}

/// One row of the table: a read, and what must come of it.
struct Case {
    name: &'static str,
    read: Read,
    variables: Vec<(&'static str, PathBuf)>,
    outcome: Outcome,
    /// `None` if the cluster file must stay as it was.
    file_after: Option<String>,
}

impl Case {
    /// Reads `\xff/coordinators` as hallsync does, with `way` in the cluster file.
    fn new(lab: &Lab, name: &'static str, way: &str, outcome: Outcome) -> Self {
        let read = Read {
            api_version: 710,
            external_library: None,
            cluster_file: lab.site.file("fdb.cluster", way),
            options: vec![READ_SYSTEM_KEYS, READ_LOCK_AWARE, PRIORITY_SYSTEM_IMMEDIATE],
            // Only a read that must time out waits this long, so the others can be patient.
            timeout_milliseconds: if outcome == failure(TIMED_OUT) { 2_000 } else { 60_000 },
            key: b"\xff/coordinators".to_vec(),
        };
        Self { name, read, variables: Vec::new(), outcome, file_after: None }
    }

    fn with(mut self, change: impl FnOnce(&mut Read)) -> Self {
        change(&mut self.read);
        self
    }

    fn rewriting_its_file_to(self, string: &str) -> Self {
        let comments =
            "# DO NOT EDIT!\n# This file is auto-generated, it is not to be edited by hand\n";
        Self { file_after: Some(format!("{comments}{string}\n")), ..self }
    }
}

fn value(text: &str) -> Outcome {
    Outcome::Value(Some(text.into()))
}

fn failure(error: &str) -> Outcome {
    Outcome::Failed(error.to_owned())
}

/// Runs every case before it fails, since a run on real servers is slow to repeat.
fn differences(lab: &Lab, cases: impl IntoIterator<Item = Case>) -> Vec<String> {
    let difference = |Case { name, read, variables, outcome, file_after }| {
        let file = || fs::read_to_string(&read.cluster_file).ok();
        let expected = (Some(outcome), file_after.or_else(file));
        let ran = run(caller::command(lab, &read).envs(variables));
        let last_line = ran.stdout.lines().last().filter(|_| ran.code == Some(0));
        let actual = (last_line.and_then(|line| serde_json::from_str(line).ok()), file());
        (actual != expected).then(|| format!("{name}: {actual:?}, not {expected:?} {}", ran.stderr))
    };
    cases.into_iter().filter_map(difference).collect()
}

fn each_read_has_its_known_outcome(lab: &Lab) {
    let case = |name, way: &str, outcome| Case::new(lab, name, way, outcome);
    let mut database = lab.foundationdb();
    let [first, second, current] =
        [database.string(), database.move_coordinators(), database.move_coordinators()];
    let addresses = current.split_once('@').unwrap().1;
    let one_dead = format!("{},{}:4500", current.rsplit_once(',').unwrap().0, lab.site.address());
    let cluster_id = Outcome::Value(Some(cluster_id_by_fdbcli(lab, &current)));
    let not_started = |error: &str| Outcome::NotStarted(error.to_owned());
    let no_file = "1515 No cluster file found in current directory or default location";
    let absent = lab.site.fresh_path("absent");

    let while_healthy = [
        case("the current string", &current, value(&current)),
        case("a file with a comment", &format!("# hall a\n{current}\n"), value(&current)),
        case("one change behind", &second, value(&current)).rewriting_its_file_to(&current),
        case("two changes behind", &first, value(&current)).rewriting_its_file_to(&current),
        case("the current ID with one dead address", &one_dead, value(&current)),
        case("the cluster ID", &current, cluster_id)
            .with(|read| read.key = b"\xff/clusterIdKey".to_vec()),
        case("a key that is not set", &current, Outcome::Value(None))
            .with(|read| read.key = b"\xff/unset".to_vec()),
        case("dead coordinators", &lab.dead_string("mydb"), failure(TIMED_OUT)),
        case("an unknown ID", &format!("mydb:NeverUsed@{addresses}"), failure(TIMED_OUT)),
        case("another description", &current.replacen("mydb", "other", 1), failure(TIMED_OUT)),
        case("no READ_SYSTEM_KEYS", &current, failure(OUTSIDE_LEGAL_RANGE))
            .with(|read| read.options = vec![READ_LOCK_AWARE]),
        case("a malformed string", addresses, failure("2104 Connection string invalid")),
        case("no cluster file", "", failure(no_file))
            .with(|read| read.cluster_file.clone_from(&absent)),
        case(
            "an API version of the future",
            &current,
            not_started("2203 API version not supported"),
        )
        .with(|read| read.api_version = 99_000),
        case("a second library that is missing", &current, not_started("1511 File not found"))
            .with(|read| read.external_library = Some(absent.clone())),
    ];
    let mut wrong = differences(lab, while_healthy);

    database.lock();
    // The retry fails in another way, which shows that it has lost READ_SYSTEM_KEYS.
    let refused =
        Outcome::Retried("1038 Database is locked".to_owned(), failure(OUTSIDE_LEGAL_RANGE).into());
    let while_locked = [
        case("locked, and lock-aware", &current, value(&current)),
        case("locked, and not lock-aware", &current, refused)
            .with(|read| read.options = vec![READ_SYSTEM_KEYS]),
    ];
    wrong.extend(differences(lab, while_locked));

    database.stop_all();
    wrong.extend(differences(lab, [case("every server gone", &current, failure(TIMED_OUT))]));

    let identity = Authority::generate().issue("fdb", &[]);
    let blueprint =
        Blueprint { tls: Some(identity.clone()), is_small: true, ..Blueprint::default() };
    let database = lab.foundationdb_from(&blueprint);
    let string = database.string();
    let variables = ["FDB_TLS_CA_FILE", "FDB_TLS_CERTIFICATE_FILE", "FDB_TLS_KEY_FILE"];
    let variables = variables.into_iter().zip(identity.save(&lab.site)).collect();
    let over_tls = [
        Case { variables, ..case("TLS with a certificate", &string, value(&string)) },
        case("TLS with no certificate", &string, failure(TIMED_OUT)),
    ];
    wrong.extend(differences(lab, over_tls));

    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The bytes of `\xff/clusterIdKey`, as the lab's other client reads them.
fn cluster_id_by_fdbcli(lab: &Lab, way: &str) -> Vec<u8> {
    let mut fdbcli = lab.client_command(&lab.fdbcli());
    fdbcli.arg("-C").arg(lab.site.file("fdb.cluster", way));
    let script = r"option on READ_SYSTEM_KEYS; get \xff/clusterIdKey";
    let output = run(fdbcli.args(["--timeout", "60", "--exec", script])).success();
    let printed = output.split_once("' is `").unwrap().1.trim_end().strip_suffix('\'').unwrap();
    let (mut rest, mut bytes) = (printed.as_bytes(), Vec::new());
    while let Some((byte, width)) = match rest {
        [b'\\', b'x', digits @ ..] => {
            Some((u8::from_str_radix(str::from_utf8(&digits[..2]).unwrap(), 16).unwrap(), 4))
        }
        [b'\\', b'\\', ..] => Some((b'\\', 2)),
        _ => rest.first().map(|&byte| (byte, 1)),
    } {
        bytes.push(byte);
        rest = &rest[width..];
    }
    assert_eq!(bytes.len(), 24, "{printed}");
    bytes
}
