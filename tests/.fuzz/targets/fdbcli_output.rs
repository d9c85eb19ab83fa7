#![no_main]

use std::{os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use hallsync_fuzz::{check_message, output};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Err(why) = output::keys(&text) {
        check_message(&why);
    }
    check_message(&output::failure(ExitStatus::from_raw(256), &text, Duration::from_secs(5)));
    match output::Status::parse(&text, &text, &text) {
        Ok(status) => {
            assert!(status.reachable_coordinators() <= status.coordinators());
            status.stale_clients();
        }
        Err(why) => check_message(&why),
    }
});
