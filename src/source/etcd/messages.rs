//! The fields of etcd's `etcdserverpb` messages that hallsync uses, so that no protoc is needed.

use prost::Message;

use crate::value::{self, Roster};

const MAX_MEMBERS: usize = 64;

#[derive(Clone, PartialEq, Message)]
pub struct ResponseHeader {
    #[prost(uint64, tag = "1")]
    pub cluster_id: u64,
    #[prost(uint64, tag = "2")]
    pub member_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct RangeRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bool, tag = "9")]
    pub count_only: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct RangeResponse {
    #[prost(message, optional, tag = "1")]
    pub header: Option<ResponseHeader>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MemberListRequest {
    #[prost(bool, tag = "1")]
    pub linearizable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct MemberListResponse {
    #[prost(message, optional, tag = "1")]
    pub header: Option<ResponseHeader>,
    #[prost(message, repeated, tag = "2")]
    members: Vec<MemberMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct MemberMessage {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "3")]
    peer_urls: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    client_urls: Vec<String>,
    #[prost(bool, tag = "5")]
    is_learner: bool,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct AuthenticateRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct AuthenticateResponse {
    #[prost(string, tag = "2")]
    pub token: String,
}

impl MemberListResponse {
    pub fn into_roster(self) -> Result<Roster, String> {
        let cluster_id = self.header.map(|header| header.cluster_id).filter(|&id| id != 0);
        if self.members.len() > MAX_MEMBERS {
            return Err(format!("it lists over {MAX_MEMBERS} members"));
        }
        let members = self.members.into_iter().map(
            |MemberMessage { id, name, peer_urls, client_urls, is_learner }| value::Member {
                id,
                name,
                peer_urls,
                client_urls,
                is_learner,
            },
        );
        Ok(Roster::new(cluster_id.ok_or("it names no cluster ID, as etcd's grpc-proxy does not; name the members themselves")?, members.collect()))
    }
}
