//! The bounded table of keys.

use std::net::Ipv4Addr;

use tokio::time::advance;
use tower_weir::rate_limit::WhenFull;
use tower_weir::{Quota, RateLimiter, Reason};
use weir_tests::{MILLISECOND, SECOND, log, reason};

use crate::support::{DAY, Front, HOUR, MINUTE, all_quotas, from_user, passes, per_user, strict_quotas};

fn capped(quota: Quota, keys: usize, when_full: WhenFull) -> RateLimiter {
    log::start();
    RateLimiter::builder().quota(quota).max_keys(keys).when_full(when_full).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_one_time_callers_all_pass_under_the_cap() {
    for (cap, each_tick) in [(2000, 100), (40_000, 2500)] {
        let limiter = capped(Quota::token_bucket(100, SECOND), cap, WhenFull::Refuse);
        for address in 0..300_000 {
            limiter.try_acquire(Ipv4Addr::from_bits(address), 1).unwrap();
            if address % each_tick == 0 {
                assert!(limiter.stats().keys <= cap);
                advance(MILLISECOND).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_new_keys_does_not_free_a_limited_one() {
    for quota in all_quotas(1, HOUR) {
        for when_full in [WhenFull::Refuse, WhenFull::Allow] {
            let limiter = capped(quota, 100, when_full);
            assert_eq!(passes(&limiter, "hog", 1), 1);
            let mut passed = 0;
            for newcomer in 0..3000 {
                passed += passes(&limiter, newcomer, 1);
                advance(MILLISECOND * 10).await;
            }
            assert_eq!(passed, if when_full == WhenFull::Allow { 3000 } else { 99 });
            assert_eq!(limiter.try_acquire("hog", 1).unwrap_err().reason(), Reason::RateExceeded);
            assert_eq!((limiter.stats().keys, limiter.stats().table_full), (100, 2901));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_table_answers_503_until_a_key_has_recovered() {
    for quota in strict_quotas(1, MINUTE) {
        let layer = per_user(quota).max_keys(2).allow("monitor").build().unwrap();
        assert_eq!(layer.statuses(["a", "b", "c", "a", "monitor"].map(from_user)).await, [200, 200, 503, 429, 200]);
        assert_eq!(reason(&layer.reply(from_user("c")).await), Some(Reason::TooManyKeys));
        advance(MINUTE).await;
        assert_eq!(layer.statuses(["c", "d", "e"].map(from_user)).await, [200, 200, 503]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_table_can_let_newcomers_through_uncounted() {
    let layer = per_user(Quota::exact(1, HOUR)).max_keys(1).when_full(WhenFull::Allow);
    let layer = layer.headers_on_admitted().max_wait(SECOND).final_cost(|_, cost| cost).build().unwrap();
    assert_eq!(layer.statuses(["a", "b", "b", "a"].map(from_user)).await, [200, 200, 200, 429]);
    assert_eq!(layer.stats().table_full, 2);
    assert!(layer.reply(from_user("b")).await.headers().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_that_passed_uncounted_is_refunded_nothing() {
    let limiter = capped(Quota::token_bucket(1, HOUR), 1, WhenFull::Allow);
    limiter.try_acquire("a", 1).unwrap();
    let uncounted = limiter.reserve("b", 1).unwrap();
    limiter.reset("a");
    limiter.try_acquire("b", 1).unwrap();
    uncounted.settle(0);
    assert_eq!(passes(&limiter, "b", 1), 0);
}

#[tokio::test(start_paused = true)]
async fn ordinary_traffic_clears_out_idle_keys() {
    for quota in all_quotas(1, SECOND) {
        let limiter = capped(quota, 1_000_000, WhenFull::Refuse);
        (0..5000).for_each(|key| limiter.try_acquire(key, 1).unwrap());
        assert_eq!(limiter.stats().keys, 5000);
        advance(MINUTE).await;
        limiter.try_acquire("regular", 1).unwrap();
        assert_eq!(limiter.stats().keys, 1, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_is_lost_while_the_table_grows_or_its_quota_changes() {
    let limiter = capped(Quota::token_bucket(1, HOUR), 1_000_000, WhenFull::Refuse);
    let passed = || (0..30_000).map(|user| passes(&limiter, format!("a-rather-long-name-{user}"), 2)).sum::<usize>();
    assert_eq!((passed(), passed()), (30_000, 0));
    limiter.set_quotas([Quota::exact(2, HOUR)]).unwrap();
    assert_eq!((passed(), limiter.stats().keys), (30_000, 30_000));
}

#[tokio::test(start_paused = true)]
async fn keys_of_every_length_stay_apart_through_growth_resets_and_a_new_quota() {
    let limiter = capped(Quota::token_bucket(1, MINUTE), 10_000, WhenFull::Refuse);
    let keys: Vec<_> = (0..400).flat_map(|id| [3, 6, 7, 14, 15, 70].map(|width| format!("{id:>width$}"))).collect();
    let passed = || keys.iter().map(|key| limiter.try_acquire(key, 1).is_ok()).collect::<Vec<_>>();
    assert!(passed().iter().all(|passed| *passed));
    keys.iter().step_by(5).for_each(|key| limiter.reset(key));
    limiter.set_quotas([Quota::token_bucket(1, HOUR)]).unwrap();
    assert!(passed().iter().enumerate().all(|(index, passed)| *passed == (index % 5 == 0)));
    assert_eq!(limiter.stats().keys, keys.len());
}

#[tokio::test(start_paused = true)]
async fn a_change_of_quotas_takes_no_place_in_the_table() {
    for quota in all_quotas(1, HOUR) {
        let limiter = capped(Quota::token_bucket(1, SECOND), 1, WhenFull::Refuse);
        limiter.set_quotas([quota]).unwrap();
        assert_eq!(limiter.stats().keys, 0, "{quota:?}");
        assert_eq!(passes(&limiter, "first", 1), 1, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_table_tells_when_it_has_room_and_warns_once() {
    // The larger table is swept a part at a time.
    for cap in [3, 40_000] {
        let limiter = capped(Quota::fixed_window(5, DAY), cap, WhenFull::Refuse);
        limiter.try_acquire("first", 1).unwrap();
        advance(HOUR).await;
        (1..cap as u64).for_each(|key| limiter.try_acquire(key, 1).unwrap());
        log::take();
        for _ in 0..3 {
            assert_eq!(limiter.try_acquire("new", 1).unwrap_err().reason(), Reason::TooManyKeys);
            advance(HOUR).await;
        }
        assert_eq!(limiter.try_acquire("new", 1).unwrap_err().retry_after(), Some(HOUR * 20));
        advance(HOUR * 20).await;
        limiter.try_acquire("new", 1).unwrap();
        let warnings = log::take();
        assert!(matches!(&warnings[..], [only] if only.contains("raise max_keys")), "{warnings:?}");
    }
}
