use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};

use super::*;
use crate::value::{Member, Publishing, Roster};

const OLD: &str = "db:G1@10.0.0.1:4500,10.0.0.2:4500:tls";
const NEW: &str = "db:G2@10.0.0.3:4500";

/// Each member also advertises `more`.
fn etcd(names: &[&str], more: &[&str]) -> Answer {
    let member = |(name, id): (&&str, u64)| Member {
        id,
        name: (*name).to_owned(),
        peer_urls: vec![format!("http://{name}:2380")],
        client_urls: more
            .iter()
            .map(|url| (*url).to_owned())
            .chain([format!("http://{name}:2379")])
            .collect(),
        is_learner: false,
    };
    Roster::new(1, names.iter().zip(1..).map(member).collect())
        .answer(Publishing::default())
        .unwrap()
}

fn fdb(text: &str) -> Answer {
    Answer::from_foundationdb(text, None).unwrap()
}

/// The value after a repair, or why there is none.
fn repaired(format: Format, text: &str, answer: &Answer, separator: Option<&str>) -> String {
    let footprint = Footprint { descriptions: vec!["db".into()], ..Footprint::default() };
    let wanted = answer.spelled_as(format).unwrap();
    match Span::find(format, text, &footprint, Some(answer)) {
        Ok(span) if span.value == wanted.value => text.to_owned(),
        Ok(span) => match span.replace(wanted, separator) {
            Ok(new) => new,
            Err(NO_QUOTES) => "no quotes".to_owned(),
            Err(_) => "no separator".to_owned(),
        },
        Err(Miss::Several(lines)) => format!("lines {lines:?}"),
        Err(_) => "foreign".to_owned(),
    }
}

/// What stands before a list, before each host, between two entries, and after the list.
const SPELLINGS: &[[&str; 4]] = &[
    ["", "", ",", ""],
    ["", "http://", " ", "\n"],
    ["", "http://", ";", ""],
    ["", "http://", "/,", "/"],
    ["# ours\n", "", "\r\n", "\r\n"],
    ["\"", "http://", ",", "\""],
    ["[\"", "http://", "\", \"", "\"]"],
    ["{\"cache\": \"cache:6379\", \"etcd\": [\n  \"", "", "\",\n  \"", "\"\n]}"],
    ["{\"file\": \"endpoints:\\n", "", "\\n", "\\nretries: 3\"}"],
    ["metrics: http://a:9090\nendpoints:\n  - ", "http://", "\n  - ", "\npeer: http://a:2380\n"],
    ["listen: 0.0.0.0:2379\nport:2379\nhosts:\n- url: ", "http://", "\n- url: ", "\n"],
    ["other: [x:2379, y:2379]\n# was z:2379\nours: [", "", ", ", "]\n"],
    ["<etcd><url>", "http://", "</url>\n<url>", "</url></etcd>"],
    ["run --endpoint ", "", " --endpoint ", " --api https://api.example.com:443"],
    ["run \\\n  --etcd=", "", " \\\n  --etcd=", " \\\n  --verbose"],
    ["{\"file\": \"", "", "\\n", "\"}"],
    ["url=app://x?etcd=", "", "%2C", "&retries=3"],
    ["<!-- <url>z:2379</url>\n-->\n<url>", "", "</url>\n<url>", "</url>"],
    ["/* was\n z:2379 */\nat = [\"", "", "\", \"", "\"] // or y:2379\n"],
    ["title: 'db #1'\nrun: app 'a #b' --etcd ", "", ",", ""],
    ["store=etcd://", "", ",", "/prefix"],
    ["\u{feff}é = ", "", "|", ""],
];

const WRITERS: &[fn(&Json) -> String] =
    &[|it| it.to_string(), |it| format!("{it:#}"), |it| serde_saphyr::to_string(it).unwrap()];

