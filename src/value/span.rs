//! A copy as an application writes it: find the span that is this database's, compare that by
//! meaning, and replace only that, spelled as it was.

#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, ops::Range};

use super::{
    answer::{Answer, Spelling},
    cluster_file,
    endpoint::Endpoint,
    error::ParseError,
    format::{Format, MAX_BYTES},
    ownership::Footprint,
    parsed::Value,
    scan::{self, Address},
};

const NO_SEPARATOR: &str = "it is stale, and does not show what to put between addresses; write two with \
    no comment between them, or set `separator` on a listed target";
const NO_QUOTES: &str =
    "it is stale, and an IPv6 address would break its YAML; put its addresses in quotes";

pub struct Span<'a> {
    text: &'a str,
    range: Range<usize>,
    /// In the answer's terms: with its schemes, and with any URL that its members share.
    pub value: Value,
    /// `None` where there is no list to spell.
    style: Option<Style<'a>>,
}

struct Style<'a> {
    separator: Option<&'a str>,
    /// Between its entries, where a repair would lose them.
    has_comments: bool,
    /// How many entries have one. In `https://a:2379,b:2379` it is the first alone.
    schemes: usize,
    /// Nothing but a list in the plain format, so that commas will do.
    is_plain: bool,
    /// The shared URLs that the list does without.
    omits: BTreeSet<String>,
}

/// Why a value has no span.
#[derive(Debug)]
pub enum Miss {
    Unparsed(ParseError),
    /// It parses, and is not this database's.
    Unrelated(Value),
    /// The lines of spans that cannot be told apart.
    Several(Vec<usize>),
}

impl<'a> Span<'a> {
    pub fn find(
        format: Format,
        text: &'a str,
        footprint: &Footprint,
        answer: Option<&Answer>,
    ) -> Result<Self, Miss> {
        let live = answer.map(|answer| &answer.string.value);
        let whole = format.parse(text).and_then(|it| it.unless_a_login(text, live));
        let whole = whole.map(|parsed| parsed.value);
        let owns = |value: &Value| footprint.owns(format, value, answer);
        let span = |(range, value)| Self { text, range, value, style: None };
        let mut spans = match (format, &whole) {
            // What was cut short or could not be decoded must never be written back.
            (_, Err(_)) if text.len() > MAX_BYTES || text.contains('\u{fffd}') => Vec::new(),
            (Format::MemberMap, Ok(value)) if owns(value) => {
                vec![span((0..text.len(), value.clone()))]
            }
            (Format::MemberMap, _) => Vec::new(),
            (Format::ClusterFile, Ok(value)) if owns(value) => {
                vec![span((cluster_file::extent(text), value.clone()))]
            }
            (Format::ClusterFile, _) => {
                let is_ours = |value: &Value| owns(value) && value.is_plainly_a_string(live);
                scan::strings(text).filter(|(_, value)| is_ours(value)).map(span).collect()
            }
            _ => Lists::new(format, footprint, answer).find(text, whole.is_ok()),
        };
        if spans.len() > 1 {
            return Err(Miss::Several(spans.iter().map(Self::line).collect()));
        }
        spans.pop().ok_or_else(|| whole.map_or_else(Miss::Unparsed, Miss::Unrelated))
    }

    /// For a copy that holds nothing else, whichever database it names.
    pub fn whole(format: Format, text: &'a str) -> Result<Self, Miss> {
        let value = format.parse(text).map_err(Miss::Unparsed)?.value;
        Ok(Self { text, range: 0..text.len(), value, style: None })
    }

    /// The separator of a list that was once a span.
    pub fn separator_in(format: Format, list: &str) -> Option<&str> {
        let addresses = scan::addresses(format, list);
        let [first, second] = addresses.first_chunk()?;
        (scan::uncommented(list) == list).then(|| &list[first.range.end..second.range.start])
    }

