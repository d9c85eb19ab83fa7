//! A database as a person reads it: what it says, who disagrees, since when, and what to do.

use anstyle::{AnsiColor, Style};

use super::{
    copy::FoundCopy,
    database::{Database, Hall, Verdict},
};
use crate::{
    api::{MemberStatus, Mode, Pause, PodsStatus, TargetState, TargetStatus},
    cli::terminal::{Cell, Page, plain},
    support::{
        clock::Timestamp,
        text::{counted, printable, some_of},
    },
};

const BOLD: Style = Style::new().bold();
const MAX_SENTENCE: usize = 2000;

fn colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::InSync => AnsiColor::Green.on_default(),
        Verdict::Drifted => AnsiColor::Red.on_default(),
        Verdict::Unverified => AnsiColor::Yellow.on_default(),
    }
}

pub fn database(page: &mut Page, database: &Database, now: Timestamp) {
    page.gap();
    let name = printable(&database.name, 253);
    page.styled(
        &format!("Database {name}: {}", headline(database)),
        colour(database.verdict).bold(),
    );
    if let Some(answer) = &database.answer {
        page.line(&format!("  It reports  {}", answer.connection_string));
        detail(page, &format!("Its ID is   {}", answer.identity));
    }
    for note in &database.notes {
        detail(page, note);
    }
    let halls = || database.halls.iter();
    page.table(
        ["HALL", "CONTEXT", "OBJECT", "READY", "REASON", "COPIES HOLD", "PODS", "VERIFIED"],
        halls().map(|hall| hall_row(hall, now)),
    );
    page.table(
        ["HALL", "COPY", "STATE", "GENERATION", "FOR"],
        halls().flat_map(|hall| unsettled(hall).map(move |row| copy_row(hall, row, now))),
    );
    page.table(
        ["HALL", "MOUNTED COPY", "PODS", "CURRENT", "BEHIND", "UNKNOWN"],
        halls().flat_map(|hall| hall.targets.iter().filter_map(move |row| mount_row(hall, row))),
    );
    page.table(["MEMBER", "NAME", "HEALTH", "DETAIL"], database.members.iter().map(member_row));
    stale_clients(page, database);
    for hall in halls() {
        details(page, hall, now);
    }
    for copy in &database.copies {
        found_copy(page, copy);
    }
}

fn headline(database: &Database) -> String {
    let all = database.halls.len();
    let tally = |verdict, what: &str| match database
        .halls
        .iter()
        .filter(|hall| hall.verdict() == verdict)
        .count()
    {
        0 => None,
        _ if all == 1 => Some(what.to_owned()),
        some => Some(format!("{some} of {all} halls {what}")),
    };
    let answered = database.halls.iter().any(|hall| hall.answer.is_some());
    let conflict = match (answered, &database.answer) {
        (true, None) => Some("the halls get different answers"),
        (false, _) if database.copies_differ => {
            Some("the copies disagree, and only the database can say which is right")
        }
        _ if database.copies_differ && database.verdict == Verdict::Unverified => {
            Some("the copies disagree")
        }
        _ => None,
    };
    let found = database.copies.iter().filter(|copy| copy.is_drift()).count();
    let found =
        (found > 0).then(|| counted(found, "application's copy is", "applications' copies are"));
    let parts: Vec<String> = [
        tally(Verdict::Drifted, "not in sync"),
        found.map(|copies| format!("{copies} wrong")),
        tally(Verdict::Unverified, "not verified"),
        conflict.map(Into::into),
    ]
    .into_iter()
    .flatten()
    .collect();
    match database.verdict {
        _ if !parts.is_empty() => parts.join("; "),
        Verdict::InSync => "in sync".to_owned(),
        _ => "not verified".to_owned(),
    }
}

fn unsettled(hall: &Hall) -> impl Iterator<Item = &TargetStatus> {
    hall.targets.iter().filter(|row| row.state != TargetState::InSync)
}

