use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};

use super::*;
use crate::value::{Member, Publishing, Roster};

const OLD: &str = "db:G1@10.0.0.1:4500,10.0.0.2:4500:tls";
const NEW: &str = "db:G2@10.0.0.3:4500";
const STAGING: &str = "db:G7@10.7.0.1:4500,10.7.0.2:4500";

/// A database with a past.
struct World {
    answer: Answer,
    evidence: Evidence,
}

/// Each member advertises `urls`, with its name in place of `{}`.
fn cluster(names: &[&str], urls: &[&str]) -> Answer {
    let member = |name: &&str| Member {
        id: name.bytes().fold(1 << 60, |id: u64, byte| id + u64::from(byte)),
        name: (*name).to_owned(),
        peer_urls: vec![format!("http://{name}:2380")],
        client_urls: urls.iter().map(|url| url.replace("{}", name)).collect(),
        is_learner: false,
    };
    Roster::new(1, names.iter().map(member).collect()).answer(Publishing::default()).unwrap()
}

fn etcd_with(before: &[&str], now: &[&str], urls: &[&str]) -> World {
    let (mut evidence, answer) = (Evidence::default(), cluster(now, urls));
    evidence.add_answer(&cluster(before, urls));
    evidence.given_endpoints =
        ["http://store.data.svc:2379", "lb1:2379", "lb2:2379"].map(|it| it.parse().unwrap()).into();
    evidence.add_answer(&answer);
    World { answer, evidence }
}

fn etcd(before: &[&str], now: &[&str]) -> World {
    etcd_with(before, now, &["http://{}:2379"])
}

/// `c` has been replaced by `d`.
fn replaced() -> World {
    etcd(&["a", "b", "c"], &["a", "b", "d"])
}

fn foundationdb(old: &str, new: &str) -> World {
    let answer = Answer::from_foundationdb(new, None).unwrap();
    let mut evidence = Evidence::default();
    evidence.add_answer(&answer);
    evidence.add_text(old);
    World { answer, evidence }
}

impl World {
    fn copy<'a>(&self, text: &'a str) -> CopyText<'a> {
        CopyText::new(self.answer.kind.format(), text)
    }

    fn judge(&self, copy: &CopyText<'_>) -> Judgement {
        judge(copy, &self.evidence, Some(&self.answer))
    }

    /// The value after a repair, or why there is none.
    fn outcome(&self, copy: &CopyText<'_>) -> String {
        match self.judge(copy).verdict {
            Verdict::InSync => "in sync".to_owned(),
            Verdict::Stale(repair) => repair.text,
            Verdict::Unwritable(_) => "unwritable".to_owned(),
            Verdict::Foreign(doubt) => format!("{:?}", doubt.kind),
            Verdict::Unverified => unreachable!(),
        }
    }

    #[track_caller]
    fn expect(&self, basis: Basis, rows: &[(&str, &str)]) {
        let outcome = |text| self.outcome(&CopyText { basis, ..self.copy(text) });
        let wrong = rows.iter().filter(|(text, expected)| outcome(text) != *expected);
        let wrong: Vec<_> =
            wrong.map(|&(text, expected)| (text, expected, outcome(text))).collect();
        assert!(wrong.is_empty(), "value, expected, found: {wrong:#?}");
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
    ["{\"kvdb\": [\n  \"etcd:", "http://", "\",\n  \"etcd:", "\"\n]}"],
    ["kvdb:\n- etcd:", "http://", "\n- etcd:", "\nid: 7\n"],
    ["at = [\n  '", "", "',\n  '", "',\n]\n"],
    ["{\"file\": \"endpoints:\\n", "", "\\n", "\\nretries: 3\"}"],
    ["metrics: http://a:9090\nendpoints:\n  - ", "http://", "\n  - ", "\npeer: http://a:2380\n"],
    ["listen: 0.0.0.0:2379\nport:2379\nhosts:\n- url: ", "http://", "\n- url: ", "\n"],
    ["hosts:\n- url: ", "http://", "\n  weight: 1\n- url: ", "\n  weight: 1\n"],
    ["other: [x:2379, y:2379]\n# was z:2379\nours: [", "", ", ", "]\n"],
    ["<etcd><url>", "http://", "</url>\n<url>", "</url></etcd>"],
    ["upstream etcd {\n  server ", "", " max_fails=3;\n  server ", " max_fails=3;\n}"],
    ["[Store]\nEndpoint=", "", "\nEndpoint=", "\n"],
    ["run --endpoint ", "", " --endpoint ", " --api https://api.example.com:443"],
    ["run \\\n  --etcd=", "", " \\\n  --etcd=", " \\\n  --verbose"],
    ["{\"file\": \"", "", "\\n", "\"}"],
    ["url=app://x?etcd=", "", "%2C", "&retries=3"],
    ["<!-- <url>z:2379</url>\n-->\n<url>", "", "</url>\n<url>", "</url>"],
    ["/* was\n z:2379 */\nat = [\"", "", "\", \"", "\"]\n// or y:2379\n"],
    ["title: 'db #1'\nrun: app 'a #b' --etcd ", "", ",", ""],
    ["store=etcd://", "", ",", "/prefix"],
    ["store=etcd://", "", ",etcd://", ""],
    ["\u{feff}é = ", "", "|", ""],
];

