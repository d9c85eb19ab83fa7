//! A random schedule: one to three halls, at least five generation changes, and trouble between them.

use std::time::Duration;

use fastrand::Rng;
use serde_saphyr::{Location, Spanned};

use super::{
    file::{
        ALL, CONFIG_MAP, Dialect, HallSetup, Mount, Obstacle, OperatorKind, PodKind, STATUS,
        Scenario, Spell, Step, SubscriberSetup, TargetKind, TargetSetup, TriggerSet, WorkloadKind,
    },
    words::{Content, GenerationName, Period, Shift},
};
use crate::value::Format;

pub fn random(rng: &mut Rng) -> Scenario {
    let dialect = if rng.u8(..6) == 0 { Dialect::Etcd } else { Dialect::FoundationDB };
    let mut author = Author {
        front_door: dialect == Dialect::Etcd && rng.bool(),
        rng,
        dialect,
        halls: Vec::new(),
        subscribers: Vec::new(),
        steps: Vec::new(),
        generations: 1,
    };
    for name in ["a", "b", "c"].into_iter().take(author.pick([1, 2, 3, 3, 3])) {
        let hall = author.hall(name);
        author.halls.push(hall);
    }
    for name in ["team", "crew"].into_iter().take(author.pick([0, 0, 1, 2])) {
        let obstacle = author.one_in(5).then(|| {
            author.pick([Obstacle::Immutable, Obstacle::NoConsent, Obstacle::NotAdmitted])
        });
        let holds = Some(author.content());
        let workload = author.one_in(4).then(|| {
            use WorkloadKind::{Broken, Job, Labelled, Unlabelled};
            author.pick([Labelled, Labelled, Labelled, Unlabelled, Job, Broken])
        });
        author.subscribers.push(SubscriberSetup {
            name: name.to_owned(),
            holds,
            obstacle,
            workload,
        });
    }
    author.schedule();
    Scenario {
        version: unplaced(1),
        about: String::new(),
        database: dialect,
        front_door: author.front_door,
        generations: Vec::new(),
        halls: unplaced(author.halls.into_iter().map(unplaced).collect()),
        subscribers: author.subscribers.into_iter().map(unplaced).collect(),
        steps: author.steps.into_iter().map(unplaced).collect(),
    }
}

fn unplaced<T>(value: T) -> Spanned<T> {
    Spanned::new(value, Location::UNKNOWN, Location::UNKNOWN)
}

struct Author<'a> {
    rng: &'a mut Rng,
    dialect: Dialect,
    front_door: bool,
    halls: Vec<HallSetup>,
    subscribers: Vec<SubscriberSetup>,
    steps: Vec<Step>,
    generations: usize,
}

