//! Writing other entries into an etcd list, in the style that the list already has.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    format::Format,
    list::List,
    scan::{self, pattern},
};

const NO_SEPARATOR: &str = "it has one address, which does not show how to write a second; add one \
    by hand, or set `separator` on a listed target";

/// What may stand before the only entry of a YAML block, and of an array, with any quote and any
/// prefix such as `etcd:`.
static IN_A_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^[ \t]*- +["']?(?:\w+:/*)?$"#));
static IN_AN_ARRAY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\[([ \t\r\n]*)(\\?["']|)((?:\w+:/*)?)$"#));
/// A setting whose name says that it takes several addresses. All that are known take commas.
static PLURAL_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let noun = "(?:endpoints|servers|hosts|urls|uris|addrs|addresses|nodes|peers|members|cluster)";
    pattern(&format!(r#"(?i)(?:[\w.-]*{noun}["']?[ \t]*[=:]|--[\w.-]*{noun} )[ \t]*["']?$"#))
});

/// A range of the old text, and what takes its place.
type Splice = (Range<usize>, String);

/// `entries` has the new text of each entry, or `None` for one that goes. `hints` are the separator
/// that the owner gave, and the list that the last repair replaced. The error completes a sentence.
pub fn rewrite(
    list: &List<'_>,
    mut entries: Vec<Option<String>>,
    mut added: Vec<String>,
    hints: [Option<&str>; 2],
) -> Result<Splice, &'static str> {
    if list.gaps().any(|gap| list.text[gap].contains('@')) {
        return Err("its addresses have a user and a password, which hallsync does not copy");
    }
    if has_options_of_its_own(list) {
        return Err(
            "its entries have different options, which hallsync cannot choose for another \
             member; edit it by hand",
        );
    }
    if !added.is_empty() || entries.contains(&None) {
        if list.is_numbered() {
            return Err("its entries are numbered, and their count must change; edit it by hand");
        }
        if has_mixed_quotes(list) && lines(list).is_none() {
            return Err("its entries are quoted in different ways, and their count must \
                 change; quote them alike");
        }
    }
    arrange(list, &mut entries, &mut added);
    let last_kept = entries.iter().rposition(Option::is_some).ok_or(NO_SEPARATOR)?;

    let replaced = list.entries.iter().zip(&entries);
    let mut splices: Vec<_> =
        replaced.filter_map(|(old, new)| Some((old.range.clone(), new.clone()?))).collect();
    let lines = lines(list).filter(|_| list.entries.len() > 1 || hints[0].is_none());
    for index in (0..entries.len()).filter(|&index| entries[index].is_none()) {
        let removed = removal(list, lines.as_deref(), index, last_kept)?;
        splices.extend(removed.into_iter().map(|range| (range, String::new())));
    }
    if !added.is_empty() {
        splices.push(match &lines {
            Some(lines) => new_lines(list, lines, &added),
            None => new_entries(list, &added, hints)?,
        });
    }

    splices.sort_by_key(|(range, _)| (range.start, range.end));
    let start = splices[0].0.start;
    let (mut text, mut end) = (String::new(), start);
    for (range, new) in splices {
        text.extend([list.text.get(end..range.start).unwrap_or_default(), &new]);
        end = end.max(range.end);
    }
    Ok((start..end, text))
}

/// Whether the syntax around a single address shows that more may follow.
pub fn looks_like_a_list(list: &List<'_>) -> bool {
    lines(list).is_some() || array_separator(list).is_some() || takes_commas(list)
}

/// Whether the last of several lines ends in a word that the first lacks, as in `server c:2379
/// backup;`. On any earlier line, such a word would have split the list.
fn has_options_of_its_own(list: &List<'_>) -> bool {
    let [top, .., bottom] = &list.entries[..] else { return false };
    let options_after = |entry: &Range<usize>| {
        let tail = list.code[entry.end..line_around(list.text, entry).end].trim_start_matches('/');
        let words =
            tail.split([';', ',', '"', '\'', '<', ')', ']', '}']).next().unwrap_or_default();
        words.split_whitespace().take_while(|it| it.starts_with(char::is_alphabetic)).count()
    };
    list.gaps().all(|gap| list.code[gap].contains('\n'))
        && options_after(&top.range) != options_after(&bottom.range)
}

/// Whether some gap closes a quote that it does not open again, as in `["a:2379", b:2379]`.
fn has_mixed_quotes(list: &List<'_>) -> bool {
    let is_odd = |gap: &str, quote| !gap.matches(quote).count().is_multiple_of(2);
    list.gaps()
        .any(|gap| ['"', '\''].into_iter().any(|quote| is_odd(&list.code[gap.clone()], quote)))
}

/// A sorted list stays sorted, unless its entries have comments or numbers that belong to them.
/// One that has a scheme on its first entry alone, as in `https://a:2379,b:2379`, stays so too.
fn arrange(list: &List<'_>, entries: &mut [Option<String>], added: &mut Vec<String>) {
    let bare = |entry: &str| entry.replacen("https://", "", 1).replacen("http://", "", 1);
    let old: Vec<_> = list.entries.iter().map(|entry| &list.text[entry.range.clone()]).collect();
    let has_one_scheme = old.len() > 1 && old.iter().rposition(|it| it.contains("://")) == Some(0);
    let scheme = entries.iter().flatten().chain(&*added).find_map(|it| it.split_once("://"));
    let scheme = scheme.or(old[0].split_once("://")).map(|it| it.0.to_owned()).unwrap_or_default();

    if old.is_sorted_by_key(|it| bare(it)) && !has_comments(list) && !list.is_numbered() {
        let mut all: Vec<_> = entries.iter_mut().filter_map(Option::take).collect();
        all.append(added);
        all.sort_by_key(|it| bare(it));
        let mut all = all.into_iter();
        entries.fill_with(|| all.next());
        added.extend(all);
    }
    if has_one_scheme {
        for (index, entry) in entries.iter_mut().flatten().chain(added).enumerate() {
            *entry = if index == 0 { format!("{scheme}://{}", bare(entry)) } else { bare(entry) };
        }
    }
}

/// Between its entries, or after the last on the same line.
fn has_comments(list: &List<'_>) -> bool {
    let range = list.range().start..line_around(list.text, &list.range()).end;
    list.text[range.clone()] != list.code[range]
}

/// Without its line break.
fn line_around(text: &str, range: &Range<usize>) -> Range<usize> {
    let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[range.end..].find(['\r', '\n']).map_or(text.len(), |at| range.end + at)
}

/// The line of each entry, if each has one to itself and all are alike, as in a YAML block.
fn lines(list: &List<'_>) -> Option<Vec<Range<usize>>> {
    let lines: Vec<_> = list.entries.iter().map(|it| line_around(list.text, &it.range)).collect();
    let frame = |index: usize| {
        let (line, entry) = (&lines[index], &list.entries[index].range);
        [&list.code[line.start..entry.start], &list.code[entry.end..line.end]]
    };
    let marks = |index| frame(index).map(|it| it.replace(['"', '\'', ' ', '\t', '/'], ""));
    let is_a_block = if lines.len() == 1 {
        IN_A_BLOCK.is_match(frame(0)[0]) && marks(0)[1].is_empty()
    } else {
        (1..lines.len()).all(|index| {
            let between = list.code.get(lines[index - 1].end..lines[index].start);
            between.is_some_and(|it| it.trim().is_empty()) && marks(index) == marks(0)
        })
    };
    is_a_block.then_some(lines)
}

/// What goes with the entry at `index`: the separator after it, or at the list's end the one
/// before it. Its own comment goes too, and every other stays.
fn removal(
    list: &List<'_>,
    lines: Option<&[Range<usize>]>,
    index: usize,
    last_kept: usize,
) -> Result<Vec<Range<usize>>, &'static str> {
    let (text, entry) = (list.text, &list.entries[index].range);
    let line = line_around(text, entry);
    let with_break_before = || text[..line.start - 1].trim_end_matches('\r').len()..line.end;
    let one = |range| Ok(Vec::from([range]));
    match (lines, index < last_kept) {
        (Some(_), true) => one(line.start..line.end + line_break(text, line.end).len()),
        (Some(_), false) => one(with_break_before()),
        (None, true) => one(entry.start..list.entries[index + 1].range.start),
        (None, false) => {
            let gap = list.entries[index - 1].range.end..entry.start;
            if text[gap.clone()] == list.code[gap.clone()] {
                return one(gap.start..entry.end);
            }
            // An array with a comment on each line, and no comma after its last entry.
            let around = [&list.code[line.start..entry.start], &list.code[entry.end..line.end]];
            let is_alone = around.concat().trim_matches(['"', '\'', ' ', '\t', ',']).is_empty();
            let comma =
                list.code[gap.clone()].find(',').map(|at| gap.start + at..gap.start + at + 1);
            let comma = comma.filter(|_| index == last_kept + 1);
            is_alone.then(|| comma.into_iter().chain([with_break_before()]).collect()).ok_or(
                "its last entry must go, and hallsync cannot take it out without moving a comment",
            )
        }
    }
}

/// The kind that the text uses at `offset`, or else anywhere.
fn line_break(text: &str, offset: usize) -> &'static str {
    let rest = text.get(offset..=offset).unwrap_or(text);
    if rest.contains('\r') { "\r\n" } else { "\n" }
}

/// Copies the last line for each new entry, with its comment only if every line has that comment.
fn new_lines(list: &List<'_>, lines: &[Range<usize>], added: &[String]) -> Splice {
    let tails = list.entries.iter().zip(lines).map(|(entry, line)| entry.range.end..line.end);
    let tails: Vec<_> = tails.collect();
    let (line, tail) = (&lines[lines.len() - 1], &tails[tails.len() - 1]);
    let words = |tail: &Range<usize>| list.text[tail.clone()].split_whitespace();
    let is_shared = tails.len() > 1 && tails.iter().all(|other| words(other).eq(words(tail)));
    let after =
        if is_shared { &list.text[tail.clone()] } else { list.code[tail.clone()].trim_end() };
    let before = &list.text[line.start..list.entries[lines.len() - 1].range.start];
    let new = added.iter().flat_map(|it| [line_break(list.text, line.end), before, it, after]);
    (line.end..line.end, new.collect())
}

fn new_entries(
    list: &List<'_>,
    added: &[String],
    [given, replaced]: [Option<&str>; 2],
) -> Result<Splice, &'static str> {
    // A comment belongs to one entry, so it is no part of the pattern.
    let shown = list.gaps().map(|gap| {
        let lines = list.code[gap].split_inclusive('\n');
        let trimmed = lines.map(|line| match line.strip_suffix('\n') {
            Some(it) if it.ends_with('\r') => format!("{}\r\n", it.trim_end()),
            Some(it) => format!("{}\n", it.trim_end()),
            None => line.to_owned(),
        });
        trimmed.collect::<String>()
    });
    let slash = if list.surroundings().1.starts_with('/') { "/" } else { "" };
    let separator = shown
        .min_by_key(|gap| gap.matches('\n').count())
        .or(given.map(Into::into))
        .or_else(|| array_separator(list).map(|it| format!("{slash}{it}")))
        .or_else(|| former_separator(list, replaced?))
        .or_else(|| takes_commas(list).then(|| format!("{slash},")))
        .ok_or(NO_SEPARATOR)?;

    // A comment after the last entry must stay with it, so then the new ones go before that.
    let entry = &list.entries[list.entries.len() - 1].range;
    Ok(if has_comments(list) && separator.contains('\n') {
        (entry.start..entry.start, added.iter().flat_map(|it| [it, &*separator]).collect())
    } else {
        (entry.end..entry.end, added.iter().flat_map(|it| [&*separator, it]).collect())
    })
}

