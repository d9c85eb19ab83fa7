//! The deadline that every client shares.

use std::time::Duration;

/// How long one way in may take to answer. A FoundationDB recovery fits well inside it.
pub const READ_DEADLINE: Duration = Duration::from_secs(5);
