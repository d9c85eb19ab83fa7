//! YAML or JSON, within limits that every dump of kubectl's keeps to.

use anyhow::anyhow;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, NonFiniteFloatPolicy, UserMessageFormatter,
    budget::BudgetBreach, granit_parser::ErrorKind,
};

use super::dump::Dump;

/// As in `serde_json`.
const MAX_DEPTH: usize = 128;
/// How much more text than the file's own its aliases may stand for.
const ALIASED_BYTES: usize = 16 << 20;

pub fn parse(text: &str) -> anyhow::Result<Dump> {
    let as_json = match from_json(text) {
        Ok(dump) => return Ok(dump),
        Err(error) => error,
    };
    from_yaml(text).map_err(|as_yaml| {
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

fn from_yaml(text: &str) -> Result<Dump, Error> {
    let options = serde_saphyr::options! {
        // A snippet might quote a Secret.
        with_snippet: false,
        emit_comments: false,
        strict_booleans: true,
        // kubectl does not quote a commit's hash such as 12e4567.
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
    serde_saphyr::from_str_multiple_with_options::<Dump, Dump>(text, options)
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