/// For the only entry of `["a:2379"]`.
fn array_separator(list: &List<'_>) -> Option<String> {
    let (before, after) = list.surroundings();
    let (_, [space, quote, prefix]) = IN_AN_ARRAY.captures(before)?.extract();
    let rest = after.trim_start_matches('/').strip_prefix(quote)?;
    let space = space.rfind('\n').map_or(" ".to_owned(), |at| {
        [line_break(list.text, list.text.len()), &space[at + 1..]].concat()
    });
    let is_closed = rest.trim_start().trim_start_matches(',').trim_start().starts_with(']');
    is_closed.then(|| format!("{quote},{space}{quote}{prefix}"))
}

/// The separator that the list had before a repair shrank it to one entry. Someone may have
/// rewritten the file since, so any quote or tag in it must still be around that entry.
fn former_separator(list: &List<'_>, replaced: &str) -> Option<String> {
    let format =
        if list.entries[0].name.is_some() { Format::InitialCluster } else { Format::Endpoints };
    let code = scan::uncommented(replaced);
    let entries = scan::addresses(format, &code);
    let [first, second] = entries.first_chunk()?;
    let gap = first.range.end..second.range.start;
    let (before, after) = list.surroundings();
    let is_plain = |it: char| it.is_whitespace() || ",;|".contains(it);
    let separator = &code[gap.clone()];
    let fits = separator.chars().all(is_plain)
        && (!separator.contains('\n') || list.stands_alone())
        || separator.chars().next_back().is_some_and(|it| !is_plain(it) && before.ends_with(it))
        || separator.chars().next().is_some_and(|it| !is_plain(it) && after.starts_with(it));
    (fits && *separator == replaced[gap]).then(|| separator.to_owned())
}

/// Whether a single address is a whole value, or that of a setting with a plural name.
fn takes_commas(list: &List<'_>) -> bool {
    let (before, after) = list.surroundings();
    let is_whole =
        [before, after].concat().chars().all(|it| it.is_whitespace() || "\"'/".contains(it));
    let line = before.rsplit('\n').next().unwrap_or_default();
    let is_plural = PLURAL_SETTING.is_match(line);
    let rest = after.strip_prefix('/').unwrap_or(after);
    is_whole
        || (is_plural
            && rest.chars().next().is_none_or(|it| it.is_whitespace() || "\"';".contains(it)))
}
