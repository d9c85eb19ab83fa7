//! The flags of every command that starts FoundationDB's clients.

/// The operator defers an upgrade while any client lacks the new version, unless the client is in a
/// log group that the operator ignores. By default it ignores only this one.
const OPERATORS_LOG_GROUP: &str = "fdb-kubernetes-operator";
/// The longest name that the operator's `ignoreLogGroupsForUpgrade` accepts.
const MAX_LOG_GROUP_BYTES: usize = 256;

#[derive(clap::Args)]
pub struct ClientFlags {
    /// Ask FoundationDB through fdbcli only, even where libfdb_c is installed
    #[arg(long, env = "HALLSYNC_NO_CLIENT_LIBRARY")]
    pub(super) no_client_library: bool,

    /// The log group of hallsync's FoundationDB clients; one that the operator ignores for upgrades
    #[arg(long, env = "HALLSYNC_FDB_LOG_GROUP", value_name = "NAME")]
    #[arg(default_value = OPERATORS_LOG_GROUP, value_parser = log_group)]
    pub(super) fdb_log_group: String,
}

/// Validates a log group. FoundationDB's clients split a name at a colon, and refuse a backslash.
fn log_group(text: &str) -> Result<String, String> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte);
    ((1..=MAX_LOG_GROUP_BYTES).contains(&text.len()) && text.bytes().all(fits))
        .then(|| text.to_owned())
        .ok_or_else(|| {
            format!("expected 1 to {MAX_LOG_GROUP_BYTES} letters, digits, -, ., _ and /")
        })
}
