//! A database as a person reads it: what it says, who disagrees, since when, and what to do.

use anstyle::{AnsiColor, Style};

use super::{
    copy::FoundCopy,
    database::{AnswerView, DatabaseView, HallView, LastVerified, OverallVerdict},
    details::Details,
    headline::headline,
    workloads,
};
use crate::{
    api::{MemberStatus, Mode, PodsStatus, TargetState, TargetStatus},
    cli::{
        sites::Remarks,
        terminal::{Cell, Page, age, plain},
    },
    support::{
        clock::Timestamp,
        text::{counted, printable, some_of},
    },
};

const BOLD: Style = Style::new().bold();
const MAX_SENTENCE: usize = 2000;

fn colour(verdict: OverallVerdict) -> Style {
    match verdict {
        OverallVerdict::InSync => AnsiColor::Green.on_default(),
        OverallVerdict::Drifted => AnsiColor::Red.on_default(),
        OverallVerdict::Unverified => AnsiColor::Yellow.on_default(),
    }
}

pub fn database(page: &mut Page, database: &DatabaseView, remarks: &Remarks, now: Timestamp) {
    page.gap();
    page.styled(
        &printable(&headline(database, remarks), MAX_SENTENCE),
        colour(database.verdict).bold(),
    );
    if let Some(answer) = &database.answer {
        header(page, "It reports", answer, "");
    } else if let Some(LastVerified { answer, at }) = &database.last_verified {
        header(page, "Last verified", answer, &format!(" ({} ago)", age(*at, now)));
    }
    for note in &database.notes {
        page.detail(note);
    }
    let (halls, unit) = (|| database.halls.iter(), &*database.unit.to_uppercase());
    page.table(
        [
            unit,
            "CONTEXT",
            "CONNECTIONSYNC",
            "READY",
            "REASON",
            "GENERATION OF COPIES",
            "PODS",
            "SUBSCRIBERS",
            "VERIFIED",
        ],
        halls().map(|hall| hall_row(hall, now)),
    );
    page.table(
        [unit, "COPY", "STATE", "GENERATION", "FOR"],
        halls().flat_map(|hall| {
            // With no answer every copy is Unknown, which the hall's own row has said.
            let rows = unsettled(hall)
                .filter(|row| row.state != TargetState::Unknown || hall.answer.is_some());
            rows.map(move |row| copy_row(hall, row, now))
        }),
    );
    page.table(
        ["HALL", "MOUNTED COPY", "PODS", "CURRENT", "BEHIND", "UNKNOWN"],
        halls()
            .filter(|hall| hall.answer.is_some())
            .flat_map(|hall| hall.targets.iter().filter_map(move |row| mount_row(hall, row))),
    );
    page.table(
        ["MEMBER", "NAME", "URL", "HEALTH", "DETAIL"],
        database.members.iter().map(member_row),
    );
    stale_clients(page, database);
    let mut sections = Vec::<(Details, Vec<_>)>::new();
    for hall in halls() {
        let details = Details::of(hall, now);
        match sections.iter_mut().find(|(known, _)| *known == details) {
            Some((_, alike)) => alike.push(hall),
            None => sections.push((details, vec![hall])),
        }
    }
    for (details, halls) in sections {
        details.print(page, database.unit, &halls);
    }
    for copy in &database.copies {
        found_copy(page, database, copy);
    }
    workloads::print(page, database);
}

fn header(page: &mut Page, title: &str, answer: &AnswerView, note: &str) {
    let AnswerView { connection_string, generation_id, identity } = answer;
    page.line(&format!("  {title:<15}{connection_string}{note}"));
    page.detail(&format!("{:<15}{generation_id}", "Generation"));
    // FoundationDB 7.1 has no cluster ID, so its description stands in for one.
    if connection_string.split(':').next() != Some(identity) {
        page.detail(&format!("{:<15}{identity}", "Cluster ID"));
    }
}

fn unsettled(hall: &HallView) -> impl Iterator<Item = &TargetStatus> {
    hall.targets.iter().filter(|row| row.state != TargetState::InSync)
}

fn hall_row(hall: &HallView, now: Timestamp) -> [Cell; 9] {
    let style = colour(hall.verdict());
    // An etcd list does not name its generation, so that of a stale one may be unknown.
    let has_an_old_list = hall.targets.iter().any(|row| {
        row.generation_id.is_none() && !(row.missing.is_empty() && row.extra.is_empty())
    });
    let subscribers = hall.subscribers.as_ref().filter(|it| it.total > 0 && hall.answer.is_some());
    let verified = hall.verified_at.map(|at| format!("{} ago", age(at, now)));
    let mode = match (&hall.paused, hall.mode) {
        (Some(_), _) => " (Paused)",
        (None, Some(Mode::Observe)) => " (Observe)",
        _ => "",
    };
    [
        plain(&hall.label),
        plain(hall.context.clone().unwrap_or_default()),
        plain(if hall.name.is_empty() {
            String::new()
        } else {
            format!("{}/{}{mode}", hall.namespace, hall.name)
        }),
        (hall.ready.to_string(), style),
        (hall.reason.clone(), style),
        plain(some_of(
            hall.generations().into_iter().chain(has_an_old_list.then_some("an old list")),
            2,
        )),
        plain(hall.pods.as_ref().map(pod_counts).unwrap_or_default()),
        plain(
            subscribers
                .map(|it| format!("{} of {} current", it.in_sync, it.total))
                .unwrap_or_default(),
        ),
        plain(
            verified
                .or(hall.seen_by.as_ref().map(|it| format!("as {it} sees it")))
                .unwrap_or_default(),
        ),
    ]
}

