//! A row for each row of the rule. Each changes one thing about a hall that is a generation behind.

use std::{rc::Rc, time::Duration};

use super::{copy::DELETION_GRACE, identity::UNREACHABLE_LIFETIME, subscribers::RETRY, *};
use crate::{
    api::{
        ConnectionSync, ConnectionSyncSpec, ConnectionSyncStatus, EvidenceStatus, Mode,
        SecondDatabase, Selector, SourceSpec, TargetState as State, TargetStatus, acceptance_of,
        annotation,
    },
    model::{
        ApiError, Chain, Claim, Cluster, ClusterHold, Entry, Freshness, Kind, Live, NoAnswer,
        Origin, Outcome, Place, Pod, Pods, Probe, Reached, Reply, Role, Target, Version, Way,
        Write,
    },
    reconcile::memory::CopyMemory,
    support::clock::{Now, Timestamp},
    value::{Answer, Format},
};

const OLD: &str = "db:old@127.0.0.1:4500";
const NEW: &str = "db:new@127.0.0.2:4500";
const EDITED: &str = "db:new@127.0.0.3:4500";
const STAGING: &str = "db:staging@127.0.0.7:4500";
const ID: &str = "0123";
const EVERYTHING: &str = "write fdb config, app";

/// Every question has been answered, and the answers stand in the way of nothing.
struct Hall {
    sync: ConnectionSync,
    hold: Option<ClusterHold>,
    is_requested: bool,
    /// The operator's status, its ConfigMap, and an application's copy.
    copies: [Target; 3],
    answers: Answers,
    memory: Memory,
    now: Tick,
}

fn entry(text: &str) -> Rc<Entry> {
    Rc::new(Entry::new(Version::new("7").unwrap(), Some(text.into())))
}

fn cluster(status: &Target, hold: Option<ClusterHold>) -> Rc<Cluster> {
    Rc::new(Cluster {
        status: status.entry().unwrap().clone(),
        hold,
        running_version: None,
        seed: None,
        config_maps: Vec::new(),
        pods: Selector::default(),
        hall: None,
        labels: [].into(),
    })
}

fn answer(text: &str, identity: &str) -> Answer {
    Answer::from_foundationdb(text, Some(identity.to_owned())).unwrap()
}

fn second() -> SecondDatabase {
    SecondDatabase { identity: "4567".into(), clone: false }
}

impl Hall {
    fn behind() -> Self {
        let spec = ConnectionSyncSpec::new("db", "a", Mode::Repair, SourceSpec::for_cluster("fdb"));
        let mut sync = ConnectionSync::new("a", spec);
        sync.metadata.namespace = Some("home".into());
        let evidence = Some(EvidenceStatus { ids: vec!["old".into()], ..Default::default() });
        sync.status = Some(ConnectionSyncStatus {
            identity: Some(ID.into()),
            evidence,
            ..Default::default()
        });
        let copies = [
            (Kind::Cluster, "fdb", Role::OperatorStatus),
            (Kind::ConfigMap, "config", Role::OperatorConfigMap),
            (Kind::ConfigMap, "app", Role::Listed { index: 0, adopt: false }),
        ];
        let copies = copies.map(|(kind, name, role)| {
            let place = Place::new(kind, "home", name, Some("file"));
            Target::new(place, "home", role, Format::ClusterFile, Ok(Some(entry(OLD))))
        });
        let reached = Reached {
            reply: Reply { answer: answer(NEW, ID).into(), client: "test".into() },
            way: Way { origin: Origin::Seed(0), text: NEW.into() },
            bypassed: None,
        };
        let at = Now { tick: Tick::ZERO, wall: Timestamp::UNIX_EPOCH };
        let mut answers = Answers::new(Ok(reached), at);
        answers.reaches_every_coordinator = Some(true);
        answers.probes = [OLD, EDITED].map(|text| (text.into(), Some(Probe::SameDatabase))).into();
        answers.live = Some(Err(ApiError::Conflict));
        let (hold, is_requested, memory, now) = Default::default();
        Self { sync, hold, is_requested, copies, answers, memory, now }
    }

