//! `hallsync parse` and `hallsync diff`.

use std::{
    fmt::Write,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::{Value as Json, json};

use crate::{
    monitor::read_limited,
    support::console::{Exit, Output, complain, print, print_json},
    value::{Format, ParseError, Parsed, Remark},
};

#[derive(clap::Args)]
pub struct ParseOptions {
    /// The file, or - for standard input. At most 60,000 bytes
    file: PathBuf,
    #[command(flatten)]
    common: SharedFlags,
}

#[derive(clap::Args)]
pub struct DiffOptions {
    /// The first file, or - for standard input
    a: PathBuf,
    /// The second file, or - for standard input
    b: PathBuf,
    #[command(flatten)]
    common: SharedFlags,
}

#[derive(clap::Args)]
struct SharedFlags {
    /// How to read the input [default: by its look]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// How to print the result
    #[arg(short, long, default_value = "text")]
    output: Output,
}

struct Input {
    name: String,
    format: Format,
    parsed: Result<Parsed, ParseError>,
}

impl Input {
    fn read(path: &Path, format: Option<Format>) -> anyhow::Result<Self> {
        let (name, text) = if path == Path::new("-") {
            ("standard input".to_owned(), read_limited(io::stdin()))
        } else {
            (path.display().to_string(), File::open(path).and_then(read_limited))
        };
        let text = text.with_context(|| format!("cannot read {name}"))?;
        let format = format.unwrap_or_else(|| Format::detect(&text));
        let parsed = format.parse(&text);
        match &parsed {
            Ok(parsed) => parsed
                .warnings
                .iter()
                .for_each(|warning| complain(&format!("warning: {name}: {}", warning.quoting()))),
            Err(error) => complain(&format!("error: {name}: {}", error.quoting())),
        }
        Ok(Self { name, format, parsed })
    }

    fn json(&self) -> Json {
        match &self.parsed {
            Ok(Parsed { value, canonical, warnings }) => json!({
                "valid": true,
                "format": self.format,
                "canonical": canonical,
                "description": value.description,
                "generationID": value.generation,
                "members": value.members,
                "warnings": warnings.iter().map(Remark::quoting).collect::<Vec<_>>(),
            }),
            Err(ParseError { line, column, cause }) => json!({
                "valid": false,
                "format": self.format,
                "error": {"line": line, "column": column, "cause": cause.quoting()},
            }),
        }
    }
}

fn fine_if(is_fine: bool) -> Exit {
    if is_fine { Exit::Fine } else { Exit::Wrong }
}

pub fn parse(options: &ParseOptions) -> anyhow::Result<Exit> {
    let input = Input::read(&options.file, options.common.format)?;
    match (options.common.output, &input.parsed) {
        (Output::Json, _) => print_json(&input.json())?,
        (Output::Text, Ok(parsed)) => print(&format!("{}\n", parsed.canonical))?,
        (Output::Text, Err(_)) => {}
    }
    Ok(fine_if(input.parsed.is_ok()))
}

pub fn diff(options: &DiffOptions) -> anyhow::Result<Exit> {
    ensure!(
        options.a != Path::new("-") || options.b != options.a,
        "only one of the two can be standard input"
    );
    let (a, b) = (
        Input::read(&options.a, options.common.format)?,
        Input::read(&options.b, options.common.format)?,
    );
    let values =
        a.parsed.as_ref().ok().zip(b.parsed.as_ref().ok()).map(|(a, b)| (&a.value, &b.value));
    let is_equal = values.is_some_and(|(a, b)| a == b);
    let only_in_a: Vec<_> = values.iter().flat_map(|(a, b)| b.lacking(a)).collect();
    let only_in_b: Vec<_> = values.iter().flat_map(|(a, b)| a.lacking(b)).collect();
    match (options.common.output, values) {
        (Output::Json, _) => {
            print_json(
                &json!({"equal": is_equal, "a": a.json(), "b": b.json(), "onlyInA": only_in_a, "onlyInB": only_in_b}),
            )?;
        }
        (Output::Text, None) => {}
        (Output::Text, Some(_)) if is_equal => print("equal\n")?,
        (Output::Text, Some((old, new))) => {
            let [first, second] =
                [&a, &b].map(|input| crate::support::text::printable(&input.name, 300));
            let mut text = format!("--- {first}\n+++ {second}\n");
            for (what, old, new) in [
                ("description", &old.description, &new.description),
                ("generation ID", &old.generation, &new.generation),
            ] {
                match (old, new) {
                    (Some(same), _) if old == new => writeln!(text, "  {what} {same}")?,
                    _ => {
                        old.iter().try_for_each(|old| writeln!(text, "- {what} {old}"))?;
                        new.iter().try_for_each(|new| writeln!(text, "+ {what} {new}"))?;
                    }
                }
            }
            only_in_a.iter().try_for_each(|member| writeln!(text, "- {member}"))?;
            only_in_b.iter().try_for_each(|member| writeln!(text, "+ {member}"))?;
            print(&text)?;
        }
    }
    Ok(fine_if(is_equal))
}
