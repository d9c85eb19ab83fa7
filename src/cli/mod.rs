//! The command line.

mod check;
mod compare;
mod link;
mod logging;
mod namesakes;
mod operate;
mod overview;
mod sites;
mod status;
mod terminal;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    api, controller, join, monitor, simulate,
    source::foundationdb::library_host,
    support::console::{Exit, complain, print},
};
use logging::Logging;
use operate::{
    history,
    intervene::{self, InterventionRequest},
    wait,
};

/// Keeps every copy of a database's connection string equal to what the database itself reports.
#[derive(Parser)]
#[command(
    name = "hallsync",
    version,
    after_help = "Exit codes: 0 in sync or valid, 1 drift or invalid, 2 wrong usage, 3 could not verify."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller, which checks and repairs the copies of one hall or of all
    Controller {
        #[command(flatten)]
        options: Box<controller::Options>,
        #[command(flatten)]
        logging: Logging,
    },
    /// Run the sidecar that reports a pod's cluster file, and can keep a writable one
    Monitor {
        #[command(flatten)]
        options: monitor::Options,
        #[command(flatten)]
        logging: Logging,
    },
    /// Ask the database, and list the copies that are stale. It changes nothing, and needs no controller
    Check(Box<check::Options>),
    /// Show what each hall's controller reports, what is wrong, and what to do next
    Status(status::Options),
    /// Wait until every hall has asked the database again, and all its copies hold the answer
    Wait(wait::Options),
    /// Stop all repairs and restarts for a database, as before a recovery. Checking goes on
    Pause {
        #[command(flatten)]
        options: intervene::Options,
        /// Why, for status and history
        #[arg(long, value_name = "TEXT", value_parser = intervene::reason)]
        reason: Option<String>,
    },
    /// End a pause in every hall
    Resume(intervene::Options),
    /// End an IdentityMismatch by saying which database is the right one
    Accept {
        #[command(flatten)]
        options: intervene::Options,
        /// The cluster ID of the new database, or of the old one to keep it, as `hallsync status` shows it
        #[arg(long, value_name = "ID")]
        identity: String,
    },
    /// Show a database's changes, outages and pauses, and which copies were stale for how long
    History(operate::DatabaseArguments),
    /// Print the commands that bring FoundationDB back after its coordinators all got new IPs. It changes nothing
    Recover(operate::DatabaseArguments),
    /// Let the controllers of several Kubernetes clusters read each other's halls. Run it again to renew
    Link(link::Options),
    /// Validate a cluster file or an etcd list
    Parse(compare::ParseOptions),
    /// Compare two cluster files or etcd lists
    Diff(compare::DiffOptions),
    /// Run the controller and the monitor in a deterministic simulation
    Simulate(simulate::Options),
    /// Helpers for etcd members
    #[command(subcommand)]
    Etcd(EtcdCommand),
    /// Print the ConnectionSync CRD
    Crd,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// The controller's child process that holds `libfdb_c`
    #[command(hide = true)]
    FdbClient { directory: PathBuf, libraries: Vec<PathBuf> },
}

#[derive(Subcommand)]
enum EtcdCommand {
    /// Print the settings with which this member joins its cluster
    Join(join::Options),
}

/// Runs the `hallsync` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let intervene = |options, how| (block_on(intervene::run(options, how)), Exit::Unverified);
    let (result, on_error) = match arguments().command {
        Command::Controller { options, logging } => {
            logging.start();
            (block_on(controller::run(*options)).map(|()| Exit::Fine), Exit::Wrong)
        }
        Command::Monitor { options, logging } => {
            logging.start();
            (block_on(monitor::run(options)).map(|()| Exit::Fine), Exit::Wrong)
        }
        Command::Check(options) => (block_on(check::run(*options)), Exit::Unverified),
        Command::Status(options) => (block_on(status::run(options)), Exit::Unverified),
        Command::Wait(options) => (block_on(wait::run(options)), Exit::Unverified),
        Command::Pause { options, reason } => {
            intervene(options, InterventionRequest::Pause { reason })
        }
        Command::Resume(options) => intervene(options, InterventionRequest::Resume),
        Command::Accept { options, identity } => {
            intervene(options, InterventionRequest::Accept { identity: identity.trim().to_owned() })
        }
        Command::History(selection) => (block_on(history::run(selection)), Exit::Unverified),
        Command::Recover(selection) => {
            (block_on(operate::recover::run(selection)), Exit::Unverified)
        }
        Command::Link(options) => (block_on(link::run(options)), Exit::Unverified),
        Command::Simulate(options) => (simulate::run(&options), Exit::Usage),
        Command::Etcd(EtcdCommand::Join(options)) => (block_on(join::run(options)), Exit::Wrong),
        Command::Parse(options) => (compare::parse(&options), Exit::Usage),
        Command::Diff(options) => (compare::diff(&options), Exit::Usage),
        Command::Crd => {
            (api::crd_yaml().and_then(|yaml| print(&yaml)).map(|()| Exit::Fine), Exit::Wrong)
        }
        Command::Completions { shell } => (completions(shell), Exit::Wrong),
        Command::FdbClient { directory, libraries } => {
            library_host::serve(&directory, &libraries);
            (Ok(Exit::Fine), Exit::Wrong)
        }
    };
    let exit = result.unwrap_or_else(|error| {
        format!("error: {error:#}").lines().for_each(complain);
        on_error
    });
    ExitCode::from(exit as u8)
}

/// Parses the arguments. When installed as the plugin `kubectl-hallsync`, usage messages say
/// `kubectl hallsync`.
fn arguments() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).ends_with("kubectl-hallsync");
    let command = Cli::command().bin_name(if is_plugin { "kubectl hallsync" } else { "hallsync" });
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

/// Runs `work` on one thread. That is enough for work that mostly waits for I/O, and shared values
/// then need no locks.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async { tokio::task::LocalSet::new().run_until(work).await });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hallsync", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Exit::Fine)
}
