//! What each control does, and that a bad request does nothing.

use std::time::Duration;

use serde_json::json;
use tower::Layer;
use tower_weir::rate_limit::CalendarUnit;
use tower_weir::{
    Adaptive, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, Quota, RateLimitLayer, Reason,
};
use weir_tests::{Backend, SECOND, get, reason, send};

use crate::rig::{Operator, console, hourly, per_user, visit};

fn limited_to(quota: Quota) -> RateLimitLayer {
    RateLimitLayer::builder().quota(quota).build().unwrap()
}

#[tokio::test]
async fn shadow_and_off_let_requests_through_and_keep_what_was_spent() {
    let layer = per_user("buyer");
    let (operator, id) = Operator::of_layer(&layer).await;
    visit(&layer, "ada").await;
    for (before, after, status) in [("enforce", "shadow", 200), ("shadow", "off", 200), ("off", "enforce", 429)] {
        assert_eq!(operator.change(&id, "enforcement", json!({ "enforcement": after })).await, [before, after]);
        assert_eq!(visit(&layer, "ada").await, status);
    }
}

#[tokio::test]
async fn raised_quota_keeps_what_was_spent() {
    let layer = per_user("buyer");
    let (operator, id) = Operator::of_layer(&layer).await;
    visit(&layer, "ada").await;
    assert_eq!(
        operator.change(&id, "quotas", json!({ "quotas": [{ "count": 2 }] })).await,
        ["1 in 3600s", "2 in 3600s"]
    );
    assert_eq!([visit(&layer, "ada").await, visit(&layer, "ada").await], [200, 429]);
}

#[tokio::test]
async fn quota_keeps_its_algorithm_and_options() {
    let kinds: [fn(u64, Duration) -> Quota; 8] = [
        Quota::exact,
        Quota::fixed_window,
        Quota::token_bucket,
        Quota::smooth,
        |count, period| Quota::sliding_window(count, period, 7),
        |count, period| Quota::token_bucket(count, period).burst(10),
        |count, period| Quota::smooth(count, period).burst(4),
        |count, period| Quota::warming_up(count, period, 9 * SECOND).cold_factor(5.0),
    ];
    for quota in kinds {
        let layer = limited_to(quota(10, SECOND));
        let (operator, id) = Operator::of_layer(&layer).await;
        operator.change(&id, "quotas", json!({ "quotas": [{ "count": 25, "period_seconds": 0.3 }] })).await;
        assert_eq!(layer.limiter().quotas(), [quota(25, Duration::from_millis(300))]);
    }
}

#[tokio::test]
async fn quotas_can_be_sent_back_as_they_were_read() {
    let monthly = |count| Quota::calendar_window(count, CalendarUnit::Month).utc_offset_minutes(60);
    let bucket = |burst| Quota::token_bucket(5, Duration::new(100_000_000, 1)).burst(burst);
    let layer = RateLimitLayer::builder().quota(monthly(9)).quota(bucket(2)).quota(hourly(3)).build().unwrap();
    let (operator, id) = Operator::of_layer(&layer).await;
    let mut quotas = operator.first_layer().await["quotas"].take();
    (quotas[0]["count"], quotas[1]["burst"], quotas[2]) = (json!(90), json!(20), json!({}));
    operator.change(&id, "quotas", json!({ "quotas": quotas })).await;
    assert_eq!(layer.limiter().quotas(), [monthly(90), bucket(20), hourly(3)]);
}

#[tokio::test]
async fn queue_takes_a_new_count_or_period() {
    let queue = LeakyQueueLayer::builder().rate(500, SECOND).build().unwrap();
    let (operator, id) = Operator::of_layer(&queue).await;
    assert_eq!(operator.change(&id, "rate", json!({ "rate": { "count": 80 } })).await, ["500 in 1s", "80 in 1s"]);
    operator.change(&id, "rate", json!({ "rate": { "period_seconds": 60 } })).await;
    assert_eq!(queue.rate(), (80, 60 * SECOND));
}

#[tokio::test]
async fn concurrency_limit_goes_between_fixed_and_adaptive() {
    let workers = ConcurrencyLimitLayer::builder().adaptive(Adaptive::default().initial(40)).build().unwrap();
    let (operator, id) = Operator::of_layer(&workers).await;
    for (request, words, now) in [
        (json!({ "limit": "adaptive" }), ["adaptive", "adaptive"], (true, 40)),
        (json!({ "limit": 0 }), ["adaptive", "0"], (false, 0)),
        (json!({ "limit": "adaptive" }), ["0", "adaptive"], (true, 16)),
        (json!({ "limit": "adaptive", "min": 3, "max": 8 }), ["adaptive", "adaptive from 3 up to 8"], (true, 8)),
        (json!({ "limit": "adaptive", "min": 30 }), ["adaptive", "adaptive from 30"], (true, 30)),
    ] {
        assert_eq!(operator.change(&id, "limit", request).await, words);
        assert_eq!((workers.is_adaptive(), workers.stats().limit.unwrap()), now);
    }
}

#[tokio::test]
async fn breaker_is_forced_and_reset() {
    let breaker = CircuitBreakerLayer::builder().build().unwrap();
    let (operator, id) = Operator::of_layer(&breaker).await;
    for (order, state, refusal) in [
        ("forced_closed", "forced_closed", None),
        ("forced_open", "forced_open", Some(Reason::CircuitOpen)),
        ("reset", "closed", None),
    ] {
        assert_eq!(operator.change(&id, "circuit", json!({ "circuit": order })).await[1], state);
        assert_eq!(reason(&send(&breaker.layer(Backend::default()), get(&[])).await.unwrap()), refusal);
    }
}

