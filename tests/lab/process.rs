//! Programs: finding them, running them to their end, and keeping them running.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, Mutex, PoisonError},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{REPOSITORY, eventually, wait};

/// The path of a tool that `scripts/tools` knows, which installs it if need be.
pub fn tool(name: &str) -> PathBuf {
    static FOUND: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let find = || {
        let mut script = Command::new(Path::new(REPOSITORY).join("scripts/tools"));
        let output = script.arg(name).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "{name} is not to be had");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    };
    found.entry(name.to_owned()).or_insert_with(find).clone()
}

pub fn find_on_path(name: &str) -> Option<PathBuf> {
    let directories = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&directories).map(|directory| directory.join(name));
    std::path::absolute(candidates.find(|path| path.is_file())?).ok()
}

/// Renames a new file over the old, as a FoundationDB server does.
pub fn replace_file(path: &Path, contents: &str) {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
    file.write_all(contents.as_bytes()).unwrap();
    file.persist(path).unwrap();
}

/// A child writes it: a file that any thread here has open for writing may fail to run.
pub fn write_script(path: &Path, body: &str) {
    let script = format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n");
    let write = r#"printf %s "$2" >"$1.new" && chmod +x "$1.new" && mv -f "$1.new" "$1""#;
    run(Command::new("sh").args(["-c", write, "sh"]).arg(path).arg(script)).success();
}

#[derive(Debug)]
pub struct Ran {
    pub command: String,
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Its standard output, if it exited with 0.
    #[track_caller]
    pub fn success(self) -> String {
        self.exited_with(0).stdout
    }

    #[track_caller]
    pub fn exited_with(self, code: i32) -> Self {
        let Self { command, stdout, stderr, .. } = &self;
        assert_eq!(self.code, Some(code), "the exit code of {command}\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        reap(&mut self.0);
    }
}

fn reap(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// Runs `command` to its end, within a deadline.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let name = format!("{} {:?}", command.get_program().display(), command.get_args());
    let mut child =
        Reaped(command.spawn().unwrap_or_else(|error| panic!("cannot run {name}: {error}")));
    let status = wait::poll(wait::PATIENCE * 2, || child.0.try_wait().unwrap());
    drop(child);
    let [stdout, stderr] = [stdout, stderr].map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    assert!(status.is_some(), "{name} did not end\n{stdout}\n{stderr}");
    Ran { command: name, code: status.and_then(|status| status.code()), stdout, stderr }
}

/// A running program. Dropping it kills it, and during a panic shows the end of its log.
pub struct Process {
    child: Child,
    command: Command,
    log: PathBuf,
}

impl Process {
    pub fn spawn(mut command: Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, command, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that it has printed, over all its restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    /// SIGTERM, and then how it ended.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually("the process to end after SIGTERM", || self.exit_status())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        reap(&mut self.child);
    }

    /// Kills it if it still runs, and starts it as before.
    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }

    /// A field of `/proc/PID/status` or `/proc/PID/smaps_rollup`, such as `VmRSS`, in kilobytes.
    pub fn kilobytes(&self, field: &str) -> u64 {
        kilobytes(self.id(), field)
    }

    /// The time on a CPU of its threads, and that of its children, live and ended.
    pub fn cpu_times(&self) -> [Duration; 2] {
        // Ticks are too coarse for an idle process.
        let exactly = |thread: fs::DirEntry| {
            let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some(Duration::from_nanos(statistics.split(' ').next()?.parse().ok()?))
        };
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let [_, ended] = cpu_times(self.id());
        let live: Duration = self.children().into_iter().flat_map(cpu_times).sum();
        [threads.filter_map(exactly).sum(), ended + live]
    }

    pub fn children(&self) -> Vec<u32> {
        let is_child = |id: &u32| stat(*id).get(1).is_some_and(|id| *id == self.id().to_string());
        process_ids().filter(is_child).collect()
    }

    pub fn descriptors(&self) -> usize {
        descriptors(self.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && !wait::is_interrupted() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let shown =
                if Path::new(self.command.get_program()).ends_with("hallsync") { 20 } else { 3 };
            let tail = lines[lines.len().saturating_sub(shown)..].join("\n");
            eprintln!("--- the end of {}\n{tail}", self.log.display());
        }
    }
}

pub fn process_ids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn descriptors(id: u32) -> usize {
    fs::read_dir(format!("/proc/{id}/fd")).map_or(0, Iterator::count)
}

pub fn kilobytes(id: u32, field: &str) -> u64 {
    let read = |file| fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default();
    let text = read("status") + &read("smaps_rollup");
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.and_then(|value| value.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0)
}

/// Its own, and that of the children that it has waited for.
fn cpu_times(id: u32) -> [Duration; 2] {
    let fields = stat(id);
    [11, 13].map(|first| {
        let ticks = fields.iter().skip(first).take(2).map(|field| field.parse::<u64>().unwrap());
        Duration::from_millis(ticks.sum::<u64>() * 10)
    })
}

/// The fields of `/proc/PID/stat` that follow the program's name.
fn stat(id: u32) -> Vec<String> {
    let text = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    let fields = text.rsplit_once(')').map_or("", |(_, fields)| fields);
    fields.split_whitespace().map(Into::into).collect()
}

/// The live processes that run at `site` with `variable` set, whoever their parents are by now.
pub fn processes_in(site: &super::Site, variable: &str) -> Vec<u32> {
    let is_wanted = |id: &u32| {
        let environment = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        environment.contains(&format!("HOME={}\0", site.path().display()))
            && environment.contains(&format!("{variable}="))
    };
    process_ids().filter(is_wanted).collect()
}
