//! A row for each row of the rule. Each changes one thing about a hall that is a generation behind.

use std::rc::Rc;

use super::*;
use crate::{
    api::{ConnectionSyncSpec, ConnectionSyncStatus, Selector, SourceSpec, TargetStatus},
    model::{
        Cluster, ClusterHold, Entry, Freshness, NoAnswer, Origin, Outcome, Place, Pods, Reply,
        Version,
    },
    support::clock::{Now, Timestamp},
};

const OLD: &str = "db:old@127.0.0.1:4500";
const NEW: &str = "db:new@127.0.0.2:4500";
const EDITED: &str = "db:new@127.0.0.3:4500";
const ID: &str = "0123";
const EVERYTHING: &str = "write fdb config, app";

/// Every question has been answered, and the answers stand in the way of nothing.
struct Hall {
    sync: ConnectionSync,
    hold: Option<ClusterHold>,
    freshness: Freshness,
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
        sync.status =
            Some(ConnectionSyncStatus { identity: Some(ID.into()), ..Default::default() });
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
        answers.leads = [OLD, EDITED].map(|text| (text.into(), Some(Lead::Here))).into();
        answers.live = Some(Err(ApiError::Conflict));
        let (hold, freshness, memory, now) = Default::default();
        Self { sync, hold, freshness, copies, answers, memory, now }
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

    fn dialled(&mut self, lead: Option<Lead>) {
        self.answers.leads.insert(OLD.into(), lead);
    }

