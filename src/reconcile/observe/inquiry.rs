//! Every question that is asked after the snapshot.

use futures::future::OptionFuture;

use super::{ask::Asker, dial::dial, pods, ways};
use crate::{
    model::{Answers, ApiError, Context, Database, Freshness, Live, NoAnswer, Question, Snapshot},
    reconcile::{memory::Memory, schedule::Attempt},
};

/// It takes a snapshot to open one, so no answer can be older than that snapshot.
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
                let asker = Asker { clock: *context, database, snapshot };
                asker.ask(ways::remembered(snapshot, memory), every_way).await
            }
            Err(why) => Err(NoAnswer::because(why)),
        };
        Answers::new(asked, context.now())
    }

    pub async fn ask(&self, question: &Question, answers: &mut Answers) {
        // A decision has no question without an answer.
        let (Ok(database), Ok(reached)) = (&self.database, &answers.database) else { return };
        match question {
            Question::Coordinators => {
                let all = database.reaches_every_coordinator(&reached.reply.answer).await;
                answers.reaches_every_coordinator = Some(all);
            }
            Question::Lead(text) => {
                let lead = dial(self.context, database, reached, text).await;
                answers.leads.insert(text.clone(), lead);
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
