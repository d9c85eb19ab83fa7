//! Tests of the real binary on real servers. `docs/testing.md` says how to run them.

#[path = "../lab/mod.rs"]
mod lab;
#[macro_use]
mod runner;

mod clients;
mod controller;
mod deploy;
mod etcd;
mod manual;
mod monitor;
mod on_call;
mod released;
mod simulation;
mod soak;

fn main() -> std::process::ExitCode {
    lab::foundationdb::stand_in::act_as_fdbcli_if_so_named();
    clients::c_api::caller::act_as_caller_if_so_named();
    runner::run([
        controller::tests(),
        monitor::tests(),
        clients::tests(),
        deploy::tests(),
        etcd::tests(),
        manual::tests(),
        on_call::tests(),
        released::tests(),
        simulation::tests(),
        soak::tests(),
    ])
}
