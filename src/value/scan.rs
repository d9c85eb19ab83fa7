//! Finding what looks like a connection string or an etcd list in any text, whatever its file type.

use std::{fmt, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{endpoint::Endpoint, format::Format, parsed::Value};

/// Ten times the largest etcd cluster that a spec can describe.
const MAX_ADDRESSES: usize = 1000;
/// A backslash escape for white space, as in JSON, or a percent-encoded byte, as in a URL.
const ESCAPE: &str = r"\\[nrt]|%[0-9A-Fa-f]{2}";
const SOCKET: &str = r"(?:\[[0-9A-Fa-f:.]+\]|\w[\w.-]*):\d+";

#[expect(clippy::expect_used, reason = "the patterns are constants")]
pub fn pattern(text: &str) -> Regex {
    // ASCII classes, since Unicode's are large to compile.
    let text = text.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
    Regex::new(&text).expect("a valid pattern")
}

/// A FoundationDB connection string. Its colons may be escaped, and it may continue on the next
/// line after a comma.
static STRING: LazyLock<Regex> = LazyLock::new(|| {
    let socket = r"(?:\[[0-9A-Fa-f:.\\]+\]|\w[\w.-]*)\\?:\d+";
    let coordinator = format!(r"{socket}(?:\\?:tls)?(?:\(fromHostname\))?");
    let comma = r",[ \t]*(?:\\?\r?\n[ \t]*)?";
    pattern(&format!(r"(?:\\[nrt])?(\w+\\?:[0-9A-Za-z]+@{coordinator}(?:{comma}{coordinator})*)"))
});
/// A description and an ID at the very start of a value.
static HEAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^["'`“‘ \t\r\n]*(\w+):([0-9A-Za-z]+)(?:@|[ \t\r\n]*$)"#));
/// Text that, directly after a match of `STRING`, shows that the string is mangled and does not
/// really end there.
static REMNANT: LazyLock<Regex> = LazyLock::new(|| {
    let continued = format!(r"[; ] *{SOCKET}|,[ \r\n]+{SOCKET}|,? *\\\r?\n[ \t]*,?{SOCKET}");
    pattern(&format!(r"^(?:[\w.:@/-]|%2[Cc]|,[\w.-]*(?:,|\r?\n?$)|{continued})"))
});
static URL: LazyLock<Regex> = LazyLock::new(|| entry(&format!("(?i:https?://)?{SOCKET}")));
static PEER: LazyLock<Regex> = LazyLock::new(|| {
    entry(&format!(r#"[^ \t\r\n,;=#"'`\\\[\]{{}}<>()]+[ \t]*=[ \t]*(?i:https?://){SOCKET}"#))
});

static ONE_ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:{ESCAPE})$")));
/// A comment in any common syntax. Quoted text is matched too, so that no comment begins inside it.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""(?:[^"\\\n]|\\.)*"|(?:^|[ \t=:,(\[])'[^'\n]*'"#;
    let line = r"^[ \t]*((?:#|;|//).*)|[ \t]((?:#|//).*)|:\d+,?(#.*)";
    let block = r"(<!--(?s:.*?)-->)|(?:^|[ \t])(/\*(?s:.*?)\*/)";
    pattern(&format!("(?m){quoted}|{line}|{block}"))
});

/// A pattern for one list entry of this `shape`. It skips a leading escape, so that the `n` of `\n`
/// is not taken as part of a host name.
fn entry(shape: &str) -> Regex {
    pattern(&format!(r"(?:{ESCAPE})?({shape})(?:[^\w.@]|\.[^\w]|\.?$)"))
}

/// `text` with spaces for its comments, so that everything else stays where it was.
pub fn uncommented(text: &str) -> String {
    let blank = |byte| if matches!(byte, b'\r' | b'\n') { char::from(byte) } else { ' ' };
    let mut code = text.to_owned();
    let searched = without_unclosed_comments(text);
    let found = COMMENT.captures_iter(&searched);
    for comment in found.filter_map(|it| it.iter().skip(1).flatten().next()) {
        code.replace_range(
            comment.range(),
            &comment.as_str().bytes().map(blank).collect::<String>(),
        );
    }
    code
}

/// An opening mark with no closing one, as in the glob `/*`, begins no comment. Left in place, each
/// would make the search run to the end of the text.
fn without_unclosed_comments(text: &str) -> String {
    [("/*", "*/"), ("<!--", "-->")].into_iter().fold(text.to_owned(), |text, (open, close)| {
        let (closed, rest) = text.split_at(text.rfind(close).map_or(0, |at| at + close.len()));
        closed.to_owned() + &rest.replace(open, &"_".repeat(open.len()))
    })
}

pub fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

pub fn is_one_escape(text: &str) -> bool {
    ONE_ESCAPE.is_match(text)
}

/// A FoundationDB string within a text, whichever database it names.
pub struct FoundString {
    pub range: Range<usize>,
    pub value: Value,
    /// False if it is mangled, so that it does not really end where `range` does.
    pub is_intact: bool,
}

pub fn strings(text: &str) -> Vec<FoundString> {
    let code = uncommented(text);
    let read = STRING.captures_iter(&code).take(MAX_ADDRESSES).filter_map(|found| {
        let range = found.get(1)?.range();
        let (before, after) = (&text[..range.start], &text[range.end..]);
        let is_a_url = ["fdb://", "foundationdb://"].iter().any(|scheme| before.ends_with(scheme));
        // After any other URL scheme, `a:b@host` is a user and a password, not a connection string.
        let user = before.trim_end_matches(|c: char| c.is_alphanumeric() || "-._%+".contains(c));
        let value = Format::ClusterFile.parse(&code[range.clone()].replace('\\', "")).ok()?.value;
        let is_intact = !REMNANT.is_match(after) || (is_a_url && after.starts_with('/'));
        (is_a_url || !user.ends_with("://")).then_some(FoundString { range, value, is_intact })
    });
    read.collect()
}

/// The FoundationDB strings in `text`, mangled or not, except those that may be a user and
/// password.
pub fn mentions(text: &str) -> impl Iterator<Item = Value> {
    strings(text).into_iter().map(|it| it.value).filter(|value| !value.may_be_a_login())
}

/// The description and the ID with which a value begins, after any comments and quotes.
pub fn head_of(text: &str) -> Option<(&str, &str)> {
    let code = uncommented(text.trim_start_matches('\u{feff}'));
    let (found, skipped) = (HEAD.captures(&code)?, text.len() - code.len());
    let part = |index| text[skipped..].get(found.get(index)?.range());
    part(1).zip(part(2))
}

/// Whether `text` is a cluster file, all of which a client reads, and not a settings file with a
/// string in it. A cluster file begins with the string itself, and a settings file with a name.
pub fn is_meant_as_a_cluster_file(text: &str) -> bool {
    head_of(text).is_some()
}

/// One entry of an etcd list.
#[derive(Clone)]
pub struct Address<'a> {
    pub range: Range<usize>,
    /// The member's name, if the list is an initial cluster.
    pub name: Option<&'a str>,
    pub endpoint: Endpoint,
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.iter().try_for_each(|name| write!(formatter, "{name}="))?;
        self.endpoint.fmt(formatter)
    }
}

/// The etcd list entries in `text`. Remove its comments first, with `uncommented`.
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

/// Whether there is only punctuation around `addresses`. `text` must have no comments.
pub fn stand_alone(text: &str, addresses: &[Address<'_>]) -> bool {
    let starts = [0].into_iter().chain(addresses.iter().map(|it| it.range.end));
    let ends = addresses.iter().map(|it| it.range.start).chain([text.len()]);
    starts.zip(ends).all(|(start, end)| !text[start..end].contains(char::is_alphanumeric))
}
