//! Step 2: a linearizable read of the right database, by whichever way still leads to it.

use std::{pin::pin, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{Either, select},
    stream,
};

use super::{
    memory::Memory,
    snapshot::Snapshot,
    ways::{self, Way},
    world::{Database, Reply, World},
};
use crate::{
    api::FailedWay,
    planted::{Bug, Mark, mark, planted},
    support::{clock::Clock, text::printable},
    value::Answer,
};

/// How long the first way has to itself. A routine recovery takes half of this.
const HEAD_START: Duration = Duration::from_secs(3);
const MAX_RACERS: usize = 6;

pub struct Reached {
    pub reply: Reply,
    pub way: Way,
}

#[derive(Default)]
pub struct NoAnswer {
    pub failed: Vec<FailedWay>,
    pub diagnosis: Option<String>,
    pub stranger: Option<Stranger>,
}

/// A database that answered, and is not this hall's.
pub struct Stranger {
    pub identity: String,
    pub explanation: String,
}

impl NoAnswer {
    pub fn because(diagnosis: impl Into<String>) -> Self {
        Self { diagnosis: Some(diagnosis.into()), ..Self::default() }
    }

    fn record(&mut self, way: &Way, failure: Failure) {
        let error = match failure {
            Failure::Silent(error) => error,
            Failure::Stranger(stranger) => {
                let error = format!("it leads to another database, {}", stranger.identity);
                self.stranger.get_or_insert(stranger);
                error
            }
        };
        self.failed.push(FailedWay { way: way.to_string(), error: printable(&error, 300) });
    }
}

enum Failure {
    Silent(String),
    Stranger(Stranger),
}

pub async fn ask(
    world: &impl World,
    database: &impl Database,
    snapshot: &Snapshot,
    memory: &Memory,
) -> Result<Reached, NoAnswer> {
    // Pods are selected afresh, since they may have been loading when the snapshot was taken.
    let every_way = || ways::all(snapshot, &snapshot.select_pods(world), memory);
    let Some(first) = ways::remembered(snapshot, memory).or_else(|| every_way().into_iter().next())
    else {
        return Err(NoAnswer::because("there is no string to reach it by"));
    };
    if snapshot.expected_identity().is_none() && snapshot.own_description().is_none() {
        if snapshot.cluster.is_some() && !planted(Bug::PinningWithoutADescription) {
            return Err(NoAnswer::because(
                "nothing is pinned yet, and the operator's copies do not say which database is this hall's; \
                 spec.identity can",
            ));
        }
        return canvass(world, database, snapshot, every_way()).await;
    }

    let mut head = pin!(attempt(database, snapshot, first.clone()));
    let head = match world.within(HEAD_START, &mut head).await {
        Some(Ok(reached)) => return Ok(reached),
        Some(failed) => std::future::ready(failed).left_future(),
        None => head.right_future(),
    };

    // The diagnosis is slow, so it runs beside the race, from the moment that the first way fails.
    let head = pin!(async {
        let (way, failure) = match head.await {
            Ok(reached) => return Ok(reached),
            Err(failed) => failed,
        };
        let mut no_answer = NoAnswer::default();
        if matches!(failure, Failure::Silent(_)) {
            no_answer.diagnosis = database.diagnose(&way.text).await;
        }
        no_answer.record(&way, failure);
        Err(no_answer)
    });
    let others = every_way().into_iter().filter(|way| way.text != first.text);
    let others = pin!(race(database, snapshot, others));
    let (mut no_answer, failures) = match select(head, others).await {
        Either::Left((Ok(reached), _)) | Either::Right((Ok(reached), _)) => return Ok(reached),
        Either::Left((Err(no_answer), others)) => match others.await {
            Ok(reached) => return Ok(reached),
            Err(failures) => (no_answer, failures),
        },
        Either::Right((Err(failures), head)) => match head.await {
            Ok(reached) => return Ok(reached),
            Err(no_answer) => (no_answer, failures),
        },
    };
    for (way, failure) in failures {
        no_answer.record(&way, failure);
    }
    Err(no_answer)
}

