//! When spent quota returns, after the quota has changed.

use tokio::time::advance;
use tower_weir::Quota;
use weir_tests::{MILLISECOND, SECOND};

use crate::support::{DAY, HOUR, MINUTE, having_spent, limiter, passes, strict_quotas, wait_for};

#[tokio::test(start_paused = true)]
async fn a_bucket_keeps_the_part_of_a_token_that_it_has_regained() {
    let limiter = having_spent(10, Quota::token_bucket(10, SECOND * 10));
    advance(MILLISECOND * 250).await;
    limiter.set_quotas([Quota::token_bucket(10, SECOND * 20)]).unwrap();
    assert_eq!(wait_for(&limiter, 1), MILLISECOND * 1500);
}

#[tokio::test(start_paused = true)]
async fn a_new_count_does_not_restart_a_window() {
    for (old, new) in strict_quotas(3, HOUR).into_iter().zip(strict_quotas(2, HOUR)).skip(1) {
        let limiter = having_spent(2, old);
        advance(MINUTE * 40).await;
        limiter.set_quotas([new]).unwrap();
        assert_eq!(wait_for(&limiter, 1), MINUTE * 20, "{new:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resized_window_keeps_its_start_unless_it_would_already_be_over() {
    for (minutes, wait) in [(120, 80), (50, 10), (40, 40), (30, 30)] {
        let limiter = having_spent(2, Quota::fixed_window(2, HOUR));
        advance(MINUTE * 40).await;
        limiter.set_quotas([Quota::fixed_window(2, MINUTE * minutes)]).unwrap();
        assert_eq!(wait_for(&limiter, 1), MINUTE * wait, "resized to {minutes} minutes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bucket_takes_over_at_most_two_bursts_and_a_window_takes_over_all() {
    let [to_bucket, to_window] = [(); 2].map(|()| having_spent(100, Quota::fixed_window(1000, MINUTE)));
    to_bucket.set_quotas([Quota::token_bucket(10, MINUTE)]).unwrap();
    assert_eq!(wait_for(&to_bucket, 10), MINUTE * 2);
    to_window.set_quotas([Quota::exact(10, MINUTE)]).unwrap();
    to_window.set_quotas([Quota::exact(130, MINUTE)]).unwrap();
    assert_eq!(passes(&to_window, "key", 200), 30);
}

#[tokio::test(start_paused = true)]
async fn a_smooth_quota_hands_over_what_was_drawn_and_what_is_owed() {
    for (idle_millis, left) in [(0, 12), (200, 14), (500, 17)] {
        let limiter = limiter([Quota::smooth(10, SECOND).burst(5)]);
        advance(MINUTE).await;
        limiter.try_acquire("key", 8).unwrap();
        advance(MILLISECOND * idle_millis).await;
        limiter.set_quotas([Quota::exact(20, SECOND)]).unwrap();
        assert_eq!(passes(&limiter, "key", 99), left, "after {idle_millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_burst_starts_as_full_as_the_old_one_was() {
    for (burst, left) in [(4, 15), (0, 0)] {
        let limiter = limiter([Quota::smooth(1, SECOND).burst(burst)]);
        advance(MINUTE).await;
        limiter.try_acquire("key", 1).unwrap();
        limiter.set_quotas([Quota::smooth(1, SECOND).burst(20)]).unwrap();
        advance(SECOND).await;
        // One more is the request whose cost falls on the next, and a key that owed nothing has saved another.
        assert_eq!(passes(&limiter, "key", 99), left + 1 + usize::from(burst > 0), "from a burst of {burst}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_stays_does_not_notice_a_change_beside_it() {
    let warming = Quota::warming_up(1, SECOND, SECOND * 10);
    let limiters @ [_, changed] = &[(); 2].map(|()| having_spent(1, warming));
    let [wait, _] = limiters.each_ref().map(|limiter| wait_for(limiter, 1));
    advance(wait + MILLISECOND * 300).await;
    changed.set_quotas([warming, Quota::exact(9, DAY)]).unwrap();
    let [expected, got] = limiters.each_ref().map(|limiter| (passes(limiter, "key", 1), wait_for(limiter, 1)));
    assert_eq!(got, expected);
}
