//! The pods that hold an old string, as a person reads of them.

use anstyle::AnsiColor;

use super::database::{DatabaseView, WorkloadView};
use crate::{
    api::{ClientsStatus, WorkloadStatus},
    cli::terminal::{Page, plain},
    support::text::counted,
};

/// A part of the headline, if any pod is known to hold an old string.
pub fn summary(database: &DatabaseView) -> Option<String> {
    // Each hall names only its first workloads, and halls may count the same pods.
    let count = |of_workload: fn(&WorkloadStatus) -> i32, of_hall: fn(&ClientsStatus) -> i32| {
        let named = database
            .workloads
            .iter()
            .map(|it| of_workload(&it.status))
            .fold(0, i32::saturating_add);
        let by_hall = database.halls.iter().filter_map(|hall| hall.clients.as_ref().map(of_hall));
        usize::try_from(by_hall.fold(named, i32::max)).unwrap_or(0)
    };
    let pods = |count| counted(count, "pod is", "pods are");
    match (count(|it| it.at_risk, |it| it.at_risk), count(|it| it.behind, |it| it.behind)) {
        (0, 0) => None,
        (0, behind) => Some(format!("{} behind, and none at risk", pods(behind))),
        (at_risk, 0) => Some(format!("{} at risk", pods(at_risk))),
        (at_risk, behind) => Some(format!("{} at risk, and {behind} more behind", pods(at_risk))),
    }
}

pub fn print(page: &mut Page, database: &DatabaseView) {
    let number = |count: i32, colour: AnsiColor| {
        (if count > 0 { count.to_string() } else { String::new() }, colour.on_default())
    };
    let row = |WorkloadView { context, status }: &WorkloadView| {
        [
            plain(&status.name),
            plain(context.clone().unwrap_or_default()),
            number(status.at_risk, AnsiColor::Red),
            number(status.behind, AnsiColor::Yellow),
            number(status.unknown, AnsiColor::Yellow),
            plain(format!("{}, by {}", status.copy, status.taken_by)),
            plain(status.pods.join(", ")),
        ]
    };
    page.table(
        ["WORKLOAD", "CONTEXT", "AT RISK", "BEHIND", "PERHAPS BEHIND", "TOOK", "PODS"],
        database.workloads.iter().map(row),
    );
    if database.workloads.is_empty() {
        return;
    }
    page.gap();
    page.line("Once their copies are right, these commands give those pods the current string:");
    for WorkloadView { status, .. } in &database.workloads {
        page.command(&status.command);
    }
    for WorkloadView { status, .. } in &database.workloads {
        status
            .restart
            .iter()
            .for_each(|it| page.line(&format!("Restart of {}: {it}", status.name)));
    }
}
