//! The timeline as a person reads it.

use anstyle::{AnsiColor, Style};

use super::timeline::{CHANGED, HallIncident, History, HistoryEvent, ONE_COMMAND};
use crate::{
    api::FIELD_MANAGER,
    api::StaleCopy,
    cli::terminal::{Page, age, plain},
    support::clock::Timestamp,
};

pub fn page(history: &History<'_>, now: Timestamp) -> Page {
    let mut page = Page::for_stdout();
    let mut incidents = alike(&history.incidents).into_iter().peekable();
    let last_change = history.events.iter().rposition(|event| event.kind == CHANGED);
    for (index, each) in history.events.iter().enumerate() {
        while let Some(earlier) = incidents.next_if(|it| it[0].incident.since < each.at) {
            incident(&mut page, &earlier, now);
        }
        event(&mut page, each, (Some(index) == last_change).then_some(now));
    }
    incidents.for_each(|later| incident(&mut page, &later, now));
    page
}

/// One outage is an incident in every hall. Those that began together are shown as one.
fn alike<'a>(all: &'a [HallIncident<'a>]) -> Vec<Vec<&'a HallIncident<'a>>> {
    let mut groups = Vec::<Vec<&HallIncident<'_>>>::new();
    for new in all {
        let fits = |group: &&mut Vec<&HallIncident<'_>>| {
            let (first, it) = (group[0].incident, new.incident);
            (&first.reason, &first.problem, first.until.is_some())
                == (&it.reason, &it.problem, it.until.is_some())
                && it.since - first.since < ONE_COMMAND
                && group.iter().all(|known| known.hall != new.hall)
        };
        match groups.iter_mut().rfind(fits) {
            Some(group) => group.push(new),
            None => groups.push(vec![new]),
        }
    }
    groups
}

fn heading(page: &mut Page, at: Timestamp, text: &str, style: Style) {
    page.gap();
    page.styled(&format!("{}  {text}", at.format("%FT%TZ")), style.bold());
}

fn incident(page: &mut Page, group: &[&HallIncident<'_>], now: Timestamp) {
    let first = group[0].incident;
    let mut halls: Vec<_> = group.iter().map(|it| it.hall).collect();
    halls.sort_unstable();
    let what = match first.reason.as_str() {
        "Unverified" => "Could not verify",
        "Expired" => "Silent",
        "Contested" => "A copy was contested",
        "IdentityMismatch" => "Led to another database",
        "Held" => "Repairs were held",
        _ => "A copy could not be kept",
    };
    let until = group.iter().filter_map(|it| it.incident.until).max();
    let lasted =
        age(first.since, until.unwrap_or(now)) + if until.is_none() { " so far" } else { "" };
    heading(
        page,
        first.since,
        &format!("{what} in {}, for {lasted}", halls.join(", ")),
        AnsiColor::Yellow.on_default(),
    );
    page.detail(&format!("Cause: {}", first.problem));
}

/// `now` is given for the current generation, in which a copy can still be stale.
fn event(page: &mut Page, event: &HistoryEvent<'_>, now: Option<Timestamp>) {
    let HistoryEvent { at, kind, from, to, left, came, detail, halls, .. } = event;
    let names = halls.iter().map(|part| part.hall).collect::<Vec<_>>().join(", ");
    let what = match (from, to) {
        (Some(from), Some(to)) => {
            format!("The generation changed from {from} to {to}, seen in {names}")
        }
        (None, Some(to)) => format!("The record begins at generation {to}, seen in {names}"),
        _ if detail.is_empty() => format!("{kind} in {names}"),
        _ => format!("{kind} in {names}: {detail}"),
    };
    heading(page, *at, &what, Style::new());
    for (title, addresses) in
        [("Left", left), ("Came", came)].into_iter().filter(|it| !it.1.is_empty())
    {
        page.detail(&format!("{title}: {}", addresses.join(", ")));
    }
    let row = |(hall, copy): (&str, &StaleCopy)| {
        let since = copy.since.unwrap_or(*at);
        let stale_for = match (copy.mended_at, now) {
            (Some(mended_at), _) => age(since, mended_at),
            (None, Some(now)) => age(since, now) + " so far",
            (None, None) => "until the next change".to_owned(),
        };
        // What hallsync itself wrote was right at the time, so naming it would only mislead.
        let writer = copy.written_by.as_deref().filter(|it| *it != FIELD_MANAGER);
        [
            hall,
            &copy.name,
            copy.held.as_deref().unwrap_or_default(),
            &stale_for,
            writer.unwrap_or_default(),
        ]
        .map(plain)
    };
    let copies = halls.iter().flat_map(|part| part.copies.iter().map(|it| (part.hall, it)));
    page.table(["HALL", "STALE COPY", "HELD GENERATION", "FOR", "LAST WRITER"], copies.map(row));
}
