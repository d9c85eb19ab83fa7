//! What a scenario file can say.

use std::time::Duration;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::words::{Content, GenerationName, Period, Shift};
use crate::{api::Mode, value::Format};

/// In place of a hall's name: every hall.
pub const ALL: &str = "all";
/// The names of the operator's two copies.
pub const STATUS: &str = "status";
pub const CONFIG_MAP: &str = "configMap";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Scenario {
    pub(super) version: Spanned<u32>,
    #[serde(default)]
    pub about: String,
    #[serde(default)]
    pub database: Dialect,
    /// etcd is behind a Service too, which every hall has among its endpoints.
    #[serde(default)]
    pub front_door: bool,
    /// The strings that the database has had, oldest first. Without any, it gets a random one.
    #[serde(default)]
    pub generations: Vec<Spanned<String>>,
    pub halls: Spanned<Vec<Spanned<HallSetup>>>,
    /// Subscriber ConfigMaps, which every hall keeps. A step can name one as the `copy` of any
    /// hall.
    #[serde(default)]
    pub subscribers: Vec<Spanned<SubscriberSetup>>,
    pub steps: Vec<Spanned<Step>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Dialect {
    #[default]
    FoundationDB,
    #[serde(rename = "etcd")]
    Etcd,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HallSetup {
    pub name: String,
    /// What its copies and pods hold. By default, the newest generation.
    pub holds: Option<GenerationName>,
    pub seed: Option<GenerationName>,
    /// It has a further seed, which leads to an unrelated database.
    #[serde(default)]
    pub mistyped_seed: bool,
    /// Its spec names a Secret, so each dial presents a password.
    #[serde(default)]
    pub credentials: bool,
    #[serde(default)]
    pub operator: OperatorKind,
    #[serde(default)]
    pub server_side_apply: bool,
    #[serde(default)]
    pub pods: PodKind,
    /// A monitored client pod that mounts the operator's ConfigMap.
    pub client: Option<Mount>,
    #[serde(default)]
    pub targets: Vec<TargetSetup>,
    #[serde(default = "default_interval")]
    pub interval: Period,
    #[serde(default)]
    pub triggers: TriggerSet,
}

fn default_interval() -> Period {
    Period(Duration::from_secs(10))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OperatorKind {
    V1,
    #[default]
    V2,
    None,
}

/// What a hall's database pod says when its cluster file changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PodKind {
    /// The pod reports nothing.
    #[default]
    Split,
    /// The pod reports that the file changed, but not its content.
    Unified,
    /// The pod reports the new content of the file.
    Monitored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mount {
    Volume,
    SubPath,
}

/// What starts a reconcile, besides the timer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TriggerSet {
    /// Nothing but the timer: every watch stays open and never delivers an event.
    None,
    #[default]
    Watches,
    WatchesAndPoll,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TargetSetup {
    pub name: String,
    pub key: Option<String>,
    #[serde(default)]
    pub kind: TargetKind,
    pub format: Option<Format>,
    pub holds: Option<Content>,
    #[serde(default)]
    pub adopt: bool,
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SubscriberSetup {
    pub name: String,
    pub holds: Option<Content>,
    pub obstacle: Option<Obstacle>,
    /// Three pods take its copy as a variable. Only the first subscriber that has this gets them.
    pub workload: Option<WorkloadKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WorkloadKind {
    /// Its pods have the restart label.
    Labelled,
    Unlabelled,
    /// They have the label, and belong to a Job.
    Job,
    /// They have the label, and no replacement ever becomes ready.
    Broken,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum TargetKind {
    #[default]
    ConfigMap,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    Immutable,
    Forbidden,
    /// The copy is in another namespace, and lacks the `allow-from` annotation.
    NoConsent,
    /// A subscriber in a namespace that the halls' selector does not pick.
    NotAdmitted,
    /// A listed ConfigMap that is named as another FoundationDBCluster's operator would name its own.
    OperatorsName,
}

/// One step of a scenario. Steps take no simulated time, except `wait` and `expect`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Step {
    Note(String),
    Wait(Period),
    Expect(Expectation),

    ChangeCoordinators(String),
    RetireCoordinators,
    Outage(Period),
    RestoreDatabase,
    CloneDatabase,
    DeleteDatabase(GenerationName),
    EditAddresses,
    FlipAnswer,
    FinishEdit,
    AddMember,
    StartMember,
    RemoveMember,

    Start(String),
    Stop(String),
    Crash(String),
    Pause(Spell),
    SecondLeader(Spell),
    JumpClock {
        hall: String,
        by: Shift,
    },
    Trap {
        hall: String,
        at: Boundary,
        pause: Option<Period>,
    },
    CutFromDatabase(Spell),
    CutFromApiServer(Spell),
    DropEvents(Spell),
    DelayEvents(Spell),
    RandomFaults(Period),

    WakeOperator(String),
    StallOperator(Spell),
    GitOps {
        hall: String,
        copy: String,
        restores: GenerationName,
        r#for: Period,
    },
    Write {
        hall: String,
        copy: String,
        value: Content,
    },
    Skip(String),
    Unskip(String),
    Observe(String),
    Repair(String),
    /// Pauses the hall with `hallsync.dev/paused`. The step `pause` is different: it freezes a
    /// process.
    Suspend(String),
    Resume(String),
    Point {
        hall: String,
        at: GenerationName,
    },
    Accept {
        hall: String,
        database: GenerationName,
    },
    CheckNow(String),
    Stranger(String),
    /// A hall of another database of the same name appears in another namespace.
    Namesake(String),
}

/// A fault in one hall that ends by itself after a period.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spell {
    pub hall: String,
    pub r#for: Period,
}

/// Where a controller can crash or pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Boundary {
    BeforeRead,
    AfterRead,
    BeforeAsking,
    AfterAnswer,
    BeforeStatusWrite,
    BeforeConfigMapWrite,
    BeforeTargetWrite,
    AfterWrite,
    BeforeReport,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Expectation {
    pub hall: String,
    #[serde(default)]
    pub within: Period,
    /// Narrows `holds` from every copy to this one.
    pub copy: Option<String>,
    pub holds: Option<Content>,
    pub reason: Option<String>,
    /// The reason that the other halls show for this one.
    pub others_see: Option<String>,
    /// Text that stands somewhere in the status.
    pub says: Option<String>,
    /// How many copies hallsync has written in this hall so far.
    pub writes: Option<u64>,
    /// How many pods all halls together have evicted so far.
    pub evictions: Option<usize>,
}

impl Step {
    pub fn hall(&self) -> Option<&str> {
        match self {
            Self::ChangeCoordinators(hall)
            | Self::Start(hall)
            | Self::Stop(hall)
            | Self::Crash(hall)
            | Self::WakeOperator(hall)
            | Self::Skip(hall)
            | Self::Unskip(hall)
            | Self::Observe(hall)
            | Self::Repair(hall)
            | Self::Suspend(hall)
            | Self::Resume(hall)
            | Self::CheckNow(hall)
            | Self::Stranger(hall)
            | Self::Namesake(hall)
            | Self::Expect(Expectation { hall, .. })
            | Self::Pause(Spell { hall, .. })
            | Self::SecondLeader(Spell { hall, .. })
            | Self::CutFromDatabase(Spell { hall, .. })
            | Self::CutFromApiServer(Spell { hall, .. })
            | Self::DropEvents(Spell { hall, .. })
            | Self::DelayEvents(Spell { hall, .. })
            | Self::StallOperator(Spell { hall, .. })
            | Self::JumpClock { hall, .. }
            | Self::Trap { hall, .. }
            | Self::GitOps { hall, .. }
            | Self::Write { hall, .. }
            | Self::Point { hall, .. }
            | Self::Accept { hall, .. } => Some(hall),
            _ => None,
        }
    }

    /// The `spec.mode` that an `observe` or `repair` step sets.
    pub fn mode(&self) -> Mode {
        if matches!(self, Self::Observe(_)) { Mode::Observe } else { Mode::Repair }
    }

    pub fn makes_a_generation(&self) -> bool {
        matches!(
            self,
            Self::ChangeCoordinators(_)
                | Self::RestoreDatabase
                | Self::CloneDatabase
                | Self::EditAddresses
                | Self::AddMember
                | Self::StartMember
                | Self::RemoveMember
        )
    }
}

impl HallSetup {
    pub fn has_operator(&self, dialect: Dialect) -> bool {
        dialect == Dialect::FoundationDB && self.operator != OperatorKind::None
    }

    pub fn is_called(&self, name: &str) -> bool {
        name == ALL || name == self.name
    }

    pub(super) fn copy_names(&self, dialect: Dialect) -> impl Iterator<Item = &str> {
        let operators =
            [STATUS, CONFIG_MAP].into_iter().filter(move |_| self.has_operator(dialect));
        operators.chain(self.targets.iter().map(|target| target.name.as_str()))
    }
}
