//! Picking out of any text what looks like a connection string or a list. It knows no file type.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{coordinator::socket_of, endpoint::Endpoint, format::Format, parsed::Value};

/// Ten times the largest etcd cluster that a spec can describe.
const MAX_ADDRESSES: usize = 1000;
const SOCKET: &str = r"(?:\[[0-9A-Fa-f:.]+\]|\w[\w.-]*):\d+";

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    // ASCII classes, since Unicode's are large to compile.
    let text = text.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
    Regex::new(&text).expect("a valid pattern")
}

static STRING: LazyLock<Regex> = LazyLock::new(|| {
    let coordinator = format!(r"{SOCKET}(?::tls)?(?:\(fromHostname\))?");
    pattern(&format!(r"(?:\\[nrt])?(\w+:[0-9A-Za-z]+@{coordinator}(?:,[ \t]*{coordinator})*)"))
});
/// What follows a string that is mangled, and so does not end where it seems to.
static REMNANT: LazyLock<Regex> = LazyLock::new(|| {
    let continued = format!(r"[; ] *{SOCKET}|,[ \r\n]+{SOCKET}|,? *\\\r?\n[ \t]*,?{SOCKET}");
    pattern(&format!(r"^(?:[\w.:@/-]|,[\w.-]*(?:,|\r?\n?$)|{continued})"))
});
static URL: LazyLock<Regex> = LazyLock::new(|| entry(&format!("(?i:https?://)?{SOCKET}")));
static PEER: LazyLock<Regex> = LazyLock::new(|| {
    entry(&format!(r#"[^ \t\r\n,;=#"'`\\\[\]{{}}<>()]+[ \t]*=[ \t]*(?i:https?://){SOCKET}"#))
});

/// The `n` of an escaped line break is no part of a host's name.
fn entry(shape: &str) -> Regex {
    pattern(&format!(r"(?:\\[nrt])?({shape})(?:[^\w.]|\.[^\w]|\.?$)"))
}

fn is_in_a_comment(text: &str, at: usize) -> bool {
    let before = text[..at].rsplit('\n').next().unwrap_or_default().trim_start();
    let is_unquoted = |(at, _): (usize, &str)| before[..at].matches('"').count().is_multiple_of(2);
    before.starts_with(['#', ';'])
        || before.starts_with("//")
        || before.match_indices(" #").take(8).any(is_unquoted)
}

/// Each FoundationDB string in `text`, whichever database it names.
pub fn strings(text: &str) -> impl Iterator<Item = (Range<usize>, Value)> {
    STRING.captures_iter(text).take(MAX_ADDRESSES).filter_map(|found| {
        let found = found.get(1)?;
        let (before, after) = (&text[..found.start()], &text[found.end()..]);
        let is_a_url = ["fdb://", "foundationdb://"].iter().any(|scheme| before.ends_with(scheme));
        // In any other URL, this is a user and a password.
        let user = before.trim_end_matches(|c: char| c.is_alphanumeric() || "-._%+".contains(c));
        let is_mangled = REMNANT.is_match(after) && !(is_a_url && after.starts_with('/'));
        if (user.ends_with("://") && !is_a_url)
            || is_mangled
            || is_in_a_comment(text, found.start())
        {
            return None;
        }
        let value = Format::ClusterFile.parse(found.as_str()).ok()?.value;
        (!value.may_be_a_login()).then_some((found.range(), value))
    })
}

impl Value {
    fn ports(&self) -> impl Iterator<Item = u16> {
        self.members
            .iter()
            .filter_map(|it| it.trim_end_matches(":tls").rsplit(':').next()?.parse().ok())
    }

    pub(super) fn has_foundationdbs_port(&self) -> bool {
        self.ports().any(|port| (4500..4600).contains(&port))
    }

    /// `user:password@host:port` has a string's shape, and a user is often named after a database.
    pub fn may_be_a_login(&self) -> bool {
        const OTHER_SERVICES: [u16; 12] =
            [1433, 1521, 3306, 5432, 5671, 5672, 6379, 8080, 9042, 9092, 9200, 27017];
        let has_one_name =
            self.members.len() == 1 && self.members.iter().all(|it| socket_of(it).is_none());
        !self.has_foundationdbs_port()
            && (has_one_name || self.ports().any(|it| it < 1024 || OTHER_SERVICES.contains(&it)))
    }
}

/// One entry of an etcd list.
#[derive(Clone)]
pub struct Address<'a> {
    pub range: Range<usize>,
    /// In an initial cluster.
    pub name: Option<&'a str>,
    pub endpoint: Endpoint,
}

pub fn addresses(format: Format, text: &str) -> Vec<Address<'_>> {
    let shape = if format == Format::InitialCluster { &PEER } else { &URL };
    let next = |at| shape.captures_at(text, at)?.get(1);
    let entries = std::iter::successors(next(0), |last| next(last.end())).take(MAX_ADDRESSES);
    let read = entries.filter(|entry| !is_in_a_comment(text, entry.start())).filter_map(|entry| {
        let (name, url) = match entry.as_str().split_once('=') {
            Some((name, url)) => (Some(name.trim()), url.trim()),
            None => (None, entry.as_str()),
        };
        Some(Address { range: entry.range(), name, endpoint: Endpoint::parse(url).ok()? })
    });
    read.collect()
}

