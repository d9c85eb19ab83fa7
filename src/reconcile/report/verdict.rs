//! Ready's status, reason and message. Every unhealthy message ends in a command to paste.

use super::{
    commands::{self, Commands},
    facts::Facts,
    mounts,
};
use crate::{
    api::{ConnectionSyncStatus, Mode, NextStep, Reason, TargetState, TargetStatus, Truth},
    model::{ApiError, ClusterHold, Finding, Hold, NoAnswer, Role, Snapshot, UnexpectedDatabase},
    support::text::{counted, some_of},
    value::DatabaseKind,
};

pub struct Readiness {
    pub ready: Truth,
    pub reason: Reason,
    pub message: String,
    pub next_step: Option<NextStep>,
    /// No retry will help: it needs a person.
    pub stalled: bool,
}

impl Readiness {
    fn unhealthy(reason: Reason, problem: &str, advice: &str, command: &str) -> Self {
        let stalled = !matches!(
            reason,
            Reason::Drifted | Reason::PodsLagging | Reason::Unverified | Reason::Held
        );
        let ready = if reason == Reason::Unverified { Truth::Unknown } else { Truth::False };
        let next_step = NextStep::new(problem, advice, command);
        Self { ready, reason, message: next_step.to_string(), next_step: Some(next_step), stalled }
    }
}

/// Works out the Ready condition. `status` must be complete apart from its conditions.
pub fn verdict(facts: &Facts<'_>, status: &ConnectionSyncStatus) -> Readiness {
    let snapshot = facts.snapshot;
    let advisor = Advisor { snapshot, status, commands: Commands(snapshot) };
    match (facts.hold().and_then(|hold| advisor.held(hold)), &facts.answers.database) {
        (Some(held), Ok(_)) => held,
        (Some(held), Err(_)) => Readiness { ready: Truth::Unknown, ..held },
        (None, Err(NoAnswer { unexpected: Some(unexpected), .. })) => advisor.mismatch(unexpected),
        (None, Err(_)) => advisor.unverified(),
        (None, Ok(_)) => advisor
            .copies(&facts.outcome.findings)
            .or_else(|| advisor.pods())
            .unwrap_or_else(|| advisor.in_sync(facts)),
    }
}

struct Advisor<'a> {
    snapshot: &'a Snapshot,
    status: &'a ConnectionSyncStatus,
    commands: Commands<'a>,
}

