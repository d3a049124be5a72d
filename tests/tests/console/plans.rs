//! Plans, queue bounds and overrides.

use serde_json::json;
use tower_weir::{ConcurrencyLimitLayer, LeakyQueueLayer, RateLimiter, key};
use weir_tests::SECOND;

use crate::rig::{Operator, assert_has, console, hourly, per_user};

#[tokio::test]
async fn each_plan_of_a_bare_limiter_is_edited_alone() {
    let limiter = RateLimiter::builder().name("mail").quota(hourly(1)).plan("pro", [hourly(9)]).build().unwrap();
    let (pro, id) = (limiter.plan("pro").unwrap(), "jobs.rate_limiter.mail");
    // A handle to one plan still shows them all.
    let operator = Operator::of(console().limiter("jobs", &pro));
    operator.change(id, "quotas", json!({ "plan": "pro", "quotas": [{ "count": 20 }] })).await;
    operator.change(id, "quotas", json!({ "quotas": [{ "count": 2 }] })).await;
    assert_eq!([limiter.quotas(), pro.quotas()], [[hourly(2)], [hourly(20)]]);

    let status = operator.status().await;
    assert_has(&status["layers"][0], json!({ "kind": "rate_limiter", "controls": ["quotas", "reset_key"] }));
    assert_eq!(status["layers"][0]["plans"][0]["quotas"][0]["count"], 20);
    assert_has(&status["changes"][1], json!({ "plan": "pro", "holds": true }));
    let gold = operator.try_change(id, "quotas", json!({ "plan": "gold", "quotas": [{}] })).await;
    gold.assert_problem(404, "not_found", "default, pro");
}

#[tokio::test]
async fn each_plan_of_a_concurrency_limit_is_edited_alone() {
    let builder = ConcurrencyLimitLayer::builder().key(key::header("x-user")).limit_per_key(1);
    let (operator, id) = Operator::of_layer(builder.plan("pro", 3).plan_fn(|_| "pro").build().unwrap()).await;
    assert_eq!(operator.change(&id, "limit_per_key", json!({ "plan": "pro", "limit_per_key": 5 })).await, ["3", "5"]);
    assert_eq!(operator.change(&id, "limit_per_key", json!({ "limit_per_key": 2 })).await, ["1", "2"]);
    assert_has(&operator.first_layer().await, json!({ "limit_per_key": 2, "limit_per_key_by_plan": { "pro": 5 } }));
    let gold = operator.try_change(&id, "limit_per_key", json!({ "plan": "gold", "limit_per_key": 2 })).await;
    gold.assert_problem(404, "not_found", "default, pro");
}

#[tokio::test]
async fn queue_takes_new_bounds_but_not_ones_in_which_nobody_could_wait() {
    let queue = LeakyQueueLayer::builder().rate(5, SECOND).capacity(7).max_wait(SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().limit(2).queue(7, SECOND).build().unwrap();
    let operator = Operator::of(console().layer("shop", &queue).layer("shop", &workers));
    for id in operator.ids().await {
        operator.change(&id, "queue", json!({ "capacity": 30 })).await;
        let sides = operator.change(&id, "queue", json!({ "max_wait_seconds": 0.5 })).await;
        assert_eq!(sides, ["30 for up to 1s", "30 for up to 500ms"]);
        for seconds in [0, -1] {
            let refused =
                operator.try_change(&id, "queue", json!({ "capacity": 9, "max_wait_seconds": seconds })).await;
            refused.assert_problem(400, "invalid", "max_wait_seconds");
        }
    }
    assert_eq!([(queue.capacity(), queue.max_wait()), workers.queue()], [(30, SECOND / 2); 2]);
}

#[tokio::test]
async fn overrides_are_bounded_and_their_keys_shown_only_if_keys_are_asked_for() {
    let layer = per_user("buyer");
    (0..60).for_each(|number| layer.limiter().deny(format!("eve{number}")).unwrap());
    let hidden = Operator::of(console().layer("shop", &layer)).first_layer().await;
    assert!(!hidden.to_string().contains("eve"), "{hidden}");

    let shown = Operator::of_layer(&layer).await.0.first_layer().await;
    assert_eq!((shown["overrides"].as_array().unwrap().len(), &shown["has_more_overrides"]), (50, &json!(true)));
    assert!(shown["overrides"][0]["key"].as_str().unwrap().starts_with("eve"));
}
