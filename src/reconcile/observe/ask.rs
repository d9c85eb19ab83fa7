//! A linearizable read of the right database, by whichever way still leads to it.

use std::{future::ready, pin::pin, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream};

use crate::{
    api::FailedWay,
    model::{Database, NoAnswer, Origin, Reached, Snapshot, Stranger, Way},
    reconcile::decide::objection,
    support::{clock::Clock, text::printable},
};

/// How long the first way has to itself. A routine recovery takes half of this.
const HEAD_START: Duration = Duration::from_secs(3);
const MAX_RACERS: usize = 6;

pub struct Asker<'a, C, D> {
    pub clock: &'a C,
    pub database: &'a D,
    pub snapshot: &'a Snapshot,
}

struct Failure {
    way: Way,
    error: String,
    stranger: Option<Stranger>,
    diagnosis: Option<String>,
}

impl<C: Clock, D: Database> Asker<'_, C, D> {
    pub async fn ask(
        &self,
        remembered: Option<Way>,
        every_way: impl Fn() -> Vec<Way>,
    ) -> Result<Reached, NoAnswer> {
        let Some(first) = remembered.or_else(|| every_way().into_iter().next()) else {
            return Err(NoAnswer::because("there is no string to reach it by"));
        };
        if self.snapshot.expected_identity().is_some() || self.snapshot.own_description().is_some()
        {
            self.race(first, every_way).await
        } else if self.snapshot.cluster.is_none() {
            self.canvass(every_way()).await
        } else {
            Err(NoAnswer::because(
                "nothing is pinned yet, and the operator's copies do not say which database is this \
                 hall's; spec.identity can",
            ))
        }
    }

    /// The first way by itself, and if that is slow or fails, all the others beside it.
    async fn race(
        &self,
        first: Way,
        every_way: impl Fn() -> Vec<Way>,
    ) -> Result<Reached, NoAnswer> {
        let mut head = pin!(self.attempt(first.clone()));
        let head = match self.clock.within(HEAD_START, &mut head).await {
            Some(Ok(reached)) => return Ok(reached),
            Some(failed) => ready(failed).left_future(),
            None => head.right_future(),
        };
        let head = head.then(async |result| match result {
            Err(failure) if failure.stranger.is_none() => Err(self.diagnose(failure).await),
            result => result,
        });
        let others = every_way().into_iter().filter(|way| way.text != first.text);
        let mut results = pin!(stream::select(stream::once(head), self.attempts(others)));
        let mut failures = Vec::new();
        while let Some(result) = results.next().await {
            match result {
                Ok(reached) => {
                    let is_bypassed = first.origin == Origin::LastVerified && reached.way != first;
                    return Ok(Reached {
                        bypassed: is_bypassed.then(|| first.text.clone()),
                        ..reached
                    });
                }
                Err(failure) => failures.push(*failure),
            }
        }
        // In a stable order, so that status does not churn.
        failures.sort_by_cached_key(|failure| (failure.way != first, failure.way.text.clone()));
        Err(no_answer(failures))
    }

    /// With nothing pinned and no operator's copy to go by, the fastest seed must not decide whose
    /// hall this is. The others are heard too, for a while, and must agree.
    async fn canvass(&self, ways: Vec<Way>) -> Result<Reached, NoAnswer> {
        let mut results = pin!(self.attempts(ways.iter().cloned()));
        let mut failures = Vec::new();
        while let Some(result) = results.next().await {
            let first = match result {
                Ok(reached) => reached,
                Err(failure) => {
                    failures.push(*failure);
                    continue;
                }
            };
            let others = results.take_until(self.clock.sleep(HEAD_START));
            let others: Vec<_> = others.filter_map(|result| ready(result.ok())).collect().await;
            let dissent = disagreement(others.iter().chain([&first]).collect());
            return dissent.map_or(Ok(first), Err);
        }
        failures.sort_by_cached_key(|failure| failure.way.to_string());
        let diagnosis = match ways.first() {
            Some(way) => self.database.diagnose(&way.text).await,
            None => None,
        };
        Err(NoAnswer { diagnosis, ..no_answer(failures) })
    }

    fn attempts(
        &self,
        ways: impl Iterator<Item = Way>,
    ) -> impl Stream<Item = Result<Reached, Box<Failure>>> {
        stream::iter(ways).map(|way| self.attempt(way)).buffer_unordered(MAX_RACERS)
    }

    async fn attempt(&self, way: Way) -> Result<Reached, Box<Failure>> {
        let (error, stranger) = match self.database.ask(&way.text).await {
            Err(error) => (error, None),
            Ok(reply) => {
                let Some(explanation) = objection(self.snapshot, &way, &reply.answer) else {
                    return Ok(Reached { reply, way, bypassed: None });
                };
                let identity = reply.answer.identity.clone();
                // Where another namespace's string leads says nothing of this hall's database.
                let is_hearsay = matches!(way.origin, Origin::Hall { is_neighbour: false, .. });
                let error = format!("it leads to another database, {identity}");
                (error, (!is_hearsay).then_some(Stranger { identity, explanation }))
            }
        };
        Err(Box::new(Failure { way, error, stranger, diagnosis: None }))
    }

    async fn diagnose(&self, mut failure: Box<Failure>) -> Box<Failure> {
        failure.diagnosis = self.database.diagnose(&failure.way.text).await;
        failure
    }
}

fn no_answer(failures: Vec<Failure>) -> NoAnswer {
    let mut none = NoAnswer::default();
    for Failure { way, error, stranger, diagnosis } in failures {
        none.failed.push(FailedWay { way: way.to_string(), error: printable(&error, 300) });
        none.stranger = none.stranger.or(stranger);
        none.diagnosis = none.diagnosis.or(diagnosis);
    }
    none
}

/// It names the same two ways whichever answered first, so that status does not churn.
fn disagreement(mut all: Vec<&Reached>) -> Option<NoAnswer> {
    all.sort_by_cached_key(|reached| reached.way.to_string());
    let first = *all.first()?;
    let differs = |other: &&Reached| other.reply.answer.identity != first.reply.answer.identity;
    let both = [first, all.into_iter().find(differs)?];
    let [one, other] =
        both.map(|r| format!("{} leads to database {}", r.way, r.reply.answer.identity));
    let stranger = Stranger {
        identity: both[0].reply.answer.identity.clone(),
        explanation: format!("Nothing is pinned yet, and the ways in disagree: {one}, but {other}"),
    };
    Some(NoAnswer { stranger: Some(stranger), ..NoAnswer::default() })
}