#[tokio::test]
async fn feature_is_switched() {
    let reviews = DegradeLayer::builder().build().unwrap();
    let (operator, id) = Operator::of_layer(&reviews).await;
    for (before, after) in [("auto", "off"), ("off", "on"), ("on", "auto")] {
        assert_eq!(operator.change(&id, "switch", json!({ "switch": after })).await, [before, after]);
        assert_eq!(reviews.is_degraded(), after == "off");
        assert_eq!(operator.first_layer().await["is_degraded"], after == "off");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_request_is_explained_and_changes_nothing() {
    let daily = Quota::calendar_window(9, CalendarUnit::Day);
    let operator = Operator::of(
        console()
            .layer(
                "s",
                RateLimitLayer::builder().key(tower_weir::key::host()).quota(hourly(1)).quota(daily).build().unwrap(),
            )
            .layer("s", LeakyQueueLayer::builder().rate(5, SECOND).build().unwrap())
            .layer("s", ConcurrencyLimitLayer::builder().limit(4).build().unwrap())
            .layer("s", CircuitBreakerLayer::builder().build().unwrap())
            .layer("s", DegradeLayer::builder().build().unwrap()),
    );
    let [rates, queue, workers, breaker, feature] = &operator.ids().await.try_into().unwrap();
    let before = operator.status().await;
    for (id, control, body, naming) in [
        (rates, "enforcement", "", "not a JSON object"),
        (rates, "enforcement", r#"["off"]"#, "not a JSON object"),
        (rates, "enforcement", "{}", "missing field `enforcement`"),
        (rates, "enforcement", r#"{"enforcement": "off"} x"#, "trailing"),
        (rates, "enforcement", r#"{"enforcement": "off", "for": 5}"#, "unknown field `for`"),
        (rates, "enforcement", r#"{"enforcement": "loud"}"#, "enforce, shadow, off"),
        (rates, "quotas", r#"{"quotas": [{"count": 5}, {"count": -1}]}"#, "quotas[1].count"),
        (rates, "quotas", r#"{"quotas": [{"count": 1.5}, {}]}"#, "quotas[0].count"),
        (rates, "quotas", r#"{"quotas": [{"period_seconds": 0}, {}]}"#, "has no period"),
        (rates, "quotas", r#"{"quotas": [{"period_seconds": -2}, {}]}"#, "period_seconds (-2.0)"),
        (rates, "quotas", r#"{"quotas": [{"period_seconds": 1e300}, {}]}"#, "period_seconds (1e300)"),
        (rates, "quotas", r#"{"quotas": [{"burst": 3}, {}]}"#, "has a burst"),
        (rates, "quotas", r#"{"quotas": [{"count": 5}, {"period_seconds": 60}]}"#, "calendar"),
        (rates, "reset_key", "{}", "exactly one"),
        (rates, "reset_key", r#"{"text": "a", "address": "::1"}"#, "exactly one"),
        (rates, "reset_key", r#"{"address": "ada"}"#, "not an address"),
        (rates, "reset_key", r#"{"address": "203.0.113.0/24"}"#, "not an address"),
        (rates, "reset_key", r#"{"address": "2001:db8::/129"}"#, "not an address"),
        (queue, "rate", r#"{"rate": {"count": 9, "period_seconds": 0}}"#, "has no period"),
        (workers, "limit", r#"{"limit": -1}"#, "limit (-1)"),
        (workers, "limit", r#"{"limit": "many"}"#, "adaptive"),
        (workers, "limit", r#"{"limit": 9, "max": 12}"#, "only with"),
        (workers, "limit", r#"{"limit": "adaptive", "min": 9, "max": 3}"#, "min 9"),
        (breaker, "circuit", r#"{"circuit": "half_open"}"#, "forced_open, forced_closed, reset"),
        (feature, "switch", r#"{"switch": false}"#, "switch"),
    ] {
        operator.try_change(id, control, body).await.assert_problem(400, "invalid", naming);
    }
    for (quotas, naming) in [(json!([{ "count": 5 }]), "has 2"), (json!([{ "algorithm": "smooth" }, {}]), "is exact")] {
        operator.try_change(rates, "quotas", json!({ "quotas": quotas })).await.assert_problem(409, "conflict", naming);
    }
    let off = json!({ "enforcement": "off" });
    operator.try_change(queue, "switch", &off).await.assert_problem(404, "not_found", "enforcement, rate");
    operator.try_change("nobody", "enforcement", &off).await.assert_problem(404, "not_found", "nobody");
    operator.try_change("%ff", "enforcement", &off).await.assert_problem(400, "invalid", "UTF-8");
    assert_eq!(operator.status().await, before);
}

#[tokio::test]
async fn largest_numbers_are_taken_and_still_served() {
    let layer = per_user("buyer");
    let (operator, id) = Operator::of_layer(&layer).await;
    operator.change(&id, "quotas", json!({ "quotas": [{ "count": u64::MAX, "period_seconds": 1.8e19 }] })).await;
    assert_eq!(operator.first_layer().await["quotas"][0]["count"], u64::MAX);
    assert_eq!([visit(&layer, "ada").await, visit(&layer, "ada").await], [200, 200]);
}
