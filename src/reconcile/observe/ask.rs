//! A linearizable read of the right database, by whichever way still leads to it.

use std::{future::ready, pin::pin, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream};

use crate::{
    api::FailedWay,
    model::{Database, NoAnswer, Origin, Reached, UnexpectedDatabase, Way},
    support::{clock::Clock, text::printable},
    value::Answer,
};

/// How long the first way in is tried alone. A routine database recovery takes half of this.
const HEAD_START: Duration = Duration::from_secs(3);
const MAX_RACERS: usize = 6;

pub struct Asker<'a, C, D> {
    pub clock: &'a C,
    pub database: &'a D,
    /// Given a way in and its answer, returns the reason if the answer is from the wrong database.
    pub objection: &'a dyn Fn(&Way, &Answer) -> Option<String>,
}

struct Failure {
    way: Way,
    error: String,
    unexpected: Option<UnexpectedDatabase>,
    diagnosis: Option<String>,
}

impl<C: Clock, D: Database> Asker<'_, C, D> {
    /// Tries `first` alone. If that is slow or fails, tries the other ways in concurrently with it.
    pub async fn race(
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
            Err(failure) if failure.unexpected.is_none() => Err(self.diagnose(failure).await),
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

    /// For a hall with no pin and no operator's copy to identify its database. The fastest seed
    /// must not decide which database is pinned, so this waits a while for the other ways in, and
    /// fails if their answers come from different databases.
    pub async fn ask_all(&self, ways: Vec<Way>) -> Result<Reached, NoAnswer> {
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
        let (error, unexpected) = match self.database.ask(&way.text).await {
            Err(error) => (error, None),
            Ok(reply) => {
                let Some(explanation) = (self.objection)(&way, &reply.answer) else {
                    return Ok(Reached { reply, way, bypassed: None });
                };
                let identity = reply.answer.identity.clone();
                // If a string from another namespace's hall leads to another database, that is only
                // a failed way in. It is not reported as this hall's identity mismatch.
                let is_from_elsewhere =
                    matches!(way.origin, Origin::Hall { is_neighbour: false, .. });
                let error = format!("it leads to another database, {identity}");
                (
                    error,
                    (!is_from_elsewhere).then_some(UnexpectedDatabase { identity, explanation }),
                )
            }
        };
        Err(Box::new(Failure { way, error, unexpected, diagnosis: None }))
    }

    async fn diagnose(&self, mut failure: Box<Failure>) -> Box<Failure> {
        failure.diagnosis = self.database.diagnose(&failure.way.text).await;
        failure
    }
}

fn no_answer(failures: Vec<Failure>) -> NoAnswer {
    let mut none = NoAnswer::default();
    for Failure { way, error, unexpected, diagnosis } in failures {
        none.failed.push(FailedWay { way: way.to_string(), error: printable(&error, 300) });
        none.unexpected = none.unexpected.or(unexpected);
        none.diagnosis = none.diagnosis.or(diagnosis);
    }
    none
}

/// An error if the answers come from different databases. It names the same two ways whichever
/// answered first, so that status does not churn.
fn disagreement(mut all: Vec<&Reached>) -> Option<NoAnswer> {
    all.sort_by_cached_key(|reached| reached.way.to_string());
    let first = *all.first()?;
    let differs = |other: &&Reached| other.reply.answer.identity != first.reply.answer.identity;
    let both = [first, all.into_iter().find(differs)?];
    let [one, other] =
        both.map(|r| format!("{} leads to database {}", r.way, r.reply.answer.identity));
    let unexpected = UnexpectedDatabase {
        identity: both[0].reply.answer.identity.clone(),
        explanation: format!("Nothing is pinned yet, and the ways in disagree: {one}, but {other}"),
    };
    Some(NoAnswer { unexpected: Some(unexpected), ..NoAnswer::default() })
}