    fn set(&mut self, copy: usize, text: &str) {
        self.copies[copy].found = Ok(Some(entry(text)));
    }

    fn alter_app(&mut self, change: impl FnOnce(&mut Entry)) {
        change(Rc::make_mut(self.copies[2].found.as_mut().unwrap().as_mut().unwrap()));
    }

    fn adopt(&mut self, text: &str) {
        self.set(2, text);
        self.copies[2].role = Role::Listed { index: 0, adopt: true };
    }

    fn dialled(&mut self, probe: Option<Probe>) {
        self.answers.probes.insert(OLD.into(), probe);
    }

    /// Status says that the operator's string has led to a second database, which is silent now.
    fn lose_a_second_database(&mut self) {
        self.status().targets.push(TargetStatus {
            name: "fdb/fdb:file".into(),
            generation_id: Some("old".into()),
            leads_to: Some(second()),
            ..TargetStatus::default()
        });
        self.status().observed_acceptance = Some(acceptance_of(&self.sync));
        self.dialled(Some(Probe::Unreachable { at: Tick::ZERO }));
    }

    fn annotate(&mut self, key: &str) {
        self.sync.metadata.annotations = Some([(key.into(), "word".into())].into());
    }

    fn accept_ours(&mut self) {
        self.sync.spec.identity = ID.into();
    }

    fn remember_app(&mut self) -> &mut CopyMemory {
        self.memory.copies.entry(self.copies[2].place.clone()).or_default()
    }

    fn keep_app(&mut self) {
        let name = self.copies[2].label.clone();
        self.status().targets.push(TargetStatus { name, kept: true, ..TargetStatus::default() });
    }

    fn mend_all(&mut self) {
        (0..3).for_each(|copy| self.set(copy, NEW));
    }

    fn status(&mut self) -> &mut ConnectionSyncStatus {
        self.sync.status.as_mut().unwrap()
    }

    fn live(&self) -> Live {
        Live {
            sync: Some(self.sync.clone().into()),
            cluster: Some(cluster(&self.copies[0], self.hold)),
        }
    }

    /// Another replica has stored more evidence than the cached status has.
    fn lag_behind_live_evidence(&mut self) {
        let cached = self.status().evidence.clone();
        self.status().evidence.as_mut().unwrap().ids.push("newer".into());
        self.answers.live = Some(Ok(self.live()));
        self.status().evidence = cached;
    }

    fn rival(&mut self, namespace: &str, identity: &str) {
        let ours = Claim::of(&self.sync, &self.copies[2].place);
        let (namespace, identity) = (namespace.into(), Some(identity.into()));
        self.copies[2].claims.push(Claim { namespace, identity, ..ours });
    }

    fn into_parts(mut self) -> (Snapshot, Answers, Memory) {
        if matches!(self.answers.live, Some(Err(ApiError::Conflict))) {
            self.answers.live = Some(Ok(self.live()));
        }
        let mounting = [(self.copies[2].place.clone(), vec![Rc::new(Pod::default())])].into();
        let pods = Pods { mounting, ..Pods::default() };
        let snapshot = Snapshot {
            sync: self.sync.into(),
            stale_clients: Vec::new(),
            may_restart_pods: false,
            freshness: Freshness::Any,
            is_requested: self.is_requested,
            cluster: Some(Ok(Some(cluster(&self.copies[0], self.hold)))),
            targets: self.copies.map(Rc::new).into(),
            has_subscribers: Ok(true),
            pods,
            halls: Vec::new(),
        };
        (snapshot, self.answers, self.memory)
    }

    fn decide(self) -> Plan {
        let (now, (snapshot, answers, memory)) = (self.now, self.into_parts());
        decide(&snapshot, &answers, &memory, now)
    }
}

type Change = fn(&mut Hall);

fn plan_after(change: Change) -> Plan {
    let mut hall = Hall::behind();
    change(&mut hall);
    hall.decide()
}

