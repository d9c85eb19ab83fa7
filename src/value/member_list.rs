//! etcd's lists as people type them: entries between commas, spaces or line breaks.

use std::{collections::BTreeSet, net::IpAddr, sync::LazyLock};

use regex::bytes::Regex;

use super::{
    endpoint::Endpoint,
    error::{ParseError, QUOTES, Remark},
    parsed::{Parsed, Value},
};

/// A comment, or an entry with any spaces around its `=`.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)#[^\r\n]*|[^\s,#=]*[ \t]*=[ \t]*[^\s,#]*|[^\s,#]+").expect("a valid pattern")
});

pub fn parse_endpoints(text: &str) -> Result<Parsed, ParseError> {
    parse_entries(text, |entry| Ok(Endpoint::parse(entry)?.to_string()))
}

pub fn parse_initial_cluster(text: &str) -> Result<Parsed, ParseError> {
    parse_entries(text, |entry| {
        let (name, url) = split_pair(entry, "name=peerURL")?;
        match Endpoint::parse(url)? {
            url if url.uses_tls().is_some() => Ok(format!("{name}={url}")),
            _ => Err(Remark::naming("the peer URL", url, "needs http:// or https://")),
        }
    })
}

/// Keys are member IDs, or node names, which OpenShift writes while etcd does not answer.
pub fn parse_member_map(text: &str) -> Result<Parsed, ParseError> {
    // Also accept `key: value`, as kubectl prints it. The replacement keeps byte offsets unchanged.
    parse_entries(&text.replace(": ", "= "), |entry| {
        let (key, ip) = split_pair(entry, "ID=IP")?;
        let ip: IpAddr =
            ip.parse().map_err(|_| Remark::about("the value", ip, "is not a bare IP"))?;
        let is_of_a_node = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
        match u64::from_str_radix(key, 16) {
            Ok(id) if !key.starts_with('+') => Ok(format!("{id:x}={ip}")),
            _ if key.chars().all(is_of_a_node) => Ok(format!("{key}={ip}")),
            _ => Err(Remark::about("the key", key, "is neither a member ID nor a node's name")),
        }
    })
}

/// Whether `name` can stand before the `=` of an entry.
pub fn is_listable_name(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_graphic() && !",=#;".contains(c) && !QUOTES.contains(&c);
    (1..=253).contains(&name.len()) && name.chars().all(fits)
}

fn split_pair<'a>(entry: &'a str, shape: &str) -> Result<(&'a str, &'a str), Remark> {
    entry
        .split_once('=')
        .map(|(name, rest)| (name.trim(), rest.trim()))
        .filter(|(name, _)| is_listable_name(name))
        .ok_or_else(|| Remark::about("the entry", entry, &format!("is not {shape}")))
}

fn parse_entries(
    text: &str,
    normalise: impl Fn(&str) -> Result<String, Remark>,
) -> Result<Parsed, ParseError> {
    let mut members = BTreeSet::new();
    let mut warnings = Vec::new();
    for token in TOKEN.find_iter(text.as_bytes()) {
        let entry = String::from_utf8_lossy(token.as_bytes());
        let refuse = |cause: Remark| ParseError::at(text, token.start(), cause);
        if entry.starts_with('#') {
            continue;
        }
        if entry.contains(QUOTES) {
            return Err(refuse("the list must not be in quotes".into()));
        }
        if entry.contains(';') {
            return Err(refuse("separate entries by commas, not semicolons".into()));
        }
        if !members.insert(normalise(&entry).map_err(refuse)?) {
            warnings.push(Remark::about("an entry", &entry, "is listed twice"));
        }
    }
    if members.is_empty() {
        return Err(ParseError::at(text, 0, "it is empty: there are no members"));
    }
    let canonical = members.iter().map(String::as_str).collect::<Vec<_>>().join(",");
    Ok(Parsed { value: Value { members, ..Value::default() }, canonical, warnings })
}
