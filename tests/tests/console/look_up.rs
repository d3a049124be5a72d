//! What one key has left, and how the operator's words are matched to a key.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::json;
use tower_weir::{Key, Quota, RateLimitLayer, RateLimiter, key};
use tower_weir_console::Console;
use weir_tests::SECOND;

use crate::rig::{Operator, assert_has, console, hourly, per_user, visit};

const BARE: &str = "jobs.rate_limiter.mail";

fn operator_of(limiter: &RateLimiter) -> Operator {
    Operator::of(console().limiter("jobs", limiter).most_refused_keys(5))
}

#[tokio::test(start_paused = true)]
async fn look_up_spends_nothing_and_tracks_no_key_under_any_algorithm() {
    let kinds: [fn(u64, Duration) -> Quota; 6] = [
        Quota::exact,
        Quota::fixed_window,
        Quota::token_bucket,
        Quota::smooth,
        |count, period| Quota::sliding_window(count, period, 4),
        |count, period| Quota::warming_up(count, period, 9 * SECOND),
    ];
    for quota in kinds.map(|kind| kind(5, 3600 * SECOND)) {
        let limiter = RateLimiter::builder().name("mail").quota(quota).build().unwrap();
        let operator = operator_of(&limiter);
        tokio::time::sleep(1500 * SECOND).await;
        limiter.try_acquire("ada", 1).unwrap();
        let before = limiter.status("ada");
        let found = operator.look_up(BARE, "ada").await;
        assert_eq!(found["is_known"], true, "{quota:?}");
        assert_eq!(found["plans"][0]["quotas"][0]["remaining"], before[0].remaining);
        assert_eq!(operator.look_up(BARE, "nobody").await["is_known"], false, "{quota:?}");
        assert_eq!((limiter.status("ada"), limiter.stats().keys), (before, 1));
        assert_eq!(operator.status().await["changes"], json!([]));
    }
}

#[tokio::test(start_paused = true)]
async fn lockout_is_told_from_a_quota_that_is_only_spent() {
    let limiter = RateLimiter::builder().name("mail").quota(hourly(1)).lockout(60 * SECOND).build().unwrap();
    let operator = operator_of(&limiter);
    let is_locked_out = async || operator.look_up(BARE, "ada").await["plans"][0]["is_locked_out"].take();
    limiter.try_acquire("ada", 1).unwrap();
    assert_eq!([is_locked_out().await, is_locked_out().await], [false, false]);
    limiter.try_acquire("ada", 1).unwrap_err();
    assert_eq!(is_locked_out().await, true);
    tokio::time::sleep(61 * SECOND).await;
    assert_eq!(is_locked_out().await, false);
}

#[tokio::test(start_paused = true)]
async fn look_up_tells_the_plan_that_was_spent_and_the_override_that_applies() {
    let limiter = RateLimiter::builder().name("mail").quota(hourly(1)).plan("pro", [hourly(9)]).build().unwrap();
    let operator = operator_of(&limiter);
    limiter.plan("pro").unwrap().try_acquire("ada", 4).unwrap();
    let plans = operator.look_up(BARE, "ada").await["plans"].take();
    assert_has(&plans[0], json!({ "name": "default", "has_spent": false }));
    assert_has(&plans[1], json!({ "name": "pro", "has_spent": true }));
    assert_has(&plans[1]["quotas"][0], json!({ "count": 9, "remaining": 5 }));

    limiter.deny(key::range("10.0.0.0/8").unwrap()).unwrap();
    let found = operator.look_up(BARE, "10.1.2.3").await;
    assert_has(&found["override"], json!({ "key": "10.0.0.0/8", "source": "local", "quotas": null }));
}

#[tokio::test(start_paused = true)]
async fn key_that_carries_its_own_quotas_is_looked_up_and_reset_under_them() {
    let builder = RateLimitLayer::builder().key(key::header("x-user")).quota(hourly(1));
    let layer = builder.quotas_fn(|_| Some([hourly(3)])).build().unwrap();
    let (operator, id) = Operator::of_layer(&layer).await;
    assert_eq!([visit(&layer, "ada").await, visit(&layer, "ada").await], [200, 200]);
    assert_has(&operator.look_up(&id, "ada").await["plans"][0]["quotas"][0], json!({ "count": 3, "remaining": 1 }));
    assert_eq!([visit(&layer, "ada").await, visit(&layer, "ada").await], [200, 429]);
    assert_eq!(operator.change(&id, "reset_key", json!({ "text": "ada" })).await[1], "reset");
}

#[tokio::test]
async fn text_finds_a_key_of_any_kind_that_is_printed_so() {
    let limiter = RateLimiter::builder().name("mail").quota(hourly(1)).build().unwrap();
    let (operator, address) = (operator_of(&limiter), "127.0.0.1".parse::<IpAddr>().unwrap());
    for (key, typed) in [
        (Key::from(address), "127.0.0.1"),
        ("ada".into(), " ada\t"),
        ("bo ".into(), "bo "),
        ((address, "ada").into(), "127.0.0.1 + ada"),
    ] {
        limiter.try_acquire(key, 1).unwrap();
        assert_eq!(operator.change(BARE, "reset_key", json!({ "text": typed })).await, [&key.to_string(), "reset"]);
        assert_eq!(limiter.status(key)[0].remaining, 1);
    }
}

#[tokio::test]
async fn reset_that_changes_nothing_says_why_and_is_not_listed() {
    let layer = per_user("buyer");
    let (operator, id) = Operator::of_layer(&layer).await;
    layer.limiter().deny("eve").unwrap();
    for (text, why) in [("nobody", "no such key"), ("", "no such key"), ("eve", "nothing spent")] {
        let answer = operator.try_change(&id, "reset_key", json!({ "text": text })).await.json();
        assert_has(&answer, json!({ "number": 0, "after": why }));
    }
    assert_eq!(operator.status().await["changes"], json!([]));
}

#[tokio::test]
async fn look_up_needs_a_token_and_a_limit_with_keys() {
    let ada = json!({ "text": "ada" });
    let open =
        Operator::of(Console::builder().read_only_without_token().most_refused_keys(5).layer("s", per_user("a")));
    open.try_change("s.rate_limit.a", "look_up", &ada).await.assert_problem(403, "read_only", "token");

    let (operator, id) = Operator::of_layer(RateLimitLayer::builder().quota(hourly(1)).build().unwrap()).await;
    operator.try_change(&id, "look_up", &ada).await.assert_problem(404, "not_found", "with keys");
    let unsigned = crate::rig::json_post(&format!("/api/v1/layers/{id}/look_up"));
    operator.send(unsigned, ada.to_string()).await.assert_problem(401, "unauthorized", "token");
}
