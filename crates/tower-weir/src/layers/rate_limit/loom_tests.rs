//! The atomic GCRA, the last refusal, the count of keys and the count of waiters.

use super::{RateLimitLayer, RateLimiter, RateLimiterBuilder};
use crate::base::sync::model::Outcome::{Running, Waiting};
use crate::base::sync::model::{HOUR, Request, SECOND, advance, check, check_with_interruptions, count, crowd, race};
use crate::{Enforcement, Quota};

fn hourly(count: u64) -> RateLimiterBuilder {
    RateLimiter::builder().quota(Quota::token_bucket(count, HOUR))
}

/// How many more requests without a key pass.
fn left(limiter: &RateLimiter) -> usize {
    (0..8).take_while(|_| limiter.try_acquire((), 1).is_ok()).count()
}

#[test]
fn three_threads_in_the_atomic_gcra_share_two_tokens() {
    check(|| {
        let limiter = hourly(2).build().unwrap();
        let passed = crowd(3, move |_| limiter.try_acquire((), 1).is_ok());
        assert_eq!(passed.into_iter().filter(|&passed| passed).count(), 2);
    });
}

#[test]
fn a_booking_in_the_atomic_gcra_survives_a_charge_under_the_lock() {
    check(|| {
        let limiter = hourly(4).build().unwrap();
        let other = limiter.clone();
        race(move || other.charge((), 2), || limiter.try_acquire((), 1).unwrap());
        assert_eq!(left(&limiter), 1);
    });
}

#[test]
fn a_booking_in_the_atomic_gcra_survives_a_change_of_quota() {
    check_with_interruptions(1, || {
        let limiter = hourly(4).build().unwrap();
        let other = limiter.clone();
        race(move || other.set_quotas([Quota::exact(3, HOUR)]).unwrap(), || limiter.try_acquire((), 1).unwrap());
        assert_eq!(left(&limiter), 2);
    });
}

#[test]
fn a_remembered_refusal_is_never_read_half_replaced() {
    for (plan, own_wait) in [("default", HOUR), ("quick", SECOND)] {
        check(move || {
            // One key on two plans is two budgets in one shard.
            let slow = hourly(1).plan("quick", [Quota::token_bucket(1, SECOND)]).build().unwrap();
            let (quick, reader) = (slow.plan("quick").unwrap(), slow.plan(plan).unwrap());
            let wait = |limiter: &RateLimiter| limiter.try_acquire("key", 1).err().and_then(|no| no.retry_after());
            assert_eq!([wait(&quick), wait(&slow), wait(&slow)], [None, None, Some(HOUR)]);
            assert_eq!(race(move || wait(&quick), || wait(&reader)), (Some(SECOND), Some(own_wait)));
        });
    }
}

#[test]
fn a_refusal_that_races_with_a_reset_is_not_remembered_after_it() {
    check(|| {
        let limiter = hourly(1).build().unwrap();
        limiter.try_acquire("key", 1).unwrap();
        let other = limiter.clone();
        let ((), raced) = race(move || other.reset("key"), || limiter.try_acquire("key", 1));
        assert_ne!(raced.is_ok(), limiter.try_acquire("key", 1).is_ok());
    });
}

#[test]
fn new_keys_in_different_shards_share_the_last_place() {
    check(|| {
        let limiter = hourly(1).max_keys(2).build().unwrap();
        limiter.try_acquire("resident", 1).unwrap();
        let handle = limiter.clone();
        let passed = crowd(2, move |key| handle.try_acquire(u64::from(key), 1).is_ok());
        assert_ne!(passed[0], passed[1]);
        assert_eq!((limiter.stats().keys, limiter.stats().table_full), (2, 1));
    });
}

#[test]
fn a_sweep_does_not_forget_a_key_that_is_being_charged() {
    check_with_interruptions(1, || {
        let limiter = hourly(1).max_keys(1).build().unwrap();
        limiter.try_acquire("old", 1).unwrap();
        advance(HOUR);
        let other = limiter.clone();
        let (new, old) = race(move || other.try_acquire("new", 1), || limiter.try_acquire("old", 1));
        assert_ne!(new.is_ok(), old.is_ok());
        assert!(limiter.try_acquire("old", 1).is_err() && limiter.try_acquire("new", 1).is_err());
        assert_eq!(limiter.stats().keys, 1);
    });
}

fn one_may_wait() -> RateLimitLayer<crate::Plain<u8, ()>> {
    let builder = RateLimitLayer::builder_for().quota(Quota::token_bucket(1, SECOND));
    let layer = builder.max_wait(HOUR).max_waiting(1).build().unwrap();
    assert_eq!(Request::send(&layer, 0).outcome, Running);
    layer
}

#[test]
fn two_requests_share_the_last_place_to_wait() {
    check(|| {
        let layer = one_may_wait();
        let handle = layer.clone();
        assert_eq!(count(&crowd(2, move |request| Request::send(&handle, request)), Waiting), 1);
        let waiter = Request::send(&layer, 2);
        assert_eq!(waiter.outcome, Waiting);
        layer.set_enforcement(Enforcement::Off);
        assert_eq!(waiter.resume().outcome, Running);
    });
}
