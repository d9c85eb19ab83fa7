//! The simulator can fail: each mutant breaks the promise that it should, within so many seeds.

use super::{
    built_in,
    mutant::{Bug, broken_by},
    run,
};
use crate::simulate::promise::Promise;

macro_rules! caught {
    ($($test:ident: $bug:ident breaks $promise:ident within $seeds:literal;)*) => {$(
        #[test]
        fn $test() {
            let is_caught = |&seed: &u64| broken_by(Bug::$bug, None, seed) == Some(Promise::$promise);
            let seed = (0..$seeds).find(is_caught).expect("no random schedule catches it");
            println!("{:?} is first caught by seed {seed}", Bug::$bug);
            assert_eq!(run(None, seed, None).violation, None);
        }
    )*};
}

// docs/guarantees.md states the largest of these bounds.
caught! {
    voting_is_caught: Voting breaks OnlyWhatWasReported within 50;
    trusting_the_echo_key_is_caught: TrustingTheEchoKey breaks NoAnswerNoVerdict within 50;
    asking_before_the_snapshot_is_caught: AskingBeforeTheSnapshot breaks NeverBack within 1000;
    an_unconditional_write_is_caught: UnconditionalWrite breaks NeverBack within 500;
    writing_the_config_map_first_is_caught: ConfigMapBeforeStatus breaks StatusFirst within 50;
    comparing_ids_only_is_caught: ComparingIdsOnly breaks Converges within 200;
    skipping_the_identity_check_is_caught: NoIdentityCheck breaks OnlyWhatWasReported within 100;
    having_no_timer_is_caught: NoTimer breaks Converges within 50;
    ignoring_a_hold_is_caught: IgnoringHolds breaks RecoveryStands within 100;
    ignoring_a_pause_is_caught: IgnoringAPause breaks RecoveryStands within 200;
    overwriting_without_a_dial_is_caught: NoDialBeforeOverwriting breaks RecoveryStands within 100;
    overwriting_a_hand_edit_is_caught: OverwritingAHandEdit breaks RecoveryStands within 200;
    trusting_a_cached_spec_is_caught: TrustingACachedSpec breaks RecoveryStands within 1000;
    dialling_a_stranger_is_caught: DiallingAStranger breaks NothingLostOrLeaked within 200;
    overwriting_a_wrong_target_is_caught: OverwritingAWrongTarget breaks NothingLostOrLeaked within 50;
    quoting_a_wrong_target_is_caught: QuotingAWrongTarget breaks NothingLostOrLeaked within 50;
    forgetting_what_was_replaced_is_caught: ForgettingWhatItReplaced breaks NothingLostOrLeaked within 50;
    trusting_a_description_is_caught: TrustingADescription breaks NothingLostOrLeaked within 200;
    trusting_a_port_is_caught: TrustingAPort breaks NothingLostOrLeaked within 1000;
    replacing_a_front_door_is_caught: ReplacingAFrontDoor breaks NothingLostOrLeaked within 1000;
    forgetting_the_evidence_is_caught: ForgettingTheEvidence breaks Converges within 200;
    passing_a_mangled_string_is_caught: PassingAMangledString breaks Converges within 1000;
    taking_a_check_for_an_acceptance_is_caught: TakingACheckForAnAcceptance breaks RecoveryStands within 1000;
    recreating_at_once_is_caught: RecreatingAtOnce breaks NothingLostOrLeaked within 1000;
    keeping_ownership_is_caught: KeepingOwnership breaks Converges within 50;
    overwriting_the_adoption_record_is_caught: OverwritingTheAdoptionRecord breaks NothingLostOrLeaked within 50;
    serving_another_databases_subscriber_is_caught: ServingAnotherDatabasesSubscriber breaks NothingLostOrLeaked within 500;
    admitting_every_namespace_is_caught: AdmittingEveryNamespace breaks OnlyTheNamedField within 500;
    taking_an_operators_name_is_caught: TakingAnOperatorsName breaks OnlyTheNamedField within 500;
    grouping_by_name_is_caught: GroupingByName breaks OnlyWhatWasReported within 50;
    evicting_without_the_label_is_caught: EvictingWithoutTheLabel breaks OnlyNeededRestarts within 1000;
    evicting_a_job_is_caught: EvictingAJob breaks OnlyNeededRestarts within 1000;
    evicting_without_need_is_caught: EvictingWithoutNeed breaks OnlyNeededRestarts within 1000;
    evicting_out_of_turn_is_caught: EvictingOutOfTurn breaks OnlyNeededRestarts within 1000;
    not_waiting_for_the_replacement_is_caught: NotWaitingForTheReplacement breaks OnlyNeededRestarts within 1000;
    restarting_in_a_loop_is_caught: RestartingInALoop breaks OnlyNeededRestarts within 1000;
}

#[test]
fn each_named_scenario_fails_under_the_bug_that_it_is_about() {
    for (name, bug, promise) in [
        ("stale-state", Bug::UnconditionalWrite, Promise::NeverBack),
        ("intermediate-state", Bug::ConfigMapBeforeStatus, Promise::StatusFirst),
        ("unobserved-state", Bug::NoTimer, Promise::Expectation),
        ("no-answer", Bug::TrustingTheEchoKey, Promise::NoAnswerNoVerdict),
        ("restored-database", Bug::NoDialBeforeOverwriting, Promise::RecoveryStands),
        ("rebuilt-database", Bug::NoIdentityCheck, Promise::OnlyWhatWasReported),
        ("hand-edit", Bug::OverwritingAHandEdit, Promise::RecoveryStands),
        ("wrong-targets", Bug::OverwritingAWrongTarget, Promise::NothingLostOrLeaked),
        ("evidence", Bug::TrustingAPort, Promise::NothingLostOrLeaked),
        ("evidence", Bug::ReplacingAFrontDoor, Promise::NothingLostOrLeaked),
        ("restarts", Bug::RestartingInALoop, Promise::OnlyNeededRestarts),
        ("restarts", Bug::IgnoringAPause, Promise::RecoveryStands),
        ("stranger", Bug::DiallingAStranger, Promise::NothingLostOrLeaked),
    ] {
        let found = broken_by(bug, Some(&built_in(name)), 0);
        assert!(found == Some(promise), "{name}, {bug:?}: {found:?}");
    }
}
