//! A hall's connection to its database, as one reconcile uses it.

use std::{cell::Cell, rc::Rc, time::Instant};

use super::{polling::Polling, telemetry::HallMetrics};
use crate::{
    model::{Database, Reply},
    source::Connection,
    value::Answer,
};

/// A connection whose reads are counted. They are boxed, so that a reconcile holds only those it makes.
pub struct MeteredConnection {
    pub connection: Connection,
    pub metrics: Rc<HallMetrics>,
    /// Hears only the first read, since that is the answer that the reconcile acts on.
    pub polling: Cell<Option<Rc<Polling>>>,
    pub lacks_a_certificate: Option<String>,
}

impl Database for MeteredConnection {
    async fn ask(&self, way: &str) -> Result<Reply, String> {
        let (began, polling) = (Instant::now(), self.polling.take());
        let reply = Box::pin(self.connection.ask(way)).await;
        self.metrics.record_probe(reply.is_ok(), began.elapsed());
        tracing::debug!(error = reply.as_ref().err(), took = ?began.elapsed(), "asked the database");
        if let (Ok(reply), Some(polling)) = (&reply, polling)
            && self.connection.is_of_the_polled_kind(reply)
        {
            polling.answered(way, &reply.answer);
        }
        reply
    }

    async fn diagnose(&self, way: &str) -> Option<String> {
        match self.lacks_a_certificate.as_ref().filter(|_| way.contains(":tls")) {
            Some(why) => Some(format!("it needs TLS, but {why}")),
            None => Box::pin(self.connection.diagnose(way)).await,
        }
    }

    async fn reaches_every_coordinator(&self, answer: &Answer) -> bool {
        Box::pin(self.connection.reaches_every_coordinator(answer)).await
    }
}