const WRITERS: &[fn(&Json) -> String] =
    &[|it| it.to_string(), |it| format!("{it:#}"), |it| serde_saphyr::to_string(it).unwrap()];

fn spelled([before, scheme, separator, after]: [&str; 4], names: &[&str]) -> String {
    let entries: Vec<_> = names.iter().map(|name| format!("{scheme}{name}:2379")).collect();
    [before, &entries.join(separator), after].concat()
}

/// Pieces of settings files, of which none is evidence of anything.
const NOISE: &str = "(x:2379|http://y[.]example:2379|a:9090|aa:2379|x=http://x:2380|db:G7@10[.]7[.]0[.]1:4500\
    |,10[.]7[.]0[.]2:4500|other:G1@10[.]0[.]0[.]1:4500|- |key: |[é,;\"'=\\\\# \r\n\\[\\]/])";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..ProptestConfig::default() })]

    /// The result is spelled exactly as the application would have, so what was valid stays so.
    #[test]
    fn a_list_grows_and_shrinks_and_nothing_around_it_changes(
        spelling in proptest::sample::select(SPELLINGS),
        before in proptest::sample::subsequence(&["b", "c.example", "d", "e"], 0..=4),
        after in proptest::sample::subsequence(&["b", "c.example", "d", "e"], 0..=4),
    ) {
        let [before, after] = [before, after].map(|names| [vec!["a"], names].concat());
        prop_assume!(before != after);
        let (world, old) = (etcd(&before, &after), spelled(spelling, &before));
        let separator = (before.len() == 1).then_some(spelling[2]);
        let new = world.outcome(&CopyText { separator, ..world.copy(&old) });
        prop_assert_eq!(&new, &spelled(spelling, &after));
        let reversed: Vec<_> = after.iter().rev().copied().collect();
        prop_assert_eq!(world.outcome(&world.copy(&spelled(spelling, &reversed))), "in sync");
    }

    #[test]
    fn a_document_still_parses_and_differs_only_in_its_lists(
        write in proptest::sample::select(WRITERS),
        scheme in "(http://)?",
        note in "[ -~é\n]{0,20}",
        before in proptest::sample::subsequence(&["b", "c.example", "d"], 0..=3),
        after in proptest::sample::subsequence(&["[fd00::1]", "b", "c.example"], 0..=3),
    ) {
        let [before, after] = [before, after].map(|names| [vec!["a"], names].concat());
        prop_assume!(before != after);
        let document = |names: &[&str]| {
            let mut list: Vec<_> = names.iter().map(|it| format!("{scheme}{it}:2379")).collect();
            list.sort();
            json!({"api": "https://api.example.com:443", "etcd": {"at": list}, "locks": list, "note": note})
        };
        let [old, ideal] = [&before, &after].map(|names| write(&document(names)));
        let world = etcd(&before, &after);
        let new = world.outcome(&world.copy(&old));
        if new == "unwritable" {
            prop_assert!(!old.contains(":2379\"") && ideal.contains("]:2379\""), "{}", old);
        } else {
            // JSON is YAML too.
            prop_assert_eq!(serde_saphyr::from_str(&new).ok(), Some(document(&after)), "{}", new);
        }
    }

    #[test]
    fn a_value_with_no_evidence_is_never_changed_and_never_in_sync(
        pieces in proptest::collection::vec(NOISE, 1..20),
    ) {
        let text = pieces.concat();
        prop_assume!(!text.trim().is_empty());
        let worlds = [
            (Format::ClusterFile, foundationdb("db:G0@10.0.0.8:4500", NEW)),
            (Format::Endpoints, replaced()),
            (Format::InitialCluster, replaced()),
            (Format::MemberMap, etcd(&["10.0.0.1"], &["10.0.0.2"])),
        ];
        for (format, world) in worlds {
            let judgement = world.judge(&CopyText::new(format, &text));
            prop_assert!(matches!(judgement.verdict, Verdict::Foreign(_)), "{:?}", judgement);
            prop_assert_eq!(judgement.stale_value, None);
        }
    }

    #[test]
    fn a_repair_changes_no_byte_outside_its_spans(
        noise in proptest::array::uniform3(proptest::collection::vec(NOISE, 0..8)),
        is_etcd: bool,
    ) {
        let (world, old, new) = if is_etcd {
            (replaced(), "a:2379,b:2379,c:2379", "a:2379,b:2379,d:2379")
        } else {
            (foundationdb(OLD, NEW), OLD, NEW)
        };
        let [first, second, third] = noise.map(|pieces| pieces.concat());
        let file = |it: &str| format!("one {first}\nours=({it}) two {second}\nalso=({it}) three {third}");
        if let Verdict::Stale(repair) = world.judge(&world.copy(&file(old))).verdict {
            prop_assert_eq!(repair.replaced_in(&file(old)), old);
            prop_assert_eq!(repair.text.replace(old, new), file(new));
        }
    }

    #[test]
    fn no_text_makes_it_panic_or_repair_twice(
        text in "(a:2379|c:2379|x:2379|http://|db:G1@|b=|a:2380|- |[é,\"\\\\n#: \r\n\\[\\]/.0-9]){0,30}",
        basis in proptest::sample::select(&[Basis::Evidence, Basis::Kept, Basis::Adopt][..]),
    ) {
        let worlds = [
            (Format::ClusterFile, foundationdb(OLD, NEW)),
            (Format::Endpoints, replaced()),
            (Format::Endpoints, etcd(&["a", "c"], &["a"])),
            (Format::InitialCluster, replaced()),
        ];
        for (format, world) in worlds {
            let copy = CopyText { basis, replaced: Some(&text), ..CopyText::new(format, &text) };
            if let Verdict::Stale(repair) = world.judge(&copy).verdict {
                prop_assert_eq!(world.outcome(&CopyText { text: &repair.text, ..copy }), "in sync");
            }
        }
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
        "reads: {}\nwrites: {}\nstaging: db:G7@10.7.0.1:4500\n",
        "{\"title\":\"shop #1\",\"file\":\"# ours\\n{}\"}",
        "file={}\ndsn=db:hunter2@10.0.0.9:7777",
        "<!-- db:G0@10.0.0.9:4500 -->\n<file>{}</file>",
        "app --title 'db #1' --fdb {} // not db:G0@10.0.0.9:4500",
        "file={}\ndsn=db:hunter2@sql:5432\nqueue=amqp://shop-db:hunter2@10.0.0.9:5000",
    ] {
        let [old, new] = [OLD, NEW].map(|string| around.replace("{}", string));
        foundationdb(OLD, NEW).expect(Basis::Evidence, &[(&old, &new), (&new, "in sync")]);
    }
    foundationdb(OLD, NEW).expect(
        Basis::Evidence,
        &[
            (r"file=db\:G1@10.0.0.1\:4500", r"file=db\:G2@10.0.0.3\:4500"),
            ("file=db:G1@10.0.0.1:4500,\\\n  10.0.0.2:4500\n", "file=db:G2@10.0.0.3:4500\n"),
            ("file=db:G1@10.0.0.1:4500,\n  10.0.0.2:4500\nx=1", "unwritable"),
        ],
    );
}