/// The first right answer, or every failure, in a stable order so that status does not churn.
async fn race(
    database: &impl Database,
    snapshot: &Snapshot,
    ways: impl Iterator<Item = Way>,
) -> Result<Reached, Vec<(Way, Failure)>> {
    let attempts = stream::iter(ways).map(|way| attempt(database, snapshot, way));
    let mut attempts = pin!(attempts.buffer_unordered(MAX_RACERS));
    let mut failures = Vec::new();
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(reached) => {
                mark(Mark::AnotherWayInWon);
                return Ok(reached);
            }
            Err(failure) => failures.push(failure),
        }
    }
    failures.sort_by(|(a, _), (b, _)| a.text.cmp(&b.text));
    Err(failures)
}

/// With nothing pinned and no operator's copy to go by, the fastest seed must not decide whose hall
/// this is. The others are heard too, for a while, and must agree.
async fn canvass(
    clock: &impl Clock,
    database: &impl Database,
    snapshot: &Snapshot,
    ways: Vec<Way>,
) -> Result<Reached, NoAnswer> {
    mark(Mark::SeedsCanvassed);
    let attempts = stream::iter(ways.clone()).map(|way| attempt(database, snapshot, way));
    let mut attempts = pin!(attempts.buffer_unordered(MAX_RACERS));
    let mut no_answer = NoAnswer::default();
    while let Some(outcome) = attempts.next().await {
        let first = match outcome {
            Ok(reached) => reached,
            Err((way, failure)) => {
                no_answer.record(&way, failure);
                continue;
            }
        };
        let identity = &first.reply.answer.identity;
        let mut dissent = attempts.filter_map(|outcome| {
            std::future::ready(
                outcome.ok().filter(|other| other.reply.answer.identity != *identity),
            )
        });
        return match clock.within(HEAD_START, dissent.next()).await.flatten() {
            Some(other) => Err(disagreement([&first, &other])),
            None => Ok(first),
        };
    }
    no_answer.failed.sort_by(|a, b| a.way.cmp(&b.way));
    if let Some(way) = ways.first() {
        no_answer.diagnosis = database.diagnose(&way.text).await;
    }
    Err(no_answer)
}

fn disagreement(mut both: [&Reached; 2]) -> NoAnswer {
    mark(Mark::SeedsDisagreed);
    both.sort_by_key(|reached| reached.way.to_string());
    let [one, other] =
        both.map(|r| format!("{} leads to database {}", r.way, r.reply.answer.identity));
    let stranger = Stranger {
        identity: both[0].reply.answer.identity.clone(),
        explanation: format!("Nothing is pinned yet, and the ways in disagree: {one}, but {other}"),
    };
    NoAnswer { stranger: Some(stranger), ..NoAnswer::default() }
}

async fn attempt(
    database: &impl Database,
    snapshot: &Snapshot,
    way: Way,
) -> Result<Reached, (Way, Failure)> {
    let asked = database.ask(&way.text).await;
    #[cfg(test)]
    let asked = super::mistakes::echo(snapshot, &way, asked);
    match asked {
        Err(error) => Err((way, Failure::Silent(error))),
        Ok(reply) => match objection(snapshot, &way, &reply.answer) {
            Some(explanation) if !planted(Bug::NoIdentityCheck) => {
                mark(Mark::StrangerRefused);
                let identity = reply.answer.identity.clone();
                Err((way, Failure::Stranger(Stranger { identity, explanation })))
            }
            _ => Ok(Reached { reply, way }),
        },
    }
}

/// Why `answer` is not this hall's database's.
fn objection(snapshot: &Snapshot, way: &Way, answer: &Answer) -> Option<String> {
    let found = &answer.identity;
    if let Some(expected) = snapshot.expected_identity() {
        return (!answer.has_identity(expected)).then(|| {
            format!("This hall belongs to database {expected}, but {way} leads to database {found}")
        });
    }
    let (own, theirs) = (snapshot.own_description()?, way.description()?);
    (own != theirs).then(|| {
        let expected = printable(&own, 100);
        let theirs = printable(theirs, 100);
        format!(
            "This hall's copies name `{expected}`, but only {way} answers, and it names `{theirs}`"
        )
    })
}
