//! Which of the pod's annotations are this monitor's to write. No I/O.
//!
//! Each monitor reports in an annotation of its own. The one whose key sorts first also writes the
//! shared pair, `connection-string` and `file-problem`, so two monitors never overwrite each other.

use std::path::{Path, PathBuf};

use kube::api::ObjectMeta;
use sha2::{Digest, Sha256};

use crate::{
    api::annotation,
    kubernetes::reports::{FileAnnotation, file_annotations, shared_report},
    model::PodReport,
};

/// A monitor that is confined to the shared pair writes one report this often, and then concludes
/// that another monitor wants the pair too.
const MAX_WRITES_OF_ONE_REPORT: u8 = 4;

/// Keys and their new values. `None` removes an annotation.
pub type AnnotationPatch = Vec<(String, Option<String>)>;

pub struct Annotations {
    key: String,
    file: PathBuf,
    seed: Option<PathBuf>,
    /// The first key among the files' annotations, when the pod was last seen.
    first_key: Option<String>,
    /// The last report that could be written only to the shared pair, and how often it has been.
    /// An admission policy may allow that pair and no other annotation.
    confined: Option<(PodReport, u8)>,
}

impl Annotations {
    /// The paths must be absolute. `mounts` is the text of `/proc/self/mountinfo`.
    pub fn new(file: PathBuf, seed: Option<PathBuf>, mounts: &str) -> Self {
        // Two containers may have different volumes at one path.
        let paths = || seed.iter().chain([&file]);
        let volumes: Vec<_> = paths().flat_map(|path| volumes_above(path, mounts)).collect();
        let paths: Vec<_> = paths().map(|path| path.to_string_lossy()).collect();
        let digest = Sha256::digest(format!("{}\n{}", paths.join("\n"), volumes.join("\n")));
        let id = digest.iter().take(8).fold(0, |id, &byte| id << 8 | u64::from(byte));
        let key = format!("{}{id:016x}", annotation::FILE_REPORT_PREFIX);
        Self { key, file, seed, first_key: None, confined: None }
    }

    /// The report that the pod carries for this file, if all this monitor's annotations agree on one.
    pub fn read(&mut self, pod: &ObjectMeta) -> Option<PodReport> {
        self.first_key = file_annotations(pod).next().map(|(key, _)| key.to_owned());
        if self.first_key.is_some() {
            self.confined = None;
        } else if self.confined.is_some() {
            return shared_report(pod);
        }
        let (_, own) = file_annotations(pod).find(|(key, _)| *key == self.key)?;
        let writes_shared = self.first_key.as_ref() == Some(&self.key);
        Some(own.report).filter(|own| !writes_shared || shared_report(pod).as_ref() == Some(own))
    }

    pub fn patch(&self, report: &PodReport) -> AnnotationPatch {
        let (file, seed) = (self.file.clone(), self.seed.clone());
        let value = serde_json::to_string(&FileAnnotation { file, seed, report: report.clone() });
        let mut patch = vec![(self.key.clone(), value.ok())];
        if self.first_key.as_ref().is_none_or(|first| *first >= self.key) {
            patch.extend(shared_pair(report));
        }
        patch
    }

    /// What to try when `patch` has failed, unless the pod shows that no policy is in its way.
    pub fn fallback(&self, report: &PodReport) -> Option<AnnotationPatch> {
        self.first_key.is_none().then(|| shared_pair(report))
    }

    pub fn note_fallback(&mut self, report: &PodReport) {
        let earlier = self.confined.take().filter(|(last, _)| last == report);
        self.confined = Some((report.clone(), earlier.map_or(1, |(_, writes)| writes + 1)));
    }

    pub fn has_given_up_on(&self, report: &PodReport) -> bool {
        matches!(&self.confined, Some((last, MAX_WRITES_OF_ONE_REPORT..)) if last == report)
    }
}

fn shared_pair(report: &PodReport) -> AnnotationPatch {
    let (string, problem) = match report {
        PodReport::Holds(string) => (Some(string.to_string()), None),
        PodReport::Problem(problem) => (None, Some(problem.to_string())),
    };
    vec![(annotation::CONNECTION_STRING.into(), string), (annotation::FILE_PROBLEM.into(), problem)]
}

/// The names of the pod's volumes that are mounted at or above `path`. The kubelet keeps each in
/// `…/volumes/kubernetes.io~KIND/NAME`, which a line's fourth field shows. The fifth is where.
fn volumes_above<'a>(path: &Path, mounts: &'a str) -> impl Iterator<Item = &'a str> {
    mounts.lines().filter_map(move |line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        let name = root.split_once("/volumes/kubernetes.io~")?.1.split('/').nth(1)?;
        path.starts_with(mount_point).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_follows_the_path_and_the_volume_and_survives_a_restart() {
        let key = |path: &str, mount_id: u32, volume: &str| {
            let root = format!("/var/lib/kubelet/pods/1/volumes/kubernetes.io~configmap/{volume}");
            let mounts = format!("1 0 0:9 / / rw\n{mount_id} 1 8:{mount_id} {root} /fdb ro\n");
            Annotations::new(path.into(), None, &mounts).key
        };
        assert_eq!(key("/fdb/file", 2, "orders"), key("/fdb/file", 3, "orders"));
        assert_ne!(key("/fdb/file", 2, "orders"), key("/fdb/file", 2, "users"));
        assert_ne!(key("/fdb/file", 2, "orders"), key("/fdb/other", 2, "orders"));
        assert_eq!(key("/data/file", 2, "orders"), key("/data/file", 2, "users"));
    }
}