#[test]
fn a_string_needs_our_description_and_an_id_or_a_coordinator() {
    foundationdb(OLD, NEW).expect(
        Basis::Evidence,
        &[
            ("db:G1@10.9.9.9:4500", NEW),
            ("db:G0@10.0.0.2:4500,10.9.9.9:4500", NEW),
            (STAGING, "NoEvidence"),
            (&format!("file={STAGING}"), "NoEvidence"),
            ("other:G1@10.0.0.1:4500", "Unrelated"),
            ("dsn=db:hunter2@10.0.0.1:5432", "Unrelated"),
            ("at=db:G1@10.0.0.1:4500%2C10.0.0.2:4500", "Malformed"),
            (&format!("\u{fffd}={OLD}"), "Unrelated"),
            (&format!("file={OLD}\n{}", "x".repeat(MAX_BYTES)), "TooLong"),
            (&format!("x={}\nfile={NEW}", "x".repeat(MAX_BYTES)), "TooLong"),
            (&format!("file={STAGING}\n{}", "x".repeat(MAX_BYTES)), "NoEvidence"),
        ],
    );
}

#[test]
fn a_whole_key_that_does_not_parse_is_not_in_sync() {
    let current = "db:G2@10.0.0.3:4500,10.0.0.4:4500";
    let world = foundationdb(OLD, current);
    for (text, fault) in [
        (format!("{current},"), "trailing comma"),
        (format!("{current};"), "semicolons"),
        (format!("# ours\n{current};\n"), "semicolons"),
        (current.replace(',', ";"), "semicolons"),
        (current.replace(',', ",,"), "no coordinator"),
        (current.replace(",10.0.0.4:4500", ",10.0"), "no port"),
        (current.replace("0.4", "0.3"), "duplicate"),
        ("db:G2@".to_owned(), "no coordinators"),
        ("db:G2".to_owned(), "no `@`"),
        ("db:G".to_owned(), "no `@`"),
        (format!("{current}\n{current}\n"), "second `@`"),
        (format!("{current}\nand a note"), "not IPv4"),
        (format!("\"{current}\""), "quotes"),
        (format!("\u{feff}{current}"), "byte-order mark"),
    ] {
        let Verdict::Foreign(doubt) = world.judge(&world.copy(&text)).verdict else {
            panic!("{text:?} passes");
        };
        assert_eq!(doubt.kind, DoubtKind::Malformed, "{text:?}");
        assert!(doubt.to_string().contains(fault), "{text:?}: {doubt}");
    }
    replaced().expect(
        Basis::Evidence,
        &[
            ("a:2379,b:2379,d:2379;", "Malformed"),
            ("a:2379,b:2379,http://d", "Malformed"),
            ("http://a:2379,http://b:2379,http://d:2379http://a:2379,http://b:2379", "Malformed"),
            ("[\"a:2379\", \"b:2379\", \"d:2379\"", "Malformed"),
            ("\u{feff}a:2379,b:2379,d:2379", "Malformed"),
        ],
    );
}

