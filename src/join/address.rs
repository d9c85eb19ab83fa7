//! Whether the peer URL leads to this pod. If not, the member would join and never be reached.

use std::{net::IpAddr, time::Duration};

use crate::{source::etcd::resolve, support::text::some_of, value::Endpoint};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(5);

pub fn parse_ip(text: &str) -> Result<IpAddr, String> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| "expected an IP address".to_owned())
}

pub async fn check(peer_url: &Endpoint, pod_ips: &[IpAddr]) -> Result<(), String> {
    if pod_ips.is_empty() {
        return Ok(());
    }
    let found = tokio::time::timeout(LOOKUP_DEADLINE, resolve(peer_url))
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .map_err(|error| format!("the peer URL {peer_url} does not resolve: {error}"))?;
    let found = || found.iter().map(|address| address.ip().to_canonical());
    if found().any(|ip| pod_ips.iter().any(|own| own.to_canonical() == ip)) {
        return Ok(());
    }
    let (found, own) = (some_of(found(), 4), some_of(pod_ips, 4));
    Err(format!("the peer URL {peer_url} leads to {found}, but this pod has {own}"))
}
