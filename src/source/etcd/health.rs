//! Each member's health, from its own probes and its own view of the membership.

use std::time::Duration;

use bytes::Bytes;
use futures::future::{OptionFuture, join_all};
use http::{Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http1;

use super::{
    client::{EtcdClient, OwnView},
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
/// How long a healthy member may take to apply a change of membership.
const TIME_TO_CATCH_UP: Duration = Duration::from_millis(500);
const MAX_URLS_PROBED: usize = 4;

/// The path of each probe, and the one to fall back on for etcd before 3.4.29 and 3.5.11.
const LIVE: [&str; 2] = ["/livez", "/health?serializable=true&exclude=NOSPACE"];
const READY: [&str; 2] = ["/readyz", "/health?exclude=NOSPACE"];

impl EtcdClient {
    /// Probes every member. `known` keeps the last membership between calls, so that members can
    /// still be probed when none has quorum. An empty `identity` takes whatever cluster is at `way`.
    pub async fn member_health(
        &self,
        way: &str,
        identity: &str,
        credentials: &Credentials,
        known: &mut Option<Roster>,
    ) -> Option<Vec<MemberStatus>> {
        let way = way.parse().ok()?;
        let members = self.probe_members(&way, identity, credentials, known).await?;
        if !members.iter().any(|member| member.view_differs) {
            return Some(members);
        }
        // A member's view differs. The membership may just have changed, so look again before
        // reporting it.
        tokio::time::sleep(TIME_TO_CATCH_UP).await;
        self.probe_members(&way, identity, credentials, known).await
    }

    async fn probe_members(
        &self,
        way: &Endpoint,
        identity: &str,
        credentials: &Credentials,
        known: &mut Option<Roster>,
    ) -> Option<Vec<MemberStatus>> {
        // Another cluster may have taken over the address. Ignore its members, or the credentials
        // would be sent to them.
        let is_ours = |roster: &Roster| identity.is_empty() || roster.identity() == identity;
        let agreed = self.agreed_roster(way, credentials).await.ok().filter(is_ours);
        if agreed.is_some() {
            known.clone_from(&agreed);
        } else if known.is_none() {
            *known =
                self.own_view(way, credentials).await.ok().map(|view| view.roster).filter(is_ours);
        }
        let members = known.as_ref()?.members.iter();
        Some(join_all(members.map(|m| self.health_of(m, agreed.as_ref(), credentials))).await)
    }

    /// A member is as healthy as the best of its client URLs.
    async fn health_of(
        &self,
        member: &Member,
        agreed: Option<&Roster>,
        credentials: &Credentials,
    ) -> MemberStatus {
        let urls: Vec<_> = member.client_endpoints().take(MAX_URLS_PROBED).collect();
        let results = join_all(urls.iter().map(|url| self.probe_url(url, credentials))).await;
        let verdicts = results.into_iter().map(|results| judge(member, agreed, results));
        verdicts.min_by_key(|status| (!status.ready, !status.live)).unwrap_or_else(|| {
            let why = if member.has_started() {
                "it has no client URL to dial"
            } else {
                "it has not started"
            };
            status_when_down(member, why.to_owned())
        })
    }

    async fn probe_url(&self, endpoint: &Endpoint, credentials: &Credentials) -> ProbeResults {
        let (live, mut ready, view) = futures::join!(
            probe(endpoint, credentials, LIVE),
            probe(endpoint, credentials, READY),
            self.own_view(endpoint, credentials)
        );
        // With --listen-client-http-urls, the advertised port speaks only gRPC.
        if matches!(ready, Err(ProbeError::NoProbe(_))) && view.is_ok() {
            ready = self
                .agreed_roster(endpoint, credentials)
                .await
                .map(drop)
                .map_err(ProbeError::Failed);
        }
        let ready = ready.map_err(|(ProbeError::Failed(why) | ProbeError::NoProbe(why))| why);
        let is_silent = live.is_err() && view.is_err();
        let tls_fault =
            OptionFuture::from(is_silent.then(|| transport::tls_fault(endpoint, credentials)));
        ProbeResults {
            is_live: live.is_ok(),
            ready,
            view: view.ok(),
            tls_fault: tls_fault.await.flatten(),
        }
    }
}

/// What one client URL showed.
struct ProbeResults {
    is_live: bool,
    ready: Result<(), String>,
    view: Option<OwnView>,
    tls_fault: Option<String>,
}

fn status_when_down(member: &Member, why: String) -> MemberStatus {
    MemberStatus {
        id: format!("{:x}", member.id),
        name: printable(&member.name, 100),
        url: member
            .client_endpoints()
            .next()
            .map(|it| printable(&it.to_string(), 300))
            .unwrap_or_default(),
        learner: member.is_learner,
        message: Some(why),
        ..MemberStatus::default()
    }
}

fn judge(member: &Member, agreed: Option<&Roster>, results: ProbeResults) -> MemberStatus {
    let ProbeResults { is_live, mut ready, view, tls_fault } = results;
    if let Some(why) = tls_fault {
        return MemberStatus { unknown: true, ..status_when_down(member, why) };
    }
    if let Some(other) = view.as_ref().filter(|view| view.member_id != member.id) {
        let (id, cluster) = (other.member_id, other.roster.cluster_id);
        return status_when_down(
            member,
            format!("member {id:x} of cluster {cluster:x} answers at its address"),
        );
    }
    // Old releases ignore `serializable`, but a member that lists its peers is alive.
    let live = is_live || view.is_some();
    // A learner is never ready, but only newer releases fail their own probe for that.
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
        ..status_when_down(member, String::new())
    }
}

enum ProbeError {
    Failed(String),
    NoProbe(String),
}

async fn probe(
    endpoint: &Endpoint,
    credentials: &Credentials,
    paths: [&str; 2],
) -> Result<(), ProbeError> {
    for path in paths {
        let name = path.split('?').next().unwrap_or(path);
        let status =
            tokio::time::timeout(PROBE_DEADLINE, get(endpoint, credentials, path)).await.map_err(
                |_| ProbeError::Failed(format!("{name} gave no answer within {PROBE_DEADLINE:?}")),
            )?;
        match status.map_err(ProbeError::NoProbe)? {
            StatusCode::OK => return Ok(()),
            StatusCode::NOT_FOUND => {}
            other => return Err(ProbeError::Failed(format!("{name} answers {other}"))),
        }
    }
    Err(ProbeError::NoProbe("it serves no health probe".to_owned()))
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
