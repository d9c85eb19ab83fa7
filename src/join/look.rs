//! One look at the cluster, through every endpoint at once.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::table::{Applicant, View};
use crate::{
    source::{Credentials, etcd::Client},
    support::text::some_of,
    value::Endpoint,
};

pub enum Sight {
    Cluster(View),
    /// Why each endpoint gave no answer.
    Nothing(String),
    /// The endpoints do not lead to the one cluster that is meant.
    Confusion(String),
}

pub struct Looker {
    pub client: Client,
    pub endpoints: Vec<Endpoint>,
    pub credentials: Credentials,
    pub identity: Option<u64>,
}

impl Looker {
    /// Every endpoint is heard out: the fastest one may belong to another cluster.
    pub async fn look(&self, applicant: &Applicant) -> Sight {
        let answers = join_all(self.endpoints.iter().map(|endpoint| self.ask(endpoint))).await;
        self.choose(answers, applicant)
    }

    /// A cluster that waits for this very member has no quorum, so a member's own view must do.
    async fn ask(&self, endpoint: &Endpoint) -> Result<View, String> {
        let (agreed, own) = (
            self.client.agreed_roster(endpoint, &self.credentials),
            self.client.own_view(endpoint, &self.credentials),
        );
        match futures::join!(agreed, own) {
            (Ok(roster), _) => Ok(View { roster, has_quorum: true }),
            (_, Ok(own)) => Ok(View { roster: own.roster, has_quorum: false }),
            (_, Err(why)) => Err(format!("{endpoint}: {why}")),
        }
    }

    fn is_meant(&self, view: &View) -> bool {
        self.identity.is_none_or(|identity| identity == view.roster.cluster_id)
    }

    fn choose(&self, answers: Vec<Result<View, String>>, applicant: &Applicant) -> Sight {
        let clusters: BTreeSet<_> = answers.iter().flatten().map(|v| v.roster.identity()).collect();
        let failures: BTreeSet<_> = answers.iter().filter_map(|a| a.as_ref().err()).collect();
        let (found, failures) = (some_of(&clusters, 5), some_of(failures, 5));
        let best =
            answers.into_iter().flatten().filter(|view| self.is_meant(view)).max_by_key(|view| {
                (view.has_quorum, view.roster.members.iter().any(|m| applicant.is(m)))
            });
        match (best, self.identity) {
            (Some(_), None) if clusters.len() > 1 => Sight::Confusion(format!(
                "the endpoints lead to different clusters, {found}; name one with --identity"
            )),
            (Some(view), _) => Sight::Cluster(view),
            (None, Some(identity)) if !clusters.is_empty() => {
                Sight::Nothing(format!("the endpoints lead to cluster {found}, not {identity:x}"))
            }
            (None, _) => Sight::Nothing(failures),
        }
    }
}
