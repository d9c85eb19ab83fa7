use super::*;

const CLUSTER: u64 = 0xc1;
const OWN: Data = Data::Of { cluster: CLUSTER, member: 9 };
const OF_A_REMOVED_MEMBER: Data = Data::Of { cluster: CLUSTER, member: 8 };
const OF_ANOTHER_CLUSTER: Data = Data::Of { cluster: 0xc2, member: 7 };

fn added(id: u64) -> Member {
    Member { id, peer_urls: vec![format!("http://h{id}:2380")], ..Member::default() }
}

fn started(id: u64, name: &str) -> Member {
    Member { name: name.into(), client_urls: vec![format!("http://h{id}:2379")], ..added(id) }
}

/// What member 9, named `new`, does beside the started members `a` and `b` and these others.
fn step(has_quorum: bool, others: &[Member], data: Data) -> JoinStep {
    let members = [&[started(1, "a"), started(2, "b")], others].concat();
    decide(
        &applicant(),
        Ok(&ClusterView { roster: Roster::new(CLUSTER, members), has_quorum }),
        data,
    )
}

fn applicant() -> Applicant {
    Applicant { name: "new".into(), peer_url: "HTTP://H9:2380/".parse().unwrap() }
}

macro_rules! assert_step {
    ($step:expr, $kind:ident, $part:expr) => {
        let step = $step;
        assert!(matches!(&step, JoinStep::$kind(text) if text.contains($part)), "{step:?}");
    };
}

#[test]
fn with_no_answer_only_a_member_with_data_starts() {
    assert_step!(decide(&applicant(), Err("down"), OWN), Restart, "no member answers");
    assert_step!(decide(&applicant(), Err("down"), Data::Unnamed), Restart, "no member answers");
    assert_step!(decide(&applicant(), Err("down"), Data::Absent), Wait, "no member answers");
}

#[test]
fn a_new_member_with_no_data_joins_with_itself_last() {
    let list = "a=http://h1:2380,b=http://h2:2380,z=http://h10:2380,new=http://h9:2380";
    for has_quorum in [true, false] {
        let others = [added(9), started(10, "z")];
        assert_eq!(step(has_quorum, &others, Data::Absent), JoinStep::Join(list.into()));
    }
}

#[test]
fn a_new_member_must_be_rid_of_any_data_but_its_own() {
    for data in [OF_A_REMOVED_MEMBER, OF_ANOTHER_CLUSTER, Data::Unnamed] {
        assert_step!(step(true, &[added(9)], data), MoveAside, "member 9 is new");
    }
    assert_step!(step(true, &[added(9)], OWN), Restart, "that of member 9");
}

#[test]
fn a_member_that_has_run_restarts_from_whatever_data_it_has() {
    let listed = [started(9, "new")];
    assert_step!(step(true, &listed, OWN), Restart, "member 9");
    assert_step!(step(true, &listed, Data::Unnamed), Restart, "member 9");
    assert_step!(step(true, &listed, OF_ANOTHER_CLUSTER), Restart, "Warning");
}

#[test]
fn a_member_that_lost_its_data_must_be_removed() {
    assert_step!(step(true, &[started(9, "new")], Data::Absent), Refuse, "member remove 9");
}

#[test]
fn a_founder_that_never_ran_has_a_name_and_has_lost_nothing() {
    let founder = [Member { name: "new".into(), ..added(9) }];
    assert_step!(step(true, &founder, Data::Absent), Join, "new=http://h9:2380");
    assert_step!(step(true, &founder, Data::Unnamed), Restart, "member 9");
}

#[test]
fn a_member_that_is_not_listed_waits_unless_its_data_is_another_clusters() {
    assert_step!(step(true, &[], Data::Absent), Wait, "add new --peer-urls=http://h9:2380");
    assert_step!(step(true, &[], OF_A_REMOVED_MEMBER), Wait, "Clear the data");
    assert_step!(step(true, &[], Data::Unnamed), Wait, "Clear the data");
    assert_step!(step(true, &[], OF_ANOTHER_CLUSTER), MoveAside, "cluster c2");
}

#[test]
fn a_member_whose_address_changed_is_told_to_update_it() {
    let moved = Member { id: 9, ..started(5, "new") };
    assert_step!(step(true, &[moved], OWN), Wait, "member update 9 --peer-urls=http://h9:2380");
}

#[test]
fn a_list_without_quorum_neither_moves_data_nor_keeps_a_member_down() {
    assert_step!(step(false, &[added(9)], OF_A_REMOVED_MEMBER), Wait, "only a quorum");
    assert_step!(step(false, &[], OF_ANOTHER_CLUSTER), Wait, "cluster c2");
    assert_step!(step(false, &[], OWN), Restart, "no quorum");
}

#[test]
fn data_is_moved_without_quorum_when_the_quorum_waits_for_this_member() {
    let roster = Roster::new(CLUSTER, vec![started(1, "a"), added(9)]);
    let view = ClusterView { roster, has_quorum: false };
    assert_step!(decide(&applicant(), Ok(&view), OF_A_REMOVED_MEMBER), MoveAside, "is new");
}

#[test]
fn a_taken_name_stops_a_join_before_data_is_moved_but_never_a_restart() {
    let namesake = started(3, "new");
    for data in [Data::Absent, OF_A_REMOVED_MEMBER] {
        assert_step!(step(true, &[namesake.clone(), added(9)], data), Refuse, "taken by member 3");
    }
    assert_step!(step(true, &[namesake.clone(), started(9, "new")], OWN), Restart, "member 9");
    assert_step!(step(true, &[namesake], Data::Absent), Wait, "taken by member 3");
}

#[test]
fn a_peer_url_that_two_members_claim_is_refused() {
    let twin = Member { id: 10, ..added(9) };
    assert_step!(step(true, &[added(9), twin], Data::Absent), Refuse, "members 9 and a");
}
