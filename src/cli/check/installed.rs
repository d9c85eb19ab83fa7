//! What installed ConnectionSyncs add to an audit: the evidence in their status, and the database
//! name that subscribers must use.

use super::audit::Audited;
use crate::{
    api::ConnectionSync,
    cli::sites::{self, Remarks, Site},
    model::{HallIdentity, group_halls},
    value::{Answer, Evidence},
};

#[derive(Default)]
pub struct Installed(Vec<ConnectionSync>);

impl Installed {
    /// Lists the ConnectionSyncs. Errors are ignored, because `check` works without any.
    pub async fn list(sites: &[Site<'_>]) -> Self {
        let listed = sites::syncs(sites, &mut Remarks::default()).await;
        Self(listed.into_iter().map(|(_, sync)| sync).collect())
    }

    /// The ConnectionSyncs that have pinned the database that answered `hall`.
    pub fn serving(&self, hall: &Audited) -> Vec<&ConnectionSync> {
        let Some(answer) = hall.answer() else { return Vec::new() };
        let has_pinned_it = |sync: &&ConnectionSync| {
            let theirs = HallIdentity::of(sync, None);
            theirs.pin.is_some_and(|pin| answer.has_identity(pin.as_str()))
                && group_halls(&[hall.identity(None), theirs]).len() == 1
        };
        self.0.iter().filter(has_pinned_it).collect()
    }
}

/// Adds the evidence in the status of `syncs`, and then that of the current answer.
pub fn add_evidence(evidence: &mut Evidence, syncs: &[&ConnectionSync], answer: Option<&Answer>) {
    syncs.iter().for_each(|sync| merge(evidence, sync.evidence()));
    answer.iter().for_each(|answer| evidence.add_answer(answer));
}

fn merge(all: &mut Evidence, more: Evidence) {
    fn add<T: PartialEq>(known: &mut Vec<T>, mut more: Vec<T>) {
        more.retain(|it| !known.contains(it));
        known.append(&mut more);
    }
    add(&mut all.descriptions, more.descriptions);
    add(&mut all.ids, more.ids);
    add(&mut all.addresses, more.addresses);
    add(&mut all.peer_urls, more.peer_urls);
    add(&mut all.given_endpoints, more.given_endpoints);
}
