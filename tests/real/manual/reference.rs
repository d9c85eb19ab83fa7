//! `docs/reference.md` ends in a section for each field, made from the CRD.

use std::{fmt::Write, fs, path::Path};

use serde_json::Value as Json;

use super::page::is_rewriting;
use crate::{
    lab::{Lab, REPOSITORY},
    runner::Test,
};

const MARK: &str = "<!-- scripts/manual writes the rest from the CRD. -->\n";

pub fn tests() -> Vec<Test> {
    tests![it_has_every_field_of_the_crd]
}

/// The fields of an object, or of each item of a list, and whether each is required.
fn fields(schema: &Json) -> impl Iterator<Item = (&String, &Json, bool)> {
    let object = if schema["type"] == "array" { &schema["items"] } else { schema };
    let is_required = |name: &String| {
        object["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name))
    };
    object["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(move |(name, it)| (name, it, is_required(name)))
}

/// Its description, and for a field of the spec its values and its default.
fn describe(schema: &Json, is_required: bool, is_in_spec: bool) -> String {
    let description = schema["description"].as_str().unwrap_or_default();
    let mut text = description.replace('\n', " ").replace(" <", " \\<");
    let values = schema["enum"].as_array().into_iter().flatten().filter_map(Json::as_str);
    let values: Vec<_> = values.map(|value| format!("`{value}`")).collect();
    if !values.is_empty() && values[0] != "`True`" {
        write!(text, " One of {}.", values.join(", ")).unwrap();
    }
    match (&schema["default"], schema["type"].as_str()) {
        _ if !is_in_spec => {}
        _ if is_required => text += " Required.",
        (Json::String(default), _) => write!(text, " Default: `{default}`.").unwrap(),
        (_, Some("boolean")) => text += " Default: `false`.",
        (_, Some("array")) => {
            write!(text, " Default: none. At most {}.", schema["maxItems"]).unwrap();
        }
        _ if description.contains("default") => {}
        _ => text += " Default: not set.",
    }
    text
}

#[derive(Default)]
struct Writer<'a> {
    text: String,
    /// Each set of fields that has been written out, and where.
    written: Vec<(Vec<&'a Json>, String)>,
}

impl<'a> Writer<'a> {
    fn section(&mut self, path: &str, schema: &'a Json, is_required: bool) {
        let is_in_spec = path.starts_with("spec");
        let rows = self.rows(path, "", schema, is_in_spec);
        let description = describe(schema, is_required, is_in_spec);
        write!(self.text, "\n### {path}\n\n{description}\n").unwrap();
        if !rows.is_empty() {
            write!(self.text, "\n| Field | Meaning |\n|---|---|\n{rows}").unwrap();
        }
    }

    fn rows(&mut self, section: &str, prefix: &str, schema: &'a Json, is_in_spec: bool) -> String {
        let mut rows = String::new();
        self.written.push((fields(schema).map(|it| it.1).collect(), format!("{section}.{prefix}")));
        for (name, field, is_required) in fields(schema) {
            let (path, own): (_, Vec<_>) =
                (format!("{prefix}{name}"), fields(field).map(|it| it.1).collect());
            let earlier = self.written.iter().find(|it| !own.is_empty() && it.0 == own);
            let (remark, more) = match earlier {
                Some((_, at)) => (
                    format!(" Its fields are those of `{}`.", at.trim_end_matches('.')),
                    String::new(),
                ),
                None => (String::new(), self.rows(section, &format!("{path}."), field, is_in_spec)),
            };
            write!(
                rows,
                "| `{path}` | {}{remark} |\n{more}",
                describe(field, is_required, is_in_spec)
            )
            .unwrap();
        }
        rows
    }
}

fn it_has_every_field_of_the_crd(_: &Lab) {
    let read = |name| fs::read_to_string(Path::new(REPOSITORY).join(name)).unwrap();
    let crd: Json = serde_saphyr::from_str(&read("crds/connectionsyncs.yaml")).unwrap();
    let (schema, mut writer) =
        (&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], Writer::default());
    for part in ["spec", "status"] {
        write!(writer.text, "\n## The {part}\n").unwrap();
        for (name, field, is_required) in fields(&schema["properties"][part]) {
            writer.section(&format!("{part}.{name}"), field, is_required);
        }
    }
    let page = read("docs/reference.md");
    let current = [page.split_once(MARK).unwrap().0, MARK, &writer.text].concat();
    if is_rewriting() {
        fs::write(Path::new(REPOSITORY).join("docs/reference.md"), &current).unwrap();
    }
    assert!(read("docs/reference.md") == current, "run scripts/manual");
}
