//! Where a refund goes, and what it leaves alone.

use tokio::time::advance;
use tower_weir::Quota;
use weir_tests::{MILLISECOND, SECOND};

use crate::support::{MINUTE, having_spent, limiter, passes, wait_for};

#[tokio::test(start_paused = true)]
async fn a_window_that_is_waited_for_keeps_what_is_not_refunded() {
    let limiter = having_spent(2, Quota::fixed_window(2, MINUTE));
    limiter.reserve("key", 2).unwrap().settle(1);
    assert_eq!(limiter.status("key")[0].remaining, 0);
    assert_eq!([1, 2].map(|cost| wait_for(&limiter, cost)), [MINUTE, MINUTE * 2]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_every_later_window_does_not_reopen_the_present_one() {
    let limiter = having_spent(1, Quota::fixed_window(1, MINUTE));
    let [second, third] = [(); 2].map(|()| limiter.reserve("key", 1).unwrap());
    third.cancel();
    second.cancel();
    assert_eq!(wait_for(&limiter, 1), MINUTE);
}

#[tokio::test(start_paused = true)]
async fn a_window_that_has_opened_stays_open_when_all_of_it_is_refunded() {
    let limiter = having_spent(1, Quota::fixed_window(1, MINUTE));
    let first_of_its_window = limiter.reserve("key", 1).unwrap();
    advance(MINUTE).await;
    first_of_its_window.settle(0);
    advance(SECOND * 20).await;
    assert_eq!((passes(&limiter, "key", 1), wait_for(&limiter, 1)), (1, SECOND * 40));
}

#[tokio::test(start_paused = true)]
async fn a_refund_goes_to_its_own_slot_and_not_to_the_one_before() {
    let limiter = having_spent(1, Quota::sliding_window(2, SECOND * 10, 10));
    advance(SECOND).await;
    limiter.reserve("key", 1).unwrap().settle(0);
    assert_eq!(wait_for(&limiter, 2), SECOND * 9);
}

#[tokio::test(start_paused = true)]
async fn a_large_exact_quota_refunds_from_a_shared_entry() {
    let limiter = having_spent(1, Quota::exact(100_000, MINUTE));
    advance(MILLISECOND / 2).await;
    limiter.reserve("key", 500).unwrap().settle(200);
    assert_eq!(limiter.status("key")[0].remaining, 99_799);
}

#[tokio::test(start_paused = true)]
async fn a_smooth_refund_pays_off_the_debt_and_then_restores_what_was_saved() {
    let limiter = limiter([Quota::smooth(10, SECOND).burst(5)]);
    advance(MINUTE).await;
    for (key, actual) in [("key", 7), ("light", 2)] {
        limiter.reserve(key, 8).unwrap().settle(actual);
    }
    assert_eq!(wait_for(&limiter, 1), MILLISECOND * 200);
    assert_eq!(passes(&limiter, "light", 9), 4);
}

#[tokio::test(start_paused = true)]
async fn a_refund_does_not_cool_a_warm_quota() {
    let limiter = limiter([Quota::warming_up(10, SECOND, SECOND)]);
    let long = limiter.reserve("key", 100).unwrap();
    advance(SECOND * 5).await;
    long.settle(0);
    assert_eq!((passes(&limiter, "key", 1), wait_for(&limiter, 1)), (1, MILLISECOND * 100));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_does_not_make_the_next_request_count_for_longer() {
    let limiter = having_spent(1, Quota::exact(2, MINUTE));
    limiter.reserve("key", 2).unwrap().cancel();
    assert_eq!((passes(&limiter, "key", 1), wait_for(&limiter, 2)), (1, MINUTE));
}
