//! `RateLimiter` with a store.

use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use tokio::time::Instant;
use tower_weir::{Quota, RateLimiter, Reason};
use weir_tests::{SECOND, settle};

use crate::rig::{Condition, MINUTE, Shelf};
use weir_tests::log;

const FIVE: Quota = Quota::exact(5, MINUTE);

async fn remaining(limiter: &RateLimiter) -> u64 {
    limiter.status_async("ada").await.unwrap()[0].remaining
}

#[tokio::test(start_paused = true)]
async fn methods_that_cannot_wait_refuse_and_log_the_mend_once() {
    log::take();
    let limiter = Shelf::new().limiter(FIVE).build().unwrap();
    assert_eq!(limiter.try_acquire("ada", 1).unwrap_err().reason(), Reason::Misconfigured);
    assert_eq!(limiter.reserve("ada", 1).unwrap_err().reason(), Reason::Misconfigured);
    assert_eq!(limiter.status("ada"), []);
    let lines = log::take();
    assert!(lines.len() == 1 && lines[0].contains("try_acquire_async"), "{lines:?}");
    assert_eq!(remaining(&limiter).await, 5);
}

#[tokio::test(start_paused = true)]
async fn async_methods_do_the_same_with_a_store_and_without() {
    for builder in [RateLimiter::builder().quota(FIVE), Shelf::new().limiter(FIVE)] {
        let limiter = builder.plan("paid", [FIVE]).build().unwrap();
        let paid = limiter.plan("paid").unwrap();
        limiter.try_acquire_async("ada", 2).await.unwrap();
        paid.charge_async("ada", 1).await.unwrap();
        limiter.reserve_async("ada", 3).await.unwrap().settle(1);
        assert_eq!((remaining(&limiter).await, remaining(&paid).await), (2, 4));

        assert_eq!(limiter.reserve_within_async("ada", 3, SECOND).await.unwrap_err().retry_after(), Some(MINUTE));
        assert_eq!(limiter.try_acquire_async("ada", 6).await.unwrap_err().reason(), Reason::CostTooHigh);
        let later = limiter.reserve_async("ada", 3).await.unwrap();
        assert_eq!(later.delay(), MINUTE);
        later.cancel();
        assert_eq!(remaining(&limiter).await, 2);

        limiter.reset_async("ada").await.unwrap();
        assert_eq!((remaining(&limiter).await, remaining(&paid).await), (5, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn charge_and_reset_reach_the_store_from_any_thread() {
    let shelf = Shelf::new();
    let (here, there) = (shelf.limiter(FIVE).build().unwrap(), shelf.limiter(FIVE).build().unwrap());
    here.charge("ada", 2);
    assert_eq!(remaining(&there).await, 3);
    std::thread::spawn(move || here.reset("ada")).join().unwrap();
    settle().await;
    assert_eq!(remaining(&there).await, 5);
}

#[tokio::test(start_paused = true)]
async fn waiting_and_pacing_draw_on_the_shared_budget() {
    let (shelf, started) = (Shelf::new(), Instant::now());
    let process = || shelf.limiter(Quota::token_bucket(1, SECOND)).build().unwrap();
    let (first, second) = (process().acquire((), 1), process().acquire((), 1));
    second.await.unwrap();
    assert_eq!((started.elapsed(), first.await), (SECOND, Ok(())));
    assert_eq!(process().pace_stream((), stream::iter(0..3)).count().await, 3);
    assert_eq!(started.elapsed(), 4 * SECOND);
    assert_eq!(process().pace_body((), "ab".to_owned()).collect().await.unwrap().to_bytes(), "ab");
    assert_eq!(started.elapsed(), 6 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn failing_store_is_reported_to_those_who_wait_for_it() {
    let shelf = Shelf::new();
    shelf.set(Condition::Failing);
    let limiter = shelf.limiter(FIVE).build().unwrap();
    assert_eq!(limiter.status_async("ada").await.unwrap_err().reason(), Reason::StoreDown);
    assert_eq!(limiter.reset_async("ada").await.unwrap_err().reason(), Reason::StoreDown);
    assert_eq!(limiter.charge_async("ada", 5).await.unwrap_err().reason(), Reason::StoreDown);
    assert_eq!(limiter.try_acquire_async("ada", 1).await.unwrap_err().reason(), Reason::RateExceeded);
}

#[tokio::test(start_paused = true)]
async fn quota_that_the_store_cannot_keep_is_refused_wherever_it_is_given() {
    let (shelf, bucket) = (Shelf::without_buckets(), Quota::token_bucket(2, SECOND));
    let limiter = shelf.limiter(FIVE).build().unwrap();
    for (setting, error) in [
        ("quota", shelf.limiter(bucket).build().unwrap_err()),
        ("plan", shelf.limiter(FIVE).plan("paid", [bucket]).build().unwrap_err()),
        ("quotas_for", shelf.limiter(FIVE).quotas_for("ada", [bucket]).build().unwrap_err()),
        ("quota", limiter.set_quotas([bucket]).unwrap_err()),
        ("quotas_for", limiter.set_quotas_for("ada", [bucket]).unwrap_err()),
    ] {
        assert_eq!(error.to_string(), format!(r#"rate limit "api": {setting} (2 in 1s) is a bucket; use a window"#));
    }
    assert_eq!(limiter.quotas(), [FIVE]);
}

#[tokio::test(start_paused = true)]
async fn methods_that_wait_for_the_store_name_a_caller_as_the_layer_does() {
    let builder = tower_weir::RateLimitLayer::builder().name("api").key(tower_weir::key::address().ipv6_prefix(56));
    let builder = builder.quota(Quota::exact(5, MINUTE)).quotas_for("2001:db8::/32", [Quota::exact(9, MINUTE)]);
    let layer = builder.store(Shelf::new()).build().unwrap();
    let [one, other] = ["2001:db8:0:1::1", "2001:db8:0:2::1"].map(|text| text.parse::<std::net::IpAddr>().unwrap());
    let (limiter, left) = (layer.limiter(), async || layer.limiter().status_async(other).await.unwrap()[0].remaining);
    limiter.try_acquire_async(one, 1).await.unwrap();
    limiter.acquire(one, 1).await.unwrap();
    limiter.charge_async(one, 1).await.unwrap();
    assert_eq!(left().await, 6);
    limiter.set_quotas_for(one, [Quota::exact(20, MINUTE)]).unwrap();
    limiter.try_acquire_async(one, 1).await.unwrap();
    assert_eq!(left().await, 16);
    limiter.reset_async(one).await.unwrap();
    assert_eq!(left().await, 20);
}
