//! The clients through which hallsync asks FoundationDB.

mod fdbcli;
mod health;
mod library;
mod log_group;
mod recordings;
mod secrets;
mod tls;

use crate::{
    lab::{Hall, eventually},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    [
        fdbcli::tests(),
        health::tests(),
        library::tests(),
        log_group::tests(),
        recordings::tests(),
        secrets::tests(),
        tls::tests(),
    ]
    .concat()
}

#[track_caller]
fn wait_until_unverified_because(hall: &Hall, words: &str) {
    let found = crate::lab::wait::poll(crate::lab::wait::PATIENCE, || {
        hall.sync.wait_for("Unverified").contains(words).then_some(())
    });
    assert!(found.is_some(), "`{words}` is not in {:#}", hall.sync.status());
}

#[track_caller]
fn wait_until_reached_with(hall: &Hall, words: &str) {
    eventually(words, || hall.sync.status()["reachedWith"].as_str()?.contains(words).then_some(()));
}
