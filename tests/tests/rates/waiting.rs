//! Requests that wait for their quota.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tower_weir::{Deadline, Enforcement, Quota, RateLimitLayer, Reason};
use weir_tests::{MILLISECOND, SECOND, get, settle};

use crate::support::{Front, HOUR, MINUTE, all_quotas, from_user, limiter, outcomes, passes, per_user, strict_quotas};

#[tokio::test(start_paused = true)]
async fn fifty_waiters_go_one_each_second() {
    for quota in strict_quotas(1, SECOND).into_iter().chain([Quota::smooth(1, SECOND)]) {
        let layer = RateLimitLayer::builder().quota(quota).max_wait(MINUTE).build().unwrap();
        let replies: Vec<_> = (0..50).map(|_| layer.ask(get(&[]))).collect();
        assert_eq!(layer.stats().waiting, 49);
        assert_eq!(outcomes(replies).await, (0..50).map(|turn| (200, turn * 1000)).collect::<Vec<_>>(), "{quota:?}");
        assert_eq!((layer.stats().waiting, layer.stats().waited), (0, 49));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_beyond_any_bound_is_refused_at_once() {
    let builder = || per_user(Quota::token_bucket(1, SECOND));
    for layer in [builder().max_wait(SECOND * 2), builder().max_wait(HOUR).max_waiting(2)] {
        let layer = layer.build().unwrap();
        let replies = ["a", "a", "a", "a", "b"].map(|user| layer.ask(from_user(user)));
        assert_eq!(outcomes(replies).await, [(200, 0), (200, 1000), (200, 2000), (429, 0), (200, 0)]);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_past_a_deadline() {
    let layer = RateLimitLayer::builder().quota(Quota::exact(1, SECOND)).max_wait(HOUR).build().unwrap();
    let replies = [(); 3].map(|()| {
        let mut request = get(&[]);
        request.extensions_mut().insert(Deadline::after(MILLISECOND * 1500));
        layer.ask(request)
    });
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 1000), (429, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_leaves_frees_its_place_and_its_turn() {
    let layer = RateLimitLayer::builder().quota(Quota::exact(1, SECOND)).max_wait(HOUR).max_waiting(1).build().unwrap();
    layer.reply(get(&[])).await;
    layer.ask(get(&[])).abort();
    settle().await;
    assert_eq!(outcomes([layer.ask(get(&[]))]).await, [(200, 1000)]);
}

#[tokio::test(start_paused = true)]
async fn switching_off_lets_waiters_go() {
    let layer = RateLimitLayer::builder().quota(Quota::exact(1, MINUTE)).max_wait(HOUR).build().unwrap();
    let replies = [(); 3].map(|()| layer.ask(get(&[])));
    sleep(SECOND).await;
    layer.set_enforcement(Enforcement::Off);
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 1000), (200, 1000)]);
}

#[tokio::test(start_paused = true)]
async fn acquire_within_waits_up_to_its_timeout_and_a_refusal_spends_nothing() {
    let (limiter, start) = (limiter([Quota::token_bucket(1, SECOND)]), Instant::now());
    limiter.acquire_within((), 1, Duration::ZERO).await.unwrap();
    let refused = limiter.acquire_within((), 1, SECOND - MILLISECOND).await.unwrap_err();
    assert_eq!((refused.reason(), start.elapsed()), (Reason::RateExceeded, Duration::ZERO));
    limiter.acquire_within((), 1, SECOND).await.unwrap();
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_large_request_that_gives_up_leaves_the_rest_usable() {
    for quota in strict_quotas(10, HOUR) {
        let limiter = limiter([quota]);
        assert_eq!(passes(&limiter, "key", 4), 4);
        let large = limiter.acquire("key", 10);
        assert_eq!(passes(&limiter, "key", 1), 0, "{quota:?} let a request overtake");
        timeout(SECOND, large).await.unwrap_err();
        assert_eq!(passes(&limiter, "key", 99), 6, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_reservation_can_be_cancelled_under_every_algorithm() {
    for quota in all_quotas(1, SECOND) {
        let limiter = limiter([quota]);
        limiter.try_acquire((), 1).unwrap();
        let cancelled = limiter.reserve((), 1).unwrap();
        let delay = cancelled.delay();
        cancelled.cancel();
        assert_eq!(limiter.reserve((), 1).unwrap().delay(), delay, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_never_gives_two_callers_one_turn() {
    for quota in all_quotas(1, SECOND) {
        let limiter = limiter([quota]);
        let [_, middle, last] = [(); 3].map(|()| limiter.reserve((), 1).unwrap());
        middle.cancel();
        assert!(limiter.reserve((), 1).unwrap().delay() >= last.delay() + SECOND, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn looking_spends_nothing_and_takes_no_place() {
    for quota in all_quotas(3, MINUTE) {
        let limiter = limiter([quota]);
        assert_eq!(limiter.status("key"), limiter.status("key"));
        assert_eq!(limiter.stats().keys, 0);
    }
    let limiter = limiter([Quota::token_bucket(3, MINUTE)]);
    limiter.try_acquire("key", 2).unwrap();
    let status = limiter.status("key")[0];
    assert_eq!((status.remaining, status.more_in), (1, SECOND * 20));
}
