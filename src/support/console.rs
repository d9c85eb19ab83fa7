//! What every command shares: its exit code, and its two output streams.

use std::io::{self, Write};

use super::text::printable;

/// In order of precedence: when several apply, the last one is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// In sync, or valid.
    Fine = 0,
    /// Drift, or invalid.
    Wrong = 1,
    Usage = 2,
    Unverified = 3,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

/// Writes to standard output. A closed pipe, as when piping to `head`, is not an error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Writes one line to standard error.
pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line, 2000));
}

pub fn allows_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
