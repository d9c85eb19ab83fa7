//! The benchmark. Run it with `scripts/bench`; `docs/performance.md` gives the method.

#[path = "../../lab/mod.rs"]
mod lab;
// The floor calls the client library through the same few lines as hallsync.
#[allow(dead_code)]
#[path = "../../../src/source/foundationdb/ffi.rs"]
mod ffi;
#[allow(dead_code, unused_imports)]
#[path = "../../../src/support/mod.rs"]
mod support;

mod clients;
mod convergence;
mod dumps;
mod fleet;
mod floor;
mod operator;
mod outage;
mod pods;
mod table;
mod teams;

use std::{
    cell::LazyCell,
    sync::Arc,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};

use lab::{Flavour, Kubernetes, Lab, Request};
use table::{Row, Table};

/// Measures hallsync against the floor, on real servers. It prints a table, and then JSON.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Options {
    /// The parts to run [default: all but outage]
    parts: Vec<Part>,
    /// How many changes each contender gets
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    changes: u16,
    /// How long the outage lasts
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    outage: Duration,
    /// Divides the loads of new-subscriber and many-subscribers by this, for a quick trial
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=100))]
    shrink: u16,
    /// cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Convergence,
    Etcd,
    Monitor,
    Burst,
    Mounts,
    Subscribers,
    NewSubscriber,
    HangingWebhook,
    ManySubscribers,
    Clients,
    Fleet,
    Unreachable,
    Dumps,
    Operator,
    Outage,
}

fn main() {
    let options = Options::parse();
    lab::wait::unwind_when_interrupted();
    let shared = LazyCell::new(|| Arc::new(Kubernetes::start()));
    let mut table = Table::default();
    for part in Part::value_variants() {
        let is_default = options.parts.is_empty() && *part != Part::Outage;
        if !is_default && !options.parts.contains(part) {
            continue;
        }
        eprintln!("measuring: {part:?}");
        let began = Instant::now();
        let kubernetes = match part {
            // These count what is in the whole cluster, so no other part's objects may be there.
            Part::NewSubscriber | Part::ManySubscribers | Part::Clients => {
                Arc::new(Kubernetes::start())
            }
            _ => Arc::clone(&shared),
        };
        let lab = Lab::new(kubernetes, Flavour::best());
        let rows: Vec<Row> = match part {
            Part::Convergence => convergence::on_foundationdb(&lab, options.changes.into()),
            Part::Etcd => convergence::on_etcd(&lab, options.changes.into()),
            Part::Monitor => pods::monitor(&lab),
            Part::Burst => pods::burst(&lab),
            Part::Mounts => teams::mounts(&lab),
            Part::Subscribers => teams::subscribers(&lab),
            Part::NewSubscriber => teams::new_subscriber(&lab, options.shrink.into()),
            Part::HangingWebhook => teams::hanging_webhook(&lab),
            Part::ManySubscribers => teams::many_subscribers(&lab, options.shrink.into()),
            Part::Clients => clients::measure(&lab),
            Part::Fleet => fleet::measure(&lab),
            Part::Unreachable => outage::one_healthy(&lab),
            Part::Dumps => dumps::measure(&lab),
            Part::Operator => operator::measure(&lab),
            Part::Outage => outage::memory(&lab, options.outage),
        };
        eprintln!("that took {:.0?}", began.elapsed());
        table.rows.extend(rows);
    }
    table.print();
}

/// The successful writes of a copy's text in `namespace`, oldest first.
fn repairs(lab: &Lab, namespace: &str) -> Vec<Request> {
    let mut requests = lab.kubernetes.requests(namespace);
    requests.retain(is_repair);
    requests
}

/// A patch that changes only metadata, such as who owns a field, is no repair.
fn is_repair(request: &Request) -> bool {
    let has_text = request.body["data"].is_object() || request.body["status"].is_object();
    request.is_to_a_copy() && request.succeeded() && has_text
}

/// Runs `work` for each number below `count`, on a few threads.
fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}
