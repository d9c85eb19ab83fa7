//! The single words of a scenario file: durations, generations and what a copy holds.

use std::{fmt, time::Duration};

use chrono::TimeDelta;
use serde::Deserialize;

use crate::support::text::printable;

pub const LONGEST: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let period = humantime::parse_duration(&text).ok().filter(|period| *period <= LONGEST);
        period.map(Self).ok_or_else(|| {
            format!(
                "`{}` is not a duration of at most 30d, such as 1500ms or 2m",
                printable(&text, 40)
            )
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}

/// A duration with a sign.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Shift {
    pub is_back: bool,
    pub period: Period,
}

impl Shift {
    pub fn delta(self) -> TimeDelta {
        let delta = TimeDelta::from_std(self.period.0).unwrap_or_default();
        if self.is_back { -delta } else { delta }
    }
}

impl TryFrom<String> for Shift {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let period = text.strip_prefix(['-', '+']).unwrap_or(&text).to_owned().try_into()?;
        Ok(Self { is_back: text.starts_with('-'), period })
    }
}

/// Generations are numbered from G0, in the order that they come about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct GenerationName(pub usize);

impl TryFrom<String> for GenerationName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.strip_prefix('G').and_then(|digits| digits.parse().ok());
        number
            .map(Self)
            .ok_or_else(|| format!("`{}` is not a generation, such as G0", printable(&text, 40)))
    }
}

impl fmt::Display for GenerationName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "G{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Content {
    Generation(GenerationName),
    /// That generation's string after a comment line, so the same value in other bytes.
    Commented(GenerationName),
    /// That generation's string among the settings of an application's file.
    Embedded(GenerationName),
    /// That generation's string with a stray semicolon after it, so that a client could not read
    /// it.
    Mangled(GenerationName),
    /// Another database's string, with our description or on our port.
    Namesake,
    /// The URL of etcd's Service.
    FrontDoor,
    /// The object does not exist.
    Missing,
    Empty,
    Garbage,
    /// The string of an unrelated database.
    Foreign,
    /// Another service's URL, or in a whole ConfigMap its settings.
    Unrelated,
    /// A configuration file of several lines.
    File,
}

impl Content {
    pub fn generation(self) -> Option<GenerationName> {
        match self {
            Self::Generation(name)
            | Self::Commented(name)
            | Self::Embedded(name)
            | Self::Mangled(name) => Some(name),
            _ => None,
        }
    }
}

impl TryFrom<String> for Content {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let content = match text.as_str() {
            "missing" => Ok(Self::Missing),
            "empty" => Ok(Self::Empty),
            "garbage" => Ok(Self::Garbage),
            "foreign" => Ok(Self::Foreign),
            "unrelated" => Ok(Self::Unrelated),
            "namesake" => Ok(Self::Namesake),
            "frontDoor" => Ok(Self::FrontDoor),
            "file" => Ok(Self::File),
            _ => match text.split_once(' ') {
                Some(("commented", name)) => name.to_owned().try_into().map(Self::Commented),
                Some(("embedded", name)) => name.to_owned().try_into().map(Self::Embedded),
                Some(("mangled", name)) => name.to_owned().try_into().map(Self::Mangled),
                _ => text.clone().try_into().map(Self::Generation),
            },
        };
        content.map_err(|error| {
            format!(
                "{error}, nor `commented G0`, `embedded G0`, `mangled G0`, missing, empty, garbage, foreign, namesake, frontDoor, unrelated or file"
            )
        })
    }
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generation(name) => name.fmt(formatter),
            Self::Commented(name) => write!(formatter, "{name} with a comment"),
            Self::Embedded(name) => write!(formatter, "{name} among other settings"),
            Self::Mangled(name) => write!(formatter, "{name} with a stray semicolon"),
            Self::Namesake => formatter.write_str("a namesake's string"),
            Self::FrontDoor => formatter.write_str("the Service's URL"),
            Self::Missing => formatter.write_str("no object"),
            Self::Empty => formatter.write_str("an empty value"),
            Self::Garbage => formatter.write_str("garbage"),
            Self::Foreign => formatter.write_str("an unrelated database's string"),
            Self::Unrelated => formatter.write_str("another service's setting"),
            Self::File => formatter.write_str("a configuration file"),
        }
    }
}
