//! When to run a pass: at once for news, sparingly for noise, and on a timer regardless.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use crate::{
    planted::{Bug, planted},
    support::clock::{Tick, doubled, next_beat},
};

/// Pod events closer together than this are one burst.
const QUIET: Duration = Duration::from_millis(500);
const FIRST_BURST_SPACING: Duration = Duration::from_secs(2);
const LONGEST_BURST_SPACING: Duration = Duration::from_secs(30);
/// A pod's file changes before the database can confirm it, so an unconfirmed report is followed up.
const FIRST_FOLLOW_UP: Duration = Duration::from_millis(500);
const FOLLOW_UPS: u32 = 4;
/// However fast triggers come, passes settle at one per `PASS_COST` after `PASS_CREDIT` is spent.
const PASS_COST: Duration = Duration::from_millis(100);
const PASS_CREDIT: Duration = Duration::from_secs(3);
const MAX_STRINGS: usize = 8;
const BEATS_PER_INTERVAL: u32 = 20;

/// How much a pass does. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Report pods and other halls afresh, without asking the database or writing a copy.
    Recount,
    Triggered,
    /// Also distrust old cache entries.
    Timed,
    /// A person asked: read everything live, and write the status even if nothing changed.
    Requested,
}

pub enum Trigger {
    /// The spec, a copy or the database's answer changed.
    Changed,
    CheckNow,
    /// A pod's file changed, to this string if the pod says.
    PodFile(Option<Rc<str>>),
    /// Another hall verified a new string.
    Hall(Rc<str>),
    /// Something changed that only status shows.
    Cosmetic,
}

/// The triggers since the last look, in bounded space.
#[derive(Default)]
pub struct Triggers {
    effort: Option<Effort>,
    cosmetic: bool,
    unexplained_file: bool,
    from_pods: Vec<Rc<str>>,
    from_halls: Vec<Rc<str>>,
}

impl Triggers {
    pub fn add(&mut self, trigger: Trigger) {
        match trigger {
            Trigger::Changed => self.effort = self.effort.max(Some(Effort::Triggered)),
            Trigger::CheckNow => self.effort = Some(Effort::Requested),
            Trigger::PodFile(Some(text)) if self.from_pods.contains(&text) => {}
            Trigger::PodFile(Some(text)) if self.from_pods.len() < MAX_STRINGS => {
                self.from_pods.push(text);
            }
            Trigger::PodFile(_) => self.unexplained_file = true,
            Trigger::Hall(text) if self.from_halls.len() < MAX_STRINGS => {
                self.from_halls.push(text);
            }
            Trigger::Hall(_) => self.add(Trigger::Changed),
            Trigger::Cosmetic => self.cosmetic = true,
        }
    }
}

#[derive(Default)]
pub struct Pacer {
    timer_at: Tick,
    /// A pass that asks the database.
    due: Option<(Tick, Effort)>,
    recount_at: Option<Tick>,
    burst: Option<Burst>,
    last_file_event: Option<Tick>,
    heard_from_pods: VecDeque<Rc<str>>,
    follow_up: Option<FollowUp>,
    spent_until: Tick,
}

/// Events that wait until they stop coming, or until a growing spacing has passed.
struct Burst {
    owed: Option<Effort>,
    last_event: Tick,
    last_pass: Tick,
    passes: u32,
}

impl Burst {
    fn due(&self) -> Option<(Tick, Effort)> {
        let spacing = doubled(FIRST_BURST_SPACING, self.passes, LONGEST_BURST_SPACING);
        Some(((self.last_event + QUIET).min(self.last_pass + spacing), self.owed?))
    }
}

struct FollowUp {
    /// The answer that the pod's report contradicted.
    doubted: Option<Rc<str>>,
    done: u32,
}

