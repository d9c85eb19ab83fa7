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
    pool::ConnectionPool,
    protocol::{ChildRequest, LONGEST_POLL, Response},
};

/// Answers requests until standard input ends. That happens however the parent dies, so the child
/// never outlives it.
pub fn serve(directory: &Path, libraries: &[PathBuf]) {
    let client = match ffi::LibraryApi::start(libraries) {
        Ok(client) => client,
        Err(why) => return respond(&Response::Unavailable(why)),
    };
    let handler =
        RequestHandler { pool: ConnectionPool::new(client, directory), is_closing: false.into() };
    thread::scope(|scope| {
        let lines = io::stdin().lines().map_while(Result::ok);
        // The parent bounds how many are in flight.
        for request in lines.filter_map(|line| serde_json::from_str::<ChildRequest>(&line).ok()) {
            let (id, handler) = (request.id, &handler);
            if let Err(error) =
                thread::Builder::new().spawn_scoped(scope, move || handler.serve(&request))
            {
                respond(&Response::Read { id, result: Err(error.to_string()) });
            }
        }
        handler.is_closing.store(true, Ordering::Relaxed);
    });
    drop(handler);
    client.stop();
}

struct RequestHandler<'a> {
    pool: ConnectionPool<'a>,
    is_closing: AtomicBool,
}

impl RequestHandler<'_> {
    fn serve(&self, request: &ChildRequest) {
        let result = self.answer(request);
        if self.pool.needs_replacing() {
            respond(&Response::NeedsReplacing);
        }
        respond(&Response::Read { id: request.id, result });
    }

    fn answer(&self, ChildRequest { way, poll_period, .. }: &ChildRequest) -> Result<Keys, String> {
        let began = Instant::now();
        loop {
            let keys = self.pool.read(way)?;
            let is_still_waiting =
                keys.coordinators == *way && !self.is_closing.load(Ordering::Relaxed);
            match *poll_period {
                Some(period)
                    if is_still_waiting
                        && began.elapsed().saturating_add(period) < LONGEST_POLL =>
                {
                    thread::sleep(period);
                }
                _ => return Ok(keys),
            }
        }
    }
}

fn respond(response: &Response) {
    // The first line break ends any partial line that the library has printed.
    let _ = io::stdout().write_all(format!("\n{}\n", serde_json::json!(response)).as_bytes());
}
