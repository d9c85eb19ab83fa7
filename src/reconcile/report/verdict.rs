//! Ready's status, reason and message. Every unhealthy message ends in a command to paste.

use super::{
    commands::{self, Commands},
    facts::Facts,
    mounts,
};
use crate::{
    api::{ConnectionSyncStatus, Mode, Reason, TargetState, TargetStatus, Truth},
    model::{ApiError, ClusterHold, Finding, Hold, Message, NoAnswer, Role, Snapshot, Stranger},
    reconcile::decide::may_be_adopted,
    support::text::{counted, some_of},
};

pub struct Verdict {
    pub ready: Truth,
    pub reason: Reason,
    pub message: String,
    /// No retry will help: it needs a person.
    pub stalled: bool,
}

impl Verdict {
    fn unhealthy(reason: Reason, problem: &str, advice: &str, command: &str) -> Self {
        let stalled = !matches!(
            reason,
            Reason::Drifted | Reason::PodsLagging | Reason::Unverified | Reason::Held
        );
        let ready = if reason == Reason::Unverified { Truth::Unknown } else { Truth::False };
        Self { ready, reason, message: Message { problem, advice, command }.to_string(), stalled }
    }
}

/// `status` is complete apart from its conditions.
pub fn verdict(facts: &Facts<'_>, status: &ConnectionSyncStatus) -> Verdict {
    let snapshot = facts.snapshot;
    let advisor = Advisor { snapshot, status, commands: Commands(snapshot) };
    match (facts.hold().and_then(|hold| advisor.held(hold)), &facts.answers.database) {
        (Some(held), Ok(_)) => held,
        (Some(held), Err(_)) => Verdict { ready: Truth::Unknown, ..held },
        (None, Err(NoAnswer { stranger: Some(stranger), .. })) => advisor.mismatch(stranger),
        (None, Err(no_answer)) => advisor.unverified(no_answer),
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

    /// `None` for a hold that is no verdict of its own.
    fn held(&self, hold: &Hold) -> Option<Verdict> {
        let commands = &self.commands;
        let name = self.snapshot.sync.spec.source.cluster().unwrap_or_default();
        let (why, advice, command) = match hold {
            Hold::NoAnswer | Hold::Unpinned => return None,
            Hold::SecondDatabase(stranger) => return Some(self.mismatch(stranger)),
            Hold::Unreadable(why) => {
                let problem = format!("No copy is written: {why}");
                let advice = "upgrade hallsync, or take that out";
                return Some(Verdict::unhealthy(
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
                return Some(Verdict::unhealthy(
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
        Some(Verdict::unhealthy(
            Reason::Held,
            &format!("No copy is written: {why}"),
            advice,
            &command,
        ))
    }

    fn mismatch(&self, stranger: &Stranger) -> Verdict {
        let Stranger { identity, explanation } = stranger;
        let (advice, command) = if self.status.identity.as_ref() == Some(identity) {
            ("stop the one that is not wanted, then check again".into(), self.commands.check_now())
        } else {
            let advice = format!("only if {identity} is the right database, accept it");
            (advice, self.commands.set_spec("identity", identity))
        };
        let problem = format!("{explanation}. No copy is written");
        Verdict::unhealthy(Reason::IdentityMismatch, &problem, &advice, &command)
    }

    fn unverified(&self, no_answer: &NoAnswer) -> Verdict {
        let first_error = no_answer.failed.first().map(|way| way.error.as_str());
        let why = no_answer.diagnosis.as_deref().or(first_error).unwrap_or("no way in worked");
        let last = self.status.verified_at.map(|at| format!(" since {}", at.format("%FT%TZ")));
        let mut problem = format!("No answer from the database{}: {why}", last.unwrap_or_default());
        if !self.status.coordinators.is_empty() {
            let recover = self.commands.recover();
            problem = format!(
                "{problem}. If its pods have new addresses, `{recover}` prints the way back"
            );
        }
        let (advice, command) = if self.snapshot.sync.spec.source.etcd.is_some() {
            ("ask its members yourself", self.commands.etcdctl(self.status, "endpoint status"))
        } else if let Some(cluster) = self.snapshot.found_cluster() {
            (
                "see whether its pods run; if they do, add a current string to spec.source.foundationDB.seeds",
                self.commands.list_pods(&cluster.pods),
            )
        } else {
            ("if it is up, add a current string to the seeds", self.commands.edit())
        };
        Verdict::unhealthy(Reason::Unverified, &problem, advice, &command)
    }

    /// The verdict on the copy that most needs attention.
    fn copies(&self, findings: &[Finding]) -> Option<Verdict> {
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
        let problem =
            format!("{label} is left alone: {}", worst.message.as_deref().unwrap_or_default());
        let (reason, advice, command) = match (worst.state, worst.target.role) {
            (State::Stale | State::Missing, _) => return Some(self.drifted()),
            (State::Forbidden, _) => return Some(forbidden(&place.namespace, &problem)),
            (State::Contested, _) => (
                Reason::Contested,
                "find that writer, and make it ignore this field",
                commands::list_writers(place),
            ),
            (State::Foreign, Role::Listed { index, .. }) if may_be_adopted(&worst.target) => (
                Reason::Foreign,
                "check the key for a typo, and only if it is right, overwrite it",
                self.commands.adopt(index, place),
            ),
            (State::Foreign, _) => (
                Reason::Foreign,
                "correct spec.targets, or else empty that copy yourself, since `adopt` replaces one line only",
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
        Some(Verdict::unhealthy(reason, &problem, advice, &command))
    }

    fn drifted(&self) -> Verdict {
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
        Verdict::unhealthy(Reason::Drifted, &problem, advice, &command)
    }

    /// What is said of `copies` copies that are like `row`.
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

    fn pods(&self) -> Option<Verdict> {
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
        Some(Verdict::unhealthy(Reason::PodsLagging, &problem, "look at that pod", &command))
    }

    /// Says what the verdict does not cover, so that "in sync" is not read as more than it is.
    fn in_sync(&self, facts: &Facts<'_>) -> Verdict {
        let copies = match self.status.targets.len() {
            0 => "This hall has no copies.".to_owned(),
            1 => "This hall's copy holds it.".to_owned(),
            2 => "Both copies hold it.".to_owned(),
            all => format!("All {all} copies hold it."),
        };
        let pods = self.status.pods.clone().unwrap_or_default();
        let clients = self.status.stale_clients.as_ref().map_or(0, |stale| stale.count);
        let others = mounts::unselected(facts);
        let caveats = [
            (pods.lagging, "pod is", "pods are", "still catching up"),
            (others.behind, "pod that mounts a copy is", "pods that mount a copy are", "behind"),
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
        Verdict { ready: Truth::True, reason: Reason::InSync, message, stalled: false }
    }
}

fn count(number: i32) -> usize {
    number.try_into().unwrap_or(0)
}

fn forbidden(namespace: &str, problem: &str) -> Verdict {
    let advice = "find hallsync's Role there, and add that right";
    Verdict::unhealthy(Reason::Forbidden, problem, advice, &commands::list_roles(namespace))
}