#[test]
fn a_database_on_another_services_port_is_repaired() {
    for port in [4000, 5432, 9042] {
        let [old, new] = [1, 2].map(|it| format!("db:G{it}@sql-{it}:{port}"));
        let [old_file, new_file] = [&old, &new].map(|it| format!("file={it}\n"));
        foundationdb(&old, &new).expect(Basis::Evidence, &[(&old, &new), (&old_file, &new_file)]);
    }
}

#[test]
fn in_a_key_that_is_kept_a_resemblance_is_enough() {
    foundationdb(OLD, NEW).expect(
        Basis::Kept,
        &[
            (STAGING, NEW),
            ("other:G1@10.0.0.1:4500", "Unrelated"),
            ("dsn=db:hunter2@10.0.0.9:7777", "Unrelated"),
            (&format!("a={STAGING}\nb=db:G8@10.8.0.1:4500"), "Ambiguous"),
        ],
    );
    replaced().expect(
        Basis::Kept,
        &[
            ("w:2379,x:2379,y:2379,z:2379", "a:2379,b:2379,d:2379"),
            (
                "at: [x:2379, y:2379]\nk: [k:9092, l:9092]",
                "at: [a:2379, b:2379, d:2379]\nk: [k:9092, l:9092]",
            ),
            ("one: [x:2379, y:2379]\ntwo: [z:2379]", "Ambiguous"),
            ("cache.example.com:6379", "Unrelated"),
            ("metrics: [a:9090, b:9090]", "Unrelated"),
        ],
    );
}

