//! `/metrics`, `/livez` and `/readyz`.

use std::{
    fmt::Write,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::Context;
use axum::{Router, routing::get};
use http::{StatusCode, Uri, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use super::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The state behind `/livez` and `/readyz`. Liveness does not depend on a database or the API
/// server, since restarting the controller would not bring them back.
#[derive(Clone, Default)]
pub struct Health {
    has_caches: Arc<AtomicBool>,
    is_stuck: Arc<AtomicBool>,
}

impl Health {
    pub fn set(&self, has_caches: bool, is_stuck: bool) {
        self.has_caches.store(has_caches, Relaxed);
        self.is_stuck.store(is_stuck, Relaxed);
    }
}

/// Binds now, and serves while the returned future is polled. It shares the workers' thread, so an
/// answer of any kind shows that the thread is not blocked.
pub async fn serve(
    address: SocketAddr,
    metrics: Metrics,
    health: Health,
) -> anyhow::Result<impl Future<Output = ()>> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let Health { has_caches, is_stuck } = health;
    let scrape = {
        let has_caches = has_caches.clone();
        async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.render(has_caches.load(Relaxed)))
    };
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/livez", get(async move |uri: Uri| probe(&uri, "workers", !is_stuck.load(Relaxed))))
        .route(
            "/readyz",
            get(async move |uri: Uri| probe(&uri, "caches", has_caches.load(Relaxed))),
        );
    Ok(async { drop(axum::serve(listener, routes).await) })
}

/// A probe's response, in the format of the API server's own `/livez` and `/readyz`.
fn probe(uri: &Uri, check: &str, passes: bool) -> (StatusCode, String) {
    let is_verbose = uri.query().is_some_and(|query| {
        query.split('&').any(|pair| pair.split('=').next() == Some("verbose"))
    });
    if passes && !is_verbose {
        return (StatusCode::OK, "ok".to_owned());
    }
    let (status, mark, state, outcome) = if passes {
        (StatusCode::OK, '+', "ok", "passed")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, '-', "failed", "failed")
    };
    let mut body = format!("[+]ping ok\n[{mark}]{check} {state}\n");
    let _ = writeln!(body, "{} check {outcome}", uri.path().trim_start_matches('/'));
    (status, body)
}
