//! The flags that choose what is logged, and how.

use std::io::{self, IsTerminal};

use tracing_subscriber::{filter::Targets, prelude::*};

use crate::support::console::allows_colour;

#[derive(clap::Args)]
pub struct Logging {
    /// A level, or a list such as warn,hallsync=debug
    #[arg(
        long,
        env = "HALLSYNC_LOG",
        default_value = "warn,kube=off,hallsync=info",
        value_name = "FILTER"
    )]
    log: Targets,

    /// How to write logs, on standard error
    #[arg(long, env = "HALLSYNC_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    pub fn start(self) {
        let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        let layer = match self.log_format {
            LogFormat::Text => {
                layer.with_ansi(io::stderr().is_terminal() && allows_colour()).boxed()
            }
            LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(layer.with_filter(self.log)).init();
    }
}