    /// Status says that the operator's string has led to a second database, which is silent now.
    fn lose_a_second_database(&mut self) {
        self.status().targets.push(TargetStatus {
            name: "fdb/fdb:file".into(),
            generation_id: Some("old".into()),
            leads_to: Some(second()),
            ..TargetStatus::default()
        });
        self.dialled(Some(Lead::Nowhere { at: Tick::ZERO }));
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

    fn rival(&mut self, namespace: &str, identity: &str) {
        let ours = Claim::of(&self.sync, &self.copies[2].place);
        let (namespace, identity) = (namespace.into(), Some(identity.into()));
        self.copies[2].claims.push(Claim { namespace, identity, ..ours });
    }

    fn into_parts(mut self) -> (Snapshot, Answers, Memory) {
        if matches!(self.answers.live, Some(Err(ApiError::Conflict))) {
            self.answers.live = Some(Ok(self.live()));
        }
        let snapshot = Snapshot {
            sync: self.sync.into(),
            freshness: self.freshness,
            cluster: Some(Ok(Some(cluster(&self.copies[0], self.hold)))),
            targets: self.copies.map(Rc::new).into(),
            has_subscribers: Ok(true),
            pods: Pods::default(),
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
    let names = |chains: &[Chain]| {
        let names =
            |chain: &Chain| chain.iter().map(|it| &*it.place.name).collect::<Vec<_>>().join(" ");
        chains.iter().map(names).collect::<Vec<_>>().join(", ")
    };
    match action {
        Action::Write(chains) if chains.is_empty() => "nothing".into(),
        Action::Write(chains) => format!("write {}", names(chains)),
        Action::Suggest(chains) => format!("suggest {}", names(chains)),
        other => format!("{other:?}"),
    }
}

#[test]
fn the_first_row_that_applies_decides() {
    #[rustfmt::skip]
    let rows: &[(Change, &str)] = &[
        (|_| {}, EVERYTHING),
        // 1
        (|it| it.sync.spec.unreadable = Some("why".into()), "Hold(Unreadable"),
        (|it| it.hold = Some(ClusterHold::Skipped), "Hold(Cluster(Skipped))"),
        // 2
        (|it| it.answers.database = Err(NoAnswer::default()), "Hold(NoAnswer)"),
        (await_members, "Hold(Awaiting"),
        (|it| { await_members(it); it.status().connection_string = Some(OLD.into()); }, EVERYTHING),
        // 3
        (|it| { it.set(2, EDITED); it.answers.reaches_every_coordinator = None; }, "Ask(Coordinators)"),
        (|it| { it.set(2, EDITED); it.answers.reaches_every_coordinator = Some(false); }, "Hold(HandEdit"),
        (|it| it.set(2, EDITED), EVERYTHING),
        // 4
        (|it| it.answers.leads.clear(), "Ask(Lead"),
        (|it| { it.answers.leads.clear(); it.status().connection_string = Some(OLD.into()); }, EVERYTHING),
        (|it| it.dialled(None), "Restart(DatabaseChanged)"),
        (|it| it.dialled(Some(Lead::Elsewhere(second()))), "Hold(SecondDatabase"),
        (|it| it.dialled(Some(Lead::Nowhere { at: Tick::ZERO })), EVERYTHING),
        (Hall::lose_a_second_database, "Hold(SecondDatabase"),
        (|it| { it.lose_a_second_database(); it.freshness = Freshness::Live; }, EVERYTHING),
        (remember_a_dead_end, EVERYTHING),
        (|it| { remember_a_dead_end(it); it.now = DEAD_END_LIFETIME; }, "Ask(Lead"),
        // 5
        (|it| it.sync.spec.mode = Mode::Observe, "suggest fdb config, app"),
        (pause, "suggest fdb config, app"),
        // 6
        (|it| revert_app(it, 2), EVERYTHING),
        (|it| revert_app(it, 3), "write fdb config"),
        (|it| { revert_app(it, 3); it.now = Duration::from_mins(1); }, EVERYTHING),
        // 7
        (subscribe, EVERYTHING),
        (|it| { subscribe(it); refuse_app(it); }, "write fdb config"),
        (|it| { subscribe(it); refuse_app(it); it.now = SUBSCRIBER_RETRY; }, EVERYTHING),
        (|it| { edit_subscriber(it, None); it.set(0, OLD); }, "write fdb config"),
        (|it| edit_subscriber(it, None), "Ask(Coordinators)"),
        (|it| edit_subscriber(it, Some(false)), "nothing"),
        (|it| edit_subscriber(it, Some(true)), "write app"),
        // 8
        (|it| it.status().identity = None, "Hold(Unpinned)"),
        (|it| { it.status().identity = None; it.sync.spec.identity = ID.into(); }, EVERYTHING),
        // 9
        (|it| it.answers.live = None, "Ask(Live)"),
        (|it| it.answers.live = Some(Err(ApiError::Failed("away".into()))), "Restart(Unconfirmed"),
        (|it| it.answers.live = Some(Ok(Live { sync: None, ..it.live() })), "Restart(SyncChanged)"),
        (|it| { it.answers.live = Some(Ok(it.live())); it.set(0, EDITED); }, "Restart(ClusterChanged)"),
        (|it| { pause(it); it.answers.live = Some(Ok(it.live())); it.sync.metadata.annotations = None; }, "Restart(SyncChanged)"),
        // The order of the writes, and waking the operator.
        (|it| (0..3).for_each(|copy| it.set(copy, NEW)), "nothing"),
        (|it| it.set(0, NEW), "write config, app"),
        (|it| it.set(1, NEW), EVERYTHING),
        (|it| { (0..3).for_each(|copy| it.set(copy, NEW)); it.memory.owes_wake = true; }, "write config"),
        (|it| it.copies[1].found = Ok(None), "write fdb, app"),
    ];
    for (row, (change, expected)) in rows.iter().enumerate() {
        let found = in_words(&plan_after(*change).action);
        let is_whole = expected.starts_with(char::is_lowercase);
        let agrees = if is_whole { found == *expected } else { found.starts_with(expected) };
        assert!(agrees, "row {row} gave `{found}`, not `{expected}`");
    }
}

fn pause(hall: &mut Hall) {
    hall.sync.metadata.annotations = Some([("hallsync.dev/paused".into(), String::new())].into());
}

fn subscribe(hall: &mut Hall) {
    hall.copies[2].role = Role::Subscriber;
}

fn refuse_app(hall: &mut Hall) {
    hall.memory.refusals.insert(hall.copies[2].place.clone(), (Tick::ZERO, "denied".into()));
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
    hall.answers.leads.clear();
    hall.memory.leads.insert(OLD.into(), Lead::Nowhere { at: Tick::ZERO });
}

/// Each round repairs the application's copy, and the next finds it as it was.
fn revert_app(hall: &mut Hall, times: usize) {
    let (snapshot, answers, mut memory) = Hall::behind().into_parts();
    for _ in 0..times {
        let plan = decide(&snapshot, &answers, &memory, Tick::ZERO);
        let app = snapshot.targets[2].clone();
        let write = Write::new(app.place.clone(), app.entry().cloned(), NEW.into());
        let outcome = Outcome {
            findings: Vec::new(),
            subscribers: Vec::new(),
            writes: vec![(write, Ok(()))],
            repaired: vec![app],
        };
        memory.remember(&snapshot, &answers, &plan, &outcome);
        memory.learn(&snapshot, &answers);
    }
    hall.memory = memory;
}

#[test]
fn a_listed_copy_is_written_only_if_it_is_plainly_ours() {
    #[rustfmt::skip]
    let rows: &[(Change, State)] = &[
        (|_| {}, State::Stale),
        (|it| it.set(2, "# comment\r\n db:new@127.0.0.2:4500\n"), State::InSync),
        (|it| it.set(2, " \n"), State::Stale),
        (|it| it.copies[2].found = Ok(None), State::Missing),
        (|it| it.set(2, "billing:x@127.0.0.1:4500"), State::Foreign),
        (|it| { it.set(2, "billing:x@127.0.0.1:4500"); it.status().descriptions.push("billing".into()); }, State::Stale),
        (|it| it.set(2, "PASSWORD=hunter2"), State::Foreign),
        (|it| it.adopt("placeholder\n"), State::Stale),
        (|it| it.adopt("port: 80\npassword: hunter2"), State::Foreign),
        (|it| it.alter_app(|entry| entry.immutable = true), State::Immutable),
        (|it| it.alter_app(|entry| entry.owned_by_operator = true), State::Refused),
        (|it| it.copies[2].format = Format::Endpoints, State::Refused),
        (|it| it.copies[2].place.kind = Kind::Secret, State::NoConsent),
        (|it| it.copies[2].place.namespace = "team".into(), State::NoConsent),
        (|it| { it.copies[2].place.namespace = "team".into(); it.alter_app(|entry| entry.allow_from = Some("x, home".into())); }, State::Stale),
        (|it| it.copies[2].found = Err(ApiError::Failed("away".into())), State::Unknown),
        // Created in the same second, so the names decide who is older.
        (|it| it.rival("earlier", "4567"), State::Refused),
        (|it| it.rival("later", "4567"), State::Stale),
        (|it| it.rival("earlier", ID), State::Stale),
    ];
    for (row, (change, expected)) in rows.iter().enumerate() {
        let plan = plan_after(*change);
        let finding = &plan.findings[2];
        assert_eq!(finding.state, *expected, "row {row}");
        let is_written = matches!(expected, State::Stale | State::Missing);
        let writes = if is_written { EVERYTHING } else { "write fdb config" };
        assert_eq!(in_words(&plan.action), writes, "row {row}");
        assert!(!format!("{:?}", finding.message).contains("hunter2"), "row {row}");
    }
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
