//! FoundationDB's cluster file. This accepts exactly what its client accepts, and says why not.

use std::{collections::BTreeSet, ops::Range};

use super::{
    coordinator::Coordinator,
    error::{ParseError, QUOTES, Remark, quoted},
    parsed::{Parsed, Value},
};

pub fn parse(text: &str) -> Result<Parsed, ParseError> {
    let code: String = significant(text).map(|(_, character)| character).collect();
    parse_code(&code).map_err(|fault| {
        let Refusal { offset, cause } = likelier_cause(&code).unwrap_or(fault);
        let index = code[..offset].chars().count();
        let place = significant(text).nth(index).map_or(text.trim_end().len(), |(place, _)| place);
        ParseError::at(text, place, cause)
    })
}

/// The byte range of the connection string, without the comments and white space around it.
pub fn extent(text: &str) -> Range<usize> {
    let start = significant(text).next().map_or(0, |(at, _)| at);
    start..significant(text).last().map_or(0, |(at, last)| at + last.len_utf8())
}

/// The characters that FoundationDB keeps, with their offsets: no comments and no white space.
fn significant(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut in_comment = false;
    text.char_indices().filter(move |&(_, character)| {
        in_comment = character == '#' || (in_comment && !matches!(character, '\n' | '\r'));
        !in_comment && !matches!(character, ' ' | '\t' | '\n' | '\r')
    })
}

/// A parse error. Its offset counts in the text with comments and white space removed.
struct Refusal {
    offset: usize,
    cause: Remark,
}

fn fault(offset: usize, cause: impl Into<Remark>) -> Refusal {
    Refusal { offset, cause: cause.into() }
}

fn parse_code(code: &str) -> Result<Parsed, Refusal> {
    if code.is_empty() {
        return Err(fault(0, "it is empty: there is no connection string"));
    }
    let (key, addresses) = code.split_once('@').ok_or_else(|| {
        fault(code.len(), "there is no `@`; expected description:ID@coordinators")
    })?;
    let (description, id) = key
        .split_once(':')
        .ok_or_else(|| fault(key.len(), "there is no `:` between the description and the ID"))?;
    check_letters(description, 0, "_", "the description takes only letters, digits and `_`")?;
    check_letters(id, description.len() + 1, "", "the ID takes only letters and digits")?;

    let mut coordinators = parse_coordinators(addresses, key.len() + 1)?;
    coordinators.sort_by_key(|coordinator| coordinator.is_name);
    let spellings: Vec<String> = coordinators.iter().map(Coordinator::canonical).collect();
    Ok(Parsed {
        canonical: format!("{key}@{}", spellings.join(",")),
        warnings: coordinators.iter_mut().filter_map(|c| c.warning.take()).collect(),
        value: Value {
            description: Some(description.to_owned()),
            generation: Some(id.to_owned()),
            members: coordinators.into_iter().map(|coordinator| coordinator.address).collect(),
        },
    })
}

fn check_letters(part: &str, start: usize, extra: &str, rule: &str) -> Result<(), Refusal> {
    let is_wrong = |&(_, c): &(usize, char)| !c.is_ascii_alphanumeric() && !extra.contains(c);
    match part.char_indices().find(is_wrong) {
        Some((at, c)) => {
            let quoting = format!("{rule}, not {}", quoted(&c.to_string()));
            Err(fault(start + at, Remark::new(rule, quoting)))
        }
        None => Ok(()),
    }
}

fn parse_coordinators(addresses: &str, start: usize) -> Result<Vec<Coordinator>, Refusal> {
    if addresses.is_empty() {
        return Err(fault(start, "there are no coordinators after the `@`"));
    }
    let mut coordinators = Vec::new();
    let mut seen = BTreeSet::new();
    let mut offset = start;
    for address in addresses.split(',') {
        if address.is_empty() {
            return Err(if offset == start + addresses.len() {
                fault(offset - 1, "there is a trailing comma")
            } else {
                fault(offset, "there is a comma with no coordinator before it")
            });
        }
        let coordinator = Coordinator::parse(address).map_err(|cause| fault(offset, cause))?;
        if !seen.insert(coordinator.address.clone()) {
            let cause = Remark::about("this", address, "is a duplicate coordinator");
            return Err(fault(offset, cause));
        }
        coordinators.push(coordinator);
        offset += address.len() + 1;
    }
    Ok(coordinators)
}

/// Looks for common mistakes, which explain a parse error better than the first rule that they
/// break.
fn likelier_cause(code: &str) -> Option<Refusal> {
    let quotes = code.find(QUOTES).map(|at| fault(at, "the string must not be in quotes"));
    let second = || {
        let (at, _) = code.match_indices('@').nth(1)?;
        Some(fault(at, "there is a second `@`: two connection strings in one file"))
    };
    let semicolon =
        || Some(fault(code.find(';')?, "separate coordinators by commas, not semicolons"));
    quotes.or_else(second).or_else(semicolon)
}
