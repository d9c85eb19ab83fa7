//! When to write the status: at once if it has changed, and at most once a minute if only its
//! timestamps have.

use std::time::Duration;

use crate::api::ConnectionSyncStatus;

/// How far a verdict's expiry must move before that alone is worth a write.
const HEARTBEAT: Duration = Duration::from_mins(1);

/// Whether `after` says anything new, or extends the verdict by enough to be worth a write.
///
/// `rest` is the time since this process's last status write ended. If that write was slow, the
/// expiry can move by a minute while `rest` is still shorter, and the next write waits. A move of
/// over two minutes means that the clock has jumped, and is written at once.
pub fn is_worth_writing(
    before: Option<&ConnectionSyncStatus>,
    after: &mut ConnectionSyncStatus,
    rest: Option<Duration>,
) -> bool {
    let Some(before) = before else { return true };
    let fresh = (after.verified_at, after.valid_until);
    (after.verified_at, after.valid_until) = (before.verified_at, before.valid_until);
    let differs = after != before;
    (after.verified_at, after.valid_until) = fresh;

    let least = if rest.is_none_or(|rest| rest >= HEARTBEAT) { HEARTBEAT } else { HEARTBEAT * 2 };
    let moved = before.valid_until.zip(after.valid_until).map(|(old, new)| (new - old).abs());
    differs || moved.is_some_and(|moved| moved.to_std().is_ok_and(|moved| moved > least))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock::Timestamp;

    fn valid_until(seconds: i64) -> ConnectionSyncStatus {
        let valid_until = Timestamp::from_timestamp(seconds, 0);
        ConnectionSyncStatus { valid_until, ..ConnectionSyncStatus::default() }
    }

    fn beats(moved: i64, rest: Option<u64>) -> bool {
        let rest = rest.map(Duration::from_secs);
        is_worth_writing(Some(&valid_until(0)), &mut valid_until(moved), rest)
    }

    #[test]
    fn a_late_write_is_not_followed_within_a_minute() {
        assert!(!beats(63, Some(59)));
        assert!(beats(63, Some(60)));
    }

    #[test]
    fn a_restart_keeps_the_beat() {
        assert_eq!([60, 61].map(|moved| beats(moved, None)), [false, true]);
    }

    #[test]
    fn news_and_a_jump_of_the_clock_do_not_wait() {
        let mut news = ConnectionSyncStatus { identity: Some("new".into()), ..valid_until(1) };
        assert!(is_worth_writing(Some(&valid_until(0)), &mut news, Some(Duration::ZERO)));
        assert!(beats(600, Some(10)) && beats(-600, Some(10)));
    }
}