impl Pacer {
    /// `verified` is the database's last answer: a trigger that only repeats it is no news.
    pub fn note(&mut self, triggers: Triggers, verified: Option<&Rc<str>>, now: Tick) {
        if let Some(effort) = triggers.effort {
            self.schedule(now, effort);
        }
        if triggers.from_halls.iter().any(|text| Some(text) != verified) {
            self.schedule(now, Effort::Triggered);
        }
        if triggers.cosmetic || !triggers.from_halls.is_empty() {
            self.defer(Effort::Recount, now);
        }
        if !triggers.unexplained_file && triggers.from_pods.is_empty() {
            return;
        }
        let mut needs_asking = triggers.unexplained_file;
        for text in triggers.from_pods.into_iter().filter(|text| Some(text) != verified) {
            needs_asking = true;
            if !self.heard_from_pods.contains(&text) {
                self.heard_from_pods.push_front(text);
                self.heard_from_pods.truncate(MAX_STRINGS);
                self.follow_up = Some(FollowUp { doubted: verified.cloned(), done: 0 });
                self.schedule(now, Effort::Triggered);
            }
        }
        if self.last_file_event.replace(now).is_none_or(|last| now >= last + QUIET) {
            self.schedule(now, Effort::Triggered);
        }
        self.defer(if needs_asking { Effort::Triggered } else { Effort::Recount }, now);
    }

    fn schedule(&mut self, at: Tick, effort: Effort) {
        self.due = Some(
            self.due.map_or((at, effort), |(earlier, more)| (at.min(earlier), effort.max(more))),
        );
    }

    fn defer(&mut self, effort: Effort, now: Tick) {
        let ongoing = self
            .burst
            .take()
            .filter(|burst| burst.owed.is_some() || now < burst.last_event + QUIET);
        self.burst = Some(match ongoing {
            Some(burst) => Burst { owed: burst.owed.max(Some(effort)), last_event: now, ..burst },
            None => Burst { owed: Some(effort), last_event: now, last_pass: now, passes: 0 },
        });
    }

    fn apart_from_the_timer(&self) -> impl Iterator<Item = (Tick, Effort)> {
        let recount = self.recount_at.map(|at| (at, Effort::Recount));
        let burst = self.burst.as_ref().and_then(Burst::due);
        [self.due, burst, recount].into_iter().flatten()
    }

    fn candidates(&self) -> impl Iterator<Item = (Tick, Effort)> {
        self.apart_from_the_timer().chain([(self.timer_at, Effort::Timed)])
    }

    pub fn is_only_the_timer_due(&self, now: Tick) -> bool {
        self.timer_at <= now && self.apart_from_the_timer().all(|(at, _)| at > now)
    }

    pub fn next_at(&self) -> Tick {
        let wanted = self.candidates().map(|(at, _)| at).min().unwrap_or(self.timer_at);
        wanted.max(self.spent_until.saturating_sub(PASS_CREDIT))
    }

    /// Claims the pass that is due at `now`, with everything else that it will cover.
    pub fn begin(&mut self, now: Tick) -> Effort {
        let due = self.candidates().filter(|(at, _)| *at <= now).map(|(_, effort)| effort).max();
        let effort = due.unwrap_or(Effort::Recount);
        if effort > Effort::Recount {
            self.due = None;
        }
        if let Some(burst) =
            self.burst.as_mut().filter(|burst| burst.owed.is_some_and(|owed| owed <= effort))
        {
            let passes = burst.passes + u32::from(now > burst.last_pass);
            *burst = Burst { owed: None, last_pass: now, passes, ..*burst };
        }
        self.recount_at = None;
        self.spent_until = self.spent_until.max(now) + PASS_COST;
        effort
    }

    pub fn finish(&mut self, effort: Effort, wake: Wake, verified: Option<&Rc<str>>, now: Tick) {
        let interval =
            if planted(Bug::NoTimer) { Duration::from_hours(1000) } else { wake.interval };
        let timer_at = next_beat(now + interval, interval / BEATS_PER_INTERVAL);
        // Any pass may have found the interval shortened.
        self.timer_at =
            if effort >= Effort::Timed { timer_at } else { self.timer_at.min(timer_at) };
        if let Some(at) = wake.retry_at {
            self.schedule(at, Effort::Triggered);
        }
        self.recount_at = wake.recount_at;
        if effort > Effort::Recount
            && let Some(FollowUp { doubted, done }) = self.follow_up.take()
            && doubted.as_ref() == verified
            && done < FOLLOW_UPS
        {
            self.schedule(now + doubled(FIRST_FOLLOW_UP, done, Duration::MAX), Effort::Triggered);
            self.follow_up = Some(FollowUp { doubted, done: done + 1 });
        }
    }
}

