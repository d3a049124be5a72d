//! Booking a batch in the store, and spending it locally.

use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::{Instant, sleep};
use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Quota, RateLimiter, Reason};
use weir_tests::budgets::{fits, left, passes};
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{Condition, MINUTE, Shelf};

const PLENTY: Quota = Quota::exact(10_000, MINUTE);

fn instance(shelf: &Shelf, quota: Quota, batch: u64) -> RateLimiter {
    shelf.limiter(quota).prepay(batch).when_store_down(WhenStoreDown::Refuse).build().unwrap()
}

/// How many of `tries` requests pass, one after another.
async fn in_turn(limiter: &RateLimiter, tries: u64) -> u64 {
    let mut passed = 0;
    for _ in 0..tries {
        passed += u64::from(fits(limiter, "k", 1).await);
    }
    passed
}

/// An instance that has admitted 129 requests, and holds 99 more.
async fn holding(shelf: &Shelf) -> RateLimiter {
    let limiter = instance(shelf, PLENTY, 100);
    assert_eq!(in_turn(&limiter, 129).await, 129);
    assert_eq!(left(&limiter, "k").await, [10_000 - 129 - 99]);
    limiter
}

#[tokio::test(start_paused = true)]
async fn a_cold_key_is_charged_request_by_request() {
    let limiter = instance(&Shelf::new(), PLENTY, 100);
    for spent in 1..=50 {
        assert!(fits(&limiter, "k", 1).await);
        assert_eq!(left(&limiter, "k").await, [10_000 - spent]);
        sleep(100 * MILLISECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_nearly_spent_key_is_charged_request_by_request() {
    let limiter = instance(&Shelf::new(), PLENTY, 100);
    assert!(fits(&limiter, "k", 10_000 - 31).await);
    for remaining in (0..31).rev() {
        assert!(fits(&limiter, "k", 1).await);
        assert_eq!(left(&limiter, "k").await, [remaining]);
    }
    assert!(!fits(&limiter, "k", 1).await);
}

#[tokio::test(start_paused = true)]
async fn what_is_left_of_a_batch_is_refunded_after_a_second() {
    let limiter = holding(&Shelf::new()).await;
    sleep(SECOND + MILLISECOND).await;
    assert_eq!(left(&limiter, "k").await, [10_000 - 129]);
}

#[tokio::test(start_paused = true)]
async fn a_large_request_can_use_what_its_own_instance_holds() {
    let limiter = holding(&Shelf::new()).await;
    assert!(fits(&limiter, "k", 10_000 - 129).await);
    assert!(!fits(&limiter, "k", 1).await);
}

#[tokio::test(start_paused = true)]
async fn an_outage_admits_only_what_was_paid_for() {
    let shelf = Shelf::new();
    let limiter = holding(&shelf).await;
    shelf.set(Condition::Failing);
    assert_eq!(in_turn(&limiter, 99).await, 99);
    for _ in 0..3 {
        assert_eq!(limiter.try_acquire_async("k", 1).await.unwrap_err().reason(), Reason::StoreDown);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_hangs_up_while_a_batch_is_booked_strands_only_its_own_cost() {
    let shelf = Shelf::new();
    let limiter = holding(&shelf).await;
    in_turn(&limiter, 99).await;
    shelf.set(Condition::Distant(10 * MILLISECOND));
    assert!(limiter.try_acquire_async("k", 1).now_or_never().is_none());
    sleep(2 * SECOND).await;
    assert_eq!(left(&limiter, "k").await, [10_000 - 229]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_ends_the_batch_without_a_refund() {
    let limiter = holding(&Shelf::new()).await;
    limiter.reset_async("k").await.unwrap();
    assert_eq!(passes(&limiter, "k", 5).await, 5);
    sleep(2 * SECOND).await;
    assert_eq!(left(&limiter, "k").await, [10_000 - 5]);
}

#[tokio::test(start_paused = true)]
async fn a_lower_quota_applies_at_once() {
    let limiter = holding(&Shelf::new()).await;
    limiter.set_quotas([Quota::exact(139, MINUTE)]).unwrap();
    assert_eq!(in_turn(&limiter, 50).await, 10);
}

#[tokio::test(start_paused = true)]
async fn a_request_from_a_batch_can_be_settled() {
    let limiter = holding(&Shelf::new()).await;
    limiter.reserve_async("k", 30).await.unwrap().settle(10);
    sleep(2 * SECOND).await;
    assert_eq!(left(&limiter, "k").await, [10_000 - 139]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_not_spent_in_the_next_fixed_window() {
    let shelf = Shelf::new();
    let [holder, other] = [(); 2].map(|()| instance(&shelf, Quota::fixed_window(5000, MINUTE), 100));
    assert!(fits(&other, "k", 1).await);
    sleep(MINUTE - 100 * MILLISECOND).await;
    assert_eq!(in_turn(&holder, 129).await, 129);
    sleep(100 * MILLISECOND).await;
    assert!(fits(&other, "k", 5000).await);
    assert_eq!(in_turn(&holder, 10).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_fleet_stays_within_the_stated_bounds() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (count, batch, period) = (rng.u64(500..3000), rng.u64(2..200), 2 * SECOND);
        let shelf = Shelf::new();
        let fleet: Vec<_> = (0..rng.u64(2..6)).map(|_| instance(&shelf, Quota::exact(count, period), batch)).collect();
        let (start, mut admitted) = (Instant::now(), Vec::<(Duration, u64)>::new());
        while start.elapsed() < 3 * period {
            let (limiter, cost) = (rng.choice(&fleet).unwrap(), rng.u64(1..5));
            for _ in 0..rng.u8(..30) {
                if fits(limiter, "k", cost).await {
                    admitted.push((start.elapsed(), cost));
                }
            }
            sleep(rng.u32(..60) * MILLISECOND).await;
        }
        let within = |from, to| admitted.iter().filter(|its| (from..to).contains(&its.0)).map(|its| its.1).sum::<u64>();
        for periods in 1..=3 {
            assert!(within(Duration::ZERO, periods * period) <= u64::from(periods) * count, "seed {seed}");
        }
        for from in (0..40).map(|step| step * 100 * MILLISECOND) {
            assert!(within(from, from + period) <= count + fleet.len() as u64 * batch, "seed {seed}");
        }
        assert!(within(Duration::ZERO, 3 * period) > count, "seed {seed}");
    }
}

#[test]
fn what_cannot_be_prepaid_is_refused_with_the_reason() {
    let builder = |quota| Shelf::new().limiter(quota).prepay(100);
    let smooth = Quota::smooth(10, SECOND);
    for (built, words) in [
        (builder(PLENTY).prepay(0).build(), "prepay is 0"),
        (builder(PLENTY).lockout(MINUTE).build(), "during a lockout"),
        (builder(smooth).build(), "leave out prepay"),
        (builder(PLENTY).plan("paced", [smooth]).build(), "leave out prepay"),
    ] {
        let error = built.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(builder(PLENTY).build().unwrap().set_quotas([smooth]).is_err());
}

#[tokio::test(start_paused = true)]
async fn no_batch_is_larger_than_a_quota_that_has_been_lowered() {
    let limiter = holding(&Shelf::new()).await;
    limiter.set_quotas([Quota::fixed_window(10, 5 * SECOND)]).unwrap();
    assert!(in_turn(&limiter, 200).await <= 10);
}