#[test]
fn a_key_with_only_front_doors_or_with_another_clusters_list_does_not_become_kept() {
    let world = replaced();
    for (text, may_stay_kept) in [
        ("a:2379,b:2379,d:2379", true),
        ("lb1:2379", false),
        ("ours: [a:2379, b:2379, d:2379]\ntheirs: [x:2379]", false),
    ] {
        let judgement = world.judge(&world.copy(text));
        assert_eq!((judgement.verdict, judgement.may_stay_kept), (Verdict::InSync, may_stay_kept));
    }
}

#[test]
fn adopt_takes_one_line_or_one_span_and_shows_nothing_of_it() {
    let world = foundationdb(OLD, NEW);
    world.expect(
        Basis::Adopt,
        &[
            ("to be filled in\n", NEW),
            (&format!("user=shop\nfile={STAGING}\n"), &format!("user=shop\nfile={NEW}\n")),
            ("user=shop\nfile=other:G1@10.7.0.1:4500\n", &format!("user=shop\nfile={NEW}\n")),
            ("user=shop\ndsn=shop:hunter2@sql:5432\n", "Unrelated"),
            ("{\"user\": \"shop\", \"retries\": 3}", "Unrelated"),
            ("user=shop;retries=3", "Unrelated"),
            (&"x".repeat(MAX_ADOPTED_BYTES + 1), "Unrelated"),
        ],
    );
    replaced().expect(
        Basis::Adopt,
        &[("x: 1\nat: [x:2379, y:2379]\n", "x: 1\nat: [a:2379, b:2379, d:2379]\n")],
    );
    for (text, is_adoption) in [(STAGING, true), (OLD, false)] {
        let judgement = world.judge(&CopyText { basis: Basis::Adopt, ..world.copy(text) });
        assert!(matches!(judgement.verdict, Verdict::Stale(it) if it.is_adoption == is_adoption));
        assert_eq!(judgement.stale_value.is_none(), is_adoption);
    }
}

#[test]
fn a_list_must_name_a_member() {
    replaced().expect(
        Basis::Evidence,
        &[
            ("c:2379", "a:2379,b:2379,d:2379"),
            ("x:2379,y:2379,z:2379", "NoEvidence"),
            ("at:\n- http://x:2379\n", "NoEvidence"),
            ("lb1:2379,lb3:2379", "NoEvidence"),
            ("a:6379", "Unrelated"),
            ("http://a:9100", "Unrelated"),
            ("metrics: http://a:9090\nports: [2379:2379]", "Unrelated"),
            ("https://api.example.com:443", "Unrelated"),
        ],
    );
}

#[test]
fn a_front_door_is_in_sync_and_stays() {
    replaced().expect(
        Basis::Kept,
        &[
            ("http://store.data.svc:2379", "in sync"),
            ("store.data:2379", "in sync"),
            ("http://store.data.svc.cluster.local:2379", "in sync"),
            ("storage \"etcd\" {\n  address = \"http://lb1:2379,http://lb2:2379\"\n}", "in sync"),
            ("lb1:2379,c:2379,a:2379", "lb1:2379,b:2379,a:2379,d:2379"),
        ],
    );
}

#[test]
fn an_unknown_address_gives_way_only_to_a_missing_member() {
    let world = replaced();
    world.expect(
        Basis::Evidence,
        &[
            ("a:2379,b:2379,x:2379", "a:2379,b:2379,d:2379"),
            ("x:2379,a:2379,b:2379,c:2379", "x:2379,a:2379,b:2379,d:2379"),
            ("a:2379,b:2379,d:2379,x:2379", "in sync"),
            ("at=a:2379,b:2379,x.example:443", "at=a:2379,b:2379,d:2379,x.example:443"),
        ],
    );
    let remark = world.judge(&world.copy("a:2379,b:2379,d:2379,x:2379")).remark.unwrap();
    assert!(remark.contains("x:2379"), "{remark}");
}

