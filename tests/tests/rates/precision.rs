//! The algorithms at the edges of their arithmetic: fractions, thresholds and bounds.

use std::time::Duration;

use tokio::time::advance;
use tower_weir::rate_limit::CalendarUnit;
use tower_weir::{LeakyQueueLayer, Quota};
use weir_tests::{MILLISECOND, SECOND, get};

use crate::support::{DAY, Front, HOUR, MINUTE, NANOSECOND, all_quotas, having_spent, limiter, passes, wait_for};

#[tokio::test(start_paused = true)]
async fn fractions_of_a_nanosecond_add_up_over_a_line_of_turns() {
    for quota in [Quota::token_bucket(3000, MILLISECOND).burst(1), Quota::smooth(3000, MILLISECOND).burst(0)] {
        let limiter = limiter([quota]);
        let delays: Vec<_> = (0..=3000).map(|_| limiter.reserve("key", 1).unwrap().delay()).collect();
        assert!(delays[3000].abs_diff(MILLISECOND) <= NANOSECOND, "{quota:?}: {:?}", delays[3000]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cost_of_zero_that_waits_for_one_quota_leaves_no_trace_in_another() {
    for quota in all_quotas(10, SECOND) {
        let limiter = limiter([Quota::exact(1, MINUTE), quota]);
        limiter.charge("key", 2);
        advance(SECOND * 10).await;
        let before = limiter.status("key");
        assert_eq!(limiter.reserve("key", 0).unwrap().delay(), SECOND * 50);
        assert_eq!(limiter.status("key"), before);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_said_to_remain_is_what_passes() {
    for quota in all_quotas(4, SECOND).chain(all_quotas(0, SECOND)) {
        let limiter = limiter([quota]);
        for millis in [0, 0, 100, 150, 250, 600, 5000] {
            advance(MILLISECOND * millis).await;
            let remaining = limiter.status("key")[0].remaining;
            assert_eq!(remaining, passes(&limiter, "key", 9) as u64, "{quota:?} after {millis} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_above_65_536_do_close_requests_share_an_entry_and_count_for_longer() {
    let period = SECOND * 65_536;
    for (count, longer) in [(65_536, Duration::ZERO), (65_537, MILLISECOND * 700), (900_000, MILLISECOND * 700)] {
        let limiter = having_spent(1, Quota::exact(count, period));
        advance(MILLISECOND * 300).await;
        limiter.try_acquire("key", 1).unwrap();
        assert_eq!(wait_for(&limiter, count), period + longer, "{count}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_that_reservations_have_filled_stops_growing_and_errs_on_the_late_side() {
    const MOST_ENTRIES: usize = 131_072;
    let limiter = having_spent(1, Quota::exact(2, SECOND * 2));
    advance(SECOND).await;
    let delays: Vec<_> = (0..MOST_ENTRIES + 4).map(|_| limiter.reserve("key", 1).unwrap().delay()).collect();
    assert_eq!(delays.windows(2).position(|two| two[1] - two[0] != SECOND), Some(MOST_ENTRIES - 1));
    assert!(delays.windows(3).all(|three| three[2] - three[0] >= SECOND * 2));
}

#[tokio::test(start_paused = true)]
async fn a_refused_caller_keeps_its_turn_for_an_interval_or_two_milliseconds() {
    let at_full_rate = |rate| having_spent(1, Quota::warming_up(rate, SECOND, Duration::ZERO));
    for (late, next) in [(SECOND - NANOSECOND, NANOSECOND), (SECOND, SECOND)] {
        let limiter = at_full_rate(1);
        advance(wait_for(&limiter, 1) + late).await;
        assert_eq!((passes(&limiter, "key", 1), wait_for(&limiter, 1)), (1, next), "{late:?} late");
    }
    for (late, turns) in [(MILLISECOND * 2, 21), (MILLISECOND * 2 + NANOSECOND, 1)] {
        let limiter = at_full_rate(10_000);
        advance(wait_for(&limiter, 1) + late).await;
        assert_eq!(passes(&limiter, "key", 99), turns, "{late:?} late");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_has_let_up_keeps_no_turn_until_it_is_refused_again() {
    let limiter = having_spent(1, Quota::warming_up(1, SECOND, Duration::ZERO));
    advance(wait_for(&limiter, 1) + SECOND).await;
    limiter.try_acquire("key", 1).unwrap();
    advance(MILLISECOND * 1500).await;
    assert_eq!((passes(&limiter, "key", 1), wait_for(&limiter, 1)), (1, SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_smooth_quota_saves_a_permit_on_the_very_nanosecond() {
    let limiter = limiter([Quota::smooth(7, SECOND)]);
    limiter.try_acquire("key", 1).unwrap();
    advance(SECOND * 2 / 7).await;
    assert_eq!(limiter.status("key")[0].remaining, 1);
    advance(NANOSECOND).await;
    assert_eq!(limiter.status("key")[0].remaining, 2);
}

#[test]
fn a_calendar_window_states_its_usual_length() {
    let units = [CalendarUnit::Hour, CalendarUnit::Day, CalendarUnit::Month];
    assert_eq!(units.map(|unit| Quota::calendar_window(1, unit).period()), [HOUR, DAY, DAY * 30]);
}

#[tokio::test(start_paused = true)]
async fn a_queue_is_as_full_as_its_share_of_the_turns_within_the_longest_wait() {
    let queue = LeakyQueueLayer::builder().rate(2, SECOND).capacity(100).max_wait(SECOND * 4).build().unwrap();
    let _one_runs_and_two_wait = [(); 3].map(|()| queue.ask(get(&[])));
    assert_eq!(queue.pressure().level(), 1.25);
}
