//! Making text from outside safe to show: bounded, free of control characters, and shell-quoted.

use std::{borrow::Cow, fmt::Display};

/// Makes `text` safe for one line of a terminal, label or message, in at most `max_chars`.
pub fn printable(text: &str, max_chars: usize) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte);
    if text.len() <= max_chars && text.bytes().all(is_plain) {
        return text.to_owned();
    }
    let mut characters = text.chars().flat_map(escape_invisible);
    let mut line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

fn escape_invisible(character: char) -> Vec<char> {
    match character {
        '\'' | '"' | '\\' => vec![character],
        _ => character.escape_debug().collect(),
    }
}

/// `text`, or as much of it as fits in `max_bytes` with an ellipsis.
pub fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let kept = text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8()));
    format!("{}…", &text[..kept]).into()
}

/// Quotes `word` so that a POSIX shell reads it as exactly one argument.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}

/// "a, b and 3 more": names at most `shown` of the items.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let named: Vec<String> = items.by_ref().take(shown).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// "1 pod", "2 pods".
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// An error with its causes on one line, leaving out those that a parent already quotes.
pub fn error_chain(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    printable(&line, 400)
}

/// A certificate in the form that files and kubeconfigs have.
pub fn pem_certificate(der: &[u8]) -> String {
    pem::encode(&pem::Pem::new("CERTIFICATE", der))
}

/// For a clause that begins a sentence.
pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn kubernetes_name(text: &str) -> Result<String, String> {
    let fits =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    let is_valid = text.len() <= 253
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(fits);
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| "expected a Kubernetes name: lower-case letters, digits, - and .".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_and_direction_overrides_become_visible() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é", 80), r"a\u{1b}[2J\n\u{202e}é");
    }

    #[test]
    fn long_text_is_cut_to_the_limit() {
        assert_eq!(printable("abcdef", 4), "abc…");
        assert_eq!(printable("abcd", 4), "abcd");
    }

    #[test]
    fn a_real_shell_reads_a_quoted_word_back_unchanged() {
        for word in ["", "plain", "a b", "it's", "$(id)`id`;|&", "\"\\\n*", "~"] {
            let script = format!("printf %s {}", shell_word(word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), word);
        }
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(some_of(1..=5, 2), "1, 2 and 3 more");
        assert_eq!(some_of(1..=2, 2), "1, 2");
    }
}
