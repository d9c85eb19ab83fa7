//! Reading the cluster's membership through every endpoint at once.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::table::{Applicant, ClusterView};
use crate::{
    source::{Credentials, etcd::EtcdClient},
    support::text::some_of,
    value::Endpoint,
};

pub enum LookupResult {
    Cluster(ClusterView),
    /// Why each endpoint gave no answer.
    Nothing(String),
    /// The endpoints do not lead to the one cluster that is meant.
    SeveralClusters(String),
}

pub struct Lookup {
    pub client: EtcdClient,
    pub endpoints: Vec<Endpoint>,
    pub credentials: Credentials,
    pub identity: Option<u64>,
}

impl Lookup {
    /// Waits for every endpoint, because the fastest one may belong to another cluster.
    pub async fn look(&self, applicant: &Applicant) -> LookupResult {
        let answers = join_all(self.endpoints.iter().map(|endpoint| self.ask(endpoint))).await;
        self.choose(answers, applicant)
    }

    /// Reads the membership with quorum, or else takes the endpoint's own view: a cluster that is
    /// waiting for this very member has no quorum.
    async fn ask(&self, endpoint: &Endpoint) -> Result<ClusterView, String> {
        let (agreed, own) = (
            self.client.agreed_roster(endpoint, &self.credentials),
            self.client.own_view(endpoint, &self.credentials),
        );
        match futures::join!(agreed, own) {
            (Ok(roster), _) => Ok(ClusterView { roster, has_quorum: true }),
            (_, Ok(own)) => Ok(ClusterView { roster: own.roster, has_quorum: false }),
            (_, Err(why)) => Err(format!("{endpoint}: {why}")),
        }
    }

    fn is_meant(&self, view: &ClusterView) -> bool {
        self.identity.is_none_or(|identity| identity == view.roster.cluster_id)
    }

    fn choose(
        &self,
        answers: Vec<Result<ClusterView, String>>,
        applicant: &Applicant,
    ) -> LookupResult {
        let clusters: BTreeSet<_> = answers.iter().flatten().map(|v| v.roster.identity()).collect();
        let failures: BTreeSet<_> = answers.iter().filter_map(|a| a.as_ref().err()).collect();
        let (found, failures) = (some_of(&clusters, 5), some_of(failures, 5));
        let best =
            answers.into_iter().flatten().filter(|view| self.is_meant(view)).max_by_key(|view| {
                (view.has_quorum, view.roster.members.iter().any(|m| applicant.is(m)))
            });
        match (best, self.identity) {
            (Some(_), None) if clusters.len() > 1 => LookupResult::SeveralClusters(format!(
                "the endpoints lead to different clusters, {found}; name one with --identity"
            )),
            (Some(view), _) => LookupResult::Cluster(view),
            (None, Some(identity)) if !clusters.is_empty() => LookupResult::Nothing(format!(
                "the endpoints lead to cluster {found}, not {identity:x}"
            )),
            (None, _) => LookupResult::Nothing(failures),
        }
    }
}