#[test]
fn any_one_url_lists_a_member_and_a_repair_keeps_to_that_form() {
    let names = (["a", "b", "c"], ["a", "b", "d"]);
    let urls =
        ["http://{}.etcd.data.svc:2379", "http://{}.etcd.data.svc:4001", "http://{}.example:2379"];
    let world = etcd_with(&names.0, &names.1, &urls);
    for form in [
        "http://{}.etcd.data.svc:2379",
        "{}.etcd.data.svc:4001",
        "{}.example:2379",
        "{}.etcd:2379",
        "http://{}.etcd.data.svc.cluster.local:4001",
        "{}.example:2379,{}:4001",
    ] {
        let [old, new] =
            [names.0, names.1].map(|it| it.map(|name| form.replace("{}", name)).join(","));
        world.expect(Basis::Evidence, &[(&old, &new), (&new, "in sync")]);
    }
    // A longer name may be that of another namespace's cluster.
    etcd_with(&names.0, &names.1, &["http://{}.etcd:2379"]).expect(
        Basis::Evidence,
        &[("a.etcd.staging.svc:2379,b.etcd.staging.svc:2379", "NoEvidence")],
    );
}

#[test]
fn comments_stay_with_their_entries() {
    let block = "at:\n  - \"a:2379\"   # a member\n  - \"b:2379\"   # a member\n  - \"c:2379\"   # a member\n";
    let array = "at = [\n  \"a:2379\", # one\n  \"b:2379\", # two\n  \"c:2379\" # three\n]";
    let before = ["a", "b", "c"];
    replaced().expect(
        Basis::Evidence,
        &[(block, &block.replace("c:", "d:")), (array, &array.replace("c:", "d:"))],
    );
    etcd(&before, &["a", "b", "c", "d"]).expect(
        Basis::Evidence,
        &[
            (block, &format!("{block}  - \"d:2379\"   # a member\n")),
            (array, &array.replace("  \"c:", "  \"d:2379\",\n  \"c:")),
            (
                "- a:2379 # one\r\n- b:2379\r\n- c:2379 # last",
                "- a:2379 # one\r\n- b:2379\r\n- c:2379 # last\r\n- d:2379",
            ),
        ],
    );
    etcd(&before, &["b"]).expect(
        Basis::Evidence,
        &[
            (array, "at = [\n  \"b:2379\" # two\n]"),
            (
                "at:\n- a:2379 # one\n# zone 2\n- b:2379 # two\n- c:2379 # three\nx: 1",
                "at:\n# zone 2\n- b:2379 # two\nx: 1",
            ),
        ],
    );
}

#[test]
fn a_list_of_one_grows_where_the_syntax_shows_how() {
    let world = etcd(&["a"], &["a", "d"]);
    world.expect(
        Basis::Evidence,
        &[
            ("a:2379", "a:2379,d:2379"),
            ("\"http://a:2379\"", "\"http://a:2379,http://d:2379\""),
            ("{\"at\": [\"a:2379\"]}", "{\"at\": [\"a:2379\", \"d:2379\"]}"),
            ("at = [\n  'etcd:a:2379',\n]", "at = [\n  'etcd:a:2379',\n  'etcd:d:2379',\n]"),
            ("at: [a:2379]", "at: [a:2379, d:2379]"),
            (
                "host:\n  - \"a:2379\"  # more below\n",
                "host:\n  - \"a:2379\"  # more below\n  - \"d:2379\"\n",
            ),
            ("- --etcd-servers=http://a:2379\n", "- --etcd-servers=http://a:2379,http://d:2379\n"),
            (
                "etcd_endpoints: \"http://a:2379\"",
                "etcd_endpoints: \"http://a:2379,http://d:2379\"",
            ),
            ("url: http://a:2379", "unwritable"),
            ("<url>a:2379</url>", "unwritable"),
        ],
    );
    for (text, replaced, new) in [
        ("a:2379", "a:2379;c:2379", "a:2379;d:2379"),
        ("<url>a:2379</url>", "a:2379</url><url>c:2379", "<url>a:2379</url><url>d:2379</url>"),
        ("a:2379", "a:2379\", \"c:2379", "a:2379,d:2379"),
    ] {
        assert_eq!(world.outcome(&CopyText { replaced: Some(replaced), ..world.copy(text) }), new);
    }
}

