use super::*;

fn every(seconds: u64) -> Requeue {
    let interval = Duration::from_secs(seconds);
    Requeue { interval, at: None, lost_a_race: false, failed: false }
}

/// Posts `trigger` each 10 ms for `lasting`, and returns when the first minute's reconciles began.
fn reconciles(lasting: Duration, answer: &str, trigger: &Trigger, requeue: Requeue) -> Vec<u128> {
    let mut scheduler = Scheduler { timer_at: Duration::from_hours(1), ..Scheduler::default() };
    let mut verified: Rc<str> = "old".into();
    let mut began = Vec::new();
    for now in (0..6000).map(|step| Duration::from_millis(step * 10)) {
        if now < lasting {
            scheduler.note(trigger.clone(), Some(&verified), now);
        }
        if scheduler.next_at() <= now {
            scheduler.begin(now);
            verified = answer.into();
            scheduler.finish(requeue, Some(&verified), now);
            began.push(now.as_millis());
        }
    }
    began
}

const ONCE: Duration = Duration::from_millis(1);

#[test]
fn a_thousand_reports_of_one_change_cost_one_read_at_once_and_a_few_later() {
    let after = |trigger| reconciles(Duration::from_secs(10), "new", &trigger, every(3600));
    assert_eq!(after(Trigger::Reported("new".into())), [0, 2010, 10010]);
    assert_eq!(after(Trigger::FileChanged), [0, 2000, 10000]);
}

#[test]
fn an_unconfirmed_report_is_followed_up_and_then_dropped() {
    let report = Trigger::Reported("new".into());
    assert_eq!(reconciles(ONCE, "old", &report, every(3600)), [0, 500, 1500, 3500, 7500]);
}

#[test]
fn a_failure_backs_off_and_a_lost_race_first_retries_at_once() {
    let after = |requeue| reconciles(ONCE, "old", &Trigger::Changed, requeue);
    assert_eq!(
        after(Requeue { failed: true, ..every(3600) }),
        [0, 500, 1500, 3500, 7500, 15500, 31500]
    );
    assert_eq!(
        after(Requeue { lost_a_race: true, ..every(3600) })[..6],
        [0, 10, 20, 30, 530, 1530]
    );
}

#[test]
fn a_flood_of_changes_settles_at_ten_reconciles_a_second() {
    let flood = reconciles(Duration::from_mins(1), "old", &Trigger::Changed, every(3600));
    assert_eq!(flood.len(), 630);
}

#[test]
fn a_shorter_interval_brings_the_timer_forward_and_a_trigger_never_puts_it_off() {
    let mut scheduler = Scheduler::default();
    let mut reconcile = |at, interval| {
        let freshness = scheduler.begin(Duration::from_secs(at)).freshness;
        scheduler.finish(every(interval), None, Duration::from_secs(at));
        (freshness, scheduler.next_at().as_secs())
    };
    assert_eq!(reconcile(0, 3600), (Freshness::Recent, 3600));
    assert_eq!(reconcile(100, 10), (Freshness::Any, 110));
    assert_eq!(reconcile(105, 10), (Freshness::Any, 110));
    assert_eq!(reconcile(110, 10), (Freshness::Recent, 120));
}

#[test]
fn waiting_triggers_are_bounded() {
    let triggers = Triggers::default();
    (0..1000).for_each(|pod| triggers.post(Trigger::Reported(pod.to_string().into())));
    assert_eq!(triggers.take().split_off(MAX_REPORTS), [Trigger::FileChanged]);
}
