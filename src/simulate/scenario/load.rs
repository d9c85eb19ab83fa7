//! Finding a scenario, and refusing a wrong one with the line that is wrong.

use std::{fs::File, io::Read, path::Path, time::Duration};

use anyhow::{Context, anyhow, ensure};
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::{
    file::{
        ALL, CONFIG_MAP, Dialect, HallSetup, Obstacle, STATUS, Scenario, Step, SubscriberSetup,
        TargetKind, TargetSetup,
    },
    words::{Content, GenerationName, LONGEST},
};
use crate::{
    support::text::{kubernetes_name, printable},
    value::{Format, Value},
};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 * 1024;
const MAX_HALLS: usize = 16;
const MAX_TARGETS: usize = 64;
const MAX_GENERATIONS: usize = 1000;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../simulations/", $name, ".yaml")))),*]
    };
}

/// The files of `simulations/`, by name.
pub const BUILT_IN: &[(&str, &str)] = embedded![
    "incident",
    "stranded-hall",
    "rolling-changes",
    "stale-state",
    "intermediate-state",
    "unobserved-state",
    "etcd-member-replacement",
    "no-answer",
    "restored-database",
    "cloned-database",
    "rebuilt-database",
    "mistyped-seed",
    "hand-edit",
    "gitops",
    "slow-operator",
    "wrong-targets",
    "evidence",
    "stranger",
    "subscribers",
    "restarts",
];

/// `name` is a built-in scenario's, or else a file's path.
pub fn load(name: &Path) -> anyhow::Result<Scenario> {
    let text = match BUILT_IN.iter().find(|(known, _)| name == Path::new(known)) {
        Some((_, text)) => (*text).to_owned(),
        None => read(name).with_context(|| {
            format!("{} is neither built in (see --list) nor a readable file", name.display())
        })?,
    };
    Scenario::parse(&text).map_err(|error| anyhow!("{}: {error}", name.display()))
}

fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over {MAX_BYTES} bytes");
    String::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8"))
}

fn at<T>(place: &Spanned<T>, result: Result<(), String>) -> Result<(), String> {
    result.map_err(|cause| format!("line {}: {cause}", place.referenced.line()))
}

fn require(holds: bool, cause: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause()) }
}

fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str(text).map_err(|error| {
        let message = error.without_snippet().render_with_formatter(&UserMessageFormatter);
        let Some(place) = error.location() else { return message };
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let line = text.lines().zip(1..).find(|(_, number)| *number == place.line());
        let has_odd_space = line.is_some_and(|(line, _)| line.contains('\u{a0}'));
        let hint = if has_odd_space { "; this line has a no-break space" } else { "" };
        format!("line {}: {cause}{hint}", place.line())
    })
}

