//! The child process that holds `libfdb_c`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Instant,
};

use super::{
    ffi,
    keys::Keys,
    pool::Pool,
    protocol::{LONGEST_POLL, Request, Response},
};

/// Serves until standard input ends, which it does however the parent dies.
pub fn serve(directory: &Path, libraries: &[PathBuf]) {
    let client = match ffi::Client::start(libraries) {
        Ok(client) => client,
        Err(why) => return respond(&Response::Unavailable(why)),
    };
    let host = Host { pool: Pool::new(client, directory), is_closing: false.into() };
    thread::scope(|scope| {
        let lines = io::stdin().lines().map_while(Result::ok);
        // The parent bounds how many are in flight.
        for request in lines.filter_map(|line| serde_json::from_str::<Request>(&line).ok()) {
            let (id, host) = (request.id, &host);
            if let Err(error) =
                thread::Builder::new().spawn_scoped(scope, move || host.serve(&request))
            {
                respond(&Response::Read { id, result: Err(error.to_string()) });
            }
        }
        host.is_closing.store(true, Ordering::Relaxed);
    });
    drop(host);
    client.stop();
}

struct Host<'a> {
    pool: Pool<'a>,
    is_closing: AtomicBool,
}

impl Host<'_> {
    fn serve(&self, request: &Request) {
        let result = self.answer(request);
        if self.pool.is_spent() {
            respond(&Response::Spent);
        }
        respond(&Response::Read { id: request.id, result });
    }

    fn answer(&self, Request { way, poll_period, .. }: &Request) -> Result<Keys, String> {
        let began = Instant::now();
        loop {
            let keys = self.pool.read(way)?;
            let may_go_on = keys.coordinators == *way && !self.is_closing.load(Ordering::Relaxed);
            match *poll_period {
                Some(period)
                    if may_go_on && began.elapsed().saturating_add(period) < LONGEST_POLL =>
                {
                    thread::sleep(period);
                }
                _ => return Ok(keys),
            }
        }
    }
}

fn respond(response: &Response) {
    // It starts on a line of its own, whatever the library has printed.
    let _ = io::stdout().write_all(format!("\n{}\n", serde_json::json!(response)).as_bytes());
}