    /// The one span, canonical, in a file whose database is not known. `user:password@host:port` has a
    /// string's shape, so it takes FoundationDB's own port, or its kind of ID and several coordinators.
    pub fn guess(text: &str) -> Option<String> {
        let is_likely = |(_, value): &(Range<usize>, Value)| {
            value.has_foundationdbs_port()
                || (value.has_a_generated_id() && value.members.len() > 1)
        };
        // A client refuses a cluster file with a byte-order mark, so that must still be reported.
        if text.len() > MAX_BYTES
            || Format::ClusterFile.parse(text.trim_start_matches('\u{feff}')).is_ok()
        {
            return None;
        }
        let strings = scan::strings(text).filter(is_likely);
        let (format, list) = match &strings.collect::<Vec<_>>()[..] {
            [(range, _)] => (Format::ClusterFile, text[range.clone()].to_owned()),
            [] => {
                let span = Span::find(Format::Endpoints, text, &Footprint::default(), None).ok()?;
                (Format::Endpoints, Vec::from_iter(span.value.members).join(","))
            }
            _ => return None,
        };
        Some(format.parse(&list).ok()?.canonical)
    }

    pub fn as_str(&self) -> &'a str {
        &self.text[self.range.clone()]
    }

    pub fn line(&self) -> usize {
        self.text[..self.range.start].matches('\n').count() + 1
    }

    /// Such a list shows no separator, and has no comment to lose.
    pub fn has_one_entry(&self) -> bool {
        self.style.as_ref().is_some_and(|it| it.separator.is_none() && !it.has_comments)
    }

    /// The whole value with `wanted` in this span, or why that cannot be spelled. `fallback` is the
    /// separator for a value that shows none.
    pub fn replace(
        &self,
        wanted: &Spelling,
        fallback: Option<&str>,
    ) -> Result<String, &'static str> {
        let new = match &self.style {
            None => wanted.text.to_string(),
            Some(Style { separator, has_comments, schemes, is_plain, omits }) => {
                let members =
                    wanted.value.members.difference(omits).enumerate().map(|(index, member)| {
                        member
                            .split_once("://")
                            .filter(|_| index >= *schemes)
                            .map_or(&**member, |it| it.1)
                    });
                let mut seen = BTreeSet::new();
                let members: Vec<_> = members.filter(|it| seen.insert(*it)).collect();
                let comma = (*is_plain || (members.len() == 1 && !has_comments)).then_some(",");
                members.join(separator.or(fallback).or(comma).ok_or(NO_SEPARATOR)?)
            }
        };
        let whole = [&self.text[..self.range.start], &new, &self.text[self.range.end..]].concat();
        // An IPv6 address's brackets are the only part of a string that YAML may take for syntax.
        let is_broken = new.contains('[') && is_yaml(self.text) && !is_yaml(&whole);
        if is_broken { Err(NO_QUOTES) } else { Ok(whole) }
    }
}

/// Almost any text is a YAML scalar, so that does not count.
fn is_yaml(text: &str) -> bool {
    let documents = serde_saphyr::from_multiple::<serde_json::Value>(text);
    documents.is_ok_and(|all| all.iter().any(|it| it.is_object() || it.is_array()))
}

impl Answer {
    /// Whether `text` holds this very answer, however it is spelled and whatever is around it.
    pub fn is_held_in(&self, format: Format, text: &str) -> bool {
        let Ok(wanted) = self.spelled_as(format) else { return false };
        *wanted.text == *text || {
            let descriptions = self.description().into_iter().map(Into::into).collect();
            let footprint = Footprint { descriptions, ..Footprint::default() };
            Span::find(format, text, &footprint, Some(self))
                .is_ok_and(|it| it.value == wanted.value)
        }
    }

    /// For a copy that has no spelling of its own yet.
    pub fn spell_afresh(&self, format: Format, separator: Option<&str>) -> Option<String> {
        let wanted = self.spelled_as(format).ok()?;
        if matches!(format, Format::ClusterFile | Format::MemberMap) {
            return Some(wanted.text.to_string());
        }
        let members = wanted.value.members.difference(&self.shared).map(String::as_str);
        Some(members.collect::<Vec<_>>().join(separator.unwrap_or(",")))
    }
}

/// What tells one etcd cluster's list from the other addresses in a file.
struct Lists<'a> {
    format: Format,
    footprint: &'a Footprint,
    answer: Option<&'a Answer>,
    /// The present members' addresses in this format, and then earlier ones.
    known: Vec<Endpoint>,
}

impl<'a> Lists<'a> {
    fn new(format: Format, footprint: &'a Footprint, answer: Option<&'a Answer>) -> Self {
        let present = answer.and_then(|answer| answer.spelled_as(format).ok());
        let former = footprint.former_endpoints.iter().filter(|_| format == Format::Endpoints);
        let members = present.into_iter().flat_map(|list| &list.value.members).chain(former);
        let known = members.filter_map(|member| member.rsplit('=').next()?.parse().ok()).collect();
        Self { format, footprint, answer, known }
    }

