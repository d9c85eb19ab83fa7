//! The controller's main job.

mod clients;
mod converging;
mod crd;
mod deploys;
mod mounts;
mod promises;
mod recovery;
mod subscribers;
mod targets;
mod versions;
mod ways_in;

use serde_json::{Value as Json, json};

use crate::{
    lab::{Controller, Hall, Lab, foundationdb::HALLS},
    runner::Test,
};

pub fn tests() -> Vec<Test> {
    [
        clients::tests(),
        converging::tests(),
        crd::tests(),
        deploys::tests(),
        mounts::tests(),
        promises::tests(),
        recovery::tests(),
        subscribers::tests(),
        targets::tests(),
        versions::tests(),
        ways_in::tests(),
    ]
    .concat()
}

/// Three halls and their controllers, at rest on `string`. No connection is polled.
fn settled_halls(lab: &Lab, string: &str, interval: &str) -> ([Hall; 3], [Controller; 3]) {
    let halls = HALLS.map(|name| lab.hall(name, string, &json!({"interval": interval})));
    let controllers = HALLS.map(|hall| {
        let mut command = lab.controller_command(hall);
        command.arg("--poll-period=0s");
        lab.start_controller(command)
    });
    halls.iter().for_each(|hall| hall.sync.wait_in_sync_with(string));
    (halls, controllers)
}

fn config_map_target(name: &str) -> Json {
    json!({"configMap": {"name": name, "key": "cluster-file"}})
}

/// The command that a condition's message ends in.
fn next_step(message: &str) -> &str {
    &message[message.rfind("kubectl ").unwrap_or_else(|| panic!("no command in {message}"))..]
}

#[track_caller]
fn assert_no_copy_was_written(lab: &Lab) {
    let writes = lab.copy_writes();
    assert!(writes.is_empty(), "{writes:#?}");
}
