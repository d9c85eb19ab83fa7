//! Metrics and probes.

mod gauges;
mod http;
mod metrics;

pub use http::{Health, serve};
pub use metrics::{HallMetrics, Metrics};