fn spelled([before, scheme, separator, after]: [&str; 4], names: &[&str]) -> String {
    let entries: Vec<_> = names.iter().map(|name| format!("{scheme}{name}:2379")).collect();
    [before, &entries.join(separator), after].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// The result is spelled exactly as the application would have, so what was valid stays so.
    #[test]
    fn a_list_grows_and_shrinks_and_nothing_around_it_changes(
        spelling in proptest::sample::select(SPELLINGS),
        before in proptest::sample::subsequence(&["b", "c.example", "d", "e"], 0..=4),
        after in proptest::sample::subsequence(&["b", "c.example", "d", "e"], 0..=4),
    ) {
        let [before, after] = [before, after].map(|names| [vec!["a"], names].concat());
        let (answer, expected) = (etcd(&after, &[]), spelled(spelling, &after));
        let separator = (before.len() == 1).then_some(spelling[2]);
        let new = repaired(Format::Endpoints, &spelled(spelling, &before), &answer, separator);
        prop_assert_eq!(&new, &expected);
        prop_assert!(answer.is_held_in(Format::Endpoints, &new));
        let reversed: Vec<_> = after.iter().rev().copied().collect();
        prop_assert!(answer.is_held_in(Format::Endpoints, &spelled(spelling, &reversed)));
    }

    #[test]
    fn a_document_still_parses_and_differs_only_in_its_list(
        write in proptest::sample::select(WRITERS),
        scheme in "(http://)?",
        note in "[ -~é\n]{0,20}",
        before in proptest::sample::subsequence(&["b", "c.example", "d"], 1..=3),
        after in proptest::sample::subsequence(&["[fd00::1]", "b", "c.example"], 0..=3),
    ) {
        let [before, after] = [before, after].map(|names| [vec!["a"], names].concat());
        let document = |names: &[&str]| {
            let list: BTreeSet<_> = names.iter().map(|it| format!("{scheme}{it}:2379")).collect();
            json!({"api": "https://api.example.com:443", "etcd": {"at": list}, "note": note})
        };
        let [old, ideal] = [&before, &after].map(|names| write(&document(names)));
        let new = repaired(Format::Endpoints, &old, &etcd(&after, &[]), None);
        if new == "no quotes" {
            prop_assert!(!old.contains(":2379\"") && ideal.contains("]:2379\""), "{}", old);
        } else {
            // JSON is YAML too.
            prop_assert_eq!(serde_saphyr::from_str(&new).ok(), Some(document(&after)), "{}", new);
        }
    }

    #[test]
    fn only_this_databases_string_changes(
        before in "([a-z ]{0,9}[=\"'( ]|other:G1@10[.]0[.]0[.]9:4500\n|https://api[.]example[.]com:443\n){0,3}",
        after in "([\"')\n][a-z =]{0,9}){0,3}",
    ) {
        let [old, expected] = [OLD, NEW].map(|string| format!("{before}{string}{after}"));
        prop_assume!(Format::ClusterFile.parse(&old).is_err() || old.trim() == OLD);
        prop_assert_eq!(&repaired(Format::ClusterFile, &old, &fdb(NEW), None), &expected);
        prop_assert!(fdb(NEW).is_held_in(Format::ClusterFile, &expected));
    }

    #[test]
    fn no_text_makes_it_panic(text in "(a:2379|http://|db:x@|b=|[é,\"\\\\n#: \n\\[\\]/.0-9]){0,30}") {
        for format in [Format::Endpoints, Format::InitialCluster] {
            prop_assert!(!repaired(format, &text, &etcd(&["a", "b"], &[]), None).is_empty());
        }
        prop_assert!(!repaired(Format::ClusterFile, &text, &fdb(NEW), None).is_empty());
    }
}

#[test]
fn a_string_is_replaced_wherever_it_stands() {
    for around in [
        "# a comment\n{}\n",
        "user = shop\nfdb_cluster = {}\n# fdb_cluster = db:G0@10.0.0.9:4500\n",
        "Server=x;ClusterFileContents={};Timeout=5",
        "{\"file\":\"{}\",\"sql\":\"postgres://db:hunter2@sql:5432\"}",
        "url: fdb://{}/tenant",
        "{\"title\":\"shop #1\",\"file\":\"# ours\\n{}\"}",
        "file={}\ndsn=db:hunter2@10.0.0.9:7777",
        "<!-- db:G0@10.0.0.9:4500 -->\n<file>{}</file>",
        "app --title 'db #1' --fdb {} // not db:G0@10.0.0.9:4500",
        "file={}\ndsn=db:hunter2@sql:5432\nqueue=amqp://shop-db:hunter2@10.0.0.9:5000",
    ] {
        let [old, new] = [OLD, NEW].map(|string| around.replace("{}", string));
        assert_eq!(repaired(Format::ClusterFile, &old, &fdb(NEW), None), new);
    }
}

