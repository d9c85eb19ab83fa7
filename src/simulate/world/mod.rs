//! Everything around hallsync, as it behaves when measured, and hallsync's own processes within it.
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
mod simulation;
pub mod site;
pub mod state;
mod steps;
pub mod stranger;
