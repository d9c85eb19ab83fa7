//! What hallsync and the child that holds `libfdb_c` say to each other, one line of JSON at a time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keys::Keys;

/// A poll that finds nothing new is answered after this long, which shows that the child is alive.
pub const LONGEST_POLL: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct ChildRequest {
    pub id: u64,
    pub way: String,
    /// If set, the child reads again at this period while the answer is still `way`, and replies
    /// only when it differs or after `LONGEST_POLL`. The parent sleeps meanwhile.
    pub poll_period: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Read {
        id: u64,
        result: Result<Keys, String>,
    },
    /// The child still serves, but has leaked enough that it should be replaced.
    NeedsReplacing,
    /// The library cannot be loaded.
    Unavailable(String),
}