/// When a pass wants the next.
#[derive(Clone, Copy, Debug)]
pub struct Wake {
    pub interval: Duration,
    pub retry_at: Option<Tick>,
    pub recount_at: Option<Tick>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds one trigger each 10 ms for `lasting`, and returns the passes of the first minute.
    fn passes(
        lasting: Duration,
        answer: &str,
        trigger: impl Fn() -> Trigger,
    ) -> Vec<(u128, Effort)> {
        let mut pacer = Pacer { timer_at: Duration::from_hours(1), ..Pacer::default() };
        let mut verified: Rc<str> = "old".into();
        let mut passes = Vec::new();
        for now in (0..6000).map(|step| Duration::from_millis(step * 10)) {
            let mut triggers = Triggers::default();
            if now < lasting {
                triggers.add(trigger());
            }
            pacer.note(triggers, Some(&verified), now);
            if pacer.next_at() <= now {
                let effort = pacer.begin(now);
                verified = answer.into();
                let wake =
                    Wake { interval: Duration::from_hours(1), retry_at: None, recount_at: None };
                pacer.finish(effort, wake, Some(&verified), now);
                passes.push((now.as_millis(), effort));
            }
        }
        passes
    }

    #[test]
    fn a_thousand_reports_of_one_change_cost_one_read_at_once() {
        let passes =
            passes(Duration::from_secs(10), "new", || Trigger::PodFile(Some("new".into())));
        let recount = Effort::Recount;
        assert_eq!(
            passes,
            [(0, Effort::Triggered), (2000, recount), (6000, recount), (10490, recount)]
        );
    }

    #[test]
    fn a_thousand_reports_that_name_no_string_cost_four_reads() {
        let passes = passes(Duration::from_secs(10), "new", || Trigger::PodFile(None));
        assert_eq!(passes.iter().map(|pass| pass.0).collect::<Vec<_>>(), [0, 2000, 6000, 10490]);
        assert!(passes.iter().all(|pass| pass.1 == Effort::Triggered));
    }

    #[test]
    fn an_unconfirmed_report_is_followed_up_and_then_dropped() {
        let passes =
            passes(Duration::from_millis(1), "old", || Trigger::PodFile(Some("new".into())));
        assert_eq!(
            passes.iter().map(|pass| pass.0).collect::<Vec<_>>(),
            [0, 500, 1500, 3500, 7500]
        );
    }

    #[test]
    fn timers_fall_on_a_common_beat() {
        let next_after = |millis| {
            let wake = Wake { interval: Duration::from_secs(10), retry_at: None, recount_at: None };
            let mut pacer = Pacer::default();
            pacer.finish(Effort::Timed, wake, None, Duration::from_millis(millis));
            pacer.next_at().as_millis()
        };
        assert_eq!([0, 3, 499, 501].map(next_after), [10_000, 10_500, 10_500, 11_000]);
    }

    #[test]
    fn a_shorter_interval_brings_the_timer_forward_and_a_trigger_never_puts_it_off() {
        let mut pacer = Pacer::default();
        let mut next_after = |effort, at, interval| {
            let wake =
                Wake { interval: Duration::from_secs(interval), retry_at: None, recount_at: None };
            pacer.finish(effort, wake, None, Duration::from_secs(at));
            pacer.next_at().as_secs()
        };
        assert_eq!(next_after(Effort::Timed, 0, 3600), 3600);
        assert_eq!(next_after(Effort::Triggered, 100, 10), 110);
        assert_eq!(next_after(Effort::Triggered, 105, 10), 110);
    }

    #[test]
    fn a_due_timer_does_not_make_news_routine() {
        let is_routine_after = |trigger, wait| {
            let (mut pacer, mut triggers) = (Pacer::default(), Triggers::default());
            triggers.add(trigger);
            pacer.note(triggers, None, Tick::ZERO);
            pacer.is_only_the_timer_due(wait)
        };
        assert!(!is_routine_after(Trigger::Changed, Tick::ZERO));
        assert!(is_routine_after(Trigger::Cosmetic, Tick::ZERO));
        assert!(!is_routine_after(Trigger::Cosmetic, QUIET));
    }

    #[test]
    fn a_flood_of_changes_settles_at_ten_passes_a_second() {
        assert_eq!(passes(Duration::from_mins(1), "old", || Trigger::Changed).len(), 630);
    }
}
