use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn value(format: Format, text: &str) -> Value {
    format.parse(text).unwrap().value
}

#[test]
fn every_verdict_of_the_real_client_is_matched() {
    let cases: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../../tests/data/cluster-files.json")).unwrap();
    assert_eq!(cases.len(), 48);
    for case in cases {
        let text = case["text"].as_str().unwrap();
        let parsed = Format::detect(text).parse(text).ok();
        assert_eq!(
            parsed.as_ref().map(|p| p.canonical.as_str()),
            case["canonical"].as_str(),
            "{case}"
        );
    }
}

#[test]
fn a_refusal_names_its_cause_and_place() {
    for (text, expected) in [
        ("\u{feff}a:b@1.2.3.4:1", "line 1, column 1: it starts with a byte-order mark"),
        ("# x\n \"a:b@1.2.3.4:1\"", "line 2, column 2: the string must not be in quotes"),
        ("a:b@1.2.3.4:1,\n", "line 1, column 14: there is a trailing comma"),
        ("a:b@1.2.3.4:1\na:c@1.2.3.4:1", "line 2, column 4: there is a second `@`: two connection"),
        ("my-db:b@1.2.3.4:1", "line 1, column 3: the description takes only"),
        ("a:b@1.2.3.4:1, 1.2.3.4:1", "line 1, column 16: `1.2.3.4:1` is a duplicate"),
        ("a:b@1.2.3.4", "line 1, column 5: the coordinator `1.2.3.4` has no port"),
        ("é:b@1.2.3.4:1", "line 1, column 1: the description takes only"),
    ] {
        let error = Format::ClusterFile.parse(text).unwrap_err().quoting();
        assert!(error.starts_with(expected), "{text:?}: {error}");
    }
}

#[test]
fn a_wrapped_number_is_accepted_with_a_warning() {
    let parsed = Format::ClusterFile.parse("a:b@10.10.265.72:4501,10.0.0.1:4501").unwrap();
    assert_eq!(parsed.warnings.len(), 1);
    assert!(parsed.warnings[0].quoting().contains("10.11.9.72:4501"));
}

#[test]
fn the_tls_flag_counts_and_the_hostname_mark_does_not() {
    let plain = value(Format::ClusterFile, "a:b@1.2.3.4:4500,1.2.3.5:4501");
    let tls = value(Format::ClusterFile, "a:b@1.2.3.4:4500:tls,1.2.3.5:4501");
    assert_eq!(plain.lacking(&tls).collect::<Vec<_>>(), ["1.2.3.4:4500:tls"]);
    assert!(plain.is_hand_edit_of(&tls));
    assert_eq!(plain, value(Format::ClusterFile, "a:b@1.2.3.5:4501(fromHostname),1.2.3.4:4500"));
}

#[test]
fn etcd_lists_are_equal_however_they_are_typed() {
    for (format, one, other) in [
        (
            Format::Endpoints,
            "http://a:2379,http://b:2379",
            " HTTP://B:2379/ ,\r\n http://A:2379 # x\n",
        ),
        (Format::Endpoints, "[2001:db8::0e5f]:2379", "[2001:DB8::e5f]:2379"),
        (
            Format::InitialCluster,
            "a=http://a:2380,b=http://b:2380",
            "b = http://B:2380/\na=http://a:2380,",
        ),
        (Format::MemberMap, "ab=::1,node-1=10.0.0.1", "node-1=10.0.0.1\n00AB=0::1"),
    ] {
        assert_eq!(Format::detect(other), format);
        assert_eq!(value(format, one), value(format, other));
    }
    let parsed = Format::Endpoints.parse("https://[2001:db8::0e5f]:2379").unwrap();
    assert_eq!(parsed.canonical, "https://[2001:db8::e5f]:2379");
    assert_ne!(value(Format::Endpoints, "http://a:1"), value(Format::Endpoints, "https://a:1"));
}

#[test]
fn text_that_is_no_endpoint_list_is_refused() {
    for text in
        ["", "hello", "postgres://db:5432", "http://a", "http://a:1/x", "::1:2379", "a:b@c:1"]
    {
        assert!(Format::Endpoints.parse(text).is_err(), "{text}");
    }
}

fn member(id: u64, name: &str) -> Member {
    Member {
        id,
        name: name.into(),
        peer_urls: vec![format!("http://10.0.0.{id}:2380")],
        client_urls: vec![format!("http://10.0.0.{id}:2379")],
        is_learner: false,
    }
}

fn answer(members: Vec<Member>) -> Answer {
    Roster::new(0xabc, members).answer(Publishing::default()).unwrap()
}

#[test]
fn the_etcd_generation_follows_the_documented_recipe() {
    // printf 'abc\n1 a http://10.0.0.1:2380 http://10.0.0.1:2379\n' | sha256sum | cut -c1-12
    assert_eq!(answer(vec![member(1, "a")]).generation, "90ffbed087d0");
    let (a, b) = (member(1, "a"), member(2, "b"));
    assert_eq!(answer(vec![a.clone(), b.clone()]), answer(vec![b, a]));
}