/// Spaces part the writes of one chain, and commas the chains.
fn in_words(action: &Action) -> String {
    let name =
        |it: &Write| format!("{}{}", it.place.name, if it.is_release { "'s release" } else { "" });
    let names = |chains: &[Chain]| {
        let names = |chain: &Chain| chain.iter().map(name).collect::<Vec<_>>().join(" ");
        chains.iter().map(names).collect::<Vec<_>>().join(", ")
    };
    match action {
        Action::Write(chains) if chains.is_empty() => "nothing".into(),
        Action::Write(chains) => format!("write {}", names(chains)),
        Action::Suggest(chains) => format!("suggest {}", names(chains)),
        other => format!("{other:?}"),
    }
}

/// A test for each row: what changes about the hall, and what is then decided.
macro_rules! decides {
    ($($test:ident: $change:expr => $expected:expr;)*) => {$(
        #[test]
        fn $test() {
            let (found, expected) = (in_words(&plan_after($change).action), $expected);
            let is_whole = expected.starts_with(char::is_lowercase);
            let agrees = if is_whole { found == expected } else { found.starts_with(expected) };
            assert!(agrees, "`{found}`, not `{expected}`");
        }
    )*};
}

decides! {
    every_stale_copy_is_written: |_| {} => EVERYTHING;

    an_unreadable_spec_holds: |it| it.sync.spec.unreadable = Some("why".into()) => "Hold(Unreadable";
    a_skipped_cluster_holds: |it| it.hold = Some(ClusterHold::Skipped) => "Hold(Cluster(Skipped))";

    no_answer_holds: |it| it.answers.database = Err(NoAnswer::default()) => "Hold(NoAnswer)";
    half_a_new_cluster_holds: await_members => "Hold(Awaiting";
    a_published_cluster_never_waits_again: |it| { await_members(it); it.status().connection_string = Some(OLD.into()); } => EVERYTHING;

    a_hand_edit_raises_a_question: |it| { it.set(2, EDITED); it.answers.reaches_every_coordinator = None; } => "Ask(Coordinators)";
    an_unfinished_hand_edit_holds: |it| { it.set(2, EDITED); it.answers.reaches_every_coordinator = Some(false); } => "Hold(HandEdit";
    a_finished_hand_edit_is_drift: |it| it.set(2, EDITED) => EVERYTHING;

    an_unknown_string_is_dialled: |it| it.answers.probes.clear() => "Ask(Probe";
    a_verified_string_is_not_dialled: |it| { it.answers.probes.clear(); it.status().connection_string = Some(OLD.into()); } => EVERYTHING;
    a_change_during_the_dial_restarts: |it| it.dialled(None) => "Restart(DatabaseChanged)";
    a_second_database_holds: |it| it.dialled(Some(Probe::OtherDatabase(second()))) => "Hold(SecondDatabase";
    an_unreachable_string_is_overwritten: |it| it.dialled(Some(Probe::Unreachable { at: Tick::ZERO })) => EVERYTHING;
    an_unreachable_string_is_not_dialled_again_at_once: remember_a_dead_end => EVERYTHING;
    an_unreachable_string_is_dialled_again_later: |it| { remember_a_dead_end(it); it.now = UNREACHABLE_LIFETIME; } => "Ask(Probe";
    a_silent_second_database_still_holds: Hall::lose_a_second_database => "Hold(SecondDatabase";
    a_request_for_a_check_ends_no_hold: |it| { it.lose_a_second_database(); it.is_requested = true; } => "Hold(SecondDatabase";
    an_earlier_acceptance_ends_no_hold: |it| { it.accept_ours(); it.lose_a_second_database(); } => "Hold(SecondDatabase";
    accepting_our_id_ends_the_hold: |it| { it.lose_a_second_database(); it.accept_ours(); } => EVERYTHING;
    accepting_our_id_again_ends_the_hold: |it| { it.accept_ours(); it.lose_a_second_database(); it.annotate(annotation::ACCEPTED); } => EVERYTHING;
    accepting_our_id_overrules_a_live_second_database: |it| { it.lose_a_second_database(); it.dialled(Some(Probe::OtherDatabase(second()))); it.accept_ours(); } => EVERYTHING;

    observe_only_suggests: |it| it.sync.spec.mode = Mode::Observe => "suggest fdb config, app";
    a_pause_only_suggests: pause => "suggest fdb config, app";

    two_reverts_are_repaired: |it| revert_app(it, 2, "argocd") => EVERYTHING;
    a_third_revert_backs_off: |it| revert_app(it, 3, "argocd") => "write fdb config";
    three_deploys_are_repaired: |it| revert_app(it, 3, "helm") => EVERYTHING;
    a_deploy_in_a_loop_backs_off: |it| revert_app(it, 7, "kubectl") => "write fdb config";
    the_longest_back_off_is_under_a_minute: |it| { revert_app(it, 20, "argocd"); it.now = Duration::from_secs(45); } => EVERYTHING;
    a_deleted_copy_waits_for_its_owner: delete_app => "write fdb config";
    a_deleted_copy_is_created_in_the_end: |it| { delete_app(it); it.now = DELETION_GRACE; } => EVERYTHING;

    an_operators_name_raises_a_question: |it| it.copies[2].place.name = "x-config".into() => "Ask(ClusterExists";
    an_operators_name_is_refused: |it| name_app_as_an_operator_would(it, true) => "write fdb config";
    such_a_name_is_free_without_the_cluster: |it| name_app_as_an_operator_would(it, false) => "write fdb config, x-config";

    a_subscriber_is_written: subscribe => EVERYTHING;
    a_subscriber_whose_write_failed_waits: |it| { subscribe(it); refuse_app(it); } => "write fdb config";
    a_subscriber_whose_write_failed_is_retried: |it| { subscribe(it); refuse_app(it); it.now = RETRY; } => EVERYTHING;
    an_edited_subscriber_does_not_delay_the_hall: |it| { edit_subscriber(it, None); it.set(0, OLD); } => "write fdb config";
    an_edited_subscriber_raises_a_question: |it| edit_subscriber(it, None) => "Ask(Coordinators)";
    an_edited_subscriber_waits_for_the_edit_to_end: |it| edit_subscriber(it, Some(false)) => "nothing";
    an_edited_subscriber_is_drift_after_the_edit: |it| edit_subscriber(it, Some(true)) => "write app";

    nothing_is_written_before_the_pin: |it| it.status().identity = None => "Hold(Unpinned)";
    an_identity_in_the_spec_is_as_good_as_the_pin: |it| { it.status().identity = None; it.accept_ours(); } => EVERYTHING;

    a_live_read_comes_last: |it| it.answers.live = None => "Ask(Live)";
    a_failed_live_read_restarts: |it| it.answers.live = Some(Err(ApiError::Failed("away".into()))) => "Restart(Unconfirmed";
    a_deleted_sync_restarts: |it| it.answers.live = Some(Ok(Live { sync: None, ..it.live() })) => "Restart(SyncChanged)";
    a_changed_cluster_restarts: |it| { it.answers.live = Some(Ok(it.live())); it.set(0, EDITED); } => "Restart(ClusterChanged)";
    a_pause_that_the_cache_lacks_restarts: |it| { pause(it); it.answers.live = Some(Ok(it.live())); it.sync.metadata.annotations = None; } => "Restart(SyncChanged)";
    evidence_that_the_cache_lacks_restarts_an_adoption: |it| { it.adopt("placeholder"); it.alter_app(|app| app.writer = Some("kubectl".into())); it.lag_behind_live_evidence(); } => "Restart(SyncChanged)";
    evidence_that_the_cache_lacks_delays_no_other_write: Hall::lag_behind_live_evidence => EVERYTHING;

    a_hall_in_sync_is_silent: Hall::mend_all => "nothing";
    a_right_status_is_not_written: |it| it.set(0, NEW) => "write config, app";
    a_right_config_map_still_wakes_the_operator: |it| it.set(1, NEW) => EVERYTHING;
    a_wake_that_is_owed_is_made: |it| { it.mend_all(); it.memory.owes_wake = true; } => "write config";
    the_operators_config_map_is_never_created: |it| it.copies[1].found = Ok(None) => "write fdb, app";
    a_field_that_hallsync_owns_is_released: |it| { it.mend_all(); it.alter_app(|app| app.our_managed_fields_index = Some(0)); } => "write app's release";
    a_repair_comes_before_a_release: |it| it.alter_app(|app| app.our_managed_fields_index = Some(0)) => EVERYTHING;
}

