//! Asking the database for its answer, and answering each `Question` of the decide step.

use futures::future::{OptionFuture, join_all};

use super::{ask::Asker, dial::dial, pods, ways};
use crate::{
    model::{
        Answers, ApiError, Context, Database, Freshness, Live, NoAnswer, Question, Reached,
        Snapshot, Way,
    },
    reconcile::{decide::objection, memory::Memory, schedule::Attempt},
    value::Answer,
};

/// Asks the questions of one reconcile. Opening it needs a snapshot, which ensures that every
/// answer is newer than that snapshot.
pub struct Inquiry<'a, C: Context> {
    context: &'a C,
    snapshot: &'a Snapshot,
    database: Result<C::Database, String>,
}

impl<'a, C: Context> Inquiry<'a, C> {
    pub async fn open(context: &'a C, snapshot: &'a Snapshot) -> Self {
        let version = snapshot.found_cluster().and_then(|it| it.running_version.as_deref());
        let database = match &snapshot.sync.spec.unreadable {
            Some(why) => Err(why.clone()),
            None => context.database(&snapshot.sync, version, snapshot.freshness).await,
        };
        Self { context, snapshot, database }
    }

    pub async fn ask_the_database(&self, memory: &Memory, attempt: Attempt) -> Answers {
        let Self { context, snapshot, database } = self;
        // Pods are selected afresh, since they may have been loading when the snapshot was taken.
        let every_way = || {
            let pods = pods::of_database(*context, snapshot);
            ways::all(snapshot, &pods.of_database, memory, attempt.failures)
        };
        let asked = match database {
            Ok(database) => {
                self.find_a_way_in(database, ways::remembered(snapshot, memory), every_way).await
            }
            Err(why) => Err(NoAnswer::because(why)),
        };
        Answers::new(asked, context.now())
    }

    async fn find_a_way_in(
        &self,
        database: &C::Database,
        remembered: Option<Way>,
        every_way: impl Fn() -> Vec<Way>,
    ) -> Result<Reached, NoAnswer> {
        let snapshot = self.snapshot;
        let Some(first) = remembered.or_else(|| every_way().into_iter().next()) else {
            return Err(NoAnswer::because("there is no string to reach it by"));
        };
        let objection = &|way: &Way, answer: &Answer| objection(snapshot, way, answer);
        let asker = Asker { clock: self.context, database, objection };
        if snapshot.expected_identity().is_some() || snapshot.own_description().is_some() {
            asker.race(first, every_way).await
        } else if snapshot.cluster.is_none() {
            asker.ask_all(every_way()).await
        } else {
            Err(NoAnswer::because(
                "nothing is pinned yet, and the operator's copies do not say which database is this \
                 hall's; spec.identity can",
            ))
        }
    }

    pub async fn ask(&self, question: &Question, answers: &mut Answers) {
        // `decide` asks questions only after the database has answered, so this always matches.
        let (Ok(database), Ok(reached)) = (&self.database, &answers.database) else { return };
        match question {
            Question::Coordinators => {
                let all = database.reaches_every_coordinator(&reached.reply.answer).await;
                answers.reaches_every_coordinator = Some(all);
            }
            Question::Probe(text) => {
                let probe = dial(self.context, database, reached, text).await;
                answers.probes.insert(text.clone(), probe);
            }
            Question::ClusterExists(place) => {
                answers.clusters.insert(place.clone(), self.context.cluster_exists(place).await);
            }
            Question::Leases(names) => {
                let leases = join_all(names.iter().map(|name| self.context.lease(name))).await;
                answers.leases.extend(names.iter().cloned().zip(leases));
            }
            Question::Live => answers.live = Some(self.live().await),
        }
    }

    async fn live(&self) -> Result<Live, ApiError> {
        let status = self.snapshot.operators_copies().next();
        let cluster = status.map(|status| self.context.cluster(&status.place, Freshness::Live));
        let (sync, cluster) =
            futures::join!(self.context.sync(Freshness::Live), OptionFuture::from(cluster));
        Ok(Live { sync: sync?, cluster: cluster.transpose()?.flatten() })
    }
}