#[test]
fn what_is_in_doubt_is_left_alone() {
    let oversized = format!("file={OLD}\n{}", "x".repeat(MAX_BYTES));
    for (text, outcome) in [
        (&*format!("a={OLD}\n\nb={NEW}"), "lines [1, 3]"),
        ("db:G1@10.0.0.1:4500;10.0.0.2:4500", "foreign"),
        ("db:G1@10.0.0.1:4500,10.0.0.2", "foreign"),
        ("db:G1@10.0.0.1:4500,\n", "foreign"),
        ("file=db:G1@10.0.0.1:4500,\n  10.0.0.2:4500\nx=1", "foreign"),
        ("file=db:G1@10.0.0.1:4500,\\\n  10.0.0.2:4500", "foreign"),
        ("dsn=db:hunter2@10.0.0.1:5432", "foreign"),
        ("dsn=db:hunter2@10.0.0.9:7777", "foreign"),
        ("db:hunter2@10.0.0.9:26257", "foreign"),
        ("db:hunter2@sql:7777", "foreign"),
        ("at=db:G1@10.0.0.1:4500%2C10.0.0.2:4500", "foreign"),
        ("file=other:G1@10.0.0.1:4500", "foreign"),
        (&format!("\u{fffd}={OLD}"), "foreign"),
        (&oversized, "foreign"),
    ] {
        assert_eq!(repaired(Format::ClusterFile, text, &fdb(NEW), None), outcome, "{text:.80}");
    }
    for (text, outcome) in [
        ("\"http://a:2379\"", "no separator"),
        ("endpoints:\n  - a:2379\n", "no separator"),
        ("at:\n- a:2379 # one\n- c:2379 # two\n", "no separator"),
        ("a:2379,b:2379;c:2379", "lines [1, 1]"),
        ("at=a:2379,b:2379,\\\n  c:2379", "lines [1, 2]"),
        ("at:\n- a:2379\n- b:2379\n- \"c:2379\"", "lines [2, 4]"),
        ("at=a:2379,b:2379,https://api.example.com:443,c:2379", "lines [1, 1]"),
        ("a:2379,b:2379\nx:2379,y:2379", "lines [1, 2]"),
        ("<url>a:2379</url>\n<!-- old -->\n<url>c:2379</url>", "no separator"),
        ("a:6379", "foreign"),
        ("http://a:9100", "foreign"),
        ("primary: a:2379\nsecondary: d:2379", "lines [1, 2]"),
        ("x:\n  url: a:2379\n  url: d:2379", "lines [2, 3]"),
        ("{\"a:2379\": \"d:2379\"}", "lines [1, 1]"),
        ("metrics: http://a:9090\nports: [2379:2379]", "foreign"),
        ("https://api.example.com:443", "foreign"),
    ] {
        assert_eq!(
            repaired(Format::Endpoints, text, &etcd(&["a", "d"], &[]), None),
            outcome,
            "{text}"
        );
    }
}

#[test]
fn a_list_that_shrinks_to_one_entry_loses_no_comment() {
    let text = "at:\n- a:2379 # one\n- c:2379 # two\n";
    assert_eq!(repaired(Format::Endpoints, text, &etcd(&["a"], &[]), None), "no separator");
}

#[test]
fn a_database_on_another_services_port_is_still_repaired() {
    let new = "db:G2@10.0.0.3:4000";
    assert_eq!(repaired(Format::ClusterFile, "db:G1@10.0.0.1:4000", &fdb(new), None), new);
}

#[test]
fn a_members_name_and_host_vouch_for_any_port() {
    for (old, new) in [("a=http://a:2381", "a=http://a:2380"), ("stats=http://a:2381", "foreign")] {
        assert_eq!(repaired(Format::InitialCluster, old, &etcd(&["a"], &[]), None), new);
    }
}

#[test]
fn an_ipv6_address_never_breaks_yaml() {
    for (old, new) in [
        ("at:\n- a:2379\n- b:2379\n", "no quotes"),
        ("at: a:2379,b:2379", "no quotes"),
        ("x: 1\n---\nat: [http://a:2379, http://b:2379]", "no quotes"),
        ("at: [a:2379, b:2379]", "no quotes"),
        ("at: 'a:2379,b:2379'", "at: '[fd00::1]:2379,a:2379'"),
        ("at: http://a:2379,http://b:2379", "at: http://[fd00::1]:2379,http://a:2379"),
        ("x=1\nat=a:2379,b:2379", "x=1\nat=[fd00::1]:2379,a:2379"),
        ("a:2379,b:2379", "[fd00::1]:2379,a:2379"),
    ] {
        assert_eq!(repaired(Format::Endpoints, old, &etcd(&["a", "[fd00::1]"], &[]), None), new);
    }
}