/// The values come from `sha256sum`, by the recipe. They are released, and must never change.
#[test]
fn the_etcd_generation_is_pinned_for_every_rule_of_the_recipe() {
    let with_urls = |id, name, peers: &str, clients: &str| Member {
        peer_urls: peers.split(',').map(Into::into).collect(),
        client_urls: clients.split(',').map(Into::into).collect(),
        ..member(id, name)
    };
    let members = vec![
        with_urls(
            0x10,
            "Y",
            "https://c.example:2380,https://B.example:2380/",
            "https://b.example:2379,http://0.0.0.0:2379,https://B.example:2379",
        ),
        with_urls(
            9,
            "z",
            "http://[2001:DB8::0e5f]:2380",
            "http://10.0.0.9:2379,unix://socket:0,http://10.0.0.10:2379",
        ),
        Member { is_learner: true, ..member(0x11, "l") },
        Member { client_urls: Vec::new(), ..member(1, "") },
    ];
    let roster = Roster::new(0xfedc_ba98_7654_3210, members);
    let generation =
        |learners| roster.answer(Publishing { min_voters: None, learners }).unwrap().generation;
    assert_eq!([generation(false), generation(true)], ["ee5496141e5c", "88535e6ef74a"]);
}

#[test]
fn learners_and_members_that_have_not_started_are_left_out() {
    let learner = Member { is_learner: true, ..member(2, "b") };
    let unstarted = Member { client_urls: Vec::new(), ..member(3, "") };
    let roster = Roster::new(1, vec![member(1, "a"), learner, unstarted]);
    let voters = roster.answer(Publishing::default()).unwrap();
    assert_eq!(&*voters.string.text, "http://10.0.0.1:2379");
    assert_eq!(&*voters.spelled_as(Format::MemberMap).unwrap().text, "1=10.0.0.1,3=10.0.0.3");
    assert_eq!(voters.awaiting, None);
    let all = roster.answer(Publishing { min_voters: Some(1), learners: true }).unwrap();
    assert_eq!((all.string.value.members.len(), all.awaiting), (2, None));
}

#[test]
fn a_shared_name_refuses_initial_cluster_but_two_peer_urls_do_not() {
    let twins = answer(vec![member(1, "a"), member(2, "a")]);
    assert_eq!(twins.warnings, ["duplicate name `a`: members 1, 2 share it"]);
    assert!(twins.spelled_as(Format::InitialCluster).is_err());
    assert!(twins.spelled_as(Format::Endpoints).is_ok());

    let peer_urls = vec!["http://x:2380".into(), "http://y:2380".into()];
    let two_homed = answer(vec![Member { peer_urls, ..member(1, "a") }]);
    let list = two_homed.spelled_as(Format::InitialCluster).unwrap();
    assert_eq!(&*list.text, "a=http://x:2380,a=http://y:2380");
}

#[test]
fn wildcard_and_duplicate_addresses_are_reported() {
    let wildcard = Member { client_urls: vec!["http://0.0.0.0:2379".into()], ..member(2, "b") };
    let twin = Member { client_urls: member(1, "a").client_urls, ..member(3, "c") };
    let answer = answer(vec![member(1, "a"), wildcard, twin]);
    assert_eq!(&*answer.string.text, "http://10.0.0.1:2379");
    assert!(answer.warnings[0].contains("`http://0.0.0.0:2379`, which is not published"));
    assert!(answer.warnings[1].contains("duplicate address `10.0.0.1:2379`: members 1, 3"));
}

const FORMATS: [Format; 4] =
    [Format::ClusterFile, Format::Endpoints, Format::InitialCluster, Format::MemberMap];
const COORDINATOR: &str =
    r"(10\.[0-9]\.[0-9]\.[0-9]|\[fd00::[1-9]\]|[a-z]{1,5}\.svc):45[0-9]{2}(:tls)?";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn whatever_is_accepted_reads_back_from_its_canonical_form(
        text in r"(a:b@|m=)?(http://|\[::1\]|1\.2\.3\.4|:tls|\(fromHostname\)|[0-9]{1,22}|[a.:,@#=\n\]é+-]|\PC){0,9}"
    ) {
        for format in FORMATS {
            if let Ok(parsed) = format.parse(&text) {
                let again = format.parse(&parsed.canonical).unwrap();
                prop_assert_eq!((again.value, again.canonical), (parsed.value, parsed.canonical));
            }
        }
    }

    #[test]
    fn no_error_or_warning_shows_a_byte_of_the_text(
        text in r"(a:b@|m=|ab=)?(http://|\[::1\]|1\.2\.3\.999|:77|QZ|Ж|[.:,@=\n]){0,9}"
    ) {
        for format in FORMATS {
            let said = match format.parse(&text) {
                Ok(parsed) => format!("{:?}", parsed.warnings),
                Err(error) => format!("{error} {error:?}"),
            };
            for piece in ["QZ", "qz", "Ж", ":77", "1.2."] {
                prop_assert!(!said.contains(piece), "{said}");
            }
        }
    }

    #[test]
    fn order_comments_and_white_space_never_count(
        coordinators in prop::collection::btree_set(COORDINATOR, 1..10),
        filler in r"([ \t\r\n]|#[ -~]{0,8}\n){0,3}",
    ) {
        let mut list: Vec<String> = coordinators.into_iter().collect();
        let tidy = format!("db:id@{}", list.join(","));
        list.reverse();
        let messy = format!("{filler}db:id@{}{filler}", list.join(&format!("{filler},")));
        prop_assert_eq!(value(Format::ClusterFile, &tidy), value(Format::ClusterFile, &messy));
    }
}

#[test]
fn a_member_map_reads_as_kubectl_shows_it() {
    let text = "8e9e05c52164694d: 10.0.0.1\n  91bc3c398fb3c146: fd00::2\n";
    let parsed = Format::detect(text).parse(text).unwrap();
    assert_eq!(parsed.canonical, "8e9e05c52164694d=10.0.0.1,91bc3c398fb3c146=fd00::2");
}
