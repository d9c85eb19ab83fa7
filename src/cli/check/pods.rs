//! What the monitors in a hall's database pods report. One look cannot tell how long a pod has been
//! behind, so there is no grace period.

use super::{audit::Audited, judged::Reference};
use crate::{
    api::{Delivery, PodStatus, PodsStatus, TargetState},
    model::{Pod, PodReport},
    support::text::printable,
    value::{Basis, Format},
};

const MAX_NAMED: usize = 10;

/// `None` for a hall that no operator runs.
pub fn tally(hall: &Audited) -> Option<PodsStatus> {
    hall.found_hall.cluster.as_ref()?;
    // A database pod's file holds this database's string, however old.
    let reference =
        Reference { evidence: &hall.evidence, answer: hall.answer(), basis: Basis::Kept };
    let mut status = PodsStatus::default();
    for pod in hall.found_hall.pods.iter().flatten() {
        let name = format!("{}/{}", pod.namespace, pod.name);
        let row = |generation_id, message| PodStatus {
            name: name.clone(),
            generation_id,
            since: None,
            message,
        };
        let frozen = why_it_never_refreshes(hall, pod);
        status.total += 1;
        status.never_refresh.extend(frozen.clone().map(|why| row(None, why)));
        let stale = match own_report(hall, pod) {
            None => {
                status.not_monitored += 1;
                continue;
            }
            Some(_) if reference.answer.is_none() => continue,
            Some(PodReport::Problem(problem)) => {
                row(None, format!("its monitor reports: {}", printable(problem, 200)))
            }
            Some(PodReport::Holds(text)) => {
                let judged = reference.judge_text(Format::ClusterFile, text).row;
                if judged.state == TargetState::InSync {
                    status.in_sync += 1;
                    continue;
                }
                let otherwise = "its file has not followed the database; check that it and its \
                                 directory are writable";
                row(judged.generation_id, judged.message.or(frozen).unwrap_or(otherwise.into()))
            }
        };
        status.stale += 1;
        status.stale_pods.push(stale);
    }
    status.stale_pods.truncate(MAX_NAMED);
    status.never_refresh.truncate(MAX_NAMED);
    Some(status)
}

/// The pod's report on this database's file, or else its first. A pod may report several files.
fn own_report<'a>(hall: &Audited, pod: &'a Pod) -> Option<&'a PodReport> {
    let is_ours = |report: &&PodReport| {
        let PodReport::Holds(text) = report else { return false };
        Format::ClusterFile.parse(text).is_ok_and(|it| hall.evidence.has_description_of(&it.value))
    };
    let reports = || pod.reports.iter().map(|report| &report.content);
    reports().find(is_ours).or_else(|| reports().next())
}

fn why_it_never_refreshes(hall: &Audited, pod: &Pod) -> Option<String> {
    let places = hall.copies.iter().map(|copy| &copy.place);
    let (how, place) =
        places.flat_map(|at| pod.deliveries_of(at).map(move |how| (how, at))).max()?;
    let how = match how {
        Delivery::InitContainer | Delivery::Volume => return None,
        Delivery::Environment => "as an environment variable",
        Delivery::SubPath => "by subPath",
    };
    let copy = place.label(hall.found_hall.namespace());
    Some(format!(
        "it takes {copy} {how}, which never refreshes; restart it, and mount the whole volume"
    ))
}