#[test]
fn single_addresses_in_several_settings_are_never_made_into_lists() {
    etcd(&["a", "c"], &["a", "d"]).expect(
        Basis::Evidence,
        &[
            ("primary: a:2379\nsecondary: d:2379", "in sync"),
            ("primary: a:2379\nsecondary: c:2379", "unwritable"),
            ("- targets: [a:2379]\n- targets: [c:2379]", "unwritable"),
            ("{\"a:2379\": \"c:2379\"}", "unwritable"),
            (
                "at: [a:2379, c:2379]\nprobe: http://a:2379/health",
                "at: [a:2379, d:2379]\nprobe: http://a:2379/health",
            ),
            ("at: [a:2379, d:2379]\nprobe: http://c:2379/health", "unwritable"),
            ("hosts[0]=c:2379\nhosts[1]=a:2379", "hosts[0]=d:2379\nhosts[1]=a:2379"),
            (
                "server e1 a:2379 check\nserver e2 c:2379 check",
                "server e1 a:2379 check\nserver e2 d:2379 check",
            ),
        ],
    );
    etcd(&["a", "c"], &["a"])
        .expect(Basis::Evidence, &[("ETCD_1=a:2379\nETCD_2=c:2379", "unwritable")]);
}

#[test]
fn a_members_own_settings_are_no_list() {
    for basis in [Basis::Evidence, Basis::Kept] {
        replaced().expect(
            basis,
            &[
                ("advertise-client-urls: http://c:2379", "Unrelated"),
                ("listen-client-urls: http://a:2379,http://localhost:2379", "Unrelated"),
                (
                    "- name: ETCD_LISTEN_CLIENT_URLS\n  value: http://a:2379,http://x:2379",
                    "Unrelated",
                ),
            ],
        );
    }
    let flags =
        "etcd --listen-peer-urls=http://c:2380 --initial-cluster=a=http://a:2380,b=http://b:2380,";
    for (old, new) in [
        (&*format!("{flags}c=http://c:2380"), &*format!("{flags}d=http://d:2380")),
        ("name=c\nPEER_URL=http://c:2380\n", "Unrelated"),
        ("name=c\npeer=http://c:2380\n", "Unrelated"),
    ] {
        assert_eq!(replaced().outcome(&CopyText::new(Format::InitialCluster, old)), new);
    }
}

#[test]
fn entries_that_are_not_alike_are_not_copied_or_moved() {
    replaced().expect(
        Basis::Evidence,
        &[
            ("server a:2379;\nserver b:2379;\nserver c:2379 backup;", "unwritable"),
            ("server a:2379;\nserver b:2379 down;\nserver c:2379;", "unwritable"),
            ("server a:2379;\nserver b:2379 down;\nserver d:2379;", "in sync"),
        ],
    );
    etcd(&["a", "b", "c", "d"], &["a", "b", "c", "e"]).expect(
        Basis::Evidence,
        &[
            ("east: [a:2379, b:2379]\nwest: [c:2379, e:2379]", "in sync"),
            ("east: [a:2379, b:2379]\nwest: [c:2379, d:2379]", "unwritable"),
            ("at: [\"a:2379\", b:2379]", "unwritable"),
        ],
    );
}

#[test]
fn a_glob_begins_no_comment() {
    let file = format!("{}\n# was: x:2379\nat: 'a:2379,b:2379,", "paths: /* \"x\"\n".repeat(3000));
    replaced().expect(Basis::Evidence, &[(&format!("{file}c:2379'"), &format!("{file}d:2379'"))]);
}

