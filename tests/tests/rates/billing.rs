//! Costs, and their correction once the reply is known.

use http::StatusCode;
use tokio::time::advance;
use tower::ServiceBuilder;
use tower_weir::{ConcurrencyLimitLayer, Quota, RateLimitLayer};
use weir_tests::{SECOND, get};

use crate::support::{Front, HOUR, MINUTE, limiter, outcomes, passes, strict_quotas};

#[tokio::test(start_paused = true)]
async fn each_request_spends_its_own_cost() {
    for quota in strict_quotas(10, HOUR) {
        let layer = RateLimitLayer::builder().quota(quota).cost(|head| head.headers()["x-rows"].len() as u64);
        let requests = ["123456", "12345", "1234", "", "1"].map(|rows| get(&[("x-rows", rows)]));
        assert_eq!(layer.build().unwrap().statuses(requests).await, [200, 429, 200, 200, 429]);
    }
}

fn failed_logins(quota: Quota) -> RateLimitLayer {
    let builder = RateLimitLayer::builder().quota(quota);
    builder.final_cost(|reply, _| u64::from(reply.status() == Some(StatusCode::UNAUTHORIZED))).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn only_failed_logins_count() {
    for quota in strict_quotas(2, HOUR) {
        let requests = ["200", "200", "401", "200", "200", "401", "200"]
            .map(|status| get(&[("x-status", status), ("x-takes-ms", "30")]));
        assert_eq!(failed_logins(quota).statuses(requests).await, [200, 200, 401, 200, 200, 401, 429], "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn parallel_or_abandoned_attempts_do_not_slip_past() {
    let layer = failed_logins(Quota::exact(2, HOUR));
    let [first, rest @ ..] = [(); 3].map(|()| layer.ask(get(&[("x-status", "401"), ("x-takes-ms", "30")])));
    first.abort();
    assert_eq!(outcomes(rest).await, [(401, 30), (429, 0)]);
    assert_eq!(passes(layer.limiter(), (), 1), 0);
}

#[tokio::test(start_paused = true)]
async fn a_reply_can_cost_more_than_was_left() {
    for quota in strict_quotas(100, MINUTE) {
        let layer = RateLimitLayer::builder().quota(quota).final_cost(|_, _| 70).build().unwrap();
        assert_eq!(layer.statuses([get(&[]), get(&[]), get(&[])]).await, [200, 200, 429]);
        advance(MINUTE).await;
        assert_eq!(layer.statuses([get(&[])]).await, [200]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_refusal_is_refunded_only_when_asked() {
    let builder = || RateLimitLayer::builder().quota(Quota::exact(2, HOUR));
    for (layer, third) in [(builder(), 429), (builder().refund_inner_refusals(), 503)] {
        let closed = ConcurrencyLimitLayer::builder().limit(0).build().unwrap();
        let stack = ServiceBuilder::new().layer(layer.build().unwrap()).layer(closed);
        assert_eq!(stack.statuses([get(&[]), get(&[]), get(&[])]).await, [503, 503, third]);
    }
}

#[tokio::test(start_paused = true)]
async fn settling_refunds_the_unused_part_or_charges_the_rest() {
    for quota in strict_quotas(10, HOUR) {
        let limiter = limiter([quota]);
        let (first, second) = (limiter.reserve("key", 6).unwrap(), limiter.reserve("key", 4).unwrap());
        assert_eq!(passes(&limiter, "key", 3), 0);
        first.settle(1);
        second.settle(5);
        limiter.charge("key", 1);
        assert_eq!(passes(&limiter, "key", 99), 3, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_for_a_past_window_does_not_credit_the_present_one() {
    for quota in &strict_quotas(3, MINUTE)[1..] {
        let limiter = limiter([*quota]);
        let old = limiter.reserve("key", 3).unwrap();
        advance(MINUTE).await;
        assert_eq!(passes(&limiter, "key", 9), 3);
        old.settle(0);
        assert_eq!(passes(&limiter, "key", 9), 0, "{quota:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_never_overfills() {
    for (quota, most) in [(Quota::token_bucket(3, SECOND), 3), (Quota::smooth(3, SECOND), 4)] {
        let limiter = limiter([quota]);
        let old = limiter.reserve("key", 3).unwrap();
        advance(MINUTE).await;
        old.settle(0);
        assert_eq!(passes(&limiter, "key", 9), most);
    }
}
