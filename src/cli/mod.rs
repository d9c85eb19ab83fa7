//! The command line.

mod check;
mod compare;
mod logging;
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
    intervene::{self, Intervention},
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
    /// Reconcile the ConnectionSyncs of one hall
    Controller {
        #[command(flatten)]
        options: Box<controller::Options>,
        #[command(flatten)]
        logging: Logging,
    },
    /// Report a pod's cluster file on the pod, as a sidecar
    Monitor {
        #[command(flatten)]
        options: monitor::Options,
        #[command(flatten)]
        logging: Logging,
    },
    /// Audit FoundationDBClusters or etcd lists, read-only and with nothing installed
    Check(Box<check::Options>),
    /// Show all halls side by side, from their ConnectionSyncs
    Status(status::Options),
    /// Wait until every hall has asked the database anew, and holds its answer
    Wait(wait::Options),
    /// Have every hall write no copy and touch no pod, while it goes on verifying
    Pause {
        #[command(flatten)]
        options: intervene::Options,
        /// Why, for status and history
        #[arg(long, value_name = "TEXT", value_parser = intervene::reason)]
        reason: Option<String>,
    },
    /// End a pause in every hall
    Resume(intervene::Options),
    /// Accept a restored or rebuilt database in every hall
    Accept {
        #[command(flatten)]
        options: intervene::Options,
        /// Its ID, with which some hall must have been answered
        #[arg(long, value_name = "ID")]
        identity: String,
    },
    /// Show each change of a database, who was behind, and when that was mended
    History(operate::Selection),
    /// Print the way back after every coordinator has changed its address. It changes nothing
    Recover(operate::Selection),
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
        Command::Pause { options, reason } => intervene(options, Intervention::Pause { reason }),
        Command::Resume(options) => intervene(options, Intervention::Resume),
        Command::Accept { options, identity } => {
            intervene(options, Intervention::Accept { identity: identity.trim().to_owned() })
        }
        Command::History(selection) => (block_on(history::run(selection)), Exit::Unverified),
        Command::Recover(selection) => {
            (block_on(operate::recover::run(selection)), Exit::Unverified)
        }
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

/// Installed as `kubectl-hallsync`, it calls itself what its user types.
fn arguments() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).ends_with("kubectl-hallsync");
    let command = Cli::command().bin_name(if is_plugin { "kubectl hallsync" } else { "hallsync" });
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

/// One thread is enough for work that only ever waits, and spares every shared value a lock.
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
