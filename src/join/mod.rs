//! `hallsync etcd join`: the settings with which a member starts, from the cluster's live list.
//!
//! [`table`] decides; the other modules look at the cluster and the disk, and write the result.

mod address;
mod data;
mod lookup;
mod settings;
mod table;

use std::{
    fs::Permissions,
    io::Write,
    net::IpAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};

use crate::{
    source::etcd::{CredentialFlags, EtcdClient},
    support::{
        console::{Exit, complain, print},
        task::termination,
    },
    value::{Endpoint, Format},
};
use data::Directories;
use lookup::{Lookup, LookupResult};
use settings::Syntax;
use table::{Applicant, JoinStep};

const PAUSE: Duration = Duration::from_secs(1);
const MAX_ENDPOINTS: usize = 64;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 start etcd, 1 do not, 2 wrong usage, 3 no member answered.")]
pub struct Options {
    /// Client URLs of the cluster, separated by commas. One live voter is enough
    #[arg(long, env = "HALLSYNC_ETCD_ENDPOINTS", value_name = "URLS", required = true, value_parser = parse_endpoints)]
    etcd_endpoints: Vec<Endpoints>,

    /// etcd's --name
    #[arg(long, env = "HALLSYNC_NAME", value_parser = parse_name)]
    name: String,

    /// The peer URL that this member is added with
    #[arg(long, env = "HALLSYNC_PEER_URL", value_name = "URL", value_parser = parse_peer_url)]
    peer_url: Endpoint,

    #[command(flatten)]
    directories: Directories,

    /// This pod's IPs, separated by commas. The peer URL must lead to one of them
    #[arg(long, env = "HALLSYNC_POD_IP", value_name = "IP", value_delimiter = ',', value_parser = address::parse_ip)]
    pod_ip: Vec<IpAddr>,

    /// Heed only the cluster with this ID, in hexadecimal
    #[arg(long, env = "HALLSYNC_IDENTITY", value_name = "ID", value_parser = |text: &str| u64::from_str_radix(text, 16))]
    identity: Option<u64>,

    /// How long to wait for the cluster, and to be added to it
    #[arg(long, env = "HALLSYNC_WAIT", value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    wait: Duration,

    /// Rename data that belongs to another member or cluster. Nothing is ever deleted
    #[arg(long, env = "HALLSYNC_MOVE_STALE_DATA", value_parser = clap::builder::BoolishValueParser::new())]
    move_stale_data: bool,

    /// How to write the settings
    #[arg(short, long, env = "HALLSYNC_OUTPUT", default_value = "shell")]
    output: Syntax,

    /// Replace this file with the settings, in place of printing them
    #[arg(long, env = "HALLSYNC_OUTPUT_FILE", value_name = "FILE")]
    output_file: Option<PathBuf>,

    #[command(flatten)]
    credentials: CredentialFlags,
}

#[derive(Clone)]
struct Endpoints(Vec<Endpoint>);

fn parse_endpoints(text: &str) -> Result<Endpoints, String> {
    let urls = Format::Endpoints
        .parse(text)
        .map_err(|error| error.cause.quoting().to_owned())?
        .value
        .members;
    if urls.len() > MAX_ENDPOINTS {
        return Err(format!("there are over {MAX_ENDPOINTS} endpoints"));
    }
    urls.iter().map(|url| url.parse()).collect::<Result<_, _>>().map(Endpoints)
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let name = settings::is_plain_name(text).then(|| text.to_owned());
    name.ok_or("expected up to 253 letters, digits, dots, hyphens and underscores")
}

