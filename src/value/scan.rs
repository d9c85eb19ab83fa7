//! Picking out of any text what looks like a connection string or a list. It knows no file type.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{endpoint::Endpoint, format::Format, parsed::Value};

/// Ten times the largest etcd cluster that a spec can describe.
const MAX_ADDRESSES: usize = 1000;
/// A line break as JSON has it, or any byte as a URL has it.
const ESCAPE: &str = r"\\[nrt]|%[0-9A-Fa-f]{2}";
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
    pattern(&format!(r"^(?:[\w.:@/-]|%2[Cc]|,[\w.-]*(?:,|\r?\n?$)|{continued})"))
});
static URL: LazyLock<Regex> = LazyLock::new(|| entry(&format!("(?i:https?://)?{SOCKET}")));
static PEER: LazyLock<Regex> = LazyLock::new(|| {
    entry(&format!(r#"[^ \t\r\n,;=#"'`\\\[\]{{}}<>()]+[ \t]*=[ \t]*(?i:https?://){SOCKET}"#))
});

static ONE_ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:{ESCAPE})$")));
/// Quoted text is matched too, so that no comment begins inside it.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""(?:[^"\\\n]|\\.)*"|(?:^|[ \t=:,(\[])'[^'\n]*'"#;
    let line = r"^[ \t]*((?:#|;|//).*)|[ \t]((?:#|//).*)|:\d+,?(#.*)";
    let block = r"(<!--(?s:.*?)-->)|(?:^|[ \t])(/\*(?s:.*?)\*/)";
    pattern(&format!("(?m){quoted}|{line}|{block}"))
});

/// The `n` of an escaped line break is no part of a host's name.
fn entry(shape: &str) -> Regex {
    pattern(&format!(r"(?:{ESCAPE})?({shape})(?:[^\w.]|\.[^\w]|\.?$)"))
}

/// `text` with spaces for its comments, so that everything else stays where it was.
pub fn uncommented(text: &str) -> String {
    let blank = |byte| if matches!(byte, b'\r' | b'\n') { char::from(byte) } else { ' ' };
    let mut code = text.to_owned();
    for comment in COMMENT.captures_iter(text).filter_map(|it| it.iter().skip(1).flatten().next()) {
        code.replace_range(
            comment.range(),
            &comment.as_str().bytes().map(blank).collect::<String>(),
        );
    }
    code
}

/// What begins as a FoundationDB string does, whichever database it names, and whether it ends as one.
fn beginnings(text: &str) -> Vec<(Range<usize>, Value, bool)> {
    let code = uncommented(text);
    let read = STRING.captures_iter(&code).take(MAX_ADDRESSES).filter_map(|found| {
        let range = found.get(1)?.range();
        let (before, after) = (&text[..range.start], &text[range.end..]);
        let is_a_url = ["fdb://", "foundationdb://"].iter().any(|scheme| before.ends_with(scheme));
        // In any other URL, this is a user and a password.
        let user = before.trim_end_matches(|c: char| c.is_alphanumeric() || "-._%+".contains(c));
        let value = Format::ClusterFile.parse(&text[range.clone()]).ok()?.value;
        let is_a_login = (user.ends_with("://") && !is_a_url) || value.may_be_a_login();
        let is_whole = !REMNANT.is_match(after) || (is_a_url && after.starts_with('/'));
        (!is_a_login).then_some((range, value, is_whole))
    });
    read.collect()
}

/// Each FoundationDB string in `text`.
pub fn strings(text: &str) -> impl Iterator<Item = (Range<usize>, Value)> {
    let whole = beginnings(text).into_iter().filter(|(_, _, is_whole)| *is_whole);
    whole.map(|(range, value, _)| (range, value))
}

/// The same and, as far as they can be read, those that are wrapped, escaped or mangled.
pub fn mentions(text: &str) -> impl Iterator<Item = Value> {
    beginnings(&text.replace(r"\:", ":")).into_iter().map(|(_, value, _)| value)
}

/// One entry of an etcd list.
#[derive(Clone)]
pub struct Address<'a> {
    pub range: Range<usize>,
    /// In an initial cluster.
    pub name: Option<&'a str>,
    pub endpoint: Endpoint,
}

/// This and what follows take text that has no comments.
pub fn addresses(format: Format, text: &str) -> Vec<Address<'_>> {
    let shape = if format == Format::InitialCluster { &PEER } else { &URL };
    let next = |at| shape.captures_at(text, at)?.get(1);
    let entries = std::iter::successors(next(0), |last| next(last.end())).take(MAX_ADDRESSES);
    let read = entries.filter_map(|entry| {
        let (name, url) = match entry.as_str().split_once('=') {
            Some((name, url)) => (Some(name.trim()), url.trim()),
            None => (None, entry.as_str()),
        };
        Some(Address { range: entry.range(), name, endpoint: Endpoint::parse(url).ok()? })
    });
    read.collect()
}

/// Whether there is only punctuation around `addresses`.
pub fn stand_alone(text: &str, addresses: &[Address<'_>]) -> bool {
    let starts = [0].into_iter().chain(addresses.iter().map(|it| it.range.end));
    let ends = addresses.iter().map(|it| it.range.start).chain([text.len()]);
    starts.zip(ends).all(|(start, end)| !text[start..end].contains(char::is_alphanumeric))
}

/// Splits `addresses` into runs that have one separator, whatever text that is.
pub fn runs<'a, 't>(text: &str, mut addresses: &'a [Address<'t>]) -> Vec<&'a [Address<'t>]> {
    let gap = |pair: &[Address<'_>]| &text[pair[0].range.end..pair[1].range.start];
    // A list may be wrapped. Where only white space separates, its kind counts.
    let unspaced = |pair| match gap(pair).split_whitespace().collect::<String>() {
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
        let is_a_run = last > 0 && separates(gap(addresses), before, after);
        let (run, rest) = addresses.split_at(if is_a_run { last + 1 } else { 1 });
        runs.push(run);
        addresses = rest;
    }
    runs
}

fn last_word(text: &str) -> &str {
    let is_a_mark = |c: char| !c.is_alphanumeric() && !"_.-".contains(c);
    text.trim_end_matches(is_a_mark).rsplit(is_a_mark).next().unwrap_or_default()
}

/// Words between two entries must wrap the first and the last too, as `--peer` or `</url>` do.
/// Any others, such as a second setting's name, make them two values.
fn separates(gap: &str, before: &str, after: &str) -> bool {
    let closing = gap.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let opening = gap.bytes().rev().zip(before.bytes().rev()).take_while(|(a, b)| a == b).count();
    let own = gap.as_bytes().get(closing..gap.len() - opening).unwrap_or_default();
    // `--backup-etcd=` ends as `--etcd=` does.
    let is_another_name =
        gap.as_bytes()[gap.len() - opening..].iter().any(u8::is_ascii_alphanumeric)
            && last_word(gap) != last_word(before);
    let is_a_setting = gap.contains('\n')
        && gap.trim_end().ends_with(['=', ':'])
        && !["- ", "--"].iter().any(|item| gap.contains(item));
    let is_a_mapping = gap.trim_matches(['"', '\'', ' ']) == ":" || gap.trim() == "=";
    let joins_two_lists = gap.split_once(']').is_some_and(|(_, rest)| rest.contains('['));
    let is_balanced = ['"', '\''].iter().all(|quote| gap.matches(*quote).count().is_multiple_of(2));
    let has_no_words = own.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    let is_two_values = joins_two_lists || is_another_name || is_a_setting || is_a_mapping;
    ONE_ESCAPE.is_match(gap) || (is_balanced && has_no_words && !is_two_values)
}
