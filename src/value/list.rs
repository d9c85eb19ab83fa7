//! Telling which addresses in a text belong to one list. It knows no file type: a list is a run of
//! addresses that each have the same text around them, such as quotes, `- ` or `--endpoint=`.

use std::ops::Range;

use super::{
    format::Format,
    scan::{self, Address},
};

/// More words than this between two addresses are not one entry's prefix and suffix.
const MAX_WORDS_BETWEEN: usize = 12;

pub struct List<'a> {
    /// The whole value.
    pub text: &'a str,
    /// The same with spaces in place of its comments.
    pub code: &'a str,
    /// At least one.
    pub entries: Vec<Address<'a>>,
}

/// `is_plausible` says whether an address could be an etcd member's, and `is_known` whether it is
/// known to belong to the cluster.
pub fn find<'a>(
    format: Format,
    text: &'a str,
    code: &'a str,
    is_plausible: impl Fn(&Address<'_>) -> bool,
    is_known: impl Fn(&Address<'_>) -> bool,
) -> Vec<List<'a>> {
    let mut addresses = scan::addresses(format, code);
    let has_only_addresses = scan::stand_alone(code, &addresses);
    addresses.retain(|it| has_only_addresses || is_known(it) || !may_be_a_setting(code, it));
    addresses.retain(|it| !it.name.is_some_and(is_a_settings_name));
    // Only white space between two addresses says little, as in a command's arguments.
    let separator_of = |pair: &[Address<'_>]| {
        let separator = Separator::between(code, &pair[0], &pair[1])?;
        let is_visible = !separator.marks.trim().is_empty();
        (is_visible || has_only_addresses || pair.iter().all(&is_plausible)).then_some(separator)
    };
    let separators: Vec<_> = addresses.windows(2).map(separator_of).collect();

    let mut lists: Vec<List<'a>> = Vec::new();
    for (index, address) in addresses.into_iter().enumerate() {
        match (lists.last_mut(), index.checked_sub(1).and_then(|it| binding(&separators, it))) {
            // A file may have the same list twice, one below the other.
            (Some(list), Some(it)) if !(it.is_line_break && list.has(&address)) => {
                list.entries.push(address);
            }
            _ => lists.push(List { text, code, entries: vec![address] }),
        }
    }
    let mut lists = rejoin(lists, &is_known);
    lists.retain(|list| has_only_addresses || !list.is_about_one_member());
    // `a:2379;cache:6379` is more likely two settings than a list.
    for list in lists.iter_mut().filter(|_| !has_only_addresses) {
        if list.entries.iter().filter(|it| is_plausible(it)).count() == 1 {
            list.entries.retain(&is_plausible);
        }
    }
    lists
}

/// `retries:3` and `port:2379` are settings, unless a list goes on with them.
fn may_be_a_setting(code: &str, Address { endpoint, range, .. }: &Address<'_>) -> bool {
    let is_a_word = endpoint.uses_tls().is_none() && !endpoint.host.contains(['.', ':']);
    let is_in_a_list =
        code[..range.start].trim_end().ends_with([',', ';', '[', '\\', '-', '"', '\''])
            || code[range.end..].starts_with([',', ';']);
    endpoint.is_wildcard()
        || endpoint.host.parse::<u16>().is_ok()
        || (is_a_word && (endpoint.port < 1024 || !is_in_a_list))
}

/// `--listen-peer-urls=http://a:2380` has the shape of an initial cluster's entry.
fn is_a_settings_name(name: &str) -> bool {
    name.starts_with('-') || name.to_lowercase().contains("url") || is_a_members_own(name)
}

/// Whether a setting of this name says where one member listens, which is no list of members.
fn is_a_members_own(name: &str) -> bool {
    ["listen", "advertise"].iter().any(|word| name.to_lowercase().contains(word))
}

/// The separator after the address at `index`, unless it stands between two lists. Where two kinds
/// meet, as in `a,b` above `c,d`, the tighter one binds.
fn binding(separators: &[Option<Separator>], index: usize) -> Option<&Separator> {
    let separator = separators[index].as_ref()?;
    let neighbours = [index.checked_sub(1), Some(index + 1)];
    let mut neighbours = neighbours.into_iter().filter_map(|it| separators.get(it?)?.as_ref());
    let is_outdone =
        |it: &Separator| it.marks != separator.marks && it.width() <= separator.width();
    (!neighbours.any(is_outdone)).then_some(separator)
}

/// People mix commas, semicolons and line breaks in one list. Pieces that each name a member, and
/// never the same one, are such a list.
fn rejoin<'a>(pieces: Vec<List<'a>>, is_known: impl Fn(&Address<'_>) -> bool) -> Vec<List<'a>> {
    let mut lists: Vec<List<'a>> = Vec::new();
    for mut piece in pieces {
        let continues = |list: &&mut List<'a>| {
            let gap = &list.code[list.range().end..piece.range().start];
            gap.chars().all(|it| it.is_whitespace() || ",;\\/".contains(it))
                && [&**list, &piece].iter().all(|it| it.entries.iter().any(&is_known))
                && !piece.entries.iter().any(|entry| list.has(entry))
        };
        match lists.last_mut().filter(continues) {
            Some(list) => list.entries.append(&mut piece.entries),
            None => lists.push(piece),
        }
    }
    lists
}

/// What stands between two entries, without what may differ within one list: white space, a
/// trailing slash, numbering, and the quotes of a YAML block.
struct Separator {
    marks: String,
    is_line_break: bool,
}