impl Scenario {
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Spanned<u32>,
        }
        let is_supported = |version: &Spanned<u32>| {
            let cause = || format!("this hallsync reads version {VERSION}, not {}", version.value);
            at(version, require(version.value == VERSION, cause))
        };
        // If a file for another version fails to parse, report the version and not its unknown
        // fields.
        let scenario: Self = from_yaml(text).map_err(|error| {
            let later =
                from_yaml(text).ok().and_then(|Versioned { version }| is_supported(&version).err());
            later.unwrap_or(error)
        })?;
        is_supported(&scenario.version)?;
        scenario.check().map(|()| scenario)
    }

    pub fn check(&self) -> Result<(), String> {
        let mut seen = Vec::new();
        for text in &self.generations {
            at(text, self.check_generation(&text.value, &mut seen))?;
        }
        let halls = &self.halls.value;
        let fits = (1..=MAX_HALLS).contains(&halls.len());
        at(&self.halls, require(fits, || format!("list from 1 to {MAX_HALLS} halls")))?;
        let mut generations = self.generations.len().max(1);
        for (index, hall) in halls.iter().enumerate() {
            let is_new = halls[..index].iter().all(|other| other.value.name != hall.value.name);
            at(hall, require(is_new, || "this hall is listed twice".into()))?;
            at(hall, self.check_hall(&hall.value, generations))?;
        }
        for (index, subscriber) in self.subscribers.iter().enumerate() {
            let SubscriberSetup { name, holds, obstacle, .. } = &subscriber.value;
            let earlier = self.subscribers[..index].iter().map(|other| &*other.value.name);
            let mut taken =
                earlier.chain(halls.iter().flat_map(|it| it.value.copy_names(self.database)));
            let fits = index < MAX_TARGETS
                && !matches!(obstacle, Some(Obstacle::Forbidden | Obstacle::OperatorsName))
                && taken.all(|it| it != name);
            let cause = || {
                format!(
                    "list up to {MAX_TARGETS} subscribers, each with a name of its own, and none forbidden or operatorsName"
                )
            };
            at(subscriber, check_name(name, STATUS).and(require(fits, cause)))?;
            at(subscriber, holds.iter().try_for_each(|it| self.check_content(*it, generations)))?;
        }
        let mut waited = Duration::ZERO;
        for step in &self.steps {
            at(step, self.check_step(&step.value, generations))?;
            generations += usize::from(step.value.makes_a_generation());
            waited += match &step.value {
                Step::Wait(period) => period.0,
                Step::Expect(expectation) => expectation.within.0,
                _ => Duration::ZERO,
            };
            let is_bounded = waited <= LONGEST && generations <= MAX_GENERATIONS;
            let cause =
                || format!("a scenario may last 30d and have {MAX_GENERATIONS} generations");
            at(step, require(is_bounded, cause))?;
        }
        Ok(())
    }

    fn needs(&self, dialect: Dialect, what: &str) -> Result<(), String> {
        let name = if dialect == Dialect::Etcd { "etcd" } else { "FoundationDB" };
        require(self.database == dialect, || format!("{what} needs `database: {name}`"))
    }

    fn check_generation(&self, text: &str, seen: &mut Vec<Value>) -> Result<(), String> {
        self.needs(Dialect::FoundationDB, "`generations`")?;
        let value = Format::ClusterFile.parse(text).map_err(|error| error.cause)?.value;
        for earlier in &*seen {
            require(earlier.generation != value.generation, || {
                "this generation ID is listed twice".into()
            })?;
            require(earlier.description == value.description, || {
                "every generation needs the same description".into()
            })?;
        }
        seen.push(value);
        Ok(())
    }

    fn check_hall(&self, hall: &HallSetup, generations: usize) -> Result<(), String> {
        check_name(&hall.name, ALL)?;
        hall.holds.into_iter().chain(hall.seed).try_for_each(|name| exists(name, generations))?;
        let intervals = Duration::from_secs(1)..=Duration::from_hours(24);
        require(intervals.contains(&hall.interval.0), || "an interval is from 1s to 24h".into())?;
        if hall.mistyped_seed {
            self.needs(Dialect::FoundationDB, "`mistypedSeed`")?;
        }
        let can_mount = hall.client.is_none() || hall.has_operator(self.database);
        require(can_mount, || "`client` needs an operator, whose ConfigMap it mounts".into())?;
        require(hall.targets.len() <= MAX_TARGETS, || {
            format!("a hall has at most {MAX_TARGETS} targets")
        })?;
        hall.targets.iter().enumerate().try_for_each(|(index, target)| {
            self.check_target(target, &hall.targets[..index], generations)
                .map_err(|cause| format!("target {} of this hall: {cause}", index + 1))
        })
    }

    fn check_target(
        &self,
        target: &TargetSetup,
        earlier: &[TargetSetup],
        generations: usize,
    ) -> Result<(), String> {
        check_name(&target.name, STATUS)?;
        target.key.iter().try_for_each(|key| kubernetes_name(key).map(drop))?;
        target.holds.iter().try_for_each(|content| self.check_content(*content, generations))?;
        match target.format {
            Some(Format::ClusterFile) => self.needs(Dialect::FoundationDB, "this format")?,
            Some(_) => self.needs(Dialect::Etcd, "this format")?,
            None => {}
        }
        let fits = match target.obstacle {
            Some(Obstacle::NotAdmitted) => false,
            Some(Obstacle::OperatorsName) => target.kind == TargetKind::ConfigMap,
            _ => true,
        };
        require(fits, || {
            "notAdmitted is for a subscriber, and operatorsName for a ConfigMap".into()
        })?;
        let is_whole = |target: &TargetSetup| target.format == Some(Format::MemberMap);
        let fits =
            !is_whole(target) || (target.kind == TargetKind::ConfigMap && target.key.is_none());
        require(fits, || "MemberMap fills a whole ConfigMap, and takes no key".into())?;
        let shares_well = |other: &TargetSetup| {
            other.key.is_some()
                && target.key.is_some()
                && other.key != target.key
                && (other.kind, other.obstacle) == (target.kind, target.obstacle)
        };
        require(earlier.iter().filter(|other| other.name == target.name).all(shares_well), || {
            "targets of one name need a key each, and the same kind and obstacle".into()
        })
    }

    fn check_content(&self, content: Content, generations: usize) -> Result<(), String> {
        if matches!(
            content,
            Content::Foreign | Content::Commented(_) | Content::Embedded(_) | Content::Mangled(_)
        ) {
            self.needs(Dialect::FoundationDB, "this value")?;
        }
        if content == Content::FrontDoor {
            self.needs(Dialect::Etcd, "this value")?;
            require(self.front_door, || "this value needs `frontDoor: true`".to_owned())?;
        }
        content.generation().map_or(Ok(()), |name| exists(name, generations))
    }

    fn check_step(&self, step: &Step, generations: usize) -> Result<(), String> {
        use Step as S;
        match step {
            S::AddMember | S::StartMember | S::RemoveMember => {
                self.needs(Dialect::Etcd, "this step")?;
            }
            S::ChangeCoordinators(_)
            | S::RetireCoordinators
            | S::RestoreDatabase
            | S::CloneDatabase
            | S::EditAddresses
            | S::FlipAnswer
            | S::FinishEdit => self.needs(Dialect::FoundationDB, "this step")?,
            _ => {}
        }
        let (copy, content) = match step {
            S::ChangeCoordinators(hall) if hall == ALL => return Err("name one hall".into()),
            S::Write { copy, value: Content::Missing, .. } if copy == STATUS => {
                return Err("the status can be empty, but not missing".into());
            }
            S::Write { copy, value: Content::Embedded(_), .. }
                if [STATUS, CONFIG_MAP].contains(&&**copy) =>
            {
                return Err("an operator's copy holds nothing but the string".into());
            }
            S::Expect(it) if it.holds.is_none() && it.copy.is_some() => {
                return Err("`copy` needs `holds`".into());
            }
            S::Expect(it)
                if it.holds.is_none()
                    && it.writes.is_none()
                    && it.evictions.is_none()
                    && [&it.reason, &it.others_see, &it.says].iter().all(|text| text.is_none()) =>
            {
                return Err(
                    "expect one of holds, reason, othersSee, says, writes and evictions".into()
                );
            }
            S::Expect(it) => (it.copy.as_deref(), it.holds),
            S::Write { copy, value, .. } => (Some(&**copy), Some(*value)),
            S::GitOps { copy, restores, .. } => {
                (Some(&**copy), Some(Content::Generation(*restores)))
            }
            S::Point { at, .. } => (Some(STATUS), Some(Content::Generation(*at))),
            S::Accept { database, .. } | S::DeleteDatabase(database) => {
                (None, Some(Content::Generation(*database)))
            }
            S::Skip(_) | S::Unskip(_) | S::WakeOperator(_) | S::StallOperator(_) => {
                (Some(STATUS), None)
            }
            _ => (None, None),
        };
        content.iter().try_for_each(|content| self.check_content(*content, generations))?;
        step.hall().map_or(Ok(()), |name| self.check_halls_have(name, copy))
    }

    fn check_halls_have(&self, name: &str, copy: Option<&str>) -> Result<(), String> {
        let halls =
            || self.halls.value.iter().map(|hall| &hall.value).filter(|hall| hall.is_called(name));
        require(halls().next().is_some(), || {
            format!("there is no hall `{}`", printable(name, 64))
        })?;
        let is_own = |copy: &&str| self.subscribers.iter().all(|it| it.value.name != *copy);
        let Some(copy) = copy.filter(is_own) else { return Ok(()) };
        match halls().find(|hall| hall.copy_names(self.database).all(|known| known != copy)) {
            Some(hall) if copy == STATUS => Err(format!("hall {} has no operator", hall.name)),
            Some(hall) => Err(format!("hall {} has no copy `{}`", hall.name, printable(copy, 64))),
            None => Ok(()),
        }
    }
}

fn check_name(name: &str, reserved: &str) -> Result<(), String> {
    require(kubernetes_name(name).is_ok() && name.len() <= 32 && name != reserved, || {
        let name = printable(name, 40);
        format!(
            "`{name}` cannot be a name: use up to 32 of a-z, 0-9, - and ., and not `{reserved}`"
        )
    })
}

fn exists(name: GenerationName, generations: usize) -> Result<(), String> {
    let newest = GenerationName(generations - 1);
    require(name.0 < generations, || format!("there is no {name} yet: the newest is {newest}"))
}