fn parse_peer_url(text: &str) -> Result<Endpoint, String> {
    match text.parse::<Endpoint>()? {
        url if url.uses_tls().is_none() => Err("it needs http:// or https://".to_owned()),
        url if url.is_wildcard() => Err("nobody can dial a wildcard address".to_owned()),
        url => Ok(url),
    }
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let credentials = match options.credentials.load() {
        Ok(credentials) => credentials,
        Err(error) => return Ok(failure(Exit::Usage, &format!("{error:#}"))),
    };
    let endpoints = options.etcd_endpoints.iter().flat_map(|list| list.0.clone()).collect();
    let joiner = Joiner {
        applicant: Applicant { name: options.name.clone(), peer_url: options.peer_url.clone() },
        lookup: Lookup {
            client: EtcdClient::default(),
            endpoints,
            credentials,
            identity: options.identity,
        },
        options,
        contact: Contact::NotTried,
    };
    // A container's first process ignores SIGTERM unless it has a handler.
    let terminated = termination()?;
    tokio::select! {
        exit = joiner.run() => exit,
        () = terminated => bail!("stopped by a signal"),
    }
}

struct Joiner {
    options: Options,
    applicant: Applicant,
    lookup: Lookup,
    contact: Contact,
}

#[derive(PartialEq)]
enum Contact {
    NotTried,
    NeverAnswered,
    Answered,
}

impl Joiner {
    async fn run(mut self) -> anyhow::Result<Exit> {
        let began = Instant::now();
        let mut last_said = String::new();
        loop {
            match self.step().await? {
                JoinStep::Join(list) => return self.start(&list, "joining as a new member"),
                JoinStep::Restart(why) => {
                    return self.start("", &format!("starting from the data: {why}"));
                }
                JoinStep::Refuse(why) => bail!(why),
                JoinStep::MoveAside(why) => {
                    ensure!(
                        self.options.move_stale_data,
                        "{why}. To rename it, pass --move-stale-data"
                    );
                    for place in self.options.directories.move_aside()? {
                        complain(&format!("{why}; it is now in {}", place.display()));
                    }
                }
                JoinStep::Wait(why) if began.elapsed() >= self.options.wait => {
                    let is_silent = self.contact == Contact::NeverAnswered;
                    let exit = if is_silent { Exit::Unverified } else { Exit::Wrong };
                    let wait = humantime::format_duration(self.options.wait);
                    return Ok(failure(exit, &format!("gave up after {wait}: {why}")));
                }
                JoinStep::Wait(why) => {
                    if why != last_said {
                        complain(&format!("waiting: {why}"));
                        last_said = why;
                    }
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    /// Gathers the facts, and lets the table decide.
    async fn step(&mut self) -> anyhow::Result<JoinStep> {
        let Self { options, applicant, lookup, contact } = self;
        if let Err(why) = address::check(&applicant.peer_url, &options.pod_ip).await {
            // A wrong IP is final, but a host name may just be waiting for its DNS record.
            let is_final = applicant.peer_url.ip().is_some();
            return Ok(if is_final { JoinStep::Refuse(why) } else { JoinStep::Wait(why) });
        }
        let data = options.directories.inspect()?;
        Ok(match lookup.look(applicant).await {
            LookupResult::SeveralClusters(why) => JoinStep::Refuse(why),
            LookupResult::Cluster(view) => {
                *contact = Contact::Answered;
                table::decide(applicant, Ok(&view), data)
            }
            // The cluster answered earlier and made us wait, so its silence now is no reason to
            // start.
            LookupResult::Nothing(why) if *contact == Contact::Answered => {
                JoinStep::Wait(format!("no member answers any more ({why})"))
            }
            LookupResult::Nothing(why) => {
                *contact = Contact::NeverAnswered;
                table::decide(applicant, Err(&why), data)
            }
        })
    }

    fn start(&self, initial_cluster: &str, how: &str) -> anyhow::Result<Exit> {
        complain(how);
        let text = settings::render(initial_cluster, self.options.output);
        match &self.options.output_file {
            Some(path) => {
                replace(path, &text).with_context(|| format!("cannot write {}", path.display()))?;
            }
            None => print(&text)?,
        }
        Ok(Exit::Fine)
    }
}

fn failure(exit: Exit, why: &str) -> Exit {
    complain(&format!("error: {why}"));
    exit
}

/// Replaces the file atomically. It is world-readable, since etcd may run as another user.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