/// Whether there is only punctuation and comments around `addresses`.
pub fn stand_alone(text: &str, addresses: &[Address<'_>]) -> bool {
    let starts = [0].into_iter().chain(addresses.iter().map(|it| it.range.end));
    let ends = addresses.iter().map(|it| it.range.start).chain([text.len()]);
    let mut lines = starts.zip(ends).flat_map(|(start, end)| text[start..end].lines());
    lines.all(|line| !line.split('#').next().unwrap_or_default().contains(char::is_alphanumeric))
}

/// Splits `addresses` into runs that have one separator, whatever text that is.
pub fn runs<'a, 't>(text: &str, mut addresses: &'a [Address<'t>]) -> Vec<&'a [Address<'t>]> {
    let gap = |pair: &[Address<'_>]| &text[pair[0].range.end..pair[1].range.start];
    // A list may be wrapped, or have comments. Where only white space separates, its kind counts.
    let unspaced = |pair| match uncommented(gap(pair)).split_whitespace().collect::<String>() {
        marks if marks.is_empty() && gap(pair).contains('\n') => "\n".to_owned(),
        marks => marks,
    };
    let mut runs = Vec::new();
    while !addresses.is_empty() {
        let separator = addresses.windows(2).next().map(unspaced);
        let alike = addresses.windows(2).take_while(|pair| Some(unspaced(pair)) == separator);
        let last = alike.count();
        let (before, after) =
            (&text[..addresses[0].range.start], &text[addresses[last].range.end..]);
        let is_a_run = last > 0 && separates(&uncommented(gap(addresses)), before, after);
        let (run, rest) = addresses.split_at(if is_a_run { last + 1 } else { 1 });
        runs.push(run);
        addresses = rest;
    }
    runs
}

fn uncommented(gap: &str) -> String {
    let lines = gap.split_inclusive('\n').map(|line| match line.split_once('#') {
        Some((code, rest)) if rest.ends_with('\n') => format!("{code}\n"),
        _ => line.to_owned(),
    });
    lines.collect()
}

/// Words between two entries must wrap the first and the last too, as `--peer` or `</url>` do.
/// Any others, such as a second setting's name, make them two values.
fn separates(gap: &str, before: &str, after: &str) -> bool {
    let closing = gap.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let opening = gap.bytes().rev().zip(before.bytes().rev()).take_while(|(a, b)| a == b).count();
    let own = gap.as_bytes().get(closing..gap.len() - opening).unwrap_or_default();
    let is_a_setting =
        gap.contains('\n') && gap.trim_end().ends_with(['=', ':']) && !gap.contains("- ");
    let is_a_mapping = gap.trim_matches(['"', '\'', ' ']) == ":" || gap.trim() == "=";
    let joins_two_lists = gap.split_once(']').is_some_and(|(_, rest)| rest.contains('['));
    let is_balanced = ['"', '\''].iter().all(|quote| gap.matches(*quote).count().is_multiple_of(2));
    is_balanced
        && !joins_two_lists
        && !is_a_setting
        && !is_a_mapping
        && own.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric())
}