fn pod_counts(pods: &PodsStatus) -> String {
    let known = [pods.in_sync, pods.lagging, pods.stale, pods.not_monitored];
    let counts = [
        (pods.stale, "stale"),
        (pods.lagging, "lagging"),
        (pods.in_sync, "in sync"),
        (pods.not_monitored, "not monitored"),
        (known.into_iter().fold(pods.total, i32::saturating_sub), "unknown"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    some_of(counts.map(|(count, what)| format!("{count} {what}")), usize::MAX)
}

fn copy_row(hall: &HallView, row: &TargetStatus, now: Timestamp) -> [Cell; 5] {
    let is_unknown = row.state == TargetState::Unknown;
    [
        plain(&hall.label),
        plain(&row.name),
        (
            row.state.to_string(),
            colour(if is_unknown { OverallVerdict::Unverified } else { OverallVerdict::Drifted }),
        ),
        plain(row.generation_id.clone().unwrap_or_default()),
        plain(row.since.map(|at| age(at, now)).unwrap_or_default()),
    ]
}

fn mount_row(hall: &HallView, row: &TargetStatus) -> Option<[Cell; 6]> {
    let pods = row.pods?;
    let [mounting, current, behind, unknown] =
        [pods.mounting, pods.current, pods.behind, pods.unknown].map(|it| plain(it.to_string()));
    Some([plain(&hall.label), plain(&row.name), mounting, current, behind, unknown])
}

fn member_row(member: &MemberStatus) -> [Cell; 5] {
    let (health, verdict) = match member {
        MemberStatus { unknown: true, .. } => ("unknown", OverallVerdict::Unverified),
        MemberStatus { live: false, .. } => ("down", OverallVerdict::Drifted),
        MemberStatus { view_differs: true, .. } => ("view differs", OverallVerdict::Drifted),
        MemberStatus { learner: true, .. } => ("learner", OverallVerdict::InSync),
        MemberStatus { ready: false, .. } => ("not ready", OverallVerdict::Unverified),
        MemberStatus { .. } => ("ready", OverallVerdict::InSync),
    };
    let message = member.message.clone().unwrap_or_default();
    [
        plain(&member.id),
        plain(&member.name),
        plain(&member.url),
        (health.to_owned(), colour(verdict)),
        plain(message),
    ]
}

fn stale_clients(page: &mut Page, database: &DatabaseView) {
    let Some(stale) = &database.stale_clients else { return };
    let rows = stale.clients.iter().map(|client| {
        let pod = client.pod.as_deref().unwrap_or("none that is visible");
        [&client.address, pod, client.owner.as_deref().unwrap_or_default()].map(plain)
    });
    page.table(["STALE CLIENT", "POD", "OWNER"], rows);
    let count = counted(stale.count.try_into().unwrap_or(0), "client has", "clients have");
    page.line(&format!("{count} an old cluster file, so the database reports itself unhealthy."));
}

fn found_copy(page: &mut Page, database: &DatabaseView, copy: &FoundCopy) {
    let is_in_a_table = database.halls.iter().any(|hall| {
        hall.targets
            .iter()
            .any(|row| row.name.replacen('/', &format!("/{}/", hall.namespace), 1) == copy.name)
    });
    let has_more = copy.pod_count > 0 || copy.cure.is_some() || !copy.subscribe.is_empty();
    if (!copy.is_drift() && copy.message.is_none()) || (is_in_a_table && !has_more) {
        return;
    }
    page.gap();
    let context = copy.context.as_ref().map(|context| format!(" in {context}")).unwrap_or_default();
    let title = format!("Copy {}{context}: {}", copy.name, copy.state);
    page.styled(&printable(&title, MAX_SENTENCE), BOLD);
    let unnamed = copy.pod_count - copy.pods.len();
    let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
    let listed = |names: &[String]| (!names.is_empty()).then(|| names.join(", "));
    for (heading, text) in [
        ("Generation", copy.generation_id.clone()),
        ("Because", copy.message.clone()),
        ("Workloads", listed(&copy.workloads)),
        ("Pods", listed(&copy.pods).map(|pods| pods + &more)),
    ] {
        text.iter().for_each(|text| page.detail(&format!("{heading:<12}{text}")));
    }
    for command in &copy.commands {
        page.detail("If it is meant for this database, mend it:");
        page.command(command);
    }
    copy.cure.iter().for_each(|cure| page.detail(&format!("Next, {cure}.")));
    if !copy.subscribe.is_empty() {
        page.detail(&format!("To keep it right: {}", copy.subscribe.join(" && ")));
    }
}