impl Separator {
    fn between(code: &str, left: &Address<'_>, right: &Address<'_>) -> Option<Self> {
        let gap = &code[left.range.end..right.range.start];
        if scan::is_one_escape(gap) {
            return Some(Self { marks: gap.to_owned(), is_line_break: false });
        }
        let is_a_mapping = matches!(gap.trim_matches(['"', '\'', ' ']), ":" | "=" | "=>");
        let ends_an_array = gap.split_once(']').is_some_and(|(before, after)| {
            !before.contains('[') && after.contains('[') && !after.contains(']')
        });
        let (before, after) = (&code[..left.range.start], &code[right.range.end..]);
        if is_a_mapping || ends_an_array || !only_wraps_entries(gap, before, after) {
            return None;
        }
        let gap = gap.trim_start_matches('/').replace("\\\r\n", " ").replace("\\\n", " ");
        let is_line_break = gap.contains('\n');
        let is_a_block = is_line_break && gap.contains("- ");
        let is_a_mark = |it: &char| {
            !(it.is_whitespace() || it.is_ascii_digit() || (is_a_block && "\"'".contains(*it)))
        };
        let marks: String = gap.chars().filter(is_a_mark).collect();
        let marks = if marks.is_empty() && is_line_break { "\n".to_owned() } else { marks };
        Some(Self { marks, is_line_break })
    }

    /// Least for the separator that binds most tightly.
    fn width(&self) -> impl Ord {
        (self.marks != ",", self.is_line_break, self.marks.len())
    }
}

/// Whether each word in `gap` also follows the entry after it, as `</url>` does, or precedes the
/// entry before it, as `--peer` does. Any other word is the name of a second setting.
fn only_wraps_entries(gap: &str, before: &str, after: &str) -> bool {
    let between: Vec<_> = words(gap).take(MAX_WORDS_BETWEEN + 1).collect();
    let is_alike = |(a, b): &(&&str, &str)| unnumbered(a).eq(unnumbered(b));
    let closing = between.iter().zip(words(after)).take_while(is_alike).count();
    let opening = between.iter().rev().zip(words(before).rev()).take_while(is_alike).count();
    between.len() <= MAX_WORDS_BETWEEN && closing + opening >= between.len()
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let pieces = text.split(|it: char| !it.is_alphanumeric() && !"_.-".contains(it));
    pieces.map(|it| it.trim_matches(['.', '-'])).filter(|it| !it.is_empty())
}

fn unnumbered(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|it| !it.is_ascii_digit())
}

impl<'a> List<'a> {
    /// From its first address to its last.
    pub fn range(&self) -> Range<usize> {
        self.entries[0].range.start..self.entries[self.entries.len() - 1].range.end
    }

    pub fn line(&self) -> usize {
        scan::line_at(self.text, self.range().start)
    }

    /// What stands before it and after it, without comments.
    pub fn surroundings(&self) -> (&'a str, &'a str) {
        (&self.code[..self.range().start], &self.code[self.range().end..])
    }

    /// What stands between each entry and the next.
    pub fn gaps(&self) -> impl Iterator<Item = Range<usize>> {
        self.entries.windows(2).map(|pair| pair[0].range.end..pair[1].range.start)
    }

    fn has(&self, address: &Address<'_>) -> bool {
        self.entries.iter().any(|entry| entry.endpoint == address.endpoint)
    }

    /// Whether the setting that holds it is about one member, such as `advertise-client-urls`, or
    /// is itself taken for a member's name, as in `peer=http://a:2380`.
    fn is_about_one_member(&self) -> bool {
        let before = self.surroundings().0;
        // In a pod's `env`, the word `value` stands between a variable's name and its value.
        let setting = words(before).rev().find(|word| *word != "value");
        let line = before.rsplit('\n').next().unwrap_or_default();
        let has_a_setting = line.contains(['=', ':']) || line.to_lowercase().contains("cluster");
        setting.is_some_and(is_a_members_own)
            || matches!(&self.entries[..], [only] if only.name.is_some() && !has_a_setting)
    }

    pub fn stands_alone(&self) -> bool {
        scan::stand_alone(self.code, &self.entries)
    }

    /// Whether its entries are told apart by a number, as in `hosts[0]=` and `hosts[1]=`.
    pub fn is_numbered(&self) -> bool {
        let lead = |entry: &Address<'_>| words(&self.code[..entry.range.start]).rev();
        self.gaps().zip(&self.entries).any(|(gap, left)| {
            let between = words(&self.code[gap]).rev();
            between.zip(lead(left)).any(|(a, b)| a != b && unnumbered(a).eq(unnumbered(b)))
        })
    }

    /// Whether the value begins with this list, and has a stray mark or half an address at an end.
    pub fn has_broken_ends(&self) -> bool {
        let (before, after) = self.surroundings();
        let (before, after) = (before.trim(), after.trim().trim_start_matches('/'));
        if before.contains(char::is_alphanumeric) {
            return false;
        }
        if after.contains(char::is_alphanumeric) {
            return before.is_empty() && after.starts_with([',', ';']) && !after.contains('=');
        }
        let count = |mark: char| self.code.matches(mark).count();
        let is_balanced = [('[', ']'), ('{', '}'), ('(', ')')]
            .into_iter()
            .all(|(open, close)| count(open) == count(close))
            && ['"', '\''].into_iter().all(|quote| count(quote).is_multiple_of(2));
        !is_balanced || before.starts_with(['\u{feff}', ',', ';']) || after.ends_with([',', ';'])
    }
}