#[test]
fn a_list_as_people_type_it_is_one_list() {
    for (old, new) in [
        ("a:2379", "a:2379,d:2379"),
        ("x:2379, y:2379,\nz:2379", "a:2379, d:2379"),
        ("a:2379 # one\nc:2379 # two\n", "a:2379,d:2379 # two\n"),
        ("https://a:2379,c:2379", "http://a:2379,d:2379"),
        ("[\"a:2379\", \"b:2379\",\n \"c:2379\"]", "[\"a:2379\", \"d:2379\"]"),
        ("at:\n- a:2379\n\n- b:2379\n- c:2379\n", "at:\n- a:2379\n- d:2379\n"),
        ("at:\n- a:2379 # one\n- d:2379 # two\n", "at:\n- a:2379 # one\n- d:2379 # two\n"),
        ("[[\"x:2379\"],[\"a:2379\",\"c:2379\"]]", "[[\"x:2379\"],[\"a:2379\",\"d:2379\"]]"),
        (
            "a:2379,c:2379\nhttps://api.example.com:443",
            "a:2379,d:2379\nhttps://api.example.com:443",
        ),
        ("a:2379,b:2379\nd:2379", "a:2379,d:2379"),
        (
            "run --backup-etcd=x:2379 --etcd=a:2379,c:2379",
            "run --backup-etcd=x:2379 --etcd=a:2379,d:2379",
        ),
        ("hosts:10.0.0.1:2379,10.0.0.2:2379", "hosts:a:2379,d:2379"),
    ] {
        assert_eq!(repaired(Format::Endpoints, old, &etcd(&["a", "d"], &[]), None), new);
    }
    let [old, new] =
        ["c", "d"].map(|it| format!("PEERS=a=http://a:2380,{it}=http://{it}:2380\nX=1"));
    assert_eq!(repaired(Format::InitialCluster, &old, &etcd(&["a", "d"], &[]), None), new);
}

#[test]
fn a_shared_url_is_neither_added_nor_taken_and_a_loopback_one_is_left_out() {
    let answer = etcd(&["a", "d"], &["http://svc:2379", "http://localhost:2379"]);
    for (old, new) in [
        ("a:2379,c:2379", "a:2379,d:2379"),
        ("a:2379,svc:2379", "a:2379,d:2379,svc:2379"),
        ("http://svc:2379", "http://svc:2379"),
    ] {
        assert_eq!(repaired(Format::Endpoints, old, &answer, None), new);
    }
    assert_eq!(
        answer.spell_afresh(Format::Endpoints, Some(" ")).unwrap(),
        "http://a:2379 http://d:2379"
    );
    let alone = etcd(&["a"], &["http://svc:2379"]);
    assert_eq!(repaired(Format::Endpoints, "a:2379,d:2379", &alone, None), "a:2379");
    assert!(alone.is_held_in(Format::Endpoints, "http://svc:2379"));
    assert!(answer.warnings.len() == 2 && answer.warnings.iter().all(|it| it.contains("loopback")));
}

#[test]
fn a_monitor_finds_a_string_or_a_list_and_never_a_login() {
    for (text, found) in [
        (&*format!("password=x\nfile={NEW}\n"), Some(NEW)),
        ("[\"b:2379\", \"a:2379\"]", Some("a:2379,b:2379")),
        ("DSN=shop:hunter2@sql:5432", None),
        ("DSN=shop:0123456789abcdef0123456789abcdef@10.0.0.1:7000", None),
        ("DSN=shop:hunter2@10.0.0.1:4567", None),
        ("URL=mongodb://shop:hunter2@a:4500,b:4500", None),
    ] {
        assert_eq!(Span::guess(text).as_deref(), found, "{text}");
    }
}

#[test]
fn a_member_map_reads_as_kubectl_shows_it() {
    let text = "8e9e05c52164694d: 10.0.0.1\n  91bc3c398fb3c146: fd00::2\n";
    let parsed = Format::detect(text).parse(text).unwrap();
    assert_eq!(parsed.canonical, "8e9e05c52164694d=10.0.0.1,91bc3c398fb3c146=fd00::2");
}
