//! `status.incidents`: the times at which a hall could not do its work.

use chrono::TimeDelta;

use crate::{
    api::{ConnectionSyncStatus, Incident, Reason},
    support::{clock::Timestamp, text::printable},
};

const MAX_INCIDENTS: usize = 16;
/// A contested copy is right for a moment after each try. That does not end the contest.
const LULL_IN_A_CONTEST: TimeDelta = TimeDelta::minutes(2);

/// The cause of an outage takes a while to diagnose. One that changes later is a new incident.
const TIME_TO_DIAGNOSE: TimeDelta = TimeDelta::seconds(30);

/// Brings the incidents of `before` up to date. `problem` goes with `reason`.
pub fn record(
    before: &ConnectionSyncStatus,
    reason: Reason,
    problem: &str,
    now: Timestamp,
) -> Vec<Incident> {
    let mut all = before.incidents.clone();
    let end_the_last =
        |all: &mut [Incident], at| all.first_mut().map(|it| *it.until.get_or_insert(at));
    if let Some(since) = before.valid_until.filter(|until| *until < now) {
        end_the_last(&mut all, since);
        let (reason, problem) = ("Expired".to_owned(), "No controller reported".to_owned());
        all.insert(0, Incident { reason, since, until: Some(now), problem });
    }
    // Drift is routine, and the history of each generation tells of it.
    if matches!(reason, Reason::InSync | Reason::Drifted | Reason::PodsLagging) {
        end_the_last(&mut all, now);
    } else {
        let (is_a_contest, is_an_outage) =
            (reason == Reason::Contested, reason == Reason::Unverified);
        let is_a_lull = |until| is_a_contest && now - until < LULL_IN_A_CONTEST;
        let problem = printable(problem, 300);
        let has_a_new_cause = |it: &Incident| {
            is_an_outage && it.problem != problem && now - it.since > TIME_TO_DIAGNOSE
        };
        let reason = reason.to_string();
        if let Some(last) = all.first_mut().filter(|it| {
            it.reason == reason && it.until.is_none_or(is_a_lull) && !has_a_new_cause(it)
        }) {
            (last.until, last.problem) = (None, problem);
        } else {
            end_the_last(&mut all, now);
            all.insert(0, Incident { reason, since: now, until: None, problem });
        }
    }
    all.truncate(MAX_INCIDENTS);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_keeps_each_cause_but_a_first_guess() {
        let mut status = ConnectionSyncStatus::default();
        for (second, cause) in
            [(0, "refused"), (10, "TLS fails"), (50, "TLS fails"), (90, "no quorum")]
        {
            status.incidents = record(
                &status,
                Reason::Unverified,
                cause,
                Timestamp::from_timestamp(second, 0).unwrap(),
            );
        }
        assert_eq!(
            status.incidents.iter().map(|it| &it.problem).collect::<Vec<_>>(),
            ["no quorum", "TLS fails"]
        );
    }

    #[test]
    fn a_contest_is_one_incident_and_each_outage_and_silence_is_its_own() {
        use Reason::{Contested, Drifted, InSync, Unverified};
        let at = |second| Timestamp::from_timestamp(second, 0).unwrap();
        let mut status = ConnectionSyncStatus::default();
        for (second, reason) in [
            (0, Contested),
            (15, InSync),
            (16, Contested),
            (60, InSync),
            (70, Drifted),
            (80, Unverified),
            (90, InSync),
            (95, Unverified),
            (900, Unverified),
        ] {
            status.incidents = record(&status, reason, "", at(second));
            status.valid_until = Some(at(second + 180));
        }
        let told = |it: &Incident| {
            (it.reason.clone(), it.since.timestamp(), it.until.map(|it| it.timestamp()))
        };
        let expected = [
            ("Contested", 0, Some(60)),
            ("Unverified", 80, Some(90)),
            ("Unverified", 95, Some(275)),
            ("Expired", 275, Some(900)),
            ("Unverified", 900, None),
        ];
        let told: Vec<_> = status.incidents.iter().rev().map(told).collect();
        assert_eq!(told, expected.map(|(reason, since, until)| (reason.to_owned(), since, until)));
    }
}
