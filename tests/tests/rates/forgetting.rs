//! A key is forgotten as soon as that changes no answer, and no sooner.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::advance;
use tower_weir::{Quota, RateLimiter};
use weir_tests::{MILLISECOND, SECOND};

use crate::support::{MINUTE, NANOSECOND, all_quotas, passes};

fn with_one_place(quota: Quota) -> RateLimiter {
    RateLimiter::builder().quota(quota).max_keys(1).build().unwrap()
}

/// Whether a stranger can take the table's only place, which it then leaves empty.
fn has_room(limiter: &RateLimiter) -> bool {
    let passed = limiter.try_acquire("stranger", 1).is_ok();
    limiter.reset("stranger");
    passed
}

async fn assert_forgetting_changes_nothing(quota: Quota) {
    let (limiter, mut rng) = (with_one_place(quota), Rng::with_seed(1));
    // A key with quotas of its own is never forgotten.
    limiter.set_quotas_for("kept", [quota]).unwrap();
    let (keys, interval) = (["kept", "swept"], quota.period() / quota.count() as u32);
    let (mut held, mut forgotten) = (Vec::new(), 0);
    for step in 0..600 {
        let cost = rng.choice([0, 1, 1, 1, 2]).unwrap();
        match rng.u8(..10) {
            0..4 => {
                let [kept, swept] = keys.map(|key| limiter.try_acquire(key, cost).map_err(|no| no.retry_after()));
                assert_eq!(kept, swept, "step {step}, {quota:?}");
                advance(kept.err().flatten().unwrap_or_default()).await;
            }
            4 => held.push(keys.map(|key| limiter.reserve(key, cost).unwrap())),
            5 => held.pop().into_iter().flatten().for_each(|reservation| reservation.settle(cost / 2)),
            _ => advance(interval.mul_f64(rng.f64().powi(2) * 5.0)).await,
        }
        forgotten += usize::from(limiter.stats().keys == 1 && has_room(&limiter));
        assert_eq!(limiter.status("kept"), limiter.status("swept"), "step {step}, {quota:?}");
    }
    assert!(forgotten >= 5, "{quota:?} was forgotten {forgotten} times");
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_key_gets_the_answers_of_one_that_is_kept() {
    for quota in all_quotas(3, SECOND).chain([Quota::smooth(3, SECOND).burst(0)]) {
        assert_forgetting_changes_nothing(quota).await;
    }
}

#[tokio::test(start_paused = true)]
async fn so_does_one_whose_warm_up_is_mild_or_short() {
    for (rate, millis, cold_factor) in [(3, 2000, 1.0), (3, 1000, 1.5), (3, 50, 3.0), (3, 0, 3.0), (3000, 1, 3.0)] {
        let quota = Quota::warming_up(rate, SECOND, MILLISECOND * millis).cold_factor(cold_factor);
        assert_forgetting_changes_nothing(quota).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_gives_up_its_place_the_moment_that_it_has_recovered() {
    let third = Duration::from_nanos(333_333_334);
    for (quota, tries, recovered) in [
        (Quota::token_bucket(4, SECOND), 2, MILLISECOND * 500),
        (Quota::exact(4, SECOND), 2, SECOND),
        (Quota::fixed_window(4, SECOND), 2, SECOND),
        (Quota::smooth(4, SECOND).burst(5), 3, MILLISECOND * 750),
        (Quota::smooth(3, SECOND).burst(0), 1, third),
        // The request takes its second, and the permit that it drew is stored again in two thirds of one.
        (Quota::warming_up(1, SECOND, SECOND * 4).cold_factor(1.0), 1, SECOND * 2 - third + NANOSECOND),
        // A caller who was refused has a whole interval in which to come for its turn.
        (Quota::warming_up(1, SECOND, SECOND * 4).cold_factor(1.0), 2, SECOND * 2),
    ] {
        for (idle, is_forgotten) in [(recovered - NANOSECOND, false), (recovered, true)] {
            let limiter = with_one_place(quota);
            advance(MINUTE).await;
            passes(&limiter, "key", tries);
            advance(idle).await;
            assert_eq!(has_room(&limiter), is_forgotten, "{quota:?} after {idle:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_does_not_free_the_place_of_a_request_that_still_waits() {
    let limiter = with_one_place(Quota::smooth(1, SECOND).burst(0));
    let [first, second] = [(); 2].map(|()| limiter.reserve("key", 5).unwrap());
    first.settle(0);
    second.settle(0);
    assert!(!has_room(&limiter));
    assert_eq!(limiter.reserve("key", 0).unwrap().delay(), SECOND * 5);
}