#[test]
fn pods_are_refreshed_only_where_copies_may_be_written() {
    let pods = |change| plan_after(change).refreshes.iter().map(|it| it.pods.len()).sum::<usize>();
    assert_eq!(pods(|_| {}), 1);
    assert_eq!(pods(Hall::mend_all), 0);
    assert_eq!(
        pods(|it| {
            it.mend_all();
            it.remember_app().owes_refresh = true;
        }),
        1
    );
    assert_eq!(pods(pause), 0);
}

fn name_app_as_an_operator_would(hall: &mut Hall, has_a_cluster: bool) {
    hall.copies[2].place.name = "x-config".into();
    hall.answers.clusters.insert(Place::new(Kind::Cluster, "home", "x", None), Ok(has_a_cluster));
}

fn delete_app(hall: &mut Hall) {
    hall.copies[2].found = Ok(None);
    hall.remember_app().deleted_at = Some(Tick::ZERO);
}

fn pause(hall: &mut Hall) {
    hall.annotate(annotation::PAUSED);
}

fn subscribe(hall: &mut Hall) {
    hall.copies[2].role = Role::Subscriber;
}

fn refuse_app(hall: &mut Hall) {
    hall.remember_app().failure = Some((Tick::ZERO, ApiError::Failed("denied".into())));
}