    fn member_at(&self, Address { endpoint, .. }: &Address<'_>) -> Option<&Endpoint> {
        self.known.iter().find(|known| (&known.host, known.port) == (&endpoint.host, endpoint.port))
    }

    /// Among other settings a member's host proves nothing, since it serves metrics and peers too.
    fn may_be_a_member(&self, address: &Address<'_>) -> bool {
        let Endpoint { host, port, .. } = &address.endpoint;
        let usual = if self.format == Format::Endpoints { 2379 } else { 2380 };
        (*port == usual || self.known.iter().any(|known| known.port == *port))
            && !address.endpoint.is_wildcard()
            && host.parse::<u16>().is_err()
    }

    /// The runs that are most like this cluster's list.
    fn find<'t>(&self, text: &'t str, is_plain: bool) -> Vec<Span<'t>> {
        let code = &scan::uncommented(text);
        let mut addresses = scan::addresses(self.format, code);
        let is_alone = is_plain || scan::stand_alone(code, &addresses);
        addresses.retain(|address| is_alone || self.may_be_a_member(address));
        let mut runs = scan::runs(code, &addresses);
        let is_ours = |run: &&[Address<'_>]| match run {
            _ if is_alone => self.footprint.owns(self.format, &self.value(run), self.answer),
            // `port:2379` is no address, unless a list goes on with it.
            [one] => {
                let Endpoint { host, .. } = &one.endpoint;
                one.endpoint.uses_tls().is_some()
                    || host.contains(['.', ':'])
                    || self.member_at(one).is_some()
                    || code[..one.range.start].trim_end().ends_with([',', '\\', '-', '"', '\''])
            }
            _ => true,
        };
        let has_a_member = |run: &&[Address<'_>]| run.iter().any(|it| self.member_at(it).is_some());
        if is_plain && !runs.is_empty() && runs.iter().all(has_a_member) {
            runs = vec![&addresses];
        }
        runs.retain(is_ours);
        // Pieces of one list, of which a repair must not mend only some.
        let is_torn = runs.windows(2).any(|pair| {
            let gap = &code[pair[0][pair[0].len() - 1].range.end..pair[1][0].range.start];
            !gap.contains([']', '}']) && scan::stand_alone(gap, &scan::addresses(self.format, gap))
        });
        if !is_torn && runs.iter().any(has_a_member) {
            runs.retain(has_a_member);
        }
        runs.into_iter().map(|run| self.span(text, code, run, is_plain)).collect()
    }

    fn value(&self, run: &[Address<'_>]) -> Value {
        let member = |address: &Address<'_>| {
            let known = self.member_at(address).filter(|_| address.endpoint.uses_tls().is_none());
            let endpoint = known.unwrap_or(&address.endpoint);
            address.name.map_or_else(|| endpoint.to_string(), |name| format!("{name}={endpoint}"))
        };
        Value { members: run.iter().map(member).collect(), ..Value::default() }
    }

    fn span<'t>(&self, text: &'t str, code: &str, run: &[Address<'_>], is_plain: bool) -> Span<'t> {
        let range = run[0].range.start..run[run.len() - 1].range.end;
        let has_scheme = |address: &Address<'_>| address.endpoint.uses_tls().is_some();
        let all_have = run[usize::from(run.len() > 1)..].iter().any(has_scheme);
        let schemes = if all_have { usize::MAX } else { has_scheme(&run[0]).into() };
        // A comment belongs to one entry, so it is no pattern for the others.
        let gaps = run.windows(2).map(|pair| &text[pair[0].range.end..pair[1].range.start]);
        let has_comments = text[range.clone()] != code[range.clone()];
        let separator = gaps.min_by_key(|gap| gap.matches('\n').count()).filter(|_| !has_comments);

        let (mut value, mut omits) = (self.value(run), BTreeSet::new());
        if let Some(answer) = self.answer.filter(|_| self.format == Format::Endpoints) {
            omits = &answer.shared - &value.members;
            let is_only_shared = value.members.is_subset(&answer.shared);
            let implied = if is_only_shared { &answer.string.value.members } else { &omits };
            value.members.extend(implied.iter().cloned());
        }
        let style = Style { separator, has_comments, schemes, is_plain, omits };
        Span { text, range, value, style: Some(style) }
    }
}
