//! Parsing a dump as YAML or JSON, with limits on depth and aliases that kubectl's output never
//! hits.

use anyhow::anyhow;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, NonFiniteFloatPolicy, UserMessageFormatter,
    budget::BudgetBreach, granit_parser::ErrorKind,
};

use super::dump::Dump;

/// The deepest nesting of YAML that is read. `serde_json` has the same limit.
const MAX_DEPTH: usize = 128;
/// How many bytes YAML aliases may expand to, beyond the file's own size.
const ALIASED_BYTES: usize = 16 << 20;

pub fn parse(text: &str) -> anyhow::Result<Dump> {
    let as_json = match from_json(text) {
        Ok(dump) => return Ok(dump),
        Err(error) => error,
    };
    from_yaml::<Dump, Dump>(text).map_err(|as_yaml| {
        // An error inside a field comes back from the transcoder as mere text. A second pass that
        // keeps nothing gives the parser's own error, with its type and its place.
        let as_yaml = from_yaml::<IgnoredAny, Vec<_>>(text).err().unwrap_or(as_yaml);
        if let Some(limit) = limit_in(&as_yaml) {
            return limit;
        }
        // The parser that got further is the one that the file was meant for.
        let place = as_yaml.location().map_or((0, 0), |at| (at.line(), at.column()));
        let cause = if (as_json.line() as u64, as_json.column() as u64) > place {
            as_json.to_string()
        } else {
            as_yaml.render_with_formatter(&UserMessageFormatter)
        };
        anyhow!("it is neither YAML nor JSON: {cause}")
    })
}

fn from_json(text: &str) -> serde_json::Result<Dump> {
    let mut dump = Dump::default();
    for document in serde_json::Deserializer::from_str(text).into_iter::<Dump>() {
        dump.extend([document?]);
    }
    Ok(dump)
}

fn from_yaml<Document: DeserializeOwned, All: Default + Extend<Document>>(
    text: &str,
) -> Result<All, Error> {
    let options = serde_saphyr::options! {
        // A snippet might quote a Secret.
        with_snippet: false,
        emit_comments: false,
        strict_booleans: true,
        // kubectl leaves a commit hash such as 12e4567 unquoted, and it would parse as infinity.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // The file's size bounds all but what aliases expand to, and those keep their own limits.
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: text.len() + ALIASED_BYTES,
        },
    };
    serde_saphyr::from_str_multiple_with_options::<Document, All>(text, options)
}

fn limit_in(error: &Error) -> Option<anyhow::Error> {
    let too_deep = || {
        anyhow!(
            "it is nested over {MAX_DEPTH} levels deep, as neither YAML nor JSON from kubectl is"
        )
    };
    match error {
        Error::AliasError { error, .. } => limit_in(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Some(too_deep()),
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => {
                matches!(error.kind(), ErrorKind::RecursionLimitExceeded).then(too_deep)
            }
            _ => None,
        },
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => Some(anyhow!(
            "its YAML anchors and aliases stand for too much; save it with kubectl, which writes none"
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::parse;

    fn first_object(text: &str) -> anyhow::Result<Json> {
        parse(text)?.into_objects()?[0].parse()
    }

    #[test]
    fn an_object_keeps_only_what_check_reads() {
        let yaml = "data: {9000: on}\nother: 1\nkind: ConfigMap\n\
            metadata: {name: app, uid: '', deletionTimestamp: '', managedFields: [{}]}";
        let expected = json!({
            "metadata": {"name": "app", "namespace": "default", "resourceVersion": "saved"},
            "data": {"9000": "on"},
        });
        assert_eq!(first_object(yaml).unwrap(), expected);
        // As a number, this commit's hash is too large for JSON.
        assert!(
            first_object(&yaml.replace("on}", "12e4567}")).unwrap()["data"]["9000"].is_string()
        );
    }

    #[test]
    fn a_fault_inside_a_field_is_named() {
        let pod = |spec: &str| format!("kind: Pod\nmetadata: {{name: p}}\nspec: {spec}\n");
        let doubled = (0..40).map(|n| format!("\n  - &a{} [*a{n}, *a{n}]", n + 1));
        let large = format!(r#""{}""#, "x".repeat(8 << 20));
        for (text, cause) in [
            (pod(&format!("{}{}", "[".repeat(200), "]".repeat(200))), "nested over 128 levels"),
            (pod(&doubled.fold("\n  - &a0 x".to_owned(), |all, next| all + &next)), "aliases"),
            (pod("\n  a: 1\n  b: [2\n  c: 3"), "line 6"),
            (
                format!(r#"{{"kind": "Pod", "metadata": {{"name": "p"}}, "spec": {large}}}"#),
                "Pod default/p is too large: it is over the limit of 8 MiB",
            ),
            (format!(r#"{{"kind": "Pod", "metadata": {large}}}"#), "metadata is too large"),
        ] {
            // The command reads on the main thread, whose stack is four times a test's.
            let reader = std::thread::Builder::new().stack_size(8 << 20);
            let error = reader.spawn(move || format!("{:#}", first_object(&text).unwrap_err()));
            let error = error.unwrap().join().unwrap();
            assert!(error.contains(cause), "`{cause}` is not in: {error}");
        }
    }
}
