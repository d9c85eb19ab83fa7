//! Reading etcd's membership.

use std::time::{Duration, Instant};

use super::{
    grpc::{CallError, Channel},
    messages::{MemberListRequest, MemberListResponse, RangeRequest, RangeResponse},
    pool::ChannelPool,
};
use crate::{
    source::credentials::Credentials,
    value::{Endpoint, Roster},
};

/// How often a poll makes a linearizable read. A member that is cut off from the others goes on
/// listing the old members, and only such a read reveals that.
const PROOF_PERIOD: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct EtcdClient(ChannelPool);

/// The membership as one member has it locally, which may be out of date.
pub struct OwnView {
    pub member_id: u64,
    pub roster: Roster,
}

impl EtcdClient {
    /// The membership, from a member that has just proved that it has quorum.
    pub async fn agreed_roster(
        &self,
        endpoint: &Endpoint,
        credentials: &Credentials,
    ) -> Result<Roster, String> {
        let read = async |channel: &Channel| {
            // etcd 3.4 ignores `linearizable` on MemberList, so a linearizable Range comes first,
            // which makes the member catch up with the quorum. etcd catches up before it checks the
            // user's right to the key, so "permission denied" is proof enough.
            let range = RangeRequest { key: b"health".to_vec(), count_only: true };
            let proof = match channel.call::<RangeResponse>("KV/Range", &range).await {
                Ok(response) => response.header,
                Err(error) if error.is_permission_denied() => None,
                Err(error) => return Err(error),
            };
            let list = member_list(channel, true).await?;
            if proof.is_some_and(|proof| proof.member_id != list.member_id) {
                let why = "two members answered on one connection; name the members, not a proxy";
                return Err(CallError::Broken(why.to_owned()));
            }
            Ok(list.roster)
        };
        self.0.with_channel(endpoint, credentials, read).await
    }

    /// Waits until the membership may differ from `known`, or `PROOF_PERIOD` has passed, and then
    /// reads it with quorum. While it waits it reads only the member's local view, which is one
    /// call and involves no other member.
    pub async fn poll<'a>(
        &self,
        way: &str,
        credentials: &Credentials,
        period: Duration,
        known: &'a mut Option<Roster>,
    ) -> Result<&'a Roster, String> {
        let (endpoint, began) = (way.parse()?, Instant::now());
        if let Some(roster) = known.take() {
            while began.elapsed().saturating_add(period) < PROOF_PERIOD
                && self.own_view(&endpoint, credentials).await?.roster == roster
            {
                tokio::time::sleep(period).await;
            }
        }
        Ok(known.insert(self.agreed_roster(&endpoint, credentials).await?))
    }

    pub async fn own_view(
        &self,
        endpoint: &Endpoint,
        credentials: &Credentials,
    ) -> Result<OwnView, String> {
        let read = async |channel: &Channel| member_list(channel, false).await;
        self.0.with_channel(endpoint, credentials, read).await
    }
}

async fn member_list(channel: &Channel, linearizable: bool) -> Result<OwnView, CallError> {
    let request = MemberListRequest { linearizable };
    let response: MemberListResponse = channel.call("Cluster/MemberList", &request).await?;
    let member_id = response.header.as_ref().map_or(0, |header| header.member_id);
    Ok(OwnView { member_id, roster: response.into_roster().map_err(CallError::Broken)? })
}
