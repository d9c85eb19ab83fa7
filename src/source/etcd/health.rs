//! Each member's health, from its own probes and its own view of the membership.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::{Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http1;

use super::{
    client::{Client, OwnView},
    transport,
};
use crate::{
    api::MemberStatus,
    source::credentials::Credentials,
    support::{
        task::Task,
        text::{counted, error_chain, printable},
    },
    value::{Endpoint, Member, Roster},
};

const PROBE_DEADLINE: Duration = Duration::from_secs(3);
/// A healthy member has applied a change of membership by then.
const TIME_TO_CATCH_UP: Duration = Duration::from_millis(500);
const MAX_URLS_PROBED: usize = 4;

/// Each probe, and the query that stands in for it before 3.4.29 and 3.5.11.
const LIVE: [&str; 2] = ["/livez", "/health?serializable=true&exclude=NOSPACE"];
const READY: [&str; 2] = ["/readyz", "/health?exclude=NOSPACE"];

impl Client {
    /// `known` keeps the last membership, for the time when nobody has quorum.
    pub async fn member_health(
        &self,
        way: &str,
        identity: &str,
        credentials: &Credentials,
        known: &mut Option<Roster>,
    ) -> Option<Vec<MemberStatus>> {
        let way = way.parse().ok()?;
        let members = self.survey(&way, identity, credentials, known).await?;
        if !members.iter().any(|member| member.view_differs) {
            return Some(members);
        }
        // The membership may have changed between the two reads.
        tokio::time::sleep(TIME_TO_CATCH_UP).await;
        self.survey(&way, identity, credentials, known).await
    }

    async fn survey(
        &self,
        way: &Endpoint,
        identity: &str,
        credentials: &Credentials,
        known: &mut Option<Roster>,
    ) -> Option<Vec<MemberStatus>> {
        // Another cluster may have taken the address, and must not say where credentials go.
        let is_ours = |roster: &Roster| roster.identity() == identity;
        let agreed = self.agreed_roster(way, credentials).await.ok().filter(is_ours);
        if agreed.is_some() {
            known.clone_from(&agreed);
        } else if known.is_none() {
            *known =
                self.own_view(way, credentials).await.ok().map(|view| view.roster).filter(is_ours);
        }
        let members = known.as_ref()?.members.iter();
        Some(join_all(members.map(|m| self.examine(m, agreed.as_ref(), credentials))).await)
    }

    /// A member is as healthy as the best of its client URLs.
    async fn examine(
        &self,
        member: &Member,
        agreed: Option<&Roster>,
        credentials: &Credentials,
    ) -> MemberStatus {
        let urls: Vec<_> = member.client_endpoints().take(MAX_URLS_PROBED).collect();
        let signs = join_all(urls.iter().map(|url| self.signs(url, credentials))).await;
        let verdicts = signs.into_iter().map(|signs| judge(member, agreed, signs));
        verdicts.min_by_key(|status| (!status.ready, !status.live)).unwrap_or_else(|| {
            let why = if member.has_started() {
                "it has no client URL to dial"
            } else {
                "it has not started"
            };
            down(member, why.to_owned())
        })
    }

    async fn signs(&self, endpoint: &Endpoint, credentials: &Credentials) -> Signs {
        let (live, mut ready, view) = futures::join!(
            probe(endpoint, credentials, LIVE),
            probe(endpoint, credentials, READY),
            self.own_view(endpoint, credentials)
        );
        // With --listen-client-http-urls, the advertised port speaks only gRPC.
        if matches!(ready, Err(Fault::NoProbe(_))) && view.is_ok() {
            ready =
                self.agreed_roster(endpoint, credentials).await.map(drop).map_err(Fault::Failed);
        }
        let ready = ready.map_err(|(Fault::Failed(why) | Fault::NoProbe(why))| why);
        Signs { is_live: live.is_ok(), ready, view: view.ok() }
    }
}

/// What one client URL showed.
struct Signs {
    is_live: bool,
    ready: Result<(), String>,
    view: Option<OwnView>,
}

fn down(member: &Member, why: String) -> MemberStatus {
    MemberStatus {
        id: format!("{:x}", member.id),
        name: printable(&member.name, 100),
        learner: member.is_learner,
        message: Some(why),
        ..MemberStatus::default()
    }
}

fn judge(member: &Member, agreed: Option<&Roster>, signs: Signs) -> MemberStatus {
    let Signs { is_live, mut ready, view } = signs;
    if let Some(other) = view.as_ref().filter(|view| view.member_id != member.id) {
        let (id, cluster) = (other.member_id, other.roster.cluster_id);
        return down(
            member,
            format!("member {id:x} of cluster {cluster:x} answers at its address"),
        );
    }
    // Old releases ignore `serializable`, but a member that lists its peers is alive.
    let live = is_live || view.is_some();
    // Only newer releases say so themselves.
    if member.is_learner && live {
        ready = Err("it is a learner, and serves no clients until it is promoted".to_owned());
    }
    let differing = view.filter(|view| agreed.is_some_and(|agreed| *agreed != view.roster));
    let difference = differing.map(|OwnView { roster, .. }| {
        let members = counted(roster.members.len(), "member", "members");
        format!("its own view differs: cluster {} with {members}", roster.identity())
    });
    MemberStatus {
        live,
        ready: ready.is_ok(),
        view_differs: difference.is_some(),
        message: difference.or(ready.err()),
        ..down(member, String::new())
    }
}

enum Fault {
    Failed(String),
    NoProbe(String),
}

async fn probe(
    endpoint: &Endpoint,
    credentials: &Credentials,
    paths: [&str; 2],
) -> Result<(), Fault> {
    for path in paths {
        let name = path.split('?').next().unwrap_or(path);
        let status =
            tokio::time::timeout(PROBE_DEADLINE, get(endpoint, credentials, path)).await.map_err(
                |_| Fault::Failed(format!("{name} gave no answer within {PROBE_DEADLINE:?}")),
            )?;
        match status.map_err(Fault::NoProbe)? {
            StatusCode::OK => return Ok(()),
            StatusCode::NOT_FOUND => {}
            other => return Err(Fault::Failed(format!("{name} answers {other}"))),
        }
    }
    Err(Fault::NoProbe("it serves no health probe".to_owned()))
}

async fn get(
    endpoint: &Endpoint,
    credentials: &Credentials,
    path: &str,
) -> Result<StatusCode, String> {
    let stream = transport::connect(endpoint, credentials, "http/1.1").await?;
    let (mut sender, connection) =
        http1::handshake(stream).await.map_err(|error| error_chain(&error))?;
    let _driver = Task::spawn(async { drop(connection.await) });
    let request =
        Request::get(path).header("host", endpoint.authority()).body(Empty::<Bytes>::new());
    let response = sender.send_request(request.map_err(|error| error_chain(&error))?).await;
    Ok(response.map_err(|error| error_chain(&error))?.status())
}
