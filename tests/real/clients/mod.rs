//! The clients through which hallsync asks FoundationDB.

pub mod c_api;
mod fdbcli;
mod health;
mod library;
mod log_group;
mod poll;
mod recordings;
mod secrets;
mod tls;

use std::process::Command;

use crate::{
    lab::{Hall, Lab, eventually},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    [
        c_api::tests(),
        fdbcli::tests(),
        health::tests(),
        library::tests(),
        log_group::tests(),
        poll::tests(),
        recordings::tests(),
        secrets::tests(),
        tls::tests(),
    ]
    .concat()
}

/// Leaves `command` the client library alone, so that fdbcli cannot hide a fault by answering.
fn without_fdbcli(lab: &Lab, mut command: Command) -> Command {
    command.env("PATH", "/nonexistent").env("LD_LIBRARY_PATH", lab.library().parent().unwrap());
    command
}

#[track_caller]
pub fn wait_until_unverified_because(hall: &Hall, words: &str) {
    let found = crate::lab::wait::poll(crate::lab::wait::PATIENCE, || {
        hall.sync.wait_for("Unverified").contains(words).then_some(())
    });
    assert!(found.is_some(), "`{words}` is not in {:#}", hall.sync.status());
}

#[track_caller]
pub fn wait_until_reached_with(hall: &Hall, words: &str) {
    eventually(words, || {
        hall.sync.status()["reachedWith"].as_str()?.starts_with(words).then_some(())
    });
}
