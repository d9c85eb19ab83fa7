//! A page of the manual, whose `console` blocks are run in order and compared with what it shows.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    thread::sleep,
    time::Duration,
};

use regex::Regex;

use crate::lab::{Lab, REPOSITORY, binary, run, tool, wait};

const OPENING: &str = "```console\n";
/// The commands that only read, and so can be repeated until the controllers have caught up.
static READS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^hallsync (status|history|check)|^kubectl .*(get |--dry-run)").unwrap()
});
/// What differs from run to run: times, ages, addresses, IDs, and the lines of Helm's own.
static VARIES: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?m)^(LAST DEPLOYED|DESCRIPTION|TEST SUITE|WARNING: Kubernetes conf).*",
        r"\d{4}-\d\d-\d\dT[\d:.]+Z",
        r"127(\.\d+){3}",
        r#"resourceVersion":"\d+"#,
        r"\b([[:alnum:]]{32}|[[:xdigit:]]{12,32}|\d+[sm])\b",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});

/// Set by `scripts/manual`.
pub fn is_rewriting() -> bool {
    env::var_os("HALLSYNC_TEST_REWRITE").is_some()
}

pub fn without_what_varies(text: &str) -> String {
    VARIES.replace_all(text, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs `produce` until its result has `words`, and is what the manual shows or has settled.
pub fn settle(shown: &str, words: &str, produce: impl Fn() -> String) -> String {
    let mut last = String::new();
    let settled = wait::poll(wait::PATIENCE, || {
        let before = std::mem::replace(&mut last, produce());
        if is_rewriting() {
            sleep(Duration::from_secs(2));
        }
        let goal = if is_rewriting() { &before } else { shown };
        (last.contains(words) && without_what_varies(&last) == without_what_varies(goal))
            .then_some(())
    });
    assert!(
        settled.is_some(),
        "expected {words:?} in\n{shown}\nbut got\n{last}\nRun scripts/manual."
    );
    last
}

pub struct Page<'a> {
    lab: &'a Lab,
    path: PathBuf,
    kubeconfig: PathBuf,
    /// The reader's directory. It has the programs, `deploy`, and the files that the page lists.
    directory: PathBuf,
    done: String,
    rest: String,
}

impl<'a> Page<'a> {
    pub fn open(lab: &'a Lab, name: &str, kubeconfig: &Path) -> Self {
        let (path, directory) = (Path::new(REPOSITORY).join(name), lab.site.path().join("reader"));
        if fs::create_dir(&directory).is_ok() {
            let deploy = Path::new(REPOSITORY).join("deploy");
            for (name, target) in [
                ("hallsync", binary()),
                ("kubectl", tool("kubectl")),
                ("helm", tool("helm")),
                ("deploy", deploy),
            ] {
                symlink(target, directory.join(name)).unwrap();
            }
        }
        let rest = fs::read_to_string(&path).unwrap();
        for file in
            Regex::new(r"(?s)```yaml\n# (\S+\.yaml)\n(.*?)```").unwrap().captures_iter(&rest)
        {
            fs::write(directory.join(&file[1]), &file[2]).unwrap();
        }
        Self { lab, path, kubeconfig: kubeconfig.into(), directory, done: String::new(), rest }
    }

    fn paste(&self, line: &str) -> String {
        let mut shell: Command = self.lab.client_command(Path::new("/bin/sh"));
        let script = format!("PATH=$PWD:$PATH:/usr/bin:/bin; exec 2>&1\n{line}");
        let ran = run(shell
            .current_dir(&self.directory)
            .env("KUBECONFIG", &self.kubeconfig)
            .args(["-c", &script]));
        // A slow command says what it waits for.
        ran.stdout
            .lines()
            .filter(|line| !line.ends_with("..."))
            .flat_map(|line| [line, "\n"])
            .collect()
    }

    /// Runs the next block. What its last command prints must have `words`.
    pub fn step(&mut self, words: &str) {
        let text = std::mem::take(&mut self.rest);
        let (before, block) =
            text.split_once(OPENING).expect("the page has no further console block");
        let (block, rest) = block.split_once("```").unwrap();
        self.done += &[before, OPENING].concat();
        let block = format!("\n{block}");
        let mut commands = block.split("\n$ ").skip(1).peekable();
        while let Some(command) = commands.next() {
            let (line, shown) = command.split_once('\n').unwrap_or((command, ""));
            let words = if commands.peek().is_none() { words } else { "" };
            let output = if READS.is_match(line) {
                settle(shown, words, || self.paste(line))
            } else {
                self.paste(line)
            };
            let is_as_shown =
                is_rewriting() || without_what_varies(&output) == without_what_varies(shown);
            assert!(
                output.contains(words) && is_as_shown,
                "{line} printed\n{output}\nRun scripts/manual."
            );
            self.done += &["$ ", line, "\n", &output].concat();
        }
        self.rest = format!("```{rest}");
    }

    pub fn close(self) {
        assert!(
            !self.rest.contains(OPENING),
            "a console block of {} was not run",
            self.path.display()
        );
        if is_rewriting() {
            fs::write(&self.path, self.done + &self.rest).unwrap();
        }
    }
}
