//! The commands of a recovery, in order.

use serde::Serialize;
use serde_json::json;

use super::survey::Survey;
use crate::{
    api::{name_of, namespace_of, pause_of},
    cli::operate::halls::Selection,
    support::text::shell_word,
};

const RESTART: &str = r#"cd /var/fdb/data && cp fdb.cluster fdb.cluster.before && echo "$0" >fdb.cluster && pkill fdbserver"#;
const OPERATOR: &str = "app=fdb-kubernetes-operator-controller-manager";
/// The CRD's limit.
const MAX_SEEDS: usize = 8;

#[derive(Serialize)]
pub struct Step {
    pub purpose: &'static str,
    pub commands: Vec<String>,
}

pub fn to(string: &str, surveys: &[Survey<'_>], selection: &Selection) -> Vec<Step> {
    let kubectl = |Survey { hall, .. }: &Survey<'_>, words: &[&str]| {
        let at = ["-n", namespace_of(&hall.sync)];
        let words = at.iter().chain(words).map(|word| shell_word(word)).collect::<Vec<_>>();
        format!("{} {}", selection.sites.kubectl(hall.site.context), words.join(" "))
    };
    let on_outdated = |words: &'static [&str]| {
        surveys.iter().flat_map(move |it| {
            it.outdated
                .iter()
                .map(move |pod| kubectl(it, &[words, &[&format!("pod/{pod}")]].concat()))
        })
    };
    let recreate = on_outdated(&["delete"])
        .chain(on_outdated(&["wait", "--timeout=10m", "--for=create"]))
        .chain(on_outdated(&["wait", "--timeout=10m", "--for=condition=Ready"]));
    let restart = surveys.iter().flat_map(|survey| {
        let started = survey.addresses.iter().filter(|(_, addresses)| !addresses.is_empty());
        started.map(|(pod, _)| {
            kubectl(survey, &["exec", pod, "-c", "foundationdb", "--", "sh", "-c", RESTART, string])
        })
    });
    let seed = surveys.iter().map(|survey| {
        let others = survey.hall.sync.spec.source.seeds().iter().filter(|seed| *seed != string);
        let seeds = [string]
            .into_iter()
            .chain(others.map(String::as_str))
            .take(MAX_SEEDS)
            .collect::<Vec<_>>();
        let patch = json!({"spec": {"source": {"foundationDB": {"seeds": seeds}}}}).to_string();
        kubectl(
            survey,
            &["patch", "csync", name_of(&survey.hall.sync), "--type", "merge", "-p", &patch],
        )
    });
    let hallsync = |verb| {
        format!("hallsync {verb} {}{}", shell_word(&selection.database), selection.sites.flags())
    };
    let is_paused = surveys.iter().any(|it| pause_of(&it.hall.sync).is_some());
    let repair = seed.chain(is_paused.then(|| hallsync("resume"))).chain([hallsync("wait")]);
    let mut operators = Vec::new();
    for command in surveys.iter().map(|it| kubectl(it, &["delete", "pod", "-l", OPERATOR])) {
        if !operators.contains(&command) {
            operators.push(command);
        }
    }
    let steps = [
        ("Recreate the pods whose Service has a new address.", recreate.collect()),
        ("Give every server the new string, and restart it.", restart.collect()),
        (
            "Give it to hallsync as a seed. A hall in Repair then mends its copies.",
            repair.collect(),
        ),
        (
            "Restart the operator, which keeps a copy of its own. Yours may have another label or namespace.",
            operators,
        ),
    ];
    let steps = steps.into_iter().map(|(purpose, commands)| Step { purpose, commands });
    steps.filter(|step| !step.commands.is_empty()).collect()
}