impl Advisor<'_> {
    fn generation(&self) -> &str {
        self.status.generation_id.as_deref().unwrap_or_default()
    }

    /// The verdict for a hold. `None` if Ready is decided by the failed answer or the copies
    /// instead.
    fn held(&self, hold: &Hold) -> Option<Readiness> {
        let commands = &self.commands;
        let name = self.snapshot.sync.spec.source.cluster().unwrap_or_default();
        let (why, advice, command) = match hold {
            Hold::NoAnswer | Hold::Unpinned => return None,
            Hold::SecondDatabase(unexpected) => return Some(self.mismatch(unexpected)),
            Hold::Unreadable(why) => {
                let problem = format!("No copy is written: {why}");
                let advice = "upgrade hallsync, or take that out";
                return Some(Readiness::unhealthy(
                    Reason::Unverified,
                    &problem,
                    advice,
                    &commands.edit(),
                ));
            }
            Hold::Cluster(ClusterHold::Skipped) => (
                format!("fdb/{name} has spec.skip set, so a person may be at work"),
                "once that work is done, lift the hold",
                commands.patch_cluster(r#"{"spec":{"skip":false}}"#),
            ),
            Hold::Cluster(ClusterHold::KeyPinned) => (
                format!("fdb/{name} pins cluster-file in spec.configMap.data"),
                "unpin it",
                commands.patch_cluster(r#"{"spec":{"configMap":{"data":{"cluster-file":null}}}}"#),
            ),
            Hold::Cluster(ClusterHold::BeingDeleted) => (
                format!("fdb/{name} is being deleted"),
                "see what its deletion waits for",
                commands.describe_cluster(),
            ),
            Hold::Cluster(ClusterHold::BeingCreated) => (
                format!("fdb/{name} is not configured yet, or has no connection string"),
                "see how far the operator has come",
                commands.describe_cluster(),
            ),
            Hold::NoCluster => (
                format!("the FoundationDBCluster {name} does not exist"),
                "compare spec.source.foundationDB.cluster with those that do",
                commands.list_clusters(),
            ),
            Hold::ClusterUnreadable(error @ ApiError::Forbidden { .. }) => {
                let problem = format!("No copy is written: {error}");
                return Some(forbidden(self.snapshot.namespace(), &problem));
            }
            Hold::ClusterUnreadable(error) => {
                let problem = format!("No copy is written: fdb/{name} could not be read: {error}");
                let command = commands.describe_cluster();
                return Some(Readiness::unhealthy(
                    Reason::Unverified,
                    &problem,
                    "try to read it",
                    &command,
                ));
            }
            Hold::HandEdit(label) => (
                format!(
                    "{label} has the database's generation ID with other addresses, as after a hand edit, \
                     and not every coordinator that the database names is reachable"
                ),
                "finish the edit in every hall, then check again",
                commands.check_now(),
            ),
            Hold::Awaiting(what) => (
                format!("etcd is {what}"),
                "see which members have started",
                commands.etcdctl(self.status, "member list"),
            ),
        };
        Some(Readiness::unhealthy(
            Reason::Held,
            &format!("No copy is written: {why}"),
            advice,
            &command,
        ))
    }

    fn mismatch(&self, unexpected: &UnexpectedDatabase) -> Readiness {
        let UnexpectedDatabase { identity, explanation } = unexpected;
        let (advice, command) = if self.status.identity.as_ref() == Some(identity) {
            (
                "stop the one that is not wanted, then accept the other".into(),
                self.commands.accept(identity),
            )
        } else {
            let advice = format!("only if {identity} is the right database, accept it");
            (advice, self.commands.set_spec("identity", identity))
        };
        let mut problem = format!("{explanation}. No copy is written");
        if let Some(ours) = self.status.identity.as_ref().filter(|ours| *ours != identity)
            && self.status.observed_acceptance.is_some()
        {
            let keep = self.commands.accept(ours);
            problem = format!("{problem}. To keep {ours} and overwrite that copy, run `{keep}`");
        }
        Readiness::unhealthy(Reason::IdentityMismatch, &problem, &advice, &command)
    }

    fn unverified(&self) -> Readiness {
        let why = self.status.diagnosis.as_deref().unwrap_or_default();
        let last = self.status.verified_at.map(|at| format!(" since {}", at.format("%FT%TZ")));
        let problem = format!("No answer from the database{}: {why}", last.unwrap_or_default());
        let recover = (!self.status.coordinators.is_empty()).then(|| {
            format!(
                "; if they have new addresses, `{}` prints the way back",
                self.commands.recover()
            )
        });
        let of_pods = format!("see whether its pods run{}", recover.unwrap_or_default());
        let (advice, command) = match (
            self.snapshot.sync.spec.source.kind(),
            self.snapshot.found_cluster(),
        ) {
            (DatabaseKind::Etcd, _) => (
                if self.snapshot.sync.spec.source.secret_name().is_some() {
                    "mend that. To test it by hand, save the keys of the hall's Secret as files and run"
                } else {
                    "mend that. To see what each member says, run"
                },
                self.commands.etcdctl(self.status, "endpoint status"),
            ),
            (DatabaseKind::FoundationDb, Some(cluster)) => {
                (&*of_pods, self.commands.list_pods(&cluster.pods))
            }
            (DatabaseKind::FoundationDb, None) => (
                "if the database is up, add a current string to spec.source.foundationDB.seeds",
                self.commands.edit(),
            ),
        };
        Readiness::unhealthy(Reason::Unverified, &problem, advice, &command)
    }

    /// The verdict on the copy that most needs attention.
    fn copies(&self, findings: &[Finding]) -> Option<Readiness> {
        use TargetState as State;
        let urgency = |finding: &&Finding| match finding.state {
            State::Contested => 0,
            State::Forbidden => 1,
            State::Stale | State::Missing => 2,
            State::Foreign => 3,
            _ => 4,
        };
        let worst =
            findings.iter().filter(|finding| finding.state != State::InSync).min_by_key(urgency)?;
        let (place, label) = (&worst.target.place, &worst.target.label);
        let until = worst
            .back_off
            .as_ref()
            .map(|it| format!(" until {}", it.until.stamp().format("%FT%TZ")));
        let why = worst.message.as_deref().unwrap_or_default();
        let problem = format!("{label} is left alone{}: {why}", until.unwrap_or_default());
        let (reason, advice, command) = match (worst.state, worst.target.role) {
            (State::Stale | State::Missing, _) => return Some(self.drifted()),
            (State::Forbidden, _) => return Some(forbidden(&place.namespace, &problem)),
            (State::Contested, _) => (
                Reason::Contested,
                "find that writer, and make it ignore this field",
                commands::list_writers(place),
            ),
            (State::Foreign, Role::Listed { index, .. }) if worst.may_be_adopted => (
                Reason::Foreign,
                "check the key for a typo, and only if it is meant for this database, adopt it",
                self.commands.adopt(index, place),
            ),
            (State::Foreign, _) => (
                Reason::Foreign,
                "correct spec.targets, or else edit or empty that copy yourself, since `adopt` would not know what to replace",
                self.commands.edit(),
            ),
            (State::NoConsent, _) => {
                (Reason::Blocked, "have its owner consent", self.commands.consent(place))
            }
            (State::Unknown, _) => (Reason::Unverified, "try to read it", commands::get(place)),
            (State::Immutable, _) => (
                Reason::Blocked,
                "recreate it without `immutable`, or take it out of spec.targets",
                self.commands.edit(),
            ),
            _ => (
                Reason::Blocked,
                "remove that cause, or correct spec.targets",
                self.commands.edit(),
            ),
        };
        Some(Readiness::unhealthy(reason, &problem, advice, &command))
    }

    fn drifted(&self) -> Readiness {
        let is_behind =
            |row: &&TargetStatus| matches!(row.state, TargetState::Stale | TargetState::Missing);
        let behind: Vec<_> = self.status.targets.iter().filter(is_behind).collect();
        let alike = behind.chunk_by(|a, b| self.lag(a, 1) == self.lag(b, 1));
        let behind = alike.map(|rows| {
            let names = match rows {
                [one, other] => format!("{} and {}", one.name, other.name),
                _ => some_of(rows.iter().map(|row| &row.name), 2),
            };
            format!("{names} {}", self.lag(rows[0], rows.len()))
        });
        let problem = format!(
            "The database is at generation {}, but {}",
            self.generation(),
            some_of(behind, 3)
        );
        let (advice, command) = match self.snapshot.sync.spec.mode {
            _ if self.status.paused.is_some() => {
                ("once the work is done, end the pause", self.commands.resume())
            }
            Mode::Observe => {
                ("switch from Observe to Repair", self.commands.set_spec("mode", "Repair"))
            }
            Mode::Repair => ("wait for the next attempt, or start one", self.commands.check_now()),
        };
        Readiness::unhealthy(Reason::Drifted, &problem, advice, &command)
    }

    /// How `row` is behind, such as "is missing". The verb is plural unless `copies` is 1.
    fn lag(&self, row: &TargetStatus, copies: usize) -> String {
        let (one, many, what) = match (row.state, &row.generation_id, &row.message) {
            (TargetState::Missing, ..) => ("is", "are", "missing"),
            (_, Some(id), _) if id == self.generation() => {
                ("has", "have", "that ID with other addresses")
            }
            (_, Some(id), _) => ("holds", "hold", id.as_str()),
            (_, None, Some(_)) => ("is", "are", "stale"),
            (_, None, None) => ("lists", "list", "other members"),
        };
        let why = row.message.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        format!("{} {what}{why}", if copies == 1 { one } else { many })
    }

    fn pods(&self) -> Option<Readiness> {
        let pods = self.status.pods.as_ref()?;
        let first = pods.stale_pods.first()?;
        let problem = format!(
            "The copies hold generation {}, but {} behind. Pod {}: {}",
            self.generation(),
            counted(count(pods.stale), "pod is", "pods are"),
            first.name,
            first.message
        );
        let command = commands::describe_pod(&first.name);
        Some(Readiness::unhealthy(Reason::PodsLagging, &problem, "look at that pod", &command))
    }

    /// The healthy verdict. Its message also lists pods and clients that are behind or unmonitored,
    /// so that nobody takes "in sync" to cover them.
    fn in_sync(&self, facts: &Facts<'_>) -> Readiness {
        let copies = match self.status.targets.len() {
            0 => "This hall has no copies.".to_owned(),
            1 => "This hall's copy holds it.".to_owned(),
            2 => "Both copies hold it.".to_owned(),
            all => format!("All {all} copies hold it."),
        };
        let pods = self.status.pods.clone().unwrap_or_default();
        let clients = self.status.stale_clients.as_ref().map_or(0, |stale| stale.count);
        let others = mounts::unselected(facts);
        let using = self.status.clients.clone().unwrap_or_default();
        let caveats = [
            (pods.lagging, "pod is", "pods are", "still catching up"),
            (using.at_risk, "pod that uses a copy is", "pods that use a copy are", "at risk"),
            (using.behind, "pod that uses a copy is", "pods that use a copy are", "behind"),
            (pods.not_monitored + others.unknown, "pod is", "pods are", "not monitored"),
            (clients, "client has", "clients have", "an old cluster file"),
        ];
        let caveats = caveats.into_iter().filter(|(number, ..)| *number > 0).map(
            |(number, one, many, what)| format!("{} {what}.", counted(count(number), one, many)),
        );
        let answer = format!("The database is at generation {}.", self.generation());
        let paused = self.status.paused.as_ref().map(|_| "The hall is paused.".to_owned());
        let message = [answer, copies]
            .into_iter()
            .chain(paused)
            .chain(caveats)
            .chain(facts.conflicts().next())
            .collect::<Vec<_>>()
            .join(" ");
        Readiness {
            ready: Truth::True,
            reason: Reason::InSync,
            message,
            next_step: None,
            stalled: false,
        }
    }
}

fn count(number: i32) -> usize {
    number.try_into().unwrap_or(0)
}

fn forbidden(namespace: &str, problem: &str) -> Readiness {
    let advice = "find hallsync's Role there, and add that right";
    Readiness::unhealthy(Reason::Forbidden, problem, advice, &commands::list_roles(namespace))
}
