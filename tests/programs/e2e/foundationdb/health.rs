//! Whether hallsync makes the database less often `healthy` than the operators' own work does.
//!
//! Three arms take turns on one database, in an order that rotates, so that none always comes first.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use super::{Run, halls::Setup, next_change, traffic::Account};
use crate::{
    chart::controllers,
    lab::{Kind, eventually_eq, foundationdb::HALLS, random_name},
    namespace::{Namespace, is_ready},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arm {
    /// Nobody tells the operators, so every copy stays stale.
    NoHallsync,
    Defaults,
    /// No hallsync, but each operator is woken after a change, and mends its own copies.
    OperatorsWoken,
}

const ARMS: [Arm; 3] = [Arm::NoHallsync, Arm::Defaults, Arm::OperatorsWoken];
/// For the work that a change of arm causes, such as a controller's start, to end.
const SETTLING: Duration = Duration::from_secs(6);

pub fn in_three_arms(namespace: &Namespace) {
    let team = namespace.team();
    // With no monitor in the database's pods, as by default. Its reports would wake the operators.
    let mut run = Run::start(namespace, &team, Setup::ThreeClusters(false));
    let changes = namespace.options.changes.div_ceil(3);
    let mut accounts = ARMS.map(|_| Account::default());
    for round in 0..3 {
        for index in (0..3).map(|turn| (round + turn) % 3) {
            run_controllers(namespace, ARMS[index] == Arm::Defaults);
            sleep(SETTLING);
            run.traffic.account();
            for _ in 0..changes {
                let next = next_change();
                run.halls.move_coordinators();
                for hall in HALLS.iter().filter(|_| ARMS[index] == Arm::OperatorsWoken) {
                    namespace.objects(Kind::Cluster).annotate(
                        &format!("mydb-{hall}"),
                        "wake",
                        random_name("at"),
                    );
                }
                sleep(next.saturating_duration_since(Instant::now()));
            }
            accounts[index].add(&run.traffic.account());
        }
    }
    println!("\n  Over {} changes in each arm:", 3 * changes);
    for (arm, account) in ARMS.iter().zip(&accounts) {
        println!("    {arm:?}: {}", account.summary());
    }
    run_controllers(namespace, true);
    namespace.hallsync("wait mydb --pods --timeout 3m").success();
}

fn run_controllers(namespace: &Namespace, should_run: bool) {
    let replicas = format!("--replicas={}", u8::from(should_run));
    namespace.kubectl(&[
        "scale",
        "deployments",
        "--selector=app.kubernetes.io/name=hallsync",
        &replicas,
    ]);
    eventually_eq("the controllers", &vec![true; if should_run { 3 } else { 0 }], || {
        controllers(namespace).iter().map(is_ready).collect::<Vec<_>>()
    });
}
