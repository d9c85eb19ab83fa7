//! Picking out of any text what looks like a connection string or a list. It knows no file type.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{endpoint::Endpoint, format::Format, parsed::Value};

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
    pattern(&format!(r"\w+:[0-9A-Za-z]+@{coordinator}(?:,[ \t]*{coordinator})*"))
});
/// What follows a string that is mangled, and so does not end where it seems to.
static REMNANT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"^(?:[\w.:@/-]|[; ] *{SOCKET}|,[\w.-]*(?:,|\r?\n?$)|,[ \r\n]+{SOCKET})"))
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
    before.starts_with(['#', ';']) || before.starts_with("//") || before.contains(" #")
}

/// Each FoundationDB string in `text`, whichever database it names.
pub fn strings(text: &str) -> impl Iterator<Item = (Range<usize>, Value)> {
    STRING.find_iter(text).take(MAX_ADDRESSES).filter_map(|found| {
        let (before, after) = (&text[..found.start()], &text[found.end()..]);
        // In any other URL, this is a user and a password.
        let is_a_login = before.ends_with("://")
            && !["fdb://", "foundationdb://"].iter().any(|scheme| before.ends_with(scheme));
        if is_a_login || REMNANT.is_match(after) || is_in_a_comment(text, found.start()) {
            return None;
        }
        Some((found.range(), Format::ClusterFile.parse(found.as_str()).ok()?.value))
    })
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
    let unspaced = |pair| gap(pair).replace([' ', '\t', '\r'], "");
    let mut runs = Vec::new();
    while !addresses.is_empty() {
        let separator = addresses.windows(2).next().map(unspaced);
        let alike = addresses.windows(2).take_while(|pair| Some(unspaced(pair)) == separator);
        let last = alike.count();
        let (before, after) =
            (&text[..addresses[0].range.start], &text[addresses[last].range.end..]);
        let is_a_run = last > 0 && separates(gap(addresses), before, after);
        let (run, rest) = addresses.split_at(if is_a_run { last + 1 } else { 1 });
        runs.push(run);
        addresses = rest;
    }
    runs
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
    !is_a_setting
        && !is_a_mapping
        && own.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric())
}