#[test]
fn a_list_as_people_type_it_is_one_list() {
    let world = etcd(&["a", "b", "c"], &["a", "d"]);
    world.expect(
        Basis::Evidence,
        &[
            ("b:2379, c:2379,\na:2379", "d:2379, a:2379"),
            ("https://a:2379,c:2379", "http://a:2379,d:2379"),
            ("[\"a:2379\", \"b:2379\",\n \"c:2379\"]", "[\"a:2379\", \"d:2379\"]"),
            ("at:\n- a:2379\n- \"b:2379\"\n- 'c:2379'\n", "at:\n- a:2379\n- \"d:2379\"\n"),
            ("at=a:2379,b:2379,\\\n  c:2379", "at=a:2379,d:2379"),
            ("a:2379,b:2379;c:2379", "a:2379,d:2379"),
            ("a:2379,b:2379\nd:2379", "a:2379,d:2379"),
            ("a:2379,c:2379\na:2379,c:2379", "a:2379,d:2379\na:2379,d:2379"),
            ("a:2379,c:2379\nx:2379,y:2379", "a:2379,d:2379\nx:2379,y:2379"),
            ("[[\"x:2379\"],[\"a:2379\",\"c:2379\"]]", "[[\"x:2379\"],[\"a:2379\",\"d:2379\"]]"),
            (
                "a:2379,c:2379\nhttps://api.example.com:443",
                "a:2379,d:2379\nhttps://api.example.com:443",
            ),
            (
                "run --backup-etcd=x:2379 --etcd=a:2379,c:2379",
                "run --backup-etcd=x:2379 --etcd=a:2379,d:2379",
            ),
            ("at=a:2379,c:2379,timeout:5", "at=a:2379,d:2379,timeout:5"),
            ("at=http://u:pw@a:2379,http://u:pw@c:2379", "unwritable"),
        ],
    );
    for (old, new) in [
        (
            "PEERS=a=http://a:2380,c=http://c:2380\nX=1",
            "PEERS=a=http://a:2380,d=http://d:2380\nX=1",
        ),
        ("a=http://a:2381,old=http://d:2380", "a=http://a:2380,d=http://d:2380"),
        ("stats=http://a:2381", "Unrelated"),
        ("x=http://x:2380,y=http://y:2380", "NoEvidence"),
    ] {
        assert_eq!(world.outcome(&CopyText::new(Format::InitialCluster, old)), new);
    }
}

#[test]
fn an_ipv6_address_never_breaks_yaml() {
    etcd(&["a", "b"], &["a", "[fd00::1]"]).expect(
        Basis::Evidence,
        &[
            ("at:\n- a:2379\n- b:2379\n", "unwritable"),
            ("at: a:2379,b:2379", "unwritable"),
            ("x: 1\n---\nat: [http://a:2379, http://b:2379]", "unwritable"),
            ("at: 'a:2379,b:2379'", "at: '[fd00::1]:2379,a:2379'"),
            ("at: http://a:2379,http://b:2379", "at: http://[fd00::1]:2379,http://a:2379"),
            ("x=1\nat=a:2379,b:2379", "x=1\nat=[fd00::1]:2379,a:2379"),
        ],
    );
}

#[test]
fn a_shared_url_is_neither_added_nor_taken_and_a_loopback_one_is_left_out() {
    let urls = ["http://svc:2379", "http://localhost:2379", "http://{}:2379"];
    etcd_with(&["a", "c"], &["a", "d"], &urls).expect(
        Basis::Evidence,
        &[
            ("a:2379,c:2379", "a:2379,d:2379"),
            ("a:2379,svc:2379", "a:2379,d:2379,svc:2379"),
            ("http://svc:2379", "in sync"),
            ("http://localhost:2379", "NoEvidence"),
            ("", "http://a:2379,http://d:2379"),
        ],
    );
}

#[test]
fn a_member_map_needs_a_members_id() {
    let world = etcd_with(&["10.0.0.1", "10.0.0.2"], &["10.0.0.1"], &["http://{}:2379"]);
    let wanted = &*world.answer.spelled_as(Format::MemberMap).unwrap().text;
    for (text, outcome) in [
        (&*format!("{wanted}\n8e9e05c52164694d=10.0.0.9"), wanted),
        ("node-1=10.0.0.1\nnode-2=10.0.0.2", wanted),
        ("8e9e05c52164694d=10.0.0.1", "NoEvidence"),
        (&format!("{wanted}\ngateway=10.9.9.9"), "Unrelated"),
    ] {
        assert_eq!(world.outcome(&CopyText::new(Format::MemberMap, text)), outcome, "{text}");
    }
    let three = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];
    let setting = CopyText::new(Format::MemberMap, "gateway=10.0.0.1");
    assert_eq!(etcd(&three, &three).outcome(&setting), "Unrelated");
}

#[test]
fn a_given_endpoint_that_was_a_member_is_never_forgotten() {
    let mut world = etcd(&["lb1"], &["lb1"]);
    for number in 0..200 {
        world.answer = cluster(&[&format!("m{number}")], &["http://{}:2379"]);
        world.evidence.add_answer(&world.answer);
    }
    world.expect(Basis::Evidence, &[("lb1:2379", "m199:2379"), ("m0:2379", "NoEvidence")]);
}