/// The hall's own copies are right.
fn edit_subscriber(hall: &mut Hall, reaches_every_coordinator: Option<bool>) {
    subscribe(hall);
    [NEW, NEW, EDITED].into_iter().enumerate().for_each(|(copy, text)| hall.set(copy, text));
    hall.answers.reaches_every_coordinator = reaches_every_coordinator;
}

fn await_members(hall: &mut Hall) {
    let reached = hall.answers.database.as_mut().ok().unwrap();
    Rc::make_mut(&mut reached.reply.answer).awaiting = Some("waiting".into());
}

fn remember_a_dead_end(hall: &mut Hall) {
    hall.answers.probes.clear();
    hall.memory.probes.insert(OLD.into(), Probe::Unreachable { at: Tick::ZERO });
}

/// Each round repairs the application's copy, and the next finds it as it was.
fn revert_app(hall: &mut Hall, times: usize, manager: &str) {
    let mut reverted = Hall::behind();
    reverted.alter_app(|app| app.writer = Some(manager.into()));
    let (snapshot, answers, mut memory) = reverted.into_parts();
    memory.learn(&snapshot, &answers);
    for _ in 0..times {
        let plan = decide(&snapshot, &answers, &memory, Tick::ZERO);
        let app = snapshot.targets[2].clone();
        let write = Write::new(app.place.clone(), app.entry().cloned(), NEW.into());
        let outcome = Outcome {
            evictions: Vec::new(),
            findings: Vec::new(),
            subscribers: Vec::new(),
            writes: vec![(write, Ok(()))],
            repaired: vec![app],
            refreshes: Vec::new(),
        };
        memory.remember(&snapshot, &answers, &plan, &outcome);
        memory.learn(&snapshot, &answers);
    }
    hall.memory = memory;
}

/// A test for each row: what changes about the application's copy, and how it then stands.
macro_rules! finds {
    ($($test:ident: $change:expr => $state:ident;)*) => {$(
        #[test]
        fn $test() {
            let plan = plan_after($change);
            let finding = &plan.findings[2];
            assert_eq!(finding.state, State::$state);
            let is_written = matches!(finding.state, State::Stale | State::Missing);
            assert_eq!(in_words(&plan.action), if is_written { EVERYTHING } else { "write fdb config" });
            assert!(!format!("{:?}", finding.message).contains("hunter2"));
        }
    )*};
}

