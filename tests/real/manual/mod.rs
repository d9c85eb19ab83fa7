//! The manual is true: its commands print what it shows, and its reference follows the CRD.

mod page;
mod reference;
mod walks;

use std::{fs, path::Path};

use regex::Regex;

use crate::{
    lab::{Lab, REPOSITORY},
    runner::Test,
};
pub use page::Page;

pub fn tests() -> Vec<Test> {
    [
        walks::tests(),
        reference::tests(),
        tests![every_link_leads_somewhere_and_all_output_is_tested],
    ]
    .concat()
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches(['#', ' '])
        .chars()
        .filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn every_link_leads_somewhere_and_all_output_is_tested(_: &Lab) {
    const RUN_BY_TESTS: [&str; 4] = ["install.md", "subscribing.md", "on-call.md", "layouts.md"];
    let (root, link) = (Path::new(REPOSITORY), Regex::new(r"\]\(([^)#]*)#?([^)]*)\)").unwrap());
    let docs = root.join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
    let pages = docs.chain(["README.md", "CHANGELOG.md"].map(|it| root.join(it)));
    let mut faults = Vec::new();
    for page in pages.filter(|it| it.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        if text.contains("```console") && !RUN_BY_TESTS.iter().any(|it| page.ends_with(it)) {
            faults.push(format!("{} shows output that no test runs", page.display()));
        }
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.parent().unwrap().join(&found[1])
            };
            let has_the_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == found[2])
            };
            if !(target.exists() && (found[2].is_empty() || has_the_heading())) {
                faults.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
