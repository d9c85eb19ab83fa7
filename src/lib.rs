//! hallsync keeps every copy of a database's connection string equal to what the database reports.
//!
//! The supported interface is the `hallsync` command and its Kubernetes objects. The library
//! exports only its entry point. To read the source, start with `reconcile/decide/mod.rs`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod api;
mod cli;
mod controller;
mod join;
mod kubernetes;
#[cfg(test)]
#[path = "../tests/lab/mod.rs"]
mod lab;
mod model;
mod monitor;
mod reconcile;
mod simulate;
mod source;
mod support;
mod value;

pub use cli::main;