finds! {
    an_earlier_generation_is_stale: |_| {} => Stale;
    comments_and_spaces_do_not_count: |it| it.set(2, "# comment\r\n db:new@127.0.0.2:4500\n") => InSync;
    an_empty_key_is_filled: |it| it.set(2, " \n") => Stale;
    a_new_target_is_created: |it| it.copies[2].found = Ok(None) => Missing;
    another_description_is_foreign: |it| it.set(2, "billing:old@127.0.0.1:4500") => Foreign;
    an_earlier_description_is_ours: |it| { it.set(2, "billing:old@127.0.0.1:4500"); it.status().descriptions.push("billing".into()); } => Stale;
    a_namesakes_string_is_foreign: |it| it.set(2, STAGING) => Foreign;
    a_kept_key_needs_no_evidence: |it| { it.set(2, STAGING); it.keep_app(); } => Stale;
    a_string_that_has_led_here_is_evidence: |it| it.status().evidence = None => Stale;
    a_dead_string_is_evidence_at_first_contact: |it| { it.status().evidence = None; it.dialled(Some(Probe::Unreachable { at: Tick::ZERO })); } => Stale;
    a_dead_string_is_no_evidence_later: |it| { it.status().evidence = None; it.status().connection_string = Some(NEW.into()); it.dialled(Some(Probe::Unreachable { at: Tick::ZERO })); } => Foreign;
    a_password_is_foreign: |it| it.set(2, "PASSWORD=hunter2") => Foreign;
    adopt_takes_one_line: |it| it.adopt("placeholder\n") => Stale;
    adopt_takes_no_whole_file: |it| it.adopt("port: 80\npassword: hunter2") => Foreign;
    an_immutable_object_is_named: |it| it.alter_app(|entry| entry.immutable = true) => Immutable;
    an_operators_config_map_is_refused: |it| it.alter_app(|entry| entry.owned_by_operator = true) => Refused;
    a_format_of_another_database_is_refused: |it| it.copies[2].format = Format::Endpoints => Refused;
    a_secret_must_consent: |it| it.copies[2].place.kind = Kind::Secret => NoConsent;
    another_namespace_must_consent: |it| it.copies[2].place.namespace = "team".into() => NoConsent;
    consent_may_list_several_namespaces: |it| { it.copies[2].place.namespace = "team".into(); it.alter_app(|entry| entry.allow_from = Some("x, home".into())); } => Stale;
    an_unread_copy_is_unknown: |it| it.copies[2].found = Err(ApiError::Failed("away".into())) => Unknown;
    // Created in the same second, so the names decide who is older.
    an_older_database_keeps_the_key: |it| it.rival("earlier", "4567") => Refused;
    an_older_database_that_finds_it_foreign_does_not: |it| { it.rival("earlier", "4567"); it.copies[2].claims[0].finds_it_foreign = true; } => Stale;
    a_younger_database_does_not: |it| it.rival("later", "4567") => Stale;
    another_hall_of_ours_is_no_rival: |it| it.rival("earlier", ID) => Stale;
}

#[test]
fn each_write_holds_the_answer_and_rests_on_the_snapshot() {
    let Action::Write(chains) = plan_after(|_| {}).action else { panic!("nothing is written") };
    let writes = chains.concat().into_iter().map(|it| (it.over, it.text, it.wake_operator));
    let expected = [false, true, false].map(|wakes| (Some(entry(OLD)), NEW.into(), wakes));
    assert_eq!(writes.collect::<Vec<_>>(), expected);
}

#[test]
fn only_the_halls_own_database_is_believed() {
    #[rustfmt::skip]
    let rows = [
        // The pin, the way in, who answers, and whether that counts.
        (Some(ID), "renamed:x@127.0.0.1:4500", ID, true),
        (Some(ID), OLD, "4567", false),
        (Some("db"), OLD, "4567", true),
        (None, OLD, "4567", true),
        (None, "test:x@127.0.0.1:4500", "4567", false),
    ];
    for (pin, text, identity, counts) in rows {
        let mut hall = Hall::behind();
        hall.status().identity = pin.map(Into::into);
        let way = Way { origin: Origin::Seed(0), text: text.into() };
        let objection = objection(&hall.into_parts().0, &way, &answer(text, identity));
        assert_eq!(objection.is_none(), counts, "{pin:?} {text} {identity}");
    }
}
