//! The simulated world: everything around hallsync, modelled on measured behaviour, and hallsync's
//! own processes.
//!
//! [`state`] holds the data, and each other file says how one part of it behaves.

pub mod api_server;
pub mod database;
pub mod evidence;
mod faults;
mod hall;
pub mod ledger;
mod operator;
mod pods;
mod process;
mod replicas;
mod simulation;
pub mod site;
pub mod state;
mod steps;
pub mod stranger;
pub mod workload;
