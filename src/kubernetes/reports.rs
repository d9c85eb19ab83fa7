//! The annotations in which monitors report a pod's files.

use std::path::{Path, PathBuf};

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::wire::bounded;
use crate::{
    api::{annotation, annotation_of},
    model::{FileReport, PodReport, Use},
    support::clock::Tick,
};

/// Each file has a monitor container of its own, so no real pod comes near this.
const MAX_FILES: usize = 32;

/// The value, as JSON, of an annotation that begins with [`annotation::FILE_REPORT_PREFIX`].
#[derive(Serialize, Deserialize)]
pub struct FileAnnotation {
    pub file: PathBuf,
    /// The mounted file that the monitor copies into `file` (its `--seed`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<PathBuf>,
    #[serde(flatten)]
    pub report: PodReport,
}

/// Each file's annotation with its key, in order of key. One that does not parse is no monitor's,
/// and is skipped.
pub fn file_annotations(pod: &ObjectMeta) -> impl Iterator<Item = (&str, FileAnnotation)> {
    let all = pod.annotations.iter().flatten();
    all.filter(|(key, _)| key.starts_with(annotation::FILE_REPORT_PREFIX))
        .filter_map(|(key, value)| Some((key.as_str(), serde_json::from_str(value).ok()?)))
        .take(MAX_FILES)
}

/// The report in the pair of annotations that all of a pod's monitors share. It names no file.
pub fn shared_report(pod: &ObjectMeta) -> Option<PodReport> {
    let text = |key| annotation_of(pod, key).map(bounded);
    let problem = text(annotation::FILE_PROBLEM).map(PodReport::Problem);
    problem.or_else(|| text(annotation::CONNECTION_STRING).map(PodReport::Holds))
}

/// Every file's report. `source_of` tells which ConfigMap or Secret is mounted at a path.
/// `first_seen` is left for the pod cache to fill in, since only that knows the earlier reports.
pub fn reports_on(pod: &ObjectMeta, source_of: impl Fn(&Path) -> Option<Use>) -> Box<[FileReport]> {
    let new = |content, source| FileReport { content, source, first_seen: Tick::ZERO };
    let of_file = |(_, FileAnnotation { file, seed, report })| {
        let content = match report {
            PodReport::Holds(text) => PodReport::Holds(bounded(&text)),
            PodReport::Problem(text) => PodReport::Problem(bounded(&text)),
        };
        new(content, source_of(&seed.unwrap_or(file)))
    };
    let mut reports: Vec<_> = file_annotations(pod).map(of_file).collect();
    // An admission policy may let a monitor write the shared annotations and no others. So a shared
    // report that matches no file's own counts as one more file.
    let shared = shared_report(pod).filter(|it| reports.iter().all(|file| file.content != *it));
    reports.extend(shared.map(|content| new(content, None)));
    reports.into()
}