fn hall_row(hall: &Hall, now: Timestamp) -> [Cell; 8] {
    let style = colour(hall.verdict());
    let slash = if hall.namespace.is_empty() || hall.name.is_empty() { "" } else { "/" };
    let mode = match (&hall.paused, hall.mode) {
        (Some(_), _) => " (Paused)",
        (None, Some(Mode::Observe)) => " (Observe)",
        _ => "",
    };
    [
        plain(&hall.label),
        plain(hall.context.clone().unwrap_or_default()),
        plain([&hall.namespace, slash, &hall.name, mode].concat()),
        (hall.ready.to_string(), style),
        (hall.reason.clone(), style),
        plain(some_of(hall.generations(), 2)),
        plain(hall.pods.as_ref().map(pod_counts).unwrap_or_default()),
        plain(hall.verified_at.map(|at| format!("{} ago", age(at, now))).unwrap_or_default()),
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

fn copy_row(hall: &Hall, row: &TargetStatus, now: Timestamp) -> [Cell; 5] {
    let is_unknown = row.state == TargetState::Unknown;
    [
        plain(&hall.label),
        plain(&row.name),
        (
            row.state.to_string(),
            colour(if is_unknown { Verdict::Unverified } else { Verdict::Drifted }),
        ),
        plain(row.generation_id.clone().unwrap_or_default()),
        plain(row.since.map(|at| age(at, now)).unwrap_or_default()),
    ]
}

fn mount_row(hall: &Hall, row: &TargetStatus) -> Option<[Cell; 6]> {
    let pods = row.pods?;
    let [mounting, current, behind, unknown] =
        [pods.mounting, pods.current, pods.behind, pods.unknown].map(|it| plain(it.to_string()));
    Some([plain(&hall.label), plain(&row.name), mounting, current, behind, unknown])
}

fn member_row(member: &MemberStatus) -> [Cell; 4] {
    let (health, verdict) = match member {
        MemberStatus { live: false, .. } => ("down", Verdict::Drifted),
        MemberStatus { view_differs: true, .. } => ("view differs", Verdict::Drifted),
        MemberStatus { learner: true, .. } => ("learner", Verdict::InSync),
        MemberStatus { ready: false, .. } => ("not ready", Verdict::Unverified),
        MemberStatus { .. } => ("ready", Verdict::InSync),
    };
    let message = member.message.clone().unwrap_or_default();
    [plain(&member.id), plain(&member.name), (health.to_owned(), colour(verdict)), plain(message)]
}

fn stale_clients(page: &mut Page, database: &Database) {
    let Some(stale) = &database.stale_clients else { return };
    let rows = stale.clients.iter().map(|client| {
        let pod = client.pod.as_deref().unwrap_or("none that is visible");
        [&client.address, pod, client.owner.as_deref().unwrap_or_default()].map(plain)
    });
    page.table(["STALE CLIENT", "POD", "OWNER"], rows);
    let count = counted(stale.count.try_into().unwrap_or(0), "client has", "clients have");
    page.line(&format!("{count} an old cluster file, so the database reports itself unhealthy."));
}

/// Copies that differ in the same way share a line.
fn differences(hall: &Hall) -> Vec<String> {
    let difference = |row: &TargetStatus| {
        let listed = |what: &str, members: &[String]| {
            (!members.is_empty()).then(|| format!("{what} {}", members.join(", ")))
        };
        let message = row.message.clone().filter(|message| !says(hall, message));
        let parts = [listed("missing", &row.missing), listed("extra", &row.extra), message];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    };
    let mut rows: Vec<_> = unsettled(hall).map(|row| (&row.name, difference(row))).collect();
    rows.retain(|(_, difference)| !difference.is_empty());
    let line = |alike: &[(&String, String)]| {
        format!("In {}: {}", some_of(alike.iter().map(|(name, _)| name), 4), alike[0].1)
    };
    rows.chunk_by(|a, b| a.1 == b.1).map(line).collect()
}

fn stale_pods(hall: &Hall, now: Timestamp) -> Vec<String> {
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

fn details(page: &mut Page, hall: &Hall, now: Timestamp) {
    let mut lines = differences(hall);
    lines.extend(hall.paused.iter().map(|Pause { since, reason }| {
        let colon = if reason.is_empty() { "" } else { ": " };
        format!("Paused for {}{colon}{reason}", age(*since, now))
    }));
    lines.extend(hall.subscribers.iter().flat_map(|it| &it.behind).map(|row| {
        let why = row.message.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("Subscriber {} is {}{why}", row.name, row.state)
    }));
    lines.extend(hall.failed_ways.iter().map(|way| format!("Tried {}: {}", way.way, way.error)));
    lines.extend(stale_pods(hall, now));
    lines.extend(hall.warnings.iter().map(|warning| format!("Warning: {warning}")));
    if lines.is_empty() && hall.problem.is_none() {
        return;
    }

    page.gap();
    page.styled(&format!("Hall {}", printable(&hall.label, 253)), BOLD);
    for line in hall.problem.iter().map(|problem| format!("{problem}.")).chain(lines) {
        detail(page, &line);
    }
    if let Some(advice) = &hall.advice {
        detail(
            page,
            &format!("Next, {advice}{}", if hall.commands.is_empty() { "." } else { ":" }),
        );
    }
    for command in &hall.commands {
        page.styled(&format!("    {command}"), BOLD);
    }
}

fn found_copy(page: &mut Page, copy: &FoundCopy) {
    if !copy.is_drift() && copy.message.is_none() {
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
        text.iter().for_each(|text| detail(page, &format!("{heading:<12}{text}")));
    }
    for command in &copy.commands {
        detail(page, "If it is meant for this database, mend it:");
        page.styled(&format!("    {command}"), BOLD);
    }
    copy.cure.iter().for_each(|cure| detail(page, &format!("For good, {cure}.")));
    if !copy.subscribe.is_empty() {
        detail(page, &format!("To keep it right: {}", copy.subscribe.join(" && ")));
    }
}

fn says(hall: &Hall, what: &str) -> bool {
    hall.problem.as_ref().is_some_and(|problem| problem.contains(what))
}

fn detail(page: &mut Page, text: &str) {
    page.line(&format!("  {}", printable(text, MAX_SENTENCE)));
}

/// As short as kubectl's ages. A clock that runs behind the controller's gives no negative one.
fn age(at: Timestamp, now: Timestamp) -> String {
    let age = now - at;
    match age.num_seconds() {
        seconds @ ..120 => format!("{}s", seconds.max(0)),
        120..7200 => format!("{}m", age.num_minutes()),
        7200..172_800 => format!("{}h", age.num_hours()),
        _ => format!("{}d", age.num_days()),
    }
}
