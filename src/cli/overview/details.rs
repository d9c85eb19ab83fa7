//! What is wrong in a hall, in full, and what to do. Halls with the same trouble share a section.

use anstyle::Style;

use super::{database::HallView, headline::named};
use crate::{
    api::{Pause, TargetState, TargetStatus},
    cli::terminal::{Page, age},
    support::{
        clock::Timestamp,
        text::{counted, some_of},
    },
};

#[derive(PartialEq)]
pub struct Details {
    lines: Vec<String>,
    advice: Option<String>,
}

impl Details {
    pub fn of(hall: &HallView, now: Timestamp) -> Self {
        let unanswered =
            hall.diagnosis.as_ref().map(|why| format!("No answer from the database: {why}"));
        let mut lines =
            Vec::from_iter(unanswered.or(hall.problem.clone()).map(|problem| problem + "."));
        lines.extend(differences(hall));
        lines.extend(hall.paused.iter().map(|Pause { since, reason }| {
            let colon = if reason.is_empty() { "" } else { ": " };
            format!("Paused for {}{colon}{reason}", age(*since, now))
        }));
        let subscribers = hall.subscribers.iter().flat_map(|it| &it.behind);
        lines.extend(
            subscribers
                .filter(|row| row.state != TargetState::Unknown || hall.answer.is_some())
                .map(|row| {
                    let why =
                        row.message.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                    format!("Subscriber {} is {}{why}", row.name, row.state)
                }),
        );
        // Where the cause is known, each way's own error would only bury it. The JSON has them all.
        if hall
            .diagnosis
            .as_ref()
            .is_none_or(|why| hall.failed_ways.iter().any(|way| why.ends_with(&way.error)))
        {
            lines.extend(
                hall.failed_ways.iter().map(|way| format!("Tried {}: {}", way.way, way.error)),
            );
        }
        lines.extend(stale_pods(hall, now));
        lines.extend(hall.warnings.iter().map(|warning| format!("Warning: {warning}")));
        let for_subscribers = "tell each subscriber's team, which has an event on its ConfigMap";
        let for_subscribers = (hall.subscribers_behind > 0).then(|| for_subscribers.to_owned());
        Self { lines, advice: hall.advice.clone().or(for_subscribers) }
    }

    pub fn print(&self, page: &mut Page, unit: &str, halls: &[&HallView]) {
        if self.lines.is_empty() {
            return;
        }
        let mut commands: Vec<_> = halls.iter().flat_map(|hall| &hall.commands).collect();
        commands.dedup();
        page.gap();
        page.styled(&named(unit, halls), Style::new().bold());
        self.lines.iter().for_each(|line| page.detail(line));
        if let Some(advice) = &self.advice {
            page.detail(&format!("Next, {advice}{}", if commands.is_empty() { "." } else { ":" }));
        }
        commands.into_iter().for_each(|command| page.command(command));
    }
}

/// Copies that differ in the same way share a line.
fn differences(hall: &HallView) -> Vec<String> {
    let difference = |row: &TargetStatus| {
        let listed = |what: &str, members: &[String]| {
            (!members.is_empty()).then(|| format!("{what} {}", members.join(", ")))
        };
        let message = row.message.clone().filter(|message| !says(hall, message));
        let parts = [listed("missing", &row.missing), listed("extra", &row.extra), message];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    };
    let mut rows: Vec<_> = hall
        .targets
        .iter()
        .filter(|row| row.state != TargetState::InSync)
        .map(|row| (&row.name, difference(row)))
        .collect();
    rows.retain(|(_, difference)| !difference.is_empty());
    let line = |alike: &[(&String, String)]| {
        format!("In {}: {}", some_of(alike.iter().map(|(name, _)| name), 4), alike[0].1)
    };
    rows.chunk_by(|a, b| a.1 == b.1).map(line).collect()
}

fn stale_pods(hall: &HallView, now: Timestamp) -> Vec<String> {
    let Some(pods) = &hall.pods else { return Vec::new() };
    let named = pods.stale_pods.iter().map(|pod| {
        let holds = pod.generation_id.as_ref().map(|id| format!(" at {id}"));
        let lasting = pod.since.map(|at| format!(" for {}", age(at, now)));
        let cause = (!says(hall, &pod.message)).then(|| format!(": {}", pod.message));
        let more: String = [holds, lasting, cause].into_iter().flatten().collect();
        format!("Pod {} is stale{more}", pod.name)
    });
    let unnamed = usize::try_from(pods.stale).unwrap_or(0).saturating_sub(pods.stale_pods.len());
    let rest = (unnamed > 0)
        .then(|| format!("{} stale.", counted(unnamed, "more pod is", "more pods are")));
    named.chain(rest).collect()
}

fn says(hall: &HallView, what: &str) -> bool {
    hall.problem.as_ref().is_some_and(|problem| problem.contains(what))
}