impl Author<'_> {
    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    /// Short periods find races, and long ones let timers run out.
    fn period(&mut self, longest_seconds: u64) -> Period {
        let longest = longest_seconds * self.pick([20, 200, 1000]);
        Period(Duration::from_millis(self.rng.u64(1..=longest)))
    }

    fn hall(&mut self, name: &str) -> HallSetup {
        use {OperatorKind as O, TriggerSet as T};
        let operator = self.pick([O::V1, O::V1, O::V1, O::V2, O::V2, O::V2, O::V2, O::None]);
        let has_operator = operator != O::None && self.dialect == Dialect::FoundationDB;
        let mut targets = Vec::new();
        for name in
            ["app", "web"].into_iter().take(self.pick([0, 0, 1, 2]).max((!has_operator).into()))
        {
            let target = self.target(name);
            if target.format != Some(Format::MemberMap) && self.one_in(5) {
                targets.push(TargetSetup { key: Some("second".to_owned()), ..target.clone() });
            }
            targets.push(target);
        }
        HallSetup {
            name: name.to_owned(),
            holds: None,
            seed: self.rng.bool().then_some(GenerationName(0)),
            mistyped_seed: has_operator && self.one_in(6),
            credentials: self.rng.bool(),
            operator,
            server_side_apply: self.one_in(3),
            pods: self.pick([PodKind::Split, PodKind::Split, PodKind::Unified, PodKind::Monitored]),
            client: (has_operator && self.one_in(6))
                .then(|| self.pick([Mount::Volume, Mount::SubPath])),
            targets,
            interval: Period(Duration::from_secs(self.pick([10, 30, 60]))),
            triggers: self.pick([
                T::None,
                T::Watches,
                T::Watches,
                T::Watches,
                T::WatchesAndPoll,
                T::WatchesAndPoll,
            ]),
        }
    }

    fn target(&mut self, name: &str) -> TargetSetup {
        let format = match self.dialect {
            Dialect::FoundationDB => Format::ClusterFile,
            Dialect::Etcd => {
                self.pick([Format::Endpoints, Format::InitialCluster, Format::MemberMap])
            }
        };
        let is_whole = format == Format::MemberMap;
        let is_secret = !is_whole && self.one_in(4);
        let misnamed = if is_secret { Obstacle::Immutable } else { Obstacle::OperatorsName };
        let obstacles = [Obstacle::Immutable, Obstacle::Forbidden, Obstacle::NoConsent, misnamed];
        TargetSetup {
            name: name.to_owned(),
            key: (!is_whole).then(|| "first".to_owned()),
            kind: if is_secret { TargetKind::Secret } else { TargetKind::ConfigMap },
            format: Some(format),
            holds: Some(self.content()),
            adopt: self.one_in(4),
            obstacle: self.one_in(8).then(|| self.pick(obstacles)),
        }
    }

    fn generation(&mut self) -> GenerationName {
        GenerationName(self.rng.usize(..self.generations))
    }

    fn content(&mut self) -> Content {
        match (self.rng.u8(..15), self.dialect) {
            (0, _) => Content::Missing,
            (1, _) => Content::Empty,
            (2, _) => Content::Garbage,
            (3, Dialect::FoundationDB) => Content::Foreign,
            (4, Dialect::FoundationDB) => Content::Commented(GenerationName(self.generations - 1)),
            (5, _) => Content::Unrelated,
            (6, _) => Content::File,
            (7, Dialect::FoundationDB) => Content::Embedded(self.generation()),
            (8, _) => Content::Namesake,
            (9, Dialect::FoundationDB) => Content::Mangled(GenerationName(self.generations - 1)),
            (3 | 9, Dialect::Etcd) if self.front_door => Content::FrontDoor,
            _ => Content::Generation(self.generation()),
        }
    }

    fn push(&mut self, step: Step) {
        self.generations += usize::from(step.makes_a_generation());
        self.steps.push(step);
    }

    /// Adds `step`, followed by some waits and up to two random faults.
    fn unhurried(&mut self, step: Step) {
        self.push(step);
        for _ in 0..self.pick([0, 0, 1, 1, 2]) {
            self.wait(3);
            self.trouble();
        }
        self.wait(12);
    }

    fn wait(&mut self, longest_seconds: u64) {
        let period = self.period(longest_seconds);
        self.push(Step::Wait(period));
    }

    fn schedule(&mut self) {
        self.unhurried(Step::Start(ALL.to_owned()));
        let changes = self.rng.usize(5..=7);
        let recovery_before = self.rng.usize(..changes * 2 + 2);
        for change in 0..=changes {
            if change == recovery_before && self.dialect == Dialect::FoundationDB {
                if self.one_in(3) { self.hand_edit() } else { self.second_database() }
            }
            let hall = self.rng.usize(..self.halls.len());
            self.unhurried(match self.dialect {
                _ if change == changes => break,
                Dialect::FoundationDB => Step::ChangeCoordinators(self.halls[hall].name.clone()),
                Dialect::Etcd => {
                    [Step::AddMember, Step::StartMember, Step::RemoveMember][change % 3].clone()
                }
            });
        }
        let waits = self
            .steps
            .iter()
            .map(|step| if let Step::Wait(period) = step { period.0 } else { Duration::ZERO });
        self.steps.insert(0, Step::RandomFaults(Period(waits.sum())));
    }

    fn trouble(&mut self) {
        let setup = &self.halls[self.rng.usize(..self.halls.len())];
        let (hall, has_operator) = (setup.name.clone(), setup.has_operator(self.dialect));
        let copies: Vec<&str> = setup
            .copy_names(self.dialect)
            .chain(self.subscribers.iter().map(|it| &*it.name))
            .collect();
        let copy = copies[self.rng.usize(..copies.len())].to_owned();
        let spell = Spell { hall: hall.clone(), r#for: self.period(40) };
        let step = match self.rng.u8(..23) {
            0 => Step::Crash(hall),
            1 => Step::Pause(spell),
            2 => Step::CutFromDatabase(spell),
            3 => Step::CutFromApiServer(spell),
            4 => Step::DropEvents(spell),
            5 => Step::DelayEvents(spell),
            6 => Step::JumpClock {
                hall,
                by: Shift { is_back: self.rng.bool(), period: self.period(3600) },
            },
            7 => Step::Outage(self.period(20)),
            8 => Step::CheckNow(hall),
            9 => Step::GitOps { hall, copy, restores: self.generation(), r#for: spell.r#for },
            10 | 11 => match self.content() {
                Content::Missing if copy == STATUS => {
                    Step::Write { hall, copy, value: Content::Empty }
                }
                Content::Embedded(name) if [STATUS, CONFIG_MAP].contains(&&*copy) => {
                    Step::Write { hall, copy, value: Content::Generation(name) }
                }
                // Never put a namesake's string in the operator's status: a hall with nothing
                // pinned trusts that string, as the docs warn.
                Content::Namesake if copy == STATUS => {
                    Step::Write { hall, copy, value: Content::Garbage }
                }
                value => Step::Write { hall, copy, value },
            },
            12 => return self.for_a_while(Step::Observe(hall.clone()), Step::Repair(hall)),
            13 if has_operator => {
                return self.for_a_while(Step::Skip(hall.clone()), Step::Unskip(hall));
            }
            14 | 15 if has_operator => Step::StallOperator(spell),
            16 | 17 if self.dialect == Dialect::FoundationDB => Step::RetireCoordinators,
            18 => Step::Stranger(hall),
            19 => return self.for_a_while(Step::Suspend(hall.clone()), Step::Resume(hall)),
            20 => Step::Namesake(hall),
            _ => Step::SecondLeader(spell),
        };
        self.push(step);
    }

    /// Adds `on`, and usually `off` a while later, since people sometimes forget to switch back.
    fn for_a_while(&mut self, on: Step, off: Step) {
        self.unhurried(on);
        if !self.one_in(3) {
            self.push(off);
        }
    }

    /// A person points some halls at `generation`, under `spec.skip` as upstream prescribes, or without.
    fn point(&mut self, generation: GenerationName, everywhere: bool) {
        for index in 0..self.halls.len() {
            let hall = self.halls[index].name.clone();
            if !self.halls[index].has_operator(self.dialect) || (!everywhere && self.one_in(3)) {
                continue;
            }
            let is_careful = !self.one_in(4);
            self.steps.extend(is_careful.then(|| Step::Skip(hall.clone())));
            self.wait(2);
            self.push(Step::Point { hall: hall.clone(), at: generation });
            self.wait(4);
            self.steps.extend(is_careful.then_some(Step::Unskip(hall)));
        }
    }

    /// A restore beside the old database, or a rebuild under the same name.
    fn second_database(&mut self) {
        let (old, new) = (GenerationName(0), GenerationName(self.generations));
        let (is_rebuild, ending) = (self.rng.bool(), self.rng.u8(..6));
        if is_rebuild {
            self.unhurried(Step::DeleteDatabase(old));
        }
        self.push(Step::RestoreDatabase);
        // An operator left on the old database would fight the accepted one for ever.
        self.point(new, ending > 2 && !is_rebuild);
        self.wait(30);
        match ending {
            0 => {
                self.unhurried(Step::DeleteDatabase(new));
                self.unhurried(Step::CheckNow(ALL.to_owned()));
                if !is_rebuild && self.rng.bool() {
                    self.unhurried(Step::Accept { hall: ALL.to_owned(), database: old });
                }
            }
            1 => self.point(GenerationName(new.0 - 1), false),
            2 => {}
            _ => self.unhurried(Step::Accept { hall: ALL.to_owned(), database: new }),
        }
    }

    fn hand_edit(&mut self) {
        let edited = GenerationName(self.generations);
        self.push(Step::EditAddresses);
        self.point(edited, false);
        for _ in 0..self.rng.u8(..4) {
            self.unhurried(Step::FlipAnswer);
        }
        if !self.one_in(4) {
            self.unhurried(Step::FinishEdit);
        }
    }
}
